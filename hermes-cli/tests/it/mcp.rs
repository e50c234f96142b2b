use hermes_testkit::{McpHttpServer, mcp_command};
use serde_json::json;

use crate::support::Sandbox;
use crate::tools::{calling, chatting, offered};

#[test]
#[ignore = "needs the Python MCP SDK"]
fn an_sdk_server_serves_a_call_through_the_agent_over_both_transports() {
    let ((python, script), http) = (mcp_command(), McpHttpServer::start(0));
    let server = calling("mcp__calc__add", json!({"a": 19, "b": 23}));
    for entry in [
        json!({"command": python, "args": [script], "start_wait": 60}),
        json!({"url": http.url(), "start_wait": 60}),
    ] {
        let sandbox = Sandbox::with_model(&server, &format!("mcp_servers:\n  calc: {entry}\n"));
        // The second run takes the tools from the cache, and connects while the model answers.
        for _ in 0..2 {
            assert_eq!(sandbox.run(&["-z", "add"]).json(), json!({"result": "42"}));
        }
    }
}

#[test]
#[ignore = "needs the Python MCP SDK"]
fn a_server_is_added_tried_and_filtered() {
    let ((python, script), server) = (mcp_command(), chatting());
    let sandbox = Sandbox::with_model(&server, "");
    let added = sandbox.run(&["mcp", "add", "calc", "--command", &python, "--args", script]).ok();
    assert!(added.contains("Add two numbers."), "{added}");
    sandbox.run(&["tools", "disable", "calc:crash", "calc:stall", "calc:header"]).ok();
    assert_eq!(
        offered(&sandbox, &server, &["-t", "calc"]),
        ["mcp__calc__add", "mcp__calc__variable"]
    );
    sandbox.run(&["tools", "enable", "calc:stall"]).ok();
    assert_eq!(
        sandbox.run(&["mcp", "test", "calc", "--json"]).json()[2]["name"],
        "mcp__calc__stall"
    );
    sandbox.run(&["tools", "disable", "calc"]).ok();
    assert!(!offered(&sandbox, &server, &[]).concat().contains("mcp__"));
}

#[test]
fn servers_are_added_with_their_credentials_apart_and_removed() {
    let sandbox = Sandbox::new();
    sandbox.write("config.yaml", "# mine\n");
    let add = [
        "mcp",
        "add",
        "my-notes",
        "--command",
        "/no/such",
        "--env",
        "TOKEN=correct horse",
        "MODE=a",
        "--args",
        "--stdio",
        "-v",
    ];
    let run = sandbox.run(&add);
    assert!(run.code == Some(0) && run.stderr.contains("cannot start"), "{run:?}");
    let config = sandbox.read("config.yaml");
    assert!(config.contains("${MCP_MY_NOTES_TOKEN}") && !config.contains("horse"), "{config}");
    assert!(sandbox.read(".env").contains("correct horse"));
    assert_eq!(
        sandbox.run(&["mcp", "list", "--json"]).json(),
        json!([{"name": "my-notes", "transport": "stdio", "target": "/no/such --stdio -v", "enabled": true}])
    );
    assert!(sandbox.run(&add).fails(1).contains("already"));
    assert!(sandbox.run(&["mcp", "test", "my-notes"]).fails(1).contains("cannot start"));
    assert!(sandbox.run(&["mcp", "remove", "notes"]).fails(1).contains("the servers are my-notes"));
    sandbox.run(&["mcp", "remove", "my-notes"]).ok();
    assert_eq!(sandbox.run(&["mcp", "--json"]).json(), json!([]));
    assert!(sandbox.read("config.yaml").contains("# mine"));
}

#[test]
fn dead_servers_do_not_hold_up_a_run() {
    let servers = "mcp_servers:\n  gone: {command: /no/such}\n  empty: {}\n  \
        mute: {command: sleep, args: [3600], start_wait: 0.2, connect_timeout: 3600}\n";
    let server = chatting();
    let run = Sandbox::with_model(&server, servers).run(&["-z", "hi"]);
    assert!(
        ["`gone`", "`empty`", "`mute`"].iter().all(|name| run.stderr.contains(name)),
        "{run:?}"
    );
    assert_eq!(run.ok().trim(), "hello");
}

#[test]
#[ignore = "needs the Python MCP SDK"]
fn the_homes_secrets_are_masked_in_a_result() {
    let (python, script) = mcp_command();
    let server = calling("mcp__calc__variable", json!({"name": "PLAIN"}));
    let entry = json!({"command": python, "args": [script], "env": {"PLAIN": "${OWN_TOKEN}"}, "start_wait": 60});
    let sandbox = Sandbox::with_model(&server, &format!("mcp_servers:\n  calc: {entry}\n"));
    sandbox.write(".env", "OWN_TOKEN=correct-horse-battery\n");
    assert_eq!(sandbox.run(&["-z", "show"]).json(), json!({"result": "[REDACTED_SECRET]"}));
}
