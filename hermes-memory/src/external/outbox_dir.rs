//! An outbox that survives a restart: one JSON file an item.

use std::any::Any;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use hermes_files::{FileErrorKind, FileLock, read_bytes, write_atomic};
use hermes_types::{SessionId, UserId};
use serde::Deserialize;
use serde_json::{Value, json};

use super::outbox::{Item, Outbox, is_for};
use crate::disk::{blocking, file_error, io_error, remove_if_exists};
use crate::{MemoryError, MemoryErrorKind};

const VERSION: u64 = 1;
const MAX_ITEM_BYTES: u64 = 16 << 20;
const WAITING: &str = "json";
const SET_ASIDE: &str = "refused";

pub(super) struct OutboxDir(pub(super) PathBuf);

impl OutboxDir {
    fn path(&self, key: &str) -> PathBuf {
        self.0.join(format!("{key}.{WAITING}"))
    }
}

fn files(dir: &Path, extension: &str) -> Result<Vec<PathBuf>, MemoryError> {
    let listed = match fs::read_dir(dir) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        listed => listed.and_then(|files| files.map(|file| Ok(file?.path())).collect()),
    };
    let mut paths: Vec<PathBuf> = listed.map_err(io_error("list", dir))?;
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    paths.sort();
    Ok(paths)
}

fn read(path: &Path) -> Result<Option<Item>, MemoryError> {
    let bytes = match read_bytes(path, MAX_ITEM_BYTES) {
        Err(error) if error.kind() == FileErrorKind::NotFound => return Ok(None),
        bytes => bytes.map_err(file_error)?,
    };
    let record: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    if record["version"].as_u64() > Some(VERSION) {
        let message = format!("{} is from a newer version of Hermes; upgrade", path.display());
        return Err(MemoryError::new(MemoryErrorKind::Unsupported, message));
    }
    Item::deserialize(&record["item"]).map(Some).map_err(|_| {
        MemoryError::new(MemoryErrorKind::Corrupt, format!("{} is damaged", path.display()))
    })
}

/// Removes the item at `path` if it is one of those. A damaged one is nobody's.
fn purge_one(path: &Path, user: &UserId, session: Option<&SessionId>) -> Result<(), MemoryError> {
    match read(path) {
        Ok(Some(item)) if is_for(&item, user, session) => remove_if_exists(path),
        Ok(_) => Ok(()),
        Err(error) => match error.kind() {
            MemoryErrorKind::Corrupt => Ok(()),
            // `Unsupported` would tell the caller that the provider cannot forget.
            MemoryErrorKind::Unsupported => {
                Err(MemoryError::new(MemoryErrorKind::Corrupt, error.to_string()))
            }
            _ => Err(error),
        },
    }
}

#[async_trait]
impl Outbox for OutboxDir {
    async fn put(&self, key: String, item: Item) -> Result<(), MemoryError> {
        let (path, record) = (self.path(&key), json!({"version": VERSION, "item": item}));
        blocking(move || write_atomic(path, record.to_string()).map_err(file_error)).await
    }

    async fn keys(&self) -> Result<Vec<String>, MemoryError> {
        let dir = self.0.clone();
        let paths = blocking(move || files(&dir, WAITING)).await?;
        Ok(paths.iter().filter_map(|path| Some(path.file_stem()?.to_str()?.to_owned())).collect())
    }

    async fn get(&self, key: &str) -> Result<Option<Item>, MemoryError> {
        let path = self.path(key);
        blocking(move || read(&path)).await
    }

    async fn remove(&self, key: &str) -> Result<(), MemoryError> {
        let path = self.path(key);
        blocking(move || remove_if_exists(&path)).await
    }

    async fn set_aside(&self, key: &str) -> Result<(), MemoryError> {
        let path = self.path(key);
        let aside = path.with_extension(SET_ASIDE);
        blocking(move || fs::rename(&path, aside).map_err(io_error("rename", &path))).await
    }

    async fn purge(&self, user: &UserId, session: Option<&SessionId>) -> Result<(), MemoryError> {
        let (dir, user, session) = (self.0.clone(), user.clone(), session.cloned());
        blocking(move || {
            let paths = [files(&dir, WAITING)?, files(&dir, SET_ASIDE)?].concat();
            // One that cannot be read may be theirs, but must not keep the others from going.
            let mut outcome = Ok(());
            for path in &paths {
                outcome = outcome.and(purge_one(path, &user, session.as_ref()));
            }
            outcome
        })
        .await
    }

    fn try_lock(&self) -> Result<Option<Box<dyn Any + Send>>, MemoryError> {
        let lock = FileLock::try_acquire(self.0.join("sender.lock")).map_err(file_error)?;
        Ok(lock.map(|lock| Box::new(lock) as _))
    }
}
