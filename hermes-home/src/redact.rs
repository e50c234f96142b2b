//! Keeps a home's secrets out of what is shown and logged.

use hermes_screen::{MASK, Masker};
use serde_json::Value;

use crate::Home;

impl Home {
    /// `value`, which is that of the config key or variable `name`, with its secrets masked.
    ///
    /// A `${VAR}` reference stays, since it gives nothing away.
    pub fn redact(&self, name: &str, mut value: Value) -> Value {
        mask(&mut value, is_secret_name(name), &self.masker());
        value
    }

    /// `text` with the secrets of `.env`, and whatever else looks like one, masked.
    pub fn redact_text(&self, text: &str) -> String {
        self.masker().mask(text).into_owned()
    }

    fn masker(&self) -> Masker {
        Masker::new().with_values(self.secret_values())
    }

    /// The values of the keys, tokens and passwords in `.env`.
    pub(crate) fn secret_values(&self) -> impl Iterator<Item = &str> {
        self.env().in_file().filter(|(name, _)| is_secret_name(name)).map(|(_, value)| value)
    }
}

pub(crate) fn is_secret_name(name: &str) -> bool {
    let name = name.to_lowercase();
    [
        "key",
        "keys",
        "token",
        "secret",
        "password",
        "passwd",
        "_pass",
        "_pwd",
        "authorization",
        "cookie",
        "credentials",
    ]
    .iter()
    .any(|end| name.ends_with(end))
}

fn mask(value: &mut Value, is_secret: bool, masker: &Masker) {
    match value {
        Value::String(text) if text.is_empty() || text.starts_with("${") && text.ends_with('}') => {
        }
        Value::String(_) | Value::Number(_) if is_secret => *value = MASK.into(),
        Value::String(text) => *text = masker.mask(text).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(|item| mask(item, is_secret, masker)),
        Value::Object(entries) => {
            entries.iter_mut().for_each(|(name, value)| mask(value, is_secret_name(name), masker))
        }
        _ => {}
    }
}
