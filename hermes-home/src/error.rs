use std::error::Error;
use std::path::Path;
use std::{fmt, io};

use hermes_core::memory::{MemoryError, MemoryErrorKind};
use hermes_core::skills::{SkillError, SkillErrorKind};
use hermes_core::{AgentError, AgentErrorKind};
use hermes_files::FileError;
use hermes_types::BoxError;

/// A home could not be read, changed or turned into an agent.
#[derive(Debug)]
pub struct HomeError {
    kind: HomeErrorKind,
    message: String,
    source: Option<BoxError>,
}

/// What kind of [`HomeError`] it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HomeErrorKind {
    /// `config.yaml` or `.env` is malformed, or asks for something impossible.
    Config,
    /// No model has been chosen yet.
    NotSetUp,
    /// An argument is unusable.
    Invalid,
    /// The profile, session or other named thing does not exist.
    NotFound,
    /// Something is already there, and would be overwritten.
    AlreadyExists,
    /// It is in use, as by a running gateway, or someone else changed it first.
    Conflict,
    /// This user may not do that, or a service refused the key.
    Denied,
    /// The stored data is damaged, or from a newer version. It has been left as it is.
    Corrupt,
    /// A file, database or service cannot be used at present. A later try may work.
    Unavailable,
    /// The store or service in use does not offer that.
    Unsupported,
    /// Any other failure.
    Other,
}

impl HomeError {
    /// An error whose message names the cause and, where there is one, the remedy.
    pub fn new(kind: HomeErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), source: None }
    }

    /// Adds the underlying cause.
    pub fn with_source(mut self, source: impl Into<BoxError>) -> Self {
        self.source = Some(source.into());
        self
    }

    /// What kind of error it is.
    pub fn kind(&self) -> HomeErrorKind {
        self.kind
    }

    /// Passes on another crate's error under its own message and kind: `.map_err(HomeError::other)`.
    pub(crate) fn other(source: impl Into<BoxError>) -> Self {
        let source = source.into();
        Self::new(kind_of(&*source), source.to_string()).with_source(source)
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(HomeErrorKind::Invalid, message)
    }

    pub(crate) fn io(action: &'static str, path: impl AsRef<Path>, error: io::Error) -> Self {
        Self::file(FileError::io(action, path, error))
    }

    pub(crate) fn file(error: FileError) -> Self {
        match error.kind() {
            hermes_files::FileErrorKind::Corrupt => {
                Self::new(HomeErrorKind::Corrupt, error.to_string())
            }
            _ => Self::new(HomeErrorKind::Unavailable, error.to_string()),
        }
    }
}

/// The kind of the same name as that of one of our crates' errors, if there is one.
fn kind_of(error: &(dyn Error + 'static)) -> HomeErrorKind {
    macro_rules! pass_on {
        ($from:ty, $kinds:ty: $($kind:ident),+) => {
            if let Some(error) = error.downcast_ref::<$from>() {
                $(if error.kind() == <$kinds>::$kind {
                    return HomeErrorKind::$kind;
                })+
            }
        };
    }
    if let Some(own) = error.downcast_ref::<HomeError>() {
        return own.kind;
    }
    let agent = error.downcast_ref::<AgentError>();
    if let Some(cause) = agent.and_then(AgentError::memory_error) {
        return kind_of(cause);
    }
    if let Some(cause) = agent.and_then(AgentError::skill_error) {
        return kind_of(cause);
    }
    pass_on!(AgentError, AgentErrorKind: Invalid, NotFound, Denied, Unavailable);
    pass_on!(MemoryError, MemoryErrorKind:
        Invalid, NotFound, AlreadyExists, Conflict, Denied, Corrupt, Unavailable, Unsupported);
    pass_on!(SkillError, SkillErrorKind:
        Invalid, NotFound, AlreadyExists, Conflict, Denied, Corrupt, Unavailable, Unsupported);
    #[cfg(feature = "cron")]
    pass_on!(hermes_cron::CronError, hermes_cron::CronErrorKind:
        Invalid, NotFound, Conflict, Denied, Corrupt, Unavailable);
    #[cfg(any(feature = "gateway", feature = "acp", feature = "mcp-server"))]
    pass_on!(hermes_gateway::GatewayError, hermes_gateway::GatewayErrorKind:
        Invalid, NotFound, Conflict, Denied, Corrupt, Unavailable, Unsupported);
    #[cfg(feature = "postgres")]
    pass_on!(hermes_postgres::DatabaseError, hermes_postgres::DatabaseErrorKind:
        Config, Invalid, AlreadyExists, Corrupt, Unavailable);
    HomeErrorKind::Other
}

impl fmt::Display for HomeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for HomeError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}
