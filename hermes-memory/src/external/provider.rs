//! The `MemoryProvider` trait, and what it takes.

use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use hermes_types::{SessionId, Tool, UserId};
use serde::{Deserialize, Serialize};

use crate::{MemoryError, MemoryErrorKind};

/// A memory system beside the built-in ones. What one user told it must never reach another.
///
/// [`ExternalMemory`](crate::ExternalMemory) supplies timeouts and queueing. It sends a turn or a
/// session's end again after any error except [`Invalid`](MemoryErrorKind::Invalid).
#[async_trait]
pub trait MemoryProvider: Send + Sync {
    /// A short name for messages, such as `mem0`.
    fn name(&self) -> &str;

    /// What is known that bears on a user's message, best first.
    async fn prefetch(&self, request: &Prefetch) -> Result<Vec<String>, MemoryError>;

    /// Takes in a finished turn.
    async fn sync(&self, turn: &FinishedTurn) -> Result<(), MemoryError>;

    /// Extracts what is to be kept of a session. Its turns have been synced.
    async fn end_session(&self, _session: &EndedSession) -> Result<(), MemoryError> {
        Ok(())
    }

    /// Tools for the model. Each must act for the user of its context alone.
    fn tools(&self) -> Vec<Arc<dyn Tool>> {
        Vec::new()
    }

    /// Destroys everything about a guest.
    async fn forget(&self, _user: &UserId) -> Result<(), MemoryError> {
        let message = format!("{} cannot delete a user; do that in the service", self.name());
        Err(MemoryError::new(MemoryErrorKind::Unsupported, message))
    }
}

#[async_trait]
#[deny(clippy::missing_trait_methods)]
impl<T: MemoryProvider + ?Sized> MemoryProvider for Arc<T> {
    fn name(&self) -> &str {
        (**self).name()
    }

    async fn prefetch(&self, request: &Prefetch) -> Result<Vec<String>, MemoryError> {
        (**self).prefetch(request).await
    }

    async fn sync(&self, turn: &FinishedTurn) -> Result<(), MemoryError> {
        (**self).sync(turn).await
    }

    async fn end_session(&self, session: &EndedSession) -> Result<(), MemoryError> {
        (**self).end_session(session).await
    }

    fn tools(&self) -> Vec<Arc<dyn Tool>> {
        (**self).tools()
    }

    async fn forget(&self, user: &UserId) -> Result<(), MemoryError> {
        (**self).forget(user).await
    }
}

/// The argument of [`MemoryProvider::prefetch`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Prefetch {
    /// Whose memory to search.
    pub user: UserId,
    /// The session that asks.
    pub session: SessionId,
    /// What the user said.
    pub query: String,
    /// About how many items are wanted.
    pub limit: usize,
}

impl Prefetch {
    /// A request for five items.
    pub fn new(
        user: impl Into<UserId>,
        session: impl Into<SessionId>,
        query: impl Into<String>,
    ) -> Self {
        Self { user: user.into(), session: session.into(), query: query.into(), limit: 5 }
    }
}

/// A user's message and the agent's final reply.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FinishedTurn {
    /// A UUID that stays the same when the turn is sent again.
    pub id: String,
    /// Whose turn it was.
    pub user: UserId,
    /// Its session.
    pub session: SessionId,
    /// What the user said.
    pub message: String,
    /// What the agent answered.
    pub reply: String,
    /// When it finished.
    pub at: SystemTime,
}

impl FinishedTurn {
    /// A turn that finished just now.
    pub fn new(
        user: impl Into<UserId>,
        session: impl Into<SessionId>,
        message: impl Into<String>,
        reply: impl Into<String>,
    ) -> Self {
        let (user, session) = (user.into(), session.into());
        let (message, reply) = (message.into(), reply.into());
        Self { id: uuid(), user, session, message, reply, at: SystemTime::now() }
    }
}

/// The argument of [`MemoryProvider::end_session`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct EndedSession {
    /// Whose session it was.
    pub user: UserId,
    /// The session.
    pub session: SessionId,
    /// What the user said in it, in order.
    pub messages: Vec<String>,
}

impl EndedSession {
    /// A session in which `user` said `messages`.
    pub fn new(
        user: impl Into<UserId>,
        session: impl Into<SessionId>,
        messages: Vec<String>,
    ) -> Self {
        Self { user: user.into(), session: session.into(), messages }
    }
}

/// A random UUID of version 4. The standard hasher's keys come from the operating system.
pub(super) fn uuid() -> String {
    use std::hash::{BuildHasher, RandomState};
    let random = || RandomState::new().hash_one(SystemTime::now());
    let hex = format!("{:016x}{:016x}", random(), random());
    format!("{}-{}-4{}-a{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}
