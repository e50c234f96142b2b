//! Homes in scratch folders.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod archives;
#[cfg(target_os = "linux")]
mod backup;
mod config;
mod env;
mod insights;
#[cfg(feature = "gateway")]
mod journal;
mod model;
mod salvage;

use hermes_home::{Home, HomeError};
use tempfile::TempDir;

/// A folder with these files.
fn scratch(files: &[(&str, &str)]) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    for (name, text) in files {
        hermes_files::write_atomic(dir.path().join(name), text).unwrap();
    }
    dir
}

/// The home there, which sees none of the process's variables.
fn open(dir: &TempDir) -> Result<Home, HomeError> {
    Home::open_with_env(dir.path(), [("FROM_SHELL", "shell")])
}

fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        cases: 128,
        ..Default::default()
    }
}
