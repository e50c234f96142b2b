//! `hermes memory`, and memory in a run.

use hermes_testkit::{ModelServer, Reply};
use serde_json::json;

use crate::support::Sandbox;

const PORT: &str = "The staging database listens on port 5433.";
const KEEPER: &str = "The staging database is looked after by Priya.";

#[test]
fn a_run_that_fills_the_notes_merges_them_and_the_history_restores_one() {
    let merged = "Staging database: port 5433, Priya looks after it";
    let server = ModelServer::new([
        Reply::call("memory", json!({"action": "add", "target": "memory", "content": KEEPER})),
        Reply::text("Saved."),
        Reply::text(json!({"entries": [merged]}).to_string()),
    ]);
    let sandbox = Sandbox::with_model(&server, "memory:\n  memory_char_limit: 110\n");
    sandbox.write("memories/MEMORY.md", PORT);
    assert_eq!(sandbox.run(&["-z", "Priya looks after it"]).ok(), "Saved.\n");
    assert!(server.requests()[0]["messages"][0].to_string().contains(PORT));
    assert_eq!(sandbox.read("memories/MEMORY.md"), merged);

    let found = sandbox.run(&["memory", "history", "5433", "--json"]).json();
    assert_eq!((&found[0]["text"], &found[0]["reason"]), (&json!(PORT), &json!("merged")));
    sandbox.run(&["memory", "restore", found[0]["id"].as_str().unwrap()]).ok();
    assert_eq!(
        sandbox.run(&["memory", "show", "--json"]).json()[0]["entries"],
        json!([merged, PORT])
    );
    assert!(sandbox.run(&["memory", "restore", "m9"]).fails(1).contains("no note 9"));
    sandbox.run(&["memory", "restore", "界"]).fails(2);
}

#[test]
fn notes_that_are_over_their_limit_or_badly_encoded_are_used_with_a_warning() {
    let server = ModelServer::new(["Hi"]);
    let (sandbox, document) =
        (Sandbox::with_model(&server, ""), "# Notes\n".to_owned() + &"- a line\n".repeat(400));
    sandbox.write("memories/MEMORY.md", &document);
    sandbox.write("memories/USER.md", b"Is na\xefve");
    let run = sandbox.run(&["-z", "hello"]);
    assert!(
        run.stderr.contains("over its limit") && run.stderr.contains("USER.md is not valid"),
        "{run:?}"
    );
    let system = server.requests()[0]["messages"][0]["content"].as_str().unwrap().to_owned();
    assert!(system.contains(document.trim()) && system.contains("Is naïve"));
    assert_eq!((run.ok(), sandbox.read("memories/MEMORY.md")), ("Hi\n".into(), document));
}

#[test]
fn reset_asks_first_and_erases_only_its_target() {
    let sandbox = Sandbox::new();
    sandbox.run(&["memory", "add", PORT]).ok();
    sandbox.run(&["memory", "add", "--target", "user", "Has a dog"]).ok();
    sandbox.run(&["memory", "add", "--user", "tg:7", "Keeps bees"]).ok();
    sandbox.run(&["memory", "reset"]).fails(2);
    sandbox.run(&["memory", "reset", "--target", "user", "-y"]).ok();
    let status = sandbox.run(&["memory", "--json"]).json();
    let entries: Vec<_> =
        status["notes"].as_array().unwrap().iter().map(|list| &list["entries"]).collect();
    assert_eq!(json!(entries), json!([[PORT], [], ["Keeps bees"]]));
    assert!(sandbox.run(&["memory"]).ok().contains("USER.md of tg:7"));
}

#[test]
fn a_provider_is_set_up_used_and_turned_off() {
    let server = ModelServer::from_fn(|_| "ok".into());
    let sandbox =
        Sandbox::with_model(&server, "plugins:\n  hermes-memory-store:\n    auto_extract: true\n");
    assert!(sandbox.run(&["memory", "setup", "mem1"]).fails(1).contains("holographic"));
    assert!(sandbox.run(&["memory", "setup", "mem0"]).fails(1).contains("MEM0_API_KEY"));
    assert!(!sandbox.read("config.yaml").contains("mem0"));

    sandbox.run(&["memory", "setup", "holographic"]).ok();
    sandbox.run(&["-z", "I prefer oolong tea"]).ok();
    sandbox.run(&["-z", "Which tea?"]).ok();
    sandbox.run(&["memory", "off"]).ok();
    sandbox.run(&["-z", "Which tea?"]).ok();
    let uses = |text| {
        server
            .requests()
            .iter()
            .map(|request| request.to_string().contains(text))
            .collect::<Vec<_>>()
    };
    assert_eq!(uses("fact_store"), [true, true, false]);
    assert_eq!(uses("Recalled from long-term memory"), [false, true, false]);
}

#[test]
fn a_provider_that_fails_is_reported_and_its_writes_are_kept() {
    let (server, broken) =
        (ModelServer::new(["ok"]), ModelServer::from_fn(|_| Reply::error(401, "no")));
    let sandbox = Sandbox::with_model(&server, "");
    let setup = ["memory", "setup", "mem0", "--url", broken.base_url(), "--key-stdin"];
    assert!(sandbox.run_with_input(&setup, "key-0123456\n").stderr.contains("does not answer yet"));
    assert!(sandbox.read(".env").contains("key-0123456"));

    let run = sandbox.run(&["-z", "I prefer tea"]);
    assert!(run.stderr.contains("without external memory: mem0"), "{run:?}");
    assert_eq!(run.ok(), "ok\n");
    sandbox.run(&["memory", "sync"]).fails(1);
    assert_eq!(
        sandbox.run(&["memory", "--json"]).json()["provider"],
        json!({"name": "mem0", "pending": 2})
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_forgotten_guest_is_in_no_file_of_the_home() {
    let server = ModelServer::from_fn(|request| {
        let last = request["messages"].as_array().unwrap().last().unwrap();
        match last["content"].as_str().unwrap_or_default().strip_prefix("I prefer ") {
            Some(fruit) => Reply::call("memory", json!({"content": fruit})).and_call(
                "memory",
                json!({"action": "replace", "old_text": fruit, "content": "Likes fruit"}),
            ),
            None => "ok".into(),
        }
    });
    let config = "memory:\n  provider: holographic\nplugins:\n  hermes-memory-store:\n    auto_extract: true\n";
    let sandbox = Sandbox::with_model(&server, config);
    let home =
        hermes_home::Home::open_with_env(sandbox.home(), [("HOME", "/nonexistent")]).unwrap();
    for (user, fruit) in [("tg:ana", "medlar"), ("ben", "loquat")] {
        let agent = home.agent(&Default::default()).await.unwrap();
        let session = agent.session().user(user).start().await.unwrap();
        session.send(format!("I prefer {fruit}")).await.unwrap();
        session.end("done").await.unwrap();
        agent.settle().await;
    }
    let files_with = |word: &str| {
        let grep =
            std::process::Command::new("grep").args(["-rla", word]).arg(sandbox.home()).output();
        String::from_utf8(grep.unwrap().stdout).unwrap()
    };
    let everywhere = |word| {
        ["state.db", "history.jsonl", "-guests"].map(|place| files_with(word).contains(place))
    };
    assert_eq!(everywhere("medlar"), [true; 3]);
    sandbox.run(&["memory", "off"]).ok();
    assert_eq!(sandbox.run(&["memory", "forget", "tg:ana", "-y"]).ok(), "Forgot tg:ana.\n");
    assert_eq!((files_with("medlar"), everywhere("loquat")), (String::new(), [true; 3]));
}
