//! Reading sessions.

use std::collections::{BTreeMap, HashSet};
use std::sync::LazyLock;

use hermes_types::{Scope, SessionId, Usage, UserId};
use rusqlite::{Connection, OptionalExtension, Row, named_params};
use serde_json::Value;

use super::codec::{self, IN_TRANSCRIPT, MESSAGE_COLUMNS, text};
use super::error::Result;
use crate::sessions::rules::{self, ENDED_BY_COMPRESSION};
use crate::{Parent, SessionInfo, SessionQuery, StoredMessage, StoredSession};

/// Whose a session is, from `sessions s LEFT JOIN hermes_rs_sessions o`. NULL is the owner.
///
/// The original's user ids are unique only within a platform, so its users are `platform:id`.
pub(super) const USER: &str = "\
    CASE WHEN o.session_id IS NOT NULL THEN o.user \
         WHEN s.source IN ('cli', 'tui') THEN NULL \
         ELSE s.source || ':' || nullif(s.user_id, '') END";

/// Whether a sub-agent runs in session `s`.
pub(super) const DELEGATED: &str =
    "(s.source = 'subagent' OR instr(coalesce(s.model_config, ''), '\"_delegate_from\"') > 0)";

/// Whether session `c` replaces session `s`.
const CONTINUES: &str = "\
    c.parent_session_id = s.id AND s.end_reason = 'compression' AND c.source != 'subagent' \
    AND instr(coalesce(c.model_config, ''), '\"_branched_from\"') = 0 \
    AND instr(coalesce(c.model_config, ''), '\"_delegate_from\"') = 0";

const SESSIONS: &str = "sessions s LEFT JOIN hermes_rs_sessions o ON o.session_id = s.id";

static SELECT_INFO: LazyLock<String> = LazyLock::new(|| {
    format!(
        "SELECT s.id, {USER}, s.source, s.model, s.parent_session_id, s.model_config,
           (SELECT end_reason FROM sessions WHERE id = s.parent_session_id), s.cwd,
           coalesce(s.title, o.title), s.started_at,
           coalesce((SELECT max(timestamp) FROM messages WHERE session_id = s.id), s.started_at)
             AS last_active,
           s.end_reason, s.message_count, s.api_call_count, s.input_tokens, s.output_tokens,
           s.cache_read_tokens, s.cache_write_tokens, s.reasoning_tokens,
           CASE WHEN s.cost_status IS NOT 'unknown'
             THEN coalesce(s.actual_cost_usd, s.estimated_cost_usd) END, {DELEGATED}
         FROM {SESSIONS}"
    )
});

pub(super) fn user(name: Option<String>) -> UserId {
    name.map_or_else(UserId::owner, UserId::from)
}

fn session_info(row: &Row) -> Result<SessionInfo> {
    let count = |column| row.get::<_, i64>(column).unwrap_or(0).max(0).unsigned_abs();
    let branched = text(row, 5)?.is_some_and(|config| config.contains("\"_branched_from\""));
    let compressed = text(row, 6)?.as_deref() == Some(ENDED_BY_COMPRESSION);
    let kind = match (row.get(20)?, compressed && !branched) {
        (true, _) => Parent::Delegation,
        (false, true) => Parent::Continuation,
        (false, false) => Parent::Branch,
    };
    // The original counts cached tokens apart from input tokens.
    let input = count(14).saturating_add(count(16)).saturating_add(count(17));
    let mut usage = Usage::new(input, count(15));
    (usage.cache_read_tokens, usage.cache_write_tokens) = (count(16), count(17));
    (usage.reasoning_tokens, usage.cost_usd) = (count(18), row.get(19).ok());
    Ok(SessionInfo {
        id: text(row, 0)?.unwrap_or_default().into(),
        user: user(text(row, 1)?),
        source: text(row, 2)?.unwrap_or_default(),
        model: text(row, 3)?,
        parent: text(row, 4)?.map(|id| kind(id.into())),
        cwd: text(row, 7)?,
        title: text(row, 8)?,
        started_at: codec::time(row, 9)?,
        last_active: codec::time(row, 10)?,
        end_reason: text(row, 11)?,
        message_count: count(12),
        model_calls: count(13),
        usage,
    })
}

pub(super) fn info(db: &Connection, scope: &Scope, id: &SessionId) -> Result<SessionInfo> {
    let mut select = db.prepare_cached(&format!("{} WHERE s.id = ?", *SELECT_INFO))?;
    let found = select.query_and_then([id.as_str()], session_info)?.next().transpose()?;
    Ok(found.filter(|info| scope.covers(&info.user)).ok_or_else(|| rules::no_session(id))?)
}

/// Whose the session is, and a number that changes whenever any program changes it.
pub(super) fn revision(db: &Connection, scope: &Scope, id: &SessionId) -> Result<(UserId, u64)> {
    static SELECT: LazyLock<String> = LazyLock::new(|| {
        format!(
            "SELECT {USER}, json_array(o.revision, s.message_count, s.rewind_count, s.end_reason,
               (SELECT max(id) FROM messages WHERE session_id = s.id))
             FROM {SESSIONS} WHERE s.id = ?"
        )
    });
    let read = |row: &Row| Ok((user(row.get(0)?), rules::hash(&row.get::<_, String>(1)?)));
    let found = db.prepare_cached(&SELECT)?.query_row([id.as_str()], read).optional()?;
    Ok(found.filter(|(user, _)| scope.covers(user)).ok_or_else(|| rules::no_session(id))?)
}

pub(super) fn load(db: &Connection, scope: &Scope, id: &SessionId) -> Result<StoredSession> {
    let mut info = info(db, scope, id)?;
    let mut seen = HashSet::new();
    while info.end_reason.as_deref() == Some(ENDED_BY_COMPRESSION) && seen.insert(info.id.clone()) {
        let Some(next) = continuation(db, &info)? else { break };
        info = next;
    }
    let context = "m.active IS NOT 0 AND m.role IN ('user', 'assistant', 'tool')";
    let messages = messages(db, &info.id, context)?;
    let state = state(db, &info.id)?;
    Ok(StoredSession { revision: revision(db, scope, &info.id)?.1, info, messages, state })
}

pub(super) fn state(db: &Connection, id: &SessionId) -> Result<BTreeMap<String, Value>> {
    let mut select =
        db.prepare_cached("SELECT key, value FROM hermes_rs_state WHERE session_id = ?")?;
    let state = select.query_and_then([id.as_str()], |row| {
        Ok((row.get(0)?, serde_json::from_str(&row.get::<_, String>(1)?)?))
    })?;
    state.collect()
}

fn continuation(db: &Connection, of: &SessionInfo) -> Result<Option<SessionInfo>> {
    let mut select = db.prepare_cached(&format!(
        "SELECT c.id FROM sessions s, sessions c WHERE s.id = ? AND {CONTINUES}
         ORDER BY c.started_at DESC LIMIT 1"
    ))?;
    let id: Option<String> = select.query_row([of.id.as_str()], |row| row.get(0)).optional()?;
    let next = id.map(|id| info(db, &Scope::Shared, &id.into())).transpose()?;
    Ok(next.filter(|next| next.user == of.user))
}

pub(super) fn transcript(
    db: &Connection,
    scope: &Scope,
    id: &SessionId,
) -> Result<Vec<StoredMessage>> {
    revision(db, scope, id)?;
    messages(db, id, IN_TRANSCRIPT)
}

fn messages(db: &Connection, id: &SessionId, condition: &str) -> Result<Vec<StoredMessage>> {
    let mut select = db.prepare_cached(&format!(
        "SELECT {MESSAGE_COLUMNS} FROM messages m LEFT JOIN hermes_rs_messages x
           ON x.message_id = m.id WHERE m.session_id = ? AND {condition} ORDER BY m.id"
    ))?;
    select.query_and_then([id.as_str()], codec::message)?.collect()
}

pub(super) fn list(
    db: &Connection,
    scope: &Scope,
    query: &SessionQuery,
) -> Result<Vec<SessionInfo>> {
    let mut select = db.prepare_cached(&format!(
        "{} WHERE (:everyone OR {USER} IS :user)
           AND (:title IS NULL OR coalesce(s.title, o.title) = :title)
           AND CASE WHEN :source = 'subagent' THEN {DELEGATED}
                 ELSE (:source IS NULL OR s.source = :source) AND (:all OR NOT {DELEGATED}) END
           AND (:all OR :title IS NOT NULL OR s.archived IS NOT 1
                AND NOT EXISTS (SELECT 1 FROM sessions c WHERE {CONTINUES}))
         ORDER BY :jobs_last AND s.source = 'cron', last_active DESC, s.id DESC
         LIMIT :limit OFFSET :offset",
        *SELECT_INFO
    ))?;
    let arguments = named_params! {
        ":everyone": *scope == Scope::Shared,
        ":user": scope.user_id().and_then(UserId::name),
        ":title": query.title,
        ":source": query.source,
        ":all": query.include_hidden,
        ":jobs_last": query.jobs_last,
        ":limit": i64::try_from(query.limit).unwrap_or(i64::MAX),
        ":offset": i64::try_from(query.offset).unwrap_or(i64::MAX),
    };
    select.query_and_then(arguments, session_info)?.collect()
}
