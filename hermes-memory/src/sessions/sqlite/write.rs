//! Writing sessions. Every function here runs inside its caller's transaction.

use std::time::SystemTime;

use hermes_types::{Message, MessageId, Scope, SessionId, Usage, UserId};
use rusqlite::{Connection, Params, params};
use serde_json::{Value, json};

use super::codec::{self, Columns, seconds};
use super::error::Result;
use super::read;
use crate::sessions::rules;
use crate::{Change, NewMessage, NewSession, Parent, SessionQuery};

pub(super) fn execute(db: &Connection, sql: &str, arguments: impl Params) -> Result<usize> {
    Ok(db.prepare_cached(sql)?.execute(arguments)?)
}

pub(super) fn exists(db: &Connection, id: &SessionId) -> Result<bool> {
    Ok(db.prepare_cached("SELECT 1 FROM sessions WHERE id = ?")?.exists([id.as_str()])?)
}

pub(super) fn create(db: &Connection, new: &NewSession) -> Result<()> {
    let (id, parent) = (new.id.as_str(), new.parent.as_ref().map(Parent::id));
    if exists(db, &new.id)? {
        return Err(rules::id_taken(&new.id).into());
    }
    if let Some(parent) = parent
        && !exists(db, parent)?
    {
        return Err(rules::no_session(parent).into());
    }
    let config = match &new.parent {
        Some(Parent::Branch(from)) => Some(json!({"_branched_from": from}).to_string()),
        Some(Parent::Delegation(from)) => Some(json!({"_delegate_from": from}).to_string()),
        _ => None,
    };
    let platform = format!("{}:", new.source);
    let user_id = new.user.name().map(|name| name.strip_prefix(&platform).unwrap_or(name));
    // `system_prompt` stays NULL: the original would send it as its own.
    execute(
        db,
        "INSERT INTO sessions (id, source, user_id, model, model_config, parent_session_id, cwd,
           started_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        params![
            id,
            new.source,
            user_id,
            new.model,
            config,
            parent.map(SessionId::as_str),
            new.cwd,
            seconds(new.started_at)
        ],
    )?;
    let ours = "INSERT OR REPLACE INTO hermes_rs_sessions (session_id, user) VALUES (?, ?)";
    execute(db, ours, params![id, new.user.name()])?;
    if let Some(Parent::Continuation(replaced)) = &new.parent {
        let end = "UPDATE sessions SET end_reason = 'compression', ended_at = ? WHERE id = ?";
        execute(db, end, params![seconds(new.started_at), replaced.as_str()])?;
    }
    Ok(())
}

/// Returns the ids of the new messages, and the revision for the lease to hold.
pub(super) fn apply(
    db: &Connection,
    id: &SessionId,
    known_revision: u64,
    changes: &[Change],
) -> Result<(Vec<MessageId>, u64)> {
    let (user, found_revision) = read::revision(db, &Scope::Shared, id)?;
    execute(
        db,
        "INSERT INTO hermes_rs_sessions (session_id, user) VALUES (?, ?)
         ON CONFLICT DO UPDATE SET revision = revision + 1",
        params![id.as_str(), user.name()],
    )?;
    let mut writer = Writer { db, id, user, added: Vec::new() };
    changes.iter().try_for_each(|change| writer.change(change))?;
    let revision = read::revision(db, &Scope::Shared, id)?.1;
    // The original takes no lease. If it has written, the holder's copy must not look current.
    Ok((writer.added, if found_revision == known_revision { revision } else { !revision }))
}

pub(super) fn insert(
    db: &Connection,
    session: &SessionId,
    new: &NewMessage,
    copy: bool,
) -> Result<MessageId> {
    let message = &new.message;
    let columns = Columns::of(message);
    execute(
        db,
        "INSERT INTO messages (session_id, role, content, api_content, tool_calls, tool_call_id,
           tool_name, reasoning, timestamp, finish_reason, active)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 1)",
        params![
            session.as_str(),
            message.role.as_str(),
            columns.content,
            columns.api_content,
            columns.tool_calls,
            columns.tool_call_id,
            columns.tool_name,
            columns.reasoning,
            seconds(new.timestamp),
            new.finish_reason
        ],
    )?;
    let id = db.last_insert_rowid();
    let inexact = columns.parts(message.role) != message.parts;
    let parts = inexact.then(|| serde_json::to_string(&message.parts)).transpose()?;
    let origin = message.origin.as_ref().map(serde_json::to_string).transpose()?;
    if copy || inexact || origin.is_some() || message.author.is_some() {
        let extra = "INSERT OR REPLACE INTO hermes_rs_messages VALUES (?, ?, ?, ?, ?)";
        execute(db, extra, params![id, copy, message.author, origin, parts])?;
    }
    Ok(MessageId::new(id))
}

struct Writer<'a> {
    db: &'a Connection,
    id: &'a SessionId,
    user: UserId,
    added: Vec<MessageId>,
}

impl Writer<'_> {
    fn change(&mut self, change: &Change) -> Result<()> {
        let (db, id) = (self.db, self.id.as_str());
        match change {
            Change::Append(new) => {
                self.insert(new, false)?;
                execute(
                    db,
                    "UPDATE sessions SET message_count = coalesce(message_count, 0) + 1,
                       tool_call_count = coalesce(tool_call_count, 0) + ?, ended_at = NULL,
                       end_reason = NULL WHERE id = ?",
                    params![new.message.tool_calls().count() as i64, id],
                )
            }
            Change::Compact(messages) => return self.compact(messages),
            Change::Rewind(from) => return self.rewind(*from),
            Change::SetState(key, Value::Null) => {
                execute(db, "DELETE FROM hermes_rs_state WHERE session_id = ? AND key = ?", [id, key])
            }
            Change::SetState(key, value) => {
                let set = "INSERT OR REPLACE INTO hermes_rs_state VALUES (?, ?, ?)";
                execute(db, set, [id, key, &value.to_string()])
            }
            Change::AddUsage(call) => return self.add_usage(&call.model, &call.usage),
            Change::SetModel(model) => {
                execute(db, "UPDATE sessions SET model = ? WHERE id = ?", [model, id])
            }
            Change::SetTitle(title) => return self.set_title(title),
            Change::End(reason) => execute(
                db,
                "UPDATE sessions SET end_reason = ?, ended_at = ? WHERE id = ? AND end_reason IS NULL",
                params![reason, seconds(SystemTime::now()), id],
            ),
        }
        .map(drop)
    }

    fn insert(&mut self, new: &NewMessage, copy: bool) -> Result<()> {
        self.added.push(insert(self.db, self.id, new, copy)?);
        Ok(())
    }

    fn compact(&mut self, messages: &[Message]) -> Result<()> {
        let id = self.id.as_str();
        let last =
            "SELECT coalesce(max(timestamp), unixepoch()) FROM messages WHERE session_id = ?";
        let last_active = self.db.query_row_and_then(last, [id], |row| codec::time(row, 0))?;
        // The original searches rows marked `compacted`, which an earlier compaction's copies
        // have no reason to be.
        execute(
            self.db,
            "UPDATE messages SET active = 0, compacted = NOT EXISTS (SELECT 1 FROM hermes_rs_messages
               WHERE message_id = messages.id AND copy) WHERE session_id = ? AND active IS NOT 0",
            [id],
        )?;
        for message in messages {
            self.insert(&NewMessage::from(message.clone()).with_timestamp(last_active), true)?;
        }
        let calls = messages.iter().flat_map(Message::tool_calls).count();
        let counts = "UPDATE sessions SET message_count = ?, tool_call_count = ? WHERE id = ?";
        execute(self.db, counts, params![messages.len() as i64, calls as i64, id]).map(drop)
    }

    fn rewind(&self, from: MessageId) -> Result<()> {
        let (id, first) = (self.id.as_str(), from.get());
        let live = "SELECT 1 FROM messages WHERE session_id = ? AND id = ? AND (active IS NOT 0 OR compacted)";
        if !self.db.prepare_cached(live)?.exists(params![id, first])? {
            return Err(rules::not_in_context(from).into());
        }
        let undo = "UPDATE messages SET active = 0, compacted = 0
             WHERE session_id = ? AND id >= ? AND (active IS NOT 0 OR compacted)";
        execute(self.db, undo, params![id, first])?;
        execute(
            self.db,
            "UPDATE sessions SET rewind_count = rewind_count + 1, message_count =
               (SELECT count(*) FROM messages WHERE session_id = ?1 AND active IS NOT 0) WHERE id = ?1",
            [id],
        )
        .map(drop)
    }

    fn add_usage(&self, model: &str, usage: &Usage) -> Result<()> {
        let cached = usage.cache_read_tokens.saturating_add(usage.cache_write_tokens);
        let [input, output, read, written, reasoning] = [
            usage.input_tokens.saturating_sub(cached),
            usage.output_tokens,
            usage.cache_read_tokens,
            usage.cache_write_tokens,
            usage.reasoning_tokens,
        ]
        .map(|tokens| i64::from(u32::try_from(tokens).unwrap_or(u32::MAX)));
        let status = match usage.cost_usd {
            Some(_) => Some("estimated"),
            None => (usage.total_tokens() > 0).then_some("unknown"),
        };
        let (id, cost, now) = (self.id.as_str(), usage.cost_usd, seconds(SystemTime::now()));
        let add = "api_call_count = api_call_count + 1, input_tokens = input_tokens + ?2,
            output_tokens = output_tokens + ?3, cache_read_tokens = cache_read_tokens + ?4,
            cache_write_tokens = cache_write_tokens + ?5, reasoning_tokens = reasoning_tokens + ?6,
            estimated_cost_usd = coalesce(coalesce(estimated_cost_usd, 0) + ?7, estimated_cost_usd),
            cost_status = iif(cost_status = 'unknown', 'unknown', coalesce(?8, cost_status))";
        execute(
            self.db,
            &format!("UPDATE sessions SET {add} WHERE id = ?1"),
            params![id, input, output, read, written, reasoning, cost, status],
        )?;
        execute(
            self.db,
            &format!(
                "INSERT INTO session_model_usage (session_id, input_tokens, output_tokens,
                   cache_read_tokens, cache_write_tokens, reasoning_tokens, estimated_cost_usd,
                   cost_status, model, first_seen, last_seen, api_call_count)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, coalesce(?7, 0), ?8, ?9, ?10, ?10, 1)
                 ON CONFLICT DO UPDATE SET last_seen = ?10, {add}"
            ),
            params![id, input, output, read, written, reasoning, cost, status, model, now],
        )
        .map(drop)
    }

    fn set_title(&self, title: &str) -> Result<()> {
        let title = rules::clean_title(title)?;
        let (mut theirs, mut ours) = (title.as_deref(), None);
        if let Some(wanted) = &title {
            let query = SessionQuery { title: title.clone(), ..SessionQuery::all() };
            for other in read::list(self.db, &Scope::Shared, &query)? {
                if other.id == *self.id {
                    continue;
                } else if other.user == self.user {
                    return Err(rules::title_taken(wanted).into());
                }
                (theirs, ours) = (None, Some(wanted));
            }
        }
        let id = self.id.as_str();
        execute(self.db, "UPDATE sessions SET title = ? WHERE id = ?", params![theirs, id])?;
        let set = "UPDATE hermes_rs_sessions SET title = ? WHERE session_id = ?";
        execute(self.db, set, params![ours, id]).map(drop)
    }
}

/// Removes a session and its messages. Sessions that came from it are kept, and lose their parent.
pub(super) fn remove(db: &Connection, id: &SessionId) -> Result<()> {
    for statement in [
        "UPDATE sessions SET parent_session_id = NULL WHERE parent_session_id = ?",
        "DELETE FROM messages WHERE session_id = ?",
        "DELETE FROM sessions WHERE id = ?",
    ] {
        execute(db, statement, [id.as_str()])?;
    }
    Ok(())
}
