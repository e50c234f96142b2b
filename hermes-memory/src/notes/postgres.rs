//! Notes in PostgreSQL.

use std::time::UNIX_EPOCH;

use async_trait::async_trait;
use hermes_postgres::store::{Failure, Row, Schema, Side};
use hermes_postgres::{Database, Transfer, args};
use hermes_types::{BoxError, Scope};
use serde::{Serialize, Serializer};

use super::store::stale;
use super::{MemoryStore, Notes, NotesUpdate, RetiredNote};
use crate::MemoryError;
use crate::postgres::{scope_key, scope_of};

const SCHEMA: Schema = Schema {
    name: "notes",
    steps: &["
        CREATE SEQUENCE note_revisions;
        CREATE TABLE notes (
            scope text PRIMARY KEY,
            entries text NOT NULL,
            revision bigint NOT NULL DEFAULT nextval('note_revisions'),
            merge_claimed_at timestamptz);
        CREATE TABLE retired_notes (
            scope text REFERENCES notes ON DELETE CASCADE,
            id bigint,
            text text NOT NULL,
            reason text NOT NULL,
            at timestamptz NOT NULL,
            PRIMARY KEY (scope, id))"],
};

/// A [`MemoryStore`] in PostgreSQL, which any number of processes may share. Cheap to clone.
#[derive(Clone, Debug)]
pub struct PostgresNotes(Database);

impl PostgresNotes {
    /// The notes in `database`. Their tables are made on first use.
    pub fn new(database: Database) -> Self {
        Self(database)
    }

    /// Copies the notes, with their history, from or to `files`.
    #[doc(hidden)]
    pub async fn transfer(
        &self,
        files: &dyn MemoryStore,
        transfer: &mut Transfer,
    ) -> Result<(), BoxError> {
        transfer.copy("notes", &Lists(files), &Lists(self)).await
    }
}

#[async_trait]
impl MemoryStore for PostgresNotes {
    async fn read(&self, scope: &Scope) -> Result<Notes, MemoryError> {
        let select = "SELECT entries, revision::text FROM notes WHERE scope = $1";
        let row = self.0.connect(&SCHEMA).await?.first(select, args![&*scope_key(scope)]).await?;
        let Some(row) = row else { return Ok(Notes::default()) };
        Ok(Notes::new(row.json(0)?, row.get::<String>(1)?))
    }

    async fn write(&self, scope: &Scope, update: NotesUpdate) -> Result<(), MemoryError> {
        let (scope, entries) =
            (scope_key(scope), serde_json::Value::from(update.entries).to_string());
        let put = match update.revision.as_str() {
            "" => {
                "INSERT INTO notes (scope, entries) SELECT $1, $2 WHERE $3 = ''
                 ON CONFLICT DO NOTHING RETURNING 1"
            }
            _ => {
                "UPDATE notes SET entries = $2, revision = DEFAULT, merge_claimed_at = NULL
                 WHERE scope = $1 AND revision::text = $3 RETURNING 1"
            }
        };
        let mut db = self.0.begin(&SCHEMA).await?;
        db.first(put, args![&*scope, &*entries, &*update.revision]).await?.ok_or_else(stale)?;
        let retire = "INSERT INTO retired_notes
            SELECT $1, coalesce(max(id), 0) + 1, $2, $3, $4 FROM retired_notes WHERE scope = $1";
        for note in &update.retired {
            db.run(retire, args![&*scope, &*note.text, &*note.reason, note.at]).await?;
        }
        Ok(db.commit().await?)
    }

    async fn history(&self, scope: &Scope) -> Result<Vec<RetiredNote>, MemoryError> {
        let select = "SELECT id, text, reason, at FROM retired_notes WHERE scope = $1 ORDER BY id";
        let rows = self.0.connect(&SCHEMA).await?.all(select, args![&*scope_key(scope)]).await?;
        let note = |row: &Row| {
            let id = row.get::<i64>(0)?.unsigned_abs();
            Ok(RetiredNote { id, text: row.get(1)?, reason: row.get(2)?, at: row.get(3)? })
        };
        rows.iter().map(note).collect()
    }

    async fn erase(&self, scope: &Scope) -> Result<(), MemoryError> {
        let mut db = self.0.connect(&SCHEMA).await?;
        Ok(db.run("DELETE FROM notes WHERE scope = $1", args![&*scope_key(scope)]).await?)
    }

    async fn scopes(&self) -> Result<Vec<Scope>, MemoryError> {
        let select = "SELECT scope FROM notes n WHERE entries <> '[]'
            OR EXISTS (SELECT FROM retired_notes WHERE scope = n.scope) ORDER BY scope";
        let rows = self.0.connect(&SCHEMA).await?.all(select, &[]).await?;
        rows.iter().map(|row| Ok(scope_of(&row.get::<String>(0)?))).collect()
    }

    async fn claim_merge(&self, scope: &Scope, revision: &str) -> Result<bool, MemoryError> {
        let claim =
            "UPDATE notes SET merge_claimed_at = now() WHERE scope = $1 AND revision::text = $2
            AND coalesce(merge_claimed_at < now() - interval '1 day', true) RETURNING 1";
        let mut db = self.0.connect(&SCHEMA).await?;
        let claimed = db.first(claim, args![&*scope_key(scope), revision]).await?;
        Ok(claimed.is_some() || revision.is_empty())
    }
}

/// Any store, as one end of a transfer.
struct Lists<'a>(&'a dyn MemoryStore);

struct List {
    entries: Vec<String>,
    history: Vec<RetiredNote>,
}

/// What every store keeps of a retired note.
fn essence(note: &RetiredNote) -> (&str, &str, u64) {
    (&note.text, &note.reason, note.at.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs())
}

impl Serialize for List {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (&self.entries, self.history.iter().map(essence).collect::<Vec<_>>()).serialize(serializer)
    }
}

#[async_trait]
impl Side<List> for Lists<'_> {
    async fn keys(&self) -> Result<Vec<String>, Failure> {
        let mut keys = Vec::new();
        for key in self.0.scopes().await?.iter().map(scope_key) {
            // A file of blank lines is listed, and holds nothing.
            if !matches!(self.read(&key).await, Ok(None)) {
                keys.push(key);
            }
        }
        Ok(keys)
    }

    async fn read(&self, key: &str) -> Result<Option<List>, Failure> {
        let scope = scope_of(key);
        let (entries, history) =
            (self.0.read(&scope).await?.entries, self.0.history(&scope).await?);
        Ok((!entries.is_empty() || !history.is_empty()).then_some(List { entries, history }))
    }

    async fn write(&self, key: &str, mut list: List) -> Result<(), Failure> {
        let scope = scope_of(key);
        let known = self.0.history(&scope).await?;
        if known.iter().map(essence).eq(list.history.iter().take(known.len()).map(essence)) {
            list.history.drain(..known.len());
        } else {
            self.0.erase(&scope).await?;
        }
        let update = NotesUpdate::new(self.0.read(&scope).await?.revision, list.entries);
        Ok(self.0.write(&scope, update.with_retired(list.history)).await?)
    }
}
