//! Calls into `bridge.py`.

use std::collections::HashMap;
use std::process::Stdio;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::{mpsc, oneshot};

use super::super::child;
use crate::EnvError;
use crate::env::{Tail, lock};

type Answer = Result<Value, String>;

/// The calls that await an answer or, once the bridge has ended, its last words.
type Waiting = Mutex<Result<HashMap<u64, oneshot::Sender<Answer>>, String>>;

/// A running bridge. Dropping it ends the bridge's input.
pub(super) struct Link {
    requests: mpsc::UnboundedSender<String>,
    waiting: Arc<Waiting>,
    last_id: AtomicU64,
}

#[derive(Deserialize)]
struct Reply {
    id: u64,
    #[serde(default)]
    result: Value,
    error: Option<String>,
}

impl Link {
    pub(super) fn start(mut python: Command) -> Result<Self, EnvError> {
        python.args(["-c", include_str!("bridge.py")]);
        // With `-c`, Python would import a `modal.py` from the current folder.
        python.current_dir("/").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut bridge = child::start(&mut python)?;
        let (requests, mut queue) = mpsc::unbounded_channel::<String>();
        let mut input = bridge.stdin.take();
        tokio::spawn(async move {
            while let (Some(input), Some(line)) = (&mut input, queue.recv().await) {
                let _ = input.write_all(line.as_bytes()).await;
            }
        });
        let waiting = Arc::new(Mutex::new(Ok(HashMap::new())));
        tokio::spawn(listen(bridge, waiting.clone()));
        Ok(Self { requests, waiting, last_id: AtomicU64::new(0) })
    }

    pub(super) fn new_id(&self) -> u64 {
        self.last_id.fetch_add(1, Ordering::Relaxed)
    }

    /// Sends the call at once, whether or not the result is awaited.
    pub(super) fn call(
        &self,
        call: &str,
        arguments: Value,
    ) -> impl Future<Output = Result<Value, EnvError>> + use<> {
        let (id, (sender, answer)) = (self.new_id(), oneshot::channel());
        match &mut *lock(&self.waiting) {
            Ok(waiting) => drop(waiting.insert(id, sender)),
            Err(last_words) => drop(sender.send(Err(last_words.clone()))),
        }
        let request = json!({"id": id, "call": call, "arguments": arguments});
        let _ = self.requests.send(format!("{request}\n"));
        async {
            answer.await.unwrap_or_else(|_| Err("the bridge has ended".to_owned())).map_err(failure)
        }
    }
}

pub(super) fn failure(message: impl std::fmt::Display) -> EnvError {
    EnvError::unavailable(format!("Modal: {message}"))
}

async fn listen(mut bridge: Child, waiting: Arc<Waiting>) {
    let (Some(stdout), Some(stderr)) = (bridge.stdout.take(), bridge.stderr.take()) else { return };
    let replies = async {
        let mut lines = BufReader::new(stdout).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            let Ok(Reply { id, result, error }) = serde_json::from_str(&line) else { continue };
            if let Some(sender) = lock(&waiting).as_mut().ok().and_then(|calls| calls.remove(&id)) {
                let _ = sender.send(error.map_or(Ok(result), Err));
            }
        }
    };
    let mut printed = Tail::new(1000);
    let messages = async {
        let mut lines = BufReader::new(stderr).split(b'\n');
        while let Ok(Some(line)) = lines.next_segment().await {
            tracing::warn!(message = %String::from_utf8_lossy(&line), "from the Modal bridge");
            printed.push(&[&line[..], b"\n"].concat());
        }
    };
    tokio::join!(replies, messages);
    let last_words = format!("the bridge has ended: {}", printed.text().trim());
    let calls = std::mem::replace(&mut *lock(&waiting), Err(last_words.clone()));
    for (_, sender) in calls.into_iter().flatten() {
        let _ = sender.send(Err(last_words.clone()));
    }
}
