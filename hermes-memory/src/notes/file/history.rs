//! Retired notes, one JSON object a line. A note's id is its line number.

use std::fs::OpenOptions;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::disk::io_error;
use crate::{MemoryError, MemoryErrorKind, RetiredNote};

pub(super) const SUFFIX: &str = ".history.jsonl";
const VERSION: u64 = 1;
const MAX_BYTES: u64 = 256 << 20;

/// A damaged line, such as one that a crash cut short, is passed over and left where it is.
pub(super) fn read(path: &Path) -> Result<Vec<RetiredNote>, MemoryError> {
    let text = hermes_files::decode(&super::or_empty(hermes_files::read_bytes(path, MAX_BYTES))?);
    let mut notes = Vec::new();
    for (line, id) in text.as_str().lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
        let record: Value = serde_json::from_str(line).unwrap_or_default();
        if record["version"].as_u64() > Some(VERSION) {
            let message = format!("{} is from a newer version of Hermes; upgrade", path.display());
            return Err(MemoryError::new(MemoryErrorKind::Corrupt, message));
        }
        let Some(text) = record["text"].as_str() else {
            tracing::warn!(path = %path.display(), line = id, "a line of the history is damaged");
            continue;
        };
        let seconds = record["at"].as_u64().unwrap_or(0).min(u32::MAX.into());
        let note = RetiredNote::new(text, record["reason"].as_str().unwrap_or_default());
        notes.push(note.with_id(id).with_time(UNIX_EPOCH + Duration::from_secs(seconds)));
    }
    Ok(notes)
}

/// Makes `retired` durable, then runs `write`, and takes them back if either fails. A crash in
/// between leaves a note in both places, never in neither.
pub(super) fn append_then(
    path: &Path,
    retired: &[RetiredNote],
    write: impl FnOnce() -> Result<(), MemoryError>,
) -> Result<(), MemoryError> {
    if retired.is_empty() {
        return write();
    }
    let failed = || io_error("write", path);
    let mut options = OpenOptions::new();
    options.read(true).append(true).create(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut file = options.open(path).map_err(failed())?;
    let length = file.metadata().map_err(failed())?.len();
    let mut last = [b'\n'];
    if length > 0 {
        file.seek(SeekFrom::End(-1)).and_then(|_| file.read_exact(&mut last)).map_err(failed())?;
    }
    let mut lines = String::from(if last == [b'\n'] { "" } else { "\n" });
    for RetiredNote { text, reason, at, .. } in retired {
        let at = at.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        lines += &json!({"version": VERSION, "at": at, "reason": reason, "text": text}).to_string();
        lines.push('\n');
    }
    let appended = file.write_all(lines.as_bytes()).and_then(|()| file.sync_all());
    appended.map_err(failed()).and_then(|()| write()).inspect_err(|_| {
        let _ = file.set_len(length);
    })
}
