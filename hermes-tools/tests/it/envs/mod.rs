//! The environments, and the `terminal` and `process` tools.

mod local;
mod scripted;
mod terminal;

use std::time::Duration;

use hermes_tools::{Shell, Shells};
use hermes_types::UserId;

async fn owner_shell(shells: &Shells) -> Shell {
    shells.shell(&UserId::owner(), &"test".into()).await.unwrap()
}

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
