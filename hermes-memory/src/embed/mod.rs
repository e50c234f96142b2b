//! Text as vectors, for search by meaning.

#[cfg(feature = "embeddings")]
mod bert;
mod embedder;
#[cfg(feature = "embeddings")]
mod minilm;

pub use embedder::{EmbedPurpose, EmbedRequest, Embedder};
#[cfg(feature = "embeddings")]
pub use minilm::MiniLm;
