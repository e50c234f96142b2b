//! `/v1/chat/completions`.

use std::collections::HashMap;

use axum::response::sse;
use futures::{StreamExt, stream};
use hermes_core::TurnEnd;
use hermes_core::types::Usage;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::answer::{Answer, Piece};
use super::input::{AnswerFormat, Conversation, InputMessage, refuse_forced_tool};
use crate::api::call::{Call, Json, within};
use crate::api::error::{ApiError, ErrorDetail};
use crate::api::reply::{EventData, Events, OfRun, SESSION_ID, Streamable};
use crate::api::run::{self, Client, Kind, Place, Running};
use crate::api::{Result, records};

/// OpenAI's other fields, such as `tools` and `temperature`, are accepted and have no effect.
#[derive(Deserialize, JsonSchema)]
#[schemars(example = serde_json::json!({"messages": [{"role": "user", "content": "Hello"}]}))]
pub(in crate::api) struct CompletionRequest {
    /// Given back in the answer. The agent's own model is used.
    model: Option<String>,
    /// The conversation, which ends with the user's message. A stored session takes only that one.
    #[schemars(length(min = 1))]
    messages: Vec<InputMessage>,
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,
    #[schemars(range(min = 1, max = 1))]
    n: Option<u32>,
    response_format: Option<AnswerFormat>,
    /// `auto` or `none`.
    tool_choice: Option<Value>,
}

#[derive(Deserialize, JsonSchema)]
struct StreamOptions {
    /// Moves the usage from the last chunk of the answer to one more, which has no choices.
    include_usage: Option<bool>,
    #[serde(flatten)]
    _other: serde_json::Map<String, Value>,
}

#[derive(Clone, Serialize, JsonSchema)]
struct Head {
    id: String,
    object: &'static str,
    created: u64,
    model: String,
}

#[derive(Serialize, JsonSchema)]
pub(in crate::api) struct Completion {
    #[serde(flatten)]
    head: Head,
    choices: [CompletionChoice; 1],
    usage: CompletionUsage,
}

#[derive(Serialize, JsonSchema)]
struct CompletionChoice {
    index: u32,
    message: CompletionText,
    /// `stop`, `content_filter`, or `length` if any limit ended the turn.
    finish_reason: &'static str,
}

#[derive(Default, Serialize, JsonSchema)]
struct CompletionText {
    #[serde(skip_serializing_if = "Option::is_none")]
    role: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<String>,
}

impl CompletionText {
    fn opening(content: String) -> Self {
        Self { role: Some("assistant"), content: Some(content), reasoning_content: None }
    }
}

/// What all the model calls of the turn used.
#[derive(Serialize, JsonSchema)]
struct CompletionUsage {
    prompt_tokens: u64,
    completion_tokens: u64,
    total_tokens: u64,
}

impl From<Usage> for CompletionUsage {
    fn from(usage: Usage) -> Self {
        let (prompt_tokens, completion_tokens) = (usage.input_tokens, usage.output_tokens);
        Self { prompt_tokens, completion_tokens, total_tokens: usage.total_tokens() }
    }
}

fn finish_reason(end: TurnEnd) -> &'static str {
    match end {
        TurnEnd::Complete => "stop",
        TurnEnd::Refused => "content_filter",
        _ => "length",
    }
}

#[derive(Serialize, JsonSchema)]
pub(in crate::api) struct Chunk {
    #[serde(flatten)]
    head: Head,
    choices: Vec<ChunkChoice>,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<CompletionUsage>,
    /// Why the turn failed. The finish reason is then `error`.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<ErrorDetail>,
    #[serde(flatten)]
    progress: Option<ToolProgress>,
}

#[derive(Serialize, JsonSchema)]
struct ChunkChoice {
    index: u32,
    delta: CompletionText,
    finish_reason: Option<&'static str>,
}

/// In an event named `hermes.tool.progress`, which to other clients is a chunk with no text.
#[derive(Serialize, JsonSchema)]
struct ToolProgress {
    tool: String,
    label: String,
    #[serde(rename = "toolCallId")]
    call_id: String,
    /// `running` or `completed`.
    status: &'static str,
}

impl EventData for Chunk {
    const END: Option<&'static str> = Some("[DONE]");

    fn head(&self, _: &Value) -> sse::Event {
        let event = sse::Event::default();
        if self.progress.is_some() { event.event("hermes.tool.progress") } else { event }
    }
}

pub(in crate::api) async fn create(
    call: Call,
    Json(request): Json<CompletionRequest>,
) -> Result<OfRun<Streamable<Completion, Chunk>>> {
    within("n", request.n, 1, 1..=1)
        .map_err(|_| ApiError::field("n", "a turn has one answer; use 1"))?;
    refuse_forced_tool(request.tool_choice.as_ref())?;
    let mut conversation = Conversation::default();
    conversation.read("messages", request.messages)?;
    let mut plan = conversation.plan("messages")?;
    if let Some(format) = request.response_format {
        format.ask_for(&mut plan.message);
    }
    if let Some(id) = call.header(SESSION_ID)?.filter(|id| !id.is_empty()) {
        plan.place = Place::Named(run::chosen_id("X-Hermes-Session-Id", id)?);
    }
    let running = run::start(&call, plan, Client::Waits).await?;
    let head = Head {
        id: running.id.replacen("run_", "chatcmpl-", 1),
        object: "chat.completion",
        created: records::now() as u64,
        model: request.model.unwrap_or_else(|| call.state.model_name.clone()),
    };
    let usage_apart =
        request.stream_options.and_then(|options| options.include_usage) == Some(true);
    let reply = async move |running: Running| {
        if request.stream == Some(true) {
            return Ok(Streamable::Streamed(chunks(running, head, usage_apart)));
        }
        let outcome = running.outcome().await?;
        let message = CompletionText::opening(outcome.text);
        let choice =
            CompletionChoice { index: 0, message, finish_reason: finish_reason(outcome.end) };
        Ok(Streamable::Whole(Completion { head, choices: [choice], usage: outcome.usage.into() }))
    };
    Ok(running.reply(reply).await)
}

fn chunks(running: Running, head: Head, usage_apart: bool) -> Events<Chunk> {
    let head = Head { object: "chat.completion.chunk", ..head };
    let mut writer = Writer { head, usage_apart, gap: "", labels: HashMap::new() };
    let first = writer.chunk(CompletionText::opening(String::new()), None);
    let pieces = stream::unfold(Answer::new(running, true), async |mut answer| {
        Some((answer.next().await?, answer))
    });
    Events::new(
        stream::iter([first])
            .chain(pieces.flat_map(move |piece| stream::iter(writer.write(piece)))),
    )
}

struct Writer {
    head: Head,
    usage_apart: bool,
    /// What goes before the next text.
    gap: &'static str,
    /// The label of each call that runs.
    labels: HashMap<String, String>,
}

impl Writer {
    fn chunk(&self, delta: CompletionText, finish_reason: Option<&'static str>) -> Chunk {
        let choices = vec![ChunkChoice { index: 0, delta, finish_reason }];
        Chunk { head: self.head.clone(), choices, usage: None, error: None, progress: None }
    }

    fn write(&mut self, piece: Piece) -> Vec<Chunk> {
        let mut chunk = self.chunk(CompletionText::default(), None);
        let choice = &mut chunk.choices[0];
        match piece {
            Piece::Text(text) => {
                choice.delta.content = Some(format!("{}{text}", std::mem::take(&mut self.gap)))
            }
            Piece::Break => {
                self.gap = "\n\n";
                return Vec::new();
            }
            Piece::Event(Kind::Reasoning { delta }) => choice.delta.reasoning_content = Some(delta),
            Piece::Event(Kind::ToolStarted { call_id, tool, preview: label, .. }) => {
                self.labels.insert(call_id.clone(), label.clone());
                chunk.progress = Some(ToolProgress { tool, label, call_id, status: "running" });
            }
            Piece::Event(Kind::ToolCompleted { call_id, tool, .. }) => {
                let label = self.labels.remove(&call_id).unwrap_or_default();
                chunk.progress = Some(ToolProgress { tool, label, call_id, status: "completed" });
            }
            Piece::Event(_) => return Vec::new(),
            Piece::End(Err(error)) => {
                (choice.finish_reason, chunk.error) = (Some("error"), Some(error.detail))
            }
            Piece::End(Ok(outcome)) => {
                choice.finish_reason = Some(finish_reason(outcome.end));
                let usage = Some(outcome.usage.into());
                if self.usage_apart {
                    let empty = self.chunk(CompletionText::default(), None);
                    return vec![chunk, Chunk { choices: Vec::new(), usage, ..empty }];
                }
                chunk.usage = usage;
            }
        }
        vec![chunk]
    }
}
