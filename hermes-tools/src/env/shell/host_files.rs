//! Reading this machine's files without starting a shell, with the results of `files.sh`.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use super::files::{FileInfo, FileKind, NO_FILE, NOT_A_FILE};
use crate::{EnvError, EnvErrorKind};

const MAX_LINKS: usize = 40;

/// Does `work` on a blocking thread.
pub(super) async fn run<T: Send + 'static>(
    verb: &str,
    path: String,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> Result<T, EnvError> {
    let target = PathBuf::from(&path);
    let result = tokio::task::spawn_blocking(move || work(&target)).await;
    result.unwrap_or_else(|stopped| Err(io::Error::other(stopped))).map_err(|error| {
        let text = error.to_string();
        let cause = text.split(" (os error").next().unwrap_or(&text);
        let (kind, cause) = match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => (EnvErrorKind::NotFound, NO_FILE),
            ErrorKind::IsADirectory => (EnvErrorKind::Invalid, NOT_A_FILE),
            ErrorKind::PermissionDenied => (EnvErrorKind::Denied, cause),
            _ => (EnvErrorKind::Other, cause),
        };
        EnvError::new(kind, format!("cannot {verb} `{path}`: {cause}"))
    })
}

/// Follows every symbolic link, also where the last parts do not exist yet.
pub(super) fn canonical(path: &Path) -> io::Result<String> {
    let parts_of = |path: &Path| -> Vec<OsString> {
        let named = |part: &Component| !matches!(part, Component::RootDir | Component::CurDir);
        path.components().rev().filter(named).map(|part| part.as_os_str().into()).collect()
    };
    let (mut done, mut rest, mut links) = (PathBuf::from("/"), parts_of(path), 0);
    while let Some(part) = rest.pop() {
        if part == ".." {
            done.pop();
            continue;
        }
        done.push(part);
        let Ok(target) = fs::read_link(&done) else { continue };
        links += 1;
        if links > MAX_LINKS {
            return Err(io::Error::other("Too many levels of symbolic links"));
        }
        done.pop();
        if target.is_absolute() {
            done = "/".into();
        }
        rest.extend(parts_of(&target));
    }
    Ok(done.to_string_lossy().into_owned())
}

pub(super) fn describe(path: &Path) -> io::Result<FileInfo> {
    let found = fs::metadata(path)?;
    let kind = match () {
        () if found.is_file() => FileKind::File,
        () if found.is_dir() => FileKind::Folder,
        () => FileKind::Other,
    };
    #[cfg(unix)]
    let mode = std::os::unix::fs::MetadataExt::mode(&found) & 0o7777;
    #[cfg(not(unix))]
    let mode = 0;
    let age = found.modified()?.duration_since(std::time::UNIX_EPOCH).unwrap_or_default();
    let modified = std::time::UNIX_EPOCH + std::time::Duration::from_secs(age.as_secs());
    Ok(FileInfo { kind, size: found.len(), mode, modified })
}

pub(super) fn read_part(path: &Path, offset: u64, limit: usize) -> io::Result<Vec<u8>> {
    // Opening a pipe would wait for a writer.
    let found = fs::metadata(path)?;
    if !found.is_file() {
        return Err(ErrorKind::IsADirectory.into());
    }
    let mut file = File::open(path)?;
    let expected = found.len().saturating_sub(offset).min(limit as u64);
    let mut bytes = Vec::with_capacity(expected as usize);
    // The file system refuses an offset that is beyond any file that it could hold.
    if offset == 0 || file.seek(SeekFrom::Start(offset)).is_ok() {
        file.take(limit as u64).read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}
