//! Reading sessions.

use std::collections::{BTreeMap, HashSet};

use hermes_postgres::args;
use hermes_postgres::store::{Connection, Row};
use hermes_types::{MessageId, Scope, SessionId};
use serde_json::Value;

use super::Result;
use crate::postgres::{user_of, who_of};
use crate::sessions::rules;
use crate::{NewMessage, Parent, SessionInfo, SessionQuery, StoredMessage, StoredSession};

/// What [`info`] reads, and then the revision.
pub(super) const INFO: &str =
    "s.id, s.who, s.source, s.model, s.parent, s.parent_kind, s.cwd, s.title,
    s.started_at, s.last_active, s.end_reason, s.message_count, s.model_calls, s.usage, s.revision";
const REVISION: usize = 14;

/// What [`message`] reads.
pub(super) const MESSAGE: &str = "m.id, m.message, m.at, m.finish_reason";

/// Whether message `m` is in the context of session `s`.
pub(super) const IN_CONTEXT: &str =
    "m.session = s.id AND m.id >= s.context_from AND NOT (m.undone OR m.outside OR m.foreign_role)";

const DELEGATED: &str =
    "(s.source = 'subagent' OR s.parent IS NOT NULL AND s.parent_kind = 'delegation')";

/// Whether session `c` replaces session `s`.
const CONTINUES: &str = "c.parent = s.id AND c.parent_kind = 'continuation' AND c.who = s.who
    AND s.end_reason = 'compression'";

pub(super) fn info(row: &Row) -> Result<SessionInfo> {
    let kind = match row.get::<Option<String>>(5)?.as_deref() {
        Some("delegation") => Parent::Delegation,
        Some("continuation") => Parent::Continuation,
        _ => Parent::Branch,
    };
    Ok(SessionInfo {
        id: row.get::<String>(0)?.into(),
        user: user_of(&row.get::<String>(1)?),
        source: row.get(2)?,
        model: row.get(3)?,
        parent: row.get::<Option<String>>(4)?.map(|id| kind(id.into())),
        cwd: row.get(6)?,
        title: row.get(7)?,
        started_at: row.get(8)?,
        last_active: row.get(9)?,
        end_reason: row.get(10)?,
        message_count: row.get::<i64>(11)?.unsigned_abs(),
        model_calls: row.get::<i64>(12)?.unsigned_abs(),
        usage: row.json(13)?,
    })
}

pub(super) fn new_message(row: &Row) -> Result<NewMessage> {
    Ok(NewMessage { message: row.json(1)?, timestamp: row.get(2)?, finish_reason: row.get(3)? })
}

pub(super) fn message(row: &Row) -> Result<StoredMessage> {
    Ok(StoredMessage::new(MessageId::new(row.get(0)?), new_message(row)?))
}

/// A session and its revision, from a statement that selects [`INFO`] by one id.
async fn by(
    db: &mut Connection,
    select: &str,
    id: &SessionId,
) -> Result<Option<(SessionInfo, u64)>> {
    let Some(row) = db.first(select, args![id.as_str()]).await? else { return Ok(None) };
    Ok(Some((info(&row)?, row.get::<i64>(REVISION)?.unsigned_abs())))
}

pub(super) async fn find(
    db: &mut Connection,
    id: &SessionId,
) -> Result<Option<(SessionInfo, u64)>> {
    by(db, &format!("SELECT {INFO} FROM sessions s WHERE id = $1"), id).await
}

pub(super) async fn session(
    db: &mut Connection,
    scope: &Scope,
    id: &SessionId,
) -> Result<(SessionInfo, u64)> {
    let found = find(db, id).await?.filter(|(info, _)| scope.covers(&info.user));
    found.ok_or_else(|| rules::no_session(id))
}

/// Reads a session, and keeps others from changing or deleting it until the transaction ends.
pub(super) async fn for_update(db: &mut Connection, id: &SessionId) -> Result<(SessionInfo, u64)> {
    let select = format!("SELECT {INFO} FROM sessions s WHERE id = $1 FOR NO KEY UPDATE");
    by(db, &select, id).await?.ok_or_else(|| rules::no_session(id))
}

pub(super) async fn state(db: &mut Connection, id: &SessionId) -> Result<BTreeMap<String, Value>> {
    let select = "SELECT key, value FROM session_state WHERE session = $1";
    let rows = db.all(select, args![id.as_str()]).await?;
    rows.iter().map(|row| Ok((row.get(0)?, row.json(1)?))).collect()
}

pub(super) async fn load(
    db: &mut Connection,
    scope: &Scope,
    id: &SessionId,
) -> Result<StoredSession> {
    let (mut info, mut revision) = session(db, scope, id).await?;
    let mut seen = HashSet::new();
    while info.end_reason.as_deref() == Some(rules::ENDED_BY_COMPRESSION)
        && seen.insert(info.id.clone())
    {
        let next = format!(
            "SELECT {INFO} FROM sessions s WHERE id = (SELECT c.id FROM sessions s, sessions c
                WHERE s.id = $1 AND {CONTINUES} ORDER BY c.started_at DESC LIMIT 1)"
        );
        let Some(next) = by(db, &next, &info.id).await? else { break };
        (info, revision) = next;
    }
    let context = format!(
        "SELECT {MESSAGE} FROM sessions s, messages m WHERE s.id = $1 AND {IN_CONTEXT} ORDER BY m.id"
    );
    let rows = db.all(&context, args![info.id.as_str()]).await?;
    let messages = rows.iter().map(message).collect::<Result<_>>()?;
    Ok(StoredSession { state: state(db, &info.id).await?, info, messages, revision })
}

pub(super) async fn transcript(db: &mut Connection, id: &SessionId) -> Result<Vec<StoredMessage>> {
    let select = format!(
        "SELECT {MESSAGE} FROM messages m
         WHERE session = $1 AND NOT (copy OR undone OR foreign_role) ORDER BY id"
    );
    db.all(&select, args![id.as_str()]).await?.iter().map(message).collect()
}

pub(super) async fn list(
    db: &mut Connection,
    scope: &Scope,
    query: &SessionQuery,
) -> Result<Vec<SessionInfo>> {
    let who = scope.user_id().map(who_of);
    // Two statements, so that each has a plan of its own.
    let whose = if who.is_some() { "s.who = $1" } else { "$1::text IS NULL" };
    let jobs_last = if query.jobs_last { "s.source = 'cron'," } else { "" };
    let select = format!(
        "SELECT {INFO} FROM sessions s WHERE {whose}
           AND ($2::text IS NULL OR s.title = $2)
           AND CASE WHEN $3::text = 'subagent' THEN {DELEGATED}
                 ELSE ($3 IS NULL OR s.source = $3) AND ($4 OR NOT {DELEGATED}) END
           AND ($4 OR $2 IS NOT NULL
                OR NOT s.archived AND NOT EXISTS (SELECT FROM sessions c WHERE {CONTINUES}))
         ORDER BY {jobs_last} s.last_active DESC, s.id DESC LIMIT $5 OFFSET $6"
    );
    let [limit, offset] = [query.limit, query.offset].map(|n| n.min(i32::MAX as usize) as i64);
    let (title, source) = (query.title.as_deref(), query.source.as_deref());
    let rows = db
        .all(&select, args![who.as_deref(), title, source, query.include_hidden, limit, offset])
        .await?;
    rows.iter().map(info).collect()
}
