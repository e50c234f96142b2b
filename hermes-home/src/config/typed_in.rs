//! Values as people type them on a command line.

use serde_json::Value;

use super::node::Node;
use super::{key_names, scalar};
use crate::HomeError;

/// Keys whose value is text even when it looks like a number or a switch.
const TEXT: &[&str] =
    &["default", "model", "name", "mode", "provider", "cwd", "command", "token", "key", "password"];

/// What `text` means as the value of `key`: a list or section if it is in brackets, a switch or a
/// plainly written number if it looks like one, and otherwise text. Quotes force text.
#[doc(hidden)]
pub fn parse_value(key: &str, text: &str) -> Result<Value, HomeError> {
    if text.starts_with(['[', '{'])
        || text.len() > 1 && text.starts_with('"') && text.ends_with('"')
    {
        let parsed =
            Node::parse(&format!("value: {}", text.replace('\n', "\n "))).map_err(|error| {
                let fix = "to store it as text, put it in double quotes";
                HomeError::invalid(format!(
                    "the value is not valid YAML or JSON: {}; {fix}",
                    error.message
                ))
            })?;
        return Ok(parsed.to_json()["value"].take());
    }
    let name = key_names(key)?.pop().unwrap_or_default();
    let is_text =
        TEXT.contains(&name.as_str()) || name.ends_with("_key") || name.ends_with("_mode");
    let typed = scalar::resolve(text);
    let is_plain_number =
        typed.is_f64() || typed.as_i64().is_some_and(|number| number.to_string() == text);
    Ok(if !is_text && (typed.is_boolean() || is_plain_number) { typed } else { text.into() })
}

/// `value` as YAML, without a final newline.
#[doc(hidden)]
pub fn to_yaml(value: &Value) -> String {
    let block = super::splice::block(value, 0);
    if block.is_empty() { super::splice::inline(value) } else { block.trim_end().into() }
}
