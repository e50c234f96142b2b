//! A process in a sandbox, driven through the toolbox and `relay.sh`.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::BoxFuture;
use reqwest::Method;
use serde_json::json;
use tokio::sync::{Mutex, oneshot};

use super::api::{Api, failure};
use crate::env::{compact, random_id};
use crate::{EnvError, Process, ProcessEvent, Shell};

const HEARTBEAT: Duration = Duration::from_secs(45);
const PIECE: usize = 4 << 20;

pub(super) async fn spawn(toolbox: &Api, script: &str) -> Result<Box<dyn Process>, EnvError> {
    let spool = Arc::new(Spool { toolbox: toolbox.clone(), id: format!("hermes-{}", random_id()) });
    let (wanted, dropped) = oneshot::channel();
    tokio::spawn(spool.clone().attend(dropped));
    spool.execute("prepare").await?;
    // Only a session's commands may outlive their request.
    toolbox.post("/process/session", json!({"sessionId": spool.id})).await?;
    let run = json!({"command": spool.command(&format!("run {}", Shell::quote(script))), "runAsync": true});
    toolbox.post(&format!("/process/session/{}/exec", spool.id), run).await?;
    Ok(Box::new(Remote {
        spool,
        pieces: AtomicU64::new(0),
        reading: Mutex::new(None),
        _wanted: wanted,
    }))
}

/// One process's session, and its folder under `/tmp`.
struct Spool {
    toolbox: Api,
    id: String,
}

impl Spool {
    /// A command line that comes through however the toolbox splits and quotes it.
    fn command(&self, call: &str) -> String {
        let script =
            format!("spool=/tmp/{}\n{}\n{call}\n", self.id, compact(include_str!("relay.sh")));
        format!("sh -c \"echo {} | base64 -d | bash\"", BASE64_STANDARD.encode(script))
    }

    async fn execute(&self, call: &str) -> Result<String, EnvError> {
        let request = json!({"command": self.command(call), "timeout": 60});
        let reply = self.toolbox.post("/process/execute", request).await;
        let reply = reply.map_err(|error| EnvError::unavailable(error.to_string()))?;
        let output = reply["result"].as_str().unwrap_or_default();
        match reply["exitCode"].as_i64().or(reply["code"].as_i64()) {
            Some(0) | None => Ok(output.to_owned()),
            Some(_) if output.trim().is_empty() => Err(failure("the process is gone")),
            Some(_) => Err(failure(hermes_types::text::preview(output.trim(), 300))),
        }
    }

    /// Keeps the process alive for as long as it is wanted, then cleans up after it.
    async fn attend(self: Arc<Self>, mut dropped: oneshot::Receiver<()>) {
        while tokio::time::timeout(HEARTBEAT, &mut dropped).await.is_err() {
            let _ = self.execute("tell ''").await;
        }
        let _ = self.execute("release").await;
        let _ = self.toolbox.call(Method::DELETE, &format!("/process/session/{}", self.id)).await;
    }

    async fn next_event(self: Arc<Self>) -> Result<ProcessEvent, EnvError> {
        loop {
            let reply = self.execute("poll").await?;
            let mut words = reply.split_ascii_whitespace();
            let (Some(kind), rest) = (words.next(), words.collect::<String>()) else { continue };
            let decode = || BASE64_STANDARD.decode(&rest).map_err(failure);
            return match kind {
                "out" => decode().map(ProcessEvent::Stdout),
                "err" => decode().map(ProcessEvent::Stderr),
                "exit" => rest.parse().map(ProcessEvent::Exited).map_err(failure),
                _ => Err(failure(hermes_types::text::preview(&reply, 300))),
            };
        }
    }

    async fn upload(&self, name: u64, bytes: &[u8]) -> Result<(), EnvError> {
        let boundary = random_id() + &random_id();
        let field = format!("--{boundary}\r\nContent-Disposition: form-data; name=\"files[0]");
        let head = format!(
            "{field}.path\"\r\n\r\n/tmp/{}/{name}\r\n{field}.file\"; filename=\"{name}\"\r\n\
             Content-Type: application/octet-stream\r\n\r\n",
            self.id
        );
        let body = [head.as_bytes(), bytes, format!("\r\n--{boundary}--\r\n").as_bytes()].concat();
        let request = self.toolbox.request(Method::POST, "/files/bulk-upload");
        let kind = format!("multipart/form-data; boundary={boundary}");
        self.toolbox.send(request.header("Content-Type", kind).body(body)).await.map(drop)
    }
}

struct Remote {
    spool: Arc<Spool>,
    pieces: AtomicU64,
    /// A read whose caller gave up, for the next caller.
    reading: Mutex<Option<BoxFuture<'static, Result<ProcessEvent, EnvError>>>>,
    _wanted: oneshot::Sender<()>,
}

#[async_trait]
impl Process for Remote {
    async fn read(&self) -> Result<ProcessEvent, EnvError> {
        let mut reading = self.reading.lock().await;
        let event = reading.get_or_insert_with(|| Box::pin(self.spool.clone().next_event())).await;
        *reading = None;
        event
    }

    async fn write(&self, bytes: &[u8]) -> Result<(), EnvError> {
        for piece in bytes.chunks(PIECE) {
            let name = self.pieces.fetch_add(1, Ordering::Relaxed);
            self.spool.upload(name, piece).await?;
            self.spool.execute(&format!("tell {name}")).await?;
        }
        Ok(())
    }

    async fn close_input(&self) -> Result<(), EnvError> {
        self.spool.execute("tell end").await.map(drop)
    }
}
