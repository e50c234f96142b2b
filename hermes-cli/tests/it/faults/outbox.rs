//! What waits for an external memory provider that is down. Its faults never fail a turn.

use std::fs;
use std::path::PathBuf;

use hermes_testkit::{ModelServer, Reply, tree};

use super::inject::{Disk, Kill};
use crate::support::Sandbox;

const OUTBOX: &str = "memories/outbox";

/// A home with one turn waiting.
struct Waiting {
    sandbox: Sandbox,
    _servers: [ModelServer; 2],
}

impl Waiting {
    fn new() -> Self {
        let model = ModelServer::from_fn(|_| "Fine.".into());
        let provider = ModelServer::from_fn(|_| Reply::error(401, "no"));
        let sandbox = Sandbox::with_model(&model, "memory:\n  provider: mem0\n");
        sandbox.write(
            ".env",
            format!("MEM0_API_KEY=key-0123456\nMEM0_HOST={}\n", provider.base_url()),
        );
        sandbox.run(&["-z", "I keep bees"]).ok();
        Self { sandbox, _servers: [model, provider] }
    }

    /// The files of the waiting writes, each of which must be whole.
    fn items(&self) -> Vec<(PathBuf, String)> {
        let files = tree(&self.sandbox.home().join(OUTBOX), &[]).into_iter();
        let items = files.filter(|(path, _)| path.extension().is_some_and(|end| end == "json"));
        let parse = |bytes: &[u8]| serde_json::from_slice::<serde_json::Value>(bytes).unwrap();
        items.map(|(path, bytes)| (path, parse(&bytes).to_string())).collect()
    }

    fn holds(&self, text: &str) -> bool {
        self.items().iter().any(|(_, item)| item.contains(text))
    }
}

#[test]
#[ignore = "needs the right to mount"]
fn on_a_disk_that_refuses() {
    let waiting = Waiting::new();
    let before = waiting.items();
    for disk in [Disk::ReadOnly, Disk::Room(0)] {
        let run = disk.run(&waiting.sandbox, OUTBOX, &["-z", "I keep goats"]);
        assert!(
            run.stderr.contains("Could not queue") && disk.is_named_in(&run.stderr),
            "{run:#?}"
        );
        assert_eq!(run.ok(), "Fine.\n");
        assert_eq!(waiting.items(), before);
    }
}

#[test]
#[ignore = "needs strace"]
fn killed_at_each_step() {
    let (waiting, mut count) = (Waiting::new(), 0);
    Kill::at_each_step(|kill| {
        count += 1;
        let text = format!("I keep {count} goats");
        let was_killed = kill.run(&waiting.sandbox, &["-z", text.as_str()]);
        assert!(waiting.holds("bees") && (was_killed || waiting.holds(&text)), "{kill:?}");
        was_killed
    });
}

#[test]
fn cut_short() {
    for halves in [1, 0] {
        let waiting = Waiting::new();
        let (file, text) = waiting.items().remove(0);
        let left = &text[..text.len() * halves / 2];
        fs::write(&file, left).unwrap();
        assert!(waiting.sandbox.run(&["memory", "sync"]).fails(1).contains("is damaged"));
        assert_eq!(fs::read_to_string(file.with_extension("refused")).unwrap(), left);
    }
}

#[test]
fn with_other_writers() {
    let waiting = Waiting::new();
    let texts = ["I keep goats", "I keep geese", "I keep hens"];
    for writer in waiting.sandbox.run_at_once(texts.map(|text| ["-z", text])) {
        writer.ok();
    }
    assert!(waiting.holds("bees") && texts.iter().all(|text| waiting.holds(text)));
}
