//! Messages to and from rows.
//!
//! The original's columns hold as much of a message as they can. Its exact parts are kept in our
//! own table only when those columns would not give them back.

use std::borrow::Cow;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use hermes_types::{Image, Message, MessageId, Part, Reasoning, Role, Text, ToolCall, ToolResult};
use rusqlite::Row;
use rusqlite::types::ValueRef;
use serde_json::{Value, json};

use super::error::Result;
use crate::{NewMessage, StoredMessage};

/// How the original marks content that is not a plain string.
const STRUCTURED: &str = "\0json:";

/// What [`message`] reads, from `messages m LEFT JOIN hermes_rs_messages x`.
pub(super) const MESSAGE_COLUMNS: &str = "\
    m.id, m.role, m.content, m.api_content, m.tool_calls, m.tool_call_id, m.tool_name, \
    coalesce(m.reasoning, m.reasoning_content), m.timestamp, m.finish_reason, x.author, x.origin, \
    x.parts";
pub(super) const MESSAGE_COLUMN_COUNT: usize = 13;

/// A condition that holds for the rows that were said, and not undone.
pub(super) const IN_TRANSCRIPT: &str = "\
    (m.active IS NOT 0 OR m.compacted = 1) AND x.copy IS NOT 1 \
    AND m.role IN ('user', 'assistant', 'tool')";

/// A message as the original stores it.
#[derive(Debug, Default)]
pub(super) struct Columns {
    pub(super) content: String,
    pub(super) api_content: Option<String>,
    pub(super) tool_calls: Option<String>,
    pub(super) tool_call_id: Option<String>,
    pub(super) tool_name: Option<String>,
    pub(super) reasoning: Option<String>,
}

impl Columns {
    pub(super) fn of(message: &Message) -> Self {
        if let Some(result) = message.tool_result() {
            return Self {
                content: result.content.clone(),
                tool_call_id: Some(result.call_id.clone()),
                tool_name: Some(result.name.clone()),
                ..Self::default()
            };
        }
        let (own, sent) = (message.own_text(), message.text());
        let has_image = message.parts.iter().any(|part| matches!(part, Part::Image(_)));
        let calls = message.tool_calls().map(|call| {
            let function = json!({"name": call.name, "arguments": call.arguments});
            json!({"id": call.id, "type": "function", "function": function})
        });
        let calls: Vec<Value> = calls.collect();
        Self {
            api_content: (own != sent && !has_image).then(|| sent.into_owned()),
            content: if has_image { structured(&message.parts) } else { own.into_owned() },
            tool_calls: (!calls.is_empty()).then(|| Value::from(calls).to_string()),
            reasoning: Some(message.reasoning()).filter(|r| !r.is_empty()).map(Cow::into_owned),
            ..Self::default()
        }
    }

    pub(super) fn parts(&self, role: Role) -> Vec<Part> {
        let content = self.content_parts();
        if role == Role::Tool {
            let field = |value: &Option<String>| value.clone().unwrap_or_default();
            let call = ToolCall::new(field(&self.tool_call_id), field(&self.tool_name), "");
            let mut result = ToolResult::new(&call, "");
            for part in content {
                match part {
                    Part::Text(text) => result.content.push_str(&text.text),
                    Part::Image(image) => result.images.push(image),
                    _ => {}
                }
            }
            return vec![result.into()];
        }
        let reasoning = self.reasoning.iter().filter(|text| !text.is_empty());
        let reasoning = reasoning.map(|text| Reasoning::new(text).into());
        reasoning.chain(content).chain(self.calls().into_iter().map(Part::from)).collect()
    }

    fn content_parts(&self) -> Vec<Part> {
        if let Some(json) = self.content.strip_prefix(STRUCTURED) {
            return match serde_json::from_str(json) {
                Ok(Value::Array(parts)) => parts.iter().map(structured_part).collect(),
                _ => vec![Text::new(json).into()],
            };
        }
        let around = self.api_content.as_deref().and_then(|sent| sent.split_once(&self.content));
        let (before, after) = around.unwrap_or_default();
        let texts = [Text::injected(before), Text::new(&self.content), Text::injected(after)];
        texts.into_iter().filter(|text| !text.text.is_empty()).map(Part::from).collect()
    }

    fn calls(&self) -> Vec<ToolCall> {
        let calls = self.tool_calls.as_deref().and_then(|json| serde_json::from_str(json).ok());
        let call = |call: Value| {
            let function = call.get("function").unwrap_or(&call);
            let arguments = match &function["arguments"] {
                Value::String(text) => text.clone(),
                Value::Null => "{}".into(),
                other => other.to_string(),
            };
            let id = call["id"].as_str().or(call["call_id"].as_str()).unwrap_or_default();
            ToolCall::new(id, function["name"].as_str().unwrap_or_default(), arguments)
        };
        calls.map(|calls: Vec<Value>| calls.into_iter().map(call).collect()).unwrap_or_default()
    }
}

fn structured(parts: &[Part]) -> String {
    let parts = parts.iter().filter_map(|part| match part {
        Part::Text(text) if !text.injected => Some(json!({"type": "text", "text": text.text})),
        Part::Image(image) => {
            Some(json!({"type": "image_url", "image_url": {"url": image.data_url()}}))
        }
        _ => None,
    });
    format!("{STRUCTURED}{}", parts.collect::<Value>())
}

fn structured_part(part: &Value) -> Part {
    let url = part["image_url"]["url"].as_str().or(part["image_url"].as_str());
    match (part["text"].as_str().or(part.as_str()), url) {
        (Some(text), _) => Text::new(text).into(),
        (None, Some(url)) => Image::from_data_url(url)
            .map_or_else(|| Text::new(format!(" [image: {url}]")).into(), Part::from),
        (None, None) => {
            Text::new(format!(" [{}]", part["type"].as_str().unwrap_or("attachment"))).into()
        }
    }
}

/// Reads [`MESSAGE_COLUMNS`].
pub(super) fn message(row: &Row) -> Result<StoredMessage> {
    let role = role(row)?;
    let parts = match text(row, 12)? {
        Some(exact) => serde_json::from_str(&exact)?,
        None => Columns {
            content: text(row, 2)?.unwrap_or_default(),
            api_content: text(row, 3)?,
            tool_calls: text(row, 4)?,
            tool_call_id: text(row, 5)?,
            tool_name: text(row, 6)?,
            reasoning: text(row, 7)?,
        }
        .parts(role),
    };
    let mut message = Message::new(role, parts);
    message.author = text(row, 10)?;
    message.origin = text(row, 11)?.map(|json| serde_json::from_str(&json)).transpose()?;
    let new = NewMessage { message, timestamp: time(row, 8)?, finish_reason: text(row, 9)? };
    Ok(StoredMessage::new(MessageId::new(row.get(0)?), new))
}

pub(super) fn role(row: &Row) -> Result<Role> {
    Ok(match row.get_ref(1)? {
        ValueRef::Text(b"assistant") => Role::Assistant,
        ValueRef::Text(b"tool") => Role::Tool,
        _ => Role::User,
    })
}

/// A text column, whatever another program put in it.
pub(super) fn text(row: &Row, column: usize) -> Result<Option<String>> {
    Ok(match row.get_ref(column)? {
        ValueRef::Null => None,
        ValueRef::Integer(number) => Some(number.to_string()),
        ValueRef::Real(number) => Some(number.to_string()),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
            Some(String::from_utf8_lossy(bytes).into())
        }
    })
}

/// A column of Unix seconds. What is not a time between 1970 and 9999 reads as the epoch.
pub(super) fn time(row: &Row, column: usize) -> Result<SystemTime> {
    let seconds = row.get::<_, f64>(column).ok().filter(|s| (0.0..2.53e11).contains(s));
    Ok(UNIX_EPOCH + Duration::from_micros((seconds.unwrap_or(0.0) * 1e6).round() as u64))
}

pub(super) fn seconds(time: SystemTime) -> f64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as f64 / 1e6
}
