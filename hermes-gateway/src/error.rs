//! The error of this crate.

use std::time::Duration;

use hermes_core::types::BoxError;

/// Why the gateway, a channel or a store failed. The message names the cause and, if any, the fix.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct GatewayError {
    kind: GatewayErrorKind,
    message: String,
    retry_after: Option<Duration>,
    source: Option<BoxError>,
}

/// The kinds of [`GatewayError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GatewayErrorKind {
    /// A setting or an input is not acceptable.
    Invalid,
    /// There is no such thing.
    NotFound,
    /// Someone else changed it first, or has taken the work over.
    Conflict,
    /// The other side refuses, as with a bad token or a blocked bot. Trying again will not help.
    Denied,
    /// The stored data is damaged, or from a newer version. It has been left as it is.
    Corrupt,
    /// The disk, database or service cannot be used at present. A later try may work.
    Unavailable,
    /// This implementation does not offer that.
    Unsupported,
}

impl GatewayError {
    /// An error of the given kind.
    pub fn new(kind: GatewayErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_after: None, source: None }
    }

    /// Keeps the cause.
    pub fn with_source(mut self, source: impl Into<BoxError>) -> Self {
        self.source = Some(source.into());
        self
    }

    /// Says how long to wait before trying again.
    pub fn with_retry_after(mut self, wait: Duration) -> Self {
        self.retry_after = Some(wait);
        self
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> GatewayErrorKind {
        self.kind
    }

    /// How long the other side asked to be left alone.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }
}

impl From<std::io::Error> for GatewayError {
    fn from(error: std::io::Error) -> Self {
        Self::new(GatewayErrorKind::Unavailable, error.to_string())
    }
}

/// Whether `attach_skill` failed because the word after a slash names no skill of this user's.
pub(crate) fn is_no_skill(error: &hermes_core::AgentError) -> bool {
    use hermes_core::AgentErrorKind::{Denied, Invalid, NotFound};
    matches!(error.kind(), NotFound | Invalid | Denied)
}

pub(crate) fn invalid(message: impl Into<String>) -> GatewayError {
    GatewayError::new(GatewayErrorKind::Invalid, message)
}
