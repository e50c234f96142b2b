//! The main job, on a real model: read a file, save a fact, and know it in a new session.
//!
//! `cargo run --release --example quickstart`
//!
//! It uses the model that your Hermes home or an API key in the environment selects. With neither,
//! it downloads a small model (700 MB) and runs that on this machine. All it writes besides is a
//! temporary folder: your own notes and sessions are not touched.
#![allow(clippy::print_stdout, clippy::print_stderr)]

mod support;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use hermes_core::memory::FileMemory;
use hermes_core::tools::LocalEnv;
use hermes_core::types::BoxError;
use hermes_core::types::text::preview;
use hermes_core::{Agent, Budget, Event, Provider, TurnEnd};

#[tokio::main]
async fn main() -> ExitCode {
    match quickstart().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
