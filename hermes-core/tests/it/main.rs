//! The agent, through its public API.

#![cfg(feature = "testing")]
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod budget;
mod compression;
mod context_files;
mod control;
mod delegation;
mod env;
mod external_memory;
mod factory;
#[cfg(feature = "local")]
mod file_tools;
mod hooks;
mod invariants;
mod notes;
mod prompt;
mod recall;
mod recovery;
#[cfg(all(feature = "folder", feature = "notes"))]
mod skills;
mod spans;
mod support;
mod tool_calls;
mod turns;
mod typed;
mod vision;
