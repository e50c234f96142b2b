//! The error of this crate, and how the driver's are sorted.

use std::error::Error;

/// Why the database could not do something. The message never holds the password.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct DatabaseError {
    kind: DatabaseErrorKind,
    message: String,
    source: Option<Box<dyn Error + Send + Sync>>,
}

/// The kinds of [`DatabaseError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DatabaseErrorKind {
    /// The address is malformed, or the server turns down the login, the role or TLS as set.
    Config,
    /// The server is down, busy or out of reach. A later try may work. If it was a commit that
    /// failed, the write may have been made.
    Unavailable,
    /// The stored data is damaged, or from a newer version. It has been left as it is.
    Corrupt,
    /// Another process has taken the lease over, so nothing was written.
    LeaseLost,
    /// A value that must be unique is taken.
    AlreadyExists,
    /// A value is too large or out of range.
    Invalid,
    /// Any other failure.
    Other,
}

impl DatabaseError {
    /// An error of the given kind.
    pub fn new(kind: DatabaseErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), source: None }
    }

    /// Keeps the cause.
    pub fn with_source(mut self, source: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        self.source = Some(source.into());
        self
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> DatabaseErrorKind {
        self.kind
    }

    pub(crate) fn config(message: impl Into<String>) -> Self {
        Self::new(DatabaseErrorKind::Config, message)
    }

    pub(crate) fn unavailable(place: &str, cause: &str) -> Self {
        let message =
            format!("the database at {place} is unavailable ({cause}); try again shortly");
        Self::new(DatabaseErrorKind::Unavailable, message)
    }

    pub(crate) fn unreadable(cause: impl std::fmt::Display) -> Self {
        let message =
            format!("a row in the database cannot be read ({cause}); it is left as it is");
        Self::new(DatabaseErrorKind::Corrupt, message)
    }

    /// The server's `detail` is left out, since it quotes stored values.
    pub(crate) fn from_driver(place: &str, error: &tokio_postgres::Error) -> Self {
        use DatabaseErrorKind::{AlreadyExists, Config, Corrupt, Invalid, Other};

        let Some(refusal) = error.as_db_error() else { return Self::from_transport(place, error) };
        let (code, cause) = (refusal.code().code(), refusal.message());
        let (kind, fix) = match (code.get(..2).unwrap_or_default(), code) {
            // Also a standby that is not yet promoted, and a transaction that stood idle too long.
            ("08" | "40" | "53" | "55" | "57" | "58", _) | (_, "25006" | "25P03") => {
                return Self::unavailable(place, cause);
            }
            ("28", _) => (Config, "; check the user, the password and `sslmode` in its URL"),
            ("3D", _) => (Config, "; create it, or correct its name in the URL"),
            (_, "42501") => (Config, "; the role needs CREATE on the database"),
            (_, "23505") => (AlreadyExists, ""),
            ("22" | "54", _) => (Invalid, ""),
            (_, "XX001" | "XX002") => (Corrupt, "; restore it from a backup"),
            _ => (Other, ""),
        };
        Self::new(kind, format!("the database at {place} refused: {cause}{fix}"))
    }

    fn from_transport(place: &str, error: &tokio_postgres::Error) -> Self {
        let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
        let io = error.source().and_then(|source| source.downcast_ref::<std::io::Error>());
        let is_tls = io.and_then(|io| io.get_ref()).is_some_and(|e| e.is::<rustls::Error>());
        // The driver shows the kind of an error in its text alone.
        let step = error.to_string();
        if is_tls || io.is_none() && step.contains("TLS") {
            let fix = "check `sslmode` and `sslrootcert` in its URL";
            Self::config(format!("TLS to the database at {place} failed ({cause}); {fix}"))
        } else if step.contains("configuration") || step.contains("authentication") {
            Self::config(format!("cannot log in to the database at {place}: {cause}"))
        } else if step.contains("parameter") {
            Self::new(DatabaseErrorKind::Invalid, format!("{step}: {cause}"))
        } else {
            Self::unavailable(place, &cause)
        }
    }
}

impl From<serde_json::Error> for DatabaseError {
    fn from(error: serde_json::Error) -> Self {
        Self::unreadable(error)
    }
}
