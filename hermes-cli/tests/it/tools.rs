//! Toolsets, approvals and the guards of the file and web tools, as a home configures them.

use std::fs;

use hermes_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use crate::support::Sandbox;

/// A model that makes one call in each run, and then answers with the call's result.
pub(crate) fn calling(tool: &'static str, arguments: Value) -> ModelServer {
    ModelServer::from_fn(move |request| {
        match request["messages"].as_array().unwrap().last().unwrap() {
            last if last["role"] == "tool" => Reply::text(last["content"].as_str().unwrap()),
            _ => Reply::call(tool, arguments.clone()),
        }
    })
}

/// The names of the tools that a run with these flags offers.
pub(crate) fn offered(sandbox: &Sandbox, server: &ModelServer, flags: &[&str]) -> Vec<String> {
    sandbox.run(&[flags, &["-z", "hi"]].concat()).ok();
    let tools = server.requests().pop().unwrap()["tools"].as_array().cloned().unwrap_or_default();
    let names = tools.iter().map(|tool| tool["function"]["name"].as_str().unwrap().to_owned());
    names.filter(|name| name != "read_tool_result").collect()
}

pub(crate) fn chatting() -> ModelServer {
    ModelServer::from_fn(|_| Reply::text("hello"))
}

#[test]
fn toolsets_are_switched_in_the_config_and_for_one_run() {
    let server = chatting();
    let sandbox = Sandbox::with_model(&server, "# mine\nagent:\n  disabled_toolsets: [todo]\n");
    let has = |tool: &str| offered(&sandbox, &server, &[]).contains(&tool.to_owned());
    assert!(has("terminal") && !has("todo") && !has("web_search"));

    sandbox.run(&["tools", "disable", "terminal,web"]).ok();
    assert!(!has("terminal") && has("patch"));
    let listed = sandbox.run(&["tools", "list", "--json"]).json();
    assert_eq!(
        listed[0],
        json!({"name": "terminal", "enabled": false, "tools": ["terminal", "process"]})
    );
    assert_eq!(
        sandbox.run(&["tools", "--json", "--platform", "telegram"]).json()[0]["enabled"],
        true
    );

    let before = sandbox.read("config.yaml");
    assert!(before.contains("# mine") && before.contains("browser"));
    assert!(sandbox.run(&["tools", "enable", "web", "wbe"]).fails(1).contains("terminal, file"));
    assert!(sandbox.run(&["tools", "enable", "todo"]).fails(1).contains("disabled_toolsets"));
    assert_eq!(sandbox.read("config.yaml"), before);
    sandbox.run(&["tools", "enable", "web"]).ok();
    assert!(has("web_extract"));

    sandbox.write(".env", "SEARXNG_URL=http://unused.invalid\n");
    assert_eq!(offered(&sandbox, &server, &["-t", "search,todo"]), ["web_search"]);
    assert_eq!(offered(&sandbox, &server, &["-t", "terminal"]), ["terminal", "process"]);
    assert!(sandbox.run(&["-t", "fiel", "-z", "hi"]).stderr.contains("no toolset `fiel`"));
}

#[test]
fn a_command_that_needs_approval_runs_only_where_the_settings_say() {
    // The rules cannot tell what this runs. All it does is make a file.
    let server = calling("terminal", json!({"command": "cd . && $(echo touch) made"}));
    let cases: [(_, &[&str], Option<&str>); _] = [
        ("", &[], Some("nobody to ask")),
        ("approvals: {mode: of}", &[], Some("nobody to ask")),
        ("approvals: {mode: off, deny: ['echo TOUCH*']}", &["--yolo"], Some("deny rule")),
        ("", &["--yolo"], None),
        ("approvals: {mode: off}", &[], None),
        ("approvals: {mode: false}", &[], None),
        ("command_allowlist: ['cd . && $(echo touch) made']", &[], None),
    ];
    for (config, flags, complaint) in cases {
        let sandbox = Sandbox::with_model(&server, config);
        let result = sandbox.run(&[flags, &["-z", "go"]].concat()).json();
        assert_eq!(sandbox.work().join("made").exists(), complaint.is_none(), "{config}");
        assert_eq!(result["exit_code"], if complaint.is_some() { -1 } else { 0 });
        assert!(
            complaint.is_none_or(|complaint| result.to_string().contains(complaint)),
            "{result}"
        );
    }
}

#[test]
fn status_says_whether_approvals_are_off() {
    let server = chatting();
    for (config, variables, expected) in [
        ("", "", "on"),
        ("approvals: {mode: of}", "", "on"),
        ("approvals: {mode: 0}", "", "on"),
        ("approvals: {mode: off}", "", "off"),
        ("approvals: {mode: false}", "", "off"),
        ("approvals: {mode: ' Off '}", "", "off"),
        ("approvals: {mode: manual}", "HERMES_YOLO_MODE=1", "off"),
    ] {
        let sandbox = Sandbox::with_model(&server, config);
        sandbox.write(".env", variables);
        assert_eq!(sandbox.run(&["status", "--json"]).json()["approvals"], expected, "{config}");
    }
}

#[tokio::test]
async fn always_is_honoured_by_a_later_run() {
    use hermes_core::types::Approval;
    use hermes_core::types::testing::ScriptedApprover;

    let server = calling("terminal", json!({"command": "$(echo touch) made"}));
    let sandbox = Sandbox::with_model(&server, "# mine\n");
    let mut options = hermes_home::RunOptions::default();
    options.cwd = Some(sandbox.work());
    let home = hermes_home::Home::open_with_env(
        sandbox.home(),
        [("HOME", sandbox.user().to_str().unwrap())],
    )
    .unwrap();
    let builder = home.agent_builder(&options).await.unwrap();
    let agent = builder.approver(ScriptedApprover::new(Approval::Always)).build().unwrap();
    agent.session().start().await.unwrap().send("go").await.unwrap();
    fs::remove_file(sandbox.work().join("made")).unwrap();

    assert!(sandbox.read("config.yaml").contains("# mine"));
    assert_eq!(sandbox.run(&["-z", "go"]).json()["exit_code"], 0);
}

#[test]
fn the_file_tools_leave_the_homes_keys_and_config_alone() {
    for (tool, arguments, complaint) in [
        ("read_file", json!({"path": "link"}), "credentials"),
        ("write_file", json!({"path": "../elsewhere/.env", "content": ""}), "credentials"),
        ("write_file", json!({"path": "../elsewhere/config.yaml", "content": ""}), "protected"),
        (
            "search_files",
            json!({"path": "..", "pattern": "OWN_KEY", "file_glob": ".env"}),
            "\"total_count\":0",
        ),
    ] {
        let server = calling(tool, arguments);
        let sandbox = Sandbox::with_model(&server, "");
        sandbox.write(".env", "OWN_KEY=1\n");
        let home = sandbox.user().join("elsewhere");
        fs::rename(sandbox.home(), &home).unwrap();
        std::os::unix::fs::symlink(home.join(".env"), sandbox.work().join("link")).unwrap();
        let run =
            sandbox.command(&["--yolo", "-z", "go"]).env("HERMES_HOME", &home).output().unwrap();
        let answer = crate::support::Run::from(run).ok();
        assert!(answer.contains(complaint), "{tool}: {answer}");
    }
}

#[test]
fn a_private_address_needs_the_config() {
    let site = chatting();
    let server = calling("web_extract", json!({"urls": [format!("{}/models", site.base_url())]}));
    for (config, expected) in
        [("", "private"), ("security: {allow_private_urls: true}", "test-model")]
    {
        let answer = Sandbox::with_model(&server, config).run(&["-z", "go"]).ok();
        assert!(answer.contains(expected), "{answer}");
    }
}
