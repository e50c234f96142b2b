//! A store that lasts as long as the process.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use serde_json::Value;
use tokio::time::Instant;

use super::{Batch, GatewayStore, Record, RecordQuery, Write};
use crate::{GatewayError, lock};

/// A [`GatewayStore`] in memory. Clones share the records. Expiry follows tokio's clock.
#[derive(Clone, Debug, Default)]
pub struct InMemoryGatewayStore(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    entries: BTreeMap<String, Entry>,
    version: u64,
    /// The number of entries at which the expired ones are next dropped.
    purge_at: usize,
}

#[derive(Debug)]
struct Entry {
    value: Value,
    version: u64,
    expires: Option<Instant>,
}

impl Entry {
    fn is_live(&self, now: Instant) -> bool {
        self.expires.is_none_or(|expires| expires > now)
    }

    fn record(&self, key: &str, now: Instant) -> Option<Record> {
        let left = self.expires.map(|expires| expires - now);
        self.is_live(now).then(|| Record::new(key.into(), self.value.clone(), self.version, left))
    }
}

impl InMemoryGatewayStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }
}

#[async_trait]
impl GatewayStore for InMemoryGatewayStore {
    async fn get(&self, key: &str) -> Result<Option<Record>, GatewayError> {
        Ok(lock(&self.0).entries.get(key).and_then(|entry| entry.record(key, Instant::now())))
    }

    async fn list(&self, query: &RecordQuery) -> Result<Vec<Record>, GatewayError> {
        let start = match query.after.as_deref() {
            Some(after) if after >= query.prefix.as_str() => Bound::Excluded(after),
            _ => Bound::Included(query.prefix.as_str()),
        };
        let (state, now) = (lock(&self.0), Instant::now());
        let range = state.entries.range::<str, _>((start, Bound::Unbounded));
        let matching = range.take_while(|(key, _)| key.starts_with(&query.prefix));
        Ok(matching.filter_map(|(key, entry)| entry.record(key, now)).take(query.limit).collect())
    }

    async fn commit(&self, batch: Batch) -> Result<u64, GatewayError> {
        batch.validate()?;
        let (mut state, now) = (lock(&self.0), Instant::now());
        for condition in &batch.conditions {
            let entry = state.entries.get(&condition.key).filter(|entry| entry.is_live(now));
            condition.check(entry.map(|entry| entry.version))?;
        }
        state.version += 1;
        let version = state.version;
        for write in batch.writes {
            match write {
                Write::Put { key, value, life } => {
                    let expires = life.map(|life| now + life);
                    state.entries.insert(key, Entry { value, version, expires });
                }
                Write::Renew { key, life } => {
                    if let Some(entry) = state.entries.get_mut(&key).filter(|e| e.is_live(now)) {
                        entry.expires = Some(now + life);
                    }
                }
                Write::Delete { key } => drop(state.entries.remove(&key)),
            }
        }
        if state.entries.len() > state.purge_at {
            state.entries.retain(|_, entry| entry.is_live(now));
            state.purge_at = state.entries.len() * 2;
        }
        Ok(version)
    }
}
