//! Failures, named by what the caller can do about them.

use std::time::Duration;

use hermes_types::BoxError;
use serde::{Deserialize, Serialize};

/// Why a model call failed. The message keeps the service's own words, and never holds a key.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ProviderError {
    kind: ProviderErrorKind,
    message: String,
    retry_after: Option<Duration>,
    context_length: Option<u32>,
    transient: Option<bool>,
    source: Option<BoxError>,
}

/// The kinds of [`ProviderError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ProviderErrorKind {
    /// The key is missing or was refused.
    Auth,
    /// The account is out of credit. Waiting does not help.
    Quota,
    /// Too many requests. Waiting helps.
    RateLimited,
    /// The service is overloaded or failed by itself. Waiting may help.
    Overloaded,
    /// The prompt does not fit the model's context.
    ContextTooLong,
    /// The service declined the prompt for its content.
    Refused,
    /// The service did not accept the request, or the provider is set up wrongly.
    BadRequest,
    /// The server cannot be reached, or its reply stalled, broke off or made no sense.
    Transport,
    /// The provider does not offer this.
    Unsupported,
}

impl ProviderError {
    /// An error of the given kind.
    pub fn new(kind: ProviderErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            retry_after: None,
            context_length: None,
            transient: None,
            source: None,
        }
    }

    #[cfg(any(feature = "embedded", feature = "http", feature = "testing"))]
    pub(crate) fn bad_request(message: impl Into<String>) -> Self {
        Self::new(ProviderErrorKind::BadRequest, message)
    }

    pub(crate) fn transport(message: impl Into<String>) -> Self {
        Self::new(ProviderErrorKind::Transport, message)
    }

    pub(crate) fn broke_off() -> Self {
        Self::transport("the model's reply broke off before its end")
    }

    pub(crate) fn with_message(self, message: String) -> Self {
        Self { message, ..self }
    }

    /// Says whether trying again may help, where the kind would suggest otherwise.
    pub fn with_transient(self, transient: bool) -> Self {
        Self { transient: Some(transient), ..self }
    }

    /// Keeps the cause.
    pub fn with_source(mut self, source: impl Into<BoxError>) -> Self {
        self.source = Some(source.into());
        self
    }

    /// Records the wait that the service asked for.
    pub fn with_retry_after(mut self, wait: Duration) -> Self {
        self.retry_after = Some(wait);
        self
    }

    /// Records the context length that the service named.
    pub fn with_context_length(mut self, tokens: u32) -> Self {
        self.context_length = Some(tokens);
        self
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> ProviderErrorKind {
        self.kind
    }

    /// Whether the same request may succeed later. Unless the provider says otherwise, that holds
    /// for a rate limit, an overload and a transport failure.
    pub fn is_transient(&self) -> bool {
        use ProviderErrorKind::{Overloaded, RateLimited, Transport};
        self.transient.unwrap_or(matches!(self.kind, RateLimited | Overloaded | Transport))
    }

    /// How long the service asked us to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    /// The model's context length, if a [`ContextTooLong`](ProviderErrorKind::ContextTooLong) named it.
    pub fn context_length(&self) -> Option<u32> {
        self.context_length
    }
}
