//! Homes whose state is in PostgreSQL, and `hermes storage`.

use std::process::Command;

use hermes_testkit::{ModelServer, Postgres, Reply, shared, tree};
use serde_json::{Value, json};

use crate::support::{Sandbox, said};

fn storage(database: &Postgres) -> String {
    format!("storage:\n  url: {}\n", database.url())
}

fn migrate(sandbox: &Sandbox, to: &str, database: &Postgres) -> Value {
    sandbox.run(&["storage", "migrate", "--to", to, "--url", &database.url(), "--json"]).json()
}

fn column(report: &Value, name: &str) -> Vec<Value> {
    report["parts"].as_array().unwrap().iter().map(|part| part[name].clone()).collect()
}

/// Every column of the original's tables, but for the numbers of the messages.
fn rows(sandbox: &Sandbox) -> String {
    let script = "import sqlite3, sys
db = sqlite3.connect(sys.argv[1]); db.row_factory = sqlite3.Row
for table, order in [('sessions', 'id'), ('messages', 'session_id, id'), ('session_model_usage', '1, 2, 6')]:
    for row in db.execute(f'SELECT * FROM {table} ORDER BY {order}'):
        print(sorted((k, row[k]) for k in row.keys() if (table, k) != ('messages', 'id')))";
    let output =
        Command::new("python3").args(["-c", script]).arg(sandbox.home().join("state.db")).output();
    crate::support::Run::from(output.unwrap()).ok()
}

#[test]
#[ignore = "needs PostgreSQL and the test data"]
fn the_originals_home_goes_in_and_comes_back_out() {
    let (database, old) = (Postgres::start(), Sandbox::copy_of(&shared("fixtures/python-home")));
    let before = rows(&old);
    let went_in = migrate(&old, "postgres", &database);
    assert_eq!(column(&went_in, "copied"), column(&went_in, "total"));
    let repeated = migrate(&old, "postgres", &database);
    assert_eq!(column(&repeated, "present"), column(&went_in, "total"));

    let (on_database, new) = (Sandbox::new(), Sandbox::new());
    on_database.write("config.yaml", old.read("config.yaml") + "\n" + &storage(&database));
    new.write("config.yaml", old.read("config.yaml"));
    let came_out = migrate(&new, "files", &database);
    assert_eq!(column(&came_out, "target_hash"), column(&went_in, "source_hash"));
    assert!(before.lines().count() > 20);
    assert_eq!(rows(&new), before);
    assert_eq!(rows(&old), before);
    for file in ["memories/MEMORY.md", "memories/USER.md"] {
        assert_eq!(new.read(file).trim(), old.read(file).trim());
    }
    let files = |sandbox: &Sandbox, dir: &str| {
        let found =
            tree(&sandbox.home().join(dir), &[".usage.json.lock", ".usage.json", ".curator_state"]);
        found
            .into_iter()
            .map(|(path, bytes)| (path.strip_prefix(sandbox.home()).unwrap().to_owned(), bytes))
            .collect::<Vec<_>>()
    };
    assert_eq!(files(&new, "skills"), files(&old, "skills"));
    for file in
        ["skills/.usage.json", "skills/.curator_state", "platforms/pairing/telegram-approved.json"]
    {
        let [new, old] =
            [&new, &old].map(|sandbox| serde_json::from_str::<Value>(&sandbox.read(file)).unwrap());
        assert_eq!(new, old, "{file}");
    }
    for command in
        ["sessions list", "memory show", "skills list", "cron list --all", "pairing list"]
    {
        let command: Vec<&str> = command.split(' ').collect();
        let expected = old.run(&command).ok();
        assert_eq!(on_database.run(&command).ok(), expected, "{command:?}");
        assert_eq!(new.run(&command).ok(), expected, "{command:?}");
    }

    // Another profile of the same database starts empty.
    old.run(&["-p", "research", "storage", "migrate", "--url", &database.url()]).ok();
    assert_eq!(database.sql("SELECT count(*) FROM hermes_research.sessions"), "0");
    assert_eq!(column(&migrate(&old, "postgres", &database), "only_in_target"), vec![json!(0); 7]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_replaced_container_remembers_and_a_dump_restores_it() {
    let database = Postgres::start();
    let note = json!({"action": "add", "target": "memory", "content": "The staging port is 5433."});
    let model = ModelServer::new([
        Reply::call("memory", note),
        "Noted.".into(),
        "5433.".into(),
        "Still.".into(),
    ]);
    let first = Sandbox::with_model(&model, &storage(&database));
    first.run(&["chat", "-q", "Staging listens on 5433, says Ondine."]).ok();
    assert!(
        !first.home().join("state.db").exists()
            && !first.home().join("memories/MEMORY.md").exists()
    );

    let second = Sandbox::with_model(&model, &storage(&database));
    assert!(second.run(&["sessions", "search", "Ondine"]).ok().contains("Staging listens"));
    second.run(&["chat", "-c", "-q", "Which port?"]).ok();
    assert!(said(&model.requests()[2], "user")[0].contains("Ondine"));

    let (dump, restored) = (second.work().join("dump"), Postgres::start());
    assert!(
        database
            .program("pg_dump")
            .args(["-Fc", &database.url(), "-f"])
            .arg(&dump)
            .status()
            .unwrap()
            .success()
    );
    assert!(
        restored
            .program("pg_restore")
            .args(["-d", &restored.url()])
            .arg(&dump)
            .status()
            .unwrap()
            .success()
    );
    let third = Sandbox::with_model(&model, &storage(&restored));
    third.run(&["chat", "-q", "Hello"]).ok();
    assert!(said(&model.requests()[3], "system")[0].contains("The staging port is 5433."));

    restored.crash();
    for command in [
        &["chat", "-q", "Hello"][..],
        &["sessions", "list"],
        &["memory", "show"],
        &["skills", "list"],
        &["cron", "list"],
    ] {
        let error = third.run(command).fails(1);
        assert!(
            error.contains("is unavailable") && !error.contains("s3cr"),
            "{command:?}: {error}"
        );
    }
    for command in [&["doctor"][..], &["status"], &["config", "show"], &["logs"]] {
        let shown = format!("{:?}", third.run(command));
        assert!(!shown.contains("s3cr"), "{shown}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_migration_that_is_killed_resumes_and_never_overwrites_unasked() {
    let (database, sandbox) = (Postgres::start(), Sandbox::new());
    for number in 0..300 {
        sandbox.write(&format!("skills/s{number}/SKILL.md"), format!("Step {number}."));
    }
    sandbox.write("memories/MEMORY.md", "one");
    Sandbox::new().run(&["storage", "migrate", "--url", &database.url()]).ok();
    // The copy stops at a known skill, since a trigger holds it there.
    database.sql(
        "CREATE FUNCTION hold() RETURNS trigger AS 'BEGIN PERFORM pg_sleep(600); RETURN new; END' LANGUAGE plpgsql;
         CREATE TRIGGER hold BEFORE INSERT ON hermes_default.skills FOR EACH ROW WHEN (new.path = 's2') EXECUTE FUNCTION hold()",
    );
    let mut killed =
        sandbox.command(&["storage", "migrate", "--url", &database.url()]).spawn().unwrap();
    crate::support::wait_until(|| {
        !database.sql("SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'").is_empty()
    });
    killed.kill().and_then(|()| killed.wait()).unwrap();
    database.crash();
    database.resume();
    database.sql("DROP FUNCTION hold CASCADE");
    let skills = &migrate(&sandbox, "postgres", &database)["parts"][2];
    assert_eq!([&skills["present"], &skills["copied"]], [112, 188]);

    sandbox.write("memories/MEMORY.md", "two");
    let url = database.url();
    assert!(
        sandbox
            .run(&["storage", "migrate", "--to", "files", "--url", &url])
            .fails(1)
            .contains("--overwrite")
    );
    assert_eq!(sandbox.read("memories/MEMORY.md"), "two");
    sandbox.run(&["storage", "migrate", "--to", "files", "--url", &url, "--overwrite"]).ok();
    assert_eq!(sandbox.read("memories/MEMORY.md"), "one");
}

#[test]
fn a_bad_url_is_an_error_and_never_a_fall_back_to_files() {
    for (url, cause) in [("mysql://ana:hunter2@db/x", "postgres://"), ("${UNSET_URL}", "not set")] {
        let sandbox = Sandbox::new();
        sandbox.write("config.yaml", format!("storage:\n  url: {url}\n"));
        for command in [
            &["memory", "add", "tea"][..],
            &["sessions", "list"],
            &["skills", "list"],
            &["storage"],
        ] {
            let error = sandbox.run(command).fails(1);
            assert!(
                error.contains("storage.url")
                    && error.contains(cause)
                    && !error.contains("hunter2"),
                "{error}"
            );
        }
        assert!(
            !sandbox.home().join("memories").exists() && !sandbox.home().join("state.db").exists()
        );
    }
    assert!(Sandbox::new().run(&["storage", "migrate"]).fails(2).contains("--url"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_hubs_pins_and_taps_follow_the_skills() {
    let (database, first, second) = (Postgres::start(), Sandbox::new(), Sandbox::new());
    let source = first.work().join("tea");
    let publish = |step: &str| {
        let text = format!("---\nname: tea\ndescription: Brew tea.\n---\n{step}\n");
        hermes_files::write_atomic(source.join("SKILL.md"), text).unwrap();
    };
    publish("Steep.");
    first.run(&["skills", "install", source.to_str().unwrap(), "--yes"]).ok();
    first.run(&["skills", "tap", "add", "ana/skills"]).ok();
    migrate(&first, "postgres", &database);

    second.write("config.yaml", storage(&database));
    assert!(second.run(&["skills", "tap", "list"]).ok().contains("ana/skills"));
    let installed = second.run(&["skills", "list", "--source", "hub", "--json"]).json();
    assert_eq!(installed[0]["name"], "tea");
    publish("Steep gently.");
    assert_eq!(second.run(&["skills", "update"]).ok(), "Updated `tea`.\n");
    assert!(!second.home().join("skills/.hub/lock.json").exists());

    migrate(&second, "files", &database);
    second.write("config.yaml", "");
    assert!(second.read("skills/tea/SKILL.md").contains("gently"));
    assert_eq!(second.run(&["skills", "update"]).ok(), "`tea` is up to date.\n");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_token_revoked_in_the_database_does_not_come_back_unnoticed() {
    let (database, sandbox) = (Postgres::start(), Sandbox::new());
    sandbox.run(&["api", "token", "create", "ana"]).ok();
    migrate(&sandbox, "postgres", &database);
    sandbox.write("config.yaml", storage(&database));
    let tokens = sandbox.run(&["api", "token", "list", "--json"]).json();
    sandbox.run(&["api", "token", "revoke", tokens[0]["id"].as_str().unwrap()]).ok();
    assert!(sandbox.run(&["storage", "migrate", "--to", "files"]).fails(1).contains("revoked"));
    sandbox.run(&["storage", "migrate", "--to", "files", "--merge"]).ok();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_gateway_does_not_start_on_a_wrong_password_or_a_newer_schema() {
    let (database, sandbox) = (Postgres::start(), Sandbox::new());
    sandbox.write("config.yaml", storage(&database).replace("s3cr", "wrong"));
    assert!(sandbox.run(&["gateway", "run"]).fails(1).contains("password"));

    sandbox.write("config.yaml", storage(&database));
    sandbox.run(&["storage", "migrate"]).ok();
    let stores =
        database.sql("SELECT store FROM hermes_default.migrations WHERE store <> 'leases'");
    assert!(stores.lines().count() >= 5, "{stores}");
    for store in stores.lines() {
        let raise = |by: i32| {
            database.sql(&format!(
                "UPDATE hermes_default.migrations SET version = version + {by} WHERE store = '{store}'"
            ))
        };
        raise(1);
        assert!(sandbox.run(&["doctor"]).stdout.contains("newer version"), "{store}");
        assert!(sandbox.run(&["gateway", "run"]).fails(1).contains("newer version"));
        raise(-1);
    }
}
