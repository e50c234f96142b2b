//! The download of one file: written aside, resumed, checked, and only then given its name.

use std::io;
use std::path::{Path, PathBuf};

use reqwest::header::RANGE;
use reqwest::{RequestBuilder, StatusCode};
use tokio::fs::{self, File, OpenOptions};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufWriter};

use super::listing::Entry;
use super::{failure, successful};
use crate::{HttpError, HttpErrorKind};

const TRIES: usize = 3;
const BUFFER_BYTES: usize = 1 << 20;

/// Brings `entry` into `folder`. `report` is told how many of its bytes are there.
pub(super) async fn download(
    entry: &Entry,
    folder: &Path,
    request: impl Fn() -> RequestBuilder,
    mut report: impl FnMut(u64),
) -> Result<(), HttpError> {
    let target = folder.join(&entry.path);
    if is_intact(entry, &target).await {
        report(entry.size);
        return Ok(());
    }
    let part = Part { entry, path: folder.join(format!(".{}.part", entry.path)) };
    let mut tries = 0;
    while let Err(error) = part.complete(request(), &mut report).await {
        tries += 1;
        if tries == TRIES || error.kind() == HttpErrorKind::InvalidRequest {
            return Err(error);
        }
        tracing::debug!(%error, file = entry.path, "trying the download again");
    }
    fs::rename(&part.path, &target).await.map_err(|error| part.disk_error(error))
}

struct Part<'a> {
    entry: &'a Entry,
    path: PathBuf,
}

impl Part<'_> {
    /// Fetches what is missing. Bytes that turn out to be wrong are removed; too few are kept.
    async fn complete(
        &self,
        request: RequestBuilder,
        report: &mut impl FnMut(u64),
    ) -> Result<(), HttpError> {
        let disk = |error| self.disk_error(error);
        let file = OpenOptions::new().create(true).append(true).open(&self.path).await;
        let mut file = BufWriter::with_capacity(BUFFER_BYTES, file.map_err(disk)?);
        let appended = self.append(&mut file, request, report).await;
        file.flush().await.map_err(disk)?;
        appended?;
        file.get_ref().sync_all().await.map_err(disk)?;
        if is_intact(self.entry, &self.path).await {
            return Ok(());
        }
        fs::remove_file(&self.path).await.map_err(disk)?;
        Err(failure(format!("{} does not have the size and hash the hub lists", self.entry.path)))
    }

    /// Appends until the body ends or the file has grown past its size.
    async fn append(
        &self,
        file: &mut BufWriter<File>,
        mut request: RequestBuilder,
        report: &mut impl FnMut(u64),
    ) -> Result<(), HttpError> {
        let disk = |error| self.disk_error(error);
        let size = self.entry.size;
        let mut have = file.get_ref().metadata().await.map_err(disk)?.len();
        if have < size {
            if have > 0 {
                request = request.header(RANGE, format!("bytes={have}-"));
            }
            let mut response = successful(request.send().await?)?;
            if response.status() != StatusCode::PARTIAL_CONTENT {
                file.get_ref().set_len(0).await.map_err(disk)?;
                have = 0;
            }
            while have <= size
                && let Some(chunk) = response.chunk().await?
            {
                file.write_all(&chunk).await.map_err(disk)?;
                have += chunk.len() as u64;
                report(have.min(size));
            }
        }
        report(have.min(size));
        if have < size {
            return Err(failure(format!("{} ended at byte {have} of {size}", self.entry.path)));
        }
        Ok(())
    }

    fn disk_error(&self, error: io::Error) -> HttpError {
        failure(format!("cannot write {}: {error}", self.path.display()))
    }
}

async fn is_intact(entry: &Entry, path: &Path) -> bool {
    let Ok(mut file) = File::open(path).await else { return false };
    let (mut hasher, mut buffer) = (entry.hasher(), vec![0; BUFFER_BYTES]);
    loop {
        match file.read(&mut buffer).await {
            Ok(0) => return entry.matches(hasher),
            Ok(count) => hasher.update(&buffer[..count]),
            Err(_) => return false,
        }
    }
}
