//! Holographic's database: a fact that the model was told is stored, is stored.

use std::fs;

use hermes_testkit::{ModelServer, Reply};
use serde_json::json;

use super::inject::{Disk, Kill};
use crate::support::{Sandbox, said};

const CONFIG: &str =
    "memory: {provider: holographic}\nplugins: {hermes-memory-store: {db_path: facts/facts.db}}\n";

/// A home with one fact. The model stores what it is told, and answers with the tool's result.
fn with_a_fact() -> (Sandbox, ModelServer) {
    let server = ModelServer::from_fn(|request| match said(request, "tool").pop() {
        Some(result) => Reply::text(result),
        None => {
            let message = said(request, "user").pop().unwrap();
            let arguments = match message.split_whitespace().next().unwrap() {
                "list" => json!({"action": "list", "limit": 100}),
                fact => json!({"action": "add", "content": fact}),
            };
            Reply::call("fact_store", arguments)
        }
    });
    let sandbox = Sandbox::with_model(&server, CONFIG);
    assert!(is_stored(&tell(&sandbox, "bees")));
    (sandbox, server)
}

fn tell(sandbox: &Sandbox, text: &str) -> String {
    sandbox.run(&["-z", text]).ok()
}

fn is_stored(result: &str) -> bool {
    result.contains("fact_id")
}

#[test]
#[ignore = "needs the right to mount"]
fn on_a_disk_that_refuses() {
    let (sandbox, _server) = with_a_fact();
    for disk in [Disk::ReadOnly, Disk::Room(0), Disk::Room(8)] {
        let result = disk.run(&sandbox, "facts", &["-z", "goats"]).ok();
        assert!(!is_stored(&result) && disk.is_named_in(&result), "{disk:?}: {result}");
        let facts = tell(&sandbox, "list");
        assert!(facts.contains("bees") && !facts.contains("goats"), "{disk:?}: {facts}");
    }
}

#[test]
#[ignore = "needs strace"]
fn killed_at_each_step() {
    let ((sandbox, _server), mut count) = (with_a_fact(), 0);
    Kill::at_each_step(|kill| {
        count += 1;
        let fact = format!("goat{count}x");
        let was_killed = kill.run(&sandbox, &["-z", fact.as_str()]);
        let facts = tell(&sandbox, "list");
        assert!(facts.contains("bees") && (was_killed || facts.contains(&fact)), "{kill:?}");
        was_killed
    });
}

#[test]
fn cut_short() {
    let (sandbox, _server) = with_a_fact();
    let file = sandbox.home().join("facts/facts.db");
    let sound = fs::read(&file).unwrap();
    // Emptied, it is told from a new one only by the log that the original leaves beside it.
    for (left, log) in [(&sound[..sound.len() / 2], None), (&[], Some("what is left"))] {
        fs::write(&file, left).unwrap();
        log.into_iter().for_each(|log| sandbox.write("facts/facts.db-wal", log));
        for text in ["goats", "list"] {
            let result = tell(&sandbox, text);
            assert!(!is_stored(&result) && result.contains("facts.db"), "{text}: {result}");
        }
        assert_eq!(fs::read(&file).unwrap(), left);
    }
}

#[test]
fn with_other_writers() {
    let (sandbox, _server) = with_a_fact();
    let texts = ["goats", "geese", "hens"];
    for writer in sandbox.run_at_once(texts.map(|text| ["-z", text])) {
        assert!(is_stored(&writer.ok()));
    }
    let facts = tell(&sandbox, "list");
    assert!(facts.contains("bees") && texts.iter().all(|text| facts.contains(text)), "{facts}");
}
