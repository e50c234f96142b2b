//! Messages as OpenAI's clients send them, read into a turn.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hermes_core::Message;
use hermes_core::types::text::preview;
use hermes_core::types::{Image, Part, Role, Text};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::api::Result;
use crate::api::error::ApiError;
use crate::api::run::{Place, Plan};

/// Text, or a list of texts and pictures.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string, or a list of parts that each have a `type`")]
pub(in crate::api) enum Content {
    Text(String),
    Parts(Vec<ContentPart>),
}

#[derive(Deserialize, JsonSchema)]
pub(in crate::api) struct ContentPart {
    /// `text`, `input_text`, `output_text`, `image_url` or `input_image`.
    r#type: String,
    text: Option<String>,
    image_url: Option<ImageUrl>,
    #[serde(flatten)]
    _other: Map<String, Value>,
}

/// A `data:` URL. Any other is passed to the agent as text, and is not fetched.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum ImageUrl {
    Plain(String),
    Wrapped { url: String },
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Speaker {
    System,
    Developer,
    User,
    Assistant,
    Tool,
    Function,
}

/// One entry of a conversation. Tool calls, their results and reasoning are left out.
#[derive(Deserialize, JsonSchema)]
pub(in crate::api) struct InputMessage {
    /// Required, unless `type` says that this is not a message.
    role: Option<Speaker>,
    r#type: Option<String>,
    content: Option<Content>,
    #[serde(flatten)]
    _other: Map<String, Value>,
}

/// What the user says, or a conversation that ends with that.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string, or a list of messages with `role` and `content`")]
pub(in crate::api) enum Input {
    Text(String),
    Messages(Vec<InputMessage>),
}

impl ContentPart {
    fn read(self, field: &str) -> Result<Option<Part>> {
        let refuse = |problem: &str| Err(ApiError::field(field, problem));
        match (self.r#type.as_str(), self.text, self.image_url) {
            ("text" | "input_text" | "output_text", Some(text), _) => {
                Ok(Some(Text::new(text).into()))
            }
            ("text" | "input_text" | "output_text", None, _) => refuse("a text part needs `text`"),
            (
                "image_url" | "input_image",
                _,
                Some(ImageUrl::Plain(url) | ImageUrl::Wrapped { url }),
            ) => {
                if url.starts_with("https://") || url.starts_with("http://") {
                    return Ok(Some(Text::new(format!("[Image: {url}]")).into()));
                }
                let bytes =
                    Image::from_data_url(&url).and_then(|sent| STANDARD.decode(sent.base64).ok());
                match bytes.as_deref().and_then(Image::from_bytes) {
                    Some(image) => Ok(Some(image.into())),
                    None => refuse(
                        "an image must be a web address, or PNG, JPEG, GIF or WebP in a base64 `data:` URL",
                    ),
                }
            }
            ("image_url" | "input_image", _, None) => refuse("an image part needs `image_url`"),
            ("refusal", ..) => Ok(None),
            (other, ..) => {
                refuse(&format!("only text and images are read, not {:?}", preview(other, 40)))
            }
        }
    }
}

impl Content {
    fn parts(self, field: &str) -> Result<Vec<Part>> {
        match self {
            Self::Text(text) => Ok(vec![Text::new(text).into()]),
            Self::Parts(parts) => {
                parts.into_iter().filter_map(|part| part.read(field).transpose()).collect()
            }
        }
    }

    /// The user's side of a turn.
    pub(in crate::api) fn into_turn(self, field: &str) -> Result<Message> {
        join(Role::User, self.parts(field)?, "\n")
            .ok_or_else(|| ApiError::field(field, "it is empty"))
    }
}

/// A message of `parts`, with `gap` between each two texts. `None` if there is nothing in it.
fn join(role: Role, parts: Vec<Part>, gap: &str) -> Option<Message> {
    let mut joined: Vec<Part> = Vec::new();
    for part in parts {
        match (joined.last_mut(), part) {
            (_, Part::Text(text)) if text.text.trim().is_empty() => {}
            (_, Part::Image(_)) if role != Role::User => {}
            (Some(Part::Text(last)), Part::Text(text)) => last.text.extend([gap, &text.text]),
            (_, part) => joined.push(part),
        }
    }
    (!joined.is_empty()).then(|| Message::new(role, joined))
}

/// A conversation that is being read. Its speakers take turns, as strict providers require.
#[derive(Default)]
pub(super) struct Conversation {
    instructions: Vec<String>,
    turns: Vec<(Role, Vec<Part>)>,
    /// Whether the last entry was a user's message with something in it.
    is_asking: bool,
}

impl Conversation {
    pub(super) fn read(&mut self, field: &str, messages: Vec<InputMessage>) -> Result<()> {
        for (index, entry) in messages.into_iter().enumerate() {
            let role = match (entry.role, entry.r#type.as_deref()) {
                (None, None | Some("message")) => {
                    return Err(ApiError::field(
                        &format!("{field}[{index}].role"),
                        "this field is required",
                    ));
                }
                (None | Some(Speaker::Tool | Speaker::Function), _) => {
                    self.is_asking = false;
                    continue;
                }
                (Some(Speaker::User), _) => Some(Role::User),
                (Some(Speaker::Assistant), _) => Some(Role::Assistant),
                (Some(Speaker::System | Speaker::Developer), _) => None,
            };
            let parts =
                entry.content.map(|content| content.parts(&format!("{field}[{index}].content")));
            let message =
                join(role.unwrap_or(Role::Assistant), parts.transpose()?.unwrap_or_default(), "\n");
            match (role, message) {
                (None, message) => {
                    self.instructions.extend(message.map(|said| said.text().into_owned()))
                }
                (Some(_), None) => self.is_asking = false,
                (Some(_), Some(message)) => self.add(message),
            }
        }
        Ok(())
    }

    fn add(&mut self, message: Message) {
        self.is_asking = message.role == Role::User;
        match self.turns.last_mut() {
            Some((role, parts)) if *role == message.role => parts.extend(message.parts),
            _ => self.turns.push((message.role, message.parts)),
        }
    }

    pub(super) fn plan(self, field: &str) -> Result<Plan> {
        let turns = self.turns.into_iter().filter_map(|(role, parts)| join(role, parts, "\n\n"));
        let mut history: Vec<_> = turns.collect();
        let message = history.pop().filter(|_| self.is_asking).ok_or_else(|| {
            ApiError::field(field, "it must end with a message from the user that is not empty")
        })?;
        let instructions = Some(self.instructions.join("\n\n")).filter(|text| !text.is_empty());
        Ok(Plan { place: Place::New, history, instructions, message })
    }
}

impl Input {
    pub(in crate::api) fn plan(
        self,
        earlier: Vec<InputMessage>,
        instructions: Option<String>,
    ) -> Result<Plan> {
        let mut conversation = Conversation::default();
        conversation.instructions.extend(instructions);
        conversation.read("conversation_history", earlier)?;
        conversation.is_asking = false;
        match self {
            Self::Text(text) => conversation.add(Content::Text(text).into_turn("input")?),
            Self::Messages(messages) => conversation.read("input", messages)?,
        }
        conversation.plan("input")
    }
}

/// The form that the answer should have. The model is asked for it, but not held to it.
#[derive(Deserialize, JsonSchema)]
pub(super) struct AnswerFormat {
    r#type: FormatKind,
    /// The schema, in a response.
    schema: Option<Map<String, Value>>,
    /// What holds the `schema`, in a chat completion.
    json_schema: Option<Map<String, Value>>,
}

#[derive(PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum FormatKind {
    Text,
    JsonObject,
    JsonSchema,
}

impl AnswerFormat {
    pub(super) fn ask_for(self, message: &mut Message) {
        if self.r#type == FormatKind::Text {
            return;
        }
        let nested = self.json_schema.and_then(|mut fields| fields.remove("schema"));
        let schema = self.schema.map(Value::Object).or(nested);
        let schema = schema.map(|schema| format!(" Its schema: {schema}")).unwrap_or_default();
        let note = format!(
            "\n\n[Give your final answer as one JSON object, with no code fence and nothing else.{schema}]"
        );
        message.parts.push(Text::injected(note).into());
    }
}

/// A client's own tools are never called, so a request that insists on one cannot be met.
pub(super) fn refuse_forced_tool(choice: Option<&Value>) -> Result<()> {
    match choice {
        Some(choice) if choice != "auto" && choice != "none" => Err(ApiError::field(
            "tool_choice",
            "the agent runs its own tools and never calls a client's; use `auto`",
        )),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..Default::default()
        })]

        #[test]
        fn speakers_take_turns_and_no_word_is_lost(
            entries in prop::collection::vec(("user|assistant|system|tool", "| |[a-z界]{1,3}"), 0..8),
        ) {
            let sent: Vec<_> = entries.iter().map(|(role, text)| json!({"role": role, "content": text})).collect();
            let plan = serde_json::from_value::<Input>(sent.into()).unwrap().plan(Vec::new(), None);
            let last = entries.iter().rfind(|(role, _)| role != "system");
            prop_assert_eq!(plan.is_ok(), last.is_some_and(|(role, text)| role == "user" && !text.trim().is_empty()));
            if let Ok(mut plan) = plan {
                plan.history.push(plan.message);
                prop_assert!(plan.history.windows(2).all(|pair| pair[0].role != pair[1].role));
                let kept: String = plan.history.iter().map(|message| message.text().replace('\n', "")).collect();
                let said = entries.iter().filter(|(role, _)| role == "user" || role == "assistant");
                prop_assert_eq!(kept, said.map(|(_, text)| text.trim()).collect::<String>());
            }
        }
    }
}
