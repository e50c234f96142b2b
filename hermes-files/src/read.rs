use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use crate::{FileError, FileErrorKind, Text, decode};

/// Reads a regular file of at most `max_bytes`. Pipes and devices are refused, not waited for.
pub fn read_bytes(path: impl AsRef<Path>, max_bytes: u64) -> Result<Vec<u8>, FileError> {
    let path = path.as_ref();
    let failed = |error| FileError::io("read", path, error);
    let too_large = || {
        let reason = format!("it is larger than the limit of {max_bytes} bytes");
        FileError::new(FileErrorKind::TooLarge, "read", path, reason)
    };

    // Looked at before opening, because opening a pipe blocks until someone writes to it.
    let metadata = fs::metadata(path).map_err(failed)?;
    if !metadata.is_file() {
        let reason = if metadata.is_dir() { "it is a folder" } else { "it is not a regular file" };
        return Err(FileError::new(FileErrorKind::NotAFile, "read", path, reason));
    }
    if metadata.len() > max_bytes {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(usize::try_from(metadata.len()).unwrap_or(0));
    let file = File::open(path).map_err(failed)?;
    file.take(max_bytes.saturating_add(1)).read_to_end(&mut bytes).map_err(failed)?;
    if bytes.len() as u64 > max_bytes { Err(too_large()) } else { Ok(bytes) }
}

/// Reads a text file of at most `max_bytes`, in any encoding that [`decode`] knows.
pub fn read_text(path: impl AsRef<Path>, max_bytes: u64) -> Result<Text, FileError> {
    read_bytes(path, max_bytes).map(|bytes| decode(&bytes))
}

/// Like [`read_text`], but a missing file is `None`. Every other failure is still an error.
pub fn read_text_if_exists(
    path: impl AsRef<Path>,
    max_bytes: u64,
) -> Result<Option<Text>, FileError> {
    match read_text(path, max_bytes) {
        Err(error) if error.kind() == FileErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
