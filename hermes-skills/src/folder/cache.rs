//! Parsed front matter, kept for as long as its file is unchanged.

use std::collections::HashMap;
use std::fs::Metadata;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::Manifest;

/// Raise the number whenever [`Manifest::parse`] would give another result.
const FORMAT: &str = concat!("1/", env!("CARGO_PKG_VERSION"));
/// With fewer skills, parsing costs less than a file of its own is worth.
const WORTH_SAVING: usize = 32;
/// A file this new could change again without its times changing.
const SETTLED: Duration = Duration::from_secs(2);

type Stamp = [u64; 4];

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Cache {
    format: String,
    entries: HashMap<String, (Stamp, Manifest)>,
    /// The entries that the walk under way has not yet come across.
    #[serde(skip)]
    unseen: HashMap<String, (Stamp, Manifest)>,
    #[serde(skip)]
    changed: bool,
}

fn stamp(metadata: &Metadata) -> Option<Stamp> {
    let modified = metadata.modified().ok()?;
    #[cfg(unix)]
    let (inode, changed) = {
        use std::os::unix::fs::MetadataExt;
        (metadata.ino(), UNIX_EPOCH + Duration::from_secs(metadata.ctime().try_into().ok()?))
    };
    #[cfg(not(unix))]
    let (inode, changed) = (0, modified);
    let nanos = |time: SystemTime| time.duration_since(UNIX_EPOCH).ok()?.as_nanos().try_into().ok();
    let stamp = [metadata.len(), nanos(modified)?, nanos(changed)?, inode];
    (changed.elapsed().ok()? >= SETTLED).then_some(stamp)
}

impl Cache {
    pub(super) fn begin(&mut self, file: Option<&Path>) {
        if self.format.is_empty() {
            let bytes = file.and_then(|file| hermes_files::read_bytes(file, 256 << 20).ok());
            let saved = bytes.and_then(|bytes| serde_json::from_slice::<Self>(&bytes).ok());
            *self = saved.filter(|saved| saved.format == FORMAT).unwrap_or_default();
            self.format = FORMAT.into();
        }
        self.unseen.extend(self.entries.drain());
    }

    pub(super) fn get_or_parse<E>(
        &mut self,
        file: &Path,
        metadata: &Metadata,
        parse: impl FnOnce() -> Result<Manifest, E>,
    ) -> Result<Manifest, E> {
        let (Some(key), Some(stamp)) = (file.to_str(), stamp(metadata)) else { return parse() };
        let (key, manifest) = match self.unseen.remove_entry(key) {
            Some((key, (known, manifest))) if known == stamp => (key, manifest),
            _ => {
                let manifest = parse()?;
                self.changed = true;
                (key.to_owned(), manifest)
            }
        };
        self.entries.insert(key, (stamp, manifest.clone()));
        Ok(manifest)
    }

    pub(super) fn end(&mut self, file: Option<&Path>) {
        self.unseen.clear();
        if let Some(file) = file
            && std::mem::take(&mut self.changed)
            && self.entries.len() >= WORTH_SAVING
            && let Ok(bytes) = serde_json::to_vec(self)
            && let Err(error) = hermes_files::write_atomic(file, bytes)
        {
            tracing::debug!(%error, "the skill cache was not saved");
        }
    }
}
