//! Writes that happen together, and what they depend on.

use std::time::Duration;

use serde_json::Value;

use crate::{GatewayError, GatewayErrorKind};

const LONGEST_KEY: usize = 1024;
const LONGEST_LIFE: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// Writes that a [`GatewayStore`](crate::GatewayStore) applies all together or not at all.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
#[non_exhaustive]
pub struct Batch {
    /// What must hold before any write.
    pub conditions: Vec<Condition>,
    /// The writes. A store refuses one that it does not know as `Unsupported`.
    pub writes: Vec<Write>,
}

/// The state that one key must be in.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Condition {
    /// The key.
    pub key: String,
    /// The version that its record must have, or `None` if it must have no record.
    pub version: Option<u64>,
}

/// One change to a key.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Write {
    /// Sets a record.
    #[non_exhaustive]
    Put {
        /// Its key.
        key: String,
        /// Its value.
        value: Value,
        /// How long it lives: for ever, if `None`.
        life: Option<Duration>,
    },
    /// Gives a record, if there is one, a new life. Its version stays.
    #[non_exhaustive]
    Renew {
        /// Its key.
        key: String,
        /// How long it lives from now.
        life: Duration,
    },
    /// Removes a record, if there is one.
    #[non_exhaustive]
    Delete {
        /// Its key.
        key: String,
    },
}

impl Write {
    /// The key that it changes.
    pub fn key(&self) -> &str {
        match self {
            Self::Put { key, .. } | Self::Renew { key, .. } | Self::Delete { key } => key,
        }
    }
}

impl Condition {
    /// For a store to call, with the version that the key has now.
    pub fn check(&self, current: Option<u64>) -> Result<(), GatewayError> {
        if current == self.version {
            return Ok(());
        }
        let message = format!("the record `{}` was changed by someone else", self.key);
        Err(GatewayError::new(GatewayErrorKind::Conflict, message))
    }
}

impl Batch {
    /// A batch that does nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Requires that `key` has this version, or with `None` that it has no record.
    pub fn if_version(mut self, key: impl Into<String>, version: impl Into<Option<u64>>) -> Self {
        self.conditions.push(Condition { key: key.into(), version: version.into() });
        self
    }

    /// Requires that `key` has no record.
    pub fn if_absent(self, key: impl Into<String>) -> Self {
        self.if_version(key, None)
    }

    /// Sets a record that does not expire.
    pub fn put(self, key: impl Into<String>, value: Value) -> Self {
        self.put_for(key, value, None)
    }

    /// Sets a record that expires after `life`.
    pub fn put_for(
        mut self,
        key: impl Into<String>,
        value: Value,
        life: impl Into<Option<Duration>>,
    ) -> Self {
        self.writes.push(Write::Put { key: key.into(), value, life: life.into() });
        self
    }

    /// Lets a record live for `life` from now, without changing its version.
    pub fn renew(mut self, key: impl Into<String>, life: Duration) -> Self {
        self.writes.push(Write::Renew { key: key.into(), life });
        self
    }

    /// Removes a record.
    pub fn delete(mut self, key: impl Into<String>) -> Self {
        self.writes.push(Write::Delete { key: key.into() });
        self
    }

    /// Every key that it names, in a condition or a write.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        let read = self.conditions.iter().map(|condition| condition.key.as_str());
        read.chain(self.writes.iter().map(Write::key))
    }

    /// For a store to call first. Keys have 1 to 1,024 bytes and no NUL, and lives are at most a century.
    pub fn validate(&self) -> Result<(), GatewayError> {
        let invalid = |message| Err(GatewayError::new(GatewayErrorKind::Invalid, message));
        if self.keys().any(|key| key.is_empty() || key.len() > LONGEST_KEY || key.contains('\0')) {
            return invalid("a record's key must have 1 to 1,024 bytes, and no NUL");
        }
        let too_long = |write: &Write| match write {
            Write::Put { life: Some(life), .. } | Write::Renew { life, .. } => *life > LONGEST_LIFE,
            _ => false,
        };
        if self.writes.iter().any(too_long) {
            return invalid("a record that expires must do so within a century");
        }
        Ok(())
    }
}
