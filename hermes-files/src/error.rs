use std::io;
use std::path::{Path, PathBuf};

/// A file could not be read, locked or written. The message names the path and the cause.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {}: {reason}", path.display())]
pub struct FileError {
    kind: FileErrorKind,
    action: &'static str,
    path: PathBuf,
    reason: String,
}

/// Why a file operation failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileErrorKind {
    /// Nothing exists at the path.
    NotFound,
    /// The path is a folder, a pipe or a device.
    NotAFile,
    /// The file is larger than the caller's limit.
    TooLarge,
    /// The permissions forbid it, or the file system is read-only.
    Denied,
    /// The disk or the quota is full.
    StorageFull,
    /// Someone else kept the lock for longer than the caller would wait.
    Conflict,
    /// The stored data is damaged. It has been left as it is.
    Corrupt,
    /// Any other failure.
    Other,
}

impl FileError {
    /// Describes an I/O error as "cannot `action` `path`", with a remedy where one is known.
    pub fn io(action: &'static str, path: impl AsRef<Path>, error: io::Error) -> Self {
        use io::ErrorKind as Io;
        let (kind, reason) = match error.kind() {
            Io::NotFound => (FileErrorKind::NotFound, "no such file or folder".into()),
            Io::IsADirectory => (FileErrorKind::NotAFile, "it is a folder".into()),
            Io::PermissionDenied => {
                (FileErrorKind::Denied, "permission denied; check its owner and mode".into())
            }
            Io::ReadOnlyFilesystem => {
                (FileErrorKind::Denied, "the file system is read-only".into())
            }
            Io::StorageFull | Io::QuotaExceeded => {
                (FileErrorKind::StorageFull, "the disk is full; free some space".into())
            }
            _ => (FileErrorKind::Other, error.to_string()),
        };
        Self::new(kind, action, path.as_ref(), reason)
    }

    pub(crate) fn new(
        kind: FileErrorKind,
        action: &'static str,
        path: &Path,
        reason: impl Into<String>,
    ) -> Self {
        Self { kind, action, path: path.into(), reason: reason.into() }
    }

    /// Why it failed.
    pub fn kind(&self) -> FileErrorKind {
        self.kind
    }

    /// The file or folder concerned.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl From<FileError> for io::Error {
    fn from(error: FileError) -> Self {
        let kind = match error.kind {
            FileErrorKind::NotFound => io::ErrorKind::NotFound,
            FileErrorKind::NotAFile => io::ErrorKind::InvalidInput,
            FileErrorKind::TooLarge => io::ErrorKind::FileTooLarge,
            FileErrorKind::Denied => io::ErrorKind::PermissionDenied,
            FileErrorKind::StorageFull => io::ErrorKind::StorageFull,
            FileErrorKind::Conflict => io::ErrorKind::TimedOut,
            FileErrorKind::Corrupt => io::ErrorKind::InvalidData,
            FileErrorKind::Other => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}
