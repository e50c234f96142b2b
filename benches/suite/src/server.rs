//! The model server. What it does depends on how the user's last message starts:
//!
//! - `Read N files`: calls `read_file` on `f0.txt`, `f1.txt` and so on, checks each result, and
//!   then says `Read N files.`
//! - `Stream N tokens`: each token is the time at which it was sent, in nanoseconds.
//! - `Gather N streams`: sends a token, and the rest once that many replies are open.
//!
//! Otherwise it says "Done.". `GET /first` gives the first request with tools since the last `GET`.

use std::convert::Infallible;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use futures::stream::{self, BoxStream, StreamExt};
use hermes_core::providers::{HttpProvider, WireFormat};
use serde_json::{Value, json};
use tokio::sync::{Mutex, watch};

use crate::Outcome;

const TOKEN_PAUSE: Duration = Duration::from_millis(2);
pub(crate) const GATHERED_TOKENS: usize = 50;

#[derive(Default)]
struct Shared {
    first: Mutex<Option<Bytes>>,
    gathered: watch::Sender<usize>,
}

/// Prints its address, and serves until it is killed.
pub(crate) async fn serve() -> Outcome {
    let first = async |State(shared): State<Arc<Shared>>| {
        shared.first.lock().await.take().unwrap_or_default()
    };
    let models = json!({"data": [{"id": "bench", "context_length": 1_000_000}]});
    let routes = Router::new()
        .route("/v1/chat/completions", post(answer))
        .route("/v1/models", get(async || Json(models)))
        .route("/first", get(first))
        .layer(DefaultBodyLimit::disable())
        .with_state(Arc::default());
    let socket = tokio::net::TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    let listener = socket.listen(4096)?;
    println!("http://{}", listener.local_addr()?);
    let listener = listener.tap_io(|socket| socket.set_nodelay(true).unwrap_or_default());
    Ok(axum::serve(listener, routes).await?)
}

async fn answer(State(shared): State<Arc<Shared>>, body: Bytes) -> Response {
    let request: Value = serde_json::from_slice(&body).unwrap_or_default();
    let messages = request["messages"].as_array().map_or(&[][..], Vec::as_slice);
    let asked = messages.iter().rposition(|message| message["role"] == "user").unwrap_or(0);
    let results: Vec<_> = messages[asked..].iter().filter(|m| m["role"] == "tool").collect();
    let has_tools = request["tools"].is_array();
    if has_tools {
        shared.first.lock().await.get_or_insert(body);
    }
    let prompt = messages.get(asked).map(text_of).unwrap_or_default();
    let mut words = prompt.split_whitespace();
    let (verb, count) = (words.next(), words.next().and_then(|n| n.parse().ok()).unwrap_or(0));
    let step = results.len();
    let unread = results.last().filter(|r| !text_of(r).contains(&format!("file {} ", step - 1)));
    let (deltas, finish) = match (verb, unread) {
        (Some("Read"), Some(result)) => (say(format!("Not the file: {result}")), "stop"),
        (Some("Read"), _) if has_tools && step < count => (read_file(step), "tool_calls"),
        (Some("Read"), _) if step == count => (say(format!("Read {step} files.")), "stop"),
        (Some("Stream"), _) => (timed_tokens(count), "stop"),
        (Some("Gather"), _) => (gather(&shared, count), "stop"),
        _ => (say("Done.".into()), "stop"),
    };
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 2, "total_tokens": 102});
    if request["stream"] != true {
        let message = json!({"role": "assistant", "content": "Done."});
        let choices = json!([{"index": 0, "message": message, "finish_reason": "stop"}]);
        return Json(envelope("chat.completion", choices, usage)).into_response();
    }
    let chunk = |delta: Value, finish: Option<&str>, usage| {
        let choices = json!([{"index": 0, "delta": delta, "finish_reason": finish}]);
        format!("data: {}\n\n", envelope("chat.completion.chunk", choices, usage))
    };
    let end = chunk(json!({}), Some(finish), usage) + "data: [DONE]\n\n";
    let events =
        deltas.map(move |delta| chunk(delta, None, Value::Null)).chain(stream::iter([end]));
    let body = Body::from_stream(events.map(Ok::<_, Infallible>));
    ([("content-type", "text/event-stream")], body).into_response()
}

fn envelope(object: &str, choices: Value, usage: Value) -> Value {
    json!({
        "id": "chatcmpl-1", "object": object, "created": 1, "model": "bench",
        "choices": choices, "usage": usage,
    })
}

fn text_of(message: &Value) -> String {
    let content = &message["content"];
    content.as_str().or(content[0]["text"].as_str()).unwrap_or_default().into()
}

type Deltas = BoxStream<'static, Value>;

fn say(text: String) -> Deltas {
    stream::iter([json!({"role": "assistant", "content": text})]).boxed()
}

fn read_file(step: usize) -> Deltas {
    let arguments = json!({"path": format!("f{step}.txt")}).to_string();
    let function = json!({"name": "read_file", "arguments": arguments});
    let id = format!("call_{step}");
    let call = json!({"index": 0, "id": id, "type": "function", "function": function});
    stream::iter([json!({"role": "assistant", "tool_calls": [call]})]).boxed()
}

fn timed_tokens(count: usize) -> Deltas {
    let token = async |_| {
        tokio::time::sleep(TOKEN_PAUSE).await;
        json!({"content": format!("{} ", nanoseconds_now())})
    };
    stream::iter(0..count).then(token).boxed()
}

fn gather(shared: &Shared, count: usize) -> Deltas {
    let mut open = shared.gathered.subscribe();
    shared.gathered.send_modify(|open| *open += 1);
    let rest = async move {
        drop(open.wait_for(|open| *open >= count).await);
        stream::iter(1..GATHERED_TOKENS).map(|_| json!({"content": "token "}))
    };
    say("token ".into()).chain(stream::once(rest).flatten()).boxed()
}

pub(crate) fn nanoseconds_now() -> u128 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos()
}

/// The server in a process of its own, so that its time and memory are not counted.
pub(crate) struct Server {
    pub(crate) base_url: String,
    process: Child,
}

impl Server {
    pub(crate) fn start() -> Outcome<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        let mut process = command.arg("serve").stdout(Stdio::piped()).spawn()?;
        let mut line = String::new();
        BufReader::new(process.stdout.take().ok_or("no output")?).read_line(&mut line)?;
        Ok(Self { base_url: format!("{}/v1", line.trim()), process })
    }

    pub(crate) fn provider(&self) -> Outcome<HttpProvider> {
        let provider = HttpProvider::new(WireFormat::ChatCompletions, &self.base_url, "bench")?;
        Ok(provider.with_context_length(10_000_000))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.process.kill());
        drop(self.process.wait());
    }
}
