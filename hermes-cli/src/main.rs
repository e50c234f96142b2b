//! The `hermes` command. It parses arguments, calls `hermes-home` and prints.

mod chat;
mod commands;
mod context;
mod failure;
mod logging;
mod output;
mod render;
mod unported;

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use tokio::runtime::Builder;

use crate::chat::RunArgs;
use crate::chat::oneshot::{self, Detail};
use crate::commands::Command;
use crate::context::Context;
use crate::failure::{Failure, Outcome};

/// An agent that remembers and learns. With no command, it starts a chat.
#[derive(Parser)]
#[command(name = "hermes", version, after_help = EXIT_CODES)]
struct Cli {
    /// Run one turn and print only the answer. Piped input is added to the prompt
    #[arg(short = 'z', long, value_name = "PROMPT", allow_hyphen_values = true)]
    oneshot: Option<String>,
    /// Use this profile
    #[arg(short, long, global = true, value_name = "NAME")]
    profile: Option<String>,
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    run: RunArgs,
}

const EXIT_CODES: &str =
    "Exit codes: 0 done, 1 failed, 2 bad arguments, 3 the turn ended at a limit, 130 interrupted.";

fn main() -> ExitCode {
    let outcome = match Cli::try_parse() {
        Ok(cli) => run(cli),
        Err(error) => {
            Err(Failure::usage(unported::explain(&error).unwrap_or_else(|| error.exit())))
        }
    };
    let Err(failure) = outcome else { return ExitCode::SUCCESS };
    failure.report();
    ExitCode::from(failure.exit as u8)
}

fn run(mut cli: Cli) -> Outcome {
    let context = Context::new(cli.profile.take());
    // One turn does one thing at a time, and waking other threads would be much of its cost.
    let runtime = match cli.oneshot {
        Some(_) => Builder::new_current_thread().enable_all().build()?,
        None => {
            limit_memory_kept_by_malloc();
            Builder::new_multi_thread().worker_threads(2).enable_all().build()?
        }
    };
    let outcome = runtime.block_on(dispatch(cli, &context));
    context.show_warnings();
    // Drops the remaining tasks, and with them their child processes.
    runtime.shutdown_timeout(Duration::from_secs(2));
    outcome
}

/// By default glibc keeps freed blocks in up to eight heaps a core, which is most of a gateway's memory.
fn limit_memory_kept_by_malloc() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[allow(unsafe_code)]
    // SAFETY: they only set numbers, and no other thread is running yet.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_ARENA_MAX, 2);
    }
}

async fn dispatch(cli: Cli, context: &Context) -> Outcome {
    match (cli.oneshot, cli.command) {
        (Some(prompt), None) => oneshot::run(&prompt, cli.run, Detail::Bare, context).await,
        (Some(_), Some(_)) => {
            Err(Failure::usage("-z takes no command; put the whole prompt in quotes"))
        }
        (None, command) => match command.unwrap_or_else(|| Command::Chat(Default::default())) {
            Command::Chat(mut args) => {
                args.run = args.run.over(cli.run);
                Command::Chat(args).run(context).await
            }
            command if cli.run == RunArgs::default() => command.run(context).await,
            _ => Err(Failure::usage(
                "only -p may stand before this command; put its own flags after it",
            )),
        },
    }
}
