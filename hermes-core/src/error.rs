//! The error of the agent loop.

use std::any::Any;

use hermes_memory::{MemoryError, MemoryErrorKind};
use hermes_providers::ProviderError;
use hermes_skills::{SkillError, SkillErrorKind};
use hermes_tools::EnvError;
use hermes_types::BoxError;

/// Why an agent could not be built, or a session or turn failed.
///
/// A tool's failure is not one of these: it goes to the model as the call's result.
#[derive(Debug)]
pub struct AgentError {
    kind: AgentErrorKind,
    message: String,
    /// The error that this one stands for, and has its message from.
    cause: Option<BoxError>,
    source: Option<BoxError>,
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
    /// The execution environment or its checkpoints failed. [`AgentError::env_error`] says how.
    Env,
    /// The agent could not be built.
    Unavailable,
    /// This user may not do that.
    Denied,
    /// This user has no such session, or there is nothing to undo or retry.
    NotFound,
    /// A session's id or title, or a skill's name, is taken.
    AlreadyExists,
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
        Self { kind, message: message.into(), cause: None, source: None }
    }

    /// Keeps the cause.
    pub fn with_source(mut self, source: impl Into<BoxError>) -> Self {
        self.source = Some(source.into());
        self
    }

    /// An error that shows as `cause` does, and keeps it.
    pub(crate) fn wrap(kind: AgentErrorKind, cause: impl Into<BoxError>) -> Self {
        let cause = cause.into();
        Self { kind, message: cause.to_string(), cause: Some(cause), source: None }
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

    /// The skill library's own error, if that failed or refused.
    pub fn skill_error(&self) -> Option<&SkillError> {
        self.cause.as_ref()?.downcast_ref()
    }

    /// The environment's own error, if the kind is [`AgentErrorKind::Env`].
    pub fn env_error(&self) -> Option<&EnvError> {
        self.cause.as_ref()?.downcast_ref()
    }
}

impl std::fmt::Display for AgentError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for AgentError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match &self.source {
            Some(source) => Some(&**source),
            // The message already is the cause's, so a printed chain goes on from its source.
            None => self.cause.as_ref()?.source(),
        }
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
            MemoryErrorKind::AlreadyExists => Self::wrap(AgentErrorKind::AlreadyExists, error),
            _ => Self::wrap(AgentErrorKind::Store, error),
        }
    }
}

impl From<SkillError> for AgentError {
    fn from(error: SkillError) -> Self {
        let kind = match error.kind() {
            SkillErrorKind::NotFound => AgentErrorKind::NotFound,
            SkillErrorKind::AlreadyExists => AgentErrorKind::AlreadyExists,
            SkillErrorKind::Invalid => AgentErrorKind::Invalid,
            SkillErrorKind::Denied => AgentErrorKind::Denied,
            _ => AgentErrorKind::Store,
        };
        Self::wrap(kind, error)
    }
}

impl From<EnvError> for AgentError {
    fn from(error: EnvError) -> Self {
        Self::wrap(AgentErrorKind::Env, error)
    }
}

/// What a panic said.
pub(crate) fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let owned = panic.downcast_ref::<String>().map(String::as_str);
    owned.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("no message")
}

#[cfg(test)]
mod tests {
    use std::error::Error;

    use super::*;

    #[test]
    fn a_given_source_is_next_in_the_chain() {
        let error = AgentError::new(AgentErrorKind::Unavailable, "no agent").with_source("no key");
        assert_eq!(error.source().unwrap().to_string(), "no key");
    }

    #[test]
    fn a_refused_skill_is_denied() {
        let error = AgentError::from(SkillError::new(SkillErrorKind::Denied, "not yours"));
        assert_eq!(error.kind(), AgentErrorKind::Denied);
        assert_eq!(error.skill_error().map(SkillError::kind), Some(SkillErrorKind::Denied));
    }
}
