//! Notes in plain text files.

mod history;
mod users;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use hermes_files::{FileError, FileErrorKind, FileLock, decode, read_bytes, write_atomic};
use hermes_types::Scope;

use super::store::stale;
use super::{MemoryStore, Notes, NotesUpdate, RetiredNote, format};
use crate::disk::{blocking, digest, file_error, io_error, remove_if_exists, with_suffix};
use crate::{MemoryError, MemoryErrorKind};

const MAX_FILE_BYTES: u64 = 4 << 20;
/// How long a claim keeps others from trying to merge the same notes.
const CLAIM: Duration = Duration::from_secs(24 * 3600);

/// A [`MemoryStore`] in a folder that people may edit at any time and several processes may share.
///
/// The shared notes are `MEMORY.md`, the owner's `USER.md`, and a guest's `users/NAME/USER.md`.
/// Each has its history beside it, in `*.history.jsonl`.
#[derive(Clone, Debug)]
pub struct FileMemory {
    dir: PathBuf,
}

impl FileMemory {
    /// Uses `dir`, which is made on the first write.
    pub fn open(dir: impl Into<PathBuf>) -> Result<Self, MemoryError> {
        let dir = dir.into();
        if fs::metadata(&dir).is_ok_and(|found| !found.is_dir()) {
            let message = format!("cannot keep notes in {}: it is not a folder", dir.display());
            return Err(MemoryError::new(MemoryErrorKind::Invalid, message));
        }
        Ok(Self { dir })
    }

    /// The file that holds the notes of `scope`, whether or not it exists yet.
    fn path(&self, scope: &Scope) -> Result<PathBuf, MemoryError> {
        match scope {
            Scope::Shared => Ok(self.dir.join("MEMORY.md")),
            Scope::User(user) => Ok(match user.name() {
                None => self.dir.join("USER.md"),
                Some(name) => users::folder(&self.dir, name).join("USER.md"),
            }),
            _ => Err(MemoryError::new(MemoryErrorKind::Unsupported, "this scope has no notes")),
        }
    }
}

#[async_trait]
impl MemoryStore for FileMemory {
    async fn read(&self, scope: &Scope) -> Result<Notes, MemoryError> {
        let path = self.path(scope)?;
        blocking(move || notes_in(&path, &bytes_of(&path)?)).await
    }

    async fn write(&self, scope: &Scope, update: NotesUpdate) -> Result<(), MemoryError> {
        let (path, scope) = (self.path(scope)?, scope.clone());
        blocking(move || {
            let _lock = FileLock::beside(&path).map_err(file_error)?;
            let bytes = bytes_of(&path)?;
            let old = notes_in(&path, &bytes)?;
            if old.revision != update.revision {
                return Err(stale());
            }
            // The file is written back as UTF-8, and a guessed character may have been wrong.
            if !old.warnings.is_empty() {
                let backup = with_suffix(&path, &format!(".bak.{}", &old.revision));
                write_atomic(backup, &bytes).map_err(file_error)?;
            }
            users::label(&path, &scope)?;
            history::append_then(&with_suffix(&path, history::SUFFIX), &update.retired, || {
                write_atomic(&path, unmistakable(format::join(&update.entries))).map_err(file_error)
            })
        })
        .await
    }

    async fn history(&self, scope: &Scope) -> Result<Vec<RetiredNote>, MemoryError> {
        let path = with_suffix(&self.path(scope)?, history::SUFFIX);
        blocking(move || history::read(&path)).await
    }

    async fn erase(&self, scope: &Scope) -> Result<(), MemoryError> {
        let path = self.path(scope)?;
        let guest = scope.user_id().is_some_and(|user| !user.is_owner());
        blocking(move || erase(&path, guest)).await
    }

    async fn scopes(&self) -> Result<Vec<Scope>, MemoryError> {
        let store = self.clone();
        blocking(move || {
            let mut scopes = vec![Scope::Shared, Scope::owner()];
            scopes.extend(users::list(&store.dir)?.into_iter().map(Scope::user));
            let filled = |path: &Path| fs::metadata(path).is_ok_and(|file| file.len() > 0);
            let used =
                |path: PathBuf| filled(&path) || filled(&with_suffix(&path, history::SUFFIX));
            scopes.retain(|scope| store.path(scope).is_ok_and(used));
            Ok(scopes)
        })
        .await
    }

    async fn claim_merge(&self, scope: &Scope, revision: &str) -> Result<bool, MemoryError> {
        let (path, revision) = (self.path(scope)?, revision.to_owned());
        blocking(move || {
            let _lock = FileLock::beside(&path).map_err(file_error)?;
            let claim = with_suffix(&path, ".merge");
            let made = fs::metadata(&claim).and_then(|file| file.modified());
            let fresh = made.is_ok_and(|made| made + CLAIM > SystemTime::now());
            if fresh && bytes_of(&claim)? == revision.as_bytes() {
                return Ok(false);
            }
            write_atomic(&claim, revision).map(|()| true).map_err(file_error)
        })
        .await
    }
}

/// With a byte-order mark if stray NULs would make the text look like UTF-16.
fn unmistakable(text: String) -> String {
    let is_misread = text.contains('\0') && decode(text.as_bytes()).verbatim() != text;
    if is_misread { format!("\u{FEFF}{text}") } else { text }
}

/// A missing file is an empty one. Every other failure is an error.
fn or_empty(read: Result<Vec<u8>, FileError>) -> Result<Vec<u8>, MemoryError> {
    match read {
        Err(error) if error.kind() == FileErrorKind::NotFound => Ok(Vec::new()),
        other => other.map_err(file_error),
    }
}

fn bytes_of(path: &Path) -> Result<Vec<u8>, MemoryError> {
    or_empty(read_bytes(path, MAX_FILE_BYTES))
}

fn notes_in(path: &Path, bytes: &[u8]) -> Result<Notes, MemoryError> {
    let (text, path) = (decode(bytes), path.display());
    if text.looks_binary() && text.is_guessed() {
        let message = format!("{path} is not a text file; restore it or move it away");
        return Err(MemoryError::new(MemoryErrorKind::Corrupt, message));
    }
    let mut notes = Notes::new(format::parse(text.as_str()), digest(bytes));
    if text.is_guessed() {
        let warning = format!("{path} is not valid UTF-8, so some characters were guessed");
        notes.warnings.push(warning + "; check them and save it as UTF-8");
    }
    Ok(notes)
}

/// Removes the notes with their history and backups, and a guest's whole folder.
fn erase(path: &Path, guest: bool) -> Result<(), MemoryError> {
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
    if !folder.exists() {
        return Ok(());
    }
    let _lock = FileLock::beside(path).map_err(file_error)?;
    if guest {
        return fs::remove_dir_all(folder).map_err(io_error("remove", folder));
    }
    let name = name.to_string_lossy();
    for file in fs::read_dir(folder).map_err(io_error("list", folder))? {
        let file = file.map_err(io_error("list", folder))?;
        let found = file.file_name();
        let Some(suffix) = found.to_str().and_then(|found| found.strip_prefix(&*name)) else {
            continue;
        };
        if ["", ".merge", history::SUFFIX].contains(&suffix) || suffix.starts_with(".bak.") {
            remove_if_exists(&file.path())?;
        }
    }
    Ok(())
}
