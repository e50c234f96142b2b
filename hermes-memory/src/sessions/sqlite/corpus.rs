//! The messages of `state.db` as a [`Corpus`].
//!
//! The index holds most of them. The latest of the rest are read one by one, and while the index
//! is far behind, the original's FTS5 tables pick candidates from those in between.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use hermes_text::is_unspaced;
use hermes_types::{MessageId, Scope, SessionId};
use rusqlite::{Connection, Params, params};

use super::error::{Failure, Result};
use super::index::{Lookup, Snapshot};
use super::{codec, read, rows};
use crate::sessions::search::{
    Corpus, Document, Entry, Facts, Filter, Match, Probe, Scorer, Statistics, Unindexed, Window,
    best,
};
use crate::{MemoryErrorKind, SessionInfo};

/// How many of the latest unindexed messages, and bytes of them, are all read.
const READ_AT_MOST: (usize, usize) = (160, 1 << 20);

/// How many candidates FTS5 gives for each probe, and for how many probes.
const CANDIDATES: usize = 24;
const FULL_TEXT_PROBES: usize = 16;

pub(super) struct SqliteCorpus<'a> {
    db: &'a Connection,
    query: &'a str,
    snapshot: Option<Arc<Snapshot>>,
    lookup: Option<Lookup>,
    unindexed: Unindexed,
    read: HashSet<MessageId>,
    /// Likely hits, so that each is read once.
    entries: HashMap<MessageId, (Entry, SessionId)>,
}

impl<'a> SqliteCorpus<'a> {
    pub(super) fn new(db: &'a Connection, snapshot: Option<Arc<Snapshot>>, query: &'a str) -> Self {
        Self {
            db,
            query,
            snapshot,
            lookup: None,
            unindexed: Unindexed::default(),
            read: HashSet::new(),
            entries: HashMap::new(),
        }
    }

    /// Reads rows until `most` have passed the filter. Returns how many rows it saw, and the id of
    /// the last if it stopped early.
    fn read(
        &mut self,
        (select, arguments): (&str, impl Params),
        (probes, filter): (&[Probe], &Filter),
        mut most: usize,
    ) -> Result<(u64, Option<i64>)> {
        let (mut seen, mut stopped, mut bytes) = (0, None, READ_AT_MOST.1);
        rows::scan(self.db, select, arguments, |facts, row| {
            seen += 1;
            if filter.admits(&facts) {
                most -= 1;
                if self.read.insert(facts.id) {
                    let message = codec::message(row)?.message;
                    let document = Document::of(&message);
                    bytes = bytes.saturating_sub(document.text.len());
                    self.unindexed.add(facts, &document, probes);
                }
            }
            if most == 0 || bytes == 0 || seen >= 20_000 {
                stopped = Some(facts.id.get());
            }
            Ok(stopped.is_none())
        })?;
        Ok((seen, stopped))
    }

    /// Reads likely messages with ids in `gap`. Returns a guess at how many there hold each probe.
    fn cover(&mut self, gap: Range<i64>, probes: &[Probe], filter: &Filter) -> Result<Vec<u64>> {
        let select = rows::select(
            "messages_fts f CROSS JOIN",
            "m.id = f.rowid AND messages_fts MATCH ? AND f.rowid >= ? AND f.rowid < ? ORDER BY f.rowid DESC",
        );
        let (mut holders, mut words, mut characters) =
            (vec![0; probes.len()], Vec::new(), Vec::new());
        for (at, probe) in probes.iter().enumerate().filter(|(_, probe)| probe.is_text()) {
            let written = &self.query[probe.span.clone()];
            if written.contains(is_unspaced) {
                characters.push(written);
            } else if words.len() < FULL_TEXT_PROBES {
                // FTS5 does not stem, but most forms of a word begin with its stem.
                let word = match &probe.terms[..] {
                    [stem] if stem.len() > 3 => format!("({} OR {}*)", quote(written), quote(stem)),
                    _ => quote(written),
                };
                let arguments = params![word, gap.start, gap.end];
                let (seen, stopped) =
                    self.read((&select, arguments), (probes, filter), CANDIDATES)?;
                let covered = gap.end - stopped.unwrap_or(gap.start);
                holders[at] =
                    seen * (gap.end - gap.start).unsigned_abs() / covered.unsigned_abs().max(1);
                words.push((holders[at], word));
            }
        }
        // Where every word is common, the latest of each say little: ask for the rarest together.
        words.retain(|(holders, _)| *holders > CANDIDATES as u64);
        words.sort();
        for count in 2..=words.len().min(3) {
            let all: Vec<&str> = words[..count].iter().map(|(_, word)| word.as_str()).collect();
            let arguments = params![all.join(" AND "), gap.start, gap.end];
            self.read((&select, arguments), (probes, filter), CANDIDATES)?;
        }
        if !characters.is_empty() {
            // FTS5 knows no words in these scripts, and its trigrams are longer than most.
            characters.truncate(FULL_TEXT_PROBES);
            let select = rows::select(
                "(SELECT id, (SELECT count(*) FROM json_each(?) WHERE instr(content, value)) AS found
                  FROM messages WHERE id >= ? AND id < ? AND octet_length(content) > length(content)
                    AND found > 0 ORDER BY found DESC, id DESC LIMIT 20000) f CROSS JOIN",
                "m.id = f.id",
            );
            let arguments = params![serde_json::to_string(&characters)?, gap.start, gap.end];
            self.read((&select, arguments), (probes, filter), CANDIDATES * 4)?;
        }
        Ok(holders)
    }
}

/// Text as an FTS5 string, in which nothing is syntax.
fn quote(text: &str) -> String {
    format!("\"{}\"", text.replace('"', "\"\"").replace('\0', " "))
}

impl Corpus for SqliteCorpus<'_> {
    type Error = Failure;

    async fn survey(&mut self, probes: &[Probe], filter: &Filter) -> Result<Statistics> {
        static LATEST: LazyLock<String> =
            LazyLock::new(|| rows::select("", "m.id > ? ORDER BY m.id DESC"));
        let indexed_to = self.snapshot.as_ref().map_or(-1, |open| open.progress.last_message);
        let (_, stopped) = self.read((&LATEST, [indexed_to]), (probes, filter), READ_AT_MOST.0)?;
        let gap = indexed_to + 1..stopped.unwrap_or(0);
        let guessed =
            if gap.is_empty() { Vec::new() } else { self.cover(gap.clone(), probes, filter)? };

        let mut statistics = self.unindexed.statistics(probes.len());
        for (holders, guessed) in statistics.holders.iter_mut().zip(guessed) {
            *holders = guessed.max(*holders);
        }
        statistics.messages += (gap.end - gap.start).max(0).unsigned_abs();
        if let Some(snapshot) = self.snapshot.take() {
            let (lookup, indexed) = Lookup::new(snapshot, probes)?;
            self.lookup = Some(lookup);
            if indexed.messages > self.read.len() as u64 {
                statistics.average_length = indexed.average_length;
            }
            statistics.messages += indexed.messages;
            statistics.holders.iter_mut().zip(indexed.holders).for_each(|(sum, more)| *sum += more);
        }
        Ok(statistics)
    }

    async fn matches(
        &mut self,
        scorer: &Scorer,
        filter: &Filter,
        limit: usize,
    ) -> Result<Vec<Match>> {
        let mut matches = self.unindexed.matches(scorer, filter, limit);
        if let Some(lookup) = &self.lookup {
            matches.extend(lookup.matches(scorer, filter, limit)?);
        }
        best(&mut matches, limit);
        Ok(matches)
    }

    async fn containing(
        &mut self,
        text: &str,
        filter: &Filter,
        limit: usize,
    ) -> Result<Vec<Facts>> {
        let (select, argument) = if text.chars().count() >= 3 {
            let rest = "m.id = f.rowid AND messages_fts_trigram MATCH ? ORDER BY f.rowid DESC";
            (rows::select("messages_fts_trigram f CROSS JOIN", rest), quote(text))
        } else {
            (
                rows::select("", "instr(lower(m.content), lower(?)) ORDER BY m.id DESC"),
                text.to_owned(),
            )
        };
        let (mut found, wanted) = (Vec::new(), text.to_lowercase());
        rows::scan(self.db, &select, [argument], |facts, row| {
            // FTS5 also holds what search leaves out, such as field names and pictures.
            if filter.admits(&facts)
                && let stored = codec::message(row)?
                && Document::of(&stored.message).text.to_lowercase().contains(&wanted)
            {
                found.push(facts);
                self.entries
                    .insert(facts.id, (Entry { facts, stored }, rows::session(row)?.into()));
            }
            Ok(found.len() < limit)
        })?;
        Ok(found)
    }

    async fn windows(&mut self, ids: &[MessageId], reach: usize) -> Result<Vec<Window>> {
        let mut windows = Vec::with_capacity(ids.len());
        for &id in ids {
            if !self.entries.contains_key(&id) {
                self.entries.extend(rows::by_id(self.db, id)?.map(|found| (id, found)));
            }
            if let Some((entry, session)) = self.entries.get(&id).cloned() {
                windows.push(rows::window(self.db, entry, session, reach)?);
            }
        }
        Ok(windows)
    }

    async fn session(&mut self, id: &SessionId) -> Result<Option<SessionInfo>> {
        match read::info(self.db, &Scope::Shared, id) {
            Err(Failure::Refused(error)) if error.kind() == MemoryErrorKind::NotFound => Ok(None),
            info => info.map(Some),
        }
    }
}
