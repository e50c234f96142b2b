//! `SOUL.md`, which is written when a proposal is accepted. The old text is never lost.

use hermes_core::skills::Author;

use super::inject::{Disk, Kill};
use crate::support::Sandbox;

const OLD: &str = "You are brief.\n";
const NEW: &str = "You are brief and kind.\n";

/// A home with the old text, and the id of a proposal for each new one.
fn proposing<const N: usize>(texts: [&str; N]) -> (Sandbox, [String; N]) {
    let sandbox = Sandbox::new();
    sandbox.write("SOUL.md", OLD);
    let home = hermes_home::Home::open_with_env(sandbox.home(), [("HOME", "/nonexistent")]);
    let (skills, author) = (home.unwrap().skills().unwrap(), Author::agent());
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let propose = |text| runtime.block_on(skills.propose_document("SOUL.md", OLD, text, &author));
    let ids = texts.map(|text| propose(text).unwrap().id);
    (sandbox, ids)
}

fn accept(id: &str) -> [&str; 4] {
    ["skills", "proposals", "accept", id]
}

/// Whatever was interrupted, the proposal is applied or can still be.
fn finish(sandbox: &Sandbox, id: &str) {
    assert!([OLD, NEW].contains(&sandbox.read("SOUL.md").as_str()));
    if sandbox.run(&["skills", "proposals"]).ok().contains(id) {
        sandbox.run(&accept(id)).ok();
    }
    assert_eq!([sandbox.read("SOUL.md"), sandbox.read("SOUL.md.bak")], [NEW, OLD]);
}

#[test]
#[ignore = "needs the right to mount"]
fn on_a_disk_that_refuses() {
    for disk in [Disk::ReadOnly, Disk::Room(0), Disk::Room(4)] {
        let (sandbox, [id]) = proposing([NEW]);
        let complaint = disk.run(&sandbox, "", &accept(&id)).fails(1);
        assert!(disk.is_named_in(&complaint), "{disk:?}: {complaint}");
        finish(&sandbox, &id);
    }
}

#[test]
#[ignore = "needs strace"]
fn killed_at_each_step() {
    Kill::at_each_step(|kill| {
        let (sandbox, [id]) = proposing([NEW]);
        let was_killed = kill.run(&sandbox, &accept(&id));
        finish(&sandbox, &id);
        was_killed
    });
}

#[test]
fn cut_short() {
    for left in [&OLD[..7], ""] {
        let (sandbox, [id]) = proposing([NEW]);
        sandbox.write("SOUL.md", left);
        assert!(sandbox.run(&accept(&id)).fails(1).contains("SOUL.md"));
        assert_eq!(sandbox.read("SOUL.md"), left);
    }
}

#[test]
fn of_several_writers_one_wins() {
    let texts = ["One.\n", "Two.\n", "Three.\n"];
    let (sandbox, ids) = proposing(texts);
    let runs = sandbox.run_at_once(ids.iter().map(|id| accept(id)));
    let won = texts.iter().zip(&runs).filter(|(_, run)| run.code == Some(0));
    assert_eq!(won.map(|(text, _)| *text).collect::<Vec<_>>(), [sandbox.read("SOUL.md")]);
    assert_eq!(sandbox.read("SOUL.md.bak"), OLD);
}
