//! Failures, named by what the caller can do about them.

use std::time::Duration;

use hermes_types::BoxError;

/// Why a model call failed. The message keeps the service's own words, and never holds a key.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ProviderError {
    kind: ProviderErrorKind,
    message: String,
    retry_after: Option<Duration>,
    context_length: Option<u32>,
    source: Option<BoxError>,
}

/// The kinds of [`ProviderError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
            source: None,
        }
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

    /// How long the service asked us to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    /// The model's context length, if a [`ContextTooLong`](ProviderErrorKind::ContextTooLong) named it.
    pub fn context_length(&self) -> Option<u32> {
        self.context_length
    }
}
