//! `hermes sessions export`

use std::fs::OpenOptions;
use std::io::Write;
use std::path::PathBuf;

use hermes_core::memory::{SessionInfo, SessionStore, StoredMessage};
use hermes_core::types::Scope;
use hermes_files::FileError;
use serde_json::{Value, json};

use super::{Filter, counted, find, record, seconds};
use crate::failure::{Failure, Outcome};
use crate::output;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A new file to write. The default, or -, is standard output
    file: Option<PathBuf>,
    /// The format. JSON Lines has one session on each line
    #[arg(long, value_enum, default_value = "jsonl")]
    format: Format,
    /// Only this session: its id, the start of its id, or its title
    #[arg(long, value_name = "SESSION")]
    session_id: Option<String>,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Jsonl,
    Md,
    Html,
}

const HTML_HEAD: &str = "<!doctype html>\n<meta charset=\"utf-8\">\n<title>Hermes sessions</title>\n\
    <style>body{font-family:sans-serif;max-width:50em;margin:auto}pre{white-space:pre-wrap}</style>\n";

pub(super) async fn run(args: Args, store: &dyn SessionStore) -> Outcome {
    let sessions = match &args.session_id {
        Some(reference) => vec![find(store, reference).await?],
        None => store.list(&args.filter.scope(), &args.filter.query()).await?,
    };
    let path = args.file.filter(|path| path.as_os_str() != "-");
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut file = match &path {
        Some(path) if path.exists() => {
            return Err(Failure::new(format!("{} exists; name a new file", path.display())));
        }
        Some(path) => {
            let file = options.write(true).create_new(true).open(path);
            Some((file.map_err(|error| FileError::io("create", path, error))?, path))
        }
        None => None,
    };
    let mut write = |text: &str| match &mut file {
        Some((file, path)) => {
            file.write_all(text.as_bytes()).map_err(|e| FileError::io("write", path, e))
        }
        None => {
            output::raw(&output::clean(text));
            Ok(())
        }
    };
    if args.format == Format::Html {
        write(HTML_HEAD)?;
    }
    for session in sessions.iter().rev() {
        let messages = store.transcript(&Scope::Shared, &session.id).await?;
        write(&render(args.format, session, &messages))?;
    }
    if let Some(path) = &path {
        output::note(format_args!("Wrote {} to {}.", counted(&sessions), path.display()));
    }
    Ok(())
}

fn render(format: Format, session: &SessionInfo, messages: &[StoredMessage]) -> String {
    if format == Format::Jsonl {
        let mut record = record(session);
        record["messages"] = messages.iter().map(message).collect();
        return output::escape_controls(&record.to_string()) + "\n";
    }
    let escape = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let section = |level: usize, heading: &str, body: &str| match format {
        Format::Html => {
            format!("<h{level}>{}</h{level}>\n<pre>{}</pre>\n", escape(heading), escape(body))
        }
        _ => format!("{} {heading}\n\n{}\n\n", "#".repeat(level), body.trim()),
    };
    let about = format!("{}, {}, {}", session.id, session.source, output::time(session.started_at));
    let mut text = section(1, session.title.as_deref().unwrap_or(session.id.as_str()), &about);
    for StoredMessage { message, .. } in messages {
        let calls =
            message.tool_calls().map(|call| format!("\n\n    {} {}", call.name, call.arguments));
        let body = message.own_text().into_owned() + &calls.collect::<String>();
        text += &section(2, message.author.as_deref().unwrap_or(message.role.as_str()), &body);
    }
    text
}

/// The original's fields, and `parts`, which holds all of the message.
fn message(stored: &StoredMessage) -> Value {
    let message = &stored.message;
    let calls = message.tool_calls().map(|call| {
        let function = json!({"name": call.name, "arguments": call.arguments});
        json!({"id": call.id, "type": "function", "function": function})
    });
    json!({
        "id": stored.id,
        "role": message.role,
        "author": message.author,
        "timestamp": seconds(stored.timestamp),
        "content": message.own_text(),
        "tool_calls": Some(calls.collect::<Vec<_>>()).filter(|calls| !calls.is_empty()),
        "tool_call_id": message.tool_result().map(|result| &result.call_id),
        "tool_name": message.tool_result().map(|result| &result.name),
        "parts": message.parts,
    })
}
