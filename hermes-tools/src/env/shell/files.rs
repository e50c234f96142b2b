//! File access through a shell, so that every backend and the sandbox treat files as commands do.
//! Where the backend allows it, files are read directly, which spares a process for each call.

use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

use super::connection::reason;
use super::host_files;
use super::script::{compact, quote};
use crate::{EnvError, EnvErrorKind, Shell};

const MAX_PATH: usize = 4096;
/// The most that one call reads or writes.
const MAX_TRANSFER: usize = 256 << 20;

pub(super) const NO_FILE: &str = "there is no such file";
pub(super) const NOT_A_FILE: &str = "it is a folder, a pipe or a device, not a file";

/// What [`Shell::stat`] finds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileInfo {
    /// What it is.
    pub kind: FileKind,
    /// Its size in bytes.
    pub size: u64,
    /// Its permission bits, such as `0o644`.
    pub mode: u32,
    /// When its content last changed, to the second.
    pub modified: SystemTime,
}

/// The kinds of [`FileInfo`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileKind {
    /// A regular file.
    File,
    /// A folder.
    Folder,
    /// A named pipe, a device or a socket.
    Other,
}

/// Every path goes through [`resolve`](Shell::resolve), and may be up to 4,096 bytes long.
impl Shell {
    /// The absolute path with every symbolic link followed. The file need not exist.
    pub async fn canonical(&self, path: &str) -> Result<String, EnvError> {
        if self.is_direct() {
            return host_files::run("resolve", self.checked(path)?, host_files::canonical).await;
        }
        let found = self.file_call("resolve", path, "canonical", &[], 1 << 16).await?;
        Ok(String::from_utf8_lossy(&found).into_owned())
    }

    /// Describes a file, following symbolic links. `None` means that there is none.
    pub async fn stat(&self, path: &str) -> Result<Option<FileInfo>, EnvError> {
        match self.describe(path).await {
            Err(error) if error.kind() == EnvErrorKind::NotFound => Ok(None),
            info => info.map(Some),
        }
    }

    async fn describe(&self, path: &str) -> Result<FileInfo, EnvError> {
        if self.is_direct() {
            return host_files::run("examine", self.checked(path)?, host_files::describe).await;
        }
        let reply = self.file_call("examine", path, "describe", &[], 1000).await?;
        let reply = String::from_utf8_lossy(&reply);
        let unclear = || format!("cannot examine `{path}`: `stat` answered {reply:?}");
        parse_info(&reply).ok_or_else(|| EnvError::new(EnvErrorKind::Other, unclear()))
    }

    /// Reads up to `limit` bytes, at most 256 MB, from `offset` on. Fewer means that the file ends
    /// there. Anything but a regular file is refused, so this never waits on a pipe or a device.
    pub async fn read(&self, path: &str, offset: u64, limit: usize) -> Result<Vec<u8>, EnvError> {
        let (offset, limit) = (offset.min(1 << 62), limit.min(MAX_TRANSFER));
        if self.is_direct() {
            let read = move |path: &_| host_files::read_part(path, offset, limit);
            return host_files::run("read", self.checked(path)?, read).await;
        }
        self.file_call("read", path, &format!("read_part {offset} {limit}"), &[], limit).await
    }

    /// Replaces a file's content, of up to 256 MB, in one step. It keeps its mode and any links to
    /// it. Missing folders are created. Anything but a regular file is refused.
    pub async fn write(&self, path: &str, content: &[u8]) -> Result<(), EnvError> {
        let call = format!("replace {}", content.len());
        self.file_call("write", path, &call, content, 0).await.map(drop)
    }

    /// Sets a file's permission bits.
    pub async fn set_mode(&self, path: &str, mode: u32) -> Result<(), EnvError> {
        let call = format!("must_exist; chmod {:o} \"$path\"", mode & 0o7777);
        self.file_call("change the mode of", path, &call, &[], 0).await.map(drop)
    }

    /// Removes a file, a symbolic link (not what it points to) or an empty folder.
    pub async fn remove(&self, path: &str) -> Result<(), EnvError> {
        self.file_call("remove", path, "remove", &[], 0).await.map(drop)
    }

    /// Replaces `folder`, and all that is in it, with executable `files`, each a relative path and
    /// its content. They travel as one archive, and not at all if the open workspace has already
    /// been sent the same ones. The target needs `tar`.
    #[doc(hidden)]
    pub async fn replace_folder(
        &self,
        folder: &str,
        files: &[(String, Vec<u8>)],
    ) -> Result<(), EnvError> {
        let folder = self.checked(folder)?;
        let archive = archive(files).map_err(|error| {
            EnvError::invalid(format!("cannot pack the files for `{folder}`: {error}"))
        })?;
        let version = Sha256::digest(&archive).to_vec();
        let opened = self.connection.open().await?;
        let mut uploads = opened.uploads.lock().await;
        if uploads.get(&folder) != Some(&version) {
            self.file_call("copy files to", &folder, "unpack", &archive, 0).await?;
            uploads.insert(folder, version);
        }
        Ok(())
    }

    fn is_direct(&self) -> bool {
        cfg!(unix) && self.info().allows_direct_access()
    }

    /// The resolved path, if it can be one.
    pub(super) fn checked(&self, path: &str) -> Result<String, EnvError> {
        match path.len() {
            0 => Err(EnvError::invalid("the path is empty")),
            1..=MAX_PATH if !path.contains('\0') => Ok(self.resolve(path)),
            1..=MAX_PATH => Err(EnvError::invalid("a path cannot hold a NUL character")),
            _ => Err(EnvError::invalid(format!("a path is at most {MAX_PATH} bytes long"))),
        }
    }

    async fn file_call(
        &self,
        verb: &str,
        path: &str,
        call: &str,
        input: &[u8],
        limit: usize,
    ) -> Result<Vec<u8>, EnvError> {
        let path = self.checked(path)?;
        if input.len() > MAX_TRANSFER {
            return Err(EnvError::invalid(format!("cannot {verb} `{path}`: the limit is 256 MB")));
        }
        let script =
            format!("path={}\n{}\n{call}", quote(&path), compact(include_str!("files.sh")));
        let reply = self.connection.call(&script, input, limit).await?;
        let (kind, cause) = match (reply.status, reason(&reply.stderr)) {
            (0, _) => return Ok(reply.stdout),
            (3, _) => (EnvErrorKind::NotFound, NO_FILE),
            (4, _) => (EnvErrorKind::Invalid, NOT_A_FILE),
            (5, _) => (EnvErrorKind::Unavailable, "the content did not all arrive"),
            (_, "Permission denied") if self.info().confined => {
                (EnvErrorKind::Denied, "the sandbox or the file's permissions forbid it")
            }
            (_, cause @ ("Permission denied" | "Operation not permitted")) => {
                (EnvErrorKind::Denied, cause)
            }
            (_, cause) => (EnvErrorKind::Other, cause),
        };
        Err(EnvError::new(kind, format!("cannot {verb} `{path}`: {cause}")))
    }
}

fn parse_info(reply: &str) -> Option<FileInfo> {
    let mut words = reply.split_whitespace();
    let kind = match words.next()? {
        "file" => FileKind::File,
        "folder" => FileKind::Folder,
        _ => FileKind::Other,
    };
    let size = words.next()?.parse().ok()?;
    let mode = u32::from_str_radix(words.next()?, 8).ok()?;
    let seconds = words.next()?.parse::<i64>().ok()?.try_into().unwrap_or(0);
    let modified = SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds))?;
    Some(FileInfo { kind, size, mode, modified })
}

/// The tar crate refuses absolute paths and `..`.
fn archive(files: &[(String, Vec<u8>)]) -> std::io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o755);
        archive.append_data(&mut header, path, content.as_slice())?;
    }
    archive.into_inner()
}
