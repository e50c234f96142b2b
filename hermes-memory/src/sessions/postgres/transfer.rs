//! The database as one end of a transfer.

use async_trait::async_trait;
use hermes_postgres::store::{Failure, Row, Side};
use hermes_postgres::{Transfer, args};
use hermes_types::{BoxError, Scope, SessionId};

use super::read::{self, MESSAGE};
use super::schema::SESSIONS;
use super::terms::Encoded;
use super::{PostgresSessions, Result, lease_name, write};
use crate::postgres::who_of;
use crate::sessions::sqlite::transfer::Sessions as Files;
use crate::sessions::whole::{Kept, WholeMessage, WholeSession, parents_first};
use crate::{SessionQuery, SessionStore, SqliteSessions};

impl PostgresSessions {
    /// Copies every session from or to `files`, with what was compacted or undone, and the columns
    /// that only Python Hermes Agent uses. Messages get new ids, and embeddings are made anew.
    /// It needs the feature `sqlite`.
    #[doc(hidden)]
    pub async fn transfer(
        &self,
        files: &SqliteSessions,
        transfer: &mut Transfer,
    ) -> Result<(), BoxError> {
        transfer.copy("sessions", &Files(files), &Sessions(self)).await
    }
}

struct Sessions<'a>(&'a PostgresSessions);

fn kept(row: &Row, column: usize) -> Result<Kept> {
    Ok(row.json::<Option<Kept>>(column)?.unwrap_or_default())
}

fn message(row: &Row) -> Result<WholeMessage> {
    let (copy, undone): (bool, bool) = (row.get(4)?, row.get(5)?);
    Ok(WholeMessage {
        new: read::new_message(row)?,
        active: row.get(6)?,
        undone: undone && !copy,
        copy,
        foreign: row.get(7)?,
        kept: kept(row, 8)?,
    })
}

#[async_trait]
impl Side<WholeSession> for Sessions<'_> {
    async fn keys(&self) -> Result<Vec<String>, Failure> {
        Ok(parents_first(self.0.list(&Scope::Shared, &SessionQuery::all()).await?))
    }

    async fn read(&self, key: &str) -> Result<Option<WholeSession>, Failure> {
        let (id, mut db) = (SessionId::from(key), self.0.database.connect(&SESSIONS).await?);
        db.begin_reading().await?;
        let Some((info, _)) = read::find(&mut db, &id).await? else { return Ok(None) };
        let rest = db.one("SELECT archived, kept FROM sessions WHERE id = $1", args![key]).await?;
        let select = format!(
            "SELECT {MESSAGE}, m.copy, m.undone,
                m.id >= s.context_from AND NOT (m.undone OR m.outside), m.foreign_role, m.kept
             FROM sessions s JOIN messages m ON m.session = s.id WHERE s.id = $1 ORDER BY m.id"
        );
        let messages =
            db.all(&select, args![key]).await?.iter().map(message).collect::<Result<_>>()?;
        let state = read::state(&mut db, &id).await?;
        db.commit().await?;
        Ok(Some(WholeSession {
            info,
            archived: rest.get(0)?,
            state,
            messages,
            kept: kept(&rest, 1)?,
        }))
    }

    async fn write(&self, key: &str, session: WholeSession) -> Result<(), Failure> {
        let WholeSession { info, archived, state, messages, kept } = session;
        let lease = self.0.database.lease(&lease_name(&info.id)).await?;
        let mut db = self.0.database.begin(&SESSIONS).await?;
        lease.fence(&mut db).await?;
        write::create(&mut db, &info).await?;
        let reset = "
            WITH m AS (DELETE FROM messages WHERE session = $1),
                 s AS (DELETE FROM session_state WHERE session = $1)
            UPDATE sessions SET who = $2, source = $3, parent = $4, parent_kind = $5, cwd = $6,
                started_at = $7, archived = $8, kept = $9, context_from = 0 WHERE id = $1";
        let (who, kept, cwd) = (who_of(&info.user), write::kept_text(&kept), info.cwd.as_deref());
        let (parent, kind) =
            info.parent.as_ref().map(|p| (p.id().as_str(), write::parent_kind(p))).unzip();
        db.run(
            reset,
            args![
                key,
                &*who,
                &*info.source,
                parent,
                kind,
                cwd,
                info.started_at,
                archived,
                kept.as_deref()
            ],
        )
        .await?;
        write::save(&mut db, &info).await?;
        for (name, value) in &state {
            write::set_state(&mut db, &info.id, name, value).await?;
        }
        for message in messages {
            let encoded = Encoded::of(&message.new.message);
            write::insert(&mut db, &info, message, encoded).await?;
        }
        Ok(db.commit().await?)
    }
}
