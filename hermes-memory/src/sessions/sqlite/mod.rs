//! Sessions in SQLite, in the `state.db` format of Python Hermes Agent.

mod codec;
mod corpus;
mod database;
mod error;
mod index;
mod lease;
mod read;
mod rows;
mod schema;
mod searcher;
#[cfg(feature = "postgres")]
pub(super) mod transfer;
mod vectors;
mod write;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use hermes_files::FileError;
use hermes_types::{MessageId, Scope, SessionId};

use self::database::Database;
use self::error::Failure;
use self::lease::{Held, Locks};
use self::searcher::{Searcher, UNSCRUBBED};
use super::{
    Change, Deletion, Lease, NewSession, SearchHit, SearchQuery, SessionInfo, SessionQuery,
    SessionStore, StoredMessage, StoredSession,
};
use crate::blocking::blocking;
use crate::{Embedder, MemoryError, MemoryErrorKind};

/// How long a deletion, other than of a whole user, spends on rewriting the FTS5 tables.
const SCRUB_PATIENCE: Duration = Duration::from_secs(5);

/// Sessions in a SQLite file that Python Hermes Agent can use at the same time.
///
/// It is cheap to clone, and any number of processes may open one file. Beside the file it keeps
/// two folders that hold nothing of record: `<file>.index` and `<file>.locks`.
#[derive(Clone, Debug)]
pub struct SqliteSessions {
    database: Arc<Database>,
    locks: Arc<Locks>,
    searcher: Arc<Searcher>,
}

/// How to open a [`SqliteSessions`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SqliteOptions {
    /// Whether to use write-ahead logging, which is unsafe on network and VM-shared mounts.
    /// By default a new file uses it, and an existing one stays as it is.
    pub wal: Option<bool>,
}

impl SqliteSessions {
    /// Opens the file, and makes it and its folder if they are missing.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, MemoryError> {
        Self::open_with(path, SqliteOptions::default()).await
    }

    /// Like [`open`](Self::open), with options.
    pub async fn open_with(
        path: impl AsRef<Path>,
        options: SqliteOptions,
    ) -> Result<Self, MemoryError> {
        let given = path.as_ref().to_owned();
        let database = blocking(move || {
            // Every name of one file must lead to the same locks.
            let path = given.canonicalize().or_else(|_| std::path::absolute(&given));
            let path = path.map_err(|error| Failure::from(FileError::io("open", &given, error)));
            path.and_then(|path| Database::open(path, options.wal)).map_err(|e| e.explain(&given))
        })
        .await?;
        let locks = Arc::new(Locks::new(database.beside(".locks")));
        let database = Arc::new(database);
        Ok(Self { searcher: Searcher::new(database.clone(), None), database, locks })
    }

    /// Also searches by meaning. Messages are embedded in the background, the latest first.
    pub fn with_embedder(mut self, embedder: impl Embedder + 'static) -> Self {
        self.searcher = Searcher::new(self.database.clone(), Some(Arc::new(embedder)));
        self
    }
}

#[async_trait]
impl SessionStore for SqliteSessions {
    async fn create(&self, session: NewSession) -> Result<(), MemoryError> {
        self.database.write(move |db| write::create(db, &session)).await
    }

    async fn load(&self, scope: &Scope, id: &SessionId) -> Result<StoredSession, MemoryError> {
        let (scope, id) = (scope.clone(), id.clone());
        self.database.read(move |db| read::load(db, &scope, &id)).await
    }

    async fn transcript(
        &self,
        scope: &Scope,
        id: &SessionId,
    ) -> Result<Vec<StoredMessage>, MemoryError> {
        let (scope, id) = (scope.clone(), id.clone());
        self.database.read(move |db| read::transcript(db, &scope, &id)).await
    }

    async fn lock(&self, scope: &Scope, id: &SessionId) -> Result<Lease, MemoryError> {
        let revision = || {
            let (scope, id) = (scope.clone(), id.clone());
            self.database.read(move |db| Ok(read::revision(db, &scope, &id)?.1))
        };
        // Having to wait would tell a stranger that the session exists.
        revision().await?;
        let held = self.locks.acquire(id).await;
        let held = held.map_err(|error| Failure::from(error).explain(self.database.path()))?;
        Ok(Lease::new(id.clone(), revision().await?, Arc::new(held)))
    }

    async fn write(
        &self,
        lease: &mut Lease,
        changes: Vec<Change>,
    ) -> Result<Vec<MessageId>, MemoryError> {
        let held = lease.guard::<Arc<Held>>().cloned().ok_or_else(|| {
            MemoryError::new(MemoryErrorKind::Invalid, "the lease is from another kind of store")
        })?;
        let (id, known) = (lease.session().clone(), lease.revision());
        let (added, revision) = (self.database.write(move |db| {
            // If the caller gives up and drops the lease, the session stays held until this ends.
            let _held = &held;
            write::apply(db, &id, known, &changes)
        }))
        .await?;
        lease.set_revision(revision);
        self.searcher.notice_messages();
        Ok(added)
    }

    async fn list(
        &self,
        scope: &Scope,
        query: &SessionQuery,
    ) -> Result<Vec<SessionInfo>, MemoryError> {
        let (scope, query) = (scope.clone(), query.clone());
        self.database.read(move |db| read::list(db, &scope, &query)).await
    }

    async fn search(
        &self,
        scope: &Scope,
        query: &SearchQuery,
    ) -> Result<Vec<SearchHit>, MemoryError> {
        self.searcher.search(scope, query).await
    }

    async fn catch_up(&self) -> Result<(), MemoryError> {
        self.searcher.catch_up().await
    }

    async fn delete(
        &self,
        scope: &Scope,
        deletion: &Deletion,
    ) -> Result<Vec<SessionInfo>, MemoryError> {
        let patience = if deletion.is_of_user() { Duration::MAX } else { SCRUB_PATIENCE };
        let (scope, deletion) = (scope.clone(), deletion.clone());
        let removal = self.database.write(move |db| {
            let doomed = deletion.select(read::list(db, &scope, &SessionQuery::all())?)?;
            doomed.iter().try_for_each(|session| write::remove(db, &session.id))?;
            if !doomed.is_empty() {
                schema::set_meta(db, UNSCRUBBED, &fastrand::u64(..).to_string())?;
            }
            Ok((doomed, schema::meta(db, UNSCRUBBED)?))
        });
        let (removed, unscrubbed) = removal.await?;
        if let Some(mark) = unscrubbed {
            self.searcher.scrub(mark, patience).await.map_err(|error| {
                let message = format!(
                    "the sessions were deleted, but an index may still hold words of them: {error}"
                );
                MemoryError::new(error.kind(), message)
            })?;
        }
        Ok(removed)
    }
}
