//! The in-process embedder.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use hermes_http::ModelHub;
use hermes_types::BoxError;
use tokio::sync::OnceCell;

use super::bert::{self, Bert};
use crate::{EmbedRequest, Embedder, Embeddings, MemoryError, MemoryErrorKind};

const OWNER: &str = "sentence-transformers";
const NAME: &str = "all-MiniLM-L6-v2";

/// `all-MiniLM-L6-v2` (90 MB, English) on this machine's CPU.
///
/// The model is downloaded and loaded by the first call. It reads the first 256 tokens of a text.
///
/// ```no_run
/// use hermes_memory::{EmbedRequest, Embedder, MiniLm, ModelHub};
///
/// # async fn embed() -> Result<(), hermes_memory::MemoryError> {
/// let embedder = MiniLm::from_hub(ModelHub::new("models"));
/// let vectors = embedder.embed(&EmbedRequest::query("Where does Ana live?")).await?.vectors;
/// assert_eq!(vectors[0].len(), 384);
/// # Ok(()) }
/// ```
pub struct MiniLm {
    source: Source,
    model: OnceCell<Arc<Bert>>,
}

#[derive(Debug)]
enum Source {
    Hub(ModelHub),
    Folder(PathBuf),
}

impl MiniLm {
    /// The model from `hub`.
    pub fn from_hub(hub: ModelHub) -> Self {
        Self { source: Source::Hub(hub), model: OnceCell::new() }
    }

    /// The model from a folder with its `config.json`, `tokenizer.json` and `model.safetensors`.
    pub fn from_folder(folder: impl Into<PathBuf>) -> Self {
        Self { source: Source::Folder(folder.into()), model: OnceCell::new() }
    }

    async fn load(&self) -> Result<Arc<Bert>, MemoryError> {
        let folder = match &self.source {
            Source::Folder(folder) => folder.clone(),
            Source::Hub(hub) => hub
                .fetch(&format!("{OWNER}/{NAME}"), |file| bert::FILES.contains(&file))
                .await
                .map_err(|error| {
                    MemoryError::new(MemoryErrorKind::Unavailable, error.to_string())
                        .with_source(error)
                })?,
        };
        let context = format!("cannot load {NAME} from {}", folder.display());
        off_thread(&context, move || Bert::load(&folder).map(Arc::new)).await
    }
}

#[async_trait]
impl Embedder for MiniLm {
    fn model(&self) -> &str {
        NAME
    }

    async fn embed(&self, request: &EmbedRequest) -> Result<Embeddings, MemoryError> {
        /// Few enough that a query, or the end of the program, does not wait long for them.
        const TEXTS_AT_ONCE: usize = 16;
        let mut vectors = Vec::with_capacity(request.texts.len());
        for texts in request.texts.chunks(TEXTS_AT_ONCE) {
            let model = self.model.get_or_try_init(|| self.load()).await?.clone();
            let texts = texts.to_vec();
            vectors.extend(off_thread("embedding failed", move || model.embed(&texts)).await?);
        }
        Ok(Embeddings::new(vectors))
    }
}

impl fmt::Debug for MiniLm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MiniLm").field("source", &self.source).finish_non_exhaustive()
    }
}

async fn off_thread<T: Send + 'static>(
    context: &str,
    work: impl FnOnce() -> Result<T, BoxError> + Send + 'static,
) -> Result<T, MemoryError> {
    let done = tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| Err(error.into()));
    done.map_err(|error| {
        MemoryError::new(MemoryErrorKind::Unavailable, format!("{context}: {error}"))
            .with_source(error)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cosine(a: &[f32], b: &[f32]) -> f32 {
        let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
        dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()
    }

    #[tokio::test]
    async fn a_folder_without_the_model_is_an_error_that_names_the_file() {
        let folder = tempfile::tempdir().unwrap();
        let embedder = MiniLm::from_folder(folder.path());
        let error = embedder.embed(&EmbedRequest::query("hi")).await.unwrap_err();
        assert!(error.to_string().contains("config.json"), "{error}");
    }

    #[tokio::test]
    #[ignore = "needs the model, which it downloads into $HERMES_MODEL_CACHE"]
    async fn similarities_equal_those_of_sentence_transformers() {
        let cache = std::env::var_os("HERMES_MODEL_CACHE").expect("HERMES_MODEL_CACHE is not set");
        let embedder = MiniLm::from_hub(ModelHub::new(cache));
        let texts = [
            "The weather is lovely today.",
            "It's so sunny outside!",
            "He drove to the stadium.",
            "",
            &"très long ".repeat(100_000),
        ];
        let vectors = embedder.embed(&EmbedRequest::documents(texts)).await.unwrap().vectors;
        assert!(vectors.iter().all(|v| v.len() == 384 && v.iter().all(|x| x.is_finite())));
        // The figures of that library's quickstart for the same three sentences.
        for (a, b, expected) in [(0, 1, 0.6660), (0, 2, 0.1046), (1, 2, 0.1411)] {
            let found = cosine(&vectors[a], &vectors[b]);
            assert!((found - expected).abs() < 0.001, "{a} and {b}: {found}");
        }
        let alone = embedder.embed(&EmbedRequest::query(texts[1])).await.unwrap().vectors;
        assert!(cosine(&alone[0], &vectors[1]) > 0.9999);
    }
}
