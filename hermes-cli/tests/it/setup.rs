//! `hermes setup` by flags, and `hermes model`.

use hermes_testkit::{ModelServer, Reply};
use serde_json::json;

use crate::support::{Run, Sandbox};

#[test]
fn flags_do_all_of_it_and_a_refused_key_saves_nothing() {
    let refusing = ModelServer::from_fn(|_| Reply::error(401, "wrong key"));
    let server = ModelServer::from_fn(|_| "OK".into());
    let sandbox = Sandbox::new();
    assert!(
        sandbox
            .run(&["setup", "--base-url", refusing.base_url(), "--api-key", "bad"])
            .fails(1)
            .contains("Nothing was saved")
    );
    assert!(!sandbox.home().exists());

    let rest = [
        "--backend",
        "local",
        "-t",
        "file",
        "--telegram-token",
        "12:ab",
        "--telegram-users",
        "7,8",
    ];
    sandbox
        .run_with_input(
            &[&["setup", "--base-url", server.base_url(), "--api-key", "-"], &rest[..]].concat(),
            "good\n",
        )
        .ok();
    assert!(
        sandbox
            .read(".env")
            .ends_with("_API_KEY=good\nTELEGRAM_BOT_TOKEN=12:ab\nTELEGRAM_ALLOWED_USERS=7,8\n")
    );
    sandbox.run(&["-z", "Hi"]).ok();
    assert_eq!(server.authorizations(), vec![Some("Bearer good".into()); 2]);
    let tools = server.requests()[1]["tools"].to_string();
    assert!(tools.contains("\"read_file\"") && !tools.contains("\"terminal\""));
    assert!(sandbox.run(&["setup", "-t", "filez"]).fails(1).contains("filez"));
}

#[test]
fn a_key_in_the_environment_is_found() {
    let server = ModelServer::from_fn(|_| "OK".into());
    let sandbox = Sandbox::new();
    let mut setup = sandbox.command(&["setup"]);
    setup.env("OLLAMA_BASE_URL", server.base_url());
    assert!(Run::from(setup.output().unwrap()).fails(2).contains("--provider"));
    Run::from(
        setup
            .env("GROQ_API_KEY", "found")
            .env("GROQ_BASE_URL", server.base_url())
            .output()
            .unwrap(),
    )
    .ok();
    assert_eq!(sandbox.read("config.yaml"), "model:\n  default: test-model\n  provider: groq\n");
    assert_eq!(server.authorizations(), [Some("Bearer found".into())]);
}

#[test]
#[ignore = "needs Ollama"]
fn a_running_ollama_is_found() {
    let sandbox = Sandbox::new();
    let url = std::env::var("REAL_OLLAMA_URL").unwrap();
    let setup = sandbox
        .command(&["setup", "-m", &std::env::var("REAL_MODEL").unwrap()])
        .env("OLLAMA_HOST", &url)
        .output();
    Run::from(setup.unwrap()).ok();
    assert_eq!(sandbox.run(&["model", "--json"]).json()["provider"], "ollama");
    assert!(sandbox.read("config.yaml").contains(&url));
}

#[test]
fn switching_server_takes_no_key_along_and_loses_none() {
    let (first, second) = (ModelServer::new(["One."]), ModelServer::new(["Two.", "Three."]));
    let sandbox = Sandbox::with_model(&first, "  api_key: only-written-here\n# mine\n");
    assert_eq!(sandbox.run(&["model", "list", "--json"]).json()[0]["name"], "test-model");
    let switched = sandbox.run(&["model", "test-model", "--base-url", second.base_url()]);
    let kept_as = switched.stderr.split_once("--provider ").unwrap().1.split('`').next().unwrap();
    sandbox.run(&["-z", "Hi"]).ok();
    assert!(sandbox.run(&["model", "unlisted"]).stderr.contains("does not list"));
    sandbox.run(&["-z", "Hi"]).ok();
    assert_eq!(
        (second.authorizations(), &second.requests()[1]["model"]),
        (vec![None, None], &json!("unlisted"))
    );

    sandbox.run(&["model", "--provider", kept_as]).ok();
    assert_eq!(sandbox.run(&["-z", "Hi"]).ok(), "One.\n");
    assert_eq!(first.authorizations(), [Some("Bearer only-written-here".into())]);
    let before = sandbox.read("config.yaml");
    assert!(
        sandbox
            .run(&["model", "x", "--provider", "nonesuch"])
            .fails(1)
            .contains("unknown provider")
    );
    assert!(before.contains("# mine") && before == sandbox.read("config.yaml"));
}

#[test]
fn a_saved_key_is_private_even_if_the_file_was_not() {
    use std::os::unix::fs::PermissionsExt;
    let sandbox = Sandbox::new();
    sandbox.write(".env", "OLD=1\n");
    let file = sandbox.home().join(".env");
    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o644)).unwrap();
    sandbox.run(&["config", "set", "LAB_API_KEY", "k"]).ok();
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}
