use std::fmt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::node::Node;
use super::path::{self, Step};
use super::{indented_with_spaces, parse_tree, splice};
use crate::{HomeDir, HomeError, HomeErrorKind};

/// Changes `config.yaml` and keeps its comments, order, unknown keys and `${VAR}` references.
///
/// [`HomeDir::edit_config`](crate::HomeDir::edit_config) hands one out. Keys are dotted, as in
/// `fallback_providers[1].model`; `\.` is a dot within a name.
pub struct ConfigEditor {
    file: PathBuf,
    text: String,
    root: Node,
}

impl ConfigEditor {
    pub(crate) fn new(file: &Path, text: &str) -> Result<Self, HomeError> {
        let text = indented_with_spaces(text);
        Ok(Self { file: file.into(), root: parse_tree(file, &text)?, text })
    }

    /// The config as it is written, to look at. Changes to this copy are not saved.
    pub fn read(dir: &HomeDir) -> Result<Self, HomeError> {
        let file = dir.config_file();
        Self::new(&file, crate::dir::read(&file, super::MAX_CONFIG_BYTES)?.as_str())
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    /// The value as it is written, with `${VAR}` not expanded. The key `""` is the whole file.
    pub fn get(&self, key: &str) -> Option<Value> {
        let steps = if key.is_empty() { Vec::new() } else { path::parse(key).ok()? };
        self.root.find(&steps).map(Node::to_json).filter(|value| !value.is_null())
    }

    /// Sets a value, making the sections above it as needed.
    pub fn set(&mut self, key: &str, value: impl Into<Value>) -> Result<(), HomeError> {
        let steps = path::parse(key)?;
        let mut wanted = self.root.to_json();
        if let ([section, _, ..], Some(name @ Value::String(_))) =
            (&*steps, wanted.get_mut("model"))
            && section.as_str() == "model"
        {
            *name = if name == "" { Value::Null } else { json!({ "default": name }) };
        }
        *slot(&mut wanted, &steps)
            .map_err(|problem| HomeError::invalid(format!("cannot set `{key}`: {problem}")))? =
            value.into();
        self.commit(key, &wanted)
    }

    /// Adds an item to a list, unless it is there already.
    pub fn push(&mut self, key: &str, item: impl Into<Value>) -> Result<(), HomeError> {
        let mut items = match self.get(key) {
            Some(Value::Array(items)) => items,
            lone => lone.into_iter().filter(|lone| lone != "").collect(),
        };
        let item = item.into();
        if !items.contains(&item) {
            items.push(item);
        }
        self.set(key, items)
    }

    /// Removes a key or a list item. Returns whether it was there.
    pub fn unset(&mut self, key: &str) -> Result<bool, HomeError> {
        let steps = path::parse(key)?;
        let (Some((last, above)), Some(_)) = (steps.split_last(), self.root.find(&steps)) else {
            return Ok(false);
        };
        let mut wanted = self.root.to_json();
        match (slot(&mut wanted, above), last.index()) {
            (Ok(Value::Array(items)), Some(index)) => drop(items.remove(index)),
            (Ok(Value::Object(entries)), _) => drop(entries.shift_remove(last.as_str())),
            _ => return Ok(false),
        }
        self.commit(key, &wanted).map(|()| true)
    }

    /// Rewrites the text, and accepts the result only if it reads back as exactly `wanted`.
    fn commit(&mut self, key: &str, wanted: &Value) -> Result<(), HomeError> {
        let text = splice::rewrite(&self.text, &self.root, wanted);
        match Node::parse(&text) {
            Ok(root) if root.to_json() == *wanted => {
                (self.text, self.root) = (text, root);
                Ok(())
            }
            _ => Err(HomeError::new(
                HomeErrorKind::Config,
                format!(
                    "cannot change `{key}` in {} without changing something else (is it written twice, or shared by an anchor?); use `hermes config edit`",
                    self.file.display()
                ),
            )),
        }
    }
}

impl fmt::Debug for ConfigEditor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConfigEditor").field("file", &self.file).finish_non_exhaustive()
    }
}

/// The place that `steps` names, made if it is missing. A list can grow by one item.
fn slot<'a>(mut value: &'a mut Value, steps: &[Step]) -> Result<&'a mut Value, String> {
    let mut above = "";
    for step in steps {
        if value.is_null() || value == "" {
            *value = if step.bracketed { json!([]) } else { json!({}) };
        }
        value = match (value, step.index()) {
            (Value::Object(entries), _) if !step.bracketed => {
                entries.entry(step.as_str()).or_insert(Value::Null)
            }
            (Value::Array(items), index) => {
                let end = items.len();
                let index = index.filter(|&index| index <= end).ok_or_else(|| {
                    format!("`{above}` is a list; give a position from 0 to {end}")
                })?;
                if index == end {
                    items.push(Value::Null);
                }
                &mut items[index]
            }
            (Value::Object(_), _) => return Err(format!("`{above}` is a section, not a list")),
            _ => return Err(format!("`{above}` holds a single value, which would be lost")),
        };
        above = step.as_str();
    }
    Ok(value)
}
