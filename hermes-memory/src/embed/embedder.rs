//! The `Embedder` trait.

use std::sync::Arc;

use async_trait::async_trait;

use crate::MemoryError;

/// Turns texts into vectors that lie close together when the texts mean much the same.
#[async_trait]
pub trait Embedder: Send + Sync {
    /// Names the model, such as `all-MiniLM-L6-v2`. Stored vectors are made again when it
    /// changes. It must not wait for the model to load.
    fn model(&self) -> &str;

    /// One vector for each text, in order, all of one length. They need not be normalised. A text
    /// that is too long for the model is cut. One that is refused is `Invalid`. Heavy work must
    /// not block the async thread.
    async fn embed(&self, request: &EmbedRequest) -> Result<Embeddings, MemoryError>;
}

#[async_trait]
impl<T: Embedder + ?Sized> Embedder for Arc<T> {
    fn model(&self) -> &str {
        (**self).model()
    }

    async fn embed(&self, request: &EmbedRequest) -> Result<Embeddings, MemoryError> {
        (**self).embed(request).await
    }
}

/// Texts to be embedded.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EmbedRequest {
    /// The texts.
    pub texts: Vec<String>,
    /// What they are. Some models embed the two kinds differently.
    pub purpose: EmbedPurpose,
}

impl EmbedRequest {
    /// Texts that will be searched.
    pub fn documents(texts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { texts: texts.into_iter().map(Into::into).collect(), purpose: EmbedPurpose::Document }
    }

    /// A text to search for.
    pub fn query(text: impl Into<String>) -> Self {
        Self { texts: vec![text.into()], purpose: EmbedPurpose::Query }
    }
}

/// What an [`Embedder`] answers.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Embeddings {
    /// One for each text, in order.
    pub vectors: Vec<Vec<f32>>,
}

impl Embeddings {
    /// An answer with these vectors.
    pub fn new(vectors: Vec<Vec<f32>>) -> Self {
        Self { vectors }
    }
}

/// Which side of a search a text is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EmbedPurpose {
    /// It will be searched.
    Document,
    /// It is searched for.
    Query,
}
