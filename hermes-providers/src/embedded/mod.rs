//! A model that runs inside the process.

mod cache;
mod config;
mod decoder;
mod engine;
mod generate;
mod grammar;
mod linear;
mod sampler;
mod template;
mod text;
mod vocabulary;
mod weights;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use futures::StreamExt;
use futures::channel::mpsc;
use hermes_http::{HttpErrorKind, ModelHub};
use tokio::sync::{Mutex, OnceCell};

use self::cache::Caches;
use self::engine::Engine;
use crate::{ChatRequest, ChatStream, ModelInfo, Provider, ProviderError, ProviderErrorKind};

const DEFAULT_CONTEXT_LENGTH: u32 = 8192;

/// A small model on this machine's CPU. It needs no key and no server.
///
/// It runs attention-only Granite, SmolLM3 and Llama models from their Hugging Face files, with
/// weights rounded to 8 bits. Tool arguments and [`OutputSchema`](crate::OutputSchema) replies are
/// forced to follow their schemas. The work is done on other threads, one request at a time, and
/// what a request shares with an earlier one is not computed again.
///
/// A model this small is for a first look and for tests. Build with `--release`: unoptimised, it
/// is many times slower.
///
/// ```no_run
/// use hermes_providers::{ChatRequest, Embedded, ModelHub, ProviderExt};
///
/// # async fn ask() -> Result<(), hermes_providers::ProviderError> {
/// let model = Embedded::from_hub(ModelHub::new("models"), Embedded::DEFAULT_MODEL);
/// let reply = model.complete(&ChatRequest::new(["What is the capital of Peru?"])).await?;
/// println!("{}", reply.message.text());
/// # Ok(()) }
/// ```
pub struct Embedded {
    source: Source,
    name: String,
    context_length: u32,
    engine: OnceCell<Arc<Engine>>,
    caches: Arc<Mutex<Caches>>,
}

#[derive(Debug)]
enum Source {
    Hub(ModelHub),
    Folder(PathBuf),
}

impl Embedded {
    /// A 700 MB model under the Apache-2.0 licence that calls tools. A later release may name
    /// another.
    pub const DEFAULT_MODEL: &'static str = "ibm-granite/granite-4.0-350m";

    /// The model named `owner/name` on Hugging Face. It is downloaded and loaded on first use.
    pub fn from_hub(hub: ModelHub, model: impl Into<String>) -> Self {
        Self::new(Source::Hub(hub), model.into())
    }

    /// The model in a folder with its `config.json`, `tokenizer.json`, chat template and
    /// `.safetensors` files. It is loaded on first use.
    pub fn from_folder(folder: impl Into<PathBuf>) -> Self {
        let folder = folder.into();
        let name = folder.file_name().unwrap_or(folder.as_os_str()).to_string_lossy().into_owned();
        Self::new(Source::Folder(folder), name)
    }

    fn new(source: Source, name: String) -> Self {
        Self {
            source,
            name,
            context_length: DEFAULT_CONTEXT_LENGTH,
            engine: OnceCell::new(),
            caches: Arc::default(),
        }
    }

    /// Sets how many tokens the prompt and the reply may have together. The default is 8,192, and
    /// the model's own limit always holds.
    pub fn with_context_length(mut self, tokens: u32) -> Self {
        self.context_length = tokens;
        self
    }

    /// Downloads and loads the model now, so that the first request does not have to.
    pub async fn load(&self) -> Result<(), ProviderError> {
        self.engine().await.map(drop)
    }

    async fn engine(&self) -> Result<&Arc<Engine>, ProviderError> {
        self.engine
            .get_or_try_init(async || {
                let folder = self.folder().await?;
                off_thread(move || Engine::load(&folder).map(Arc::new)).await
            })
            .await
    }

    async fn folder(&self) -> Result<PathBuf, ProviderError> {
        let hub = match &self.source {
            Source::Folder(folder) => return Ok(folder.clone()),
            Source::Hub(hub) => hub,
        };
        let fetch = async |wanted: fn(&str) -> bool| {
            hub.fetch(&self.name, wanted).await.map_err(|error| {
                let kind = match error.kind() {
                    HttpErrorKind::InvalidRequest => ProviderErrorKind::BadRequest,
                    _ => ProviderErrorKind::Transport,
                };
                ProviderError::new(kind, error.to_string())
            })
        };
        // A model that cannot run here is refused before its weights are fetched.
        let folder = fetch(|file| file == config::FILE).await?;
        off_thread(move || Engine::check(&folder)).await?;
        fetch(engine::needs_file).await
    }

    fn context_length(&self) -> u32 {
        let own = self.engine.get().map_or(u32::MAX, |engine| engine.context_length);
        self.context_length.min(own)
    }
}

#[async_trait]
impl Provider for Embedded {
    async fn stream(&self, request: &ChatRequest) -> Result<ChatStream, ProviderError> {
        let engine = self.engine().await?.clone();
        let (request, context_length) = (request.clone(), self.context_length());
        let job = off_thread(move || generate::Job::new(engine, &request, context_length)).await?;

        // Unbounded, so that a slow reader does not keep the model from the next request.
        let (sender, events) = mpsc::unbounded();
        let mut caches = self.caches.clone().lock_owned().await;
        let run = tokio::task::spawn_blocking(move || job.run(&mut caches, &sender));
        let failure = futures::stream::once(run).filter_map(async |outcome| {
            outcome.unwrap_or_else(|error| Err(failed(error))).err().map(Err)
        });
        Ok(ChatStream::new(events.map(Ok).chain(failure)))
    }

    fn model(&self) -> ModelInfo {
        let mut info = ModelInfo::new(&self.name).with_context_length(self.context_length());
        info.vision = Some(false);
        info.price = Some(crate::Price::new(0.0, 0.0));
        info
    }

    async fn describe(&self) -> Result<ModelInfo, ProviderError> {
        self.load().await?;
        Ok(self.model())
    }

    async fn list_models(&self) -> Result<Vec<ModelInfo>, ProviderError> {
        Ok(vec![self.model()])
    }
}

impl fmt::Debug for Embedded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Embedded")
            .field("name", &self.name)
            .field("source", &self.source)
            .finish_non_exhaustive()
    }
}

async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ProviderError> + Send + 'static,
) -> Result<T, ProviderError> {
    tokio::task::spawn_blocking(work).await.map_err(failed)?
}

/// Nothing that goes wrong inside the process is helped by trying again, hence the kind.
fn failed(cause: impl fmt::Display) -> ProviderError {
    ProviderError::bad_request(format!("the embedded model failed: {cause}"))
}
