//! The tantivy index, which is derived from the database and can always be made again.
//!
//! Each commit says how far it has read, and carries a token. The database knows the tokens of
//! the last two commits, so an index that belongs to another database, or to a later or much
//! earlier state of this one, is not believed.

mod snapshot;
mod update;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use tantivy::schema::{
    FAST, Field, INDEXED, IndexRecordOption, Schema, TextFieldIndexing, TextOptions,
};

pub(super) use self::snapshot::{Lookup, Snapshot};
pub(super) use self::update::Effort;
use super::database::{Database, held};
use super::error::Result;
use super::schema;

/// Raise it when the fields, or what goes into them, change.
const FORMAT: u32 = 1;

const TEXT: Field = Field::from_field_id(0);
const SPEAKER: Field = Field::from_field_id(1);
const ID: Field = Field::from_field_id(2);

/// The columns that follow, in the order of [`Facts`](crate::sessions::search::Facts).
const COLUMNS: [&str; 6] = ["id", "session", "user", "source", "role", "time"];

/// The key in `hermes_rs_meta` of the tokens.
const TOKENS: &str = "index";

const TOKENIZER: &str = "terms";

fn fields() -> Schema {
    let indexed = |tokenizer, record| {
        let indexing = TextFieldIndexing::default().set_tokenizer(tokenizer);
        TextOptions::default().set_indexing_options(indexing.set_index_option(record))
    };
    let mut schema = Schema::builder();
    schema.add_text_field("text", indexed(TOKENIZER, IndexRecordOption::WithFreqsAndPositions));
    schema.add_text_field("speaker", indexed("whitespace", IndexRecordOption::WithFreqs));
    schema.add_u64_field(COLUMNS[0], FAST | INDEXED);
    for column in &COLUMNS[1..] {
        schema.add_u64_field(column, FAST);
    }
    schema.build()
}

/// What a commit says of itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Progress {
    format: (u32, u32),
    token: String,
    /// Every message up to this id has been read.
    pub(super) last_message: i64,
    /// So has every row of `hermes_rs_changes` up to this one.
    last_change: i64,
    /// The files may still hold words of deleted messages.
    holds_deleted: bool,
}

#[derive(Debug)]
pub(super) struct SearchIndex {
    folder: PathBuf,
    writer_lock: PathBuf,
    opened: Mutex<Option<Arc<Snapshot>>>,
}

impl SearchIndex {
    pub(super) fn beside(database: &Database) -> Self {
        Self {
            folder: database.beside(".index"),
            writer_lock: database.beside(".locks").join("index"),
            opened: Mutex::default(),
        }
    }

    pub(super) fn exists(&self) -> bool {
        self.folder.exists()
    }

    /// The latest commit, or `None` if there is none that can be trusted.
    pub(super) fn snapshot(&self, db: &Connection) -> Result<Option<Arc<Snapshot>>> {
        let Some(tokens) = schema::meta(db, TOKENS)? else { return Ok(None) };
        let mut opened = held(&self.opened);
        let is_latest = |open: &Arc<Snapshot>| tokens.ends_with(&open.progress.token);
        if !opened.as_ref().is_some_and(|open| is_latest(open) && open.is_current(&self.folder)) {
            *opened = match contain(|| Snapshot::open(&self.folder)) {
                Ok(snapshot) => snapshot.map(Arc::new),
                Err(error) => {
                    tracing::debug!(%error, "the search index cannot be opened");
                    None
                }
            };
        }
        let known = |open: &Arc<Snapshot>| tokens.split(' ').any(|t| t == open.progress.token);
        Ok(opened.clone().filter(known))
    }

    /// Whether an index was written for this database, and is there but cannot be opened.
    fn is_broken(&self, db: &Connection) -> Result<bool> {
        let was_written = schema::meta(db, TOKENS)?.is_some_and(|tokens| !tokens.is_empty());
        Ok(was_written && self.exists() && contain(|| Snapshot::open(&self.folder)).is_err())
    }

    /// Has the index rebuilt, by whichever process comes to it first.
    pub(super) fn discard(&self, database: &Database) -> Result<()> {
        tracing::warn!(target: "hermes::repair", "the search index was damaged, and is being rebuilt");
        *held(&self.opened) = None;
        database.transact(|db| schema::set_meta(db, TOKENS, ""))
    }
}

/// tantivy trusts its files, and may panic on damaged ones.
pub(super) fn contain<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(damaged("its files are damaged")))
}

fn damaged(reason: &str) -> super::error::Failure {
    tantivy::TantivyError::InternalError(reason.into()).into()
}
