//! The `MemoryStore` trait, and what it takes and returns.

use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use hermes_types::Scope;
use serde::{Deserialize, Serialize};

use super::format;
use crate::MemoryError;

/// Keeps notes: one list for [`Scope::Shared`] and one for each user.
///
/// A store only keeps what it is given. Limits, screening, matching and merging are the work of
/// [`Notebook`](crate::Notebook), the same for every store.
#[async_trait]
pub trait MemoryStore: Send + Sync {
    /// The notes of exactly this scope. A scope that was never written has none.
    async fn read(&self, scope: &Scope) -> Result<Notes, MemoryError>;

    /// Replaces the scope's entries and adds to its history, durably. If the notes are no longer
    /// at the update's revision, nothing changes and the error is a
    /// [`Conflict`](crate::MemoryErrorKind::Conflict).
    async fn write(&self, scope: &Scope, update: NotesUpdate) -> Result<(), MemoryError>;

    /// Every note that has left the scope, oldest first.
    async fn history(&self, scope: &Scope) -> Result<Vec<RetiredNote>, MemoryError>;

    /// Destroys the scope's notes and history. A scope that has none is not an error.
    async fn erase(&self, scope: &Scope) -> Result<(), MemoryError>;

    /// The scopes that have notes or a history, in any order.
    async fn scopes(&self) -> Result<Vec<Scope>, MemoryError>;

    /// Whether the caller may ask a model to merge this revision. A store that several processes
    /// share should say yes once, so that a merge that fails is not paid for by each of them.
    async fn claim_merge(&self, _scope: &Scope, _revision: &str) -> Result<bool, MemoryError> {
        Ok(true)
    }
}

#[async_trait]
#[deny(clippy::missing_trait_methods)]
impl<T: MemoryStore + ?Sized> MemoryStore for Arc<T> {
    async fn read(&self, scope: &Scope) -> Result<Notes, MemoryError> {
        (**self).read(scope).await
    }

    async fn write(&self, scope: &Scope, update: NotesUpdate) -> Result<(), MemoryError> {
        (**self).write(scope, update).await
    }

    async fn history(&self, scope: &Scope) -> Result<Vec<RetiredNote>, MemoryError> {
        (**self).history(scope).await
    }

    async fn erase(&self, scope: &Scope) -> Result<(), MemoryError> {
        (**self).erase(scope).await
    }

    async fn scopes(&self) -> Result<Vec<Scope>, MemoryError> {
        (**self).scopes().await
    }

    async fn claim_merge(&self, scope: &Scope, revision: &str) -> Result<bool, MemoryError> {
        (**self).claim_merge(scope, revision).await
    }
}

/// The notes of one scope at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Notes {
    /// The notes, in order.
    pub entries: Vec<String>,
    /// An opaque value that differs whenever the entries do.
    pub revision: String,
    /// What the user should know about how they were stored, such as a broken encoding.
    pub warnings: Vec<String>,
}

impl Notes {
    /// Notes at a revision.
    pub fn new(entries: Vec<String>, revision: impl Into<String>) -> Self {
        Self { entries, revision: revision.into(), warnings: Vec::new() }
    }

    /// The entries as one text, with a line that holds only `§` between each two.
    pub fn text(&self) -> String {
        format::join(&self.entries)
    }

    /// The length of [`text`](Self::text) in characters, which is what limits apply to.
    pub fn chars(&self) -> usize {
        format::chars(&self.entries)
    }
}

/// The argument of [`MemoryStore::write`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NotesUpdate {
    /// The revision that the new entries were made from.
    pub revision: String,
    /// All of the new entries.
    pub entries: Vec<String>,
    /// What to add to the history.
    pub retired: Vec<RetiredNote>,
}

impl NotesUpdate {
    /// An update that retires nothing.
    pub fn new(revision: impl Into<String>, entries: Vec<String>) -> Self {
        Self { revision: revision.into(), entries, retired: Vec::new() }
    }

    /// Sets what to add to the history.
    pub fn with_retired(mut self, retired: Vec<RetiredNote>) -> Self {
        self.retired = retired;
        self
    }
}

/// A note that was replaced, removed or merged away.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RetiredNote {
    /// Names it within its scope for good. The store sets it, and ignores it in an update.
    pub id: u64,
    /// The note as it was.
    pub text: String,
    /// Why it left, such as `replaced`, `removed` or `merged`.
    pub reason: String,
    /// When it left. A store keeps at least the whole seconds.
    pub at: SystemTime,
}

impl RetiredNote {
    /// A note that leaves now.
    pub fn new(text: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { id: 0, text: text.into(), reason: reason.into(), at: SystemTime::now() }
    }

    /// Sets the id.
    pub fn with_id(mut self, id: u64) -> Self {
        self.id = id;
        self
    }

    /// Sets the time.
    pub fn with_time(mut self, at: SystemTime) -> Self {
        self.at = at;
        self
    }
}

/// The error for an update that was made from another revision.
pub(super) fn stale() -> MemoryError {
    let message = "the notes have changed since they were read; read them again";
    MemoryError::new(crate::MemoryErrorKind::Conflict, message)
}
