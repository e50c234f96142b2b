use std::error::Error;
use std::path::Path;
use std::{fmt, io};

use hermes_files::FileError;

type Source = Box<dyn Error + Send + Sync>;

/// A home could not be read, changed or turned into an agent.
#[derive(Debug)]
pub struct HomeError {
    kind: HomeErrorKind,
    message: String,
    source: Option<Source>,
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
    InvalidInput,
    /// The profile, session or other named thing does not exist.
    NotFound,
    /// Something is already there, and would be overwritten.
    Conflict,
    /// A file or database could not be read or written.
    Storage,
    /// Any other failure.
    Other,
}

impl HomeError {
    /// An error whose message names the cause and, where there is one, the remedy.
    pub fn new(kind: HomeErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), source: None }
    }

    /// Adds the underlying cause.
    pub fn with_source(mut self, source: impl Into<Source>) -> Self {
        self.source = Some(source.into());
        self
    }

    /// What kind of error it is.
    pub fn kind(&self) -> HomeErrorKind {
        self.kind
    }

    /// Passes on another crate's error under its own message: `.map_err(HomeError::other)`.
    pub(crate) fn other(source: impl Into<Source>) -> Self {
        let source = source.into();
        Self::new(HomeErrorKind::Other, source.to_string()).with_source(source)
    }

    pub(crate) fn invalid_input(message: impl Into<String>) -> Self {
        Self::new(HomeErrorKind::InvalidInput, message)
    }

    pub(crate) fn io(action: &'static str, path: impl AsRef<Path>, error: io::Error) -> Self {
        Self::file(FileError::io(action, path, error))
    }

    pub(crate) fn file(error: FileError) -> Self {
        Self::new(HomeErrorKind::Storage, error.to_string())
    }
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
