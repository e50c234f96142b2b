//! Sessions in PostgreSQL.

mod corpus;
mod read;
mod schema;
mod terms;
#[cfg(feature = "sqlite")]
mod transfer;
mod vectors;
mod write;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use hermes_postgres::{Database, args, store};
use hermes_types::{MessageId, Scope, SessionId};

use self::corpus::PostgresCorpus;
use self::schema::SESSIONS;
use self::vectors::Vectors;
use super::search::{Filter, Search, meaning};
use super::{
    Change, Deletion, Lease, NewSession, Parent, SearchHit, SearchQuery, SessionInfo, SessionQuery,
    SessionStore, StoredMessage, StoredSession, rules,
};
use crate::blocking::blocking;
use crate::{Embedder, MemoryError, MemoryErrorKind};

type Result<T, E = MemoryError> = std::result::Result<T, E>;

/// Sessions in PostgreSQL, which any number of processes may share. Cheap to clone.
///
/// A lease also ends when its process stalls for [`DatabaseOptions::lease`](hermes_postgres::DatabaseOptions)
/// and another wants it. A write under it is then a [`Conflict`](MemoryErrorKind::Conflict).
#[derive(Clone)]
pub struct PostgresSessions {
    database: Database,
    vectors: Option<Arc<Vectors>>,
}

impl PostgresSessions {
    /// The sessions in `database`. Their tables are made on first use.
    pub fn new(database: Database) -> Self {
        Self { database, vectors: None }
    }

    /// Also searches by meaning, if the database has pgvector or the role may add it. Messages are
    /// embedded in the background, the latest first.
    pub fn with_embedder(mut self, embedder: impl Embedder + 'static) -> Self {
        self.vectors = Some(Vectors::new(self.database.clone(), Box::new(embedder)));
        self
    }

    async fn revision(&self, scope: &Scope, id: &SessionId) -> Result<u64> {
        let mut db = self.database.connect(&SESSIONS).await?;
        Ok(read::session(&mut db, scope, id).await?.1)
    }

    /// The first step of a search.
    async fn find(
        &self,
        scope: &Scope,
        query: &SearchQuery,
        search: &mut Search,
    ) -> Result<Filter> {
        let mut db = self.database.connect(&SESSIONS).await?;
        let mut context_start = None;
        if let Some(live) = &query.outside_context_of {
            let first = format!(
                "SELECT m.id FROM sessions s, messages m WHERE s.id = $1 AND {} ORDER BY m.id + 0 LIMIT 1",
                read::IN_CONTEXT
            );
            let row = db.first(&first, args![live.as_str()]).await?;
            context_start = row.map(|row| row.get(0)).transpose()?.map(MessageId::new);
        }
        let filter = Filter::new(scope, query, context_start);
        search.find(&mut PostgresCorpus::new(&mut db, &query.text), &filter).await?;
        Ok(filter)
    }
}

fn lease_name(id: &SessionId) -> String {
    format!("session {id}")
}

impl fmt::Debug for PostgresSessions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresSessions").field("database", &self.database).finish_non_exhaustive()
    }
}

#[async_trait]
impl SessionStore for PostgresSessions {
    async fn create(&self, session: NewSession) -> Result<()> {
        let (info, mut db) = (SessionInfo::from(session), self.database.begin(&SESSIONS).await?);
        if !write::create(&mut db, &info).await? {
            return Err(rules::id_taken(&info.id));
        }
        if let Some(Parent::Continuation(replaced)) = &info.parent {
            let end = "UPDATE sessions SET end_reason = $2, revision = revision + 1 WHERE id = $1";
            db.run(end, args![replaced.as_str(), rules::ENDED_BY_COMPRESSION]).await?;
        }
        Ok(db.commit().await?)
    }

    async fn load(&self, scope: &Scope, id: &SessionId) -> Result<StoredSession> {
        let mut db = self.database.connect(&SESSIONS).await?;
        db.begin_reading().await?;
        let session = read::load(&mut db, scope, id).await?;
        db.commit().await?;
        Ok(session)
    }

    async fn transcript(&self, scope: &Scope, id: &SessionId) -> Result<Vec<StoredMessage>> {
        let mut db = self.database.connect(&SESSIONS).await?;
        read::session(&mut db, scope, id).await?;
        read::transcript(&mut db, id).await
    }

    async fn lock(&self, scope: &Scope, id: &SessionId) -> Result<Lease> {
        // Having to wait would tell a stranger that the session exists.
        self.revision(scope, id).await?;
        let held = self.database.lease(&lease_name(id)).await?;
        Ok(Lease::new(id.clone(), self.revision(scope, id).await?, held))
    }

    async fn write(&self, lease: &mut Lease, changes: Vec<Change>) -> Result<Vec<MessageId>> {
        let held = lease.guard::<store::Lease>().ok_or_else(|| {
            MemoryError::new(MemoryErrorKind::Invalid, "the lease is from another kind of store")
        })?;
        let (encoded, changes) = blocking(move || Ok((write::encode(&changes), changes))).await?;
        let mut db = self.database.begin(&SESSIONS).await?;
        held.fence(&mut db).await?;
        let session = (lease.session(), lease.revision());
        let (added, revision) = write::apply(&mut db, session, changes, encoded).await?;
        db.commit().await?;
        lease.set_revision(revision);
        self.vectors.iter().filter(|_| !added.is_empty()).for_each(Vectors::work_in_background);
        Ok(added)
    }

    async fn list(&self, scope: &Scope, query: &SessionQuery) -> Result<Vec<SessionInfo>> {
        read::list(&mut self.database.connect(&SESSIONS).await?, scope, query).await
    }

    async fn search(&self, scope: &Scope, query: &SearchQuery) -> Result<Vec<SearchHit>> {
        let Some(mut search) = Search::new(scope, query)? else { return Ok(Vec::new()) };
        let filter = self.find(scope, query, &mut search).await?;
        let mut nearest = None;
        if let Some(vectors) = &self.vectors
            && let Some(extension) = vectors.extension().await?
        {
            vectors.work_in_background();
            let (embedder, text) = (Some(&*vectors.embedder), search.text_to_embed());
            if let Some(vector) = meaning::embed_query(embedder, text, query.embedder_timeout).await
            {
                nearest = Some(vectors.nearest(extension, &vector, &filter).await?);
            }
        }
        let mut db = self.database.connect(&SESSIONS).await?;
        search.rank(&mut PostgresCorpus::new(&mut db, ""), &filter, nearest).await
    }

    async fn catch_up(&self) -> Result<()> {
        let Some(vectors) = &self.vectors else { return Ok(()) };
        vectors.catch_up().await
    }

    async fn delete(&self, scope: &Scope, deletion: &Deletion) -> Result<Vec<SessionInfo>> {
        let mut db = self.database.connect(&SESSIONS).await?;
        let doomed = deletion.select(read::list(&mut db, scope, &SessionQuery::all()).await?)?;
        let ids: Vec<String> = doomed.iter().map(|info| info.id.as_str().into()).collect();
        db.begin().await?;
        // No one statement may take too long.
        for some in ids.chunks(100) {
            db.run("DELETE FROM sessions WHERE id = ANY($1)", args![some]).await?;
        }
        db.commit().await?;
        Ok(doomed)
    }
}
