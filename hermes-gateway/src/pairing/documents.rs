//! Where the pairing files are kept: in the original's folders, or as records of a store.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hermes_files::{FileError, FileLock, read_text_if_exists, write_atomic};
use serde_json::{Map, Value};

use crate::{Batch, GatewayError, GatewayErrorKind, GatewayStore, RecordQuery, blocking};

const MAX_FILE_BYTES: u64 = 16 << 20;
const PREFIX: &str = "pairing/";
/// Every change in a store rewrites this record, so that changes never overlap.
const GUARD: &str = "lease/pairing";

pub(super) type Document = Map<String, Value>;
/// By file name.
pub(super) type Documents = BTreeMap<String, Document>;

#[derive(Clone)]
pub(super) enum Place {
    Home(PathBuf),
    Store(Arc<dyn GatewayStore>),
}

impl Place {
    /// The documents whose names start with `start`.
    pub(super) async fn read(&self, start: &str) -> Result<Documents, GatewayError> {
        match self {
            Self::Home(home) => {
                let (home, start) = (home.clone(), start.to_owned());
                blocking(move || read_folders(&home, &start)).await
            }
            Self::Store(store) => {
                let records = RecordQuery::new(format!("{PREFIX}{start}")).all(store).await?;
                records.iter().map(|r| Ok((r.key[PREFIX.len()..].to_owned(), r.parse()?))).collect()
            }
        }
    }

    /// Applies `change` to the current documents, and saves those that differ afterwards.
    pub(super) async fn update<T: Send + 'static>(
        &self,
        change: impl Fn(&mut Documents) -> T + Send + 'static,
    ) -> Result<T, GatewayError> {
        let store = match self.clone() {
            Self::Home(home) => return blocking(move || update_folders(&home, change)).await,
            Self::Store(store) => store,
        };
        loop {
            let guard = store.get(GUARD).await?.map(|record| record.version);
            let before = self.read("").await?;
            let (changed, result) = changes(&before, &change);
            if changed.is_empty() {
                return Ok(result);
            }
            let mut batch = Batch::new().if_version(GUARD, guard).put(GUARD, Value::Null);
            for (name, document) in changed {
                batch = batch.put(format!("{PREFIX}{name}"), document.into());
            }
            match store.commit(batch).await {
                Err(error) if error.kind() == GatewayErrorKind::Conflict => {}
                done => return done.map(|_| result),
            }
        }
    }
}

fn changes<T>(before: &Documents, change: impl Fn(&mut Documents) -> T) -> (Documents, T) {
    let mut after = before.clone();
    let result = change(&mut after);
    after.retain(|name, new| before.get(name).map_or(!new.is_empty(), |old| old != new));
    (after, result)
}

/// The folder in use, then the other one. The older place counts if it holds anything.
fn folders(home: &Path) -> [PathBuf; 2] {
    let (old, new) = (home.join("pairing"), home.join("platforms/pairing"));
    if old.read_dir().is_ok_and(|mut files| files.next().is_some()) {
        [old, new]
    } else {
        [new, old]
    }
}

/// A file that cannot be read is not an outage to wait out: somebody has to mend it.
fn unusable(error: FileError) -> GatewayError {
    GatewayError::new(GatewayErrorKind::Corrupt, error.to_string())
}

fn read_folders(home: &Path, start: &str) -> Result<Documents, GatewayError> {
    let mut documents = Documents::new();
    for folder in folders(home).iter().rev().filter(|folder| folder.is_dir()) {
        let files = folder.read_dir().map_err(|e| unusable(FileError::io("list", folder, e)))?;
        for name in files.flatten().filter_map(|file| file.file_name().into_string().ok()) {
            if super::is_document(&name) && name.starts_with(start) {
                let document = read_file(&folder.join(&name))?;
                documents.entry(name).or_default().extend(document);
            }
        }
    }
    Ok(documents)
}

fn read_file(path: &Path) -> Result<Document, GatewayError> {
    let text = read_text_if_exists(path, MAX_FILE_BYTES).map_err(unusable)?.unwrap_or_default();
    if text.as_str().trim().is_empty() {
        return Ok(Document::new());
    }
    serde_json::from_str(text.as_str()).map_err(|error| {
        let message = format!("{} is damaged ({error}); mend it or remove it", path.display());
        GatewayError::new(GatewayErrorKind::Corrupt, message)
    })
}

fn update_folders<T>(home: &Path, change: impl Fn(&mut Documents) -> T) -> Result<T, GatewayError> {
    let _lock = FileLock::beside(home.join("platforms/pairing")).map_err(unusable)?;
    let (changed, result) = changes(&read_folders(home, "")?, change);
    let [in_use, other] = folders(home);
    for (name, document) in changed {
        let text = format!("{:#}", Value::from(document));
        write_atomic(in_use.join(&name), &text).map_err(unusable)?;
        // Both are read, so a user who is revoked has to leave both.
        if other.join(&name).exists() {
            write_atomic(other.join(&name), &text).map_err(unusable)?;
        }
    }
    Ok(result)
}
