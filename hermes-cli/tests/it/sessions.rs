//! `hermes sessions`, and recall from one run to the next.

use std::process::Command;

use hermes_testkit::{ModelServer, Reply, shared};
use serde_json::{Value, json};

use crate::support::{Run, Sandbox, model_config};

fn agreeable() -> ModelServer {
    ModelServer::from_fn(|_| Reply::text("Noted."))
}

fn last_sent(server: &ModelServer) -> String {
    let request = server.requests().pop().unwrap();
    request["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap().into()
}

fn sessions(sandbox: &Sandbox, args: &[&str]) -> Run {
    sandbox.run(&[&["sessions"], args].concat())
}

fn column(rows: &Value, name: &str) -> Vec<Value> {
    rows.as_array().unwrap().iter().map(|row| row[name].clone()).collect()
}

#[test]
fn a_fact_from_one_run_reaches_the_model_in_the_next() {
    let server = agreeable();
    let sandbox = Sandbox::with_model(&server, "");
    let send = |text| {
        sandbox.run(&["-z", text]).ok();
        last_sent(&server)
    };
    send("Thanks! My bicycle lock code is 7391.");
    send("我的航班号是CA1837。");
    assert!(send("What's the code for my bicycle lock?").contains("7391"));
    assert!(send("我的航班号是多少？").contains("CA1837"));
    assert_eq!(send("thanks!"), "thanks!");
    sandbox.write("config.yaml", model_config(&server) + "sessions: {recall: off}\n");
    assert_eq!(send("And the bicycle lock?"), "And the bicycle lock?");
}

#[test]
fn sessions_are_searched_listed_renamed_exported_and_deleted() {
    let server = agreeable();
    let sandbox = Sandbox::with_model(&server, "");
    assert_eq!(sessions(&sandbox, &["search", "heron", "--json"]).json(), json!([]));
    sandbox.run(&["-z", "The <heron> nests in src/weir.rs"]).ok();
    sandbox.run(&["-z", "Storks migrate"]).ok();

    let hits =
        sessions(&sandbox, &["search", "Where do herons nest?", "--json", "--limit", "1"]).json();
    let (hit, id) = (&hits[0], hits[0]["session_id"].as_str().unwrap());
    assert_eq!(column(&hits, "content"), ["The <heron> nests in src/weir.rs"]);
    assert!(hit["message_id"] == 1 && hit["role"] == "user" && hit["timestamp"].is_f64());
    assert!(
        sessions(&sandbox, &["search", "src/weir.rs", "-C", "1"])
            .ok()
            .contains("assistant: Noted.")
    );
    for filter in
        [["--user", "ana"], ["--role", "tool"], ["--until", "2020-01-01"], ["--source", "cron"]]
    {
        let args = [&["search", "heron", "--json"], &filter[..]].concat();
        assert_eq!(sessions(&sandbox, &args).json(), json!([]), "{filter:?}");
    }

    sessions(&sandbox, &["rename", id, "Bird", "notes"]).ok();
    assert_eq!(
        column(&sessions(&sandbox, &["list", "--json"]).json(), "title"),
        [json!(null), json!("Bird notes")]
    );
    assert_eq!(sessions(&sandbox, &["stats", "--json"]).json()["messages"], 4);
    let exported = sessions(&sandbox, &["export", "--session-id", "Bird notes"]).json();
    assert_eq!(column(&exported["messages"], "role"), ["user", "assistant"]);
    assert!(sessions(&sandbox, &["export", "--format", "html"]).ok().contains("&lt;heron&gt;"));
    sessions(&sandbox, &["export", "all.md", "--format", "md"]).ok();
    assert!(sessions(&sandbox, &["export", "all.md"]).fails(1).contains("exists"));

    assert!(sessions(&sandbox, &["delete", id]).fails(2).contains("-y"));
    assert!(sessions(&sandbox, &["delete", "2", "-y"]).fails(1).contains("2 sessions match"));
    sessions(&sandbox, &["delete", id, "-y"]).ok();
    assert_eq!(sessions(&sandbox, &["search", "heron", "--json"]).json(), json!([]));
    let prune = |args: &[&str]| {
        let pruned = sessions(&sandbox, &[&["prune", "--json"], args].concat()).json();
        pruned.as_array().unwrap().len()
    };
    assert_eq!(prune(&["-y"]), 0);
    assert_eq!(prune(&["--older-than", "0m", "--dry-run"]), 1);
    assert_eq!(prune(&["--older-than", "0m", "-y"]), 1);
    assert_eq!(sessions(&sandbox, &["list", "--json"]).json(), json!([]));
}

#[test]
fn a_search_index_that_cannot_be_opened_is_rebuilt_and_the_user_is_told_once() {
    let server = agreeable();
    let sandbox = Sandbox::with_model(&server, "");
    sandbox.run(&["-z", "heron"]).ok();
    let search_tells = || {
        let run = sessions(&sandbox, &["search", "heron", "--json"]);
        let is_told = run.stderr.contains("search index was damaged");
        assert_eq!(column(&run.json(), "message_id").len(), 1);
        is_told
    };
    assert!(!search_tells());
    assert!(sandbox.home().join("state.db.index/meta.json").is_file());
    sandbox.write("state.db.index/meta.json", "{");
    assert_eq!([search_tells(), search_tells()], [true, false]);
}

#[test]
fn a_damaged_full_text_index_is_rebuilt_and_the_user_is_told_once() {
    let server = agreeable();
    let sandbox = Sandbox::with_model(&server, "");
    sandbox.run(&["-z", "heron one"]).ok();
    let damage = |statement: &str| {
        let database = rusqlite::Connection::open(sandbox.home().join("state.db")).unwrap();
        database.execute_batch(statement).unwrap();
    };

    damage("UPDATE messages_fts_data SET block = x'ffffffffffffffffffffffff'");
    for (text, is_told) in [("heron two", true), ("heron three", false)] {
        let run = sandbox.run(&["-z", text]);
        assert_eq!(run.stderr.contains("were damaged, and were rebuilt"), is_told, "{run:#?}");
        assert_eq!(run.ok(), "Noted.\n");
    }
    assert_eq!(sessions(&sandbox, &["stats", "--json"]).json()["messages"], 6);

    damage("DROP TABLE messages_fts");
    let shown = sandbox.run(&["insights"]);
    assert!(shown.code == Some(0) && shown.stderr.contains("were missing"), "{shown:#?}");

    damage("DROP TABLE messages_fts_trigram_config");
    let pruned = sessions(&sandbox, &["prune", "--older-than", "0m", "-y"]);
    assert!(pruned.code == Some(0) && pruned.stderr.contains("were rebuilt"), "{pruned:#?}");
}

#[test]
fn bad_input_is_named() {
    let sandbox = Sandbox::new();
    assert!(sessions(&sandbox, &["search", " "]).fails(2).contains("empty"));
    assert!(sessions(&sandbox, &["search", "x", "--limit", "5000"]).fails(2).contains("1000"));
    assert!(sessions(&sandbox, &["prune", "--older-than", "soon"]).fails(2).contains("90d"));
    sandbox.write("state.db", "not a database, ".repeat(99));
    assert!(sessions(&sandbox, &["list"]).fails(1).contains("state.db is damaged"));
    sandbox.write("config.yaml", "sessions:\n  embeddings:\n    provider: magic\n");
    assert!(sessions(&sandbox, &["list"]).fails(1).contains("sessions.embeddings.provider"));
}

#[test]
#[ignore = "needs the test data"]
fn the_conversations_in_a_home_of_the_original_are_all_found() {
    let sandbox = Sandbox::copy_of(&shared("fixtures/python-home"));
    let expected = std::fs::read(shared("fixtures/python-home.expected.json")).unwrap();
    let expected: Value = serde_json::from_slice(&expected).unwrap();
    let state = &expected["default"]["state"];
    for (query, wanted) in state["search"].as_object().unwrap() {
        let found = column(&sessions(&sandbox, &["search", query, "--json"]).json(), "message_id");
        assert!(column(wanted, "id").iter().all(|id| found.contains(id)), "{query}: {found:?}");
    }
    for query in expected["extra"]["search_must_miss"].as_array().unwrap() {
        assert_eq!(
            sessions(&sandbox, &["search", query.as_str().unwrap(), "--json"]).json(),
            json!([])
        );
    }
    assert_eq!(
        json!(column(&sessions(&sandbox, &["list", "--json"]).json(), "id")),
        state["listed"]
    );
}

/// Writes 200 messages through the original's own store, and prints how many herons it finds.
const ORIGINAL: &str = "
import pathlib, sys
from hermes_state import SessionDB
db = SessionDB(pathlib.Path(sys.argv[1]))
db.create_session(sys.argv[2], 'cli')
for number in range(200):
    db.append_message(sys.argv[2], 'user', f'stork {number}')
db.delete_session('first') if sys.argv[2] == 'second' else None
print(len(db.search_messages('heron', limit=999)))
";

#[test]
#[ignore = "needs the original"]
fn the_original_writes_to_our_database_while_we_do() {
    let server = agreeable();
    let sandbox = Sandbox::with_model(&server, "");
    let original = |session: &str| {
        let python = std::env::var("HERMES_ORIGINAL_PYTHON").expect("HERMES_ORIGINAL_PYTHON");
        let mut command = Command::new("unshare");
        command.args(["-n", &python, "-c", ORIGINAL]).arg(sandbox.home().join("state.db"));
        Run::from(command.arg(session).env("HERMES_HOME", sandbox.home()).output().unwrap()).ok()
    };
    let storks = || sessions(&sandbox, &["search", "storks", "--json", "--limit", "999"]).json();
    sandbox.run(&["-z", "heron"]).ok();
    let mut herons = 1;
    std::thread::scope(|threads| {
        let writer = threads.spawn(|| original("first"));
        while !writer.is_finished() {
            sandbox.run(&["-z", "heron"]).ok();
            herons += 1;
        }
    });
    assert_eq!(column(&storks(), "session_id"), ["first"; 200]);
    assert_eq!(original("second").trim(), herons.to_string());
    assert_eq!(column(&storks(), "session_id"), ["second"; 200]);
}
