//! The error of execution environments.

use hermes_types::{BoxError, ToolError, ToolErrorKind};

/// Why an environment could not do something. The message names the cause and, if any, the fix.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct EnvError {
    kind: EnvErrorKind,
    message: String,
    source: Option<BoxError>,
}

/// The kinds of [`EnvError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EnvErrorKind {
    /// The backend is missing or down, or the connection to it broke.
    Unavailable,
    /// There is no such file, folder or process.
    NotFound,
    /// File permissions or the sandbox forbid it.
    Denied,
    /// The input or a setting is not acceptable.
    Invalid,
    /// The stored data is damaged, or from a newer version. It has been left as it is.
    Corrupt,
    /// It took too long.
    TimedOut,
    /// It was tried and failed for another reason.
    Other,
}

impl EnvError {
    /// An error of the given kind.
    pub fn new(kind: EnvErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), source: None }
    }

    /// Keeps the cause.
    pub fn with_source(mut self, source: impl Into<BoxError>) -> Self {
        self.source = Some(source.into());
        self
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> EnvErrorKind {
        self.kind
    }

    pub(crate) fn unavailable(message: impl Into<String>) -> Self {
        Self::new(EnvErrorKind::Unavailable, message)
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(EnvErrorKind::Invalid, message)
    }
}

impl From<EnvError> for ToolError {
    fn from(error: EnvError) -> Self {
        let kind = match error.kind {
            EnvErrorKind::Denied => ToolErrorKind::Denied,
            EnvErrorKind::Invalid => ToolErrorKind::InvalidArguments,
            _ => ToolErrorKind::Failed,
        };
        ToolError::new(kind, &error).with_source(error)
    }
}
