//! Checking a reply's tool calls before it is stored.

use hermes_providers::StopReason;
use hermes_types::text::preview;
use hermes_types::{Message, Part, ToolCall};
use serde_json::Value;

/// How many calls of one reply are run.
const MAX_CALLS: usize = 100;

const CUT_OFF: &str = "The call did not run: your reply was cut off before its arguments ended. Send it again, in smaller pieces if it was long.";

/// A call, with its arguments or with the reason that it cannot run.
pub(super) struct Checked {
    pub(super) call: ToolCall,
    pub(super) arguments: Result<Value, String>,
}

/// Parses each call of `message`, and leaves the message fit to be sent back to any provider:
/// ids that `earlier` does not hold, and arguments that are a JSON object.
pub(super) fn check_calls(
    message: &mut Message,
    stop: &StopReason,
    earlier: &[Message],
) -> Vec<Checked> {
    let count = message.tool_calls().count();
    let mut checked: Vec<Checked> = Vec::with_capacity(count);
    for part in &mut message.parts {
        let Part::ToolCall(call) = part else { continue };
        let taken = earlier.iter().flat_map(Message::tool_calls).any(|other| other.id == call.id)
            || checked.iter().any(|other| other.call.id == call.id);
        if call.id.is_empty() || taken {
            call.id = format!("call_{:016x}", fastrand::u64(..));
        }
        if call.name.trim().is_empty() {
            call.name = "unnamed".into();
        }
        let mut arguments = parse_arguments(&call.arguments);
        if !matches!(&arguments, Ok(Value::Object(fields)) if !fields.is_empty()) {
            call.arguments = "{}".into();
        }
        if *stop == StopReason::Length && checked.len() + 1 == count {
            arguments = Err(CUT_OFF.into());
        } else if checked.len() >= MAX_CALLS {
            arguments =
                Err(format!("The call did not run: one reply may hold {MAX_CALLS} calls at most."));
        }
        checked.push(Checked { call: call.clone(), arguments });
    }
    checked
}

/// Arguments are never repaired: a guess at what the model meant could do something else.
fn parse_arguments(text: &str) -> Result<Value, String> {
    let text = if text.trim().is_empty() { "null" } else { text };
    let fault = match serde_json::from_str(text) {
        Ok(Value::Null) => return Ok(Value::Object(Default::default())),
        Ok(object @ Value::Object(_)) => return Ok(object),
        Ok(_) => "are not a JSON object".into(),
        Err(error) if error.is_eof() => "are not valid JSON, as they were cut off".into(),
        Err(error) => format!("are not valid JSON ({error})"),
    };
    Err(format!(
        "The call did not run: its arguments {fault}. Send it again with a whole JSON object. You sent: {}",
        preview(text, 200)
    ))
}

/// The stored form of a stop reason.
pub(super) fn finish_reason(stop: &StopReason, has_calls: bool) -> &'static str {
    match stop {
        StopReason::Length => "length",
        StopReason::Refused => "content_filter",
        _ if has_calls => "tool_calls",
        _ => "stop",
    }
}
