//! The crate's error.

use std::fmt::Display;

use hermes_core::types::BoxError;
use hermes_files::{FileError, FileErrorKind};

/// Why a job could not be read, changed or run. The message names the cause and, if known, the fix.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct CronError {
    kind: CronErrorKind,
    message: String,
    source: Option<BoxError>,
}

/// The kinds of [`CronError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CronErrorKind {
    /// A schedule, a zone or another input is not acceptable.
    Invalid,
    /// This user has no such job.
    NotFound,
    /// Only the owner may do that.
    Denied,
    /// The job is running, or another process holds the store. It may work later.
    Conflict,
    /// What is stored is damaged, or of a newer version. It is left as it is.
    Corrupt,
    /// The store cannot be read or written at present. A later try may work.
    Unavailable,
}

impl CronError {
    /// An error of the given kind.
    pub fn new(kind: CronErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string(), source: None }
    }

    /// Keeps the cause.
    pub fn with_source(mut self, source: impl Into<BoxError>) -> Self {
        self.source = Some(source.into());
        self
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> CronErrorKind {
        self.kind
    }

    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::new(CronErrorKind::Invalid, message)
    }

    pub(crate) fn file(error: FileError) -> Self {
        match error.kind() {
            FileErrorKind::Conflict => Self::new(CronErrorKind::Conflict, error),
            _ => Self::new(CronErrorKind::Unavailable, error),
        }
    }
}

/// Untrusted text, short enough to quote in a message.
pub(crate) fn quoted(text: &str) -> String {
    format!("`{}`", hermes_core::types::text::preview(text, 80))
}
