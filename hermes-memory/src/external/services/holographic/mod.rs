//! Holographic: facts in a local SQLite file, with no service and no model.

mod db;
mod extract;
mod tools;
mod vector;

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use hermes_files::FileLock;
use hermes_types::text::preview;
use hermes_types::{Tool, UserId};
use rusqlite::{Connection, ErrorCode, TransactionBehavior};

use super::guests_only;
use crate::disk::{blocking, file_error, remove_if_exists, user_key, with_suffix};
use crate::disk_error::database_problem;
use crate::{EndedSession, FinishedTurn, MemoryError, MemoryErrorKind, MemoryProvider, Prefetch};

const MAX_EXTRACTED_CHARS: usize = 400;

/// Facts that the model stores, ranked by words, by vectors of phases and by how far they are
/// trusted. The file is the Python Hermes Agent's `memory_store.db`.
#[derive(Clone, Debug)]
pub struct Holographic {
    path: PathBuf,
    auto_extract: bool,
}

impl Holographic {
    /// The owner's facts are in the file `path`, and each guest's in a file in `<path>-guests`.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), auto_extract: false }
    }

    /// Sets whether a session's end stores the user's messages that state a preference or a
    /// decision, in English or Chinese. Off by default.
    pub fn with_auto_extract(mut self, on: bool) -> Self {
        self.auto_extract = on;
        self
    }

    fn file(&self, user: &UserId) -> PathBuf {
        let Some(name) = user.name() else { return self.path.clone() };
        with_suffix(&self.path, "-guests").join(user_key(name) + ".db")
    }

    /// Runs `work` on the user's facts. A user who has none gets the default, and no file.
    async fn read<T: Default + Send + 'static>(
        &self,
        user: &UserId,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, MemoryError> {
        let path = self.file(user);
        blocking(move || match fs::metadata(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(T::default()),
            Ok(file) if file.len() == 0 => {
                hermes_files::check_not_emptied(&path).map(|()| T::default()).map_err(file_error)
            }
            _ => open(&path).and_then(|db| work(&db)).map_err(|error| failed(&path, error)),
        })
        .await
    }

    /// Runs `work` in one transaction.
    async fn write<T: Send + 'static>(
        &self,
        user: &UserId,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, MemoryError> {
        let path = self.file(user);
        blocking(move || {
            let _lock = FileLock::beside(&path).map_err(file_error)?;
            hermes_files::check_not_emptied(&path).map_err(file_error)?;
            if !path.exists() {
                hermes_files::write_atomic(&path, "").map_err(file_error)?;
            }
            let written = open(&path).and_then(|mut db| {
                let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
                transaction.execute_batch(include_str!("schema.sql"))?;
                let result = work(&transaction)?;
                transaction.commit().map(|()| result)
            });
            written.map_err(|error| failed(&path, error))
        })
        .await
    }
}

fn open(path: &Path) -> rusqlite::Result<Connection> {
    let db = Connection::open(path)?;
    db.busy_timeout(Duration::from_secs(30))?;
    Ok(db)
}

fn failed(path: &Path, error: rusqlite::Error) -> MemoryError {
    if error.sqlite_error_code() == Some(ErrorCode::ConstraintViolation) {
        return MemoryError::new(MemoryErrorKind::Invalid, "another fact has that text");
    }
    let (kind, problem) = database_problem(&error);
    MemoryError::new(kind, format!("{} {problem} ({error})", path.display())).with_source(error)
}

#[async_trait]
impl MemoryProvider for Holographic {
    fn name(&self) -> &str {
        "holographic"
    }

    async fn prefetch(&self, request: &Prefetch) -> Result<Vec<String>, MemoryError> {
        let (query, limit) = (request.query.clone(), request.limit.min(100));
        let facts = self.read(&request.user, move |db| db::search(db, &query, limit)).await?;
        Ok(facts.into_iter().map(|fact| fact.content).collect())
    }

    /// Facts come from the tools and from a session's end, not from single turns.
    async fn sync(&self, _turn: &FinishedTurn) -> Result<(), MemoryError> {
        Ok(())
    }

    async fn end_session(&self, session: &EndedSession) -> Result<(), MemoryError> {
        let stated = |message: &String| {
            let fact = preview(message.trim(), MAX_EXTRACTED_CHARS).into_owned();
            Some((extract::category(&fact)?, fact))
        };
        let facts: Vec<_> =
            session.messages.iter().filter(|_| self.auto_extract).filter_map(stated).collect();
        if facts.is_empty() {
            return Ok(());
        }
        let add = move |db: &Connection| {
            facts.iter().try_for_each(|(category, fact)| db::add(db, fact, category, "").map(drop))
        };
        self.write(&session.user, add).await
    }

    fn tools(&self) -> Vec<Arc<dyn Tool>> {
        vec![Arc::new(tools::FactStore(self.clone())), Arc::new(tools::FactFeedback(self.clone()))]
    }

    async fn forget(&self, user: &UserId) -> Result<(), MemoryError> {
        guests_only(user)?;
        let paths =
            ["", "-wal", "-shm", "-journal", ".lock"].map(|end| with_suffix(&self.file(user), end));
        blocking(move || paths.iter().try_for_each(|path| remove_if_exists(path))).await
    }
}
