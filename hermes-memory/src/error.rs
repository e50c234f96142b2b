//! The error of every store in this crate.

use hermes_types::BoxError;

/// Why a store or a memory provider failed. The message names the cause and, if any, the fix.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct MemoryError {
    kind: MemoryErrorKind,
    message: String,
    source: Option<BoxError>,
}

/// The kinds of [`MemoryError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MemoryErrorKind {
    /// There is no such thing within the caller's scope.
    NotFound,
    /// The session's id or title is taken.
    AlreadyExists,
    /// The input is not acceptable.
    Invalid,
    /// The service refused the key.
    Denied,
    /// Someone else changed it first or has taken the lease over.
    Conflict,
    /// The stored data is damaged, or from a newer version. It has been left as it is.
    Corrupt,
    /// The disk or service cannot be used at present. A later try may work.
    Unavailable,
    /// This implementation does not offer that.
    Unsupported,
}

impl MemoryError {
    /// An error of the given kind.
    pub fn new(kind: MemoryErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), source: None }
    }

    /// Keeps the cause.
    pub fn with_source(mut self, source: impl Into<BoxError>) -> Self {
        self.source = Some(source.into());
        self
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> MemoryErrorKind {
        self.kind
    }
}
