//! JSON without its values: the path of each key, and the types that were seen there.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde_json::Value;

/// Objects whose keys are data, such as dates. Each key shows as `*`.
const MAPS: [&str; 7] = ["by_source", "days", "files", "platforms", "skills", "sources", "tools"];
/// Objects whose content is somebody else's.
const OPAQUE: [&str; 2] = ["config", "parameters"];

type Shape = BTreeMap<String, BTreeSet<&'static str>>;

/// Shapes by title. Values that share a title are merged.
#[derive(Default)]
pub(super) struct Shapes(BTreeMap<String, Shape>);

impl Shapes {
    pub(super) fn add(&mut self, title: &str, value: &Value) {
        walk(self.0.entry(title.into()).or_default(), "$", value);
    }
}

fn walk(shape: &mut Shape, path: &str, value: &Value) {
    let is_one_of = |names: &[&str]| names.contains(&path.rsplit('.').next().unwrap());
    let kind = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(items) => {
            items.iter().for_each(|item| walk(shape, &format!("{path}[]"), item));
            "array"
        }
        Value::Object(_) if is_one_of(&OPAQUE) => "object",
        Value::Object(fields) => {
            for (key, value) in fields {
                walk(shape, &format!("{path}.{}", if is_one_of(&MAPS) { "*" } else { key }), value);
            }
            "object"
        }
    };
    shape.entry(path.into()).or_default().insert(kind);
}

impl fmt::Display for Shapes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (title, shape) in &self.0 {
            writeln!(f, "=== {title}")?;
            for (path, kinds) in shape {
                writeln!(f, "{path}: {}", Vec::from_iter(kinds.iter().copied()).join(" | "))?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}
