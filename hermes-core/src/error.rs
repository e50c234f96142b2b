//! The error of the agent loop.

use std::any::Any;

use hermes_memory::{MemoryError, MemoryErrorKind};
use hermes_providers::ProviderError;
use hermes_types::BoxError;

/// Why an agent could not be built, or a session or turn failed.
///
/// A tool's failure is not one of these: it goes to the model as the call's result.
#[derive(Debug)]
pub struct AgentError {
    kind: AgentErrorKind,
    message: String,
    cause: Option<BoxError>,
}

/// The kinds of [`AgentError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AgentErrorKind {
    /// A setting or an input is not acceptable.
    Invalid,
    /// The model call failed. [`AgentError::provider_error`] says how.
    Provider,
    /// A store could not be read or written.
    Store,
    /// This user has no such session, or there is nothing to undo or retry.
    NotFound,
    /// A [`Hook`](crate::Hook) stopped a model call.
    Vetoed,
    /// The model gave no usable answer.
    BadReply,
    /// A provider or store panicked, or the runtime shut down.
    Internal,
}

impl AgentError {
    /// An error of the given kind.
    pub fn new(kind: AgentErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), cause: None }
    }

    /// An error that shows as `cause` does, and keeps it.
    pub(crate) fn wrap(kind: AgentErrorKind, cause: impl Into<BoxError>) -> Self {
        let cause = cause.into();
        Self { kind, message: cause.to_string(), cause: Some(cause) }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(AgentErrorKind::Invalid, message)
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> AgentErrorKind {
        self.kind
    }

    /// The provider's own error, if the kind is [`AgentErrorKind::Provider`].
    pub fn provider_error(&self) -> Option<&ProviderError> {
        self.cause.as_ref()?.downcast_ref()
    }

    /// The session or note store's own error, if one of those failed.
    pub fn memory_error(&self) -> Option<&MemoryError> {
        self.cause.as_ref()?.downcast_ref()
    }
}

impl std::fmt::Display for AgentError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for AgentError {
    // The message already is the cause's, so a printed chain goes on from the cause's own source.
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.cause.as_ref()?.source()
    }
}

impl From<ProviderError> for AgentError {
    fn from(error: ProviderError) -> Self {
        Self::wrap(AgentErrorKind::Provider, error)
    }
}

impl From<MemoryError> for AgentError {
    fn from(error: MemoryError) -> Self {
        match error.kind() {
            MemoryErrorKind::NotFound => Self::wrap(AgentErrorKind::NotFound, error),
            _ => Self::wrap(AgentErrorKind::Store, error),
        }
    }
}

/// What a panic said.
pub(crate) fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let owned = panic.downcast_ref::<String>().map(String::as_str);
    owned.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("no message")
}
