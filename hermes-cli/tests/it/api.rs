//! The API as `hermes gateway run` serves it, to a bare client, to OpenAI's SDKs and to schemathesis.
#![allow(clippy::print_stdout)]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command};

use hermes_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use crate::support::{Run, Sandbox, said};

pub(crate) const KEY: &str = "the-owners-key-0123456789";
const NO_LEARNING: &str = "skills:\n  creation_nudge_interval: 0\n";

/// Acts on the user's message, if it is one of a few.
fn model() -> ModelServer {
    ModelServer::from_fn(|request| {
        let last = request["messages"].as_array().unwrap().last().unwrap();
        let users = said(request, "user");
        let reply = match users.last().unwrap().lines().next().unwrap_or_default() {
            _ if last["role"] == "tool" => {
                let result: Value =
                    serde_json::from_str(last["content"].as_str().unwrap()).unwrap();
                Reply::text(format!(
                    "It printed {}.",
                    result["output"].as_str().unwrap_or("nothing").trim()
                ))
            }
            "run it" => {
                Reply::call("terminal", json!({"command": "echo $((6 * 7))$API_SERVER_KEY"}))
            }
            "json" => Reply::text(r#"{"animal": "cat"}"#),
            "fail" => Reply::error(400, "out of order"),
            _ => Reply::text(format!("Message {} of yours.", users.len())),
        };
        reply.with_usage(10, 2)
    })
}

fn home(model: &ModelServer) -> Sandbox {
    let sandbox = Sandbox::with_model(model, NO_LEARNING);
    sandbox.write(".env", format!("API_SERVER_KEY={KEY}\nAPI_SERVER_PORT=0\n"));
    sandbox
}

pub(crate) struct Gateway {
    process: Child,
    address: String,
}

impl Gateway {
    pub(crate) fn start(sandbox: &Sandbox) -> Self {
        let mut process = sandbox.command(&["gateway", "run"]).spawn().unwrap();
        let mut lines =
            BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
        let address = lines.find_map(|line| Some(line.strip_prefix("API: http://")?.to_owned()));
        std::thread::spawn(move || lines.for_each(drop));
        Self { process, address: address.expect("the gateway names its address") }
    }

    pub(crate) fn send(&self, token: &str, request: &str, body: Value) -> (u16, Value) {
        let (mut socket, body) = (TcpStream::connect(&self.address).unwrap(), body.to_string());
        let head = format!("Authorization: Bearer {token}\r\nContent-Length: {}", body.len());
        socket.write_all(format!("{request} HTTP/1.0\r\n{head}\r\n\r\n{body}").as_bytes()).unwrap();
        let mut answer = String::new();
        socket.read_to_string(&mut answer).unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        (head[9..12].parse().unwrap(), serde_json::from_str(body).unwrap())
    }

    /// Runs a client that CI has installed, from the folder of its script.
    fn client(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command
            .args(args)
            .current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/api"))
            .env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("OPENAI_API_KEY", KEY);
        command.env("OPENAI_BASE_URL", format!("http://{}/v1", self.address));
        command
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        drop((self.process.kill(), self.process.wait()));
    }
}

fn installed(program: &str) -> String {
    format!(
        "{}/{program}",
        std::env::var("HERMES_TEST_API_CLIENTS").expect("source .ci/setup/api.sh")
    )
}

#[test]
fn the_published_document_is_the_served_one() {
    let published =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/openapi.json"));
    let published: Value = serde_json::from_str(&published.unwrap()).unwrap();
    let current = Sandbox::new().run(&["api", "openapi"]).json();
    assert!(
        current == published,
        "if the change is meant, run `hermes api openapi > docs/openapi.json`"
    );
}

#[test]
fn a_token_works_from_when_it_is_made_until_it_is_revoked_and_has_no_shell() {
    let model = model();
    let sandbox = home(&model);
    let gateway = Gateway::start(&sandbox);
    assert!(gateway.address.starts_with("127.0.0.1:"));
    let token = sandbox.run(&["api", "token", "create", "ana"]).ok().trim().to_owned();
    let answer = |token: &str| {
        let request = json!({"messages": [{"role": "user", "content": "run it"}]});
        gateway.send(token, "POST /v1/chat/completions", request).1["choices"][0]["message"]["content"].take()
    };
    assert_eq!([answer(KEY), answer(&token)], ["It printed 42.", "It printed nothing."]);
    assert_eq!(
        gateway.send(&token, "GET /api/sessions", json!({})).1["data"].as_array().unwrap().len(),
        1
    );

    let listed = sandbox.run(&["api", "token", "list", "--json"]).json();
    assert_eq!(listed[0]["user"], "ana");
    let holds_token = |bytes: &Vec<u8>| String::from_utf8_lossy(bytes).contains(&token);
    assert!(!hermes_testkit::tree(&sandbox.home(), &[]).values().any(holds_token));
    let revoke = ["api", "token", "revoke", listed[0]["id"].as_str().unwrap()];
    sandbox.run(&revoke).ok();
    assert_eq!(gateway.send(&token, "GET /v1/models", json!({})).0, 401);
    assert!(sandbox.run(&revoke).fails(1).contains("no token has the id"));
}

#[test]
fn the_originals_keys_set_it_up_and_the_environment_wins() {
    let config = format!(
        "platforms:\n  api_server:\n    enabled: true\n    extra:\n      port: 0\n      key: {KEY}\n      model_name: filed\n\
         gateway:\n  api_server:\n    max_body_bytes: 100\n"
    );
    let sandbox = Sandbox::with_model(&model(), &config);
    for name in ["filed", "set"] {
        let gateway = Gateway::start(&sandbox);
        assert_eq!(gateway.send(KEY, "GET /v1/models", json!({})).1["data"][0]["id"], name);
        assert_eq!(gateway.send(KEY, "POST /v1/runs", json!({"input": "a".repeat(100)})).0, 413);
        sandbox.write(".env", "API_SERVER_MODEL_NAME=set\n");
    }
}

#[test]
fn it_does_not_start_with_unsound_settings() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let keyed = |more: &str| format!("API_SERVER_KEY={KEY}\n{more}\n");
    for (env, complaint) in [
        ("API_SERVER_ENABLED=true\n".to_owned(), "needs API_SERVER_KEY"),
        ("API_SERVER_KEY=short\n".to_owned(), "at least 16 characters"),
        (keyed("API_SERVER_PORT=99999"), "API_SERVER_PORT is not a valid port"),
        (
            keyed("API_SERVER_CORS_ORIGINS=https://a.example, b.example"),
            "\"b.example\" is not an origin",
        ),
        (
            keyed(&format!("API_SERVER_PORT={}", taken.local_addr().unwrap().port())),
            "cannot listen on",
        ),
    ] {
        let sandbox = Sandbox::with_model(&model(), "");
        sandbox.write(".env", env);
        let said = sandbox.run(&["gateway", "run"]).fails(1);
        assert!(said.contains(complaint) && !said.contains(KEY), "{said}");
    }
}

#[test]
#[ignore = "needs .ci/setup/api.sh"]
fn the_official_sdks_complete_their_flows() {
    let model = model();
    let sandbox = home(&model);
    let gateway = Gateway::start(&sandbox);
    for (program, script) in [(installed("python"), "client.py"), ("node".into(), "client.js")] {
        assert_eq!(Run::from(gateway.client(&program, &[script]).output().unwrap()).ok(), "ok\n");
    }
}

fn fuzz(phases: &str, examples: &str) {
    let model = ModelServer::from_fn(|_| Reply::text("Fine.").with_usage(10, 2));
    let sandbox = home(&model);
    let gateway = Gateway::start(&sandbox);
    let make = |path: &str, body, id: &str| {
        let (status, made) = gateway.send(KEY, &format!("POST {path}"), body);
        made.pointer(id)
            .and_then(Value::as_str)
            .unwrap_or_else(|| panic!("{status} {made}"))
            .to_owned()
    };
    let skill = "---\nname: tea\ndescription: Brew tea.\n---\nSteep.\n";
    make("/api/skills", json!({"name": "tea", "content": skill}), "/name");
    let job = make("/api/jobs", json!({"schedule": "every 2h", "prompt": "News"}), "/job/id");
    let response = make("/v1/responses", json!({"input": "hi"}), "/id");
    let run = make("/v1/runs", json!({"input": "hi", "session_id": "seeded"}), "/run_id");

    let mut settings = include_str!("../api/schemathesis.toml");
    let address = format!("http://{}", gateway.address);
    let mut document = format!("{address}/openapi.json");
    if phases == "stateful" {
        // A repeated key rightly gets the first answer, whose session a past chain may have deleted.
        let served = gateway.send(KEY, "GET /openapi.json", json!({})).1.to_string();
        document = "openapi.json".into();
        let without_keys = served.replace("Idempotency-Key", "X-Ignored");
        std::fs::write(sandbox.work().join(&document), without_keys).unwrap();
        // It follows the ids that it makes, which the fixed ones would replace.
        settings = settings.split_once("[[operations]]").unwrap().0;
    }
    let config = "schemathesis.toml";
    std::fs::write(sandbox.work().join(config), settings).unwrap();
    let mut command = gateway.client(&installed("schemathesis"), &["--config-file", config, "run"]);
    command.args([&document, "--url", &address]).current_dir(sandbox.work());
    command.args([
        "--header",
        &format!("Authorization: Bearer {KEY}"),
        "--checks",
        "all",
        "--seed",
        "1",
    ]);
    command.args(["--phases", phases, "--max-examples", examples, "--request-timeout", "120"]);
    command.args(["--suppress-health-check", "all"]);
    let output =
        command.envs([("JOB_ID", job), ("RESPONSE_ID", response), ("RUN_ID", run)]).output();
    let Run { code, stdout, stderr } = output.unwrap().into();
    println!("{stdout}{stderr}");
    assert_eq!(code, Some(0));
}

#[test]
#[ignore = "needs .ci/setup/api.sh"]
fn schemathesis_finds_nothing() {
    fuzz("examples,fuzzing", "10");
}

#[test]
#[ignore = "slow, and needs .ci/setup/api.sh"]
fn full_schemathesis_finds_nothing() {
    fuzz("examples,coverage,fuzzing", "100");
}

#[test]
#[ignore = "slow, and needs .ci/setup/api.sh"]
fn full_schemathesis_finds_nothing_in_chains_of_calls() {
    fuzz("stateful", "100");
}
