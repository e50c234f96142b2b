//! `hermes config` and `hermes doctor`.

use std::os::unix::fs::PermissionsExt;

use hermes_testkit::ModelServer;
use serde_json::json;

use crate::support::{Run, Sandbox};

#[test]
fn set_keeps_the_rest_and_types_the_value() {
    let sandbox = Sandbox::new();
    sandbox.write("config.yaml", "# mine\nmodel: old # why\nextension: {a: '${SECRET}'}\n");
    for (key, value) in [
        ("model", "3.5"),
        ("agent.max_turns", "40"),
        ("approvals.mode", "off"),
        ("approvals.deny", r#"["a *","*b"]"#),
    ] {
        sandbox.run(&["config", "set", key, value]).ok();
    }
    let wanted = "# mine\nmodel: # why\n  default: \"3.5\"\nextension: {a: '${SECRET}'}\nagent:\n  max_turns: 40\n\
                  approvals:\n  mode: \"off\"\n  deny:\n    - a *\n    - \"*b\"\n";
    assert_eq!(sandbox.read("config.yaml"), wanted);
    assert_eq!(
        sandbox.run(&["config", "get", "approvals.deny", "--json"]).json(),
        json!(["a *", "*b"])
    );
    sandbox.run(&["config", "unset", "agent.max_turns"]).ok();
    assert!(sandbox.run(&["config", "get", "agent.max_turns"]).fails(1).contains("not set"));
}

#[test]
fn mistakes_are_named_and_change_nothing() {
    let sandbox = Sandbox::new();
    let text = "agent:\n  max_turn: 5\nhooks: {pre_tool_call: [{command: veto.sh}]}\ndisplay: {skin: ares}\n";
    sandbox.write("config.yaml", text);
    assert!(
        sandbox
            .run(&["config", "set", "aprovals.mode", "manual"])
            .fails(2)
            .contains("`approvals.mode`")
    );
    for (key, value) in [
        ("agent.max_turns", "lots"),
        ("timezone", "Mars/Olympus"),
        ("terminal.timeout", "-1"),
        ("approvals.deny", "[a"),
    ] {
        sandbox.run(&["config", "set", key, value]).fails(1);
    }
    assert_eq!(sandbox.read("config.yaml"), text);

    let report = sandbox.run(&["config", "check"]);
    assert_eq!(report.code, Some(1));
    for finding in [
        "line 2: `agent.max_turn`: unknown key; did you mean `agent.max_turns`?",
        "NOT enforced",
        "not acted on: hooks, display",
    ] {
        assert!(report.stdout.contains(finding), "{report:#?}");
    }

    sandbox.write("config.yaml", "a: [1\nb: 2\n");
    assert!(sandbox.run(&["config", "set", "agent.max_turns", "1"]).fails(1).contains("line 1"));
    assert_eq!(sandbox.read("config.yaml"), "a: [1\nb: 2\n");
    assert!(sandbox.run(&["doctor"]).stdout.contains("fix: hermes config edit"));
    let edit = sandbox
        .command(&["config", "edit"])
        .env("EDITOR", "sh -c 'echo \"a: 1\" > \"$0\"'")
        .output();
    assert!(Run::from(edit.unwrap()).ok().contains("is valid"));
}

#[test]
fn secrets_go_to_a_private_file_and_are_never_shown() {
    let server = ModelServer::new(["One.", "Two."]);
    let sandbox =
        Sandbox::with_model(&server, "  api_key: ${LAB_API_KEY}\nother: {token: plain-secret}\n");
    sandbox.run(&["config", "set", "LAB_API_KEY", "first-secret"]).ok();
    sandbox.write("memories/MEMORY.md", "Likes tea.");
    sandbox.run(&["-z", "Hi"]).ok();

    let data = || {
        ["state.db", "memories/MEMORY.md", "config.yaml"]
            .map(|name| std::fs::read(sandbox.home().join(name)).unwrap())
    };
    let before = data();
    sandbox.run_with_input(&["config", "set", "LAB_API_KEY"], "second-secret\n").ok();
    assert!(before == data());
    sandbox.run(&["-c", "-z", "Hi"]).ok();
    assert_eq!(server.authorizations()[1].as_deref(), Some("Bearer second-secret"));

    assert_eq!(sandbox.home().join(".env").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    for args in [
        &["config"][..],
        &["config", "--json"],
        &["config", "get", "model"],
        &["config", "get", "LAB_API_KEY"],
        &["status"],
        &["logs"],
    ] {
        assert!(!sandbox.run(args).ok().contains("-secret"), "{args:?}");
    }
    assert_eq!(
        sandbox.run(&["config", "get", "model.api_key", "--reveal"]).ok(),
        "second-secret\n"
    );
}

#[test]
fn a_damaged_database_is_reported_and_left_as_it_was() {
    let server = ModelServer::from_fn(|_| "OK".into());
    let sandbox = Sandbox::with_model(&server, "");
    sandbox.run(&["doctor"]).ok();
    sandbox.write("state.db", "not a database, ".repeat(500));
    assert!(sandbox.run(&["-z", "Hi"]).fails(1).contains("state.db"));
    let report = sandbox.run(&["doctor"]);
    assert!(report.code == Some(1) && report.stdout.contains("state.db"), "{report:#?}");
    assert_eq!(sandbox.read("state.db"), "not a database, ".repeat(500));
}

#[test]
fn logs_are_filtered_by_entry() {
    let sandbox = Sandbox::new();
    let (old, failure) = (
        "2001-01-01 00:00:00,000 ERROR a: old",
        "2999-01-01 00:00:00,000 ERROR [s1] tools.x: new\n  detail\n",
    );
    sandbox.write(
        "logs/agent.log",
        format!("{old}\n{failure}2999-01-01 00:00:01,000 INFO b: \x1b[2Jlast\n"),
    );
    assert_eq!(sandbox.run(&["logs", "--level", "warning", "--since", "1h"]).ok(), failure);
    assert_eq!(sandbox.run(&["logs", "--component", "tools", "--session", "s1"]).ok(), failure);
    assert!(sandbox.run(&["logs", "-n", "1"]).ok().ends_with("INFO b: [2Jlast\n"));
    assert_eq!(sandbox.run(&["logs", "list", "--json"]).json()[0]["name"], "agent.log");
}

#[test]
fn a_key_that_is_piped_from_a_windows_file_is_saved_clean() {
    let sandbox = Sandbox::new();
    let file: Vec<u8> = "\u{feff}abc\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    sandbox.run_with_input(&["config", "set", "A_API_KEY"], file).ok();
    assert_eq!(sandbox.read(".env"), "A_API_KEY=abc\n");
}
