//! An `ExecutionEnv` of your own: a temporary folder for each user, and bash with no inherited
//! variables. It passes the conformance suite and serves an agent's `terminal` tool.
//!
//! `cargo run --example custom_env`
#![allow(clippy::print_stdout, reason = "an example shows its result")]

use std::process::Command;

use hermes_core::providers::testing::{ScriptedProvider, ScriptedReply};
use hermes_core::tools::testing::check_env;
use hermes_core::tools::{
    EnvError, EnvErrorKind, EnvInfo, ExecutionEnv, OpenRequest, Process, SpawnRequest, Workspace,
};
use hermes_core::{Agent, async_trait};
use serde_json::json;
use tempfile::TempDir;

struct Scratch;

#[async_trait]
impl ExecutionEnv for Scratch {
    /// Not `isolated`: a folder is no sandbox, and a command can leave it.
    fn info(&self) -> EnvInfo {
        EnvInfo::new("scratch").with_on_host(true)
    }

    async fn open(&self, _: &OpenRequest) -> Result<Box<dyn Workspace>, EnvError> {
        let dir = tempfile::tempdir().map_err(|error| {
            EnvError::new(EnvErrorKind::Unavailable, "cannot make a folder").with_source(error)
        })?;
        Ok(Box::new(Folder(dir)))
    }
}

/// One user's workspace, which is removed when it is dropped.
struct Folder(TempDir);

#[async_trait]
impl Workspace for Folder {
    async fn spawn(&self, request: &SpawnRequest) -> Result<Box<dyn Process>, EnvError> {
        let dir = self.0.path();
        let mut command = Command::new("bash");
        command.args(["--norc", "-c", &request.script]).current_dir(dir);
        command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", dir).env("TMPDIR", dir);
        request.start(command)
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    check_env(Scratch).await;
    println!("The environment passes its suite.");

    // The model runs the user's message as a command, and repeats the result.
    let model = ScriptedProvider::from_fn(|request| match request.messages.last() {
        Some(last) if last.tool_result().is_some() => ScriptedReply::text(last.text()),
        Some(last) => ScriptedReply::call("terminal", json!({"command": last.own_text()})),
        None => "Hello".into(),
    });
    // Only for guests whom you trust, as this environment is not isolated.
    let agent = Agent::builder(model).env(Scratch).allow_guests(["terminal"]).build()?;

    let ana = agent.session().user("ana").start().await?;
    let ben = agent.session().user("ben").start().await?;
    let hers = ana.send("touch ana.txt && ls").await?.text;
    let his = ben.send("touch ben.txt && ls").await?.text;
    println!("ana: {hers}\nben: {his}");
    assert!(hers.contains("ana.txt"));
    assert!(his.contains("ben.txt") && !his.contains("ana.txt"));
    agent.close_env().await?;
    Ok(())
}
