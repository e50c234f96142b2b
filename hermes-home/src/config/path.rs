//! Dotted keys, such as `fallback_providers[1].model`.

use crate::HomeError;

const MAX_STEPS: usize = 32;

/// A key of a map or a position in a list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Step {
    name: String,
    /// Written as `[1]`, so that it can only be a position.
    pub bracketed: bool,
}

impl Step {
    pub(super) fn key(name: impl Into<String>) -> Self {
        Self { name: name.into(), bracketed: false }
    }

    pub(super) fn as_str(&self) -> &str {
        &self.name
    }

    pub(super) fn index(&self) -> Option<usize> {
        self.name.parse().ok()
    }
}

/// Splits a key. `a.1` and `a[1]` both name a list item, and `\.` is a dot within a name.
pub(super) fn parse(key: &str) -> Result<Vec<Step>, HomeError> {
    let malformed = || {
        HomeError::invalid(format!(
            "`{key}` is not a config key; keys look like `agent.max_turns` or `fallback_providers[0].model`"
        ))
    };
    let mut steps = Vec::new();
    for part in key.replace("\\.", "\0").split('.') {
        let mut pieces = part.split('[');
        let name = pieces.next().filter(|name| !name.is_empty() && !name.contains([']', '=']));
        steps.push(Step::key(name.ok_or_else(malformed)?.replace('\0', ".")));
        for piece in pieces {
            let index = piece.strip_suffix(']').filter(|index| index.parse::<usize>().is_ok());
            steps.push(Step { name: index.ok_or_else(malformed)?.into(), bracketed: true });
        }
    }
    if steps.len() > MAX_STEPS { Err(malformed()) } else { Ok(steps) }
}
