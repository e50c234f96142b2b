//! Connections to `state.db`: one at a time writes, while a few read.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OpenFlags, Transaction, TransactionBehavior};
use tokio::sync::Semaphore;

use super::error::Result;
use super::schema;
use crate::MemoryError;
use crate::blocking::blocking;

const READERS: usize = 4;

/// Pauses of 1 to 5 ms: about a minute in all.
const BUSY_TRIES: i32 = 20_000;

#[derive(Debug)]
pub(super) struct Database {
    path: PathBuf,
    /// Idle connections. Any of them may write, but only while it holds `writing`.
    idle: Mutex<Vec<Connection>>,
    writing: Mutex<()>,
    /// Callers wait here, and not on a blocking thread each.
    readers: Arc<Semaphore>,
    writers: Arc<Semaphore>,
}

impl Database {
    pub(super) fn open(path: PathBuf, wal: Option<bool>) -> Result<Self> {
        if let Some(folder) = path.parent() {
            hermes_files::create_private_dir(folder)?;
        }
        let mut db = connect(&path, OpenFlags::SQLITE_OPEN_CREATE)?;
        if std::fs::metadata(&path).is_ok_and(|file| file.len() == 0) {
            make_private(&path);
            set_journal(&db, wal.unwrap_or(true))?;
        }
        schema::prepare(&mut db)?;
        if let Some(wal) = wal {
            set_journal(&db, wal)?;
        }
        Ok(Self {
            path,
            idle: Mutex::new(vec![db]),
            writing: Mutex::default(),
            readers: Arc::new(Semaphore::new(READERS)),
            writers: Arc::new(Semaphore::new(1)),
        })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// The path of a folder that belongs to the database, such as `state.db.index`.
    pub(super) fn beside(&self, suffix: &str) -> PathBuf {
        let mut path = self.path.clone().into_os_string();
        path.push(suffix);
        path.into()
    }

    /// Lends a connection. It blocks.
    pub(super) fn with<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        let idle = held(&self.idle).pop();
        let mut db = idle.map_or_else(|| connect(&self.path, OpenFlags::empty()), Ok)?;
        let result = work(&mut db);
        held(&self.idle).push(db);
        result
    }

    /// Does `work` in one durable transaction. It blocks.
    pub(super) fn transact<T>(&self, work: impl Fn(&Transaction) -> Result<T>) -> Result<T> {
        let _writing = held(&self.writing);
        let attempt = |db: &mut Connection| -> Result<T> {
            let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let result = work(&transaction)?;
            transaction.commit()?;
            Ok(result)
        };
        self.with(|db| match attempt(db) {
            Err(failure) if failure.may_be_full_text() => {
                schema::repair_full_text(db)?;
                attempt(db)
            }
            result => result,
        })
    }

    /// Empties the write-ahead log, which holds old versions of pages, unless it is in use.
    pub(super) fn empty_log(&self) -> Result<()> {
        self.with(|db| {
            db.busy_timeout(Duration::from_secs(2))?;
            let result = db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
            db.busy_handler(Some(pause))?;
            Ok(result?)
        })
    }

    /// Reads from one consistent view.
    pub(super) async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T, MemoryError> {
        self.run(move |database| database.with(|db| work(&*db.transaction()?))).await
    }

    /// See [`transact`](Self::transact). It runs to its end even if the future is dropped.
    pub(super) async fn write<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl Fn(&Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T, MemoryError> {
        self.queue(&self.writers, move |database| database.transact(work)).await
    }

    /// Does blocking work that mostly reads.
    pub(super) async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T, MemoryError> {
        self.queue(&self.readers, work).await
    }

    async fn queue<T: Send + 'static>(
        self: &Arc<Self>,
        queue: &Arc<Semaphore>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T, MemoryError> {
        let (place, database) = (queue.clone().acquire_owned().await, self.clone());
        blocking(move || {
            let _place = place;
            work(&database).map_err(|failure| failure.explain(&database.path))
        })
        .await
    }
}

pub(super) fn held<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn connect(path: &Path, flags: OpenFlags) -> Result<Connection> {
    hermes_files::check_not_emptied(path).map_err(crate::disk_error::file_error)?;
    let flags = flags | OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut db = Connection::open_with_flags(path, flags)?;
    db.busy_handler(Some(pause))?;
    db.set_prepared_statement_cache_capacity(48);
    db.execute_batch(
        "PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON",
    )?;
    Ok(db)
}

/// SQLite's own handler backs off to 100 ms, so a busy writer can starve the others.
fn pause(tries: i32) -> bool {
    std::thread::sleep(Duration::from_micros(fastrand::u64(1000..5000)));
    tries < BUSY_TRIES
}

fn set_journal(db: &Connection, wal: bool) -> Result<()> {
    // A change of journal does not call the busy handler. Where WAL cannot work, SQLite keeps
    // the rollback journal and reports no error.
    let mut tries = 0;
    loop {
        tries += 10;
        match db.pragma_update(None, "journal_mode", if wal { "WAL" } else { "DELETE" }) {
            Err(e) if e.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) && pause(tries) => {}
            result => return Ok(result?),
        }
    }
}

fn make_private(path: &Path) {
    #[cfg(unix)]
    let result =
        std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600));
    #[cfg(not(unix))]
    let result = std::fs::metadata(path);
    if let Err(error) = result {
        tracing::debug!(%error, "the file system does not take permissions");
    }
}
