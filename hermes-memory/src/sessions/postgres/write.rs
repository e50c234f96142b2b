//! Writing sessions. Every function here runs inside its caller's transaction.

use hermes_postgres::store::Connection;
use hermes_postgres::{DatabaseErrorKind, args};
use hermes_types::{MessageId, SessionId};
use serde_json::{Value, json};

use super::Result;
use super::read::{self, IN_CONTEXT};
use super::terms::{self, Encoded};
use crate::postgres::who_of;
use crate::sessions::rules;
use crate::sessions::search::Facts;
use crate::sessions::whole::{Kept, WholeMessage};
use crate::{Change, NewMessage, Parent, SessionInfo, StoredMessage};

/// Adds a session with no title and no counts. Returns `false` if its id is taken.
pub(super) async fn create(db: &mut Connection, info: &SessionInfo) -> Result<bool> {
    let parent = info.parent.as_ref().map(Parent::id);
    if let Some(parent) = parent {
        let keep = "SELECT FROM sessions WHERE id = $1 FOR KEY SHARE";
        db.first(keep, args![parent.as_str()]).await?.ok_or_else(|| rules::no_session(parent))?;
    }
    let insert = "INSERT INTO sessions (id, who, source, model, parent, parent_kind, cwd, started_at,
        last_active) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $8) ON CONFLICT (id) DO NOTHING RETURNING 1";
    let (who, parent) = (who_of(&info.user), parent.map(SessionId::as_str));
    let (id, model, cwd) = (info.id.as_str(), info.model.as_deref(), info.cwd.as_deref());
    let kind = info.parent.as_ref().map(parent_kind);
    let made = db
        .first(insert, args![id, &*who, &*info.source, model, parent, kind, cwd, info.started_at])
        .await?;
    Ok(made.is_some())
}

pub(super) fn parent_kind(parent: &Parent) -> &'static str {
    match parent {
        Parent::Branch(_) => "branch",
        Parent::Delegation(_) => "delegation",
        Parent::Continuation(_) => "continuation",
    }
}

/// Stores what a write can change of a session, and returns its new revision.
pub(super) async fn save(db: &mut Connection, info: &SessionInfo) -> Result<u64> {
    let update = "UPDATE sessions SET model = $2, title = $3, last_active = $4, end_reason = $5,
        message_count = $6, model_calls = $7, usage = $8, revision = revision + 1
        WHERE id = $1 RETURNING revision";
    let (model, title, end) =
        (info.model.as_deref(), info.title.as_deref(), info.end_reason.as_deref());
    let [messages, calls] = [info.message_count, info.model_calls].map(u64::cast_signed);
    let usage = json!(info.usage).to_string();
    match db
        .one(
            update,
            args![info.id.as_str(), model, title, info.last_active, end, messages, calls, &*usage],
        )
        .await
    {
        Err(error) if error.kind() == DatabaseErrorKind::AlreadyExists => {
            Err(rules::title_taken(title.unwrap_or_default()))
        }
        row => Ok(row?.get::<i64>(0)?.unsigned_abs()),
    }
}

pub(super) fn kept_text(kept: &Kept) -> Option<String> {
    (!kept.is_empty()).then(|| json!(kept).to_string())
}

/// Adds a message and, if it is part of the transcript, its terms.
pub(super) async fn insert(
    db: &mut Connection,
    info: &SessionInfo,
    whole: WholeMessage,
    encoded: Encoded,
) -> Result<MessageId> {
    let insert = "
        WITH added AS (
            INSERT INTO messages (session, message, at, finish_reason, copy, undone, outside,
                foreign_role, kept) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) RETURNING id),
        indexed AS (
            INSERT INTO message_terms SELECT id, $10, $11, $12, $13, $14, $15, $16, $17,
                $18::text::tsvector, $19 FROM added WHERE NOT ($5 OR $6 OR $8))
        SELECT id FROM added";
    let stored = StoredMessage::new(MessageId::new(0), whole.new);
    let facts = Facts::of(info, &stored);
    let (kept, vector) = (kept_text(&whole.kept), encoded.vector + &terms::user(facts.user));
    let row = db
        .one(
            insert,
            args![
                info.id.as_str(),
                &*encoded.json,
                stored.timestamp,
                stored.finish_reason.as_deref(),
                whole.copy,
                whole.undone,
                !whole.active,
                whole.foreign,
                kept.as_deref(),
                facts.session.cast_signed(),
                facts.user.cast_signed(),
                facts.source.cast_signed(),
                facts.role.cast_signed(),
                facts.time.cast_signed(),
                f64::from(facts.prior()),
                encoded.length,
                encoded.spoken,
                &*vector,
                &*encoded.lowercase
            ],
        )
        .await?;
    Ok(MessageId::new(row.get(0)?))
}

pub(super) async fn set_state(
    db: &mut Connection,
    id: &SessionId,
    key: &str,
    value: &Value,
) -> Result<()> {
    if value.is_null() {
        let delete = "DELETE FROM session_state WHERE session = $1 AND key = $2";
        return Ok(db.run(delete, args![id.as_str(), key]).await?);
    }
    let set = "INSERT INTO session_state VALUES ($1, $2, $3)
        ON CONFLICT (session, key) DO UPDATE SET value = $3";
    Ok(db.run(set, args![id.as_str(), key, &*value.to_string()]).await?)
}

/// The messages that `changes` add, in order. This is the slow part, and needs no connection.
pub(super) fn encode(changes: &[Change]) -> Vec<Encoded> {
    let messages = changes.iter().flat_map(|change| match change {
        Change::Append(new) => std::slice::from_ref(&new.message),
        Change::Compact(messages) => messages.as_slice(),
        _ => &[],
    });
    messages.map(Encoded::of).collect()
}

/// Returns the ids of the new messages, and the revision for the lease to hold.
pub(super) async fn apply(
    db: &mut Connection,
    (id, known_revision): (&SessionId, u64),
    changes: Vec<Change>,
    encoded: Vec<Encoded>,
) -> Result<(Vec<MessageId>, u64)> {
    let (info, found_revision) = read::for_update(db, id).await?;
    let is_blank = info.message_count == 0 && info.last_active == info.started_at;
    let mut writer = Writer { db, info, is_blank, encoded: encoded.into_iter(), added: Vec::new() };
    for change in changes {
        writer.change(change).await?;
    }
    let revision = save(writer.db, &writer.info).await?;
    // Creating a continuation takes no lease. The holder's copy must then not look current.
    Ok((writer.added, if found_revision == known_revision { revision } else { !revision }))
}

struct Writer<'a> {
    db: &'a mut Connection,
    info: SessionInfo,
    /// Whether `last_active` is still the start, which even an earlier message replaces.
    is_blank: bool,
    encoded: std::vec::IntoIter<Encoded>,
    added: Vec<MessageId>,
}

impl Writer<'_> {
    async fn change(&mut self, change: Change) -> Result<()> {
        let info = &mut self.info;
        match change {
            Change::Append(new) => {
                if std::mem::take(&mut self.is_blank) || new.timestamp > info.last_active {
                    info.last_active = new.timestamp;
                }
                info.end_reason = None;
                self.add(new, false).await?;
            }
            Change::Compact(messages) => {
                let cut = "UPDATE sessions SET context_from =
                    (SELECT coalesce(max(id), 0) + 1 FROM messages WHERE session = $1) WHERE id = $1";
                self.db.run(cut, args![info.id.as_str()]).await?;
                info.message_count = 0;
                for message in messages {
                    self.add(NewMessage::from(message).with_timestamp(self.info.last_active), true)
                        .await?;
                }
            }
            Change::Rewind(from) => self.rewind(from).await?,
            Change::SetState(key, value) => set_state(self.db, &info.id, &key, &value).await?,
            Change::AddUsage(call) => {
                info.model_calls += 1;
                info.usage += call.usage;
            }
            Change::SetModel(model) => info.model = Some(model),
            Change::SetTitle(title) => info.title = rules::clean_title(&title)?,
            Change::End(reason) => drop(info.end_reason.get_or_insert(reason)),
        }
        Ok(())
    }

    async fn add(&mut self, new: NewMessage, copy: bool) -> Result<()> {
        let encoded = self.encoded.next().unwrap_or_else(|| Encoded::of(&new.message));
        let whole = WholeMessage {
            new,
            active: true,
            undone: false,
            copy,
            foreign: false,
            kept: Kept::new(),
        };
        self.added.push(insert(self.db, &self.info, whole, encoded).await?);
        self.info.message_count += 1;
        Ok(())
    }

    async fn rewind(&mut self, from: MessageId) -> Result<()> {
        let undo = "
            WITH undone AS (
                UPDATE messages SET undone = true WHERE session = $1 AND id >= $2 AND NOT undone
                RETURNING id),
            unindexed AS (DELETE FROM message_terms WHERE id IN (SELECT id FROM undone))
            SELECT FROM undone WHERE id = $2";
        let id = self.info.id.as_str();
        self.db
            .first(undo, args![id, from.get()])
            .await?
            .ok_or_else(|| rules::not_in_context(from))?;
        let count =
            format!("SELECT count(*) FROM sessions s, messages m WHERE s.id = $1 AND {IN_CONTEXT}");
        let count: i64 = self.db.one(&count, args![id]).await?.get(0)?;
        self.info.message_count = count.unsigned_abs();
        Ok(())
    }
}
