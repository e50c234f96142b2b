//! The `hermes` command. It parses arguments, calls `hermes-home` and prints.
#![allow(dead_code, reason = "not every command has landed")]

mod commands;
mod context;
mod failure;
mod output;

use std::process::ExitCode;

use clap::Parser;

use crate::commands::Command;
use crate::context::Context;
use crate::failure::Outcome;

/// An agent that remembers and learns
#[derive(Parser)]
#[command(name = "hermes", version)]
struct Cli {
    /// Use this profile
    #[arg(short, long, global = true, value_name = "NAME")]
    profile: Option<String>,
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let context = Context::new(cli.profile);
    let outcome = run(cli.command, &context);
    context.show_warnings();
    let Err(failure) = outcome else { return ExitCode::SUCCESS };
    if !failure.message.is_empty() {
        output::note(format_args!("error: {}", failure.message));
    }
    ExitCode::from(failure.exit as u8)
}

fn run(command: Command, context: &Context) -> Outcome {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    runtime.block_on(command.run(context))
}
