//! One writer to a session at a time, across processes.
//!
//! A lease is a lock on a file named after the session, so the system ends it when its process
//! dies. The name exists only while the lease is held. Leases that a process holds at one time
//! are hard links to one file, so that thousands of them do not take a descriptor each.

use std::collections::{BTreeSet, HashMap};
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
    /// The file that new leases are linked to.
    latest: Mutex<Weak<Locked>>,
}

/// A locked file, and its names.
#[derive(Debug)]
struct Locked {
    _file: File,
    names: Mutex<BTreeSet<PathBuf>>,
}

#[derive(Debug)]
pub(super) struct Held {
    path: PathBuf,
    file: Arc<Locked>,
    _turn: OwnedMutexGuard<()>,
}

impl Locks {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { folder, queues: Mutex::default(), latest: Mutex::default() }
    }

    pub(super) async fn acquire(&self, id: &SessionId) -> Result<Held, FileError> {
        let turn = self.queue(id).lock_owned().await;
        let path = self.path_of(id);
        let mut pause = Duration::from_millis(1);
        loop {
            match self.try_name(&path) {
                Ok(Some(file)) => return Ok(Held { path, file, _turn: turn }),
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

    fn path_of(&self, id: &SessionId) -> PathBuf {
        self.folder.join(format!("{:016x}", rules::hash(id.as_str())))
    }

    fn try_name(&self, path: &Path) -> io::Result<Option<Arc<Locked>>> {
        let mut latest = held(&self.latest);
        if let Some(locked) = latest.upgrade().filter(|locked| locked.add_name(path)) {
            return Ok(Some(locked));
        }
        let Some(file) = try_lock(path)? else { return Ok(None) };
        let locked = Arc::new(Locked { _file: file, names: Mutex::new([path.to_owned()].into()) });
        *latest = Arc::downgrade(&locked);
        Ok(Some(locked))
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

impl Locked {
    /// It fails if the name is taken, and where the file system allows no more links.
    fn add_name(&self, path: &Path) -> bool {
        let mut names = held(&self.names);
        let link = |known: &PathBuf| std::fs::hard_link(known, path).is_ok();
        cfg!(unix) && names.first().is_some_and(link) && names.insert(path.to_owned())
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
        let locked = file.metadata()?;
        if !std::fs::metadata(path).is_ok_and(|named| named.ino() == locked.ino()) {
            return Ok(None);
        }
        // A dead process left it under other sessions' names too, which must not seem to be held.
        if locked.nlink() > 1 {
            return std::fs::remove_file(path).map(|()| None);
        }
    }
    Ok(Some(file))
}

impl Drop for Held {
    fn drop(&mut self) {
        held(&self.file.names).remove(&self.path);
        if cfg!(unix) {
            // One that stays is taken over once the file's other leases have ended.
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn leases_share_a_file_and_end_one_by_one() {
        let folder = tempfile::tempdir().unwrap();
        let [ours, theirs] = [(); 2].map(|()| Locks::new(folder.path().into()));
        let [a, b, c] = ["a", "b", "c"].map(SessionId::from);
        let first = ours.acquire(&a).await.unwrap();
        let second = ours.acquire(&b).await.unwrap();
        assert_eq!(second.path.metadata().unwrap().nlink(), 2);
        assert!(theirs.acquire(&a).now_or_never().is_none());

        drop(first);
        let _third = ours.acquire(&c).await.unwrap();
        let _taken = theirs.acquire(&a).now_or_never().unwrap().unwrap();
        for (locks, id) in [(&theirs, &b), (&theirs, &c), (&ours, &a)] {
            assert!(locks.acquire(id).now_or_never().is_none(), "{id}");
        }
    }

    #[tokio::test]
    async fn what_a_dead_process_left_is_taken_over_one_session_at_a_time() {
        let folder = tempfile::tempdir().unwrap();
        let [ours, theirs] = [(); 2].map(|()| Locks::new(folder.path().into()));
        let [a, b] = ["a", "b"].map(SessionId::from);
        File::create(ours.path_of(&a)).unwrap();
        std::fs::hard_link(ours.path_of(&a), ours.path_of(&b)).unwrap();
        let _taken = ours.acquire(&a).await.unwrap();
        assert!(theirs.acquire(&b).now_or_never().is_some());
    }
}
