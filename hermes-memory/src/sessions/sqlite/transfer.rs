//! `state.db` as one end of a transfer.

use async_trait::async_trait;
use hermes_postgres::store::{Failure, Side};
use hermes_types::{Scope, SessionId};
use rusqlite::types::{Value as Sql, ValueRef};
use rusqlite::{Connection, Row, params, params_from_iter};
use serde_json::{Value, json};

use super::codec::{self, Columns, MESSAGE_COLUMN_COUNT, MESSAGE_COLUMNS, seconds};
use super::error::Result;
use super::write::{self, execute};
use super::{SqliteSessions, read};
use crate::sessions::whole::{Kept, WholeMessage, WholeSession, parents_first};
use crate::{NewMessage, NewSession, Parent, SessionInfo, SessionQuery, SessionStore};

/// The key, among a session's kept columns, of its rows in this table.
const MODEL_USAGE: &str = "session_model_usage";

/// A wrapper, so that the public type does not show the trait.
pub(crate) struct Sessions<'a>(pub(crate) &'a SqliteSessions);

#[async_trait]
impl Side<WholeSession> for Sessions<'_> {
    async fn keys(&self) -> Result<Vec<String>, Failure> {
        Ok(parents_first(self.0.list(&Scope::Shared, &SessionQuery::all()).await?))
    }

    async fn read(&self, key: &str) -> Result<Option<WholeSession>, Failure> {
        let id = SessionId::from(key);
        Ok(self.0.database.read(move |db| whole(db, &id)).await?)
    }

    async fn write(&self, _: &str, session: WholeSession) -> Result<(), Failure> {
        let _held = self.0.locks.acquire(&session.info.id).await?;
        Ok(self.0.database.write(move |db| restore(db, &session)).await?)
    }
}

/// The columns of a row from `first` on. A fraction is kept as text in a list, which loses no bit.
fn columns(row: &Row, first: usize) -> Result<Kept> {
    let names = row.as_ref().column_names().enumerate().skip(first);
    let column = |(at, name): (usize, &str)| {
        let value = match row.get_ref(at)? {
            ValueRef::Integer(number) => json!(number),
            ValueRef::Real(number) => json!([number.to_string()]),
            _ => json!(codec::text(row, at)?),
        };
        Ok((name.to_owned(), value))
    };
    names.map(column).collect()
}

fn rows(db: &Connection, select: &str, id: &SessionId) -> Result<Vec<Kept>> {
    db.prepare_cached(select)?.query_and_then([id.as_str()], |row| columns(row, 0))?.collect()
}

fn whole(db: &Connection, id: &SessionId) -> Result<Option<WholeSession>> {
    let Some(mut kept) = rows(db, "SELECT * FROM sessions WHERE id = ?", id)?.pop() else {
        return Ok(None);
    };
    let mut info = read::info(db, &Scope::Shared, id)?;
    if let Some(parent) = &info.parent
        && !write::exists(db, parent.id())?
    {
        info.parent = None;
    }
    let archived = kept.get("archived") == Some(&json!(1));
    let ours = ["id", "title", "parent_session_id"];
    kept.retain(|name, value| !value.is_null() && !ours.contains(&name.as_str()));
    let usage = rows(db, "SELECT * FROM session_model_usage WHERE session_id = ?", id)?;
    kept.insert(MODEL_USAGE.into(), json!(usage));
    let mut select = db.prepare_cached(&format!(
        "SELECT {MESSAGE_COLUMNS}, m.active IS NOT 0, m.compacted IS 1, x.copy IS 1, m.*
         FROM messages m LEFT JOIN hermes_rs_messages x ON x.message_id = m.id
         WHERE m.session_id = ? ORDER BY m.id"
    ))?;
    let messages = select.query_and_then([id.as_str()], message)?.collect::<Result<_>>()?;
    Ok(Some(WholeSession { info, archived, state: read::state(db, id)?, messages, kept }))
}

fn message(row: &Row) -> Result<WholeMessage> {
    let stored = codec::message(row)?;
    let flag = |offset| row.get::<_, bool>(MESSAGE_COLUMN_COUNT + offset);
    let (active, compacted, copy) = (flag(0)?, flag(1)?, flag(2)?);
    let ours = Columns::of(&stored.message);
    let written = json!({
        "role": stored.message.role.as_str(), "content": ours.content,
        "api_content": ours.api_content, "tool_calls": ours.tool_calls,
        "tool_call_id": ours.tool_call_id, "tool_name": ours.tool_name, "reasoning": ours.reasoning,
        "timestamp": [seconds(stored.timestamp).to_string()], "finish_reason": stored.finish_reason,
        "observed": 0,
    });
    let mut kept = columns(row, MESSAGE_COLUMN_COUNT + 3)?;
    let placed = ["id", "session_id", "active", "compacted"];
    kept.retain(|name, value| written[name] != *value && !placed.contains(&name.as_str()));
    let (timestamp, finish_reason) = (stored.timestamp, stored.finish_reason);
    Ok(WholeMessage {
        new: NewMessage { message: stored.message, timestamp, finish_reason },
        active,
        undone: !active && !compacted && !copy,
        copy,
        foreign: kept.contains_key("role"),
        kept,
    })
}

/// The quoted names, and the values, of those kept columns that `table` has.
fn known(db: &Connection, table: &str, kept: &Kept) -> Result<(Vec<String>, Vec<Sql>)> {
    let mut select = db.prepare_cached("SELECT name FROM pragma_table_info(?)")?;
    let mut found = (Vec::new(), Vec::new());
    for name in select.query_map([table], |row| row.get::<_, String>(0))? {
        let name = name?;
        let Some(value) = kept.get(&name) else { continue };
        found.0.push(format!("\"{}\"", name.replace('"', "\"\"")));
        found.1.push(match value {
            Value::String(text) => Sql::Text(text.clone()),
            Value::Number(number) => number.as_i64().into(),
            other => other[0].as_str().and_then(|real| real.parse::<f64>().ok()).into(),
        });
    }
    Ok(found)
}

fn put_back(db: &Connection, table: &str, id: Sql, kept: &Kept) -> Result<()> {
    let (names, values) =
        if kept.is_empty() { Default::default() } else { known(db, table, kept)? };
    if !names.is_empty() {
        let update = format!("UPDATE {table} SET {} = ? WHERE id = ?", names.join(" = ?, "));
        execute(db, &update, params_from_iter(values.into_iter().chain([id])))?;
    }
    Ok(())
}

fn restore(db: &Connection, session: &WholeSession) -> Result<()> {
    let (info, id) = (&session.info, session.info.id.as_str());
    if !write::exists(db, &info.id)? {
        // Creating a continuation would end its parent a second time.
        let parent = info.parent.clone().filter(|p| !matches!(p, Parent::Continuation(_)));
        let new = NewSession::new(info.user.clone(), &info.source);
        write::create(
            db,
            &NewSession { id: info.id.clone(), parent, started_at: info.started_at, ..new },
        )?;
    }
    for table in ["messages", "hermes_rs_state", MODEL_USAGE] {
        execute(db, &format!("DELETE FROM {table} WHERE session_id = ?"), [id])?;
    }
    put_back(db, "sessions", id.to_owned().into(), &session.kept)?;
    let usage = session.kept.get(MODEL_USAGE).and_then(Value::as_array).into_iter().flatten();
    for row in usage.filter_map(Value::as_object) {
        let (names, values) = known(db, MODEL_USAGE, row)?;
        let (names, places) = (names.join(", "), vec!["?"; values.len()].join(", "));
        let insert = format!("INSERT INTO {MODEL_USAGE} ({names}) VALUES ({places})");
        execute(db, &insert, params_from_iter(values))?;
    }
    for (key, value) in &session.state {
        execute(db, "INSERT INTO hermes_rs_state VALUES (?, ?, ?)", [id, key, &value.to_string()])?;
    }
    for message in &session.messages {
        let row = write::insert(db, &info.id, &message.new, message.copy)?.get();
        put_back(db, "messages", row.into(), &message.kept)?;
        if !message.active {
            let compacted = !message.undone && !message.copy;
            let mark = "UPDATE messages SET active = 0, compacted = ? WHERE id = ?";
            execute(db, mark, params![compacted, row])?;
        }
    }
    set_details(db, session)?;
    set_usage(db, info)
}

/// Sets all that may have changed since the columns were kept.
fn set_details(
    db: &Connection,
    WholeSession { info, archived, messages, .. }: &WholeSession,
) -> Result<()> {
    let id = info.id.as_str();
    let mut others = db.prepare_cached("SELECT 1 FROM sessions WHERE title = ? AND id != ?")?;
    let taken = others.exists(params![info.title, id])?;
    let [theirs, ours] = [!taken, taken].map(|here| info.title.as_deref().filter(|_| here));
    let active = messages.iter().filter(|message| message.active);
    execute(
        db,
        "UPDATE sessions SET source = ?2, model = ?3, cwd = ?4, title = ?5, end_reason = ?6,
           ended_at = iif(?6 IS NULL, NULL, coalesce(ended_at, ?7)), parent_session_id = ?8,
           tool_call_count = iif(message_count = ?9, tool_call_count, ?10), message_count = ?9,
           archived = ?11 WHERE id = ?1",
        params![
            id,
            info.source,
            info.model,
            info.cwd,
            theirs,
            info.end_reason,
            seconds(info.last_active),
            info.parent.as_ref().map(|parent| parent.id().as_str()),
            info.message_count.cast_signed(),
            active.flat_map(|message| message.new.message.tool_calls()).count() as i64,
            archived
        ],
    )?;
    let set = "INSERT INTO hermes_rs_sessions (session_id, user, title) VALUES (?1, ?2, ?3)
        ON CONFLICT DO UPDATE SET user = ?2, title = ?3, revision = revision + 1";
    execute(db, set, params![id, info.user.name(), ours]).map(drop)
}

fn set_usage(db: &Connection, info: &SessionInfo) -> Result<()> {
    let (found, usage) = (read::info(db, &Scope::Shared, &info.id)?, info.usage);
    if (found.usage, found.model_calls) == (usage, info.model_calls) {
        return Ok(());
    }
    let cached = usage.cache_read_tokens.saturating_add(usage.cache_write_tokens);
    execute(
        db,
        "UPDATE sessions SET api_call_count = ?2, input_tokens = ?3, output_tokens = ?4,
           cache_read_tokens = ?5, cache_write_tokens = ?6, reasoning_tokens = ?7,
           estimated_cost_usd = ?8, actual_cost_usd = NULL,
           cost_status = iif(?8 IS NULL, 'unknown', 'estimated') WHERE id = ?1",
        params![
            info.id.as_str(),
            info.model_calls.cast_signed(),
            usage.input_tokens.saturating_sub(cached).cast_signed(),
            usage.output_tokens.cast_signed(),
            usage.cache_read_tokens.cast_signed(),
            usage.cache_write_tokens.cast_signed(),
            usage.reasoning_tokens.cast_signed(),
            usage.cost_usd
        ],
    )
    .map(drop)
}
