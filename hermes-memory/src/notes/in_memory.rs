//! Notes that last as long as the process.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use hermes_types::Scope;

use super::store::stale;
use super::{MemoryStore, Notes, NotesUpdate, RetiredNote};
use crate::MemoryError;

/// A [`MemoryStore`] for tests and throwaway runs. Clones share their notes.
#[derive(Clone, Debug, Default)]
pub struct InMemoryNotes(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    scopes: HashMap<Scope, (Notes, Vec<RetiredNote>)>,
    writes: u64,
}

impl InMemoryNotes {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl MemoryStore for InMemoryNotes {
    async fn read(&self, scope: &Scope) -> Result<Notes, MemoryError> {
        Ok(self.state().scopes.get(scope).map(|(notes, _)| notes.clone()).unwrap_or_default())
    }

    async fn write(&self, scope: &Scope, update: NotesUpdate) -> Result<(), MemoryError> {
        let state = &mut *self.state();
        let (notes, history) = state.scopes.entry(scope.clone()).or_default();
        if notes.revision != update.revision {
            return Err(stale());
        }
        state.writes += 1;
        *notes = Notes::new(update.entries, state.writes.to_string());
        let ids = history.len() as u64 + 1..;
        history.extend(update.retired.into_iter().zip(ids).map(|(note, id)| note.with_id(id)));
        Ok(())
    }

    async fn history(&self, scope: &Scope) -> Result<Vec<RetiredNote>, MemoryError> {
        Ok(self.state().scopes.get(scope).map(|(_, history)| history.clone()).unwrap_or_default())
    }

    async fn erase(&self, scope: &Scope) -> Result<(), MemoryError> {
        self.state().scopes.remove(scope);
        Ok(())
    }

    async fn scopes(&self) -> Result<Vec<Scope>, MemoryError> {
        let state = self.state();
        let used = state
            .scopes
            .iter()
            .filter(|(_, (notes, history))| !notes.entries.is_empty() || !history.is_empty());
        Ok(used.map(|(scope, _)| scope.clone()).collect())
    }
}
