//! The `GatewayStore` trait: keyed records, changed by conditional batches.

mod batch;
#[cfg(feature = "testing")]
pub(crate) mod conformance;
mod in_memory;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;
#[cfg(feature = "postgres")]
mod transfer;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use batch::{Batch, Condition, Write};
pub use in_memory::InMemoryGatewayStore;
#[cfg(feature = "postgres")]
pub use postgres::PostgresGatewayStore;
#[cfg(feature = "sqlite")]
pub use sqlite::{SqliteGatewayOptions, SqliteGatewayStore};

use crate::{GatewayError, GatewayErrorKind};

/// Keeps the gateway's state: routes, the inbox and outbox, leases, pairings and API records.
///
/// It is an ordered map from keys to JSON. Queues and fenced leases are built on top of it, once
/// for every store. A record that has expired, by the store's own clock, is absent to every
/// method, and the store reclaims its space by itself.
///
/// A key's first segment names its owner. Those under `lease/` and `pairing/` are left out of a
/// copy to another store: leases belong to running processes, and pairings have a copy of their own.
#[async_trait]
pub trait GatewayStore: Send + Sync {
    /// Reads one record.
    async fn get(&self, key: &str) -> Result<Option<Record>, GatewayError>;

    /// Reads records in the byte order of their keys.
    async fn list(&self, query: &RecordQuery) -> Result<Vec<Record>, GatewayError>;

    /// If every condition holds, applies every write, in order; otherwise changes nothing and
    /// fails with [`Conflict`](GatewayErrorKind::Conflict). Batches that name the same key, in a
    /// condition or a write, never overlap. On return the writes are durable.
    ///
    /// Returns the version of the records that it put. No key ever has the same version twice,
    /// even after being deleted. After `Unavailable`, the batch may or may not have been applied.
    async fn commit(&self, batch: Batch) -> Result<u64, GatewayError>;
}

#[async_trait]
#[deny(clippy::missing_trait_methods)]
impl<T: GatewayStore + ?Sized> GatewayStore for Arc<T> {
    async fn get(&self, key: &str) -> Result<Option<Record>, GatewayError> {
        (**self).get(key).await
    }

    async fn list(&self, query: &RecordQuery) -> Result<Vec<Record>, GatewayError> {
        (**self).list(query).await
    }

    async fn commit(&self, batch: Batch) -> Result<u64, GatewayError> {
        (**self).commit(batch).await
    }
}

/// One entry of a [`GatewayStore`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Record {
    /// Its key.
    pub key: String,
    /// Its value, exactly as it was put.
    pub value: Value,
    /// What [`Batch::if_version`] compares.
    pub version: u64,
    /// How long it has left, if it expires.
    pub expires_in: Option<Duration>,
}

impl Record {
    /// For a store to call.
    pub fn new(key: String, value: Value, version: u64, expires_in: Option<Duration>) -> Self {
        Self { key, value, version, expires_in }
    }

    /// The value as a `T`. Any other shape is [`Corrupt`](GatewayErrorKind::Corrupt).
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, GatewayError> {
        T::deserialize(&self.value).map_err(|error| {
            let message = format!("the gateway's record `{}` is damaged or too new", self.key);
            GatewayError::new(GatewayErrorKind::Corrupt, message).with_source(error)
        })
    }
}

/// Which records to [`list`](GatewayStore::list).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RecordQuery {
    /// Only keys that start with this. It is plain text, not a pattern.
    pub prefix: String,
    /// Only keys that sort after this: the last key of the page before.
    pub after: Option<String>,
    /// At most so many.
    pub limit: usize,
}

impl RecordQuery {
    /// The first 1,000 records whose keys start with `prefix`.
    pub fn new(prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), after: None, limit: 1000 }
    }

    /// Starts after `key`.
    pub fn with_after(mut self, key: impl Into<String>) -> Self {
        self.after = Some(key.into());
        self
    }

    /// Sets the size of a page.
    pub fn with_limit(mut self, limit: usize) -> Self {
        self.limit = limit;
        self
    }

    /// Reads every page.
    pub async fn all(mut self, store: &dyn GatewayStore) -> Result<Vec<Record>, GatewayError> {
        let mut records = Vec::new();
        loop {
            let page = store.list(&self).await?;
            let full = page.len() == self.limit;
            self.after = page.last().map(|last| last.key.clone());
            records.extend(page);
            if !full || self.after.is_none() {
                return Ok(records);
            }
        }
    }
}
