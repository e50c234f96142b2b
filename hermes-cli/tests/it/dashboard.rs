//! `hermes dashboard`: the command, and its pages in a real browser.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command};

use hermes_testkit::{ModelServer, Reply};
use serde_json::json;

use crate::support::{Run, Sandbox, said};

const MARKUP: &str = r#"<img src="x" onerror="document.title=1"><b>bold</b>"#;

pub(crate) struct Running {
    child: Child,
    address: String,
}

impl Running {
    pub(crate) fn start(sandbox: &Sandbox) -> Self {
        let mut child =
            sandbox.command(&["dashboard", "--port", "0", "--no-open"]).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        match line.split_whitespace().find(|word| word.starts_with("http://127.0.0.1:")) {
            Some(address) => Self { child, address: address.into() },
            None => panic!("{:#?}", Run::from(child.wait_with_output().unwrap())),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

/// Acts on the first word of the user's message. It knows of a skill only what it is sent.
fn model() -> ModelServer {
    ModelServer::from_fn(|request| {
        let last = request["messages"].as_array().unwrap().last().unwrap();
        let message = said(request, "user").pop().unwrap();
        let is_in_catalog = said(request, "system").concat().contains("brew-tea");
        match (message.split_whitespace().next().unwrap(), last["role"] == "tool") {
            ("tea", false) if is_in_catalog => {
                Reply::call("skill_view", json!({"name": "brew-tea"}))
            }
            ("tea", true) => {
                let mut lines = last["content"].as_str().unwrap().split("\\n");
                let step = lines.find(|line| line.contains("the pot")).unwrap_or("nothing");
                Reply::text(format!("The skill says: {step}"))
            }
            (_, true) => Reply::text("Done."),
            ("remember", _) => Reply::call(
                "memory",
                json!({"action": "add", "target": "user", "content": "Has a cat"}),
            ),
            ("improve", _) => Reply::call(
                "skill_manage",
                json!({"action": "patch", "name": "brew-tea", "old_string": "Warm", "new_string": "Scald"}),
            ),
            ("clean", _) => Reply::call("terminal", json!({"command": "rm -rf build"})),
            ("stall", _) => Reply::text("Let me think ").then_stall(),
            ("echo", _) => Reply::text(message.lines().next().unwrap()),
            ("model?", _) => Reply::text(format!("I am {}.", request["model"].as_str().unwrap())),
            _ => Reply::text("Hello from the model."),
        }
    })
}

#[test]
#[ignore = "needs Chromium and Node.js: source .ci/setup/dashboard.sh"]
fn the_dashboard_works_in_chromium() {
    let server = model();
    let sandbox = Sandbox::with_model(&server, "skills:\n  creation_nudge_interval: 0\n");
    sandbox.write(".env", "HERMES_DASHBOARD_PASSWORD=correct-horse\n");
    sandbox.write("memories/USER.md", MARKUP);
    let skill = format!("---\nname: markup\ndescription: '{MARKUP}'\n---\n{MARKUP}\n");
    sandbox.write("skills/markup/SKILL.md", skill);
    let job = format!("Report on {MARKUP}");
    sandbox.run(&["cron", "create", "0 9 * * *", &job, "--name", "report"]).ok();
    sandbox.run(&["cron", "run", "report"]).ok();

    let dashboard = Running::start(&sandbox);
    let mut node = Command::new("node");
    node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/browser/dashboard.js"));
    let run = Run::from(
        node.args([&dashboard.address, "correct-horse"]).arg(sandbox.home()).output().unwrap(),
    );
    assert_eq!(run.code, Some(0), "{}\n{}", run.stdout, run.stderr);
}

#[test]
fn it_makes_a_password_once_says_where_it_runs_and_stops() {
    let sandbox = Sandbox::with_model(&model(), "");
    assert!(sandbox.run(&["dashboard", "--status"]).ok().contains("not running"));
    let mut first = Running::start(&sandbox);
    let kept = sandbox.read(".env");
    assert!(kept.trim().strip_prefix("HERMES_DASHBOARD_PASSWORD=").unwrap().len() >= 32);
    assert!(sandbox.run(&["dashboard", "--status"]).ok().contains(&first.address));
    let again = sandbox.run(&["dashboard", "--port", "0", "--no-open"]).fails(1);
    assert!(again.contains(&first.address), "{again}");

    sandbox.run(&["dashboard", "--stop"]).ok();
    assert!(first.child.wait().unwrap().success());
    assert!(sandbox.run(&["dashboard", "--status"]).ok().contains("not running"));
    let _second = Running::start(&sandbox);
    assert_eq!(sandbox.read(".env"), kept);
}

#[test]
fn a_bad_setting_or_a_taken_port_is_named() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    for (config, env, port, named) in [
        ("", "", &*port, "--port"),
        ("", "HERMES_DASHBOARD_PASSWORD=short", "0", "8 characters"),
        ("dashboard:\n  allowed_hosts: ['*']\n", "", "0", "is not a host"),
    ] {
        let sandbox = Sandbox::with_model(&model(), config);
        sandbox.write(".env", env);
        let error = sandbox.run(&["dashboard", "--no-open", "--port", port]).fails(1);
        assert!(error.contains(named), "{error}");
        assert_eq!(sandbox.read(".env"), env);
    }
}

#[test]
fn it_starts_before_there_is_a_model() {
    let sandbox = Sandbox::new();
    let mut dashboard = Running::start(&sandbox);
    sandbox.run(&["dashboard", "--stop"]).ok();
    let said = std::io::read_to_string(dashboard.child.stderr.take().unwrap()).unwrap();
    assert!(said.contains("the chat will not work yet") && said.contains(".env"), "{said}");
}
