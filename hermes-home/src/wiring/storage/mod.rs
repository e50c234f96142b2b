//! `storage.url`, which puts the agent's state in PostgreSQL in place of the home's files.

#[cfg(feature = "postgres")]
mod database;

#[cfg(feature = "postgres")]
pub(crate) use self::database::Pool;
#[cfg(feature = "postgres")]
pub(super) use self::database::check;
use crate::{Home, HomeError};

pub(super) const KEYS: &[&str] =
    &["storage.url", "storage.profile", "storage.pool_size", "storage.lease_seconds"];

#[cfg(not(feature = "postgres"))]
#[derive(Clone, Debug, Default)]
pub(crate) struct Pool {}

pub(super) const VARIABLE: &str = "HERMES_STORAGE_URL";

impl Home {
    /// Whether notes, sessions, skills, jobs and the gateway's state are in PostgreSQL.
    pub fn uses_database(&self) -> bool {
        !matches!(self.storage_url(), Ok(None))
    }

    /// Whether any conversation may have been stored. Asking makes no file.
    #[doc(hidden)]
    pub fn may_have_sessions(&self) -> bool {
        self.uses_database() || self.dir().join("state.db").exists()
    }

    pub(crate) fn storage_url(&self) -> Result<Option<String>, HomeError> {
        let url = match self.env().get(VARIABLE).filter(|url| !url.trim().is_empty()) {
            Some(url) => Some(url.into()),
            None => self.config().get::<String>("storage.url")?,
        };
        if url.as_ref().is_some_and(|url| url.starts_with("${")) {
            return Err(self
                .config()
                .invalid("storage.url", "the variable that it names is not set"));
        }
        Ok(url.filter(|url| !url.trim().is_empty()))
    }
}

/// Nothing may fall back to files when the database is meant.
pub(super) fn validate(home: &Home) -> Result<(), HomeError> {
    #[cfg(feature = "postgres")]
    return home.database_options().and(home.database()).map(drop);
    #[cfg(not(feature = "postgres"))]
    match home.storage_url()? {
        Some(_) => {
            Err(home.config().invalid("storage.url", "this build lacks the feature `postgres`"))
        }
        None => Ok(()),
    }
}

#[cfg(not(feature = "postgres"))]
pub(super) async fn check(home: &Home) -> Vec<crate::Check> {
    Vec::from_iter(
        validate(home).err().map(|error| crate::Check::from_result("storage", Err(error))),
    )
}
