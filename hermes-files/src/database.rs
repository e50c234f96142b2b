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
        return Err(FileError::new(FileErrorKind::Other, "open", database.as_ref(), reason));
    }
    Ok(())
}
