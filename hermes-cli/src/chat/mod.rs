//! Conversations: one turn for a script, or a chat at the terminal.

mod args;
mod asking;
mod editor;
mod launch;
mod live;
pub(crate) mod oneshot;
mod parts;
mod piped;
pub(crate) mod repl;
mod screen;
mod signals;
mod slash;
mod view;

use hermes_core::types::ToolCall;
use hermes_core::{Agent, Session};
use serde_json::Value;

pub(crate) use self::args::RunArgs;
pub(crate) use self::signals::Signals;
#[cfg(feature = "full")]
pub(crate) use self::signals::stop_signal;
use crate::failure::Outcome;
use crate::output;

/// Lets background learning finish, and ends the session. A signal stops the wait.
async fn close(agent: &Agent, session: &Session, reason: &str, signals: &mut Signals) -> Outcome {
    let closing = async {
        agent.settle().await;
        let ended = session.end(reason).await;
        agent.settle().await;
        if let Err(error) = agent.close_env().await {
            output::warn(format!("the environment did not close cleanly: {error}"));
        }
        Ok(ended?)
    };
    tokio::select! {
        closed = closing => closed,
        _ = signals.next() => Ok(()),
    }
}

/// A tool call in one line: its name, and the arguments that say what it acts on.
fn describe(call: &ToolCall) -> String {
    const TELLING: &[&str] =
        &["action", "command", "pattern", "path", "query", "name", "urls", "goal", "question"];
    let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let mut shown: Vec<_> =
        TELLING.iter().filter_map(|name| arguments.get(name)).map(text).collect();
    if shown.is_empty() {
        shown.extend(arguments.as_object().and_then(|all| all.values().next()).map(text));
    }
    output::one_line(&hermes_screen::mask_secrets(&format!("{} {}", call.name, shown.join(" "))))
}
