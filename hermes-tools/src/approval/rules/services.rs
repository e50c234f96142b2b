//! Containers, clusters, databases and registries, and the verbs that destroy things anywhere.

use super::files::Via;
use super::{Call, Review, Word};
use crate::places::among;

const REMOTE: &str = "delete or change remote resources";
pub(super) const DESTRUCTIVE: &str = "destructive subcommand";
const PUBLISH: &str = "publish or deploy";

/// Words that destroy something, whatever the program.
const DESTROYING: &str = "delete del destroy drop dropdb dropuser purge wipe erase terminate prune \
    truncate flush flushall flushdb reset rm rmi rb remove uninstall nuke obliterate revoke kill \
    shutdown reboot poweroff deregister unpublish yank forget teardown fresh downgrade rollback \
    format shred stop halt";

/// Tools whose `remove` or `format` only changes the project, where version control can undo it.
const PROJECT_TOOLS: &str = "npm pnpm yarn bun cargo uv poetry pipenv bundle composer go dotnet ruff \
    make just deno dart mix";

/// The options of `docker run` and `docker exec` that take a value.
const CONTAINER_OPTIONS: &str = "-e -h -l -m -p -u -v -w --add-host --cpus --entrypoint --env \
    --env-file --gpus --hostname --index --label --link --memory --mount --name --net --network \
    --platform --publish --pull --restart --shm-size --user --volume --workdir";

impl Review {
    pub(super) fn service_command(&mut self, call: Call<'_>) -> bool {
        match call.program {
            "docker" | "podman" | "nerdctl" | "docker-compose" | "podman-compose" => {
                self.containers(call)
            }
            "kubectl" | "oc" | "helm" => {
                let changes = "delete drain cordon taint scale replace patch apply edit set undo restart \
                    uninstall rollback upgrade";
                let own = call.args.split(|word| word.text == "--").next().unwrap_or_default();
                let dry = call.texts().any(|text| text.starts_with("--dry-run"));
                self.ask_if(Call { args: own, ..call }.has(changes) && !dry, REMOTE);
                self.ask_if(
                    call.has("secret secrets") && call.flag("o", "output"),
                    "read credentials",
                );
                match call.args.get(own.len() + 1..) {
                    Some(inner) => self.command(inner),
                    None if call.has("exec") => self.might_wrap(call),
                    None => {}
                }
            }
            "terraform" | "tofu" | "terragrunt" | "pulumi" | "cdk" => {
                self.ask_if(
                    call.has("destroy apply up deploy rm push taint force-unlock delete"),
                    REMOTE,
                );
            }
            "psql" | "mysql" | "mariadb" | "sqlite3" | "duckdb" | "sqlcmd"
            | "clickhouse-client" | "cqlsh" | "mongo" | "mongosh" | "redis-cli" | "valkey-cli" => {
                self.database(call)
            }
            "dropdb" | "dropuser" | "pg_dropcluster" | "pg_resetwal" | "pg_restore" => {
                self.ask("SQL DROP")
            }
            "hermes" => {
                let changes = call.has("stop restart update uninstall set unset edit --yolo import delete prune reset add enable");
                self.ask_if(changes, "stop or reconfigure Hermes");
            }
            _ => return false,
        }
        true
    }

    fn containers(&mut self, call: Call<'_>) {
        let valued = "-f -p -H --file --context --host --profile --project-name --env-file";
        let Some(mut action) = call.subcommand(valued) else { return };
        let is_compose = action.is("compose") || call.program.ends_with("compose");
        if action
            .is("compose container image volume network system builder buildx service stack swarm")
        {
            let Some(inner) = action.subcommand(valued) else { return };
            action = inner;
        }
        match action.program {
            "stop" | "kill" | "restart" | "down" | "pause" => self.ask(match is_compose {
                true => "docker compose restart/stop/kill/down (container lifecycle)",
                false => "docker restart/stop/kill (container lifecycle)",
            }),
            "rm" | "rmi" | "remove" | "prune" | "leave" => {
                self.ask("remove containers, images or volumes")
            }
            "push" => self.ask(PUBLISH),
            "run" | "create" | "exec" => {
                let mounts = action.values("-v --volume --mount");
                let reaches_host =
                    mounts.iter().flat_map(|mount| mount.text.split(',')).any(|part| {
                        let source = part
                            .strip_prefix("source=")
                            .or(part.strip_prefix("src="))
                            .unwrap_or(part);
                        self.is_private(source.split(':').next().unwrap_or_default())
                            && !source.contains('=')
                    });
                let is_privileged = action.flag("", "privileged cap-add pid device");
                self.ask_if(reaches_host || is_privileged, "container with access to the host");
                self.might_wrap(action);
                let inner = action.after_options(CONTAINER_OPTIONS).get(1..).unwrap_or_default();
                let is_prompt =
                    matches!(inner, [only] if only.text.ends_with("sh")) && self.input.is_none();
                if !is_prompt && inner.first().is_some_and(|first| !first.text.starts_with('-')) {
                    let cwd = self.cwd.take();
                    self.command(inner);
                    self.cwd = cwd;
                }
            }
            _ => {}
        }
    }

    fn database(&mut self, call: Call<'_>) {
        let from_file = call.is("psql cqlsh") && call.flag("f", "file")
            || call.texts().any(|text| text.ends_with(".js"));
        let input = self.input.clone();
        if from_file || input.iter().chain(call.values("-c -e").iter()).any(|text| !text.is_known())
        {
            self.ask("run unseen database statements");
        }
        let attached = call.values("-c -e");
        for text in call.args.iter().chain(&attached).chain(&input) {
            self.statements(&text.text);
        }
        if call.is("redis-cli valkey-cli") {
            let words: Vec<_> =
                call.texts().map(|text| Word::literal(text.to_lowercase())).collect();
            let call = Call { args: &words, ..call };
            let reconfigures = call.has("config") && call.has("set");
            self.ask_if(
                reconfigures || call.has("del unlink eval debug replicaof slaveof"),
                DESTRUCTIVE,
            );
        }
    }

    fn statements(&mut self, text: &str) {
        let text = text.to_lowercase();
        if ["\\!", "\\i ", ".shell", ".system", ".read", "source ", " program "]
            .iter()
            .any(|escape| text.contains(escape))
        {
            self.opaque();
        }
        for statement in text.split(';') {
            let live = statement.split(" --").next().unwrap_or_default();
            let words = |text: &'_ str| -> Vec<String> {
                text.split(|c: char| !c.is_alphanumeric() && c != '_')
                    .filter(|w| !w.is_empty())
                    .map(str::to_owned)
                    .collect()
            };
            let all = words(statement);
            let has = |list: &str| all.iter().any(|word| among(word, list));
            // A condition such as `1=1` selects every row.
            let condition = live.split_once("where").map(|(_, condition)| words(condition));
            let is_narrowed = condition.is_some_and(|words| {
                !words.iter().any(|word| word == "or")
                    && words.iter().any(|word| word != "true" && word.parse::<u64>().is_err())
            });
            self.ask_if(has("drop dropdatabase"), "SQL DROP");
            self.ask_if(has("truncate"), "SQL TRUNCATE");
            self.ask_if(has("delete") && !is_narrowed, "SQL DELETE without WHERE");
            self.ask_if(has("update") && has("set") && !is_narrowed, "SQL UPDATE without WHERE");
            self.ask_if(
                has("grant revoke alter flushall flushdb shutdown deletemany updatemany remove"),
                DESTRUCTIVE,
            );
        }
    }

    /// Judges a program that has no rules of its own by the words it is given.
    pub(super) fn destructive_words(&mut self, call: Call<'_>) {
        let is_project_tool = call.is(PROJECT_TOOLS);
        let destroys = |word: &str| {
            let is_local = is_project_tool && among(word, "rm remove uninstall format prune");
            among(word, DESTROYING) && !is_local
        };
        let operands = call.operands("-k -m -n --name --title --body --message --grep --filter");
        // What follows `test` or `search` is a name to look for, but to a build tool it is a goal.
        let takes_names = !call.is("mvn mvnw gradle gradlew make just rake sbt")
            && call.texts().next().is_some_and(|first| {
                among(first, "test search grep help list show view install add")
            });
        let verbs = operands.iter().take(if takes_names { 0 } else { 8 });
        for word in verbs.filter(|word| !word.text.contains(['/', '.', ' ', '='])) {
            let text = word.text.to_lowercase();
            self.ask_if(text.split(['-', '_', ':']).any(destroys), DESTRUCTIVE);
            let releases =
                among(&text, "publish deploy upload") || call.is("gem twine") && text == "push";
            self.ask_if(releases && !call.has("--dry-run"), PUBLISH);
        }
        let stem = call.program.split('.').next().unwrap_or_default();
        let is_named_so =
            stem.split(['-', '_']).any(|part| part != "format" && among(part, DESTROYING));
        let options = "--delete --purge --destroy --wipe --drop --force-reset --accept-data-loss --no-preserve-root";
        self.ask_if(is_named_so || call.has(options), DESTRUCTIVE);
        self.ask_if(call.has("DELETE") || call.is("rclone") && call.has("sync move"), REMOTE);
        self.ask_if(
            call.has("token print-access-token get-secret-value") && call.is("gh gcloud aws"),
            "read credentials",
        );
        self.ask_if(call.has("--prod") && call.is("vercel netlify"), PUBLISH);
        for word in call.args {
            let upper = word.text.to_uppercase();
            if ["DROP TABLE", "DROP DATABASE", "DROP SCHEMA", "TRUNCATE TABLE", "DELETE FROM"]
                .iter()
                .any(|sql| upper.contains(sql))
            {
                self.statements(&word.text);
            }
        }
        for path in call
            .values("--output --out")
            .iter()
            .chain(call.args.windows(2).filter(|pair| pair[0].text == "-o").map(|pair| &pair[1]))
        {
            self.writes(path, Via::Copy);
        }
    }
}
