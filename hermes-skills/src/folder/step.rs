//! One step of a change to the folder, and how it is undone.

use std::ffi::OsString;
use std::fs;
use std::path::{Component, Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use hermes_files::sync_parent;

use super::{content, failed};
use crate::files::sha256;
use crate::{SkillError, SkillFile};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Step {
    MakeDir(Place),
    /// `new` is the hash of what is written. `None`, on either side, is no file.
    Write {
        place: Place,
        old: Option<Saved>,
        new: Option<String>,
    },
    Rename {
        from: Place,
        to: Place,
    },
}

/// A path below the library's folder, which may have moved by the time the step is undone.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Place {
    Text(String),
    /// One that is not Unicode.
    Native(OsString),
}

impl Place {
    pub(super) fn new(root: &Path, path: &Path) -> Self {
        let path = path.strip_prefix(root).unwrap_or(path).as_os_str().to_owned();
        path.into_string().map_or_else(Self::Native, Self::Text)
    }

    fn below(&self, root: &Path) -> Result<PathBuf, SkillError> {
        let path = match self {
            Self::Text(path) => Path::new(path),
            Self::Native(path) => Path::new(path),
        };
        if !path.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(SkillError::denied(format!("{} is not in the library", path.display())));
        }
        Ok(root.join(path))
    }
}

/// A file as it was.
#[derive(Serialize, Deserialize)]
pub(super) struct Saved {
    base64: String,
    executable: bool,
}

impl Saved {
    pub(super) fn new(file: &SkillFile) -> Self {
        Self { base64: STANDARD.encode(file.bytes()), executable: file.is_executable() }
    }

    fn file(&self) -> Result<SkillFile, SkillError> {
        let bytes = STANDARD.decode(&self.base64);
        let bytes = bytes.map_err(|error| SkillError::damaged("a saved file", error))?;
        Ok(SkillFile::new(bytes).with_executable(self.executable))
    }
}

impl Step {
    /// Does nothing if the step was never taken, has been undone, or was built on by hand since.
    pub(super) fn undo(&self, root: &Path) -> Result<(), SkillError> {
        match self {
            Self::MakeDir(dir) => {
                // This fails, rightly, if anything is in it.
                drop(fs::remove_dir(dir.below(root)?));
                Ok(())
            }
            Self::Write { place, old, new } => {
                let old = old.as_ref().map(Saved::file).transpose()?;
                put_back(&place.below(root)?, old, new.as_deref())
            }
            Self::Rename { from, to } => {
                let (from, to) = (from.below(root)?, to.below(root)?);
                if to.symlink_metadata().is_ok() && from.symlink_metadata().is_err() {
                    // A copy of the folder, such as a backup, lacks the folders that were empty.
                    let parent = from.parent().unwrap_or(root);
                    fs::create_dir_all(parent).map_err(failed("create", parent))?;
                    fs::rename(&to, &from).map_err(failed("move", &to))?;
                    sync_parent(&from);
                }
                Ok(())
            }
        }
    }
}

fn put_back(place: &Path, old: Option<SkillFile>, new: Option<&str>) -> Result<(), SkillError> {
    let now = place.is_file().then(|| content::read(place)).transpose()?;
    let bytes = now.as_ref().map(SkillFile::bytes);
    // With the old bytes, only its mode may still be wrong.
    let is_ours =
        bytes.map(sha256).as_deref() == new || bytes == old.as_ref().map(SkillFile::bytes);
    if now == old || !is_ours {
        return Ok(());
    }
    content::write(place, old.as_ref())
}
