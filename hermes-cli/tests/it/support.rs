//! Runs the binary with a cleared environment, a scratch home and a scratch working directory.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use hermes_testkit::ModelServer;
use serde_json::Value;
use tempfile::TempDir;

pub(crate) struct Sandbox(TempDir);

impl Sandbox {
    /// A user who has no home yet.
    pub(crate) fn new() -> Self {
        let sandbox = Self(tempfile::tempdir().unwrap());
        fs::create_dir(sandbox.work()).unwrap();
        sandbox
    }

    /// A home whose model is `server`. `more_config` is appended to its `config.yaml`.
    pub(crate) fn with_model(server: &ModelServer, more_config: &str) -> Self {
        let sandbox = Self::new();
        sandbox.write("config.yaml", model_config(server) + more_config);
        sandbox
    }

    /// A copy of an existing home.
    pub(crate) fn copy_of(home: &Path) -> Self {
        let sandbox = Self::new();
        let copy = Command::new("cp").arg("-R").arg(home).arg(sandbox.home()).status();
        let unlock = Command::new("chmod").args(["-R", "u+w"]).arg(sandbox.home()).status();
        assert!(copy.unwrap().success() && unlock.unwrap().success());
        sandbox
    }

    /// The user's own folder, which holds the other two.
    pub(crate) fn user(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn home(&self) -> PathBuf {
        self.user().join(".hermes")
    }

    pub(crate) fn work(&self) -> PathBuf {
        self.user().join("work")
    }

    /// Writes a file of the home, and the folders above it.
    pub(crate) fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        let path = self.home().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub(crate) fn read(&self, path: &str) -> String {
        fs::read_to_string(self.home().join(path)).unwrap()
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hermes"));
        command.args(args).current_dir(self.work()).env_clear();
        command.env("HOME", self.user()).env("PATH", std::env::var_os("PATH").unwrap());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub(crate) fn run(&self, args: &[&str]) -> Run {
        self.command(args).output().unwrap().into()
    }

    /// Starts every command before it waits for any, and returns their runs in the same order.
    pub(crate) fn run_at_once<'a>(
        &self,
        commands: impl IntoIterator<Item = impl AsRef<[&'a str]>>,
    ) -> Vec<Run> {
        let children: Vec<_> =
            commands.into_iter().map(|args| self.command(args.as_ref()).spawn().unwrap()).collect();
        children.into_iter().map(|child| child.wait_with_output().unwrap().into()).collect()
    }

    pub(crate) fn run_with_input(&self, args: &[&str], input: impl AsRef<[u8]>) -> Run {
        let mut child = self.command(args).stdin(Stdio::piped()).spawn().unwrap();
        // A command may refuse its input before it has read all of it.
        let _ = child.stdin.take().unwrap().write_all(input.as_ref());
        child.wait_with_output().unwrap().into()
    }
}

pub(crate) fn model_config(server: &ModelServer) -> String {
    let url = server.base_url();
    format!("model:\n  provider: custom\n  base_url: {url}\n  default: test-model\n")
}

#[derive(Debug)]
pub(crate) struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Run {
    /// Asserts success, and returns stdout.
    #[track_caller]
    pub(crate) fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout
    }

    /// Asserts success, and parses stdout.
    #[track_caller]
    pub(crate) fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    /// Asserts this exit code, and returns stderr.
    #[track_caller]
    pub(crate) fn fails(self, code: i32) -> String {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self.stderr
    }
}

/// The texts of a request's messages that have this role.
pub(crate) fn said(request: &Value, role: &str) -> Vec<String> {
    let messages =
        request["messages"].as_array().unwrap().iter().filter(|message| message["role"] == role);
    messages.map(|message| message["content"].as_str().unwrap_or_default().into()).collect()
}

#[track_caller]
pub(crate) fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = std::time::Instant::now();
    while !condition() {
        assert!(start.elapsed().as_secs() < 120, "it never happened");
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
}
