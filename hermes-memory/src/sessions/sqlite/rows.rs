//! Reads messages for search, each with the facts about it.

use std::sync::LazyLock;

use hermes_types::{MessageId, SessionId};
use rusqlite::{Connection, Params, Row, params};

use super::codec::{self, IN_TRANSCRIPT, MESSAGE_COLUMN_COUNT, MESSAGE_COLUMNS, text};
use super::error::Result;
use super::read::{self, DELEGATED, USER};
use crate::sessions::rules::hash;
use crate::sessions::search::{Entry, Facts, Window};

/// A condition for what the user or the assistant said in words.
pub(super) const SPOKEN: &str = "m.role != 'tool' AND octet_length(m.content) > 0";

/// A statement over the searchable messages `m` of sessions `s`. `from` joins further tables ahead
/// of them, and `rest` goes on from `WHERE … AND`.
pub(super) fn select(from: &str, rest: &str) -> String {
    select_with("NULL", from, rest)
}

/// A [`select`] with one more column.
pub(super) fn select_with(column: &str, from: &str, rest: &str) -> String {
    format!(
        "SELECT {MESSAGE_COLUMNS}, m.session_id, {USER}, iif({DELEGATED}, 'subagent', s.source),
           {column}
         FROM {from} messages m CROSS JOIN sessions s ON s.id = m.session_id
           LEFT JOIN hermes_rs_sessions o ON o.session_id = s.id
           LEFT JOIN hermes_rs_messages x ON x.message_id = m.id
         WHERE {IN_TRANSCRIPT} AND {rest}"
    )
}

/// Calls `each` on the rows of a [`select`] for as long as it returns true.
pub(super) fn scan(
    db: &Connection,
    select: &str,
    arguments: impl Params,
    mut each: impl FnMut(Facts, &Row) -> Result<bool>,
) -> Result<()> {
    let mut statement = db.prepare_cached(select)?;
    let mut rows = statement.query(arguments)?;
    while let Some(row) = rows.next()? {
        let facts = Facts {
            id: MessageId::new(row.get(0)?),
            session: hash(&session(row)?),
            user: Facts::user_key(&read::user(text(row, MESSAGE_COLUMN_COUNT + 1)?)),
            source: hash(&text(row, MESSAGE_COLUMN_COUNT + 2)?.unwrap_or_default()),
            role: Facts::role_key(codec::role(row)?),
            time: Facts::time_key(codec::time(row, 8)?),
        };
        if !each(facts, row)? {
            break;
        }
    }
    Ok(())
}

pub(super) fn session(row: &Row) -> Result<String> {
    Ok(text(row, MESSAGE_COLUMN_COUNT)?.unwrap_or_default())
}

/// A searchable message, and its session.
pub(super) fn by_id(db: &Connection, id: MessageId) -> Result<Option<(Entry, SessionId)>> {
    static BY_ID: LazyLock<String> = LazyLock::new(|| select("", "m.id = ?"));
    let mut found = None;
    scan(db, &BY_ID, [id.get()], |facts, row| {
        found = Some((Entry { facts, stored: codec::message(row)? }, session(row)?.into()));
        Ok(false)
    })?;
    Ok(found)
}

/// A message from [`by_id`], with up to `reach` spoken ones on each side.
pub(super) fn window(
    db: &Connection,
    asked: Entry,
    session: SessionId,
    reach: usize,
) -> Result<Window> {
    static SIDES: LazyLock<[String; 2]> = LazyLock::new(|| {
        ["m.id < ? ORDER BY m.id DESC", "m.id > ? ORDER BY m.id"].map(|side| {
            format!(
                "SELECT {MESSAGE_COLUMNS}
                 FROM messages m LEFT JOIN hermes_rs_messages x ON x.message_id = m.id
                 WHERE {IN_TRANSCRIPT} AND {SPOKEN} AND m.session_id = ? AND {side}"
            )
        })
    });
    let neighbour = |row: &Row| -> Result<Entry> {
        let facts = Facts {
            id: MessageId::new(row.get(0)?),
            role: Facts::role_key(codec::role(row)?),
            time: Facts::time_key(codec::time(row, 8)?),
            ..asked.facts
        };
        Ok(Entry { facts, stored: codec::message(row)? })
    };
    let side = |select: &str| -> Result<Vec<Entry>> {
        if reach == 0 {
            return Ok(Vec::new());
        }
        let (mut select, from) = (db.prepare_cached(select)?, asked.facts.id.get());
        select.query_and_then(params![session.as_str(), from], neighbour)?.take(reach).collect()
    };
    let (before, after) = (side(&SIDES[0])?, side(&SIDES[1])?);
    let center = before.len();
    let entries = before.into_iter().rev().chain([asked]).chain(after).collect();
    Ok(Window { session, entries, center })
}

/// The greatest id of any message, or 0.
pub(super) fn last_id(db: &Connection) -> Result<i64> {
    let mut select = db.prepare_cached("SELECT coalesce(max(id), 0) FROM messages")?;
    Ok(select.query_row([], |row| row.get(0))?)
}
