//! One user's facts, in SQLite.

use std::collections::HashSet;

use hermes_text::{is_unspaced, keywords, terms};
use rusqlite::{Connection, OptionalExtension, Result, Row, params};
use serde::Serialize;

use super::extract::entities;
use super::vector::Vector;

/// Facts that are trusted less are not found.
const MIN_TRUST: f64 = 0.3;
const DEFAULT_DIM: usize = 1024;
const COLUMNS: &str = "fact_id, facts.content, category, facts.tags, trust_score, hrr_vector";

#[derive(Serialize)]
pub(super) struct Fact {
    fact_id: i64,
    pub(super) content: String,
    category: Option<String>,
    tags: Option<String>,
    trust_score: f64,
    #[serde(skip)]
    vector: Option<Vec<u8>>,
}

fn fact(row: &Row) -> Result<Fact> {
    Ok(Fact {
        fact_id: row.get(0)?,
        content: row.get(1)?,
        category: row.get(2)?,
        tags: row.get(3)?,
        trust_score: row.get::<_, Option<f64>>(4)?.unwrap_or(0.5),
        vector: row.get(5)?,
    })
}

/// The length of the vectors that the file has already.
fn dim(db: &Connection) -> Result<usize> {
    let sql = "SELECT length(hrr_vector) / 8 FROM facts WHERE length(hrr_vector) >= 8 LIMIT 1";
    let dim: Option<u16> = db.query_row(sql, [], |row| row.get(0)).optional()?;
    Ok(dim.map_or(DEFAULT_DIM, usize::from))
}

/// The id of the fact, which is the old one if it was there already.
pub(super) fn add(db: &Connection, content: &str, category: &str, tags: &str) -> Result<i64> {
    let old =
        db.query_row("SELECT fact_id FROM facts WHERE content = ?", [content], |row| row.get(0));
    if let Some(id) = old.optional()? {
        return Ok(id);
    }
    db.execute(
        "INSERT INTO facts (content, category, tags) VALUES (?, ?, ?)",
        [content, category, tags],
    )?;
    let id = db.last_insert_rowid();
    update(db, id, content).map(|_| id)
}

/// Sets a fact's content and all that is derived from it. False if there is no such fact.
pub(super) fn update(db: &Connection, id: i64, content: &str) -> Result<bool> {
    let names = entities(content);
    let vector = Vector::fact(content, &names, dim(db)?).to_bytes();
    let sql = "UPDATE facts SET content = ?, hrr_vector = ?, updated_at = CURRENT_TIMESTAMP
               WHERE fact_id = ? RETURNING category";
    let Some(category) =
        db.query_row(sql, params![content, vector, id], |row| row.get(0)).optional()?
    else {
        return Ok(false);
    };
    db.execute("DELETE FROM fact_entities WHERE fact_id = ?", [id])?;
    for name in &names {
        let known = "SELECT entity_id FROM entities WHERE name = ?1 COLLATE NOCASE LIMIT 1";
        db.execute(
            &format!("INSERT INTO entities (name) SELECT ?1 WHERE NOT EXISTS ({known})"),
            [name],
        )?;
        db.execute(
            &format!("INSERT OR IGNORE INTO fact_entities VALUES (?2, ({known}))"),
            params![name, id],
        )?;
    }
    rebuild_bank(db, category).map(|()| true)
}

pub(super) fn remove(db: &Connection, id: i64) -> Result<bool> {
    db.execute("DELETE FROM fact_entities WHERE fact_id = ?", [id])?;
    let removed =
        db.query_row("DELETE FROM facts WHERE fact_id = ? RETURNING category", [id], |row| {
            row.get(0)
        });
    removed.optional()?.map_or(Ok(false), |category| rebuild_bank(db, category).map(|()| true))
}

/// The new trust, if there is such a fact.
pub(super) fn rate(db: &Connection, id: i64, helpful: bool) -> Result<Option<f64>> {
    let sql = "UPDATE facts SET trust_score = max(0.0, min(1.0, trust_score + ?)),
               helpful_count = helpful_count + ?, updated_at = CURRENT_TIMESTAMP
               WHERE fact_id = ? RETURNING trust_score";
    db.query_row(sql, params![if helpful { 0.05 } else { -0.1 }, helpful, id], |row| row.get(0))
        .optional()
}

/// A category's bank bundles its facts. Only the Python agent reads it.
fn rebuild_bank(db: &Connection, category: Option<String>) -> Result<()> {
    let (dim, name) = (dim(db)?, format!("cat:{}", category.as_deref().unwrap_or_default()));
    let mut query =
        db.prepare("SELECT hrr_vector FROM facts WHERE category = ? AND hrr_vector IS NOT NULL")?;
    let mut count = 0;
    let rows = query.query_map([category], |row| row.get::<_, Vec<u8>>(0))?.flatten();
    let bank =
        Vector::bundle(rows.inspect(|_| count += 1).map(|bytes| Vector::from_bytes(&bytes)), dim);
    db.execute("DELETE FROM memory_banks WHERE bank_name = ?", [&name])?;
    let sql = "INSERT INTO memory_banks (bank_name, vector, dim, fact_count) SELECT ?1, ?2, ?3, ?4 WHERE ?4 > 0";
    db.execute(sql, params![name, bank.to_bytes(), dim as i64, count]).map(drop)
}

pub(super) fn list(db: &Connection, limit: usize) -> Result<Vec<Fact>> {
    let sql =
        format!("SELECT {COLUMNS} FROM facts ORDER BY trust_score DESC, fact_id DESC LIMIT ?");
    db.prepare(&sql)?.query_map([limit as i64], fact)?.collect()
}

/// Facts by trust times a blend of full-text rank, shared words and vector similarity.
pub(super) fn search(db: &Connection, query: &str, limit: usize) -> Result<Vec<Fact>> {
    let wanted: HashSet<String> = keywords(query).into_iter().collect();
    let candidates = candidates(db, query, limit * 3)?;
    let best_rank = candidates.iter().map(|(_, rank)| *rank).fold(f64::MIN_POSITIVE, f64::max);
    let probe = Vector::content(query, dim(db)?);
    let score = |(fact, rank): (Fact, f64)| {
        let words: HashSet<String> = keywords(&fact.content).into_iter().collect();
        let shared =
            words.intersection(&wanted).count() as f64 / words.union(&wanted).count().max(1) as f64;
        let near =
            fact.vector.as_ref().map_or(0.5, |bytes| probe.similarity(&Vector::from_bytes(bytes)));
        (fact.trust_score * (0.4 * rank / best_rank + 0.3 * shared + 0.3 * near), fact)
    };
    let mut scored: Vec<_> = candidates.into_iter().map(score).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    Ok(scored.into_iter().take(limit).map(|(_, fact)| fact).collect())
}

/// Facts that share a word with `query`, each with its full-text rank. The index knows neither
/// stems nor scripts without spaces, so stems are sought as prefixes and those scripts by a scan.
fn candidates(db: &Connection, query: &str, limit: usize) -> Result<Vec<(Fact, f64)>> {
    let (mut phrases, mut pairs) = (Vec::new(), Vec::new());
    for term in terms(query).filter(|term| !term.stop).take(64) {
        let quoted = |text: &str| format!("\"{}\"", text.replace(['"', '\0'], " "));
        if !term.text.contains(is_unspaced) {
            phrases.push(quoted(&query[term.span.clone()]));
            phrases.extend((term.text.len() > 3).then(|| quoted(&term.text) + "*"));
        } else if term.text.chars().count() > 1 || query.chars().count() == 1 {
            pairs.push(term.text);
        }
    }
    let mut found: Vec<(Fact, f64)> = Vec::new();
    let ranked = |row: &Row| Ok((fact(row)?, row.get(6)?));
    let limit = limit as i64;
    if !phrases.is_empty() {
        let sql = format!(
            "SELECT {COLUMNS}, -rank FROM facts_fts JOIN facts ON fact_id = facts_fts.rowid
             WHERE facts_fts MATCH ? AND trust_score >= {MIN_TRUST} ORDER BY rank LIMIT ?"
        );
        found = db
            .prepare(&sql)?
            .query_map(params![phrases.join(" OR "), limit], ranked)?
            .collect::<Result<_>>()?;
    }
    if !pairs.is_empty() {
        let sql = format!(
            "SELECT {COLUMNS}, 1.0 * (SELECT count(*) FROM json_each(?) WHERE instr(content, value)) AS hits
             FROM facts WHERE hits > 0 AND trust_score >= {MIN_TRUST} ORDER BY hits DESC LIMIT ?"
        );
        let pairs = serde_json::json!(pairs).to_string();
        for scanned in db.prepare(&sql)?.query_map(params![pairs, limit], ranked)? {
            let scanned = scanned?;
            if found.iter().all(|(fact, _)| fact.fact_id != scanned.0.fact_id) {
                found.push(scanned);
            }
        }
    }
    Ok(found)
}
