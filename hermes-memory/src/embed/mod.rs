//! Text as vectors, for search by meaning.

#[cfg(feature = "embeddings")]
mod bert;
mod embedder;
#[cfg(feature = "embeddings-http")]
mod http;
#[cfg(feature = "embeddings")]
mod minilm;

pub use embedder::{EmbedPurpose, EmbedRequest, Embedder, Embeddings};
#[cfg(feature = "embeddings-http")]
pub use http::HttpEmbedder;
#[cfg(feature = "embeddings")]
pub use minilm::MiniLm;
