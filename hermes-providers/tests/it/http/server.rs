//! A loopback server that sends scripted bytes, and keeps the requests.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::http::HeaderMap;
use axum::response::Response;
use axum::serve::ListenerExt;
use futures::stream::{self, StreamExt};
use hermes_providers::{HttpProvider, WireFormat};
use serde_json::{Value, json};
use tokio::time::Instant;

#[derive(Clone)]
pub(super) struct Answer {
    status: u16,
    headers: Vec<(String, String)>,
    chunks: Vec<Bytes>,
    end: End,
}

#[derive(Clone, Copy)]
pub(super) enum End {
    Close,
    Stall,
    Repeat,
}

impl Answer {
    pub(super) fn new(status: u16, body: impl Into<Bytes>) -> Self {
        Self { status, headers: Vec::new(), chunks: vec![body.into()], end: End::Close }
    }

    pub(super) fn json(status: u16, body: Value) -> Self {
        Self::new(status, body.to_string())
    }

    pub(super) fn error(status: u16, message: &str) -> Self {
        Self::json(status, json!({"error": {"message": message}}))
    }

    pub(super) fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sends the body in chunks of the sizes that `size` gives. The client reads each by itself.
    pub(super) fn split(mut self, mut size: impl FnMut() -> usize) -> Self {
        let mut body = Bytes::from(std::mem::take(&mut self.chunks).concat());
        while !body.is_empty() {
            self.chunks.push(body.split_to(size().min(body.len())));
        }
        self
    }

    pub(super) fn then(self, end: End) -> Self {
        Self { end, ..self }
    }

    fn into_response(self) -> Response {
        let rest = match self.end {
            End::Close => stream::empty().boxed(),
            End::Stall => stream::pending().boxed(),
            End::Repeat => stream::repeat(Bytes::from(vec![b'a'; 1 << 16])).boxed(),
        };
        let body = stream::iter(self.chunks).chain(rest).map(Ok::<_, std::io::Error>);
        let response = Response::builder().status(self.status);
        let response = self
            .headers
            .iter()
            .fold(response, |response, (name, value)| response.header(name, value));
        response.body(Body::from_stream(body)).unwrap()
    }
}

/// Server-sent events with this data. An event is named after its `type`.
pub(super) fn sse(events: impl IntoIterator<Item = Value>) -> String {
    let event = |data: Value| match (data.as_str(), data["type"].as_str()) {
        (Some(text), _) => format!("data: {text}\n\n"),
        (_, Some(name)) => format!("event: {name}\ndata: {data}\n\n"),
        _ => format!("data: {data}\n\n"),
    };
    events.into_iter().map(event).collect()
}

pub(super) fn chunk(delta: Value) -> Value {
    json!({"choices": [{"index": 0, "delta": delta}]})
}

pub(super) fn finish(reason: &str) -> Value {
    json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})
}

pub(super) const SIGNED: &str = "U0lHTkVE";

/// A whole reply in `format`: signed reasoning where it has that, `text`, and two calls with ids.
pub(super) fn full_reply(format: WireFormat, text: &str) -> String {
    let (oslo, rome) = (json!({"city": "Oslo"}), json!({"city": "Rome"}));
    let (head, tail) = (r#"{"city":"#, r#""Oslo"}"#);
    match format {
        WireFormat::ChatCompletions => sse([
            chunk(json!({"reasoning_content": "Two cities."})),
            chunk(json!({"content": text})),
            chunk(
                json!({"tool_calls": [{"index": 0, "id": "call_0", "function": {"name": "weather", "arguments": head}}]}),
            ),
            chunk(json!({"tool_calls": [{"index": 0, "function": {"arguments": tail}}]})),
            chunk(
                json!({"tool_calls": [{"index": 1, "id": "functions.weather:1", "function": {"name": "weather", "arguments": rome.to_string()}}]}),
            ),
            finish("tool_calls"),
            json!({"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 20, "prompt_tokens_details": {"cached_tokens": 60}}}),
            json!("[DONE]"),
        ]),
        WireFormat::Responses => {
            let done = |item: Value| json!({"type": "response.output_item.done", "item": item});
            let call = |n: u8, arguments: &Value| json!({"type": "function_call", "id": format!("fc_{n}"), "call_id": format!("call_{n}"), "name": "weather", "arguments": arguments.to_string()});
            sse([
                json!({"type": "response.reasoning_summary_text.delta", "delta": "Two cities."}),
                done(
                    json!({"type": "reasoning", "id": "rs_1", "encrypted_content": SIGNED, "summary": [{"type": "summary_text", "text": "Two cities."}]}),
                ),
                json!({"type": "response.output_text.delta", "delta": text}),
                done(
                    json!({"type": "message", "id": "msg_1", "phase": "commentary", "content": [{"type": "output_text", "text": text}]}),
                ),
                done(call(0, &oslo)),
                done(call(1, &rome)),
                json!({"type": "response.completed", "response": {"status": "completed", "usage": {"input_tokens": 100, "output_tokens": 20, "input_tokens_details": {"cached_tokens": 60}}}}),
            ])
        }
        WireFormat::AnthropicMessages => {
            let block = |index: u8, start: Value, deltas: Vec<Value>| {
                let deltas = deltas.into_iter().map(
                    |delta| json!({"type": "content_block_delta", "index": index, "delta": delta}),
                );
                sse([
                    json!({"type": "content_block_start", "index": index, "content_block": start}),
                ]) + &sse(deltas)
                    + &sse([json!({"type": "content_block_stop", "index": index})])
            };
            let call =
                |id: &str| json!({"type": "tool_use", "id": id, "name": "weather", "input": {}});
            let fragment = |json: &str| json!({"type": "input_json_delta", "partial_json": json});
            [
                sse([json!({"type": "message_start", "message": {"usage": {"input_tokens": 40, "cache_read_input_tokens": 60}}})]),
                block(0, json!({"type": "thinking"}), vec![json!({"type": "thinking_delta", "thinking": "Two cities."}), json!({"type": "signature_delta", "signature": SIGNED})]),
                block(1, json!({"type": "text"}), vec![json!({"type": "text_delta", "text": text})]),
                block(2, call("toolu_0"), vec![fragment(head), fragment(tail)]),
                block(3, call("toolu_1"), vec![fragment(&rome.to_string())]),
                sse([json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 20}}), json!({"type": "message_stop"})]),
            ]
            .concat()
        }
        WireFormat::Gemini => {
            let parts = |parts: Value| json!({"candidates": [{"content": {"parts": parts}}]});
            let call = |id: &str, args: &Value| json!({"id": id, "name": "weather", "args": args});
            sse([
                parts(json!([{"text": "Two cities.", "thought": true}])),
                parts(json!([{"text": text}])),
                parts(
                    json!([{"functionCall": call("a0", &oslo), "thoughtSignature": SIGNED}, {"functionCall": call("a1", &rome)}]),
                ),
                json!({"candidates": [{"finishReason": "STOP"}], "usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 20, "cachedContentTokenCount": 60}}),
            ])
        }
        _ => {
            let call = |id: &str, arguments: &Value| json!({"id": id, "function": {"name": "weather", "arguments": arguments}});
            let lines = [
                json!({"message": {"thinking": "Two cities."}}),
                json!({"message": {"content": text}}),
                json!({"message": {"tool_calls": [call("call_0", &oslo), call("call_1", &rome)]}}),
                json!({"done": true, "done_reason": "stop", "prompt_eval_count": 100, "eval_count": 20}),
            ];
            lines.map(|line| format!("{line}\n")).concat()
        }
    }
}

pub(super) fn ok(format: WireFormat) -> Answer {
    Answer::new(200, full_reply(format, "Looking."))
}

#[derive(Clone, Debug)]
pub(super) struct Seen {
    pub target: String,
    pub headers: HeaderMap,
    pub body: Value,
    pub at: Instant,
}

#[derive(Clone)]
pub(super) struct Server {
    pub url: String,
    script: Arc<Mutex<(VecDeque<Answer>, Vec<Seen>)>>,
}

impl Server {
    /// Gives these answers in order, to requests for any path.
    pub(super) async fn start(answers: impl IntoIterator<Item = Answer>) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server =
            Self { url, script: Arc::new(Mutex::new((answers.into_iter().collect(), Vec::new()))) };
        let script = server.script.clone();
        let routes = axum::Router::new().fallback(async move |request: Request| {
            let (head, body) = request.into_parts();
            let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
            let body: Value = serde_json::from_slice(&body).unwrap_or_default();
            let (answers, seen) = &mut *script.lock().unwrap();
            // Ollama's account of a model, unless the script has one. Only `blind` cannot see.
            let scripted = answers.front().is_some_and(|next| {
                String::from_utf8_lossy(&next.chunks.concat()).contains("model_info")
            });
            if head.uri.path() == "/api/show" && !scripted {
                let sight = if body["model"] == "blind" { "tools" } else { "vision" };
                return Answer::json(200, json!({"capabilities": ["completion", sight]}))
                    .into_response();
            }
            seen.push(Seen {
                target: head.uri.to_string(),
                headers: head.headers,
                body,
                at: Instant::now(),
            });
            answers.pop_front().unwrap_or(Answer::error(418, "no more answers")).into_response()
        });
        let listener = listener.tap_io(|socket| socket.set_nodelay(true).unwrap());
        tokio::spawn(axum::serve(listener, routes).into_future());
        server
    }

    pub(super) fn add(&self, answer: Answer) {
        self.script.lock().unwrap().0.push_back(answer);
    }

    pub(super) fn provider(&self, format: WireFormat) -> HttpProvider {
        HttpProvider::new(format, &self.url, "model").unwrap()
    }

    pub(super) fn seen(&self) -> Vec<Seen> {
        self.script.lock().unwrap().1.clone()
    }

    pub(super) fn last_body(&self) -> Value {
        self.seen().pop().unwrap().body
    }
}
