//! The suite's entry point, its helpers, and the checks of the lifecycle.

#![allow(clippy::unwrap_used, clippy::expect_used)]

use std::time::Duration;

use hermes_types::UserId;

use super::{commands, files, processes};
use crate::env::random_id;
use crate::{ExecutionEnv, Shell, ShellCommand, Shells};

/// Longer than anything that works takes, even on a busy machine.
pub(super) const PATIENCE: Duration = Duration::from_secs(90);

/// Checks that `env` keeps the contract of [`ExecutionEnv`], by running real commands in it: exit
/// codes, streamed output, input, terminals, session state, binary-safe files, killing of whole
/// process trees, background processes, separate users, clean-up and persistence.
///
/// It opens the workspaces of the guests `conformance-a` and `conformance-b`, works in a temporary
/// folder, and closes them again.
///
/// Like every suite, it returns the names of the checks that it skipped. None is optional yet.
///
/// # Panics
///
/// On the first rule that the environment breaks.
pub async fn check_env(env: impl ExecutionEnv + 'static) -> Vec<&'static str> {
    let shells = Shells::new(env);
    let user = UserId::new("conformance-a");
    let first = shells.shell(&user, &"setup".into()).await.expect("the workspace must open");
    let scratch = ok(&first, "cd \"$(mktemp -d)\" && pwd -P").await.trim().to_owned();
    let bench = Bench { shells, user, scratch };

    commands::check(&bench).await;
    files::check(&bench).await;
    processes::check(&bench).await;
    ok(&first, format!("cd / && rm -r {}", Shell::quote(&bench.scratch))).await;
    drop(first);
    users_and_persistence(&bench).await;
    Vec::new()
}

pub(super) struct Bench {
    shells: Shells,
    user: UserId,
    scratch: String,
}

impl Bench {
    /// A new session, in a new folder.
    pub(super) async fn shell(&self, name: &str) -> Shell {
        let shell = self.shells.shell(&self.user, &name.into()).await.unwrap();
        assert_eq!(shell.cwd(), shell.start_folder(), "a new session starts afresh");
        let folder = Shell::quote(&format!("{}/{name}", self.scratch));
        ok(&shell, format!("mkdir {folder} && cd {folder}")).await;
        shell
    }
}

/// The output of a command that must succeed.
pub(super) async fn ok(shell: &Shell, command: impl Into<ShellCommand>) -> String {
    let command = command.into().with_timeout(PATIENCE);
    let output = shell.run(command.clone()).await;
    assert!(matches!(&output, Ok(output) if output.exit_code == 0), "{command:?} gave {output:?}");
    output.unwrap().text
}

/// Waits until a shell condition holds.
pub(super) async fn until(shell: &Shell, condition: &str) {
    ok(shell, format!("until {condition}; do sleep 0.1; done")).await;
}

async fn users_and_persistence(bench: &Bench) {
    let Bench { shells, user, .. } = bench;
    let (session, file) = ("same-name".into(), format!("conformance-{}", random_id()));
    let shell = shells.shell(user, &session).await.unwrap();
    ok(&shell, format!("export PRIVATE=yes; echo kept > {file}")).await;

    let other = shells.shell(&UserId::new("conformance-b"), &session).await.unwrap();
    assert_eq!(ok(&other, "echo \"[$PRIVATE]\"").await, "[]\n", "users must not share a shell");
    if shells.info().isolated || shells.info().confined {
        assert_eq!(other.stat(&file).await.unwrap(), None, "users must not share a sandbox");
    }

    drop((shell, other));
    shells.close().await.expect("workspaces must close");
    let shell = shells.shell(user, &session).await.expect("a closed workspace must open again");
    let kept = shell.stat(&file).await.unwrap().is_some();
    assert_eq!(
        kept,
        shells.info().persistent,
        "files outlive a workspace if it says so, only then"
    );
    // The output begins with a notice if the folder is a new one.
    let said = ok(&shell, format!("rm -f {file}; echo $PRIVATE")).await;
    assert!(said.ends_with("yes\n"), "a session must keep its variables when reopened: {said:?}");
    shells.close().await.unwrap();
}
