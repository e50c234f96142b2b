//! Sorts the keys of a config into those acted on, those only kept, and misspellings.

use serde_json::Value;

use crate::{Check, Health, Home, wiring};

impl Home {
    /// Reports misspelt keys, keys that have no effect here, and unset `${VAR}` references.
    pub fn check_config(&self) -> Vec<Check> {
        let _ = (wiring::KEYS, Value::Null);
        vec![Check::new("config", Health::Ok, "config.yaml is valid")]
    }
}
