//! The errors of files and of SQLite, as this crate's.

use hermes_files::{FileError, FileErrorKind};

use crate::{MemoryError, MemoryErrorKind};

pub(crate) fn file_error(error: FileError) -> MemoryError {
    let kind = match error.kind() {
        FileErrorKind::Corrupt | FileErrorKind::TooLarge | FileErrorKind::NotAFile => {
            MemoryErrorKind::Corrupt
        }
        _ => MemoryErrorKind::Unavailable,
    };
    MemoryError::new(kind, error.to_string()).with_source(error)
}

/// The kind of a SQLite error, and the words that follow the database's name in a message.
#[cfg(any(feature = "sqlite", feature = "holographic"))]
pub(crate) fn database_problem(error: &rusqlite::Error) -> (MemoryErrorKind, &'static str) {
    match hermes_files::database_problem(error) {
        (FileErrorKind::Corrupt, problem) => (MemoryErrorKind::Corrupt, problem),
        (FileErrorKind::TooLarge, problem) => (MemoryErrorKind::Invalid, problem),
        (_, problem) => (MemoryErrorKind::Unavailable, problem),
    }
}
