//! A memory provider that lasts as long as the process.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use hermes_text::keywords;
use hermes_types::UserId;

use super::{EndedSession, FinishedTurn, MemoryProvider, Prefetch};
use crate::{MemoryError, MemoryErrorKind};

/// A [`MemoryProvider`] for tests. It recalls the messages that share a word with the query.
/// Clones share their state.
#[derive(Clone, Debug, Default)]
pub struct InMemoryProvider(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    turns: Vec<FinishedTurn>,
    ended: Vec<EndedSession>,
    failure: Option<MemoryErrorKind>,
}

impl InMemoryProvider {
    /// A provider that knows nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes every call fail with `kind`, or work again.
    pub fn fail_with(&self, kind: Option<MemoryErrorKind>) {
        self.state().failure = kind;
    }

    /// The turns synced so far.
    pub fn turns(&self) -> Vec<FinishedTurn> {
        self.state().turns.clone()
    }

    /// The sessions ended so far.
    pub fn ended(&self) -> Vec<EndedSession> {
        self.state().ended.clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn working(&self) -> Result<MutexGuard<'_, State>, MemoryError> {
        let state = self.state();
        match state.failure {
            Some(kind) => Err(MemoryError::new(kind, "the in-memory provider was told to fail")),
            None => Ok(state),
        }
    }
}

#[async_trait]
impl MemoryProvider for InMemoryProvider {
    fn name(&self) -> &str {
        "in-memory"
    }

    async fn prefetch(&self, request: &Prefetch) -> Result<Vec<String>, MemoryError> {
        let (state, words) = (self.working()?, keywords(&request.query));
        let own = state.turns.iter().rev().filter(|turn| turn.user == request.user);
        let found =
            own.filter(|turn| keywords(&turn.message).iter().any(|word| words.contains(word)));
        Ok(found.take(request.limit).map(|turn| turn.message.clone()).collect())
    }

    async fn sync(&self, turn: &FinishedTurn) -> Result<(), MemoryError> {
        self.working()?.turns.push(turn.clone());
        Ok(())
    }

    async fn end_session(&self, session: &EndedSession) -> Result<(), MemoryError> {
        self.working()?.ended.push(session.clone());
        Ok(())
    }

    async fn forget(&self, user: &UserId) -> Result<(), MemoryError> {
        let mut state = self.working()?;
        state.turns.retain(|turn| turn.user != *user);
        state.ended.retain(|session| session.user != *user);
        Ok(())
    }
}
