//! The services that the test kit lacks: external memory, embeddings, and a model that reasons.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

pub(super) const THOUGHT: &str = "High water is at noon.";

/// On loopback, until the process ends.
pub(super) struct Service {
    pub url: String,
    state: Arc<Mutex<State>>,
}

struct State {
    /// The answer to an external memory's requests.
    status: u16,
    bodies: String,
}

impl Service {
    pub(super) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State { status: 200, bodies: String::new() }));
        let shared = state.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                // A client may leave at any point.
                let _ = serve(socket, &shared);
            }
        });
        Self { url, state }
    }

    pub(super) fn answer_memory_with(&self, status: u16) {
        self.state.lock().unwrap().status = status;
    }

    /// The bodies of all requests so far.
    pub(super) fn received(&self) -> String {
        self.state.lock().unwrap().bodies.clone()
    }
}

fn serve(socket: TcpStream, state: &Mutex<State>) -> std::io::Result<()> {
    let (mut reader, mut head, mut body) = (BufReader::new(&socket), String::new(), String::new());
    while reader.read_line(&mut head)? > "\r\n".len() {}
    let head = head.to_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    reader.take(length.unwrap_or(0)).read_to_string(&mut body)?;

    let mut state = state.lock().unwrap();
    state.bodies += &body;
    let (status, kind, answer) = match head.split(' ').nth(1).unwrap_or_default() {
        "/v1/chat/completions" => (200, "text/event-stream", reasoned()),
        "/v1/embeddings" => (200, "application/json", embeddings(&body)),
        _ => (state.status, "application/json", json!({"results": []}).to_string()),
    };
    let head =
        format!("Connection: close\r\nContent-Type: {kind}\r\nContent-Length: {}", answer.len());
    (&socket).write_all(format!("HTTP/1.1 {status} -\r\n{head}\r\n\r\n{answer}").as_bytes())
}

fn reasoned() -> String {
    let signed = json!([{"type": "reasoning.text", "text": THOUGHT, "signature": "c2lnbmVk"}]);
    let delta = json!({"reasoning": THOUGHT, "reasoning_details": signed, "content": "At noon."});
    let chunk = json!({"choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}]});
    format!("data: {chunk}\n\ndata: [DONE]\n\n")
}

/// A text is close to another if both are about birds, or neither is.
fn embeddings(request: &str) -> String {
    let request: Value = serde_json::from_str(request).unwrap_or_default();
    let embed = |(index, text): (usize, &Value)| {
        let is_bird = ["heron", "bird"].iter().any(|word| text.to_string().contains(word));
        json!({"index": index, "embedding": if is_bird { [1.0, 0.0] } else { [0.0, 1.0] }})
    };
    let texts = request["input"].as_array().into_iter().flatten();
    json!({"data": texts.enumerate().map(embed).collect::<Vec<_>>()}).to_string()
}
