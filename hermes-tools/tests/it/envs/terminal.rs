//! The `terminal` and `process` tools.

use std::sync::{Arc, Mutex};

use hermes_tools::{LocalEnv, ShellOptions, Shells, TerminalTools};
use hermes_types::testing::ScriptedApprover;
use hermes_types::{Approval, Notice, Tool, ToolContext, ToolError, ToolErrorKind, UserId};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{eventually, in_own_process, is_running, own_process, passes};

struct Desk {
    folder: TempDir,
    tools: TerminalTools,
    context: ToolContext,
}

impl Desk {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut options = ShellOptions::default();
        options.secrets.push("plain looking value".into());
        let tools = TerminalTools::new(Shells::with_options(LocalEnv::new(folder.path()), options));
        Self { folder, tools, context: ToolContext::new(UserId::owner(), "s") }
    }

    async fn try_call(&self, arguments: Value) -> Result<Value, ToolError> {
        let tool = &self.tools.tools()[usize::from(arguments.get("action").is_some())];
        Ok(serde_json::from_str(&tool.call(arguments, &self.context).await?.content).unwrap())
    }

    async fn call(&self, arguments: Value) -> Value {
        self.try_call(arguments).await.unwrap()
    }

    async fn act(&self, action: &str, started: &Value) -> Value {
        self.call(json!({"action": action, "session_id": started["session_id"]})).await
    }
}

#[tokio::test]
async fn the_schemas_are_short_and_pinned() {
    let specs: Vec<_> = Desk::new().tools.tools().iter().map(Tool::spec).collect();
    assert!(specs.iter().all(|spec| serde_json::to_string(spec).unwrap().len() < 800));
    insta::assert_json_snapshot!(specs);
}

#[tokio::test]
async fn a_result_has_the_output_the_status_and_a_change_of_folder() {
    let desk = Desk::new();
    let failed = desk
        .call(json!({"command": r"printf '\033[31mbad\033[0m \377\n'; false", "timeout": 0}))
        .await;
    assert_eq!(failed, json!({"output": "bad \u{fffd}", "exit_code": 1, "error": null}));
    let moved = desk.call(json!({"command": "mkdir sub && cd sub"})).await;
    assert!(moved["cwd"].as_str().unwrap().ends_with("/sub"), "{moved}");
    assert_eq!(desk.call(json!({"command": "ls", "workdir": ".."})).await["output"], "sub");

    let slow = desk.call(json!({"command": "sleep 60", "timeout": 1})).await;
    assert_eq!(slow["exit_code"], 124);
    assert!(slow["error"].as_str().unwrap().contains("timed out after 1 s"));
    for bad in [json!({"command": " "}), json!({"command": "ls", "timeout": 601})] {
        assert_eq!(desk.try_call(bad).await.unwrap_err().kind(), ToolErrorKind::InvalidArguments);
    }
}

#[tokio::test]
async fn secrets_are_masked_in_output_but_not_in_the_command() {
    let mut desk = Desk::new();
    let notices = Arc::new(Mutex::new(Vec::new()));
    let seen = notices.clone();
    desk.context = desk.context.with_notices(move |notice| seen.lock().unwrap().push(notice));
    let command = "(printf 'a plain look'; sleep 0.1; echo 'ing value') | tee copy";

    assert_eq!(desk.call(json!({"command": command})).await["output"], "a [REDACTED_SECRET]");
    assert_eq!(*notices.lock().unwrap(), [Notice::progress("a [REDACTED_SECRET]\n")]);
    assert_eq!(std::fs::read(desk.folder.path().join("copy")).unwrap(), b"a plain looking value\n");
    let started = desk.call(json!({"command": "cat copy", "background": true})).await;
    assert_eq!(desk.act("wait", &started).await["output"], "a [REDACTED_SECRET]");
}

#[tokio::test]
async fn a_background_process_is_fed_followed_and_reported() {
    let desk = Desk::new();
    let command = "seq 300; read a; echo READY $a; cat; exit 4";
    let started = desk
        .call(json!({"command": command, "background": true, "notify_on_complete": true, "watch_patterns": ["READY"]}))
        .await;
    let id = started["session_id"].as_str().unwrap();
    assert_eq!(desk.act("poll", &started).await["status"], "running");

    let mut results = Vec::new();
    for (action, data) in [("write", "A"), ("submit", "na"), ("close", ""), ("wait", "")] {
        results.push(desk.call(json!({"action": action, "session_id": id, "data": data})).await);
    }
    assert_eq!(results[3]["exit_code"], 4);
    let news: Vec<_> = results
        .iter()
        .filter_map(|result| result["background_news"].as_array())
        .flatten()
        .collect();
    assert_eq!(news, [&format!("{id} printed: READY Ana"), &format!("{id} exited with status 4")]);

    let log = desk.act("log", &started).await;
    assert_eq!((&log["total_lines"], &log["offset"]), (&json!(301), &json!(101)));
    let page = desk.call(json!({"action": "log", "session_id": id, "offset": 1, "limit": 2})).await;
    assert_eq!(page["output"], "2\n3");
    assert_eq!(desk.call(json!({"action": "list"})).await["processes"][0]["command"], command);
    let late = desk.try_call(json!({"action": "submit", "session_id": id})).await.unwrap_err();
    assert!(late.to_string().contains("has ended"));
    let unknown = desk.try_call(json!({"action": "poll", "session_id": "x"})).await.unwrap_err();
    assert!(unknown.to_string().contains(id), "{unknown}");
}

#[tokio::test]
async fn processes_belong_to_their_user_and_end_with_the_tools() {
    let mut desk = Desk::new();
    let start = json!({"command": "sleep 600", "background": true});
    let (first, second) = (desk.call(start.clone()).await, desk.call(start).await);
    let waited =
        desk.call(json!({"action": "wait", "session_id": first["session_id"], "timeout": 1})).await;
    assert_eq!(waited["status"], "running");
    assert_eq!(desk.act("kill", &first).await["status"], "exited");
    assert!(!is_running(&first["pid"]) && is_running(&second["pid"]));

    desk.context = ToolContext::new("guest", "s");
    assert_eq!(desk.call(json!({"action": "list"})).await, json!({"processes": []}));
    assert!(
        desk.try_call(json!({"action": "kill", "session_id": second["session_id"]})).await.is_err()
    );
    drop(desk);
    eventually("the process to die", || !is_running(&second["pid"])).await;
}

#[tokio::test]
async fn risky_commands_need_approval_also_when_typed_into_a_shell() {
    let mut desk = Desk::new();
    std::fs::create_dir(desk.folder.path().join("work")).unwrap();
    for background in [false, true] {
        let refused = desk.call(json!({"command": "rm -rf work", "background": background})).await;
        assert_eq!(refused["exit_code"], -1);
    }
    let nobody = desk.context.clone();
    desk.context = desk.context.with_approver(ScriptedApprover::new(Approval::Once));
    let shell = desk.call(json!({"command": "bash", "background": true})).await;
    desk.context = nobody;
    let send =
        |action, data| json!({"action": action, "session_id": shell["session_id"], "data": data});
    desk.call(send("submit", "echo ordinary")).await;
    desk.call(send("write", "rm -r")).await;
    for (action, data) in [("submit", "f work"), ("close", "")] {
        let refused = desk.try_call(send(action, data)).await.unwrap_err();
        assert_eq!(refused.kind(), ToolErrorKind::Denied);
    }
    desk.act("kill", &shell).await;
    assert!(desk.folder.path().join("work").exists());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_gigabyte_of_output_takes_under_ten_megabytes() {
    if !in_own_process() {
        let test = "envs::terminal::a_gigabyte_of_output_takes_under_ten_megabytes";
        return print!("{}", passes(&mut own_process(test)));
    }
    let peak_kb = || -> u64 {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
    };
    let desk = Desk::new();
    desk.call(json!({"command": "echo warm"})).await;
    let before = peak_kb();
    let flood = "yes 'a line of output' | head -c 1073741824; echo; echo end";
    let result = desk.call(json!({"command": flood, "timeout": 600})).await;
    let started = desk.call(json!({"command": flood, "background": true})).await;
    let waited = desk
        .call(json!({"action": "wait", "session_id": started["session_id"], "timeout": 600}))
        .await;
    let growth = peak_kb() - before;

    println!("peak memory rose by {growth} kB");
    let output = result["output"].as_str().unwrap();
    assert!(output.contains("[... 10736") && output.ends_with("\nend") && output.len() < 50_100);
    assert!(waited["output"].as_str().unwrap().ends_with("\nend"));
    assert!(growth < 10_000, "{growth} kB");
}
