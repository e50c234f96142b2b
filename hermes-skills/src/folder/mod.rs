//! A library in a folder, laid out as the original and the Agent Skills format expect.

mod cache;
mod commit;
mod content;
mod installed;
mod records;
mod snapshot;
mod staging;
mod step;
mod steps;
mod walk;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use hermes_files::{FileError, FileErrorKind, FileLock};
use hermes_types::Scope;
use serde_json::Value;

pub(crate) use self::installed::Installed;
use crate::files::check_path;
use crate::{
    Change, Listing, RecordKind, RestoreRequest, Shelf, SkillError, SkillErrorKind, SkillFile,
    SkillFiles, SkillLibrary, Snapshot,
};

const ARCHIVE: &str = ".archive";
const BACKUPS: &str = ".curator_backups";
const RECORDS: &str = ".records";
const STAGING: &str = ".staging";
const JOURNAL: &str = ".staging/journal.jsonl";
/// The original takes this lock for its counters, so the two programs exclude each other.
const LOCK: &str = ".usage.json.lock";

/// Skills as folders with a `SKILL.md`, at any depth below one folder.
///
/// Reading creates nothing. Any number of processes may share the folder. If one is killed in the
/// middle of a change, the next to read or write undoes it.
#[derive(Clone, Debug)]
pub struct SkillFolder {
    root: PathBuf,
    external: Vec<PathBuf>,
    cache_file: Option<PathBuf>,
    keep_snapshots: usize,
    cache: Arc<Mutex<cache::Cache>>,
}

impl SkillFolder {
    /// The skills in `dir`, which is made on the first write if it is missing.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self, SkillError> {
        let dir = dir.as_ref();
        let root = std::path::absolute(dir).map_err(failed("open", dir))?;
        if root.exists() && !root.is_dir() {
            return Err(SkillError::invalid(format!("{} is not a folder", root.display())));
        }
        let cache = Arc::default();
        Ok(Self { root, external: Vec::new(), cache_file: None, keep_snapshots: 5, cache })
    }

    /// Adds a folder of skills that is never written to. Where names clash, its skills lose.
    pub fn with_external_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        let dir = dir.into();
        self.external.push(std::path::absolute(&dir).unwrap_or(dir));
        self
    }

    /// Keeps parsed front matter in a file, so that a new process lists many skills quickly. Each
    /// entry is checked against its `SKILL.md`, and the file may be deleted at any time.
    pub fn with_cache_file(mut self, file: impl Into<PathBuf>) -> Self {
        self.cache_file = Some(file.into());
        self
    }

    /// Sets how many snapshots are kept: five by default, and at least one.
    pub fn with_snapshots_kept(mut self, count: usize) -> Self {
        self.keep_snapshots = count.max(1);
        self
    }

    /// The folder.
    pub fn dir(&self) -> &Path {
        &self.root
    }

    fn shelf_dir(&self, shelf: Shelf) -> PathBuf {
        match shelf {
            Shelf::Active => self.root.clone(),
            Shelf::Archive => self.root.join(ARCHIVE),
        }
    }

    fn external_prefix(index: usize) -> String {
        format!("external{}:", index + 1)
    }

    /// The folder of a skill that is ours to write.
    fn own_dir(&self, shelf: Shelf, path: &str) -> Result<PathBuf, SkillError> {
        check_path(path)?;
        if path.split('/').any(walk::is_skipped) {
            return Err(SkillError::invalid(format!("`{path}` is not a place for a skill")));
        }
        Ok(self.shelf_dir(shelf).join(path))
    }

    fn skill_dir(&self, shelf: Shelf, path: &str) -> Result<PathBuf, SkillError> {
        for (index, dir) in self.external.iter().enumerate() {
            match path.strip_prefix(&Self::external_prefix(index)) {
                Some("") => return Ok(dir.clone()),
                Some(path) => return check_path(path).map(|()| dir.join(path)),
                None => {}
            }
        }
        self.own_dir(shelf, path)
    }

    fn lock(&self) -> Result<FileLock, SkillError> {
        let lock = FileLock::acquire(self.root.join(LOCK)).map_err(file_error)?;
        staging::recover(&self.root)?;
        Ok(lock)
    }

    /// Waits for a change that is under way, or undoes an abandoned one, as taking the lock does.
    fn settle(&self) -> Option<crate::Problem> {
        let journal = Some(self.root.join(JOURNAL)).filter(|journal| journal.exists())?;
        let error = self.lock().err()?;
        let message = format!("a change is half made, so skills may be missing: {error}");
        Some(crate::Problem::new(journal.display().to_string(), message))
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, SkillError> + Send + 'static,
    ) -> Result<T, SkillError> {
        let folder = self.clone();
        blocking(move || {
            if let Some(problem) = folder.settle() {
                tracing::warn!(%problem);
            }
            work(&folder)
        })
        .await
    }
}

/// What the library in PostgreSQL needs of a folder.
#[cfg(feature = "postgres")]
impl SkillFolder {
    /// A folder for external ones to be added to. Its own place is one that never holds skills.
    pub(crate) fn without_skills(beside: &Path) -> Self {
        let (root, cache) = (beside.join(RECORDS), Arc::default());
        Self { root, external: Vec::new(), cache_file: None, keep_snapshots: 1, cache }
    }

    pub(crate) fn is_external(&self, path: &str) -> bool {
        (0..self.external.len()).any(|index| path.starts_with(&Self::external_prefix(index)))
    }

    /// Adds or replaces a skill on either shelf.
    pub(crate) async fn put(
        &self,
        shelf: Shelf,
        path: &str,
        files: SkillFiles,
    ) -> Result<(), SkillError> {
        let path = path.to_owned();
        self.blocking(move |folder| {
            let dir = folder.own_dir(shelf, &path)?;
            let old = content::main_file(&dir).map(|_| content::read_all(&dir)).transpose()?;
            let change =
                [Change::Put { path, files, expected: old.as_ref().map(SkillFiles::digest) }];
            if shelf == Shelf::Active {
                return folder.apply(&change);
            }
            let _lock = folder.lock()?;
            let archive = Self::open(folder.shelf_dir(shelf))?;
            let written = archive.apply(&change);
            drop(std::fs::remove_file(archive.root.join(LOCK)));
            written
        })
        .await
    }
}

/// Runs work on files off the async threads.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, SkillError> + Send + 'static,
) -> Result<T, SkillError> {
    tokio::task::spawn_blocking(work).await.map_err(|error| {
        SkillError::new(SkillErrorKind::Unavailable, "the work on the skill folder was cut off")
            .with_source(error)
    })?
}

#[cfg(unix)]
pub(crate) fn is_executable(file: &std::fs::Metadata) -> bool {
    std::os::unix::fs::MetadataExt::mode(file) & 0o100 != 0
}

#[cfg(not(unix))]
pub(crate) fn is_executable(_: &std::fs::Metadata) -> bool {
    false
}

pub(crate) fn file_error(error: FileError) -> SkillError {
    let kind = match error.kind() {
        FileErrorKind::NotFound => SkillErrorKind::NotFound,
        FileErrorKind::NotAFile | FileErrorKind::TooLarge => SkillErrorKind::Invalid,
        _ => SkillErrorKind::Unavailable,
    };
    SkillError::new(kind, error.to_string()).with_source(error)
}

fn failed<'a>(action: &'static str, path: &'a Path) -> impl Fn(io::Error) -> SkillError + 'a {
    move |error| file_error(FileError::io(action, path, error))
}

#[async_trait]
impl SkillLibrary for SkillFolder {
    async fn list(&self, _: &Scope, shelf: Shelf) -> Result<Listing, SkillError> {
        let folder = self.clone();
        blocking(move || {
            let unsettled = folder.settle();
            let mut listing = folder.walk(shelf)?;
            listing.problems.extend(unsettled);
            Ok(listing)
        })
        .await
    }

    async fn files(&self, _: &Scope, shelf: Shelf, path: &str) -> Result<SkillFiles, SkillError> {
        let dir = self.skill_dir(shelf, path)?;
        self.blocking(move |_| content::read_all(&dir)).await
    }

    async fn records(
        &self,
        _: &Scope,
        kind: RecordKind,
        key: Option<&str>,
    ) -> Result<Vec<(String, Value)>, SkillError> {
        let key = key.map(str::to_owned);
        self.blocking(move |folder| folder.read_records(kind, key.as_deref())).await
    }

    async fn commit(&self, _: &Scope, changes: Vec<Change>) -> Result<(), SkillError> {
        self.blocking(move |folder| folder.apply(&changes)).await
    }

    async fn file_paths(&self, _: &Scope, path: &str) -> Result<Vec<String>, SkillError> {
        let dir = self.skill_dir(Shelf::Active, path)?;
        self.blocking(move |_| Ok(content::paths(&dir)?.into_keys().collect())).await
    }

    async fn file(&self, _: &Scope, path: &str, file: &str) -> Result<SkillFile, SkillError> {
        let (dir, file) = (self.skill_dir(Shelf::Active, path)?, file.to_owned());
        self.blocking(move |_| content::read_one(&dir, &file)).await
    }

    async fn snapshot(&self, _: &Scope, wanted: Snapshot) -> Result<Snapshot, SkillError> {
        self.blocking(move |folder| folder.pack(wanted)).await
    }

    async fn snapshots(&self, _: &Scope) -> Result<Vec<Snapshot>, SkillError> {
        self.blocking(Self::packed).await
    }

    async fn restore_snapshot(
        &self,
        _: &Scope,
        request: RestoreRequest,
    ) -> Result<Snapshot, SkillError> {
        self.blocking(move |folder| folder.unpack(&request.id, request.backup)).await
    }
}
