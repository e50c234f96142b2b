//! Rules about a list of messages.

use hermes_types::{Message, Part, Role, Text, ToolCall, ToolResult};

use crate::AgentError;

/// How a summary begins. The original writes and recognises the same mark.
pub(crate) const SUMMARY_MARK: &str = "[CONTEXT COMPACTION — REFERENCE ONLY]";
const OLD_SUMMARY_MARK: &str = "[CONTEXT SUMMARY]:";

/// The most text that one message from a user may hold.
const MAX_INPUT_BYTES: usize = 8 << 20;

pub(crate) const NOT_STARTED: &str =
    "The call was not started, because the turn was interrupted. It had no effect.";
pub(crate) const OUTCOME_UNKNOWN: &str = "outcome unknown: the turn was interrupted while this call was running, so it may or may not have taken effect. Check, or ask the user, before you repeat it.";

/// Refuses what cannot be the user's side of a turn.
pub(crate) fn check_input(message: &Message) -> Result<(), AgentError> {
    let plain = message.parts.iter().all(|part| matches!(part, Part::Text(_) | Part::Image(_)));
    if message.role != Role::User || !plain {
        return Err(AgentError::invalid(
            "a turn starts with a user's message of text and images; use `Message::user`",
        ));
    }
    let text = message.text();
    if text.len() > MAX_INPUT_BYTES {
        return Err(AgentError::invalid(
            "the message is over the limit of 8 MiB; put it in a file that the agent can read",
        ));
    }
    if text.trim().is_empty() && !has_image(message) {
        return Err(AgentError::invalid("the message is empty"));
    }
    Ok(())
}

fn has_image(message: &Message) -> bool {
    message.parts.iter().any(|part| matches!(part, Part::Image(_)))
}

/// A message from the agent itself, which the model reads and the user does not see.
pub(crate) fn note(role: Role, text: impl Into<String>) -> Message {
    Message::new(role, vec![Text::injected(text).into()])
}

pub(crate) fn is_summary(message: &Message) -> bool {
    let text = message.text();
    text.starts_with(SUMMARY_MARK) || text.starts_with(OLD_SUMMARY_MARK)
}

/// Whether a person wrote it, and not the agent in the user's role.
pub(crate) fn is_from_user(message: &Message) -> bool {
    message.role == Role::User
        && (has_image(message) || !message.own_text().is_empty())
        && !is_summary(message)
}

/// `messages` with exactly one result right after each call, or `None` if that holds already.
///
/// `waiting` names the calls of the last reply that are known not to have started. Any other call
/// without a result may have run.
pub(crate) fn mend(messages: &[Message], waiting: &[String]) -> Option<Vec<Message>> {
    let steps: Vec<_> = messages.chunk_by(|_, next| next.role == Role::Tool).collect();
    let is_whole = |step: &&[Message]| {
        let results = step.iter().filter_map(Message::tool_result).map(|result| &result.call_id);
        step[0].tool_calls().map(|call| &call.id).eq(results)
    };
    if steps.iter().all(is_whole) {
        return None;
    }
    let mut mended = Vec::new();
    for (index, step) in steps.iter().enumerate() {
        if step[0].role == Role::Tool {
            continue;
        }
        mended.push(step[0].clone());
        let mut results: Vec<_> = step[1..].iter().collect();
        let answers = |message: &Message, call: &ToolCall| {
            message.tool_result().is_some_and(|result| result.call_id == call.id)
        };
        for call in step[0].tool_calls() {
            mended.push(match results.iter().position(|message| answers(message, call)) {
                Some(found) => results.remove(found).clone(),
                None if index + 1 == steps.len() && waiting.contains(&call.id) => {
                    Message::tool(ToolResult::error(call, NOT_STARTED))
                }
                None => Message::tool(ToolResult::error(call, OUTCOME_UNKNOWN)),
            });
        }
    }
    Some(mended)
}
