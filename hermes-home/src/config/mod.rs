//! `config.yaml`: reading it, and changing it without disturbing the rest.

mod de;
mod editor;
mod node;
mod path;
mod scalar;
mod splice;
mod tabs;
mod typed_in;

use std::fmt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

pub use self::editor::ConfigEditor;
use self::node::{Entry, Kind, Node, SyntaxError};
use self::tabs::indented_with_spaces;
pub use self::typed_in::{parse_value, to_yaml};
use crate::{Env, HomeError, HomeErrorKind};

pub(crate) const MAX_CONFIG_BYTES: u64 = 1 << 20;

/// The contents of `config.yaml`, with `${VAR}` expanded.
///
/// The wanted type decides how a value is read: `off` is a string or a boolean, `"80"` can be a
/// number, and a lone value can be a list of one. A key with no value counts as absent, and keys
/// that the type does not name are ignored.
#[derive(Clone)]
pub struct Config {
    file: PathBuf,
    root: Node,
}

impl Config {
    pub(crate) fn parse(file: &Path, text: &str, env: &Env) -> Result<Self, HomeError> {
        let mut root = parse_tree(file, &indented_with_spaces(text))?;
        expand(&mut root, env);
        spell_out_model(&mut root);
        Ok(Self { file: file.into(), root })
    }

    /// The value at a dotted key such as `agent.max_turns`, or `None` if it is absent or `""`.
    ///
    /// The error for a value of the wrong type names the file, the line and the key.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, HomeError> {
        let steps = path::parse(key)?;
        let mut node = &self.root;
        for (depth, step) in steps.iter().enumerate() {
            match (node.child(step), &node.kind) {
                (Some(child), _) => node = child,
                (None, Kind::Scalar { text, .. }) if !node.is_null() && !text.is_empty() => {
                    let section: Vec<_> = steps[..depth].iter().map(path::Step::as_str).collect();
                    let problem = "expected indented `key: value` lines";
                    return Err(self.error_at(Some(node.line), &section.join("."), problem));
                }
                (None, _) => return Ok(None),
            }
        }
        serde::Deserialize::deserialize(de::Reader(node)).map_err(|mismatch| {
            let key = format!("{key}{}", mismatch.below);
            self.error_at(mismatch.line.or(Some(node.line)), &key, mismatch.message)
        })
    }

    /// Like [`get`](Self::get), with the type's default for an absent key.
    pub fn section<T: DeserializeOwned + Default>(&self, key: &str) -> Result<T, HomeError> {
        self.get(key).map(Option::unwrap_or_default)
    }

    /// An error about the value at `key`, with its file and line, for checks beyond the type.
    pub fn invalid(&self, key: &str, problem: impl fmt::Display) -> HomeError {
        let node = path::parse(key).ok().and_then(|steps| self.root.find(&steps));
        self.error_at(node.map(|node| node.line), key, problem)
    }

    pub(crate) fn to_json(&self) -> serde_json::Value {
        self.root.to_json()
    }

    fn error_at(&self, line: Option<usize>, key: &str, problem: impl fmt::Display) -> HomeError {
        let line = line.map(|line| format!(", line {line}")).unwrap_or_default();
        let message = format!("{}{line}: `{key}`: {problem}", self.file.display());
        HomeError::new(HomeErrorKind::Config, message)
    }
}

/// The values stay out of it, since some are keys.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config").field("file", &self.file).finish_non_exhaustive()
    }
}

/// The names in a dotted key.
pub(crate) fn key_names(key: &str) -> Result<Vec<String>, HomeError> {
    Ok(path::parse(key)?.iter().map(|step| step.as_str().to_owned()).collect())
}

fn parse_tree(file: &Path, text: &str) -> Result<Node, HomeError> {
    Node::parse(text).map_err(|SyntaxError { line, message }| {
        let message = format!("{}, line {line}: not valid YAML: {message}", file.display());
        HomeError::new(HomeErrorKind::Config, message)
    })
}

fn expand(node: &mut Node, env: &Env) {
    match &mut node.kind {
        Kind::Scalar { text, plain } if text.contains("${") => {
            (*text, *plain) = (env.expand(text), false);
        }
        Kind::Scalar { .. } => {}
        Kind::List(items) => items.iter_mut().for_each(|item| expand(item, env)),
        Kind::Map(entries) => entries.iter_mut().for_each(|entry| expand(&mut entry.value, env)),
    }
}

/// `model: NAME` is short for `model: {default: NAME}`.
fn spell_out_model(root: &mut Node) {
    let Kind::Map(entries) = &mut root.kind else { return };
    let Some(model) = entries.iter_mut().find(|entry| entry.key == "model") else { return };
    if matches!(model.value.kind, Kind::Scalar { .. }) {
        let default = Entry { key: "default".into(), ..model.clone() };
        model.value.kind = Kind::Map(vec![default]);
    }
}
