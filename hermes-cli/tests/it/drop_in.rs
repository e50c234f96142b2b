//! A home that the original wrote: we find all of it, and the original still does after us.

use std::fs;
use std::process::{Command, Stdio};

use hermes_testkit::{FakeTelegram, ModelServer, Reply, shared};
use serde_json::{Value, json};

use crate::support::{Run, Sandbox, said, wait_until};

pub(crate) fn expected() -> Value {
    serde_json::from_slice(&fs::read(shared("fixtures/python-home.expected.json")).unwrap())
        .unwrap()
}

/// A copy of the sample home, with every model address turned to `server`.
pub(crate) fn sample_home(server: &ModelServer) -> Sandbox {
    let sandbox = Sandbox::copy_of(&shared("fixtures/python-home"));
    for file in ["config.yaml", "profiles/research/config.yaml"] {
        let readdress = |line: &str| match line.split_once("base_url:") {
            Some((indent, _)) => format!("{indent}base_url: {}\n", server.base_url()),
            None => format!("{line}\n"),
        };
        sandbox.write(file, sandbox.read(file).lines().map(readdress).collect::<String>());
    }
    sandbox
}

/// The original's Python, with no network.
pub(crate) fn python(sandbox: &Sandbox) -> Command {
    let mut command = Command::new("unshare");
    command.arg("-n").arg(std::env::var("HERMES_ORIGINAL_PYTHON").expect("HERMES_ORIGINAL_PYTHON"));
    command
        .env("HOME", sandbox.user())
        .env("HERMES_HOME", sandbox.home())
        .current_dir(sandbox.work());
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

pub(crate) fn as_the_original_sees(sandbox: &Sandbox, searches: &[&str]) -> Value {
    let mut check = python(sandbox);
    check.arg(shared("tools/check_python_opens.py")).arg(sandbox.home());
    Run::from(check.args(searches.iter().flat_map(|word| ["--search", word])).output().unwrap())
        .json()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

fn column(list: &Value, name: &str) -> Vec<String> {
    let mut cells: Vec<_> = items(list).iter().map(|row| row[name].to_string()).collect();
    cells.sort();
    cells
}

#[test]
#[ignore = "needs the sample home"]
fn everything_in_the_sample_home_is_found() {
    let server = ModelServer::from_fn(|_| "Fine.".into());
    let (sandbox, all) = (sample_home(&server), expected());
    let (wanted, extra) = (&all["default"], &all["extra"]);
    let get = |key: &str| sandbox.run(&["config", "get", key, "--json", "--reveal"]).json();

    for (key, value) in [
        ("model.default", &wanted["config"]["model"]["default"]),
        ("model.api_key", &extra["resolved_api_key"]),
        ("agent.max_turns", &wanted["config"]["max_turns"]),
        ("timezone", &wanted["config"]["timezone"]),
        ("approvals", &wanted["config"]["approvals"]),
        ("command_allowlist", &wanted["config"]["command_allowlist"]),
        ("my_extension", &extra["config_keys_to_preserve"]["my_extension"]),
    ] {
        assert_eq!(&get(key), value, "{key}");
    }
    extra["env"]
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(name, value)| assert_eq!(&get(name), value));

    let own = sandbox.run(&["skills", "list", "--source", "local", "--json"]).json();
    let (enabled, disabled): (Vec<_>, Vec<_>) =
        items(&own).iter().partition(|skill| skill["available"] == true);
    assert_eq!(column(&json!(disabled), "name"), [extra["disabled_skills"][0].to_string()]);
    let skills = json!(enabled);
    for field in ["name", "description", "category"] {
        assert_eq!(column(&skills, field), column(&wanted["skills"]["listed"], field));
    }
    let listed = sandbox.run(&["sessions", "list", "--json"]).json();
    assert_eq!(
        json!(items(&listed).iter().map(|row| &row["id"]).collect::<Vec<_>>()),
        wanted["state"]["listed"]
    );
    let search = |query: &str| sandbox.run(&["sessions", "search", query, "--json"]).json();
    for (query, hits) in wanted["state"]["search"].as_object().unwrap() {
        let found = column(&search(query), "message_id");
        assert!(column(hits, "id").iter().all(|id| found.contains(id)), "{query}: {found:?}");
    }
    assert_eq!(search(extra["search_must_miss"][0].as_str().unwrap()), json!([]));

    for session in items(&wanted["state"]["sessions"]) {
        let before = server.requests().len();
        sandbox.run(&["-r", session["id"].as_str().unwrap(), "-z", "And then?"]).ok();
        let sent = server.requests()[before]["messages"].to_string();
        let stored = items(&extra["active_messages"][session["resumes_as"].as_str().unwrap()]);
        for text in stored.iter().map(|message| &message["content"]).filter(|text| text.is_string())
        {
            assert!(sent.contains(text.to_string().trim_matches('"')), "{}: {text}", session["id"]);
        }
    }
    sandbox.run(&["-c", "东京会议", "-z", "By title"]).ok();

    for (profile, wanted) in [("default", wanted), ("research", &all["research"])] {
        let before = server.requests().len();
        sandbox.run(&["-p", profile, "-z", "Hello"]).ok();
        let request = &server.requests()[before];
        assert_eq!(request["model"], wanted["config"]["model"]["default"]);
        let system = said(request, "system").concat();
        assert_eq!(
            system.starts_with(extra["soul"].as_str().unwrap().trim()),
            profile == "default"
        );
        let notes =
            ["memory", "user"].iter().flat_map(|file| items(&wanted["memory"][file]["entries"]));
        notes.for_each(|note| assert!(system.contains(note.as_str().unwrap()), "{note}"));
    }
    assert_eq!(
        server.authorizations()[0].as_deref().and_then(|header| header.strip_prefix("Bearer ")),
        extra["resolved_api_key"].as_str()
    );
    let telegram = FakeTelegram::start();
    let address = format!("{}/bot", telegram.url());
    sandbox.run(&["config", "set", "platforms.telegram.extra.base_url", &address]).ok();
    sandbox.run(&["config", "set", "TELEGRAM_BOT_TOKEN", FakeTelegram::TOKEN]).ok();
    let report = sandbox.run(&["doctor"]).ok();
    assert!(report.contains("my_extension") && !report.contains("did you mean"), "{report}");
}

#[test]
#[ignore = "needs the sample home and the original"]
fn both_programs_write_at_once_and_the_original_finds_the_old_and_the_new() {
    let server = ModelServer::from_fn(|request| {
        let last = items(&request["messages"]).last().unwrap();
        let Some(word) = last["content"]
            .as_str()
            .and_then(|text| text.strip_prefix("Keep ")?.split_whitespace().next())
        else {
            return "Kept.".into();
        };
        let skill = format!(
            "---\nname: {word}-care\ndescription: How to look after a {word}.\n---\nFeed it."
        );
        Reply::call(
            "memory",
            json!({"action": "add", "target": "memory", "content": format!("Owns a {word}.")}),
        )
        .and_call(
            "skill_manage",
            json!({"action": "create", "name": format!("{word}-care"), "content": skill}),
        )
    });
    let (sandbox, wanted) = (sample_home(&server), expected()["default"].take());
    let words = ["axolotl", "capybara", "pangolin", "wombat"];

    let writer = python(&sandbox).args(["-c", include_str!("original_writer.py")]).spawn().unwrap();
    wait_until(|| sandbox.work().join("started").exists());
    let ours = words.map(|word| sandbox.command(&["-z", &format!("Keep {word}")]).spawn().unwrap());
    let ours = ours.map(|child| Run::from(child.wait_with_output().unwrap()));
    fs::write(sandbox.work().join("stop"), "").unwrap();
    let python_messages = Run::from(writer.wait_with_output().unwrap()).json();
    ours.into_iter().for_each(|run| assert_eq!(run.ok(), "Kept.\n"));
    sandbox.run(&["config", "set", "agent.max_turns", "41"]).ok();

    let seen = as_the_original_sees(&sandbox, &[&words[..], &["zeppelin"]].concat());
    let (notes, skills, sessions) = (
        items(&seen["memory"]["memory"]["entries"]),
        column(&seen["skills"]["listed"], "name"),
        items(&seen["state"]["sessions"]),
    );
    assert!(
        notes.starts_with(items(&wanted["memory"]["memory"]["entries"]))
            && notes.contains(&json!("Python was here."))
    );
    assert!(column(&wanted["skills"]["listed"], "name").iter().all(|old| skills.contains(old)));
    assert!(items(&wanted["state"]["sessions"]).iter().all(|old| sessions.contains(old)));
    for word in words {
        assert!(
            notes.contains(&json!(format!("Owns a {word}.")))
                && skills.contains(&format!("\"{word}-care\"")),
            "{word}"
        );
    }
    assert_eq!(
        sessions.iter().find(|session| session["id"] == "from_python").unwrap()["message_count"],
        python_messages
    );
    assert_eq!(sessions.len(), items(&wanted["state"]["sessions"]).len() + words.len() + 1);
    for part in ["cron", "pairing", "profiles"] {
        assert_eq!(seen[part], wanted[part]);
    }
    assert_eq!(
        (&seen["config"]["max_turns"], &seen["state"]["routing"]),
        (&json!(41), &wanted["state"]["routing"])
    );
    assert!(sandbox.read("config.yaml").starts_with('#'));
}

#[test]
#[ignore = "needs the sample home and the original"]
fn each_program_restores_the_backups_and_profiles_of_the_other() {
    let server = ModelServer::from_fn(|_| "Fine.".into());
    let (source, theirs, ours) = (sample_home(&server), Sandbox::new(), Sandbox::new());
    let original = |sandbox: &Sandbox, args: &[&str]| {
        Run::from(python(sandbox).args(["-m", "hermes_cli.main"]).args(args).output().unwrap()).ok()
    };
    let files = ["ours.zip", "theirs.zip", "ours.tar.gz", "theirs.tar.gz"]
        .map(|name| source.work().join(name).display().to_string());

    source.run(&["backup", "-o", &files[0]]).ok();
    original(&source, &["backup", "-o", &files[1]]);
    source.run(&["profile", "export", "research", "-o", &files[2]]).ok();
    original(&source, &["profile", "export", "research", "-o", &files[3]]);
    original(&theirs, &["import", &files[0], "--force"]);
    original(&theirs, &["profile", "import", &files[2], "--name", "copy"]);
    ours.run(&["import", &files[1]]).ok();
    ours.run(&["profile", "import", &files[3], "--name", "copy"]).ok();

    let wanted = expected()["default"].take();
    for restored in [theirs, ours] {
        let seen = as_the_original_sees(&restored, &["zeppelin"]);
        assert_eq!(
            [&seen["memory"], &seen["cron"], &seen["state"]["sessions"]],
            [&wanted["memory"], &wanted["cron"], &wanted["state"]["sessions"]]
        );
        assert_eq!(
            restored.read("profiles/copy/memories/MEMORY.md"),
            source.read("profiles/research/memories/MEMORY.md")
        );
    }
}

#[test]
#[ignore = "needs the original"]
fn no_key_of_the_original_is_taken_for_a_misspelling() {
    let sandbox = Sandbox::new();
    let dump =
        "import yaml; from hermes_cli.config import DEFAULT_CONFIG as c; print(yaml.safe_dump(c))";
    sandbox.write(
        "config.yaml",
        Run::from(python(&sandbox).args(["-c", dump]).output().unwrap()).ok(),
    );
    let report = sandbox.run(&["config", "check"]).stdout;
    assert!(
        report.contains("not acted on")
            && !report.contains("did you mean")
            && !report.contains("FAIL"),
        "{report}"
    );
}
