//! A message as search sees it.

use std::borrow::Cow;
use std::time::{SystemTime, UNIX_EPOCH};

use hermes_types::text::head_and_tail;
use hermes_types::{Message, MessageId, Role, UserId};
use serde_json::Value;

use crate::sessions::rules::{SUBAGENT, hash};
use crate::{SessionInfo, StoredMessage};

/// Of a longer message, the two ends are searched.
const MAX_TEXT_BYTES: usize = 256 * 1024;

/// Its results are copies of other messages, which would outlive their deletion.
const SEARCH_TOOL: &str = "session_search";

/// The searchable side of a message.
#[derive(Debug)]
pub(crate) struct Document<'a> {
    pub(crate) text: Cow<'a, str>,
    author: Option<&'a str>,
}

impl<'a> Document<'a> {
    pub(crate) fn of(message: &'a Message) -> Self {
        let mut text = match message.tool_result() {
            Some(result) if result.name == SEARCH_TOOL => "".into(),
            Some(_) => plain(message.own_text()),
            None => message.own_text(),
        };
        for call in message.tool_calls().filter(|call| call.name != SEARCH_TOOL) {
            let arguments = plain(call.arguments.as_str().into());
            text = format!("{text}\n{} {arguments}", call.name).into();
        }
        if let Some((head, tail)) = head_and_tail(&text, MAX_TEXT_BYTES) {
            text = format!("{head}\n{tail}").into();
        }
        Self { text, author: message.author.as_deref() }
    }

    /// A speaker's name at the start of the text, as `Name: ` or `[Name] `, and what follows it.
    fn prefix(&self) -> Option<(&str, &str)> {
        let start = &self.text[..self.text.floor_char_boundary(48)];
        let (name, used) = match start.strip_prefix('[') {
            Some(rest) => rest.split_once("] ").map(|(name, _)| (name, name.len() + 3))?,
            None => [": ", "："].iter().find_map(|colon| {
                start.split_once(colon).map(|(name, _)| (name, name.len() + colon.len()))
            })?,
        };
        let is_name = name.split(' ').count() <= 3
            && name.split(' ').all(|word| word.starts_with(char::is_alphabetic))
            && name.chars().all(|c| c.is_alphanumeric() || " .-_'".contains(c))
            && (!name.contains(' ') || !name.split(' ').any(|w| w.starts_with(char::is_lowercase)));
        is_name.then(|| (name, &self.text[used..]))
    }

    /// The text without the speaker's name.
    pub(crate) fn body(&self) -> &str {
        self.prefix().map_or(&self.text, |(_, body)| body)
    }

    /// The terms of the speaker's name, each marked so that no word is mistaken for one.
    pub(crate) fn speaker_terms(&self) -> Vec<String> {
        let name = self.author.or_else(|| Some(self.prefix()?.0)).unwrap_or_default();
        hermes_text::terms(name).map(|term| speaker_term(&term.text)).collect()
    }
}

pub(super) fn speaker_term(term: &str) -> String {
    format!("@{term}")
}

/// The values in a JSON object or array, so that escapes and field names are not searched.
fn plain(text: Cow<'_, str>) -> Cow<'_, str> {
    fn gather(value: &Value, into: &mut String) {
        match value {
            Value::String(text) => into.extend([text, "\n"]),
            Value::Number(number) => into.extend([number.to_string(), "\n".into()]),
            Value::Array(items) => items.iter().for_each(|item| gather(item, into)),
            Value::Object(fields) => fields.values().for_each(|field| gather(field, into)),
            Value::Null | Value::Bool(_) => {}
        }
    }
    let Ok(value @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(&text) else {
        return text;
    };
    let mut values = String::new();
    gather(&value, &mut values);
    values.into()
}

/// What filters and priors need to know of a message, small enough for an index to hold. Names
/// are hashes, so a hit's user is checked again against its session.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Facts {
    pub(crate) id: MessageId,
    pub(crate) session: u64,
    pub(crate) user: u64,
    pub(crate) source: u64,
    pub(crate) role: u64,
    /// Microseconds since the epoch.
    pub(crate) time: u64,
}

impl Facts {
    pub(crate) fn of(session: &SessionInfo, stored: &StoredMessage) -> Self {
        Self {
            id: stored.id,
            session: hash(session.id.as_str()),
            user: Self::user_key(&session.user),
            source: hash(if session.is_delegated() { SUBAGENT } else { &session.source }),
            role: Self::role_key(stored.message.role),
            time: Self::time_key(stored.timestamp),
        }
    }

    pub(crate) fn user_key(user: &UserId) -> u64 {
        user.name().map_or(0, hash)
    }

    /// One bit for each role.
    pub(crate) const fn role_key(role: Role) -> u64 {
        match role {
            Role::User => 1,
            Role::Assistant => 2,
            _ => 4,
        }
    }

    pub(crate) fn time_key(time: SystemTime) -> u64 {
        let elapsed = time.duration_since(UNIX_EPOCH).unwrap_or_default();
        u64::try_from(elapsed.as_micros()).unwrap_or(u64::MAX)
    }

    /// How likely a match is to be wanted. Jobs repeat themselves, and tools print a great deal.
    pub(crate) fn prior(&self) -> f32 {
        let source = if self.source == const { hash("cron") } { 0.2 } else { 1.0 };
        source * if self.role == Self::role_key(Role::Tool) { 0.5 } else { 1.0 }
    }
}
