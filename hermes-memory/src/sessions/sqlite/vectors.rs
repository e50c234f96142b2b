//! The embeddings of what the user and the assistant said.
//!
//! Each is stored as one signed byte a dimension. A search keeps only their signs in memory, picks
//! candidates by those, and reads the candidates' full vectors.

use std::sync::Mutex;

use hermes_types::MessageId;
use rusqlite::{Connection, OptionalExtension, params};
use serde::{Deserialize, Serialize};

use super::database::held;
use super::error::Result;
use super::rows::{self, SPOKEN};
use super::{codec, schema};
use crate::sessions::search::{Facts, Filter, Match, Nearest, best, meaning};

/// The key in `hermes_rs_meta` of the [`Coverage`].
const COVERAGE: &str = "vectors";

const BATCH: usize = 16;
const CANDIDATES: usize = 1000;
const SAMPLE: usize = 200;

/// The messages with ids above `low` and up to `high` have been embedded by `model`. The range
/// grows upwards first, so that new messages do not wait for a long history.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Coverage {
    model: String,
    low: i64,
    high: i64,
}

fn coverage(db: &Connection, model: &str) -> Result<Option<Coverage>> {
    let stored = schema::meta(db, COVERAGE)?.and_then(|json| serde_json::from_str(&json).ok());
    Ok(stored.filter(|coverage: &Coverage| coverage.model == model))
}

/// Messages to be embedded next.
#[derive(Debug)]
pub(super) struct Batch {
    before: Option<Coverage>,
    after: Coverage,
    ids: Vec<MessageId>,
    pub(super) texts: Vec<String>,
}

impl Batch {
    pub(super) fn next(db: &Connection, model: &str) -> Result<Option<Self>> {
        let before = coverage(db, model)?;
        let last = rows::last_id(db)?;
        let after =
            before.clone().unwrap_or(Coverage { model: model.into(), low: last, high: last });
        let mut batch = Self { before, after, ids: Vec::new(), texts: Vec::new() };
        for (order, from) in
            [("> ? ORDER BY m.id", batch.after.high), ("<= ? ORDER BY m.id DESC", batch.after.low)]
        {
            rows::scan(
                db,
                &rows::select("", &format!("{SPOKEN} AND m.id {order}")),
                [from],
                |facts, row| {
                    batch.after.high = batch.after.high.max(facts.id.get());
                    batch.after.low = batch.after.low.min(facts.id.get() - 1);
                    if let Some(text) = meaning::text_of(&codec::message(row)?.message) {
                        batch.ids.push(facts.id);
                        batch.texts.push(text);
                    }
                    Ok(batch.ids.len() < BATCH)
                },
            )?;
            if !batch.ids.is_empty() {
                return Ok(Some(batch));
            }
        }
        Ok(None)
    }

    /// Stores the vectors, unless another process was quicker.
    pub(super) fn store(&self, db: &Connection, vectors: &[Vec<f32>]) -> Result<()> {
        if coverage(db, &self.after.model)? != self.before {
            return Ok(());
        } else if self.before.is_none() {
            db.execute("DELETE FROM hermes_rs_vectors", [])?;
        }
        let mut insert = db.prepare_cached(
            "INSERT OR REPLACE INTO hermes_rs_vectors SELECT id, ? FROM messages WHERE id = ?",
        )?;
        for (id, vector) in self.ids.iter().zip(vectors).filter(|(_, vector)| !vector.is_empty()) {
            let scale = 127.0 / vector.iter().fold(f32::MIN_POSITIVE, |most, x| x.abs().max(most));
            let bytes: Vec<u8> =
                vector.iter().map(|x| ((x * scale).round() as i8).cast_unsigned()).collect();
            insert.execute(params![bytes, id.get()])?;
        }
        schema::set_meta(db, COVERAGE, &serde_json::to_string(&self.after)?)
    }
}

pub(super) fn exist(db: &Connection, model: &str) -> Result<bool> {
    Ok(coverage(db, model)?.is_some())
}

#[derive(Debug, Default)]
pub(super) struct Signs(Mutex<Loaded>);

#[derive(Debug, Default)]
struct Loaded {
    coverage: Coverage,
    dimensions: usize,
    facts: Vec<Facts>,
    /// One bit a dimension, in whole words for each message.
    signs: Vec<u64>,
}

fn signs(positive: impl Iterator<Item = bool>, into: &mut Vec<u64>) {
    for (at, positive) in positive.enumerate() {
        if at % 64 == 0 {
            into.push(0);
        }
        if let Some(word) = into.last_mut() {
            *word = *word << 1 | u64::from(positive);
        }
    }
}

impl Loaded {
    fn refresh(&mut self, db: &Connection, now: Coverage, dimensions: usize) -> Result<()> {
        let old = &self.coverage;
        if (&old.model, self.dimensions) != (&now.model, dimensions)
            || old.low < now.low
            || old.high > now.high
        {
            *self = Self {
                coverage: Coverage { high: now.low, ..now.clone() },
                dimensions,
                ..Self::default()
            };
        }
        let select = rows::select_with(
            "v.vector",
            "hermes_rs_vectors v CROSS JOIN",
            "m.id = v.message_id AND v.message_id > ? AND v.message_id <= ?",
        );
        for range in [[now.low, self.coverage.low], [self.coverage.high, now.high]] {
            rows::scan(db, &select, range, |facts, row| {
                let vector = row.get_ref("vector")?.as_blob().unwrap_or_default();
                if vector.len() == dimensions {
                    self.facts.push(facts);
                    signs(vector.iter().map(|byte| byte.cast_signed() > 0), &mut self.signs);
                }
                Ok(true)
            })?;
        }
        self.coverage = now;
        Ok(())
    }
}

impl Signs {
    pub(super) fn nearest(
        &self,
        db: &Connection,
        model: &str,
        query: &[f32],
        filter: &Filter,
    ) -> Result<Nearest> {
        let Some(coverage) = coverage(db, model)? else { return Ok(Nearest::default()) };
        let mut wanted = Vec::new();
        signs(query.iter().map(|x| *x > 0.0), &mut wanted);
        let mut matches: Vec<Match> = {
            let mut loaded = held(&self.0);
            loaded
                .refresh(db, coverage, query.len())
                .inspect_err(|_| *loaded = Loaded::default())?;
            let all = loaded.facts.iter().zip(loaded.signs.chunks(wanted.len()));
            let agreement = |signs: &[u64]| {
                signs.iter().zip(&wanted).map(|(a, b)| (a ^ b).count_zeros()).sum::<u32>()
            };
            let admitted = all.filter(|(facts, _)| filter.admits(facts));
            admitted
                .map(|(&facts, signs)| Match { facts, score: agreement(signs) as f32 })
                .collect()
        };
        let mut select =
            db.prepare_cached("SELECT vector FROM hermes_rs_vectors WHERE message_id = ?")?;
        let mut rescore = |found: &Match| {
            let score = select.query_row([found.facts.id.get()], |row| {
                Ok(cosine(query, row.get_ref(0)?.as_blob()?))
            });
            score.optional().transpose().map(|score| Ok(Match { score: score?, ..*found }))
        };
        let sample = matches.iter().step_by(matches.len() / SAMPLE + 1).filter_map(&mut rescore);
        let sample = sample.map(|found: Result<Match>| Ok(found?.score)).collect::<Result<_>>()?;
        best(&mut matches, CANDIDATES);
        Ok(Nearest { matches: matches.iter().filter_map(rescore).collect::<Result<_>>()?, sample })
    }
}

fn cosine(query: &[f32], stored: &[u8]) -> f32 {
    let (mut product, mut first, mut second) = (0.0, 0.0, 0.0);
    for (a, b) in query.iter().zip(stored.iter().map(|byte| f32::from(byte.cast_signed()))) {
        (product, first, second) = (product + a * b, first + a * a, second + b * b);
    }
    product / f32::max(first * second, f32::MIN_POSITIVE).sqrt()
}
