//! The error of this crate.

use hermes_types::{BoxError, ToolError, ToolErrorKind};

/// Why a skill could not be read or changed. The message names the cause and, if any, the fix.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct SkillError {
    kind: SkillErrorKind,
    message: String,
    source: Option<BoxError>,
}

/// The kinds of [`SkillError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SkillErrorKind {
    /// There is no such skill, file, version, proposal or snapshot.
    NotFound,
    /// The name or the place is taken.
    AlreadyExists,
    /// The input is not acceptable.
    Invalid,
    /// This author or user may not do that.
    Denied,
    /// Someone else changed it first.
    Conflict,
    /// The stored data is damaged, or from a newer version. It has been left as it is.
    Corrupt,
    /// The disk or service cannot be used at present. A later try may work.
    Unavailable,
    /// This implementation does not offer that.
    Unsupported,
}

impl SkillError {
    /// An error of the given kind.
    pub fn new(kind: SkillErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), source: None }
    }

    /// Keeps the cause.
    pub fn with_source(mut self, source: impl Into<BoxError>) -> Self {
        self.source = Some(source.into());
        self
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> SkillErrorKind {
        self.kind
    }

    pub(crate) fn not_found(message: impl Into<String>) -> Self {
        Self::new(SkillErrorKind::NotFound, message)
    }

    pub(crate) fn exists(message: impl Into<String>) -> Self {
        Self::new(SkillErrorKind::AlreadyExists, message)
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(SkillErrorKind::Invalid, message)
    }

    pub(crate) fn denied(message: impl Into<String>) -> Self {
        Self::new(SkillErrorKind::Denied, message)
    }

    pub(crate) fn changed(what: impl std::fmt::Display) -> Self {
        Self::new(SkillErrorKind::Conflict, format!("{what} was changed meanwhile; try again"))
    }

    pub(crate) fn damaged(what: impl std::fmt::Display, cause: impl std::fmt::Display) -> Self {
        let message = format!(
            "{what} is damaged ({cause}); it has been left as it is: mend it or move it away"
        );
        Self::new(SkillErrorKind::Corrupt, message)
    }
}

impl From<SkillError> for ToolError {
    fn from(error: SkillError) -> Self {
        let kind = match error.kind {
            SkillErrorKind::Invalid => ToolErrorKind::InvalidArguments,
            SkillErrorKind::Denied => ToolErrorKind::Denied,
            _ => ToolErrorKind::Failed,
        };
        Self::new(kind, &error).with_source(error)
    }
}
