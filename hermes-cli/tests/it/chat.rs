//! The interactive chat and `hermes setup`, at a terminal.

use std::fs;
use std::process::Stdio;

use hermes_testkit::{ModelServer, Reply};
use serde_json::json;

use crate::support::{Run, Sandbox, said, wait_until};
use crate::window::Window;

fn chat(sandbox: &Sandbox) -> Window {
    let window = Window::open(sandbox, &[], 100, &[]);
    window.wait_for_prompt_after("test-model");
    window
}

#[test]
fn a_newcomer_sets_up_chats_approves_interrupts_quits_and_resumes() {
    let mut replies = vec![
        Reply::text("Still here."),
        Reply::text("Once upon a time").then_stall(),
        Reply::text("It is **gone**.").with_usage(1200, 30),
        Reply::call("terminal", json!({"command": "rm -rf build"})),
    ];
    // Calls without tools are setup's check and the side tasks.
    let server = ModelServer::from_fn(move |request| {
        if request["tools"].is_array() { replies.pop().unwrap() } else { "ESCALATE".into() }
    });
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.work().join("build")).unwrap();

    let mut window =
        Window::open(&sandbox, &["setup"], 100, &[("OLLAMA_BASE_URL", server.base_url())]);
    window.wait_for("Provider");
    window.press("custom\r");
    window.wait_for("Address");
    window.press(&format!("{}\r", server.base_url()));
    window.wait_for("API key");
    window.type_unseen("sk-typed-in");
    window.wait_for("test-model");
    assert_eq!(window.exit_code(), Some(0), "{}", window.screen());
    assert!(
        !window.raw().contains("sk-typed-in")
            && !sandbox.read("config.yaml").contains("sk-typed-in")
    );

    let mut window = chat(&sandbox);
    window.press("Clean up\r");
    window.wait_for("answer:");
    assert!(window.screen().contains("rm -rf build") && sandbox.work().join("build").exists());
    window.press("y\r");
    window.wait_for_prompt_after("It is gone.");
    assert!(!sandbox.work().join("build").exists());
    assert!(
        window.screen().contains("✓ terminal rm -rf build")
            && window.screen().contains("test-model · context")
    );

    window.press("Tell a story\r");
    window.wait_for("Once upon a time");
    window.press("\x03");
    window.wait_for_prompt_after("Stopped.");
    window.press("\x04");
    assert_eq!(window.exit_code(), Some(0));

    let window = Window::open(&sandbox, &["-c"], 100, &[]);
    window.wait_for_prompt_after("Once upon a time");
    window.say("And now?", "Still here.");
    let requests = server.requests();
    let last = requests.iter().rfind(|request| request["tools"].is_array()).unwrap();
    assert!(said(last, "user").concat().starts_with("Clean upTell a story"));
    assert_eq!(server.authorizations().pop().unwrap().as_deref(), Some("Bearer sk-typed-in"));
}

#[test]
fn typing_steers_and_a_draft_never_answers_an_approval() {
    let server = ModelServer::new([
        Reply::call("terminal", json!({"command": "until [ -e go ]; do sleep 0.1; done"})),
        Reply::call("terminal", json!({"command": "rm -rf go"})),
        Reply::text("Left alone."),
    ]);
    let sandbox = Sandbox::with_model(&server, "approvals: {mode: manual}\n");
    let window = chat(&sandbox);
    window.press("Wait\r");
    window.wait_for("· terminal until");
    window.press("use blue\ryes");
    window.wait_for("» yes");
    fs::write(sandbox.work().join("go"), "").unwrap();
    window.wait_for("answer:");
    window.press("\r");
    window.wait_for("❯ yes");
    assert!(sandbox.work().join("go").exists());
    assert!(said(&server.requests()[1], "user").concat().contains("use blue"));
}

#[test]
fn slash_commands_work_on_the_session() {
    let mut turn = 0;
    let server = ModelServer::from_fn(move |request| {
        turn += 1;
        let last = request["messages"].as_array().unwrap().last().unwrap().to_string();
        if last.contains("Write it") {
            let note = json!({"action": "add", "target": "user", "content": "Likes tea."});
            Reply::call("write_file", json!({"path": "a.txt", "content": "new\n"}))
                .and_call("memory", note)
        } else {
            Reply::text(format!("Reply {turn}."))
        }
    });
    let sandbox = Sandbox::with_model(&server, "");
    sandbox.write(
        "skills/named-otherwise/SKILL.md",
        "---\nname: brew-tea\ndescription: Makes tea.\n---\nSteep for 3 minutes.",
    );
    fs::write(sandbox.work().join("a.txt"), "old\n").unwrap();
    let last_heard = || said(&server.requests().pop().unwrap(), "user");
    let mut window = chat(&sandbox);

    window.say("one \\\rline two", "Reply 1.");
    window.say("\x1b[200~pasted\rlines\x1b[201~", "Reply 2.");
    window.say("/retry", "Reply 3.");
    assert_eq!(last_heard(), ["one \nline two", "pasted\nlines"]);
    window.say("/undo", "Took back: pasted lines");
    window.say("/title First", "/title First");
    window.say("/branch Second", "goes back");
    window.say("Write it", "Reply 5.");
    assert!(
        ["-old", "+new", "◆ Remembered"].iter().all(|shown| window.screen().contains(shown)),
        "{}",
        window.screen()
    );
    window.say("/rollback", "puts the files back");
    window.say("/rollback 1", "Restored");
    assert_eq!(fs::read_to_string(sandbox.work().join("a.txt")).unwrap(), "old\n");

    window.say("/resume First", "Resumed");
    window.say("/model other-model", "Now on other-model");
    window.press("/bre\t");
    window.wait_for("❯ /brew-tea");
    window.say("green", "Reply 6.");
    assert!(
        matches!(&last_heard()[..], [_, skill] if skill.starts_with("green") && skill.contains("Steep for"))
    );
    assert_eq!(server.requests()[5]["model"], "other-model");
    for (command, shown) in [
        ("/memory", "Likes tea."),
        ("/skills", "Makes tea."),
        ("/usage", "Cost"),
        ("/help", "/rollback [N]"),
        ("/compress", "too little"),
        ("/retyr", "mean /retry?"),
        ("/new", "New session."),
    ] {
        window.say(command, shown);
    }
    window.say("fresh", "Reply 7.");
    assert_eq!(last_heard(), ["fresh"]);
    window.press("\x1b[A");
    wait_until(|| window.screen().trim_end().ends_with("❯ fresh"));
    window.press("\x03");
    window.wait_for_prompt_after("fresh");
    window.press("/quit\r");
    assert_eq!(window.exit_code(), Some(0));
}

#[test]
fn a_narrow_window_without_colour_shows_all_and_obeys_nothing() {
    let text = "\x1b]0;title\x07\x1b[2J东京会议改到星期四，请带上转换插头。 Then some plain words follow.\n```sh\necho 1\n```\nEnd.";
    let server = ModelServer::new([
        Reply::call("terminal", json!({"command": "printf '\\033[31m'; : \x1b[2J"})),
        Reply::text(text),
    ]);
    let sandbox = Sandbox::with_model(&server, "approvals: {mode: 'off'}\n");
    let window = Window::open(&sandbox, &[], 20, &[("NO_COLOR", "1")]);
    window.wait_for_prompt_after("test-model");
    window.say("Go", "End.");
    let joined: String = window.screen().split_whitespace().collect();
    assert_eq!(
        joined.matches("东京会议改到星期四，请带上转换插头。Thensomeplainwordsfollow.").count(),
        1,
        "{}",
        window.screen()
    );
    for sequence in ["\x1b]0;", "\x1b[2J", "\x07", "\x1b[31m", "\x1b[32m", "\x1b[2m"] {
        assert!(!window.raw().contains(sequence), "{sequence:?}");
    }
}

#[test]
fn through_pipes_each_line_is_a_message() {
    let server = ModelServer::new(["First \x1b[1manswer.", "Second answer."]);
    let sandbox = Sandbox::with_model(&server, "");
    assert_eq!(
        sandbox.run_with_input(&[], "one\r\n\ntwo").ok(),
        "First [1manswer.\nSecond answer.\n"
    );
    assert_eq!(said(&server.requests()[1], "user"), ["one", "two"]);
    sandbox.run_with_input(&[], "/nonsense\nthree\n").fails(2);
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn a_chat_ends_when_its_terminal_goes() {
    let server = ModelServer::new([Reply::text("Half of it").then_stall(), Reply::text("Back.")]);
    let sandbox = Sandbox::with_model(&server, "");
    let mut idle = chat(&sandbox);
    idle.hang_up();
    assert!(idle.exit_code().is_some());

    let mut busy = chat(&sandbox);
    busy.press("Talk\r");
    busy.wait_for("Half of it");
    busy.hang_up();
    assert!(busy.exit_code().is_some());
    sandbox.run(&["-c", "-z", "More"]).ok();
    assert!(said(&server.requests()[1], "assistant")[0].contains("Half of it"));
}

#[test]
fn output_that_cannot_be_written_stops_the_turn_and_keeps_what_was_said() {
    for (args, has_reader_left, code) in
        [(&[][..], false, 1), (&[], true, 0), (&["--json", "-z", "-"], true, 141)]
    {
        let server = ModelServer::from_fn(|request| match said(request, "user").concat() {
            heard if heard.contains("More") => Reply::text("Back."),
            _ => Reply::text("Half of it\n\nand").then_stall(),
        });
        let sandbox = Sandbox::with_model(&server, "");
        sandbox.write("input", "Talk\n");
        let stdout: Stdio = match has_reader_left {
            true => std::io::pipe().unwrap().1.into(),
            false => fs::File::create("/dev/full").unwrap().into(),
        };
        let stdin = fs::File::open(sandbox.home().join("input")).unwrap();
        let run = sandbox.command(args).stdin(stdin).stdout(stdout).output().unwrap();
        let stderr = Run::from(run).fails(code);
        assert_eq!(stderr.contains("cannot write the output"), !has_reader_left, "{stderr}");

        let sessions = sandbox.run(&["sessions", "list", "--json"]).json();
        assert_eq!(sessions[0]["end_reason"], "cli_close");
        if args.is_empty() {
            sandbox.run(&["-c", "-z", "More"]).ok();
            let last = server.requests().pop().unwrap();
            assert!(said(&last, "assistant")[0].contains("Half of it"), "{last}");
        }
    }
}
