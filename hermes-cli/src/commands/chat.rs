//! `hermes chat`

use crate::chat::RunArgs;
use crate::chat::oneshot::{self, Detail};
use crate::context::Context;
use crate::failure::{Failure, Outcome};

#[derive(clap::Args, Default)]
pub(crate) struct Args {
    /// Run one turn with this message, and exit
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    query: Option<String>,
    /// With -q: leave tool calls and notices off stderr
    #[arg(short = 'Q', long)]
    quiet: bool,
    #[command(flatten)]
    pub run: RunArgs,
}

pub(crate) async fn run(args: Args, context: &Context) -> Outcome {
    let detail = if args.quiet { Detail::Quiet } else { Detail::Full };
    match args.query {
        Some(query) => oneshot::run(&query, args.run, detail, context).await,
        None if args.run.json || args.run.usage_file.is_some() => {
            Err(Failure::usage("--json and --usage-file need a single turn: add -z PROMPT"))
        }
        None => crate::chat::repl::run(args.run, context).await,
    }
}
