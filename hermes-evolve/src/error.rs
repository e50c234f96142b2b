//! The one error of this crate.

use std::error::Error;
use std::fmt;

use hermes_core::providers::{ProviderError, ProviderErrorKind};
use hermes_core::types::BoxError;
use hermes_core::{AgentError, AgentErrorKind};

use crate::meter::CapReached;

/// Why an evaluation, a reflection or a whole run failed. Its kind decides what a run does next.
#[derive(Debug)]
pub struct EvolveError {
    kind: EvolveErrorKind,
    message: String,
    source: Option<BoxError>,
}

/// The kinds of [`EvolveError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EvolveErrorKind {
    /// A setting or an evaluation set is not acceptable. The run ends.
    Invalid,
    /// There was no usable answer this time, as in an outage. The step is tried again or left out,
    /// and never scored. Many in a row end the run.
    Unavailable,
    /// A cap on calls or cost is reached. The search stops, and gives its best so far.
    CapReached,
    /// A service refused the key, the account is out of credit, or a rule forbids it. The run ends.
    Denied,
    /// A file could not be read or written. The run ends.
    Store,
    /// The checkpoint is damaged, or from a newer version. It has been left as it is.
    Corrupt,
    /// Another run is using the checkpoint.
    Conflict,
}

impl EvolveError {
    /// An error whose message names the cause and, where there is one, the remedy.
    pub fn new(kind: EvolveErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), source: None }
    }

    /// Keeps the cause.
    pub fn with_source(mut self, source: impl Into<BoxError>) -> Self {
        self.source = Some(source.into());
        self
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> EvolveErrorKind {
        self.kind
    }

    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self::new(EvolveErrorKind::Invalid, message.to_string())
    }

    pub(crate) fn unavailable(message: impl fmt::Display) -> Self {
        Self::new(EvolveErrorKind::Unavailable, message.to_string())
    }

    pub(crate) fn store(message: impl fmt::Display) -> Self {
        Self::new(EvolveErrorKind::Store, message.to_string())
    }
}

fn kind_of(error: &ProviderError) -> EvolveErrorKind {
    match error.kind() {
        _ if error.source().is_some_and(|source| source.is::<CapReached>()) => {
            EvolveErrorKind::CapReached
        }
        ProviderErrorKind::Auth | ProviderErrorKind::Quota => EvolveErrorKind::Denied,
        _ => EvolveErrorKind::Unavailable,
    }
}

impl From<ProviderError> for EvolveError {
    fn from(error: ProviderError) -> Self {
        Self::new(kind_of(&error), error.to_string()).with_source(error)
    }
}

impl From<AgentError> for EvolveError {
    fn from(error: AgentError) -> Self {
        let kind = match (error.provider_error(), error.kind()) {
            (Some(error), _) => kind_of(error),
            (None, AgentErrorKind::Invalid) => EvolveErrorKind::Invalid,
            (None, AgentErrorKind::Denied) => EvolveErrorKind::Denied,
            (None, _) => EvolveErrorKind::Unavailable,
        };
        Self::new(kind, error.to_string()).with_source(error)
    }
}

impl fmt::Display for EvolveError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for EvolveError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}
