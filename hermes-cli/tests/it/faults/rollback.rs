//! A rollback of the whole skill folder, which is made whole or not at all.

use super::inject::{Disk, Kill};
use super::kinds::{holding, write_skill};
use crate::support::Sandbox;

const ROLLBACK: &[&str] = &["curator", "rollback"];
const SKILLS: [&str; 2] = ["coffee", "tea"];

/// A home whose skills said `mark1x` at its one snapshot, and now say `mark2x`.
fn changed_since_a_snapshot() -> Sandbox {
    let sandbox = Sandbox::new();
    let write = |text: &str| {
        for name in SKILLS {
            write_skill(&sandbox.home().join("skills").join(name), name, text);
        }
    };
    write("mark1x");
    sandbox.run(&["curator", "backup"]).ok();
    write("mark2x");
    sandbox
}

fn is_rolled_back(sandbox: &Sandbox) -> bool {
    let is_former = sandbox.run(&["skills", "list"]).ok().contains("mark1x");
    let text = if is_former { "mark1x" } else { "mark2x" };
    let files = SKILLS.map(|name| holding(&sandbox.home().join("skills").join(name), text));
    assert_eq!(files, [[true; 3]; 2], "not every file says `{text}`");
    is_former
}

#[test]
#[ignore = "needs strace"]
fn killed_at_each_step() {
    let before = changed_since_a_snapshot();
    Kill::at_each_step(|kill| {
        let sandbox = Sandbox::copy_of(&before.home());
        let was_killed = kill.run(&sandbox, ROLLBACK);
        assert!(is_rolled_back(&sandbox) || was_killed, "{kill:?}");
        was_killed
    });
}

#[test]
#[ignore = "needs the right to mount"]
fn on_a_disk_that_refuses() {
    let before = changed_since_a_snapshot();
    let mut disks = [Disk::ReadOnly].into_iter().chain((0..64).map(|pages| Disk::Room(4 * pages)));
    let succeeded = disks.any(|disk| {
        let sandbox = Sandbox::copy_of(&before.home());
        let run = disk.run(&sandbox, "", ROLLBACK);
        let is_done = is_rolled_back(&sandbox);
        assert_eq!(run.code, Some(i32::from(!is_done)), "{disk:?}: {run:#?}");
        assert!(is_done || disk.is_named_in(&run.stderr), "{disk:?}: {run:#?}");
        is_done
    });
    assert!(succeeded);
}

fn snapshots(sandbox: &Sandbox) -> Vec<String> {
    let table = sandbox.run(&["curator", "rollback", "--list"]).ok();
    table.lines().skip(1).map(|row| row.split_whitespace().next().unwrap().into()).collect()
}

#[test]
fn with_other_writers() {
    let sandbox = changed_since_a_snapshot();
    let first = snapshots(&sandbox).remove(0);
    let rollback = [ROLLBACK, &["--id", &first]].concat();
    let commands = [&rollback[..], &["curator", "backup"], &rollback, &["curator", "backup"]];
    for writer in sandbox.run_at_once(commands) {
        writer.ok();
    }
    assert!(is_rolled_back(&sandbox));
    // No snapshot caught the folder halfway.
    for id in snapshots(&sandbox) {
        let copy = Sandbox::copy_of(&sandbox.home());
        copy.run(&[ROLLBACK, &["--id", &id]].concat()).ok();
        is_rolled_back(&copy);
    }
}
