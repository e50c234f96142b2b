//! Bringing the index up to date.

use std::sync::Arc;

use hermes_files::{FileError, FileLock};
use hermes_types::MessageId;
use rusqlite::Connection;
use tantivy::indexer::{IndexWriterOptions, LogMergePolicy};
use tantivy::schema::Field;
use tantivy::tokenizer::{Token, TokenStream, Tokenizer};
use tantivy::{Index, IndexWriter, TantivyDocument, Term};

use super::{
    FORMAT, ID, Progress, SPEAKER, SearchIndex, Snapshot, TEXT, TOKENIZER, TOKENS, contain, fields,
};
use crate::sessions::search::{Document, Facts};
use crate::sessions::sqlite::database::{Database, held};
use crate::sessions::sqlite::error::{Failure, Result};
use crate::sessions::sqlite::{codec, rows, schema};

/// A commit costs more than reading this many messages, or bytes of them, at each search.
const WORTH_A_COMMIT: (i64, i64) = (128, 256 * 1024);

/// With more segments than this, the large merges that a turn avoids are due.
const MAX_SEGMENTS: usize = 24;

/// How much to do at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::sessions::sqlite) enum Effort {
    /// Someone is waiting for a search: a little, and only if it is due.
    Turn,
    /// Nobody is waiting: a second's worth, unless another writer is at it.
    Background,
    /// Everything is wanted: a large piece, after any other writer.
    Full,
}

impl Effort {
    /// How many messages, and bytes of them.
    fn piece(self) -> (usize, usize) {
        match self {
            Self::Turn => (512, 512 << 10),
            Self::Background => (16_384, 16 << 20),
            Self::Full => (131_072, 128 << 20),
        }
    }
}

impl SearchIndex {
    /// Indexes one piece of what is new or changed. Returns whether there may be more to do.
    pub(in crate::sessions::sqlite) fn update(
        &self,
        database: &Database,
        effort: Effort,
    ) -> Result<bool> {
        if !database.with(|db| is_due(db, self.snapshot(db)?.as_deref(), effort))? {
            return Ok(false);
        }
        let _lock = loop {
            match FileLock::try_acquire(&self.writer_lock)? {
                Some(lock) => break lock,
                None if effort == Effort::Full => {
                    std::thread::sleep(std::time::Duration::from_millis(20))
                }
                None => return Ok(false),
            }
        };
        // Time stamps can be too coarse to show the last writer's commit.
        *held(&self.opened) = None;
        let snapshot = database.with(|db| self.snapshot(db))?;
        let was_there = snapshot.is_some();
        if !was_there && database.with(|db| self.is_broken(db))? {
            self.discard(database)?;
        }
        let result = contain(|| self.write_piece(database, snapshot, effort));
        *held(&self.opened) = None;
        match result {
            Err(Failure::Index(error)) if was_there && !is_disk_trouble(&error) => {
                self.discard(database).map(|()| true)
            }
            result => result,
        }
    }

    fn write_piece(
        &self,
        database: &Database,
        old: Option<Arc<Snapshot>>,
        effort: Effort,
    ) -> Result<bool> {
        let (index, before) = match old {
            Some(old) => (old.index.clone(), old.progress.clone()),
            None => (self.create()?, database.with(|db| starting_point(db))?),
        };
        index.tokenizers().register(TOKENIZER, Terms);
        let mut writer = writer(&index, if effort == Effort::Turn { 16 } else { 64 })?;
        let mut merging = LogMergePolicy::default();
        merging.set_min_layer_size(512);
        if effort == Effort::Turn {
            merging.set_max_docs_before_merge(2048);
        }
        writer.set_merge_policy(Box::new(merging));

        let mut after =
            Progress { token: format!("{:032x}", fastrand::u128(..)), ..before.clone() };
        let more = database.with(|db| feed(&*db.transaction()?, &writer, &mut after, effort))?;
        database.transact(|db| {
            db.execute("DELETE FROM hermes_rs_changes WHERE seq <= ?", [before.last_change])?;
            schema::set_meta(db, TOKENS, &format!("{} {}", before.token, after.token))
        })?;
        commit(&mut writer, &after)?;
        writer.wait_merging_threads()?;
        if after.holds_deleted && effort != Effort::Turn && !more {
            after.holds_deleted = false;
            purge(&index, &after)?;
        }
        let crowded = index.searchable_segment_ids()?.len() > MAX_SEGMENTS;
        Ok(more || after.holds_deleted || crowded && effort == Effort::Turn)
    }

    fn create(&self) -> Result<Index> {
        if self.folder.is_file() {
            std::fs::remove_file(&self.folder)
                .map_err(|e| FileError::io("remove", &self.folder, e))?;
        } else if self.folder.exists() {
            std::fs::remove_dir_all(&self.folder)
                .map_err(|e| FileError::io("remove", &self.folder, e))?;
        }
        hermes_files::create_private_dir(&self.folder)?;
        Ok(Index::create_in_dir(&self.folder, fields())?)
    }
}

/// Each thread that it starts, and much of its memory, stays behind in the allocator.
fn writer(index: &Index, megabytes: usize) -> tantivy::Result<IndexWriter> {
    let options = IndexWriterOptions::builder().num_worker_threads(1).num_merge_threads(1);
    index.writer_with_options(options.memory_budget_per_thread(megabytes << 20).build())
}

/// A full or failing disk is no reason to throw the index away.
fn is_disk_trouble(error: &tantivy::TantivyError) -> bool {
    use tantivy::TantivyError::{IoError, LockFailure, OpenWriteError};
    matches!(error, OpenWriteError(_) | LockFailure(..))
        || matches!(error, IoError(cause) if cause.raw_os_error().is_some())
}

fn last_change(db: &Connection) -> Result<i64> {
    let mut select = db.prepare_cached("SELECT coalesce(max(seq), 0) FROM hermes_rs_changes")?;
    Ok(select.query_row([], |row| row.get(0))?)
}

fn starting_point(db: &Connection) -> Result<Progress> {
    let format = (FORMAT, hermes_text::TERMS_VERSION);
    Ok(Progress { format, last_change: last_change(db)?, last_message: -1, ..Progress::default() })
}

fn is_due(db: &Connection, snapshot: Option<&Snapshot>, effort: Effort) -> Result<bool> {
    if let Some(Snapshot { progress, segments, .. }) = snapshot {
        let untidy = progress.holds_deleted || segments.len() > MAX_SEGMENTS;
        if last_change(db)? > progress.last_change || untidy && effort != Effort::Turn {
            return Ok(true);
        }
    }
    // SQLite would compile the statement again for each run if the limit were a bare parameter.
    let mut select = db.prepare_cached(
        "SELECT count(*), coalesce(sum(size), 0)
         FROM (SELECT octet_length(content) AS size FROM messages WHERE id > ? LIMIT ? + 0)",
    )?;
    let arguments = [snapshot.map_or(-1, |open| open.progress.last_message), WORTH_A_COMMIT.0];
    let (messages, bytes): (i64, i64) =
        select.query_row(arguments, |r| Ok((r.get(0)?, r.get(1)?)))?;
    Ok(match effort {
        // An index that is not believed may hold what was deleted, so it is replaced.
        Effort::Full => messages > 0 || snapshot.is_none(),
        _ => messages >= WORTH_A_COMMIT.0 || bytes >= WORTH_A_COMMIT.1,
    })
}

/// Gives the writer one piece, and moves `progress` past it. Returns whether it was a full piece.
fn feed(
    db: &Connection,
    writer: &IndexWriter,
    progress: &mut Progress,
    effort: Effort,
) -> Result<bool> {
    let (mut messages, mut bytes) = effort.piece();
    let mut spend = |size: usize| {
        (messages, bytes) = (messages - 1, bytes.saturating_sub(size));
        messages > 0 && bytes > 0
    };
    let mut select = db.prepare_cached(
        "SELECT seq, message_id FROM hermes_rs_changes WHERE seq > ? ORDER BY seq",
    )?;
    let mut changes = select.query([progress.last_change])?;
    while let Some(change) = changes.next()? {
        progress.last_change = change.get(0)?;
        let id: i64 = change.get(1)?;
        if id > progress.last_message {
            continue;
        }
        writer.delete_term(Term::from_field_u64(ID, id.cast_unsigned()));
        let size = match rows::by_id(db, MessageId::new(id))? {
            Some((entry, _)) => add(writer, entry.facts, &Document::of(&entry.stored.message))?,
            None => {
                let exists =
                    db.prepare_cached("SELECT 1 FROM messages WHERE id = ?")?.exists([id])?;
                progress.holds_deleted |= !exists;
                0
            }
        };
        if !spend(size) {
            return Ok(true);
        }
    }
    let mut room = true;
    rows::scan(
        db,
        &rows::select("", "m.id > ? ORDER BY m.id"),
        [progress.last_message],
        |facts, row| {
            progress.last_message = facts.id.get();
            room = spend(add(writer, facts, &Document::of(&codec::message(row)?.message))?);
            Ok(room)
        },
    )?;
    if room {
        progress.last_message = rows::last_id(db)?;
    }
    Ok(!room)
}

/// Returns the size of the text.
fn add(writer: &IndexWriter, facts: Facts, document: &Document) -> Result<usize> {
    if document.text.is_empty() {
        return Ok(0);
    }
    let mut indexed = TantivyDocument::new();
    indexed.add_text(TEXT, &document.text);
    indexed.add_text(SPEAKER, document.speaker_terms().join(" "));
    let Facts { id, session, user, source, role, time } = facts;
    let values = [id.get().cast_unsigned(), session, user, source, role, time];
    for (field, value) in (ID.field_id()..).zip(values) {
        indexed.add_u64(Field::from_field_id(field), value);
    }
    writer.add_document(indexed)?;
    Ok(document.text.len())
}

fn commit(writer: &mut IndexWriter, progress: &Progress) -> Result<()> {
    let mut commit = writer.prepare_commit()?;
    commit.set_payload(&serde_json::to_string(progress)?);
    commit.commit()?;
    Ok(())
}

/// Rewrites the segments in which deleted messages are only marked as such.
fn purge(index: &Index, progress: &Progress) -> Result<()> {
    let mut writer = writer(index, 16)?;
    writer.set_merge_policy(Box::new(tantivy::indexer::NoMergePolicy));
    // A segment's files stay for as long as its description is held, so only the ids are kept.
    let marked = index.searchable_segment_metas()?.into_iter().filter(|meta| meta.has_deletes());
    for segment in marked.map(|meta| meta.id()).collect::<Vec<_>>() {
        writer.merge(&[segment]).wait()?;
    }
    commit(&mut writer, progress)?;
    Ok(writer.wait_merging_threads()?)
}

/// [`hermes_text::terms`] as a tantivy tokenizer.
#[derive(Clone)]
struct Terms;

struct TermStream<'a> {
    terms: Box<dyn Iterator<Item = hermes_text::Term> + 'a>,
    token: Token,
}

impl Tokenizer for Terms {
    type TokenStream<'a> = TermStream<'a>;

    fn token_stream<'a>(&'a mut self, text: &'a str) -> TermStream<'a> {
        TermStream { terms: Box::new(hermes_text::terms(text)), token: Token::default() }
    }
}

impl TokenStream for TermStream<'_> {
    fn advance(&mut self) -> bool {
        let Some(term) = self.terms.next() else { return false };
        (self.token.text, self.token.position) = (term.text, term.position);
        true
    }

    fn token(&self) -> &Token {
        &self.token
    }

    fn token_mut(&mut self) -> &mut Token {
        &mut self.token
    }
}
