//! Checks of killing and of background processes.

#![allow(clippy::unwrap_used, clippy::expect_used)]

use std::time::Duration;

use hermes_types::CancelToken;
use tokio::time::timeout;

use super::suite::{Bench, PATIENCE, ok, until};
use crate::{CommandEnd, Job, JobEvent, Shell, ShellCommand};

/// Leaves the ids of four processes in `pids`: a child, one that ignores `SIGTERM`, an orphan that
/// has left the session (where `setsid` exists) and the shell itself.
const TREE: &str = "sleep 600 & echo $! >> pids
    (trap '' TERM; exec sleep 600) & echo $! >> pids
    ($(command -v setsid) sleep 600 >/dev/null 2>&1 & echo $! >> pids)
    echo $$ >> pids; echo partial; touch ready; wait";

pub(super) async fn check(bench: &Bench) {
    timeouts(&bench.shell("timeout").await).await;
    cancellation(&bench.shell("cancel").await).await;
    dropping(&bench.shell("drop").await).await;
    leftovers(&bench.shell("leftover").await).await;
    background(&bench.shell("background").await).await;
}

/// A dead process that nobody has reaped still answers `kill -0`.
async fn tree_is_gone(shell: &Shell) {
    let gone = "for p in $(cat pids); do
        while kill -0 $p 2>/dev/null && ! grep -qs ') Z' /proc/$p/stat; do sleep 0.1; done
    done; wc -l < pids; rm pids ready";
    assert_eq!(ok(shell, gone).await.trim(), "4");
}

async fn timeouts(shell: &Shell) {
    // On a slow machine, time may run out before the tree has grown.
    for seconds in [1, 5, 25] {
        let command = ShellCommand::new(format!(": > pids; {TREE}"));
        let output = shell.run(command.with_timeout(Duration::from_secs(seconds))).await.unwrap();
        assert_eq!((output.end, output.exit_code), (CommandEnd::TimedOut, 124));
        if shell.stat("ready").await.unwrap().is_some() {
            assert!(output.text.starts_with("partial\n"), "the output so far must be kept");
            break;
        }
    }
    tree_is_gone(shell).await;
}

async fn cancellation(shell: &Shell) {
    let cancel = CancelToken::new();
    let command = ShellCommand::new(TREE).with_cancel(cancel.clone()).with_pty(true);
    let (output, ()) = tokio::join!(shell.run(command), async {
        until(shell, "[ -e ready ]").await;
        cancel.cancel();
    });
    let output = output.unwrap();
    assert_eq!((output.end, output.exit_code), (CommandEnd::Cancelled, 130));
    tree_is_gone(shell).await;
}

async fn dropping(shell: &Shell) {
    tokio::select! {
        output = shell.run(TREE) => panic!("the command ended early: {output:?}"),
        () = until(shell, "[ -e ready ]") => {}
    }
    tree_is_gone(shell).await;
}

async fn leftovers(shell: &Shell) {
    // The child holds the output open, and must neither be waited for nor be killed.
    let pid = ok(shell, "cd . && exec sleep 600 & echo $!").await;
    let pid = pid.trim();
    ok(shell, format!("sleep 0.2; ! grep -qs ') Z' /proc/{pid}/stat && kill {pid}")).await;
}

async fn background(shell: &Shell) {
    ok(shell, "export GREETING=hello").await;
    let job = shell.spawn("while read name; do echo $GREETING $name; done; exit 5").await.unwrap();
    for name in ["Ana", "Bo"] {
        job.write(format!("{name}\n").as_bytes()).await.unwrap();
        expect(&job, &format!("hello {name}\n")).await;
    }
    job.close_input().await.unwrap();
    assert_eq!(timeout(PATIENCE, job.wait()).await.expect("input must end").unwrap(), 5);
    assert!(job.write(b"late").await.is_err());

    let asking = ShellCommand::new("read -p 'Name? ' name; echo got $name").with_pty(true);
    let job = shell.spawn(asking).await.unwrap();
    expect(&job, "Name? ").await;
    job.write(b"Cy\n").await.unwrap();
    expect(&job, "got Cy").await;

    let job = shell.spawn(TREE).await.unwrap();
    until(shell, "[ -e ready ]").await;
    ok(shell, format!("grep -qx {} pids", job.pid())).await;
    job.kill().await.unwrap();
    assert_ne!(timeout(PATIENCE, job.wait()).await.expect("a kill must end it").unwrap(), 0);
    tree_is_gone(shell).await;
}

async fn expect(job: &Job, text: &str) {
    let mut seen = String::new();
    while !seen.contains(text) {
        match timeout(PATIENCE, job.read()).await {
            Ok(Ok(JobEvent::Output(bytes))) => seen += &String::from_utf8_lossy(&bytes),
            other => panic!("expected {text:?}, but got {seen:?} and then {other:?}"),
        }
    }
}
