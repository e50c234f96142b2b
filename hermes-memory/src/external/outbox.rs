//! What waits to be sent to a provider.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use async_trait::async_trait;
use hermes_types::{SessionId, UserId};
use serde::{Deserialize, Serialize};

use super::provider::uuid;
use super::{EndedSession, FinishedTurn};
use crate::MemoryError;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Item {
    Turn(FinishedTurn),
    End(EndedSession),
}

impl Item {
    pub(super) fn whose(&self) -> (&UserId, &SessionId) {
        match self {
            Self::Turn(turn) => (&turn.user, &turn.session),
            Self::End(end) => (&end.user, &end.session),
        }
    }
}

/// A new key. Keys sort by the time they were made.
pub(super) fn new_key() -> String {
    let nanos = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
    format!("{nanos:020}-{}", &uuid()[..8])
}

#[async_trait]
pub(super) trait Outbox: Send + Sync {
    async fn put(&self, key: String, item: Item) -> Result<(), MemoryError>;

    /// The keys of the waiting items, oldest first.
    async fn keys(&self) -> Result<Vec<String>, MemoryError>;

    /// `None` if it has been removed meanwhile.
    async fn get(&self, key: &str) -> Result<Option<Item>, MemoryError>;

    async fn remove(&self, key: &str) -> Result<(), MemoryError>;

    /// Stops an item from being sent, and keeps it if the outbox can.
    async fn set_aside(&self, key: &str) -> Result<(), MemoryError>;

    /// Removes what is waiting or set aside for `user`, or for just one of their sessions.
    async fn purge(&self, user: &UserId, session: Option<&SessionId>) -> Result<(), MemoryError>;

    /// Keeps other processes from sending, unless one of them is at it.
    fn try_lock(&self) -> Result<Option<Box<dyn Any + Send>>, MemoryError>;
}

#[derive(Default)]
pub(super) struct InMemoryOutbox(Mutex<BTreeMap<String, Item>>);

impl InMemoryOutbox {
    fn items(&self) -> MutexGuard<'_, BTreeMap<String, Item>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) fn is_for(item: &Item, user: &UserId, session: Option<&SessionId>) -> bool {
    item.whose().0 == user && session.is_none_or(|session| session == item.whose().1)
}

#[async_trait]
impl Outbox for InMemoryOutbox {
    async fn put(&self, key: String, item: Item) -> Result<(), MemoryError> {
        self.items().insert(key, item);
        Ok(())
    }

    async fn keys(&self) -> Result<Vec<String>, MemoryError> {
        Ok(self.items().keys().cloned().collect())
    }

    async fn get(&self, key: &str) -> Result<Option<Item>, MemoryError> {
        Ok(self.items().get(key).cloned())
    }

    async fn remove(&self, key: &str) -> Result<(), MemoryError> {
        self.items().remove(key);
        Ok(())
    }

    async fn set_aside(&self, key: &str) -> Result<(), MemoryError> {
        self.remove(key).await
    }

    async fn purge(&self, user: &UserId, session: Option<&SessionId>) -> Result<(), MemoryError> {
        self.items().retain(|_, item| !is_for(item, user, session));
        Ok(())
    }

    fn try_lock(&self) -> Result<Option<Box<dyn Any + Send>>, MemoryError> {
        Ok(Some(Box::new(())))
    }
}
