//! Failures inside the SQLite store, and how they are put to the caller.

use std::path::Path;

use hermes_files::FileError;
use rusqlite::ErrorCode;

use crate::{MemoryError, MemoryErrorKind};

pub(super) type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error(transparent)]
    Sql(#[from] rusqlite::Error),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Index(#[from] tantivy::TantivyError),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Refused(#[from] MemoryError),
}

impl Failure {
    /// Whether damaged full-text tables could be the cause.
    pub(super) fn may_be_full_text(&self) -> bool {
        matches!(self, Self::Sql(error)
            if error.sqlite_error_code() == Some(ErrorCode::DatabaseCorrupt)
                || error.to_string().contains("fts"))
    }

    pub(super) fn explain(self, database: &Path) -> MemoryError {
        use MemoryErrorKind::{Corrupt, Unavailable};
        let (kind, problem) = match &self {
            Self::Sql(error) => crate::disk_error::database_problem(error),
            Self::Json(_) => (Corrupt, "holds a value that cannot be read"),
            Self::File(_) | Self::Index(_) | Self::Refused(_) => (Unavailable, "cannot be used"),
        };
        match self {
            Self::Refused(error) => error,
            cause => {
                let path = database.display();
                MemoryError::new(kind, format!("the session database {path} {problem} ({cause})"))
                    .with_source(cause)
            }
        }
    }
}
