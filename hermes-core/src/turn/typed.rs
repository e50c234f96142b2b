//! A final answer of a Rust type.

use hermes_providers::OutputSchema;
use hermes_types::{Message, schema_for};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Input, TurnRequest};
use crate::{AgentError, AgentErrorKind, Session, TurnEnd};

/// The form that a turn's answer must have.
pub(crate) struct Shape {
    schema: Value,
    check: fn(&str) -> Option<String>,
}

impl Shape {
    pub(super) fn instruction(&self) -> String {
        format!(
            "Give your final answer as one JSON object and nothing else. Its schema: {}",
            self.schema
        )
    }

    pub(super) fn schema(&self) -> OutputSchema {
        OutputSchema::new("answer", self.schema.clone())
    }

    /// What to tell the model, if `answer` does not have the form.
    pub(super) fn repair(&self, answer: &str) -> Option<String> {
        (self.check)(answer).map(|fault| {
            format!("[That answer does not fit the schema: {fault}. Send only the corrected JSON.]")
        })
    }
}

/// Providers want an object at the root, so any other type travels inside one.
#[derive(Deserialize, JsonSchema)]
struct Wrapped<T> {
    value: T,
}

pub(crate) async fn send<T: DeserializeOwned + JsonSchema>(
    session: &Session,
    message: Message,
) -> Result<T, AgentError> {
    let schema = schema_for::<T>();
    let is_object = schema["type"] == "object";
    let schema = if is_object { schema } else { schema_for::<Wrapped<T>>() };
    let mut request = TurnRequest::new(session, Input::Message(message));
    request.shape = Some(Shape { schema, check: |answer| parse::<T>(answer).err() });
    let outcome = request.run().await?;
    if outcome.end != TurnEnd::Complete {
        return Err(AgentError::new(
            AgentErrorKind::BadReply,
            format!("there is no typed answer, as {}", outcome.end),
        ));
    }
    parse(&outcome.text).map_err(|fault| {
        AgentError::new(
            AgentErrorKind::BadReply,
            format!("the model's answer does not fit the schema, even after a repair: {fault}"),
        )
    })
}

/// Reads a `T` from the whole answer, or from the part of it that is in a code fence or in braces.
fn parse<T: DeserializeOwned + JsonSchema>(answer: &str) -> Result<T, String> {
    let fenced =
        answer.split("```").nth(1).map(|block| block.strip_prefix("json").unwrap_or(block));
    let braced =
        answer.find('{').zip(answer.rfind('}')).and_then(|(start, end)| answer.get(start..=end));
    let read = |text: &str| serde_json::from_str::<Value>(text);
    let value = read(answer).or_else(|error| {
        fenced.into_iter().chain(braced).find_map(|text| read(text).ok()).ok_or(error)
    });
    let value = value.map_err(|error| format!("it is not JSON ({error})"))?;
    let typed = if schema_for::<T>()["type"] != "object" && value.get("value").is_some() {
        Wrapped::deserialize(value).map(|wrapped| wrapped.value)
    } else {
        T::deserialize(value)
    };
    typed.map_err(|error| error.to_string())
}
