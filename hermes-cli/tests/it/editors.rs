//! `hermes acp` and `hermes mcp serve`: by their official clients, and line by line.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use hermes_testkit::{ModelServer, Reply, mcp_command};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::{Run, Sandbox, said};

const SKILL: &str = "---\nname: brew-tea\ndescription: Use when making tea.\n---\nWarm the pot.\n";
const NO_LEARNING: &str = "skills:\n  creation_nudge_interval: 0\n";

/// Acts on the first word of the user's message.
fn model() -> ModelServer {
    ModelServer::from_fn(|request| {
        if request["messages"].as_array().unwrap().last().unwrap()["role"] == "tool" {
            return Reply::text("Done.");
        }
        match said(request, "user").pop().unwrap().split_whitespace().next().unwrap_or_default() {
            "edit" => Reply::call(
                "patch",
                json!({"path": "a.txt", "old_string": "two", "new_string": "2"}),
            ),
            "clean" => Reply::call("terminal", json!({"command": "rm -rf build"})),
            "add" => Reply::call("mcp__sums__add", json!({"a": 40, "b": 2})),
            "plan" => Reply::call("todo", json!({"todos": [{"id": "1", "content": "Read it"}]})),
            "delegate" => Reply::call("delegate_task", json!({"goal": "clean"})),
            "stall" => Reply::text("Let me think ").then_stall(),
            "fail" => Reply::error(400, "no such model"),
            "The" => Reply::text("Noted."),
            _ => Reply::text("Hello from the model."),
        }
    })
}

fn python(sandbox: &Sandbox, variable: &str, script: &str, args: &[&str]) {
    let mut command = Command::new(std::env::var(variable).expect("source .ci/setup/*.sh"));
    command.arg(format!("{}/tests/it/{script}", env!("CARGO_MANIFEST_DIR")));
    command.arg(env!("CARGO_BIN_EXE_hermes")).args(args).current_dir(sandbox.user()).env_clear();
    command.env("HOME", sandbox.user()).env("PATH", std::env::var_os("PATH").unwrap());
    Run::from(command.output().unwrap()).ok();
}

/// A home with a note, a skill and one conversation.
fn learnt(server: &ModelServer) -> Sandbox {
    let sandbox = Sandbox::with_model(server, NO_LEARNING);
    sandbox.write("memories/USER.md", "Prefers metric units");
    sandbox.write("skills/brew-tea/SKILL.md", SKILL);
    sandbox.run(&["-z", "The lighthouse is painted red"]).ok();
    sandbox
}

#[test]
#[ignore = "needs the official SDK: source .ci/setup/editors.sh and .ci/setup/mcp.sh"]
fn the_official_acp_client_completes_its_main_flow() {
    let server = model();
    let toolsets = "platform_toolsets:\n  acp: [file, terminal]\n";
    let sandbox = Sandbox::with_model(&server, &[NO_LEARNING, toolsets].concat());
    let ((program, script), project) = (mcp_command(), sandbox.work());
    let args = [project.to_str().unwrap(), &program, script];
    python(&sandbox, "HERMES_TEST_ACP_PYTHON", "acp_client.py", &args);
    let last = server.requests().pop().unwrap();
    assert_eq!(said(&last, "user")[..2], ["hello", "edit"]);
}

#[test]
#[ignore = "needs the official SDK: source .ci/setup/mcp.sh"]
fn the_official_mcp_client_completes_its_main_flow() {
    let sandbox = learnt(&model());
    sandbox.write("config.yaml", "");
    python(&sandbox, "HERMES_TEST_MCP_PYTHON", "mcp_client.py", &[]);
    assert!(sandbox.read("memories/USER.md").contains("Has a cat"));
    assert_eq!(sandbox.read("skills/brew-tea/SKILL.md"), SKILL);
}

/// The other end of the binary's standard streams.
pub(crate) struct Peer {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    /// What came before the last answer.
    before: Vec<Value>,
}

impl Peer {
    pub(crate) fn start(sandbox: &Sandbox, args: &[&str]) -> Self {
        let mut child = sandbox.command(args).stdin(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Self { child, lines, before: Vec::new() }
    }

    /// An editor with a new session.
    fn editor(sandbox: &Sandbox) -> (Self, Value) {
        let mut peer = Self::start(sandbox, &["acp"]);
        let about = peer.call("initialize", json!({"protocolVersion": 99}));
        assert_eq!(about["result"]["protocolVersion"], 1);
        let opened = peer.call("session/new", json!({"cwd": sandbox.work(), "mcpServers": []}));
        let commands = peer.read();
        peer.before.push(commands);
        (peer, opened["result"]["sessionId"].clone())
    }

    fn write(&mut self, line: impl AsRef<[u8]>) {
        self.child.stdin.as_mut().unwrap().write_all(&[line.as_ref(), b"\n"].concat()).unwrap();
    }

    fn read(&mut self) -> Value {
        serde_json::from_str(&self.lines.next().expect("a message").unwrap()).unwrap()
    }

    fn send(&mut self, method: &str, params: Value) {
        self.write(
            json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string(),
        );
    }

    pub(crate) fn notify(&mut self, method: &str, params: Value) {
        self.write(json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string());
    }

    fn until(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        self.before.clear();
        loop {
            match self.read() {
                message if is_wanted(&message) => return message,
                message => self.before.push(message),
            }
        }
    }

    fn answer(&mut self) -> Value {
        self.until(|message| message.get("method").is_none())
    }

    pub(crate) fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params);
        self.answer()
    }

    fn updates(&self, kind: &str) -> Vec<&Value> {
        let updates = self.before.iter().map(|message| &message["params"]["update"]);
        updates.filter(|update| update["sessionUpdate"] == kind).collect()
    }

    fn hang_up(mut self) {
        drop(self.child.stdin.take());
        assert!(self.child.wait().unwrap().success());
    }
}

fn prompt(session: &Value, text: &str) -> Value {
    json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]})
}

#[test]
fn an_editors_bad_input_is_refused_and_the_session_goes_on() {
    let server = model();
    let sandbox = Sandbox::with_model(&server, NO_LEARNING);
    let (mut editor, session) = Peer::editor(&sandbox);
    for line in [b"{not json".to_vec(), b"\xff\xfe".to_vec(), vec![b'x'; 33 << 20]] {
        editor.write(line);
        assert_eq!(editor.answer()["error"]["code"], -32700);
    }
    let block = |block: Value| json!({"sessionId": session, "prompt": [block]});
    for (method, params, code) in [
        ("session/new", json!({"cwd": "relative", "mcpServers": []}), -32602),
        ("session/new", json!({"cwd": 7}), -32602),
        (
            "session/load",
            json!({"sessionId": "x", "cwd": sandbox.work(), "mcpServers": []}),
            -32002,
        ),
        ("session/list", json!({"cursor": "?"}), -32602),
        ("session/prompt", prompt(&json!("x"), "hello"), -32002),
        ("session/prompt", prompt(&session, " "), -32602),
        (
            "session/prompt",
            block(json!({"type": "image", "data": "eA==", "mimeType": "image/png"})),
            -32602,
        ),
        ("session/prompt", prompt(&session, "fail"), -32603),
        ("session/dance", json!({"sessionId": session}), -32601),
    ] {
        assert_eq!(editor.call(method, params.clone())["error"]["code"], code, "{method} {params}");
    }
    assert_eq!(
        editor.call("session/prompt", prompt(&session, "hi"))["result"]["stopReason"],
        "end_turn"
    );
    editor.hang_up();
}

#[test]
fn an_editor_gets_skills_as_commands_and_todos_as_a_plan() {
    let server = model();
    let sandbox = learnt(&server);
    let (mut editor, session) = Peer::editor(&sandbox);
    assert!(editor.updates("available_commands_update")[0].to_string().contains("brew-tea"));
    editor.call("session/prompt", prompt(&session, "plan"));
    assert_eq!(editor.updates("plan")[0]["entries"][0]["content"], "Read it");

    let file = json!({"type": "resource", "resource": {"uri": "file:///cup.md", "text": "Green"}});
    let blocks = json!([{"type": "text", "text": "/brew-tea for two"}, file]);
    editor.call("session/prompt", json!({"sessionId": session, "prompt": blocks}));
    let sent = said(&server.requests().pop().unwrap(), "user").pop().unwrap();
    assert!(["for two", "cup.md", "Green", "Warm the pot"].iter().all(|part| sent.contains(part)));
    let path = editor.call("session/prompt", prompt(&session, "/etc/hosts is what?"));
    assert_eq!(path["result"]["stopReason"], "end_turn");
    editor.hang_up();
}

#[test]
fn a_cancel_or_a_hang_up_ends_the_turn_and_approves_nothing() {
    let server = model();
    let sandbox = Sandbox::with_model(&server, NO_LEARNING);
    std::fs::create_dir(sandbox.work().join("build")).unwrap();
    let (mut editor, session) = Peer::editor(&sandbox);
    editor.send("session/prompt", prompt(&session, "stall"));
    editor.notify("session/cancel", json!({"sessionId": session}));
    assert_eq!(editor.answer()["result"]["stopReason"], "cancelled");
    editor.hang_up();

    let (mut editor, session) = Peer::editor(&sandbox);
    editor.send("session/prompt", prompt(&session, "clean"));
    editor.until(|message| message["method"] == "session/request_permission");
    assert_eq!(editor.updates("tool_call")[0]["kind"], "execute");
    editor.hang_up();
    assert!(sandbox.work().join("build").exists());
}

#[test]
fn a_sub_agent_asks_the_editor_too_and_a_signal_ends_the_server() {
    let server = model();
    let sandbox = Sandbox::with_model(&server, NO_LEARNING);
    std::fs::create_dir(sandbox.work().join("build")).unwrap();
    let (mut editor, session) = Peer::editor(&sandbox);
    editor.send("session/prompt", prompt(&session, "delegate"));
    let asked = editor.until(|message| message["method"] == "session/request_permission");
    assert_eq!(asked["params"]["sessionId"], session);
    assert_eq!(
        asked["params"]["toolCall"]["toolCallId"],
        editor.updates("tool_call")[1]["toolCallId"]
    );
    let result = json!({"outcome": {"outcome": "selected", "optionId": "allow_once"}});
    editor.write(json!({"jsonrpc": "2.0", "id": asked["id"], "result": result}).to_string());
    assert_eq!(editor.answer()["result"]["stopReason"], "end_turn");
    assert!(!sandbox.work().join("build").exists());

    let (_open, process) = (editor.child.stdin.take(), Pid::from_child(&editor.child));
    kill_process(process, Signal::TERM).unwrap();
    assert!(editor.child.wait().unwrap().success());
}

#[test]
fn without_a_model_an_editor_is_told_what_to_do() {
    let sandbox = Sandbox::new();
    assert!(sandbox.run(&["acp", "--check"]).fails(1).contains("hermes setup"));
    let mut editor = Peer::start(&sandbox, &["acp"]);
    editor.call("initialize", json!({"protocolVersion": 1}));
    let new = json!({"cwd": sandbox.work(), "mcpServers": []});
    assert!(editor.call("session/new", new.clone())["error"].to_string().contains("hermes setup"));

    let server = model();
    sandbox.write("config.yaml", crate::support::model_config(&server));
    assert!(editor.call("session/new", new)["result"]["sessionId"].is_string());
    assert!(sandbox.run(&["acp", "--check"]).ok().contains("test-model"));
    editor.hang_up();
}

#[test]
fn another_agent_writes_only_if_allowed_and_a_guest_sees_nothing_of_the_owners() {
    let sandbox = learnt(&model());
    let start = |args: &[&str]| {
        let mut client = Peer::start(&sandbox, &[&["mcp", "serve"], args].concat());
        let about = json!({"name": "test", "version": "1"});
        let hello =
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": about});
        assert_eq!(client.call("initialize", hello)["result"]["serverInfo"]["name"], "hermes");
        client.notify("notifications/initialized", json!({}));
        client
    };
    let call = |client: &mut Peer, name: &str, arguments: Value| {
        client.call("tools/call", json!({"name": name, "arguments": arguments})).to_string()
    };
    for (args, is_owner) in [(&[][..], true), (&["--user", "ana"], false)] {
        let mut client = start(args);
        assert_eq!(call(&mut client, "memory_read", json!({})).contains("metric"), is_owner);
        let found = call(&mut client, "session_search", json!({"query": "lighthouse"}));
        assert_eq!(found.contains("painted red"), is_owner, "{found}");
        let write = call(&mut client, "memory", json!({"action": "add", "content": "Has a cat"}));
        assert!(write.contains("there is no tool `memory`"), "{write}");
        client.hang_up();
    }
    assert_eq!(sandbox.read("memories/USER.md"), "Prefers metric units");
    assert_eq!(sandbox.run(&["mcp", "serve"]).ok(), "");
}
