use std::fs::{File, OpenOptions, TryLockError};
use std::path::Path;
use std::time::{Duration, Instant};

use crate::write::parent_of;
use crate::{FileError, FileErrorKind, create_private_dir};

const PATIENCE: Duration = Duration::from_secs(60);

/// An exclusive `flock` on an empty side file, held until this value is dropped.
///
/// It excludes other threads and other processes, and ends with its process. The data file itself
/// cannot carry the lock, because each write replaces it. The side file is never removed.
#[derive(Debug)]
#[must_use = "the lock is released when this is dropped"]
pub struct FileLock(File);

impl FileLock {
    /// Locks `<path>.lock`, waiting up to a minute.
    pub fn beside(path: impl AsRef<Path>) -> Result<Self, FileError> {
        let mut side_file = path.as_ref().as_os_str().to_owned();
        side_file.push(".lock");
        Self::acquire(side_file)
    }

    /// Locks `side_file`, waiting up to a minute. The file and its folder are made if missing.
    pub fn acquire(side_file: impl AsRef<Path>) -> Result<Self, FileError> {
        Self::acquire_within(side_file, PATIENCE)
    }

    /// Locks `side_file`, or fails with [`FileErrorKind::Conflict`] after `timeout`.
    pub fn acquire_within(
        side_file: impl AsRef<Path>,
        timeout: Duration,
    ) -> Result<Self, FileError> {
        let path = side_file.as_ref();
        let file = open(path)?;
        let start = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self(file)),
                Err(TryLockError::Error(error)) => return Err(FileError::io("lock", path, error)),
                Err(TryLockError::WouldBlock) if start.elapsed() >= timeout => {
                    let reason = "another process is holding it; try again when that has finished";
                    return Err(FileError::new(FileErrorKind::Conflict, "lock", path, reason));
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(2)),
            }
        }
    }

    /// Locks `side_file` if nobody holds it.
    pub fn try_acquire(side_file: impl AsRef<Path>) -> Result<Option<Self>, FileError> {
        match Self::acquire_within(side_file, Duration::ZERO) {
            Err(error) if error.kind() == FileErrorKind::Conflict => Ok(None),
            other => other.map(Some),
        }
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing is not enough while a child that another thread just forked shares the handle.
        let _ = self.0.unlock();
    }
}

fn open(path: &Path) -> Result<File, FileError> {
    create_private_dir(parent_of(path))?;
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true).truncate(false);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.open(path).map_err(|error| FileError::io("lock", path, error))
}
