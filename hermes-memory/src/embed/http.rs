//! Embeddings from a server.

use std::time::Duration;

use async_trait::async_trait;
use hermes_types::Secret;
use hermes_types::text::preview;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::OnceCell;

use super::{EmbedRequest, Embedder, Embeddings};
use crate::{MemoryError, MemoryErrorKind};

const TIMEOUT: Duration = Duration::from_secs(120);
const MAX_REPLY_BYTES: usize = 64 << 20;

/// An [`Embedder`] that calls an OpenAI-compatible server or Ollama.
///
/// ```
/// use hermes_memory::HttpEmbedder;
///
/// let local = HttpEmbedder::ollama("http://localhost:11434", "nomic-embed-text");
/// let hosted = HttpEmbedder::openai("https://api.openai.com/v1", "text-embedding-3-small")
///     .with_key("sk-...");
/// ```
#[derive(Clone)]
pub struct HttpEmbedder {
    url: String,
    model: String,
    api_key: Option<Secret>,
    client: OnceCell<reqwest::Client>,
}

/// Either server's reply.
#[derive(Deserialize)]
struct Reply {
    #[serde(default)]
    data: Vec<Item>,
    embeddings: Option<Vec<Vec<f32>>>,
}

#[derive(Deserialize)]
struct Item {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl HttpEmbedder {
    /// A server with OpenAI's `/embeddings` route. `base_url` usually ends in `/v1`.
    pub fn openai(base_url: &str, model: impl Into<String>) -> Self {
        Self::at(format!("{}/embeddings", base_url.trim_end_matches('/')), model.into())
    }

    /// An Ollama server, by its own `/api/embed` route.
    pub fn ollama(base_url: &str, model: impl Into<String>) -> Self {
        let root = base_url.trim_end_matches('/').trim_end_matches("/v1");
        Self::at(format!("{root}/api/embed"), model.into())
    }

    fn at(url: String, model: String) -> Self {
        Self { url, model, api_key: None, client: OnceCell::new() }
    }

    /// Sends this key as a bearer token.
    pub fn with_key(mut self, key: impl Into<Secret>) -> Self {
        self.api_key = Some(key.into());
        self
    }

    fn failure(&self, cause: impl std::fmt::Display) -> MemoryError {
        let mut message = format!("the embedding model {} cannot be used: {cause}", self.model);
        if let Some(key) = self.api_key.as_ref().map(Secret::expose).filter(|key| !key.is_empty()) {
            message = message.replace(key, "***");
        }
        MemoryError::new(MemoryErrorKind::Unavailable, preview(&message, 400))
    }
}

/// The address may hold credentials, so it is left out.
impl std::fmt::Debug for HttpEmbedder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("HttpEmbedder").field("model", &self.model).finish_non_exhaustive()
    }
}

#[async_trait]
impl Embedder for HttpEmbedder {
    fn model(&self) -> &str {
        &self.model
    }

    async fn embed(&self, request: &EmbedRequest) -> Result<Embeddings, MemoryError> {
        if request.texts.is_empty() {
            return Ok(Embeddings::new(Vec::new()));
        }
        let client = self.client.get_or_try_init(async || hermes_http::client_for(&self.url));
        let mut post = client.await.map_err(|error| self.failure(error))?.post(&self.url);
        if let Some(key) = &self.api_key {
            post = post.bearer_auth(key.expose());
        }
        let body = json!({"model": self.model, "input": request.texts});
        let response = post.timeout(TIMEOUT).json(&body).send().await;
        let response =
            response.map_err(|error| self.failure(hermes_http::HttpError::from(error)))?;
        let status = response.status();
        let body = hermes_http::read_body(response, MAX_REPLY_BYTES).await;
        let body = body.map_err(|error| self.failure(error))?;
        if !status.is_success() {
            let error = self.failure(format_args!("{status}: {}", String::from_utf8_lossy(&body)));
            return Err(match status.as_u16() {
                400 | 413 | 422 => MemoryError::new(MemoryErrorKind::Invalid, error.to_string()),
                401 | 403 => MemoryError::new(MemoryErrorKind::Denied, error.to_string()),
                _ => error,
            });
        }
        let mut reply: Reply = serde_json::from_slice(&body)
            .map_err(|error| self.failure(format_args!("its reply holds no vectors ({error})")))?;
        reply.data.sort_by_key(|item| item.index);
        let listed = || reply.data.into_iter().map(|item| item.embedding).collect();
        let vectors = reply.embeddings.unwrap_or_else(listed);
        if vectors.len() != request.texts.len() {
            let (got, wanted) = (vectors.len(), request.texts.len());
            return Err(self.failure(format_args!("it gave {got} vectors for {wanted} texts")));
        }
        Ok(Embeddings::new(vectors))
    }
}
