//! Recording a real model once, and replaying it in tests.
//!
//! A recording is JSON Lines: a header with the format's version, then one exchange a line.

use std::fmt;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{self, StreamExt};
use hermes_types::Role;
use serde::{Deserialize, Serialize};

use crate::{
    ChatEvent, ChatRequest, ChatStream, ModelInfo, Provider, ProviderError, ProviderErrorKind,
};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
    #[serde(default)]
    model: String,
    #[serde(default)]
    context_length: Option<u32>,
}

#[derive(Serialize, Deserialize)]
struct Exchange {
    request: ChatRequest,
    events: Vec<ChatEvent>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    error: Option<Failure>,
}

#[derive(Serialize, Deserialize)]
struct Failure {
    kind: ProviderErrorKind,
    message: String,
    retry_after: Option<Duration>,
    context_length: Option<u32>,
    #[serde(default)]
    transient: Option<bool>,
}

impl From<&ProviderError> for Failure {
    fn from(error: &ProviderError) -> Self {
        Self {
            kind: error.kind(),
            message: error.to_string(),
            retry_after: error.retry_after(),
            context_length: error.context_length(),
            transient: Some(error.is_transient()),
        }
    }
}

impl From<Failure> for ProviderError {
    fn from(failure: Failure) -> Self {
        let error = Self::new(failure.kind, failure.message);
        let error = failure.retry_after.into_iter().fold(error, Self::with_retry_after);
        let error = failure.transient.into_iter().fold(error, Self::with_transient);
        failure.context_length.into_iter().fold(error, Self::with_context_length)
    }
}

fn file_error(path: &Path, problem: impl fmt::Display) -> ProviderError {
    ProviderError::bad_request(format!("the recording {}: {problem}", path.display()))
}

struct Tape {
    path: PathBuf,
    file: Mutex<File>,
}

impl Tape {
    fn write(&self, line: &impl Serialize) -> Result<(), ProviderError> {
        let line =
            serde_json::to_string(line).map_err(|error| file_error(&self.path, error))? + "\n";
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.write_all(line.as_bytes()).map_err(|error| file_error(&self.path, error))
    }
}

/// An exchange under way. It is written when it ends, or else when it is abandoned.
struct Take {
    tape: Arc<Tape>,
    exchange: Option<Exchange>,
}

impl Take {
    fn note(&mut self, item: Result<&ChatEvent, &ProviderError>) -> Result<(), ProviderError> {
        let Some(exchange) = &mut self.exchange else { return Ok(()) };
        match item {
            Ok(ChatEvent::Progress) => {}
            Ok(event) => exchange.events.push(event.clone()),
            Err(error) => exchange.error = Some(error.into()),
        }
        if matches!(item, Ok(ChatEvent::Finish(_)) | Err(_)) { self.write() } else { Ok(()) }
    }

    fn write(&mut self) -> Result<(), ProviderError> {
        self.exchange.take().map_or(Ok(()), |exchange| self.tape.write(&exchange))
    }
}

impl Drop for Take {
    fn drop(&mut self) {
        if let Err(error) = self.write() {
            tracing::warn!(%error, "an abandoned reply was not recorded");
        }
    }
}

/// Passes requests on to a provider, and writes each exchange to a file for [`Replay`].
///
/// The file holds the prompts and replies, and no key. An abandoned reply replays as broken off.
#[derive(Clone)]
pub struct Record {
    inner: Arc<dyn Provider>,
    tape: Arc<Tape>,
}

impl Record {
    /// Records to a new file. An existing one is not overwritten.
    pub fn create(
        provider: impl Provider + 'static,
        path: impl AsRef<Path>,
    ) -> Result<Self, ProviderError> {
        let path = path.as_ref();
        let file = File::create_new(path).map_err(|error| file_error(path, error))?;
        let tape = Tape { path: path.into(), file: Mutex::new(file) };
        let ModelInfo { name, context_length, .. } = provider.model();
        tape.write(&Header { version: VERSION, model: name, context_length })?;
        Ok(Self { inner: Arc::new(provider), tape: Arc::new(tape) })
    }
}

#[async_trait]
#[deny(clippy::missing_trait_methods)]
impl Provider for Record {
    async fn stream(&self, request: &ChatRequest) -> Result<ChatStream, ProviderError> {
        let exchange = Exchange { request: request.clone(), events: Vec::new(), error: None };
        let mut take = Take { tape: self.tape.clone(), exchange: Some(exchange) };
        match self.inner.stream(request).await {
            Ok(stream) => {
                Ok(ChatStream::new(stream.map(move |item| take.note(item.as_ref()).and(item))))
            }
            Err(error) => take.note(Err(&error)).and(Err(error)),
        }
    }

    fn model(&self) -> ModelInfo {
        self.inner.model()
    }

    async fn describe(&self) -> Result<ModelInfo, ProviderError> {
        self.inner.describe().await
    }

    async fn list_models(&self) -> Result<Vec<ModelInfo>, ProviderError> {
        self.inner.list_models().await
    }
}

/// Answers from a file that [`Record`] wrote, each exchange once.
///
/// A request matches when its messages have the same roles, and the user and the model said the
/// same. The system prompt and tool results are not compared, since they hold dates and paths.
#[derive(Clone)]
pub struct Replay {
    path: PathBuf,
    model: ModelInfo,
    exact: bool,
    unused: Arc<Mutex<Vec<Exchange>>>,
}

impl Replay {
    /// Reads a recording.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, ProviderError> {
        let path = path.as_ref();
        let text = std::fs::read_to_string(path).map_err(|error| file_error(path, error))?;
        let mut reader = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
        let header = Header::deserialize(&mut reader).map_err(|error| file_error(path, error))?;
        if header.version > VERSION {
            let problem = format!(
                "it has version {}, and this release reads up to {VERSION}",
                header.version
            );
            return Err(file_error(path, problem));
        }
        let unused: Result<_, _> = reader.into_iter().collect();
        Ok(Self {
            path: path.into(),
            model: ModelInfo {
                context_length: header.context_length,
                ..ModelInfo::new(header.model)
            },
            exact: false,
            unused: Arc::new(Mutex::new(unused.map_err(|error| file_error(path, error))?)),
        })
    }

    /// Demands that the whole request is the same, but for the session's id.
    pub fn with_exact_match(self) -> Self {
        Self { exact: true, ..self }
    }

    fn matches(&self, recorded: &ChatRequest, request: &ChatRequest) -> bool {
        if self.exact {
            return *recorded
                == ChatRequest { session: recorded.session.clone(), ..request.clone() };
        }
        recorded.messages.len() == request.messages.len()
            && recorded.messages.iter().zip(&request.messages).all(|(old, new)| {
                old.role == new.role && (old.role == Role::Tool || old.own_text() == new.own_text())
            })
    }
}

#[async_trait]
impl Provider for Replay {
    async fn stream(&self, request: &ChatRequest) -> Result<ChatStream, ProviderError> {
        let mut unused = self.unused.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(at) = unused.iter().position(|exchange| self.matches(&exchange.request, request))
        else {
            let last =
                request.messages.last().map(|message| message.own_text()).unwrap_or_default();
            let last = hermes_types::text::preview(&last, 80);
            let problem =
                format!("no exchange is left for the request that ends {last:?}; record it again");
            return Err(file_error(&self.path, problem));
        };
        match unused.remove(at) {
            Exchange { events, error: Some(error), .. } if events.is_empty() => Err(error.into()),
            Exchange { events, error, .. } => {
                let end = error.map(|error| Err(error.into()));
                Ok(ChatStream::new(stream::iter(events.into_iter().map(Ok).chain(end))))
            }
        }
    }

    fn model(&self) -> ModelInfo {
        self.model.clone()
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record").field("path", &self.tape.path).finish_non_exhaustive()
    }
}

impl fmt::Debug for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replay").field("path", &self.path).finish_non_exhaustive()
    }
}
