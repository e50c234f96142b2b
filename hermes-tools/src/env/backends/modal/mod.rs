//! Commands in a Modal sandbox. Modal has no REST API for these, so a small Python program passes
//! our calls to its SDK.

mod link;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::BoxFuture;
use hermes_types::Secret;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::process::Command;
use tokio::sync::Mutex;

use self::link::{Link, failure};
use super::names::scope_key;
use crate::{
    ContainerOptions, EnvError, EnvInfo, ExecutionEnv, OpenRequest, Process, ProcessEvent,
    SpawnRequest, Workspace,
};

/// The SDK buffers 2 MiB of input.
const PIECE: usize = 512 * 1024;

/// Runs each user's commands in a Modal sandbox of their own. It needs Python with the `modal`
/// package, and Modal's credentials: from [`with_variable`](Self::with_variable), this program's
/// environment or `~/.modal.toml`.
///
/// A persistent sandbox is saved as a snapshot of its disk when it is closed, or when this program
/// ends. There is no limit on disk space.
#[derive(Clone, Debug)]
pub struct ModalEnv {
    state: PathBuf,
    options: ContainerOptions,
    python: PathBuf,
    variables: BTreeMap<String, Secret>,
}

impl ModalEnv {
    /// Sandboxes whose snapshots are noted in the folder `state`.
    pub fn new(state: impl Into<PathBuf>, options: ContainerOptions) -> Self {
        Self { state: state.into(), options, python: "python3".into(), variables: BTreeMap::new() }
    }

    /// Uses this Python, by name or absolute path, in place of `python3`.
    pub fn with_python(mut self, python: impl Into<PathBuf>) -> Self {
        self.python = python.into();
        self
    }

    /// Sets a variable for the SDK, such as `MODAL_TOKEN_ID`. Commands do not see it.
    pub fn with_variable(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }
}

#[async_trait]
impl ExecutionEnv for ModalEnv {
    fn info(&self) -> EnvInfo {
        self.options.info("modal")
    }

    async fn open(&self, request: &OpenRequest) -> Result<Box<dyn Workspace>, EnvError> {
        self.options.check()?;
        let ContainerOptions { image, cpus, memory_mb, persistent, network, folder, .. } =
            &self.options;
        let record = self.state.join(format!("{}.json", scope_key(&request.scope)));
        let record = std::path::absolute(record).map_err(failure)?;
        let settings = json!({
            "image": image,
            "record": persistent.then(|| record.to_string_lossy()),
            "cpu": (*cpus > 0.0).then_some(cpus),
            "memory": (*memory_mb > 0).then_some(memory_mb),
            "block_network": !network,
        });
        let mut python = Command::new(&self.python);
        python.envs(self.variables.iter().map(|(name, value)| (name, value.expose())));
        let link = Arc::new(Link::start(python)?);
        link.call("open", settings).await?;
        Ok(Box::new(Sandbox { link, folder: folder.clone() }))
    }
}

struct Sandbox {
    link: Arc<Link>,
    folder: String,
}

#[async_trait]
impl Workspace for Sandbox {
    async fn spawn(&self, request: &SpawnRequest) -> Result<Box<dyn Process>, EnvError> {
        let id = self.link.new_id();
        let process = Remote { link: self.link.clone(), id, reading: Mutex::new(None) };
        self.link.call("spawn", json!({"process": id, "script": request.script})).await?;
        Ok(Box::new(process))
    }

    fn folder(&self) -> String {
        self.folder.clone()
    }

    async fn close(&self) -> Result<(), EnvError> {
        self.link.call("close", json!({})).await.map(drop)
    }
}

struct Remote {
    link: Arc<Link>,
    id: u64,
    /// A read whose caller gave up, for the next caller.
    reading: Mutex<Option<BoxFuture<'static, Result<Value, EnvError>>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Event {
    Stdout(String),
    Stderr(String),
    Exited(i32),
    Lost(String),
}

#[async_trait]
impl Process for Remote {
    async fn read(&self) -> Result<ProcessEvent, EnvError> {
        let mut reading = self.reading.lock().await;
        let ask = || Box::pin(self.link.call("read", json!({"process": self.id}))) as _;
        let event = reading.get_or_insert_with(ask).await;
        *reading = None;
        let decode = |text| BASE64_STANDARD.decode(text).map_err(failure);
        match serde_json::from_value(event?).map_err(failure)? {
            Event::Stdout(text) => decode(text).map(ProcessEvent::Stdout),
            Event::Stderr(text) => decode(text).map(ProcessEvent::Stderr),
            Event::Exited(status) => Ok(ProcessEvent::Exited(status)),
            Event::Lost(cause) => Err(failure(cause)),
        }
    }

    async fn write(&self, bytes: &[u8]) -> Result<(), EnvError> {
        for piece in bytes.chunks(PIECE) {
            let data = BASE64_STANDARD.encode(piece);
            self.link.call("write", json!({"process": self.id, "data": data})).await?;
        }
        Ok(())
    }

    async fn close_input(&self) -> Result<(), EnvError> {
        self.link.call("close_input", json!({"process": self.id})).await.map(drop)
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        drop(self.link.call("release", json!({"process": self.id})));
    }
}
