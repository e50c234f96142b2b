//! `hermes send`

use std::io::{IsTerminal, Read};
use std::path::PathBuf;

use crate::context::Context;
use crate::failure::{Failure, Outcome};

const MAX_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A platform, for its home chat, or `PLATFORM:CHAT_ID[:THREAD_ID]`
    #[arg(short, long, alias = "target", default_value = "telegram")]
    to: String,
    /// The text, in Markdown. Without it and --file, stdin is read
    message: Option<String>,
    /// Send the text of this file
    #[arg(short, long, conflicts_with = "message")]
    file: Option<PathBuf>,
}

pub(crate) async fn run(args: Args, context: &Context) -> Outcome {
    let text = match (args.message, args.file) {
        (Some(text), _) => text,
        (None, Some(file)) if file.as_os_str() != "-" => {
            hermes_files::read_text(file, MAX_BYTES)?.into_string()
        }
        _ if std::io::stdin().is_terminal() => {
            return Err(Failure::usage("give a message, or pipe one in"));
        }
        _ => {
            let mut bytes = Vec::new();
            if std::io::stdin().take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
                return Err(Failure::usage("a message may have at most 1 MiB"));
            }
            hermes_files::decode(&bytes).into_string()
        }
    };
    let gateway = context.home()?.gateway().await?;
    Ok(gateway.send(&gateway.find_chat(&args.to).await?, &text).await?)
}
