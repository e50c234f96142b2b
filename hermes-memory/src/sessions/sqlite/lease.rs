//! One writer to a session at a time, across processes.
//!
//! A lease is a lock on a file named after the session, so the system ends it when its process
//! dies. The file exists, and is open, only while the lease is held.

use std::collections::HashMap;
use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use hermes_files::FileError;
use hermes_types::SessionId;
use tokio::sync::{Mutex as Queue, OwnedMutexGuard};

use super::database::held;
use crate::sessions::rules;

const LONGEST_PAUSE: Duration = Duration::from_millis(50);

#[derive(Debug)]
pub(super) struct Locks {
    folder: PathBuf,
    /// Within this process, callers are served in order and need not poll.
    queues: Mutex<HashMap<SessionId, Weak<Queue<()>>>>,
}

#[derive(Debug)]
pub(super) struct Held {
    path: PathBuf,
    _file: File,
    _turn: OwnedMutexGuard<()>,
}

impl Locks {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { folder, queues: Mutex::default() }
    }

    pub(super) async fn acquire(&self, id: &SessionId) -> Result<Held, FileError> {
        let turn = self.queue(id).lock_owned().await;
        let path = self.folder.join(format!("{:016x}", rules::hash(id.as_str())));
        let mut pause = Duration::from_millis(1);
        loop {
            match try_lock(&path) {
                Ok(Some(file)) => return Ok(Held { path, _file: file, _turn: turn }),
                Ok(None) => {}
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    hermes_files::create_private_dir(&self.folder)?;
                    continue;
                }
                Err(error) => return Err(FileError::io("lock", &path, error)),
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    fn queue(&self, id: &SessionId) -> Arc<Queue<()>> {
        let mut queues = held(&self.queues);
        if let Some(queue) = queues.get(id).and_then(Weak::upgrade) {
            return queue;
        }
        if queues.len() == queues.capacity() {
            queues.retain(|_, queue| queue.strong_count() > 0);
        }
        let queue = Arc::default();
        queues.insert(id.clone(), Arc::downgrade(&queue));
        queue
    }
}

fn try_lock(path: &Path) -> io::Result<Option<File>> {
    let file = OpenOptions::new().write(true).create(true).truncate(false).open(path)?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => return Ok(None),
        Err(TryLockError::Error(error)) => return Err(error),
    }
    // The last holder may have removed the file between our opening and locking it.
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        let locked = file.metadata()?.ino();
        if !std::fs::metadata(path).is_ok_and(|named| named.ino() == locked) {
            return Ok(None);
        }
    }
    Ok(Some(file))
}

impl Drop for Held {
    fn drop(&mut self) {
        if cfg!(unix) {
            // One that stays is harmless: the next holder locks it and removes it.
            let _ = std::fs::remove_file(&self.path);
        }
    }
}
