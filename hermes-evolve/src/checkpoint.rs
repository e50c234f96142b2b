//! The journal of everything that a run has paid for.

use std::collections::HashMap;
use std::fmt;
use std::fs::{File, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use hermes_files::{FileError, FileLock};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{EvolveError, EvolveErrorKind, lock};

const FORMAT: u64 = 1;
const MAX_BYTES: u64 = 1 << 30;

/// Keeps each evaluation and reflection as soon as it is made. Clones share it.
///
/// A run is a function of its seed and of these answers. So one that is started again on the same
/// checkpoint replays its steps for free, and goes on from where it was killed. Answers are found
/// by their texts and example: use another file for another evaluator or model.
///
/// The default one has no file, and keeps nothing from one run to the next.
#[derive(Clone, Default)]
pub struct Checkpoint(Arc<Mutex<Journal>>);

#[derive(Default)]
struct Journal {
    values: HashMap<String, Value>,
    file: Option<(PathBuf, File, FileLock)>,
}

/// A line after the first. A later one replaces an earlier one of its key.
#[derive(Serialize, Deserialize)]
struct Entry {
    key: String,
    value: Value,
}

/// An answer, or the reason that there was none.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Answer<T> {
    Given(T),
    Failed(String),
}

impl Checkpoint {
    /// Opens or creates a file of JSON lines, of up to 1 GiB, and locks it. A last line that was cut
    /// off is dropped. Any other damage is an error, and the file is left as it is.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, EvolveError> {
        let path = path.as_ref();
        let name = path.display();
        let held = FileLock::try_acquire(path.with_added_extension("lock"));
        let held = held.map_err(EvolveError::store)?.ok_or_else(|| {
            EvolveError::new(EvolveErrorKind::Conflict, format!("another run is using {name}"))
        })?;
        let failed = |error| EvolveError::store(FileError::io("write", path, error));
        let mut file = OpenOptions::new().create(true).append(true).open(path).map_err(failed)?;
        let bytes = hermes_files::read_bytes(path, MAX_BYTES).map_err(EvolveError::store)?;
        let whole = bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        let header = format!("{}\n", json!({"format": FORMAT}));
        let damaged = |line: usize| {
            let message = format!("{name}, line {line}: damaged; remove it to start afresh");
            EvolveError::new(EvolveErrorKind::Corrupt, message)
        };

        let mut lines = bytes[..whole].split_inclusive(|&byte| byte == b'\n');
        let format = |line| serde_json::from_slice::<Value>(line).ok()?["format"].as_u64();
        match lines.next().map(format) {
            Some(Some(FORMAT)) => {}
            None if header.as_bytes().starts_with(&bytes) => {}
            Some(Some(_)) => {
                let message = format!("{name} is from a newer Hermes; upgrade to resume it");
                return Err(EvolveError::new(EvolveErrorKind::Corrupt, message));
            }
            _ => return Err(damaged(1)),
        }
        let mut values = HashMap::new();
        for (line, number) in lines.zip(2..) {
            let Entry { key, value } = serde_json::from_slice(line).map_err(|_| damaged(number))?;
            values.insert(key, value);
        }
        file.set_len(whole as u64).map_err(failed)?;
        if whole == 0 {
            file.write_all(header.as_bytes()).map_err(failed)?;
        }
        Ok(Self(Arc::new(Mutex::new(Journal { values, file: Some((path.into(), file, held)) }))))
    }

    /// Itself if it has a file, and otherwise an empty one.
    pub(crate) fn for_one_run(&self) -> Self {
        if lock(&self.0).file.is_some() { self.clone() } else { Self::default() }
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        T::deserialize(lock(&self.0).values.get(key).filter(|value| !value.is_null())?).ok()
    }

    pub(crate) fn set(&self, key: &str, value: &impl Serialize) -> Result<(), EvolveError> {
        let value = serde_json::to_value(value).map_err(EvolveError::store)?;
        let entry = Entry { key: key.into(), value };
        let mut journal = lock(&self.0);
        if let Some((path, file, _)) = &mut journal.file {
            let line = serde_json::to_string(&entry).map_err(EvolveError::store)? + "\n";
            let written = file.metadata().and_then(|before| {
                // Half a line would spoil the next one too.
                file.write_all(line.as_bytes()).inspect_err(|_| drop(file.set_len(before.len())))
            });
            written.map_err(|error| EvolveError::store(FileError::io("write", path, error)))?;
        }
        journal.values.insert(entry.key, entry.value);
        Ok(())
    }

    /// What `work` gave the first time that this key was asked for.
    pub(crate) async fn remember<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        work: impl Future<Output = Result<T, EvolveError>>,
    ) -> Result<T, EvolveError> {
        if let Some(value) = self.get(key) {
            return Ok(value);
        }
        let value = work.await?;
        self.set(key, &value)?;
        Ok(value)
    }

    /// After a run that failed, so that the next one tries again what was left out.
    pub(crate) fn forget_failures(&self) {
        self.forget(|value| value.get("failed").is_some());
    }

    pub(crate) fn forget(&self, is_stale: impl Fn(&Value) -> bool) {
        let stale: Vec<_> = {
            let journal = lock(&self.0);
            let stale = journal.values.iter().filter(|(_, value)| is_stale(value));
            stale.map(|(key, _)| key.clone()).collect()
        };
        if let Err(error) = stale.iter().try_for_each(|key| self.set(key, &())) {
            tracing::warn!(%error, "the checkpoint still holds failed steps");
        }
    }
}

impl fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checkpoint").finish_non_exhaustive()
    }
}

/// 24 hexadecimal digits that stand for a value.
pub(crate) fn fingerprint(value: &impl Serialize) -> Result<String, EvolveError> {
    // Sorted, as a `HashMap` is written in another order by each process.
    let mut value = serde_json::to_value(value).map_err(EvolveError::invalid)?;
    value.sort_all_objects();
    Ok(Sha256::digest(value.to_string())[..12].iter().map(|byte| format!("{byte:02x}")).collect())
}
