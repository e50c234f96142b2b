//! Embeddings, in pgvector.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use hermes_postgres::store::{Connection, Row};
use hermes_postgres::{Database, DatabaseError, DatabaseErrorKind, args};
use tokio::sync::{Mutex, OnceCell};

use super::Result;
use super::corpus::{FACT_COUNT, FACTS, admitted, facts};
use super::schema::{SESSIONS, VECTORS};
use crate::Embedder;
use crate::sessions::search::{Filter, Match, Nearest, meaning};

const LEASE: &str = "embeddings";
const BATCH: i64 = 16;
const CANDIDATES: usize = 1000;
const SAMPLE: usize = 200;
/// A search compares the query with the latest so many messages in its scope, exactly.
const MAX_COMPARED: usize = 100_000;
/// A message may be committed after others with so many later ids.
const LATE: i64 = 1000;
const DELAY: Duration = Duration::from_millis(250);
const REST: Duration = Duration::from_secs(30);

pub(super) struct Vectors {
    database: Database,
    pub(super) embedder: Box<dyn Embedder>,
    /// The quoted schema of pgvector, if the database has it.
    extension: OnceCell<Option<String>>,
    /// Every message up to this one has been embedded.
    done_to: AtomicI64,
    wanted: AtomicBool,
    /// Held by the background task, while there is one.
    background: Arc<Mutex<()>>,
}

impl Vectors {
    pub(super) fn new(database: Database, embedder: Box<dyn Embedder>) -> Arc<Self> {
        let (extension, done_to, wanted, background) = Default::default();
        Arc::new(Self { database, embedder, extension, done_to, wanted, background })
    }

    pub(super) async fn extension(&self) -> Result<Option<&str>> {
        Ok(self.extension.get_or_try_init(|| self.install()).await?.as_deref())
    }

    async fn install(&self) -> Result<Option<String>, DatabaseError> {
        let find =
            "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector'";
        let mut db = self.database.begin(&SESSIONS).await?;
        // Every profile shares the extension, and so this lock.
        db.run("SELECT pg_advisory_xact_lock(hashtextextended('pgvector', 0))", &[]).await?;
        let available = "SELECT FROM pg_available_extensions WHERE name = 'vector'";
        if db.first(available, &[]).await?.is_none() {
            tracing::warn!("searching by words alone: the database server has no pgvector");
            return Ok(None);
        }
        match db.run("CREATE EXTENSION IF NOT EXISTS vector SCHEMA public", &[]).await {
            Err(error) if error.kind() != DatabaseErrorKind::Unavailable => {
                tracing::warn!(%error, "searching by words alone; run `CREATE EXTENSION vector`");
                return Ok(None);
            }
            created => created?,
        }
        let schema = db.one(find, &[]).await?.get(0)?;
        db.commit().await?;
        Ok(Some(schema))
    }

    async fn connect(&self) -> Result<Connection> {
        Ok(self.database.connect(&VECTORS).await?)
    }

    pub(super) async fn nearest(
        &self,
        extension: &str,
        query: &[f32],
        filter: &Filter,
    ) -> Result<Nearest> {
        let (admitted, args) = admitted(filter, [self.embedder.model().into(), query.into()]);
        let select = format!(
            "WITH compared AS MATERIALIZED (
                SELECT {FACTS}, 1 - {extension}.cosine_distance(v.embedding,
                    (SELECT $10::float4[]::{extension}.vector)) AS cosine
                FROM message_terms t JOIN message_vectors v ON v.id = t.id
                WHERE {admitted} AND v.model = $9
                  AND {extension}.vector_dims(v.embedding) = cardinality($10::float4[])
                ORDER BY t.id DESC LIMIT {MAX_COMPARED})
             (SELECT *, true FROM compared WHERE cosine <> 'NaN' ORDER BY cosine DESC LIMIT {CANDIDATES})
             UNION ALL
             (SELECT *, false FROM compared WHERE cosine <> 'NaN' ORDER BY hashint8(id) LIMIT {SAMPLE})"
        );
        let mut nearest = Nearest::default();
        for row in self.connect().await?.all(&select, &args).await? {
            let score = row.get::<f64>(FACT_COUNT)? as f32;
            match row.get(FACT_COUNT + 1)? {
                true => nearest.matches.push(Match { facts: facts(&row, 0)?, score }),
                false => nearest.sample.push(score),
            }
        }
        Ok(nearest)
    }

    /// Embeds every message that lacks a vector of this model.
    pub(super) async fn catch_up(self: &Arc<Self>) -> Result<()> {
        self.done_to.store(0, Ordering::Relaxed);
        Self::work(&Arc::downgrade(self)).await
    }

    /// Call it after adding messages.
    pub(super) fn work_in_background(self: &Arc<Self>) {
        self.wanted.store(true, Ordering::Relaxed);
        let Ok(running) = self.background.clone().try_lock_owned() else { return };
        let this = Arc::downgrade(self);
        tokio::spawn(async move {
            let _running = running;
            loop {
                tokio::time::sleep(DELAY).await;
                if !this.upgrade().is_some_and(|this| this.wanted.swap(false, Ordering::Relaxed)) {
                    break;
                }
                if let Err(error) = Self::work(&this).await {
                    tracing::warn!(%error, "recent messages are not yet embedded");
                    tokio::time::sleep(REST).await;
                }
            }
        });
    }

    /// One pass from the latest message backwards, which ends early if the store is dropped. Only
    /// one replica embeds at a time, so that no text is paid for twice.
    async fn work(this: &Weak<Self>) -> Result<()> {
        let Some(start) = this.upgrade() else { return Ok(()) };
        if start.extension().await?.is_none() {
            return Ok(());
        }
        let _alone = start.database.lease(LEASE).await?;
        let last = "SELECT coalesce(max(id), 0) FROM message_terms";
        let last: i64 = start.connect().await?.one(last, &[]).await?.get(0)?;
        drop(start);
        let mut next = last;
        while let Some(this) = this.upgrade() {
            let Some(lowest) = this.embed_batch(next).await? else {
                this.done_to.store(last - LATE, Ordering::Relaxed);
                break;
            };
            next = lowest - 1;
        }
        Ok(())
    }

    /// Embeds the latest messages up to `id` that need it, and returns the id of the earliest.
    async fn embed_batch(&self, id: i64) -> Result<Option<i64>> {
        let select = "SELECT t.id, m.message FROM message_terms t JOIN messages m ON m.id = t.id
            WHERE t.spoken AND t.id > $1 AND t.id <= $2
              AND NOT EXISTS (SELECT FROM message_vectors v WHERE v.id = t.id AND v.model = $3)
            ORDER BY t.id DESC LIMIT $4";
        let (model, done_to) = (self.embedder.model(), self.done_to.load(Ordering::Relaxed));
        let rows = self.connect().await?.all(select, args![done_to, id, model, BATCH]).await?;
        let read = |row: &Row| Ok((row.get::<i64>(0)?, meaning::text_of(&row.json(1)?)));
        let batch: Vec<_> = rows.iter().map(read).collect::<Result<_>>()?;
        let Some(&(lowest, _)) = batch.last() else { return Ok(None) };
        let texts: Vec<String> = batch.iter().filter_map(|(_, text)| text.clone()).collect();
        let mut vectors = match texts.is_empty() {
            true => Vec::new(),
            false => meaning::embed_what_is_accepted(&*self.embedder, &texts).await?,
        }
        .into_iter();
        let insert = format!(
            "INSERT INTO message_vectors SELECT id, $2, $3::float4[]::{}.vector
             FROM message_terms WHERE id = $1 FOR KEY SHARE
             ON CONFLICT (id) DO UPDATE SET model = $2, embedding = excluded.embedding",
            self.extension().await?.unwrap_or_default()
        );
        let mut db = self.database.begin(&VECTORS).await?;
        for (id, text) in batch {
            let vector = text.and_then(|_| vectors.next()).filter(|vector| !vector.is_empty());
            db.run(&insert, args![id, model, vector.as_deref()]).await?;
        }
        db.commit().await?;
        Ok(Some(lowest))
    }
}
