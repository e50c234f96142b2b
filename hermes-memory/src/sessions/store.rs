//! The `SessionStore` trait, and how a session is written to.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use hermes_types::{Message, MessageId, Scope, SessionId, Usage};
use serde_json::Value;

use super::{
    Deletion, NewMessage, NewSession, SearchHit, SearchQuery, SessionInfo, SessionQuery,
    StoredMessage, StoredSession,
};
use crate::{MemoryError, MemoryErrorKind};

/// Keeps conversations.
///
/// A session outside a call's scope is [`NotFound`](crate::MemoryErrorKind::NotFound), exactly
/// like one that does not exist.
#[async_trait]
pub trait SessionStore: Send + Sync {
    /// Starts an empty session. An id that is taken is `AlreadyExists`.
    async fn create(&self, session: NewSession) -> Result<(), MemoryError>;

    /// Reads what is needed to carry a session on. If another session has replaced it, as
    /// compression in the original does, that one is returned.
    async fn load(&self, scope: &Scope, id: &SessionId) -> Result<StoredSession, MemoryError>;

    /// Reads everything that was said, in order: also what [`Change::Compact`] took out of the
    /// context, but not what it put in, nor what was rewound.
    async fn transcript(
        &self,
        scope: &Scope,
        id: &SessionId,
    ) -> Result<Vec<StoredMessage>, MemoryError>;

    /// Waits until no one else, in any process, holds the session, and takes it. The lease ends
    /// when it is dropped or its process dies. Dropping the future gives up the wait.
    async fn lock(&self, scope: &Scope, id: &SessionId) -> Result<Lease, MemoryError>;

    /// Applies all of `changes`, in order, or none, and updates the lease's revision. On return
    /// they are durable. Returns the ids of the messages that were added, in order.
    ///
    /// A change that the store does not know is `Unsupported`.
    async fn write(
        &self,
        lease: &mut Lease,
        changes: Vec<Change>,
    ) -> Result<Vec<MessageId>, MemoryError>;

    /// Lists sessions, the most recently active first.
    async fn list(
        &self,
        scope: &Scope,
        query: &SessionQuery,
    ) -> Result<Vec<SessionInfo>, MemoryError>;

    /// Finds messages of the transcripts within `scope`, best first. It sees every write that has
    /// returned. By default it is `Unsupported`.
    async fn search(
        &self,
        scope: &Scope,
        query: &SearchQuery,
    ) -> Result<Vec<SearchHit>, MemoryError> {
        let _ = (scope, query);
        Err(MemoryError::new(MemoryErrorKind::Unsupported, "this session store cannot search"))
    }

    /// Waits until whatever search derives from the messages, such as an index or embeddings, is
    /// complete. Search works without it, but may then be slower and rank less well.
    async fn catch_up(&self) -> Result<(), MemoryError> {
        Ok(())
    }

    /// Removes sessions for good, from every index too, and returns them. Sessions that came from
    /// them and stay lose their parent. By default it is `Unsupported`.
    async fn delete(
        &self,
        scope: &Scope,
        deletion: &Deletion,
    ) -> Result<Vec<SessionInfo>, MemoryError> {
        let _ = (scope, deletion);
        Err(MemoryError::new(MemoryErrorKind::Unsupported, "this session store cannot delete"))
    }
}

#[async_trait]
#[deny(clippy::missing_trait_methods)]
impl<T: SessionStore + ?Sized> SessionStore for Arc<T> {
    async fn create(&self, session: NewSession) -> Result<(), MemoryError> {
        (**self).create(session).await
    }

    async fn load(&self, scope: &Scope, id: &SessionId) -> Result<StoredSession, MemoryError> {
        (**self).load(scope, id).await
    }

    async fn transcript(
        &self,
        scope: &Scope,
        id: &SessionId,
    ) -> Result<Vec<StoredMessage>, MemoryError> {
        (**self).transcript(scope, id).await
    }

    async fn lock(&self, scope: &Scope, id: &SessionId) -> Result<Lease, MemoryError> {
        (**self).lock(scope, id).await
    }

    async fn write(
        &self,
        lease: &mut Lease,
        changes: Vec<Change>,
    ) -> Result<Vec<MessageId>, MemoryError> {
        (**self).write(lease, changes).await
    }

    async fn list(
        &self,
        scope: &Scope,
        query: &SessionQuery,
    ) -> Result<Vec<SessionInfo>, MemoryError> {
        (**self).list(scope, query).await
    }

    async fn search(
        &self,
        scope: &Scope,
        query: &SearchQuery,
    ) -> Result<Vec<SearchHit>, MemoryError> {
        (**self).search(scope, query).await
    }

    async fn catch_up(&self) -> Result<(), MemoryError> {
        (**self).catch_up().await
    }

    async fn delete(
        &self,
        scope: &Scope,
        deletion: &Deletion,
    ) -> Result<Vec<SessionInfo>, MemoryError> {
        (**self).delete(scope, deletion).await
    }
}

/// One change to a session. A store answers a variant that it does not know with `Unsupported`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Change {
    /// Adds a message. It reopens a session that had ended.
    Append(NewMessage),
    /// Replaces the context with a shorter one. The old messages stay in the transcript and in
    /// search; the new ones, being copies and summaries, are in neither.
    Compact(Vec<Message>),
    /// Undoes this message and all later ones. They are kept, but leave the context, the
    /// transcript and search. It may be one that is only in the transcript, which empties the context.
    Rewind(MessageId),
    /// Sets one key of the session's state. `null` removes the key.
    SetState(String, Value),
    /// Counts one call of a model.
    AddUsage(ModelCall),
    /// Names the model that the session now runs on.
    SetModel(String),
    /// Sets the title, of at most 100 characters; a blank one removes it. One that another
    /// session of the same user has is `AlreadyExists`.
    SetTitle(String),
    /// Ends the session, with a reason such as `cli_close`. The first reason stays.
    End(String),
}

/// One call of a model.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ModelCall {
    /// The model's name.
    pub model: String,
    /// What the call used.
    pub usage: Usage,
}

impl ModelCall {
    /// A call of `model` that used `usage`.
    pub fn new(model: impl Into<String>, usage: Usage) -> Self {
        Self { model: model.into(), usage }
    }
}

/// The sole right to write to one session.
pub struct Lease {
    session: SessionId,
    revision: u64,
    guard: Box<dyn Any + Send + Sync>,
}

impl Lease {
    /// For a store to call. Dropping `guard` must release the session.
    pub fn new(session: SessionId, revision: u64, guard: impl Any + Send + Sync) -> Self {
        Self { session, revision, guard: Box::new(guard) }
    }

    /// The session that is held.
    pub fn session(&self) -> &SessionId {
        &self.session
    }

    /// An opaque number that changes whenever the session's context or state does. While it
    /// equals [`StoredSession::revision`], that copy is current.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// For a store to call after a write.
    pub fn set_revision(&mut self, revision: u64) {
        self.revision = revision;
    }

    /// The store's own guard, such as a fencing token.
    pub fn guard<T: Any>(&self) -> Option<&T> {
        self.guard.downcast_ref()
    }
}

impl fmt::Debug for Lease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lease").field("session", &self.session).finish_non_exhaustive()
    }
}
