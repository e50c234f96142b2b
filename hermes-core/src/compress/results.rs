//! Cutting a long tool result to its two ends, and the tool that reads the rest.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use hermes_types::text::{estimate_tokens, head_and_tail};
use hermes_types::{Tool, ToolContext, ToolError, ToolPolicy, ToolResult, tool_fn};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::toolbox::Toolbox;
use crate::turn::TurnContext;

pub(crate) const TOOL: &str = "read_tool_result";

/// How much of one result is stored. Of a longer one, the two ends are.
const MAX_STORED_BYTES: usize = 4 << 20;
/// Room for the words that stand in for what was cut.
const MARK_TOKENS: usize = 50;

/// How many bytes of `text` make about `max_tokens`.
pub(super) fn bytes_within(text: &str, max_tokens: usize) -> usize {
    let tokens = estimate_tokens(text);
    if tokens <= max_tokens {
        text.len()
    } else {
        (text.len() as f64 * max_tokens as f64 / tokens as f64) as usize
    }
}

/// `text`, or its two ends if it has more than about `max_tokens`.
pub(super) fn clip(text: &str, max_tokens: usize) -> Cow<'_, str> {
    match head_and_tail(text, bytes_within(text, max_tokens)) {
        Some((head, tail)) => format!("{head}\n[…]\n{tail}").into(),
        None => text.into(),
    }
}

/// Shortens what the model reads of `result` to about `max_tokens`, and keeps the whole in `uncut`.
pub(crate) fn cut(result: &mut ToolResult, max_tokens: usize, tools: &Toolbox) {
    if let Some((head, tail)) = head_and_tail(&result.content, MAX_STORED_BYTES) {
        result.content = format!("{head}\n[… the middle was too long to keep …]\n{tail}");
    }
    let whole = &result.content;
    if estimate_tokens(whole) <= max_tokens {
        return;
    }
    let Some((head, tail)) =
        head_and_tail(whole, bytes_within(whole, max_tokens.saturating_sub(MARK_TOKENS)))
    else {
        return;
    };
    let left_out = whole.len() - head.len() - tail.len();
    let how = match tools.get(TOOL) {
        Some(_) => format!(
            r#"; read them with {TOOL} {{"id":"{}","offset":{}}}"#,
            result.call_id,
            head.len()
        ),
        None => String::new(),
    };
    let short = format!("{head}\n[… {left_out} bytes left out{how} …]\n{tail}");
    result.uncut = Some(std::mem::replace(&mut result.content, short));
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    id: String,
    offset: Option<usize>,
}

pub(crate) fn tool() -> Arc<dyn Tool> {
    let tool = tool_fn(TOOL, "Read the part of an earlier tool result that was left out.", read);
    Arc::new(tool.with_policy(ToolPolicy::default().with_read_only()))
}

async fn read(
    Arguments { id, offset }: Arguments,
    context: ToolContext,
) -> Result<String, ToolError> {
    let turn = TurnContext::of(&context)?;
    let transcript = turn
        .session
        .store
        .transcript(&context.scope(), context.session())
        .await
        .map_err(ToolError::failed)?;
    let found = transcript
        .iter()
        .rev()
        .find(|stored| stored.message.tool_result().is_some_and(|result| result.call_id == id));
    let found = found.ok_or_else(|| {
        ToolError::invalid_arguments(
            "No result has that id. Use the id from the note that marks what was left out.",
        )
    })?;
    let whole = found.message.own_text();
    let start = whole.floor_char_boundary(offset.unwrap_or(0));
    let rest = &whole[start..];

    // The page must fit as it is, or it would be cut in its turn.
    let max_tokens = turn.result_tokens.load(Ordering::Relaxed).saturating_sub(MARK_TOKENS);
    let mut page = &rest[..rest.floor_char_boundary(max_tokens * 4)];
    while estimate_tokens(page) > max_tokens {
        page = &page[..page.floor_char_boundary(bytes_within(page, max_tokens))];
    }
    let end = start + page.len();
    let next = if end < whole.len() {
        format!("the next offset is {end}")
    } else {
        "that is the end".into()
    };
    Ok(format!("{page}\n[Bytes {start} to {end} of {}; {next}.]", whole.len()))
}
