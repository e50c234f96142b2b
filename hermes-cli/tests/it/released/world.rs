//! A home, with a server on loopback for each service that it names.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use hermes_testkit::{FakeGitHub, FakeTelegram, ModelServer, tree};
use serde_json::Value;

use super::service::Service;
use super::{archive, model};
use crate::api::KEY;
use crate::support::{Run, Sandbox, said};

pub(super) const OWNER: i64 = 11;
/// Let in by the allow-list.
pub(super) const GUEST: i64 = 22;
pub(super) const GROUP: i64 = -100;

/// Every address is a variable of `.env`, which is left out of an archive.
const CONFIG: &str = "
model:
  provider: custom
  base_url: ${MODEL_URL}
  default: test-model
  supports_vision: true
  price: {input: 1, output: 10}
providers:
  thinker: {base_url: '${SERVICE_URL}/v1', default_model: thinker}
timezone: UTC
memory: {provider: holographic}
sessions:
  auto_prune: true
  retention_days: 15000
  embeddings: {base_url: '${SERVICE_URL}/v1'}
skills:
  hub: {default_sources: false}
mcp_servers:
  tides: {command: sh, args: [mcp.sh], start_wait: 60}
command_allowlist: [recursive delete]
unauthorized_dm_behavior: pair
platforms:
  telegram: {extra: {base_url: '${BOT_URL}/bot'}}
";

/// In `work`: the path that this folder had when the home was written.
const FIRST_PLACE: &str = "first-place";

pub(super) struct World {
    pub sandbox: Sandbox,
    pub model: ModelServer,
    pub telegram: FakeTelegram,
    pub github: FakeGitHub,
    pub service: Service,
}

impl World {
    /// A home with settings and no data.
    pub(super) fn new() -> Self {
        let world = Self::around(Sandbox::new());
        world.sandbox.write("config.yaml", CONFIG.trim_start());
        world.put("mcp.sh", include_str!("mcp.sh"));
        world.put(FIRST_PLACE, world.place());
        world
    }

    pub(super) fn pack(self) -> Vec<u8> {
        fs::remove_file(self.sandbox.home().join(".env")).unwrap();
        archive::pack(&self.sandbox)
    }

    pub(super) fn unpack(tar: &[u8]) -> Self {
        let world = Self::around(archive::unpack(tar));
        // A checkpoint names its files in full, and a rollback must stay within the sandbox.
        for (path, bytes) in tree(&world.sandbox.home().join("cache/file-checkpoints"), &[]) {
            if path.ends_with("manifest.json") {
                let manifest = String::from_utf8(bytes).unwrap();
                fs::write(path, manifest.replace(&world.get(FIRST_PLACE), &world.place())).unwrap();
            }
        }
        // The gateway drops an update whose id it has seen, and a new server counts from 1.
        for _ in 0..1000 {
            world.telegram.update(OWNER, OWNER, serde_json::json!({}));
        }
        world
    }

    fn around(sandbox: Sandbox) -> Self {
        let (model, telegram) = (model::start(), FakeTelegram::start());
        let (github, service) = (FakeGitHub::start(), Service::start());
        let variables = [
            ("MODEL_URL", model.base_url()),
            ("BOT_URL", telegram.url()),
            ("GITHUB_API_URL", github.url()),
            ("SERVICE_URL", &service.url),
            ("MEM0_HOST", &service.url),
            ("TELEGRAM_BOT_TOKEN", FakeTelegram::TOKEN),
            ("TELEGRAM_ALLOWED_USERS", &format!("{OWNER},{GUEST}")),
            ("TELEGRAM_OWNER_ID", &OWNER.to_string()),
            ("API_SERVER_KEY", KEY),
            ("API_SERVER_PORT", "0"),
        ];
        sandbox.write(".env", variables.map(|(name, value)| format!("{name}={value}\n")).concat());
        Self { sandbox, model, telegram, github, service }
    }

    fn place(&self) -> String {
        self.sandbox.work().canonicalize().unwrap().display().to_string()
    }

    pub(super) fn in_work(&self, name: &str) -> PathBuf {
        self.sandbox.work().join(name)
    }

    /// Writes a file of the working folder, which is kept with the home.
    pub(super) fn put(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.in_work(name), contents).unwrap();
    }

    pub(super) fn get(&self, name: &str) -> String {
        fs::read_to_string(self.in_work(name)).unwrap()
    }

    /// Runs a command line, which is split as a shell would.
    pub(super) fn run(&self, line: &str) -> Run {
        let words = shlex::split(line).unwrap();
        self.sandbox.run(&words.iter().map(String::as_str).collect::<Vec<_>>())
    }

    #[track_caller]
    pub(super) fn ok(&self, line: &str) -> String {
        self.run(line).ok()
    }

    #[track_caller]
    pub(super) fn json(&self, line: &str) -> Value {
        self.run(&format!("{line} --json")).json()
    }

    /// One turn in a new session.
    #[track_caller]
    pub(super) fn ask(&self, message: &str) -> String {
        self.sandbox.run(&["-z", message]).ok()
    }

    /// Types each line into the chat, and returns all that it printed.
    #[track_caller]
    pub(super) fn chat(&self, flags: &[&str], lines: &[&str]) -> String {
        let args = [&["chat", "--no-restore-cwd"], flags].concat();
        self.sandbox.run_with_input(&args, lines.join("\n") + "\n").ok()
    }

    /// Waits for the bot to show this text in a chat.
    #[track_caller]
    pub(super) fn hear(&self, chat: i64, text: &str) {
        let shown = || self.telegram.texts(chat);
        let start = Instant::now();
        while !shown().concat().contains(text) {
            assert!(start.elapsed().as_secs() < 120, "`{text}` is not in {:#?}", shown());
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// The first request in which the user's latest message starts so.
    #[track_caller]
    pub(super) fn request_for(&self, message: &str) -> Value {
        let is_it = |request: &Value| {
            said(request, "user").last().is_some_and(|last| last.starts_with(message))
        };
        self.model.requests().into_iter().find(is_it).expect("the model got that message")
    }
}
