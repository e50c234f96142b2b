//! The kept homes, and the one that this version would leave.

use std::collections::BTreeSet;

use super::read::{self, Age};
use super::world::World;
use super::{archive, write};

/// Files that can be deleted at no loss, so a new one needs no new archive.
const DERIVED: [&str; 5] = [
    "state.db.index/",
    "cache/skills.json",
    "cache/mcp-tools/",
    "skills/.hub/index-cache/",
    "logs/",
];
/// Whether these are left behind depends on how the last process ended.
const PASSING: [&str; 3] = [".lock", "-wal", "-shm"];

#[test]
fn every_kept_home_still_works() {
    for path in archive::kept(".tar.gz") {
        eprintln!("opening {}", path.display());
        read::check(&World::unpack(&archive::load(&path)), Age::Unknown);
    }
}

#[test]
fn a_fresh_home_works_in_another_folder() {
    read::check(&World::unpack(write::fresh()), Age::Fresh);
    if let Some(path) = std::env::var_os("HERMES_KEEP_HOME") {
        archive::save(path.as_ref(), write::fresh());
    }
}

#[test]
fn the_newest_kept_home_has_every_kind_of_file() {
    let newest = archive::kept(".tar.gz").pop().unwrap();
    let missing = &kinds(write::fresh()) - &kinds(&archive::load(&newest));
    assert!(missing.is_empty(), "{} lacks {missing:#?}; see released/mod.rs", newest.display());
}

fn kinds(tar: &[u8]) -> BTreeSet<String> {
    let matters = |path: &&String| {
        !DERIVED.iter().any(|start| path.starts_with(start))
            && !PASSING.iter().any(|end| path.ends_with(end))
    };
    archive::files(tar).iter().filter(matters).map(|path| kind(path)).collect()
}

/// The path with one `*` for each run of ids, hashes and times in it.
fn kind(path: &str) -> String {
    let varies = |word: &str| {
        word.contains(|c: char| c.is_ascii_digit())
            || word.len() >= 8 && word.chars().all(|c| c.is_ascii_hexdigit())
    };
    let name = |name: &str| {
        let words = name.split(['-', '_']).map(|word| if varies(word) { "*" } else { word });
        let mut words: Vec<_> = words.collect();
        words.dedup();
        words.join("-")
    };
    let segment = |segment: &str| segment.split('.').map(name).collect::<Vec<_>>().join(".");
    path.split('/').map(segment).collect::<Vec<_>>().join("/")
}
