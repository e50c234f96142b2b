//! One scripted answer, as the bytes that a server sends.

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use futures::stream::{self, StreamExt};
use serde_json::{Value, json};

/// One answer of a [`ModelServer`](crate::ModelServer).
#[derive(Clone, Debug, Default)]
pub struct Reply {
    text: String,
    calls: Vec<(String, String)>,
    usage: Option<(u64, u64)>,
    end: End,
}

#[derive(Clone, Debug, Default)]
enum End {
    #[default]
    Finish,
    BreakOff,
    Stall,
    Status(u16, Value),
}

impl Reply {
    /// Text, streamed a word at a time.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// A tool call.
    pub fn call(name: &str, arguments: Value) -> Self {
        Self::default().and_call(name, arguments)
    }

    /// An HTTP error in OpenAI's shape.
    pub fn error(status: u16, message: &str) -> Self {
        let body = json!({"error": {"message": message, "type": "invalid_request_error"}});
        Self { end: End::Status(status, body), ..Self::default() }
    }

    /// Adds a tool call.
    pub fn and_call(mut self, name: &str, arguments: Value) -> Self {
        self.calls.push((name.into(), arguments.to_string()));
        self
    }

    /// Reports these token counts.
    pub fn with_usage(self, input: u64, output: u64) -> Self {
        Self { usage: Some((input, output)), ..self }
    }

    /// Closes the stream with no finish reason and no end marker.
    pub fn then_break_off(self) -> Self {
        Self { end: End::BreakOff, ..self }
    }

    /// Keeps the stream open and sends nothing more.
    pub fn then_stall(self) -> Self {
        Self { end: End::Stall, ..self }
    }

    pub(crate) fn into_response(self, request_number: usize) -> Response {
        let chunk = |delta: Value, finish: Option<&str>| {
            json!({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}).to_string()
        };
        let mut events: Vec<_> = self
            .text
            .split_inclusive(' ')
            .map(|word| chunk(json!({"content": word}), None))
            .collect();
        for (index, (name, arguments)) in self.calls.iter().enumerate() {
            let call = json!({"index": index, "id": format!("call_{request_number}_{index}"), "type": "function", "function": {"name": name, "arguments": arguments}});
            events.push(chunk(json!({"tool_calls": [call]}), None));
        }
        let mut rest = stream::empty().boxed();
        match self.end {
            End::Status(status, body) => {
                return (StatusCode::from_u16(status).expect("a valid status"), axum::Json(body))
                    .into_response();
            }
            End::Finish => {
                events.push(chunk(
                    json!({}),
                    Some(if self.calls.is_empty() { "stop" } else { "tool_calls" }),
                ));
                if let Some((input, output)) = self.usage {
                    let usage = json!({"prompt_tokens": input, "completion_tokens": output});
                    events.push(json!({"choices": [], "usage": usage}).to_string());
                }
                events.push("[DONE]".into());
            }
            End::BreakOff => {}
            End::Stall => rest = stream::pending().boxed(),
        }
        let body = stream::iter(events)
            .chain(rest)
            .map(|data| Ok::<_, std::io::Error>(format!("data: {data}\n\n")));
        ([("content-type", "text/event-stream")], Body::from_stream(body)).into_response()
    }
}

impl From<&str> for Reply {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}
