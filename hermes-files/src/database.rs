//! What every store on SQLite has to know about its file.

use std::fs;
use std::path::Path;

use crate::{FileError, FileErrorKind};

/// Refuses a SQLite database that is empty while its write-ahead log is not.
///
/// Call it before SQLite opens the file: it would take the database for a new one, and delete the
/// log, which is all that is left of it.
pub fn check_not_emptied(database: impl AsRef<Path>) -> Result<(), FileError> {
    // The log lies beside the target of a link.
    let Ok(real) = fs::canonicalize(&database) else { return Ok(()) };
    let mut log = real.clone().into_os_string();
    log.push("-wal");
    // The log first: a database that is being made gets its header before its log grows.
    if fs::metadata(&log).is_ok_and(|log| log.len() > 0)
        && fs::metadata(&real).is_ok_and(|file| file.len() == 0)
    {
        let reason = format!(
            "it is empty but its log {} is not, so it has been cut short. Both are left as they \
             are: move them away, then restore a backup or start afresh",
            log.display()
        );
        return Err(FileError::new(FileErrorKind::Corrupt, "open", database.as_ref(), reason));
    }
    Ok(())
}

/// The kind of a SQLite error, and the words that follow the database's name in a message.
pub fn database_problem(error: &rusqlite::Error) -> (FileErrorKind, &'static str) {
    use FileErrorKind::{Conflict, Corrupt, Denied, Other, StorageFull, TooLarge};
    use rusqlite::ErrorCode as Code;
    match error.sqlite_error_code() {
        Some(Code::DatabaseCorrupt | Code::NotADatabase) => (
            Corrupt,
            "is damaged, and was left as it is; restore it from a backup, or move it away",
        ),
        Some(Code::DiskFull) => (StorageFull, "cannot grow; free some disk space"),
        Some(Code::ReadOnly | Code::CannotOpen | Code::PermissionDenied) => {
            (Denied, "cannot be opened for writing; make it and its folder writable")
        }
        Some(Code::DatabaseBusy | Code::DatabaseLocked) => {
            (Conflict, "stayed locked by another program; try again")
        }
        // With no room for its shared memory file, SQLite reports only an I/O error.
        Some(Code::SystemIoFailure) => {
            (Other, "cannot be read or written; check that the disk has free space")
        }
        Some(Code::TooBig) => (TooLarge, "cannot hold a value of more than 1 GB"),
        _ => (Other, "cannot be used"),
    }
}
