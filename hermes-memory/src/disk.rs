//! What the notes files and the outbox of external memory both need.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use hermes_files::FileError;
use sha2::{Digest, Sha256};

use crate::MemoryError;
pub(crate) use crate::blocking::blocking;
pub(crate) use crate::disk_error::file_error;

pub(crate) fn io_error(
    action: &'static str,
    path: &Path,
) -> impl FnOnce(std::io::Error) -> MemoryError {
    move |error| file_error(FileError::io(action, path, error))
}

pub(crate) fn remove_if_exists(path: &Path) -> Result<(), MemoryError> {
    match std::fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.map_err(io_error("remove", path)),
    }
}

pub(crate) fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut path = path.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

/// The first 128 bits of SHA-256, in hexadecimal.
pub(crate) fn digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().take(16).map(|byte| format!("{byte:02x}")).collect()
}

/// A guest's name in at most 57 characters of `a-z`, `0-9` and `_`, for a folder or an id in a
/// service. Different names give different keys, also where case is ignored.
pub(crate) fn user_key(name: &str) -> String {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    if (1..=32).contains(&name.len()) && name.chars().all(plain) {
        return name.to_owned();
    }
    let lower = name.to_ascii_lowercase();
    let words: Vec<&str> = lower.split(|c| !plain(c)).filter(|word| !word.is_empty()).collect();
    let hint: String = words.join("_").chars().take(24).collect();
    let hint = if hint.is_empty() { "user" } else { hint.trim_end_matches('_') };
    format!("{hint}_{}", digest(name.as_bytes()))
}
