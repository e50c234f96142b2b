//! `hermes -z` and `hermes chat -q`.

use std::fs;
use std::process::Stdio;

use hermes_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use crate::support::{Run, Sandbox, said, wait_until};

#[test]
fn a_trivial_turn_is_one_request_and_only_the_answer() {
    let server = ModelServer::new(["Four."]);
    let sandbox = Sandbox::with_model(&server, "  api_key: ${MY_KEY}\nsomeone_elses: {key: 1}\n");
    sandbox.write(".env", "MY_KEY=from-dot-env\n");
    sandbox.write("SOUL.md", "\u{FEFF}You are Fern.\r\n");
    fs::write(sandbox.work().join("AGENTS.md"), "Use tabs.").unwrap();

    assert_eq!(sandbox.run_with_input(&["-z", "Add these"], "2\r\n2\r\n").ok(), "Four.\n");
    let [request] = &server.requests()[..] else { panic!("not one request") };
    let system = said(request, "system").concat();
    assert!(system.starts_with("You are Fern.") && system.contains("Use tabs."), "{system}");
    assert_eq!(said(request, "user"), ["Add these\n\n2\n2"]);
    assert_eq!(server.authorizations(), [Some("Bearer from-dot-env".into())]);
}

#[test]
fn a_stdin_that_stays_open_and_silent_does_not_hold_it_up() {
    let server = ModelServer::new(["Hello."]);
    let sandbox = Sandbox::with_model(&server, "");
    let mut child = sandbox.command(&["-z", "Hi"]).stdin(Stdio::piped()).spawn().unwrap();
    let _kept_open = child.stdin.take();
    assert_eq!(Run::from(child.wait_with_output().unwrap()).ok(), "Hello.\n");
}

#[test]
fn unusable_prompts_are_refused_before_any_request() {
    let server = ModelServer::new(["unused"]);
    let sandbox = Sandbox::with_model(&server, "");
    assert!(sandbox.run(&["-z", " "]).fails(2).contains("empty"));
    assert!(
        sandbox.run_with_input(&["-z", "x"], b"\x7FELF\0\0\0\x01").fails(2).contains("not text")
    );
    assert!(sandbox.run_with_input(&["-z", "x"], vec![b'a'; 9 << 20]).fails(2).contains("8 MiB"));
    assert!(sandbox.run(&["-z", "x", "-r", "nope"]).fails(1).contains("`nope`"));
    assert!(sandbox.run(&["-c", "-z", "x"]).fails(1).contains("no earlier session"));
    assert!(server.requests().is_empty());
}

#[test]
fn provider_failures_go_to_stderr_with_a_failing_exit_code() {
    let refusing = ModelServer::from_fn(|_| Reply::error(401, "bad key"));
    let breaking = ModelServer::from_fn(|_| Reply::text("Half of an").then_break_off());
    for (server, cause) in [(&refusing, "bad key"), (&breaking, "error: ")] {
        let sandbox = Sandbox::with_model(server, "agent: {api_max_retries: 1}\n");
        let run = sandbox.run(&["-z", "Hi"]);
        assert_eq!(run.stdout, "");
        assert!(run.fails(1).contains(cause));
        assert!(sandbox.run(&["logs", "errors"]).ok().contains(" ERROR "));
    }
}

#[test]
fn nothing_runs_on_defaults_after_a_config_mistake() {
    let server = ModelServer::new(["unused"]);
    let syntax =
        Sandbox::with_model(&server, "approvals:\n  deny: [a, b\n").run(&["-z", "Hi"]).fails(1);
    assert!(syntax.contains("config.yaml, line 6"), "{syntax}");
    let value =
        Sandbox::with_model(&server, "agent:\n  max_turns: many\n").run(&["-z", "Hi"]).fails(1);
    assert!(value.contains("line 6: `agent.max_turns`: expected a whole number"), "{value}");
    assert!(Sandbox::new().run(&["-z", "Hi"]).fails(1).contains("hermes setup"));
    assert!(server.requests().is_empty());
}

#[test]
fn the_budget_is_honoured_and_shows_in_the_exit_code() {
    let mut step = 0;
    let server = ModelServer::from_fn(move |_| {
        step += 1;
        Reply::call("terminal", json!({"command": format!("echo {step}")}))
    });
    let sandbox = Sandbox::with_model(&server, "agent: {max_turns: 3}\n");
    assert!(sandbox.run(&["-z", "Loop"]).fails(3).contains("budget"));
    assert_eq!(server.requests().len(), 3);
    sandbox.run(&["-z", "Loop", "--max-turns", "2"]).fails(3);
    assert_eq!(server.requests().len(), 5);
}

#[test]
fn the_config_limits_a_sub_agents_time() {
    let server = ModelServer::from_fn(|request| {
        let is_sub_agent = request["messages"][0].to_string().contains("You are a sub-agent");
        match (is_sub_agent, said(request, "tool").pop()) {
            (true, _) if request.to_string().contains("[Stop here") => Reply::text("Unfinished."),
            (true, _) => Reply::text("Thinking").then_stall(),
            (false, None) => Reply::call("delegate_task", json!({"goal": "Think"})),
            (false, Some(report)) => Reply::text(report),
        }
    });
    let sandbox = Sandbox::with_model(&server, "delegation: {child_timeout_seconds: 1}\n");
    let report = sandbox.run(&["-z", "Go"]).json();
    assert_eq!(report["results"][0]["status"], "stopped: the turn's budget of time ran out");
}

#[test]
fn a_risky_command_needs_yolo() {
    let remove = || Reply::call("terminal", json!({"command": "rm -rf build"}));
    let server = ModelServer::new([remove(), Reply::text("No."), remove(), Reply::text("Yes.")]);
    let sandbox = Sandbox::with_model(&server, "approvals: {mode: manual}\n");
    let build = sandbox.work().join("build");
    fs::create_dir(&build).unwrap();
    sandbox.run(&["-z", "Clean up"]).ok();
    assert!(build.exists());
    sandbox.run(&["--yolo", "chat", "-q", "Clean up"]).ok();
    assert!(!build.exists());
}

#[test]
fn json_mode_prints_one_event_a_line() {
    let replies = [
        Reply::call("terminal", json!({"command": "echo hi"})),
        Reply::text("a\u{9b}\x1b[2Jb").with_usage(7, 2),
    ];
    let server = ModelServer::new(replies);
    let sandbox = Sandbox::with_model(&server, "");
    let stdout =
        sandbox.run(&["-z", "Go", "--json", "--usage-file", "usage.json", "-m", "other"]).ok();
    assert!(!stdout.contains(['\x1b', '\u{9b}']));
    let events: Vec<Value> =
        stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(events[0]["data"]["model"], "other");
    assert!(events.iter().any(|event| event["type"] == "tool_finished"));
    assert_eq!(events.last().unwrap()["data"]["text"], "a\u{9b}\x1b[2Jb");
    let usage: Value =
        serde_json::from_slice(&fs::read(sandbox.work().join("usage.json")).unwrap()).unwrap();
    assert_eq!((&usage["api_calls"], &usage["session_id"]), (&json!(2), &events[0]["data"]["id"]));

    let insights = sandbox.run(&["insights", "--json"]).json();
    assert_eq!(insights["total"]["tools"], json!({"terminal": 1}));
    assert_eq!(insights["models"]["other"]["usage"]["input_tokens"], usage["input_tokens"]);
}

#[test]
fn resuming_goes_back_to_the_session_and_its_directory() {
    let pwd = || Reply::call("terminal", json!({"command": "pwd"}));
    let server =
        ModelServer::new([Reply::text("One."), Reply::text("Two."), pwd(), Reply::text("Three.")]);
    let sandbox = Sandbox::with_model(&server, "");
    let first = sandbox.run(&["chat", "-Q", "-q", "first"]);
    let id = first.stderr.trim_end().rsplit_once("session_id: ").unwrap().1;
    sandbox.run(&["-z", "other"]).ok();
    let elsewhere =
        sandbox.command(&["--resume", id, "-z", "again"]).current_dir(sandbox.user()).output();
    assert_eq!(Run::from(elsewhere.unwrap()).ok(), "Three.\n");
    let last = server.requests().pop().unwrap();
    assert_eq!(said(&last, "user"), ["first", "again"]);
    assert!(said(&last, "tool")[0].contains("/work"));
}

#[test]
fn continue_picks_up_after_a_kill_without_repeating_the_call() {
    // The command ends by itself once the test's folder is gone.
    let command = "echo ran >> effects; while [ -e effects ]; do sleep 0.1; done";
    let server = ModelServer::new([
        Reply::call("terminal", json!({"command": command})),
        Reply::text("Back."),
    ]);
    let sandbox = Sandbox::with_model(&server, "");
    let effects = sandbox.work().join("effects");
    let mut child = sandbox.command(&["chat", "--yolo", "-q", "Start"]).spawn().unwrap();
    wait_until(|| effects.exists());
    child.kill().unwrap();
    child.wait().unwrap();

    assert_eq!(sandbox.run(&["chat", "-c", "-q", "Go on"]).ok(), "Back.\n");
    let last = server.requests().pop().unwrap();
    assert_eq!(said(&last, "user"), ["Start", "Go on"]);
    assert!(said(&last, "tool")[0].contains("outcome unknown"));
    assert_eq!(fs::read_to_string(effects).unwrap(), "ran\n");
}

#[test]
fn a_signal_ends_the_turn_in_good_order() {
    let server = ModelServer::new([Reply::text("So far").then_stall(), Reply::text("Again.")]);
    let sandbox = Sandbox::with_model(&server, "");
    let child = sandbox.command(&["-z", "Talk"]).spawn().unwrap();
    wait_until(|| !server.requests().is_empty());
    let kill = std::process::Command::new("sh")
        .args(["-c", "kill -TERM $0", &child.id().to_string()])
        .status();
    assert!(kill.unwrap().success());
    Run::from(child.wait_with_output().unwrap()).fails(130);
    assert_eq!(sandbox.run(&["-c", "-z", "More"]).ok(), "Again.\n");
}

#[test]
fn a_command_of_the_original_that_is_missing_says_so() {
    let sandbox = Sandbox::new();
    for args in [&["kanban", "list"][..], &["--tui"], &["chat", "--worktree"]] {
        assert!(sandbox.run(args).fails(2).contains("Python Hermes Agent"), "{args:?}");
    }
    assert!(sandbox.run(&["sesions"]).fails(2).contains("sessions"));
    assert!(!sandbox.run(&["profile", "kanban"]).fails(2).contains("Python"));
    assert!(sandbox.run(&["completion", "bash"]).ok().contains("--resume"));
}

#[test]
fn no_preview_title_log_line_or_cap_splits_a_wide_character() {
    for shift in 0..4 {
        let wide = move |pairs: usize| "a".repeat(shift) + &"界🙂".repeat(pairs);
        let server = ModelServer::from_fn(move |request| {
            let last = request["messages"].as_array().unwrap().last().unwrap();
            let flood = format!("for n in $(seq 30); do printf %s {}; done", wide(600));
            match last["content"].as_str().unwrap_or_default() {
                _ if last["role"] == "tool" => Reply::text(wide(600)),
                content if content.contains("Refuse") => Reply::error(400, &wide(600)),
                _ => Reply::call("terminal", json!({"command": flood})),
            }
        });
        let sandbox = Sandbox::with_model(&server, "");
        // A split would be a panic, bytes that `Run` refuses, or a replacement character.
        let shows_it_whole = |args: &[&str], code: i32| {
            let run = sandbox.run(args);
            let shown = format!("{}{}", run.stdout, run.stderr);
            assert_eq!(run.code, Some(code), "{run:#?}");
            assert!(shown.contains("界🙂") && !shown.contains('\u{FFFD}'), "{run:#?}");
        };
        shows_it_whole(&["chat", "--yolo", "-q", &wide(600)], 0);
        let result = said(&server.requests()[1], "tool").remove(0);
        assert!(result.contains("left out") && !result.contains('\u{FFFD}'), "{result}");

        let listed = sandbox.run(&["sessions", "list", "--json"]).json();
        let id = listed[0]["id"].as_str().unwrap();
        sandbox.run(&["sessions", "rename", id, &wide(600)]).fails(1);
        sandbox.run(&["sessions", "rename", id, &wide(48)]).ok();
        shows_it_whole(&["sessions", "list"], 0);
        shows_it_whole(&["sessions", "search", "界", "-C", "1"], 0);
        shows_it_whole(&["sessions", "export", "--format", "md"], 0);
        shows_it_whole(&["-z", "Refuse"], 1);
        shows_it_whole(&["logs", "errors"], 0);
    }
}
