//! Text as vectors, for search by meaning.

mod embedder;

pub use embedder::{EmbedPurpose, EmbedRequest, Embedder};
