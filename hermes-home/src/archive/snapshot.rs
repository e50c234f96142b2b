//! Reads a home while others write to it.
//!
//! Text files are replaced by renaming, so any one open handle sees a whole version. Databases are
//! copied by SQLite, in one read transaction.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use hermes_files::create_private_dir;
use rusqlite::backup::{Backup, StepResult};
use rusqlite::{Connection, OpenFlags};

use super::Copied;
use crate::{HomeError, HomeErrorKind};

/// Folders at the top of a home that can be made again, or are copies already.
const REPLACEABLE: &[&str] = &[
    "backups",
    "state-snapshots",
    "checkpoints",
    "cache",
    "image_cache",
    "audio_cache",
    "models",
    "sandboxes",
    "hermes-agent",
    "node",
];
const INSTALLED: &[&str] = &["__pycache__", "node_modules", ".venv", "venv"];
const RUNTIME_FILES: &[&str] = &["gateway.pid", "gateway_state.json", "processes.json"];

/// Whether a path within a home, or within one of its profiles, is not worth copying.
pub(crate) fn is_transient(path: &Path) -> bool {
    let parts: Vec<_> = path.iter().map(|part| part.to_str().unwrap_or_default()).collect();
    let parts = if let ["profiles", _, inner @ ..] = &parts[..] { inner } else { &parts };
    let (Some(top), Some(name)) = (parts.first(), parts.last()) else { return false };
    REPLACEABLE.contains(top)
        || RUNTIME_FILES.contains(top)
        || INSTALLED.contains(name)
        || name.starts_with(".hermes-")
        || top.starts_with("state.db") && *top != "state.db"
        || [".db-wal", ".db-shm", ".db-journal"].iter().any(|end| name.ends_with(end))
}

/// Hands each wanted file below `root` to `visit`, under its relative path.
pub(super) fn each_file(
    root: &Path,
    wanted: &dyn Fn(&Path) -> bool,
    visit: &mut dyn FnMut(&Path, File) -> Result<(), HomeError>,
) -> Result<Copied, HomeError> {
    let mut copied = Copied::default();
    for relative in list(root, wanted, &mut copied.notes)? {
        let path = root.join(&relative);
        // Closing a database that was opened as a plain file would drop this process's SQLite locks.
        let file = if is_database(&path) {
            database_snapshot(&path, &mut copied.notes)?
        } else {
            match File::open(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                opened => opened.map_err(|error| HomeError::io("read", &path, error))?,
            }
        };
        visit(&relative, file)?;
        copied.files += 1;
    }
    Ok(copied)
}

/// Copies the wanted files below `from` into `to`.
pub(crate) fn copy_tree(
    from: &Path,
    to: &Path,
    wanted: &dyn Fn(&Path) -> bool,
) -> Result<Copied, HomeError> {
    each_file(from, wanted, &mut |relative, mut file| {
        let executable = is_executable(&file);
        write_new(&to.join(relative), &mut file, executable).map(drop)
    })
}

/// Relative paths, sorted. Links to folders are followed only at the top and among the skills:
/// elsewhere they tend to lead to the user's projects.
pub(super) fn list(
    root: &Path,
    wanted: &dyn Fn(&Path) -> bool,
    notes: &mut Vec<String>,
) -> Result<Vec<PathBuf>, HomeError> {
    let mut files = Vec::new();
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        let path = root.join(&folder);
        let failed = |error| HomeError::io("list", &path, error);
        for entry in fs::read_dir(&path).map_err(failed)? {
            let relative = folder.join(entry.map_err(failed)?.file_name());
            let full = root.join(&relative);
            if !wanted(&relative) || is_idle_lock(&full) {
                continue;
            }
            let followed = || {
                let target = full.canonicalize().ok();
                let loops = path.ancestors().any(|above| above.canonicalize().ok() == target);
                !loops
                    && (folder.as_os_str().is_empty() || folder.iter().any(|part| part == "skills"))
            };
            if full.is_file() {
                files.push(relative);
            } else if full.is_dir() && (!full.is_symlink() || followed()) {
                folders.push(relative);
            } else if full.is_symlink() {
                notes.push(format!("left out {}: a link that is not followed", relative.display()));
            }
        }
    }
    files.sort();
    Ok(files)
}

/// Lock files are empty, unlike a skill's `uv.lock`.
fn is_idle_lock(path: &Path) -> bool {
    path.extension().is_some_and(|end| end == "lock")
        && path.metadata().is_ok_and(|file| file.is_file() && file.len() == 0)
}

pub(super) fn is_database(path: &Path) -> bool {
    path.extension().is_some_and(|end| end == "db")
}

/// A damaged database is copied byte for byte instead, as that is all there is to save.
fn database_snapshot(path: &Path, notes: &mut Vec<String>) -> Result<File, HomeError> {
    hermes_files::check_not_emptied(path).map_err(HomeError::file)?;
    let scratch = tempfile::tempdir()
        .map_err(|error| HomeError::io("write to", std::env::temp_dir(), error))?;
    let mut source = scratch.path().join("snapshot.db");
    match copy_database(path, &source) {
        Ok(()) => {}
        Err(error) if is_damage(&error) => {
            notes.push(format!("{} is damaged ({error}), and was copied as it is", path.display()));
            source = path.into();
        }
        Err(error) => {
            let message = format!("cannot copy {}: {error}", path.display());
            return Err(HomeError::new(HomeErrorKind::Unavailable, message));
        }
    }
    File::open(&source).map_err(|error| HomeError::io("read", &source, error))
}

pub(crate) fn is_damage(error: &rusqlite::Error) -> bool {
    hermes_files::database_problem(error).0 == hermes_files::FileErrorKind::Corrupt
}

/// Makes `to` equal to `from` in one transaction. Either may be in use.
pub(crate) fn copy_database(from: &Path, to: &Path) -> rusqlite::Result<()> {
    let source = Connection::open_with_flags(from, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    let mut target = Connection::open(to)?;
    source.busy_timeout(Duration::from_secs(30))?;
    target.busy_timeout(Duration::from_secs(30))?;
    match Backup::new(&source, &mut target)?.step(-1)? {
        StepResult::Done => Ok(()),
        _ => Err(rusqlite::Error::SqliteFailure(
            rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_BUSY),
            None,
        )),
    }
}

/// Creates a file that only its owner can read, and returns its size.
pub(super) fn write_new(
    path: &Path,
    contents: &mut dyn Read,
    executable: bool,
) -> Result<u64, HomeError> {
    create_private_dir(path.parent().unwrap_or(path)).map_err(HomeError::file)?;
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, if executable { 0o700 } else { 0o600 });
    let written = options.write(true).create_new(true).open(path).and_then(|mut file| {
        let size = io::copy(contents, &mut file)?;
        file.sync_all().map(|()| size)
    });
    written.map_err(|error| HomeError::io("write", path, error))
}

pub(super) fn is_executable(file: &File) -> bool {
    #[cfg(unix)]
    return file
        .metadata()
        .is_ok_and(|file| std::os::unix::fs::MetadataExt::mode(&file) & 0o100 != 0);
    #[cfg(not(unix))]
    false
}
