//! One history format for every provider.

use std::borrow::Cow;

use base64::Engine;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Who a message is from. The system prompt is not a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// A person, or the application on their behalf.
    User,
    /// The model.
    Assistant,
    /// A tool. Such a message holds exactly one [`Part::ToolResult`].
    Tool,
}

impl Role {
    /// `user`, `assistant` or `tool`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Assistant => "assistant",
            Self::Tool => "tool",
        }
    }
}

/// One entry of a conversation.
///
/// The serde form is stored, so fields are only added. A store must still keep a format version of
/// its own, since a [`Part`] of a kind that a later release adds fails to parse.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Message {
    /// Who it is from.
    pub role: Role,
    /// Its content, in order.
    pub parts: Vec<Part>,
    /// The writer's name, where there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
    /// The model that wrote it. The `replay` values of its parts go back to that model alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
}

impl Message {
    /// A message with the given parts.
    pub fn new(role: Role, parts: Vec<Part>) -> Self {
        Self { role, parts, author: None, origin: None }
    }

    /// Text from the user.
    pub fn user(text: impl Into<String>) -> Self {
        Self::new(Role::User, vec![Text::new(text).into()])
    }

    /// Text from the model.
    pub fn assistant(text: impl Into<String>) -> Self {
        Self::new(Role::Assistant, vec![Text::new(text).into()])
    }

    /// A tool's result.
    pub fn tool(result: ToolResult) -> Self {
        Self::new(Role::Tool, vec![result.into()])
    }

    /// Adds a part at the end.
    pub fn with_part(mut self, part: impl Into<Part>) -> Self {
        self.parts.push(part.into());
        self
    }

    /// Names the writer.
    pub fn with_author(mut self, author: impl Into<String>) -> Self {
        self.author = Some(author.into());
        self
    }

    /// Names the model that wrote it.
    pub fn with_origin(mut self, origin: Origin) -> Self {
        self.origin = Some(origin);
        self
    }

    /// The text that a model reads: every text part or result, joined with nothing between.
    pub fn text(&self) -> Cow<'_, str> {
        join(self.parts.iter().filter_map(|part| match part {
            Part::Text(text) => Some(text.text.as_str()),
            Part::ToolResult(result) => Some(result.content.as_str()),
            _ => None,
        }))
    }

    /// The text as its writer gave it, to show and to search: nothing injected, nothing cut.
    pub fn own_text(&self) -> Cow<'_, str> {
        join(self.parts.iter().filter_map(|part| match part {
            Part::Text(text) if !text.injected => Some(text.text.as_str()),
            Part::ToolResult(result) => Some(result.uncut.as_deref().unwrap_or(&result.content)),
            _ => None,
        }))
    }

    /// The model's readable reasoning.
    pub fn reasoning(&self) -> Cow<'_, str> {
        join(self.parts.iter().filter_map(|part| match part {
            Part::Reasoning(reasoning) => Some(reasoning.text.as_str()),
            _ => None,
        }))
    }

    /// The calls that the model asks for.
    pub fn tool_calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.parts.iter().filter_map(|part| match part {
            Part::ToolCall(call) => Some(call),
            _ => None,
        })
    }

    /// The result, if this is a tool's message.
    pub fn tool_result(&self) -> Option<&ToolResult> {
        self.parts.iter().find_map(|part| match part {
            Part::ToolResult(result) => Some(result),
            _ => None,
        })
    }
}

fn join<'a>(mut texts: impl Iterator<Item = &'a str>) -> Cow<'a, str> {
    let first = Cow::Borrowed(texts.next().unwrap_or_default());
    texts.fold(first, |joined, text| Cow::Owned(joined.into_owned() + text))
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        Self::user(text)
    }
}

impl From<String> for Message {
    fn from(text: String) -> Self {
        Self::user(text)
    }
}

impl From<&String> for Message {
    fn from(text: &String) -> Self {
        Self::user(text)
    }
}

/// A piece of a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Part {
    /// Text.
    Text(Text),
    /// A picture.
    Image(Image),
    /// The model's thinking.
    Reasoning(Reasoning),
    /// The model asks for a tool.
    ToolCall(ToolCall),
    /// What a tool answered.
    ToolResult(ToolResult),
}

macro_rules! into_part {
    ($($kind:ident),*) => {$(
        impl From<$kind> for Part {
            fn from(part: $kind) -> Self {
                Self::$kind(part)
            }
        }
    )*};
}
into_part!(Text, Image, Reasoning, ToolCall, ToolResult);

/// A run of text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Text {
    /// The text.
    pub text: String,
    /// Added by the agent, such as recalled data. Sent like any text, but not shown or searched.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub injected: bool,
    /// A value that the provider wants back with this part.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay: Option<Value>,
}

impl Text {
    /// Text that the message's writer gave.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), injected: false, replay: None }
    }

    /// Text that the agent adds to a message.
    pub fn injected(text: impl Into<String>) -> Self {
        Self { injected: true, ..Self::new(text) }
    }
}

/// A picture.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Image {
    /// Such as `image/png`.
    pub media_type: String,
    /// The file's bytes in standard base64.
    pub base64: String,
}

impl Image {
    /// A picture that is already in base64.
    pub fn from_base64(media_type: impl Into<String>, base64: impl Into<String>) -> Self {
        Self { media_type: media_type.into(), base64: base64.into() }
    }

    /// A picture from a file's bytes, or `None` unless it is PNG, JPEG, GIF or WebP.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let media_type = match bytes {
            [0x89, b'P', b'N', b'G', ..] => "image/png",
            [0xff, 0xd8, 0xff, ..] => "image/jpeg",
            [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => "image/gif",
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp",
            _ => return None,
        };
        Some(Self::from_base64(media_type, base64::engine::general_purpose::STANDARD.encode(bytes)))
    }

    /// A picture from a `data:TYPE;base64,DATA` URL.
    pub fn from_data_url(url: &str) -> Option<Self> {
        let (media_type, data) = url.strip_prefix("data:")?.split_once(";base64,")?;
        Some(Self::from_base64(media_type, data))
    }

    /// The picture as a `data:` URL.
    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}

/// The model's thinking.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reasoning {
    /// The readable text. It may be empty when only `replay` carries the reasoning.
    pub text: String,
    /// A signature or encrypted form that the provider wants back with this part.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay: Option<Value>,
}

impl Reasoning {
    /// Unsigned reasoning.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), replay: None }
    }
}

/// The model's request to run a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// Pairs the call with its result. The loop makes one up if it is empty or repeated.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// The arguments as JSON text, as the model wrote them. They may be invalid.
    pub arguments: String,
    /// A value that the provider wants back with this part.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay: Option<Value>,
}

impl ToolCall {
    /// A call.
    pub fn new(
        id: impl Into<String>,
        name: impl Into<String>,
        arguments: impl Into<String>,
    ) -> Self {
        Self { id: id.into(), name: name.into(), arguments: arguments.into(), replay: None }
    }
}

/// The answer to one [`ToolCall`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// The id of the call.
    pub call_id: String,
    /// The tool's name.
    pub name: String,
    /// What the model reads.
    pub content: String,
    /// What the tool returned, where `content` is a shortened or annotated form. Never sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uncut: Option<String>,
    /// Pictures for the model.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// Whether the call failed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
}

impl ToolResult {
    /// A successful result for `call`.
    pub fn new(call: &ToolCall, content: impl Into<String>) -> Self {
        Self {
            call_id: call.id.clone(),
            name: call.name.clone(),
            content: content.into(),
            uncut: None,
            images: Vec::new(),
            is_error: false,
        }
    }

    /// A failed result for `call`, whose content is `{"error": message}`.
    pub fn error(call: &ToolCall, message: impl Into<String>) -> Self {
        let content = serde_json::json!({ "error": message.into() }).to_string();
        Self { is_error: true, ..Self::new(call, content) }
    }
}

/// The model, and the way to it, that wrote a message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Origin {
    /// The wire format, such as `anthropic_messages`.
    pub format: String,
    /// The service's address, without credentials.
    pub endpoint: String,
    /// The model's name, as it was asked for.
    pub model: String,
}

impl Origin {
    /// An origin.
    pub fn new(
        format: impl Into<String>,
        endpoint: impl Into<String>,
        model: impl Into<String>,
    ) -> Self {
        Self { format: format.into(), endpoint: endpoint.into(), model: model.into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn injected_text_is_sent_but_is_not_the_writers_own() {
        let message = Message::user("hi").with_part(Text::injected(" [recalled]"));
        assert_eq!(message.text(), "hi [recalled]");
        assert_eq!(message.own_text(), "hi");
    }

    #[test]
    fn the_stored_form_is_stable() {
        let stored = r#"{"role":"assistant","parts":[{"type":"reasoning","text":"hm","replay":"sig"},{"type":"tool_call","id":"1","name":"f","arguments":"{}"}]}"#;
        let message: Message = serde_json::from_str(stored).unwrap();
        assert_eq!(message.reasoning(), "hm");
        assert_eq!(serde_json::to_string(&message).unwrap(), stored);
    }

    #[test]
    fn an_images_type_comes_from_its_bytes() {
        let image = Image::from_bytes(b"\x89PNG\r\n").unwrap();
        assert_eq!(image.media_type, "image/png");
        assert_eq!(Image::from_data_url(&image.data_url()), Some(image));
        assert_eq!(Image::from_bytes(b"GIF8 is a band"), None);
    }
}
