//! The rules: what was acknowledged or there before still reads, a failure names its cause, and
//! what is left of a damaged file is never overwritten.

use std::fs;
use std::path::{Path, PathBuf};

use hermes_testkit::{ModelServer, tree};

use super::inject::{Disk, Kill};
use super::kinds::{Kind, fill};
use crate::support::{Run, Sandbox};

/// In KiB. The small steps fill the disk between one file of a change and the next.
const ROOMS: [u32; 12] = [0, 4, 8, 12, 16, 24, 32, 48, 64, 128, 512, 4096];
const WRITERS: usize = 4;

/// A home that holds some values of one kind.
pub(super) struct Trial {
    kind: Kind,
    sandbox: Sandbox,
    acknowledged: Vec<String>,
    made: usize,
    _server: ModelServer,
}

fn words(line: &[String]) -> Vec<&str> {
    line.iter().map(String::as_str).collect()
}

impl Trial {
    pub(super) fn new(kind: Kind) -> Self {
        let server = ModelServer::from_fn(|_| "Fine.".into());
        let sandbox = Sandbox::with_model(&server, "skills:\n  hub:\n    default_sources: false\n");
        let mut trial = Self { kind, sandbox, acknowledged: Vec::new(), made: 0, _server: server };
        trial.store_unharmed();
        trial
    }

    pub(super) fn fill_the_disk(mut self) {
        let rooms = if self.kind.is_patient { &ROOMS[..1] } else { &ROOMS[..] };
        let refusals = rooms.iter().take_while(|&&kib| !self.store_on(Disk::Room(kib))).count();
        assert!((1..ROOMS.len()).contains(&refusals), "it was refused {refusals} times");
        self.read_on(Disk::Room(0));
        self.store_unharmed();
    }

    pub(super) fn forbid_writing(mut self) {
        assert!(!self.store_on(Disk::ReadOnly));
        self.read_on(Disk::ReadOnly);
        self.store_unharmed();
    }

    pub(super) fn kill_at_each_step(mut self) {
        Kill::at_each_step(|kill| {
            let (value, line) = self.prepare();
            let was_killed = kill.run(&self.sandbox, &words(&line));
            self.settle(value, !was_killed, &format!("{kill:?}"));
            was_killed
        });
    }

    pub(super) fn write_at_once(mut self) {
        let (values, lines): (Vec<_>, Vec<_>) = (0..WRITERS).map(|_| self.prepare()).unzip();
        for writer in self.sandbox.run_at_once(lines.iter().map(|line| words(line))) {
            writer.ok();
        }
        for value in values {
            self.settle(value, true, "other writers");
        }
    }

    pub(super) fn cut_each_file(mut self) {
        self.store_unharmed();
        let (value, line) = self.prepare();
        let home = self.sandbox.home();
        let sound = self.sandbox.user().join("sound");
        copy(&home, &sound);
        for start in self.kind.files {
            let file = first_file(&home, &fill(start, &value));
            let bytes = fs::read(&file).unwrap();
            for left in [&bytes[..bytes.len() / 2], &bytes[..0]] {
                fs::write(&file, left).unwrap();
                self.store_beside_damage(&file, &value, &line);
                let is_kept = tree(&home, &[]).values().any(|now| has_the_lines_of(now, left));
                assert!(is_kept, "what was left of {} is gone", file.display());
                fs::remove_dir_all(&home).unwrap();
                copy(&sound, &home);
            }
        }
    }

    fn store_beside_damage(&self, file: &Path, value: &str, line: &[String]) {
        let name = file.file_name().unwrap().to_str().unwrap();
        let (stored, read) = (self.sandbox.run(&words(line)), self.sandbox.run(&self.reading()));
        let is_acknowledged = stored.code == Some(0);
        for run in [&stored, &read] {
            let is_explained = run.code == Some(1) && run.stderr.contains(name);
            assert!(run.code == Some(0) || is_explained, "{name}: {run:#?}");
        }
        assert!(!is_acknowledged || self.shown(read).contains(value), "{name}: {value} is lost");
    }

    /// A new value, and the command line that stores it.
    fn prepare(&mut self) -> (String, Vec<String>) {
        self.made += 1;
        let value = format!("mark{:03}x", self.made);
        (self.kind.prepare)(&self.sandbox, &value);
        let line = fill(self.kind.store, &value);
        (value, line.split(' ').map(String::from).collect())
    }

    fn store_unharmed(&mut self) {
        let (value, line) = self.prepare();
        self.sandbox.run(&words(&line)).ok();
        self.settle(value, true, "no fault");
    }

    /// Whether the value was acknowledged.
    fn store_on(&mut self, disk: Disk) -> bool {
        let (value, line) = self.prepare();
        let run = disk.run(&self.sandbox, "", &words(&line));
        let is_acknowledged = succeeds_or_names(disk, &run);
        self.settle(value, is_acknowledged, &format!("{disk:?}"));
        is_acknowledged
    }

    /// A read may need to write, as SQLite's does, but must never pass for one that found nothing.
    fn read_on(&self, disk: Disk) {
        let run = disk.run(&self.sandbox, "", &self.reading());
        if succeeds_or_names(disk, &run) {
            self.assert_nothing_lost(run, &format!("reading on {disk:?}"));
        }
    }

    fn settle(&mut self, value: String, is_acknowledged: bool, fault: &str) {
        self.acknowledged.extend(is_acknowledged.then(|| value.clone()));
        self.assert_nothing_lost(self.sandbox.run(&self.reading()), fault);
        (self.kind.check_whole)(&self.sandbox, &value);
    }

    fn assert_nothing_lost(&self, read: Run, fault: &str) {
        assert_eq!(read.code, Some(0), "after {fault}: {read:#?}");
        let shown = self.shown(read);
        for value in &self.acknowledged {
            assert!(shown.contains(value.as_str()), "after {fault}, {value} is not in: {shown}");
        }
    }

    fn reading(&self) -> Vec<&'static str> {
        self.kind.read.split(' ').collect()
    }

    fn shown(&self, read: Run) -> String {
        let text = match self.kind.part {
            Some(part) => read.json()[part].to_string(),
            None => read.ok(),
        };
        text.to_lowercase()
    }
}

fn succeeds_or_names(disk: Disk, run: &Run) -> bool {
    let is_explained = run.code == Some(1) && disk.is_named_in(&run.stderr);
    assert!(run.code == Some(0) || is_explained, "{disk:?}: {run:#?}");
    !is_explained
}

fn copy(from: &Path, to: &Path) {
    assert!(
        std::process::Command::new("cp").arg("-a").args([from, to]).status().unwrap().success()
    );
}

/// The first file with something in it whose path in the home begins with `start`.
fn first_file(home: &Path, start: &str) -> PathBuf {
    let start = home.join(start).display().to_string();
    let mut files = tree(home, &[]).into_iter().filter(|(_, bytes)| !bytes.is_empty());
    let found = files.find(|(path, _)| path.display().to_string().starts_with(&start));
    found.unwrap_or_else(|| panic!("nothing is stored in {start}")).0
}

/// Lines may have been added around them, since half of a text file is still a text file.
fn has_the_lines_of(now: &[u8], left: &[u8]) -> bool {
    match (str::from_utf8(now), str::from_utf8(left)) {
        (Ok(now), Ok(left)) => left.lines().all(|line| now.contains(line.trim())),
        _ => now.starts_with(left),
    }
}
