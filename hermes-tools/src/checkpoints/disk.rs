//! Checkpoints on disk: `<session>/<number>/manifest.json`, with each saved file beside it.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use hermes_files::{FileError, FileErrorKind, FileLock, read_bytes, write_atomic};
use serde::{Deserialize, Serialize};

use super::{MAX_FILE, Snapshot};
use crate::{EnvError, EnvErrorKind};

const VERSION: u32 = 1;
const MANIFEST: &str = "manifest.json";
/// The checkpoints of a session that has changed nothing for this long are removed.
const LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    version: u32,
    pub(super) label: String,
    pub(super) time: SystemTime,
    /// The backend that the files are in.
    pub(super) backend: String,
    pub(super) files: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    #[serde(flatten)]
    pub(super) snapshot: Snapshot,
    /// If so, its content is in the file that is named after its index.
    existed: bool,
    /// The length of that content, so that a copy which was cut short is never put back.
    size: Option<usize>,
}

fn failed(error: FileError) -> EnvError {
    EnvError::new(EnvErrorKind::Other, format!("checkpoints: {error}")).with_source(error)
}

fn io_failed(action: &'static str, path: &Path) -> impl Fn(std::io::Error) -> EnvError {
    move |error| failed(FileError::io(action, path, error))
}

/// The folders of a session's checkpoints with their numbers, the newest first.
fn numbered(session: &Path) -> Result<Vec<(u64, PathBuf)>, EnvError> {
    if !session.exists() {
        return Ok(Vec::new());
    }
    let entries = fs::read_dir(session).map_err(io_failed("list", session))?.flatten();
    let mut all: Vec<_> =
        entries.filter_map(|e| Some((e.file_name().to_str()?.parse().ok()?, e.path()))).collect();
    all.sort_by(|a, b| b.cmp(a));
    Ok(all)
}

/// A session's checkpoints, the newest first.
pub(super) fn list(session: &Path) -> Result<Vec<(PathBuf, Manifest)>, EnvError> {
    let read =
        |(_, folder): (u64, PathBuf)| read(&folder).map(|found| Some((folder, found?))).transpose();
    numbered(session)?.into_iter().filter_map(read).collect()
}

fn read(folder: &Path) -> Result<Option<Manifest>, EnvError> {
    let path = folder.join(MANIFEST);
    let bytes = match read_bytes(&path, 64 << 20) {
        Err(error) if error.kind() == FileErrorKind::NotFound => return Ok(None),
        bytes => bytes.map_err(failed)?,
    };
    let unusable = |why: String| {
        EnvError::new(EnvErrorKind::Corrupt, format!("the checkpoint {} {why}", path.display()))
    };
    let value: serde_json::Value =
        serde_json::from_slice(&bytes).map_err(|error| unusable(format!("is damaged: {error}")))?;
    if value["version"].as_u64().is_some_and(|version| version > VERSION.into()) {
        return Err(unusable("is from a newer version of Hermes; upgrade to use it".into()));
    }
    serde_json::from_value(value).map_err(|error| unusable(format!("is damaged: {error}")))
}

/// Makes an empty checkpoint, and removes those beyond the newest `keep`.
pub(super) fn create(
    session: &Path,
    label: &str,
    backend: &str,
    keep: usize,
) -> Result<PathBuf, EnvError> {
    if let Some(root) = session.parent().filter(|_| !session.exists()) {
        expire(root);
    }
    let _lock = FileLock::acquire(session.join("lock")).map_err(failed)?;
    let earlier = numbered(session)?;
    let folder =
        session.join(earlier.first().map_or(1, |(number, _)| number.saturating_add(1)).to_string());
    let (label, backend) = (label.to_owned(), backend.to_owned());
    write(
        &folder,
        &Manifest { version: VERSION, label, time: SystemTime::now(), backend, files: Vec::new() },
    )?;
    for (_, old) in earlier.iter().skip(keep.saturating_sub(1)) {
        fs::remove_dir_all(old).map_err(io_failed("remove", old))?;
    }
    Ok(folder)
}

fn expire(root: &Path) {
    for entry in fs::read_dir(root).into_iter().flatten().flatten() {
        let is_ours =
            entry.file_name().to_str().is_some_and(|name| name.starts_with(super::SESSION_PREFIX));
        let age = entry
            .metadata()
            .and_then(|info| info.modified())
            .ok()
            .and_then(|time| time.elapsed().ok());
        if is_ours
            && age.is_some_and(|age| age > LIFETIME)
            && let Err(error) = fs::remove_dir_all(entry.path())
        {
            tracing::warn!(%error, "cannot remove old checkpoints");
        }
    }
}

/// Adds a file to a checkpoint, unless that already has an earlier state of it.
pub(super) fn add(folder: &Path, mut snapshot: Snapshot) -> Result<(), EnvError> {
    let gone = || {
        EnvError::new(
            EnvErrorKind::NotFound,
            format!("the checkpoint {} is gone", folder.display()),
        )
    };
    let mut manifest = read(folder)?.ok_or_else(gone)?;
    if manifest.files.iter().any(|entry| entry.snapshot.path == snapshot.path) {
        return Ok(());
    }
    let content = snapshot.content.take();
    if let Some(content) = &content {
        write_atomic(folder.join(manifest.files.len().to_string()), content).map_err(failed)?;
    }
    manifest.files.push(Entry {
        snapshot,
        existed: content.is_some(),
        size: content.as_ref().map(Vec::len),
    });
    write(folder, &manifest)
}

fn write(folder: &Path, manifest: &Manifest) -> Result<(), EnvError> {
    let json = serde_json::to_vec(manifest)
        .map_err(|error| EnvError::new(EnvErrorKind::Other, error.to_string()))?;
    write_atomic(folder.join(MANIFEST), json).map_err(failed)
}

/// The files of a checkpoint with their content.
pub(super) fn load(folder: &Path, manifest: Manifest) -> Result<Vec<Snapshot>, EnvError> {
    let load = |(index, Entry { snapshot, existed, size }): (usize, Entry)| {
        let path = folder.join(index.to_string());
        let content = existed.then(|| read_bytes(&path, MAX_FILE as u64));
        let content = content.transpose().map_err(failed)?;
        if size.is_some() && size != content.as_ref().map(Vec::len) {
            let message =
                format!("the checkpoint {} is damaged: its size has changed", path.display());
            return Err(EnvError::new(EnvErrorKind::Corrupt, message));
        }
        Ok(Snapshot { content, ..snapshot })
    };
    manifest.files.into_iter().enumerate().map(load).collect()
}
