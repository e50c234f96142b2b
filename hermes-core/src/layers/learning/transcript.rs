//! A turn as text for its review.

use hermes_screen::mask_secrets;
use hermes_types::text::head_and_tail;
use hermes_types::{Message, Role};

use super::FLAG;
use super::triggers::{Observed, Trigger};
use crate::TurnEnd;
use crate::layer::TurnReport;
use crate::session::history::is_from_user;

const MAX_TEXT: usize = 2000;
const MAX_TOOL_TEXT: usize = 800;

/// The turn, after the one before it if that is what the user corrected. Recalled text is left
/// out, so that a guest's review cannot pass on what was only recalled for them.
pub(super) fn of(report: &TurnReport<'_>, observed: &Observed) -> String {
    let mut earlier: &[Message] = &[];
    if observed.triggers.contains(&Trigger::Correction) {
        let before = &report.context[..report.context.len().saturating_sub(report.messages.len())];
        earlier = &before[before.iter().rposition(is_from_user).unwrap_or(0)..];
    }
    let mut lines = Vec::new();
    for message in earlier.iter().chain(report.messages) {
        let text = message.own_text();
        match message.tool_result() {
            Some(result) if result.name == FLAG => {}
            Some(result) => {
                let label = if result.is_error { "FAILED" } else { "Result" };
                lines.push(format!("{label}: {}", shorten(&result.content, MAX_TOOL_TEXT)));
            }
            None if text.trim().is_empty() => {}
            None => {
                let label = if message.role == Role::User { "User" } else { "Agent" };
                lines.push(format!("{label}: {}", shorten(&text, MAX_TEXT)));
            }
        }
        for call in message.tool_calls().filter(|call| call.name != FLAG) {
            lines.push(format!("Call: {} {}", call.name, shorten(&call.arguments, MAX_TOOL_TEXT)));
        }
    }
    if report.outcome.end != TurnEnd::Complete {
        lines.push(format!("The task was not finished: {}.", report.outcome.end));
    }
    lines.join("\n")
}

/// The two ends of `text`, with its secrets masked.
pub(super) fn shorten(text: &str, max_bytes: usize) -> String {
    let text = mask_secrets(text.trim());
    match head_and_tail(&text, max_bytes) {
        Some((head, tail)) => format!("{head} […] {tail}"),
        None => text.into_owned(),
    }
}
