//! The default store: one table in a SQLite file of our own.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use hermes_files::{FileError, FileErrorKind};
use rusqlite::{Connection, OptionalExtension, Row, TransactionBehavior, params};
use tokio::sync::Mutex;

use super::{Batch, GatewayStore, Record, RecordQuery, Write};
use crate::{GatewayError, GatewayErrorKind};

const FORMAT: i64 = 1;

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS records (
        key TEXT PRIMARY KEY, value TEXT NOT NULL, version INTEGER NOT NULL, expires_at INTEGER
    );
    CREATE INDEX IF NOT EXISTS records_expiry ON records (expires_at) WHERE expires_at IS NOT NULL;
    CREATE TABLE IF NOT EXISTS counter (id INTEGER PRIMARY KEY, version INTEGER NOT NULL);
    INSERT OR IGNORE INTO counter VALUES (1, 0);";

const SELECT_LIVE: &str = "SELECT key, value, version, expires_at - ?1 FROM records \
                           WHERE (expires_at IS NULL OR expires_at > ?1)";

/// A [`GatewayStore`] in a SQLite file, which several processes may open. Cheap to clone.
#[derive(Clone, Debug)]
pub struct SqliteGatewayStore {
    path: Arc<Path>,
    connection: Arc<Mutex<Connection>>,
}

/// How to open a [`SqliteGatewayStore`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SqliteGatewayOptions {
    /// Whether to use write-ahead logging, which is unsafe on network and VM-shared mounts.
    /// By default a new file uses it, and an existing one stays as it is.
    pub wal: Option<bool>,
}

/// The errors that work on the database meets.
enum Failure {
    Sqlite(rusqlite::Error),
    File(FileError),
    Gateway(GatewayError),
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

impl Failure {
    fn explain(self, path: &Path) -> GatewayError {
        let (kind, message) = match self {
            Self::Gateway(error) => return error,
            Self::File(error) => (error.kind(), error.to_string()),
            Self::Sqlite(error) => {
                let (kind, problem) = match error {
                    rusqlite::Error::FromSqlConversionFailure(..) => (
                        FileErrorKind::Corrupt,
                        "is damaged; restore it from a backup, or move it away",
                    ),
                    _ => hermes_files::database_problem(&error),
                };
                (kind, format!("{} {problem} ({error})", path.display()))
            }
        };
        match kind {
            FileErrorKind::Corrupt => GatewayError::new(GatewayErrorKind::Corrupt, message),
            _ => GatewayError::new(GatewayErrorKind::Unavailable, message),
        }
    }
}

impl SqliteGatewayStore {
    /// Opens the file, or creates it for its owner's eyes only.
    pub async fn open(path: impl Into<PathBuf>) -> Result<Self, GatewayError> {
        Self::open_with(path, SqliteGatewayOptions::default()).await
    }

    /// Like [`open`](Self::open), with options.
    pub async fn open_with(
        path: impl Into<PathBuf>,
        options: SqliteGatewayOptions,
    ) -> Result<Self, GatewayError> {
        let path: Arc<Path> = path.into().into();
        let (file, wal) = (path.clone(), options.wal);
        let connection = crate::blocking(move || connect(&file, wal).map_err(|f| f.explain(&file)));
        Ok(Self { connection: Arc::new(Mutex::new(connection.await?)), path })
    }

    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection, i64) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, GatewayError> {
        let (mut connection, path) =
            (self.connection.clone().lock_owned().await, self.path.clone());
        crate::blocking(move || {
            let now = jiff::Timestamp::now().as_millisecond();
            work(&mut connection, now).map_err(|failure| failure.explain(&path))
        })
        .await
    }
}

fn connect(path: &Path, wal: Option<bool>) -> Result<Connection, Failure> {
    // Two processes that turn a new file to WAL together get a "locked" that SQLite does not retry.
    let _creating = hermes_files::FileLock::beside(path).map_err(Failure::File)?;
    hermes_files::check_not_emptied(path).map_err(Failure::File)?;
    if !path.exists() {
        hermes_files::write_atomic(path, b"").map_err(Failure::File)?;
    }
    let db = Connection::open(path)?;
    db.busy_timeout(Duration::from_secs(30))?;
    let format: i64 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if format > FORMAT {
        let message = format!("{} is from a newer version of Hermes; upgrade", path.display());
        return Err(Failure::Gateway(GatewayError::new(GatewayErrorKind::Corrupt, message)));
    }
    db.execute_batch("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON")?;
    let is_new = format < FORMAT;
    if is_new {
        db.execute_batch("PRAGMA auto_vacuum = FULL")?;
    }
    if let Some(wal) = wal.or(is_new.then_some(true)) {
        let mode = if wal { "WAL" } else { "DELETE" };
        db.execute_batch(&format!("PRAGMA journal_mode = {mode}"))?;
    }
    if is_new {
        db.execute_batch(&format!("BEGIN; {SCHEMA} PRAGMA user_version = {FORMAT}; COMMIT"))?;
    }
    Ok(db)
}

fn record(row: &Row<'_>) -> rusqlite::Result<Record> {
    let value = serde_json::from_str(&row.get::<_, String>(1)?).map_err(|error| {
        rusqlite::Error::FromSqlConversionFailure(1, rusqlite::types::Type::Text, error.into())
    })?;
    let left = row.get::<_, Option<i64>>(3)?.map(|left| Duration::from_millis(left.unsigned_abs()));
    Ok(Record::new(row.get(0)?, value, row.get::<_, i64>(2)?.unsigned_abs(), left))
}

fn apply(db: &mut Connection, batch: &Batch, now: i64) -> Result<u64, Failure> {
    let db = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    db.prepare_cached("DELETE FROM records WHERE expires_at <= ?1")?.execute([now])?;
    for condition in &batch.conditions {
        let mut select = db.prepare_cached("SELECT version FROM records WHERE key = ?1")?;
        let version = select.query_row([&condition.key], |row| row.get(0)).optional()?;
        condition.check(version.map(i64::unsigned_abs)).map_err(Failure::Gateway)?;
    }
    let next = "UPDATE counter SET version = version + 1 RETURNING version";
    let version: i64 = db.prepare_cached(next)?.query_row([], |row| row.get(0))?;
    // A validated life is at most a century.
    let end = |life: Duration| now + life.as_millis() as i64;
    for write in &batch.writes {
        match write {
            Write::Put { key, value, life } => db
                .prepare_cached("INSERT OR REPLACE INTO records VALUES (?1, ?2, ?3, ?4)")?
                .execute(params![key, value.to_string(), version, life.map(end)])?,
            Write::Renew { key, life } => db
                .prepare_cached("UPDATE records SET expires_at = ?2 WHERE key = ?1")?
                .execute(params![key, end(*life)])?,
            Write::Delete { key } => {
                db.prepare_cached("DELETE FROM records WHERE key = ?1")?.execute([key])?
            }
        };
    }
    db.commit()?;
    Ok(version.unsigned_abs())
}

#[async_trait]
impl GatewayStore for SqliteGatewayStore {
    async fn get(&self, key: &str) -> Result<Option<Record>, GatewayError> {
        let key = key.to_owned();
        self.with(move |db, now| {
            let mut select = db.prepare_cached(&format!("{SELECT_LIVE} AND key = ?2"))?;
            Ok(select.query_row(params![now, key], record).optional()?)
        })
        .await
    }

    async fn list(&self, query: &RecordQuery) -> Result<Vec<Record>, GatewayError> {
        let RecordQuery { prefix, after, limit } = query.clone();
        self.with(move |db, now| {
            // No UTF-8 text holds the byte FF, so it ends the range of any prefix.
            let mut select = db.prepare_cached(&format!(
                "{SELECT_LIVE} AND key >= ?2 AND key != ?3 AND key < CAST(?4 || x'ff' AS TEXT) \
                 ORDER BY key LIMIT ?5"
            ))?;
            let (after, limit) = (after.unwrap_or_default(), i64::try_from(limit).unwrap_or(-1));
            let from = after.as_str().max(prefix.as_str());
            let rows = select.query_map(params![now, from, after, prefix, limit], record)?;
            Ok(rows.collect::<Result<_, _>>()?)
        })
        .await
    }

    async fn commit(&self, batch: Batch) -> Result<u64, GatewayError> {
        batch.validate()?;
        self.with(move |db, now| apply(db, &batch, now)).await
    }
}
