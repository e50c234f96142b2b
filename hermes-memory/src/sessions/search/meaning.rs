//! What is sent to an embedder, and what is made of its answers.

use std::time::Duration;

use hermes_types::Message;

use super::Document;
use crate::{EmbedRequest, Embedder, MemoryError, MemoryErrorKind};

const MAX_TEXT_BYTES: usize = 1500;

/// What stands for a message, unless it has no words.
pub(crate) fn text_of(message: &Message) -> Option<String> {
    let document = Document::of(message);
    // The embedder may be another company's. Half a secret would not be recognised.
    let text = document.body().trim();
    let text = hermes_screen::mask_secrets(&text[..text.floor_char_boundary(MAX_TEXT_BYTES * 4)]);
    (!text.is_empty()).then(|| text[..text.floor_char_boundary(MAX_TEXT_BYTES)].into())
}

/// A search goes on without the vector of its query.
pub(crate) async fn embed_query(
    embedder: Option<&dyn Embedder>,
    text: Option<String>,
    timeout: Duration,
) -> Option<Vec<f32>> {
    let request = EmbedRequest::query(hermes_screen::mask_secrets(&text?));
    match tokio::time::timeout(timeout, embed(embedder?, &request)).await {
        Ok(Ok(mut vectors)) => return vectors.pop(),
        Ok(Err(error)) => tracing::warn!(%error, "searching by words alone: the embedder failed"),
        Err(_) => tracing::info!("searching by words alone: the embedder is slow to answer"),
    }
    None
}

async fn embed(
    embedder: &dyn Embedder,
    request: &EmbedRequest,
) -> Result<Vec<Vec<f32>>, MemoryError> {
    let vectors = embedder.embed(request).await?.vectors;
    let length = vectors.first().map_or(0, Vec::len);
    let sound = |vector: &Vec<f32>| vector.len() == length && vector.iter().all(|x| x.is_finite());
    if length == 0 || vectors.len() != request.texts.len() || !vectors.iter().all(sound) {
        let message =
            format!("{} did not give one vector of one length for each text", embedder.model());
        return Err(MemoryError::new(MemoryErrorKind::Unavailable, message));
    }
    Ok(vectors)
}

/// A text that the embedder refuses gets an empty vector, so that it does not stop the rest.
pub(crate) async fn embed_what_is_accepted(
    embedder: &dyn Embedder,
    texts: &[String],
) -> Result<Vec<Vec<f32>>, MemoryError> {
    match embed(embedder, &EmbedRequest::documents(texts)).await {
        Err(error) if error.kind() == MemoryErrorKind::Invalid => {}
        result => return result,
    }
    // If it refuses this too, the fault is not in the texts.
    embed(embedder, &EmbedRequest::documents(["hello"])).await?;
    let mut vectors = Vec::new();
    for text in texts {
        match embed(embedder, &EmbedRequest::documents([text])).await {
            Err(error) if error.kind() == MemoryErrorKind::Invalid => {
                tracing::warn!(%error, "a message will be found by its words alone");
                vectors.push(Vec::new());
            }
            result => vectors.extend(result?),
        }
    }
    Ok(vectors)
}
