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
        use MemoryErrorKind::{Corrupt, Invalid, Unavailable};
        const DAMAGED: &str = "is damaged, and was left as it is; restore it from a backup";
        let (kind, problem) = match &self {
            Self::Sql(error) => match error.sqlite_error_code() {
                Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => (Corrupt, DAMAGED),
                Some(ErrorCode::DiskFull) => (Unavailable, "cannot grow; free some disk space"),
                Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::PermissionDenied) => {
                    (Unavailable, "cannot be opened for writing; make it and its folder writable")
                }
                Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
                    (Unavailable, "stayed locked by another program; try again")
                }
                Some(ErrorCode::SystemIoFailure) => {
                    (Unavailable, "cannot be read or written; check that the disk has free space")
                }
                Some(ErrorCode::TooBig) => (Invalid, "cannot hold a value of more than 1 GB"),
                _ => (Unavailable, "cannot be used"),
            },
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
