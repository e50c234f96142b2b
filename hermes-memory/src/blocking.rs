//! Work on files and databases, off the async threads.

use crate::{MemoryError, MemoryErrorKind};

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, MemoryError> + Send + 'static,
) -> Result<T, MemoryError> {
    tokio::task::spawn_blocking(work).await.map_err(|error| {
        MemoryError::new(MemoryErrorKind::Unavailable, "the work was cut off").with_source(error)
    })?
}
