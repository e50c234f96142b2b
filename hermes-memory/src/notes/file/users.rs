//! The folders of guests.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use hermes_types::Scope;

use crate::MemoryError;
use crate::disk::{file_error, io_error, user_key};

/// Holds the guest's exact name, which the folder's name may not show.
const LABEL: &str = "name";

pub(super) fn folder(dir: &Path, name: &str) -> PathBuf {
    dir.join("users").join(user_key(name))
}

/// Records whose notes `path` holds, if they are a guest's.
pub(super) fn label(path: &Path, scope: &Scope) -> Result<(), MemoryError> {
    let label = path.with_file_name(LABEL);
    match scope.user_id().and_then(|user| user.name()) {
        Some(name) if user_key(name) != name && !label.exists() => {
            hermes_files::write_atomic(label, name).map_err(file_error)
        }
        _ => Ok(()),
    }
}

/// The names of the guests who have a folder.
pub(super) fn list(dir: &Path) -> Result<Vec<String>, MemoryError> {
    let users = dir.join("users");
    let folders = match fs::read_dir(&users) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        folders => folders.map_err(io_error("list", &users))?,
    };
    let mut names = Vec::new();
    for folder in folders {
        let folder = folder.map_err(io_error("list", &users))?;
        let label = fs::read_to_string(folder.path().join(LABEL));
        names.push(label.unwrap_or_else(|_| folder.file_name().to_string_lossy().into()));
    }
    names.sort();
    Ok(names)
}
