//! Runs searches, and keeps the index and the embeddings up to date.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures::FutureExt;
use hermes_types::{MessageId, Scope};
use rusqlite::{Connection, OptionalExtension};

use super::corpus::SqliteCorpus;
use super::database::Database;
use super::error::{Failure, Result};
use super::index::{Effort, SearchIndex, contain};
use super::schema::{self, FULL_TEXT};
use super::vectors::{self, Batch, Signs};
use crate::sessions::search::{Filter, Search, meaning};
use crate::{Embedder, MemoryError, MemoryErrorKind, SearchHit, SearchQuery};

/// Background work starts after this, so that a process with one quick turn never pays for it.
const BACKGROUND_DELAY: Duration = Duration::from_millis(250);

/// After a failure, it rests for this long.
const BACKGROUND_REST: Duration = Duration::from_secs(30);

/// The key in `hermes_rs_meta` that marks a deletion whose words are not yet all cleared away.
/// The next deletion, even of nothing, carries on.
pub(super) const UNSCRUBBED: &str = "unscrubbed";

pub(super) struct Searcher {
    database: Arc<Database>,
    index: SearchIndex,
    embedder: Option<Arc<dyn Embedder>>,
    signs: Signs,
    /// Held by the background task, while there is one.
    background: Arc<tokio::sync::Mutex<()>>,
    /// Held while a batch is being embedded.
    embedding: tokio::sync::Mutex<()>,
}

impl fmt::Debug for Searcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let model = self.embedder.as_ref().map(|embedder| embedder.model());
        f.debug_struct("Searcher").field("embedder", &model).finish_non_exhaustive()
    }
}

/// The SQLite corpus never waits, so its futures are ready at once.
fn now<T>(steps: impl Future<Output = Result<T>>) -> Result<T> {
    let stalled = || MemoryError::new(MemoryErrorKind::Unavailable, "the search stalled").into();
    steps.now_or_never().unwrap_or_else(|| Err(stalled()))
}

impl Searcher {
    pub(super) fn new(database: Arc<Database>, embedder: Option<Arc<dyn Embedder>>) -> Arc<Self> {
        Arc::new(Self {
            index: SearchIndex::beside(&database),
            database,
            embedder,
            signs: Signs::default(),
            background: Arc::default(),
            embedding: tokio::sync::Mutex::default(),
        })
    }

    pub(super) async fn search(
        self: &Arc<Self>,
        scope: &Scope,
        query: &SearchQuery,
    ) -> Result<Vec<SearchHit>, MemoryError> {
        let Some(mut search) = Search::new(scope, query)? else { return Ok(Vec::new()) };
        let scope = scope.clone();
        let Some(embedder) = self.embedder.clone() else {
            let both_steps = self.with_fresh_index(move |this| {
                this.find(&scope, &mut search, |search, corpus, filter| {
                    now(search.rank(corpus, &filter, None))
                })
            });
            return both_steps.await;
        };
        let first_step = self.with_fresh_index(move |this| {
            let filter = this.find(&scope, &mut search, |_, _, filter| Ok(filter))?;
            let embedded = this.database.with(|db| vectors::exist(db, embedder.model()));
            let text = search.text_to_embed().filter(|_| matches!(embedded, Ok(true)));
            Ok((search, filter, text))
        });
        let (mut search, filter, text) = first_step.await?;
        let vector =
            meaning::embed_query(self.embedder.as_deref(), text, query.embedder_timeout).await;
        let this = self.clone();
        (self.database.read(move |db| {
            let meaning = vector.zip(this.embedder.as_ref());
            let nearest =
                meaning.map(|(vector, e)| this.signs.nearest(db, e.model(), &vector, &filter));
            now(search.rank(&mut SqliteCorpus::new(db, None, ""), &filter, nearest.transpose()?))
        }))
        .await
    }

    /// Indexes a little of what is new, does blocking `work`, and leaves the rest to the background.
    async fn with_fresh_index<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T, MemoryError> {
        let this = self.clone();
        let done = self.database.run(move |database| {
            // The rest can be found without the index, so a search does not fail with it.
            let behind = this.index.update(database, Effort::Turn).unwrap_or_else(|error| {
                tracing::warn!(%error, "the search index could not be brought up to date");
                false
            });
            Ok((work(&this)?, behind))
        });
        let (result, behind) = done.await?;
        if behind || self.embedder.is_some() {
            self.work_in_background();
        }
        Ok(result)
    }

    /// The first step of a search, and `then` on the same view of the database. What turns out to
    /// be damaged is mended, and both are tried again.
    fn find<T>(
        &self,
        scope: &Scope,
        search: &mut Search,
        then: impl Fn(&mut Search, &mut SqliteCorpus<'_>, Filter) -> Result<T>,
    ) -> Result<T> {
        let text = search.query().text.clone();
        let mut attempt = |db: &mut Connection| {
            let db = db.transaction()?;
            let filter = Filter::new(scope, search.query(), context_start(&db, search.query())?);
            let mut corpus = SqliteCorpus::new(&db, self.index.snapshot(&db)?, &text);
            contain(|| now(search.find(&mut corpus, &filter)))?;
            then(search, &mut corpus, filter)
        };
        match self.database.with(&mut attempt) {
            Err(Failure::Index(_)) => self.index.discard(&self.database)?,
            Err(failure) if failure.may_be_full_text() => {
                self.database.with(schema::repair_full_text)?
            }
            result => return result,
        }
        self.database.with(attempt)
    }

    /// Does all that is outstanding.
    pub(super) async fn catch_up(self: &Arc<Self>) -> Result<(), MemoryError> {
        while self.index_piece(Effort::Full).await? {}
        while self.embed_batch().await? {}
        Ok(())
    }

    /// Clears the words of deleted messages out of the files that still hold them.
    pub(super) async fn scrub(
        self: &Arc<Self>,
        mark: String,
        patience: Duration,
    ) -> Result<(), MemoryError> {
        while self.index.exists() && self.index_piece(Effort::Full).await? {}
        let started = Instant::now();
        for (table, _) in FULL_TEXT {
            // FTS5 drops them only when it merges. Short steps let other writers in.
            let mut pages = -200;
            while started.elapsed() < patience {
                let step = self.database.write(move |db| {
                    let before = db.total_changes();
                    db.execute(
                        &format!("INSERT INTO {table}({table}, rank) VALUES ('merge', ?)"),
                        [pages],
                    )?;
                    Ok(db.total_changes() - before >= 2)
                });
                if !step.await? {
                    break;
                }
                pages = 200;
            }
        }
        self.database.run(Database::empty_log).await?;
        if started.elapsed() < patience {
            let done = "DELETE FROM hermes_rs_meta WHERE key = ? AND value = ?";
            self.database.write(move |db| Ok(db.execute(done, [UNSCRUBBED, &mark])?)).await?;
        }
        Ok(())
    }

    /// Call it after adding messages.
    pub(super) fn notice_messages(self: &Arc<Self>) {
        if self.embedder.is_some() {
            self.work_in_background();
        }
    }

    fn work_in_background(self: &Arc<Self>) {
        let Ok(running) = self.background.clone().try_lock_owned() else { return };
        let this = Arc::downgrade(self);
        tokio::spawn(async move {
            tokio::time::sleep(BACKGROUND_DELAY).await;
            if let Err(error) = Self::work(this).await {
                tracing::warn!(%error, "recent messages are not yet indexed or embedded");
                tokio::time::sleep(BACKGROUND_REST).await;
            }
            drop(running);
        });
    }

    /// Goes on until nothing is left to do, or the store is dropped.
    async fn work(this: Weak<Self>) -> Result<(), MemoryError> {
        while let Some(this) = this.upgrade() {
            if !this.index_piece(Effort::Background).await? && !this.embed_batch().await? {
                break;
            }
        }
        Ok(())
    }

    /// It has a thread of its own, since a runtime that shuts down waits for its blocking threads.
    /// A piece that is cut off is simply not committed.
    async fn index_piece(self: &Arc<Self>, effort: Effort) -> Result<bool, MemoryError> {
        let (this, (done, result)) = (self.clone(), tokio::sync::oneshot::channel());
        let spawned = std::thread::Builder::new().name("session-index".into()).spawn(move || {
            let more = this.index.update(&this.database, effort);
            let more = more.map_err(|failure| failure.explain(this.database.path()));
            drop(this);
            let _ = done.send(more);
        });
        drop(spawned);
        result.await.unwrap_or_else(|_| {
            Err(MemoryError::new(MemoryErrorKind::Unavailable, "the indexing thread did not run"))
        })
    }

    /// Returns whether there was anything to embed.
    async fn embed_batch(&self) -> Result<bool, MemoryError> {
        let Some(embedder) = self.embedder.as_deref() else { return Ok(false) };
        let _alone = self.embedding.lock().await;
        let model = embedder.model().to_owned();
        let Some(batch) = self.database.read(move |db| Batch::next(db, &model)).await? else {
            return Ok(false);
        };
        let vectors = meaning::embed_what_is_accepted(embedder, &batch.texts).await?;
        self.database.write(move |db| batch.store(db, &vectors)).await?;
        Ok(true)
    }
}

fn context_start(db: &Connection, query: &SearchQuery) -> Result<Option<MessageId>> {
    let Some(live) = &query.outside_context_of else { return Ok(None) };
    let mut select = db.prepare_cached(
        "SELECT id FROM messages WHERE session_id = ? AND active IS NOT 0 ORDER BY id LIMIT 1",
    )?;
    Ok(select.query_row([live.as_str()], |row| row.get(0)).optional()?.map(MessageId::new))
}
