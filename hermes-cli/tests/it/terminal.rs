//! `terminal.*` in the config, through a model's calls.

use std::fs;

use hermes_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use crate::support::Sandbox;

const DOCKER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../hermes-tools/tests/fakes/docker");

/// A home whose model makes these calls, one after another.
fn home(config: &str, calls: &[(&str, Value)]) -> (Sandbox, ModelServer) {
    let calls = calls.iter().map(|(name, arguments)| Reply::call(name, arguments.clone()));
    let server = ModelServer::new(calls.chain([Reply::text("done")]));
    (Sandbox::with_model(&server, config), server)
}

fn run(command: &str) -> (&'static str, Value) {
    ("terminal", json!({"command": command}))
}

fn tool_results(request: &Value) -> Vec<String> {
    let results =
        request["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "tool");
    results.map(|message| message["content"].as_str().unwrap().to_owned()).collect()
}

fn results(server: &ModelServer) -> Vec<String> {
    tool_results(&server.requests().pop().unwrap())
}

fn output(result: &str) -> String {
    serde_json::from_str::<Value>(result).unwrap()["output"].as_str().unwrap().to_owned()
}

#[test]
fn commands_see_no_keys_unless_they_are_passed_through() {
    let config = "  api_key: ${ODD_NAME}\nterminal:\n  env_passthrough: [NOTES_TOKEN]\n";
    let show = "echo $OPENAI_API_KEY$OPENAI_BASE_URL$OTHER_KEY$ODD_NAME$GROQ_API_KEY $COLOUR $FROM_RC ${#NOTES_TOKEN}";
    let (home, server) = home(config, &[run(show), run("echo $NOTES_TOKEN; cat ../copy")]);
    let secrets = "OPENAI_API_KEY=first-value\nOPENAI_BASE_URL=u\nOTHER_KEY=second-value\n";
    home.write(".env", format!("{secrets}NOTES_TOKEN=0123456789\nCOLOUR=red\n"));
    fs::write(home.user().join(".bashrc"), "export FROM_RC=rc GROQ_API_KEY=third").unwrap();
    fs::write(home.user().join("copy"), "first-value fourth-value").unwrap();
    assert!(
        home.command(&["-z", "go"])
            .env("ODD_NAME", "fourth-value")
            .output()
            .unwrap()
            .status
            .success()
    );

    let results = results(&server);
    assert_eq!(output(&results[0]), "red rc 10");
    assert_eq!(output(&results[1]), "[REDACTED_SECRET]\n[REDACTED_SECRET] [REDACTED_SECRET]");
}

#[test]
fn background_processes_end_with_the_program() {
    let (home, server) =
        home("", &[("terminal", json!({"command": "sleep 600", "background": true}))]);
    home.run(&["-z", "go"]).ok();
    let pid = serde_json::from_str::<Value>(&results(&server)[0]).unwrap()["pid"].as_u64().unwrap();
    let alive = std::process::Command::new("ps").args(["-p", &pid.to_string()]).output().unwrap();
    assert!(!alive.status.success());
}

#[test]
fn one_line_moves_commands_files_and_a_skills_script_into_a_container() {
    let mut step = 0;
    let server = ModelServer::from_fn(move |request| {
        step += 1;
        match step {
            1 => Reply::call("write_file", json!({"path": "note", "content": "inside"})),
            2 => Reply::call("skill_view", json!({"name": "show"})),
            3 => {
                let viewed: Value = serde_json::from_str(&tool_results(request)[1]).unwrap();
                let script = format!("{}/scripts/show.sh", viewed["skill_dir"].as_str().unwrap());
                Reply::call("terminal", json!({"command": script}))
            }
            _ => Reply::text("done"),
        }
    });
    let home = Sandbox::with_model(&server, "terminal:\n  backend: docker\n");
    let docker = home.user().join("docker");
    std::os::unix::fs::symlink(DOCKER, &docker).unwrap();
    let variables =
        "TERMINAL_ENV=local\nTERMINAL_CONTAINER_MEMORY=64\nTERMINAL_DOCKER_ENV={\"A\": 1}\n";
    home.write(".env", format!("HERMES_DOCKER_BINARY={}\n{variables}", docker.display()));
    home.write("skills/show/SKILL.md", "---\nname: show\ndescription: Shows.\n---\nRun it.");
    home.write("skills/show/scripts/show.sh", "#!/bin/sh\necho $A; cat note");
    home.run(&["-z", "go"]).ok();

    assert_eq!(output(&results(&server)[2]), "1\ninside");
    assert_eq!(home.read("sandboxes/docker/default/home/note"), "inside");
    assert!(!home.work().join("note").exists());
    assert!(fs::read_to_string(home.user().join("calls")).unwrap().contains("--memory=64m"));
    assert!(home.run(&["doctor"]).stdout.contains("docker"));
}

#[test]
fn a_missing_backend_never_falls_back_to_this_machine() {
    let write = ("write_file", json!({"path": "made", "content": ""}));
    let (home, server) = home("terminal:\n  backend: docker\n", &[run("touch made"), write]);
    home.write(".env", "HERMES_DOCKER_BINARY=/no/docker\n");
    home.run(&["-z", "go"]).ok();
    let results = results(&server);
    assert!(
        results.len() == 2
            && results.iter().all(|result| result.contains("`/no/docker` was not found")),
        "{results:?}"
    );
    assert!(!home.work().join("made").exists());
}

#[test]
fn status_names_the_backend_that_is_in_effect() {
    let backend = |settings: &str, variables: &str| {
        let (home, _server) = home(&format!("terminal: {{{settings}}}\n"), &[]);
        home.write(".env", variables);
        home.run(&["status", "--json"]).json()["backend"].as_str().unwrap().to_owned()
    };
    assert_eq!(backend("", ""), "local");
    assert_eq!(backend("", "TERMINAL_ENV=docker"), "docker");
    assert_eq!(backend("backend: docker", "TERMINAL_ENV=local"), "docker");
    assert_eq!(backend("backend: local", "TERMINAL_ENV=docker"), "local");
    let unusable = backend("backend: ssh", "");
    assert!(unusable.starts_with("problem: ") && unusable.contains("ssh_host"), "{unusable}");
}

#[test]
fn settings_that_cannot_work_stop_the_program() {
    for (settings, variables, expected) in [
        ("backend: dokcer", "", "terminal.backend"),
        ("timeout: 0", "", "terminal.timeout"),
        ("backend: ssh", "", "needs `terminal.ssh_host`"),
        ("backend: daytona", "", "needs DAYTONA_API_KEY"),
        ("backend: modal, modal_mode: managed", "", "your own Modal account"),
        ("backend: ssh, sandbox: yes", "", "only to the backend `local`"),
        ("", "TERMINAL_TIMEOUT=soon", "the variable TERMINAL_TIMEOUT: expected"),
    ] {
        let (home, server) = home(&format!("terminal: {{{settings}}}\n"), &[]);
        home.write(".env", variables);
        let run = home.run(&["-z", "go"]);
        assert!(run.code != Some(0) && run.stderr.contains(expected), "{settings}: {run:?}");
        assert!(server.requests().is_empty());
    }
}

#[test]
#[ignore = "needs Landlock"]
fn the_sandbox_keeps_commands_in_the_workspace_and_from_the_homes_secrets() {
    let calls = [run("echo a > inside"), run("echo a > ../outside"), run("cat ~/.hermes/.en?")];
    let (home, server) = home("terminal:\n  sandbox: true\n", &calls);
    home.write(".env", "COLOUR=red\n");
    home.run(&["--yolo", "-z", "go"]).ok();
    let results = results(&server);
    assert!(
        results[1..].iter().all(|result| output(result).ends_with("Permission denied")),
        "{results:?}"
    );
    assert!(home.work().join("inside").exists() && !home.user().join("outside").exists());
}
