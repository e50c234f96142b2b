//! What must hold for any input to each of our parsers. A target panics where it does not.
//!
//! `.ci/full fuzz` builds this with libFuzzer. In any other build it replays the files that are
//! named as its arguments. Either way, `FUZZ_TARGET` names the target.
#![cfg_attr(fuzzing, no_main)]
#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a target fails by panicking")]

mod files;
mod streams;
mod texts;
// The patch parser is private, and reaching it through its tool would start a shell for each input.
#[allow(dead_code)]
#[path = "../../hermes-tools/src/files/v4a.rs"]
mod v4a;

use std::sync::LazyLock;

static CHOSEN: LazyLock<fn(&[u8])> =
    LazyLock::new(|| target(&std::env::var("FUZZ_TARGET").unwrap_or_default()));

fn target(name: &str) -> fn(&[u8]) {
    match name {
        "config" => files::config,
        "env" => files::env,
        "notes" => files::notes,
        "streams" => streams::reply,
        "front-matter" => texts::front_matter,
        "patches" => texts::patch,
        "schedules" => texts::schedule,
        "shell" => texts::shell,
        "telegram" => texts::telegram,
        "text" => texts::any_text,
        _ => panic!("FUZZ_TARGET is {name:?}; set it to the name of a folder in fuzz/cases"),
    }
}

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|input: &[u8]| CHOSEN(input));

#[cfg(not(fuzzing))]
fn main() {
    for path in std::env::args_os().skip(1) {
        CHOSEN(&std::fs::read(path).expect("a readable case"));
    }
}

/// Parts an input into two arguments at the first line that holds only `====`.
fn halves(input: &[u8]) -> (&[u8], &[u8]) {
    const MARK: &[u8] = b"\n====\n";
    let at = input.windows(MARK.len()).position(|window| window == MARK);
    at.map_or((input, &[]), |at| (&input[..at], &input[at + MARK.len()..]))
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
    });
    RUNTIME.block_on(work)
}

/// `cases/` holds the fuzzer's starting inputs, and each input with which it found a fault.
#[test]
fn every_kept_case_holds() {
    let list = |folder: std::path::PathBuf| {
        std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
    };
    for folder in list(concat!(env!("CARGO_MANIFEST_DIR"), "/cases").into()) {
        let check = target(folder.file_name().unwrap().to_str().unwrap());
        for case in list(folder) {
            println!("{}", case.display());
            check(&std::fs::read(case).unwrap());
        }
    }
}
