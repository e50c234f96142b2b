//! The environments, and the `terminal` and `process` tools.

// Each backend is a feature, and not all of them use every helper.
#![allow(dead_code)]

#[cfg(feature = "daytona")]
mod daytona;
#[cfg(feature = "daytona")]
mod daytona_fake;
#[cfg(feature = "docker")]
mod docker;
mod local;
#[cfg(feature = "modal")]
mod modal;
#[cfg(all(feature = "sandbox", target_os = "linux"))]
mod sandbox;
mod scripted;
#[cfg(feature = "singularity")]
mod singularity;
#[cfg(feature = "ssh")]
mod ssh;
mod terminal;
mod wrapped;

use std::time::Duration;

use hermes_tools::{Shell, Shells};
use hermes_types::UserId;

/// The conformance suite, and then the file tools.
async fn check_backend(env: impl hermes_tools::ExecutionEnv + 'static) {
    let env = std::sync::Arc::new(env);
    hermes_tools::testing::check_env(env.clone()).await;
    let shells = Shells::new(env);
    crate::files::check_file_tools(&shells).await;
    shells.close().await.unwrap();
}

async fn owner_shell(shells: &Shells) -> Shell {
    shells.shell(&UserId::owner(), &"test".into()).await.unwrap()
}

/// The message with which the owner's workspace fails to open.
async fn refusal(env: impl Into<Shells>) -> String {
    env.into().shell(&UserId::owner(), &"test".into()).await.unwrap_err().to_string()
}

/// The output of one command, in a workspace that is opened for it and closed again.
async fn run_once(env: impl Into<Shells>, command: &str) -> String {
    let shells = env.into();
    let output = owner_shell(&shells).await.run(command).await.unwrap();
    shells.close().await.unwrap();
    output.text
}

fn required(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("set {variable}; see docs/environments.md"))
}

const FAKES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fakes");

/// Waits, for at most a minute, until `condition` holds.
async fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    for _ in 0..3000 {
        if condition() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    panic!("still waiting for {what}");
}

/// Whether a process exists and is no zombie.
fn is_running(pid: impl std::fmt::Display) -> bool {
    let pid = pid.to_string();
    let ps = std::process::Command::new("ps").args(["-o", "stat=", "-p", pid.trim()]).output();
    ps.unwrap().stdout.trim_ascii().first().is_some_and(|state| *state != b'Z')
}

/// Runs one test of this program in a process of its own, in which `in_own_process` is true.
fn own_process(test: &str) -> std::process::Command {
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    command
        .args(["--exact", test, "--nocapture", "--include-ignored"])
        .env("HERMES_TEST_CHILD", "1");
    command
}

fn in_own_process() -> bool {
    std::env::var_os("HERMES_TEST_CHILD").is_some()
}

/// Runs `command`, from [`own_process`], checks that its one test passed, and returns its output.
fn passes(command: &mut std::process::Command) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(text.contains("1 passed"), "{text}");
    text
}
