//! The files in `.hub/`. The lock file and the taps are in the original's formats.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use hermes_files::{FileLock, read_text_if_exists, write_atomic};
use hermes_types::Scope;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Hub, Offer, blocking};
use crate::files::{hex, sha256};
use crate::folder::file_error;
use crate::{Change, RecordKind, SkillError, SkillErrorKind, SkillFiles, Skills};

const MAX_BYTES: u64 = 64 << 20;
const CACHE_VERSION: u32 = 1;
const CACHE_LIFE: Duration = Duration::from_secs(60 * 60);

/// A JSON file that nobody else changes between its reading and its saving. Unknown keys survive.
pub(super) struct Locked {
    path: PathBuf,
    pub(super) value: Value,
    guard: Guard,
}

enum Guard {
    File {
        _lock: FileLock,
    },
    /// Saving fails unless the library's record is still as it was read.
    Record {
        skills: Skills,
        read: Option<Value>,
    },
}

impl Locked {
    /// The record of what is installed.
    pub(super) async fn installed(hub: &Hub) -> Result<Self, SkillError> {
        let file = Self::open(hub, "lock.json", json!({"version": 1, "installed": {}})).await?;
        if file.value["version"].as_u64().is_some_and(|version| version > 1) {
            let message =
                format!("{} is from a newer Hermes; upgrade to use it", file.path.display());
            return Err(SkillError::new(SkillErrorKind::Corrupt, message));
        }
        if !file.value["installed"]
            .as_object()
            .is_some_and(|all| all.values().all(Value::is_object))
        {
            return Err(SkillError::damaged(
                file.path.display(),
                "`installed` is not a map of skills",
            ));
        }
        Ok(file)
    }

    pub(super) async fn taps(hub: &Hub) -> Result<Self, SkillError> {
        let file = Self::open(hub, "taps.json", json!({"taps": []})).await?;
        Vec::<super::Tap>::deserialize(&file.value["taps"])
            .map_err(|error| SkillError::damaged(file.path.display(), error))?;
        Ok(file)
    }

    async fn open(hub: &Hub, name: &str, empty: Value) -> Result<Self, SkillError> {
        if hub.records_in_library {
            let (key, skills) = (format!(".hub/{name}"), hub.skills.clone());
            let read =
                skills.library().records(&Scope::Shared, RecordKind::HUB, Some(&key)).await?;
            let read = read.into_iter().next().map(|(_, value)| value);
            let value = read.clone().unwrap_or(empty);
            return Ok(Self { path: key.into(), value, guard: Guard::Record { skills, read } });
        }
        let path = hub.dir.join(name);
        blocking(move || {
            let lock = FileLock::beside(&path).map_err(file_error)?;
            let text =
                read_text_if_exists(&path, MAX_BYTES).map_err(file_error)?.unwrap_or_default();
            let parsed = if text.as_str().trim().is_empty() {
                Ok(empty)
            } else {
                serde_json::from_str(text.as_str())
            };
            let value = parsed.map_err(|error| SkillError::damaged(path.display(), error))?;
            Ok(Self { path, value, guard: Guard::File { _lock: lock } })
        })
        .await
    }

    pub(super) async fn save(&mut self) -> Result<(), SkillError> {
        if let Guard::Record { skills, read } = &mut self.guard {
            let (key, value) = (self.path.to_string_lossy().into(), Some(self.value.clone()));
            let change =
                Change::Record { kind: RecordKind::HUB, key, value, expected: read.clone() };
            skills.library().commit(&Scope::Shared, vec![change]).await?;
            *read = Some(self.value.clone());
            return Ok(());
        }
        let (path, text) = (self.path.clone(), format!("{:#}\n", self.value));
        blocking(move || write_atomic(path, text).map_err(file_error)).await
    }
}

/// The lock file's hash of a skill: over each file's path, a zero byte and its bytes.
pub(super) fn content_hash(files: &SkillFiles) -> String {
    let mut hash = Sha256::new();
    for (path, file) in files.iter() {
        hash.update(format!("{path}\0"));
        hash.update(file.bytes());
    }
    format!("sha256:{}", &hex(&hash.finalize())[..16])
}

#[derive(Serialize, Deserialize)]
struct Cached {
    version: u32,
    at: SystemTime,
    offers: Vec<Offer>,
}

/// A source's listing, kept for an hour. It is derived, so a failure only costs a request.
pub(super) struct Cache(PathBuf);

impl Cache {
    pub(super) fn of(dir: &Path, key: &str) -> Self {
        Self(dir.join(format!("index-cache/offers-{}.json", &sha256(key)[..16])))
    }

    pub(super) async fn read(&self, now: SystemTime) -> Option<Vec<Offer>> {
        let path = self.0.clone();
        let bytes = blocking(move || hermes_files::read_bytes(path, MAX_BYTES).map_err(file_error))
            .await
            .ok()?;
        let cached: Cached = serde_json::from_slice(&bytes).ok()?;
        (cached.version == CACHE_VERSION && now.duration_since(cached.at).ok()? < CACHE_LIFE)
            .then_some(cached.offers)
    }

    pub(super) async fn write(self, at: SystemTime, offers: Vec<Offer>) {
        let text = json!(Cached { version: CACHE_VERSION, at, offers }).to_string();
        if let Err(error) = blocking(move || write_atomic(self.0, text).map_err(file_error)).await {
            tracing::debug!(%error, "a source's listing was not cached");
        }
    }
}
