//! Where records lie: the original's two files, and one file each under `.records/` for ours.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::{RECORDS, SkillFolder, failed, file_error};
use crate::files::sha256;
use crate::{RecordKind, SkillError};

const MAX_BYTES: u64 = 256 << 20;
const CURATOR_KEY: &str = "state";

/// The object in a file, or `None` if there is no file.
pub(super) fn read_object(file: &Path) -> Result<Option<Map<String, Value>>, SkillError> {
    let text = hermes_files::read_text_if_exists(file, MAX_BYTES).map_err(file_error)?;
    let parse = |text: hermes_files::Text| serde_json::from_str(text.as_str());
    text.map(parse).transpose().map_err(|error| SkillError::damaged(file.display(), error))
}

/// The new content of each file that some changes to records touch. `None` removes the file.
#[derive(Default)]
pub(super) struct RecordFiles(BTreeMap<PathBuf, Option<Map<String, Value>>>);

impl RecordFiles {
    pub(super) fn into_bytes(self) -> impl Iterator<Item = (PathBuf, Option<String>)> {
        self.0.into_iter().map(|(file, object)| {
            let text = object.map(Value::Object).map(|mut value| {
                if !file.ends_with(".usage.json") {
                    return value.to_string();
                }
                value.sort_all_objects();
                format!("{value:#}")
            });
            (file, text)
        })
    }
}

/// The records in the object of one file.
fn records_in(kind: RecordKind, mut object: Map<String, Value>) -> Option<Vec<(String, Value)>> {
    Some(match kind {
        RecordKind::USAGE => object.into_iter().collect(),
        RecordKind::CURATOR => vec![(CURATOR_KEY.into(), object.into())],
        _ => vec![(object.get("key")?.as_str()?.into(), object.remove("value")?)],
    })
}

impl SkillFolder {
    fn record_file(&self, kind: RecordKind, key: &str) -> PathBuf {
        let is_plain = key.len() <= 64
            && key.starts_with(|c: char| c.is_ascii_alphanumeric())
            && key.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '_' | '.'));
        let name = if is_plain { key.to_owned() } else { format!("_{}", sha256(key)) };
        self.root.join(match kind {
            RecordKind::USAGE => ".usage.json".into(),
            RecordKind::CURATOR => ".curator_state".into(),
            _ => format!("{RECORDS}/{}/{name}.json", kind.as_str()),
        })
    }

    pub(super) fn read_records(
        &self,
        kind: RecordKind,
        key: Option<&str>,
    ) -> Result<Vec<(String, Value)>, SkillError> {
        let mut files = Vec::new();
        if key.is_some() || matches!(kind, RecordKind::USAGE | RecordKind::CURATOR) {
            files.push(self.record_file(kind, key.unwrap_or_default()));
        } else {
            let dir = self.root.join(RECORDS).join(kind.as_str());
            match fs::read_dir(&dir) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                entries => {
                    files.extend(entries.map_err(failed("read", &dir))?.flatten().map(|e| e.path()))
                }
            }
            files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
        }
        let mut records = Vec::new();
        for file in files {
            let Some(object) = read_object(&file)? else { continue };
            let damaged = || SkillError::damaged(file.display(), "it lacks its key or value");
            records.extend(records_in(kind, object).ok_or_else(damaged)?);
        }
        records.retain(|(found, _)| key.is_none_or(|key| key == found));
        Ok(records)
    }

    /// Checks one change against what is stored, and adds it to `files`.
    pub(super) fn stage_record(
        &self,
        files: &mut RecordFiles,
        (kind, key): (RecordKind, &str),
        expected: Option<&Value>,
        value: Option<&Value>,
    ) -> Result<(), SkillError> {
        let file = self.record_file(kind, key);
        if self.read_records(kind, Some(key))?.first().map(|(_, value)| value) != expected {
            return Err(SkillError::changed(file.display()));
        }
        let object = match kind {
            RecordKind::USAGE => {
                let mut all = match files.0.remove(&file) {
                    Some(staged) => staged.unwrap_or_default(),
                    None => read_object(&file)?.unwrap_or_default(),
                };
                match value {
                    Some(value) => all.insert(key.into(), value.clone()),
                    None => all.remove(key),
                };
                Some(all)
            }
            RecordKind::CURATOR => value.and_then(Value::as_object).cloned(),
            _ => value.and_then(|value| json!({"key": key, "value": value}).as_object().cloned()),
        };
        files.0.insert(file, object);
        Ok(())
    }
}
