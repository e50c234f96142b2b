//! Servers and fixtures for the tests of the Hermes crates.
//!
//! [`ModelServer`] speaks streamed OpenAI chat completions on loopback and keeps each request.

#![allow(clippy::expect_used, reason = "a test helper fails by panicking")]
#![allow(missing_debug_implementations, clippy::exhaustive_enums, clippy::exhaustive_structs)]

mod git;
mod github;
mod loopback;
mod mcp;
mod postgres;
mod reply;
mod server;
mod telegram;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use git::GitRepository;
pub use github::FakeGitHub;
pub use mcp::{McpHttpServer, mcp_command};
pub use postgres::Postgres;
pub use reply::Reply;
pub use server::ModelServer;
pub use telegram::{BotMessage, FakeTelegram, Fault, parse_telegram_html};

/// A path in the third-party test data, which lies in `$HERMES_TEST_DATA` or else in `shared/`
/// beside the checkout. Only ignored tests may use it.
pub fn shared(path: &str) -> PathBuf {
    let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared");
    let path = std::env::var_os("HERMES_TEST_DATA").map_or_else(beside, PathBuf::from).join(path);
    assert!(path.exists(), "{} is missing; set HERMES_TEST_DATA to the test data", path.display());
    path
}

/// Every file, link and folder under `dir` but for the top-level names in `except`, with its
/// content, for showing that a folder is unchanged. A missing `dir` is empty.
pub fn tree(dir: &Path, except: &[&str]) -> std::collections::BTreeMap<PathBuf, Vec<u8>> {
    let mut found = std::collections::BTreeMap::new();
    for entry in std::fs::read_dir(dir).into_iter().flatten().flatten() {
        let path = entry.path();
        if except.iter().any(|name| entry.file_name() == *name) {
            continue;
        }
        let content = match path.read_link() {
            Ok(target) => target.into_os_string().into_encoded_bytes(),
            Err(_) if path.is_dir() => {
                found.extend(tree(&path, &[]));
                Vec::new()
            }
            Err(_) => std::fs::read(&path).expect("a readable file"),
        };
        found.insert(path, content);
    }
    found
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
