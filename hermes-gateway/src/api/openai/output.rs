//! A response as it grows, and the events that tell a client of each step.

use axum::response::sse;
use hermes_core::types::Usage;
use hermes_core::{Outcome, TurnEnd};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::answer::Piece;
use crate::api::error::ApiError;
use crate::api::records;
use crate::api::reply::EventData;
use crate::api::run::Kind;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(in crate::api) struct Response {
    pub(super) id: String,
    /// Always `response`.
    object: String,
    created_at: u64,
    model: String,
    status: ResponseStatus,
    /// This turn's items alone. The agent has already run the function calls among them.
    output: Vec<Item>,
    usage: Option<ResponseUsage>,
    error: Option<ResponseError>,
    incomplete_details: Option<Incomplete>,
    pub(super) instructions: Option<String>,
    pub(super) previous_response_id: Option<String>,
    pub(super) metadata: Map<String, Value>,
    parallel_tool_calls: bool,
    tool_choice: String,
    tools: Vec<Value>,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum ResponseStatus {
    InProgress,
    Completed,
    Incomplete,
    Failed,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item {
    Message {
        id: String,
        status: ResponseStatus,
        role: String,
        content: Vec<OutputText>,
    },
    FunctionCall {
        id: String,
        status: ResponseStatus,
        call_id: String,
        name: String,
        arguments: String,
    },
    FunctionCallOutput {
        id: String,
        status: ResponseStatus,
        call_id: String,
        output: String,
    },
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct OutputText {
    /// Always `output_text`.
    r#type: String,
    text: String,
    annotations: Vec<Value>,
}

impl OutputText {
    fn new(text: &str) -> Self {
        Self { r#type: "output_text".into(), text: text.into(), annotations: Vec::new() }
    }
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct ResponseUsage {
    input_tokens: u64,
    input_tokens_details: InputTokens,
    output_tokens: u64,
    output_tokens_details: OutputTokens,
    total_tokens: u64,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct InputTokens {
    cached_tokens: u64,
    cache_write_tokens: u64,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct OutputTokens {
    reasoning_tokens: u64,
}

impl From<Usage> for ResponseUsage {
    fn from(usage: Usage) -> Self {
        let Usage { input_tokens, output_tokens, cache_write_tokens, reasoning_tokens, .. } = usage;
        Self {
            input_tokens,
            input_tokens_details: InputTokens {
                cached_tokens: usage.cache_read_tokens,
                cache_write_tokens,
            },
            output_tokens,
            output_tokens_details: OutputTokens { reasoning_tokens },
            total_tokens: usage.total_tokens(),
        }
    }
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct ResponseError {
    code: String,
    message: String,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct Incomplete {
    /// `content_filter`, or `max_output_tokens` for any limit.
    reason: String,
}

/// One of OpenAI's `response.*` events, with the fields of its type.
#[derive(Serialize, JsonSchema)]
pub(in crate::api) struct ResponseEvent {
    r#type: &'static str,
    sequence_number: u64,
    #[serde(flatten)]
    fields: Map<String, Value>,
}

impl EventData for ResponseEvent {
    fn head(&self, _: &Value) -> sse::Event {
        sse::Event::default().event(self.r#type)
    }
}

pub(super) struct Writer {
    pub(super) response: Response,
    /// The text of the message that is being written, which is not in the output yet.
    open: Option<String>,
    events: Vec<ResponseEvent>,
    count: u64,
}

impl Writer {
    pub(super) fn new(id: String, model: String) -> Self {
        let response = Response {
            id,
            object: "response".into(),
            created_at: records::now() as u64,
            model,
            status: ResponseStatus::InProgress,
            output: Vec::new(),
            usage: None,
            error: None,
            incomplete_details: None,
            instructions: None,
            previous_response_id: None,
            metadata: Map::new(),
            parallel_tool_calls: true,
            tool_choice: "auto".into(),
            tools: Vec::new(),
        };
        Self { response, open: None, events: Vec::new(), count: 0 }
    }

    /// The events since the last call.
    pub(super) fn take_events(&mut self) -> Vec<ResponseEvent> {
        std::mem::take(&mut self.events)
    }

    fn emit(&mut self, r#type: &'static str, fields: Value) {
        let Value::Object(fields) = fields else { return };
        self.events.push(ResponseEvent { r#type, sequence_number: self.count, fields });
        self.count += 1;
    }

    /// Tells the client where the response stands.
    pub(super) fn announce(&mut self) {
        let names: &[_] = match self.response.status {
            ResponseStatus::InProgress => &["response.created", "response.in_progress"],
            ResponseStatus::Completed => &["response.completed"],
            ResponseStatus::Incomplete => &["response.incomplete"],
            ResponseStatus::Failed => &["response.failed"],
        };
        for name in names {
            self.emit(name, json!({"response": self.response}));
        }
    }

    /// The id of the next item.
    fn item_id(&self, prefix: &str) -> String {
        let id = self.response.id.trim_start_matches("resp_");
        format!("{prefix}_{id}_{}", self.response.output.len())
    }

    fn emit_item(&mut self, r#type: &'static str, item: &Item) {
        self.emit(r#type, json!({"output_index": self.response.output.len(), "item": item}));
    }

    fn emit_text(&mut self, r#type: &'static str, mut fields: Value) {
        fields["item_id"] = self.item_id("msg").into();
        fields["output_index"] = self.response.output.len().into();
        fields["content_index"] = 0.into();
        self.emit(r#type, fields);
    }

    fn finish_item(&mut self, item: Item) {
        self.emit_item("response.output_item.done", &item);
        self.response.output.push(item);
    }

    fn message(&self, status: ResponseStatus, content: Vec<OutputText>) -> Item {
        Item::Message { id: self.item_id("msg"), status, role: "assistant".into(), content }
    }

    fn close_message(&mut self, status: ResponseStatus) {
        let Some(text) = self.open.take() else { return };
        let part = OutputText::new(&text);
        self.emit_text("response.output_text.done", json!({"text": text, "logprobs": []}));
        self.emit_text("response.content_part.done", json!({"part": part}));
        self.finish_item(self.message(status, vec![part]));
    }

    pub(super) fn write(&mut self, piece: Piece) {
        let status = ResponseStatus::Completed;
        let item = match piece {
            Piece::Text(delta) => {
                if self.open.is_none() {
                    let empty = self.message(ResponseStatus::InProgress, Vec::new());
                    self.emit_item("response.output_item.added", &empty);
                    self.emit_text(
                        "response.content_part.added",
                        json!({"part": OutputText::new("")}),
                    );
                }
                self.open.get_or_insert_default().push_str(&delta);
                return self.emit_text(
                    "response.output_text.delta",
                    json!({"delta": delta, "logprobs": []}),
                );
            }
            Piece::Break => return self.close_message(status),
            Piece::Event(Kind::ToolStarted { call_id, tool: name, arguments, .. }) => {
                Item::FunctionCall { id: self.item_id("fc"), status, call_id, name, arguments }
            }
            Piece::Event(Kind::ToolCompleted { call_id, output, .. }) => {
                Item::FunctionCallOutput { id: self.item_id("fco"), status, call_id, output }
            }
            Piece::Event(_) => return,
            Piece::End(Ok(outcome)) => return self.finish(&outcome),
            Piece::End(Err(error)) => return self.fail(error),
        };
        self.emit_item("response.output_item.added", &item);
        self.finish_item(item);
    }

    fn finish(&mut self, outcome: &Outcome) {
        let reason = match outcome.end {
            TurnEnd::Complete => None,
            TurnEnd::Refused => Some("content_filter"),
            _ => Some("max_output_tokens"),
        };
        let status = reason.map_or(ResponseStatus::Completed, |_| ResponseStatus::Incomplete);
        self.close_message(status);
        self.response.status = status;
        self.response.incomplete_details =
            reason.map(|reason| Incomplete { reason: reason.into() });
        self.response.usage = Some(outcome.usage.into());
    }

    pub(super) fn fail(&mut self, error: ApiError) {
        self.close_message(ResponseStatus::Incomplete);
        self.response.status = ResponseStatus::Failed;
        self.response.error =
            Some(ResponseError { code: "server_error".into(), message: error.detail.message });
    }
}
