//! The list of a model's files. A copy in the model's folder marks a finished download.

use std::path::Path;

use reqwest::Response;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{failure, is_plain_name};
use crate::HttpError;

const FILE_NAME: &str = ".listing.json";
const VERSION: u32 = 1;
const MAX_BYTES: usize = 8 << 20;

#[derive(Deserialize, Serialize)]
pub(super) struct Listing {
    version: u32,
    #[serde(default)]
    files: Vec<Entry>,
}

/// One row of the hub's `tree` route.
#[derive(Deserialize, Serialize)]
pub(super) struct Entry {
    #[serde(rename = "type")]
    kind: String,
    pub(super) path: String,
    #[serde(default)]
    pub(super) size: u64,
    /// The id of the git blob. For a large file, that blob is only a pointer.
    oid: String,
    lfs: Option<LargeFile>,
}

#[derive(Deserialize, Serialize)]
struct LargeFile {
    /// The SHA-256 of the content.
    oid: String,
}

impl Entry {
    /// A hasher that is ready for the file's first byte.
    pub(super) fn hasher(&self) -> ring::digest::Context {
        if self.lfs.is_some() {
            return ring::digest::Context::new(&ring::digest::SHA256);
        }
        let mut hasher = ring::digest::Context::new(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY);
        hasher.update(format!("blob {}\0", self.size).as_bytes());
        hasher
    }

    /// Whether `hasher` has seen exactly this file.
    pub(super) fn matches(&self, hasher: ring::digest::Context) -> bool {
        let found: String =
            hasher.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        found.eq_ignore_ascii_case(self.lfs.as_ref().map_or(&self.oid, |lfs| &lfs.oid))
    }
}

impl Listing {
    pub(super) async fn from_response(response: Response) -> Result<Self, HttpError> {
        let body = crate::read_body(response, MAX_BYTES).await?;
        let files = serde_json::from_slice(&body)
            .map_err(|error| failure(format!("the hub's list of files makes no sense: {error}")))?;
        Ok(Self { version: VERSION, files })
    }

    /// The wanted files. One whose name could lead out of the folder is never among them.
    pub(super) fn entries(&self, wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = &Entry> {
        self.files.iter().filter(move |file| {
            file.kind == "file" && is_plain_name(&file.path) && wanted(&file.path)
        })
    }

    /// Whether an earlier download left every wanted file in `folder`.
    pub(super) async fn is_complete(
        folder: &Path,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<bool, HttpError> {
        let stored = tokio::fs::read(folder.join(FILE_NAME)).await.unwrap_or_default();
        let stored: Value = serde_json::from_slice(&stored).unwrap_or_default();
        if stored["version"].as_u64().is_some_and(|version| version > u64::from(VERSION)) {
            let folder = folder.display();
            return Err(failure(format!("a newer Hermes wrote {folder}: upgrade, or delete it")));
        }
        let Ok(listing) = serde_json::from_value::<Self>(stored) else { return Ok(false) };
        for entry in listing.entries(wanted) {
            let found = tokio::fs::metadata(folder.join(&entry.path)).await;
            if !found.is_ok_and(|found| found.len() == entry.size) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(super) async fn save(&self, folder: &Path) -> Result<(), HttpError> {
        let (path, json) = (folder.join(FILE_NAME), serde_json::to_vec(self).map_err(failure)?);
        let write = tokio::task::spawn_blocking(|| hermes_files::write_atomic(path, json));
        write.await.map_err(failure)?.map_err(failure)
    }
}
