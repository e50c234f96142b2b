//! A JSON file that holds one list, among keys that we may not know.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use hermes_files::{read_text_if_exists, write_atomic};
use serde_json::{Map, Value};

use crate::{CronError, CronErrorKind};

pub(super) const MAX_BYTES: u64 = 64 << 20;
/// The version of the files that are ours alone. A new `RunStatus` raises this, and needs a new
/// step in `postgres::SCHEMA`.
const VERSION: u64 = 1;

pub(super) struct Document {
    path: PathBuf,
    key: &'static str,
    pub(super) rest: Map<String, Value>,
    pub(super) items: Vec<Value>,
}

fn damaged(path: &Path, why: impl Display) -> CronError {
    let message = format!(
        "{} is damaged ({why}). It is left as it is: mend it, or move it away",
        path.display()
    );
    CronError::new(CronErrorKind::Corrupt, message)
}

impl Document {
    /// Reads `{key: [...]}`, or a bare list. A file that is missing or blank is an empty list.
    pub(super) fn read(path: PathBuf, key: &'static str) -> Result<Self, CronError> {
        let text = read_text_if_exists(&path, MAX_BYTES).map_err(CronError::file)?;
        let value = match text.unwrap_or_default().as_str().trim() {
            "" => Value::Array(Vec::new()),
            text => serde_json::from_str(text)
                .or_else(|error| serde_json::from_str(&escape_controls(text)).or(Err(error)))
                .map_err(|error| damaged(&path, error))?,
        };
        let (items, rest) = match value {
            Value::Object(rest) if rest.is_empty() => (Value::Array(Vec::new()), rest),
            Value::Object(mut rest) => {
                (rest.get_mut(key).map(Value::take).unwrap_or_default(), rest)
            }
            other => (other, Map::new()),
        };
        match items {
            Value::Array(items) => Ok(Self { path, key, rest, items }),
            _ => Err(damaged(&path, format!("it has no list of `{key}`"))),
        }
    }

    pub(super) fn empty(path: PathBuf, key: &'static str) -> Self {
        Self { path, key, rest: Map::new(), items: Vec::new() }
    }

    /// Marks a file of our own with its version, and refuses a newer one.
    pub(super) fn versioned(self) -> Result<Self, CronError> {
        let mut document = self;
        let version = document.rest.entry("version").or_insert(VERSION.into());
        if version.as_u64().is_none_or(|version| version > VERSION) {
            let message = format!(
                "{} has version {version}, but this Hermes reads only {VERSION}; upgrade it",
                document.path.display()
            );
            return Err(CronError::new(CronErrorKind::Corrupt, message));
        }
        Ok(document)
    }

    pub(super) fn save(mut self) -> Result<(), CronError> {
        self.rest.insert(self.key.into(), self.items.into());
        let text = format!("{:#}\n", Value::Object(self.rest));
        if text.len() as u64 > MAX_BYTES {
            let message =
                format!("{} would grow past 64 MB; remove some jobs", self.path.display());
            return Err(CronError::invalid(message));
        }
        write_atomic(&self.path, text).map_err(CronError::file)
    }
}

/// Escapes raw control characters inside strings, which the original tolerates.
fn escape_controls(text: &str) -> String {
    let (mut escaped, mut in_string, mut after_backslash) = (String::new(), false, false);
    for c in text.chars() {
        match c {
            '\0'..='\x1f' if in_string => escaped += &format!("\\u{:04x}", u32::from(c)),
            _ => escaped.push(c),
        }
        in_string ^= c == '"' && !after_backslash;
        after_backslash = c == '\\' && !after_backslash;
    }
    escaped
}
