//! The reply. This is the hot path of most users, so chunks are read into structs.

use std::borrow::Cow;

use hermes_types::ToolCall;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use super::think_tags::ThinkTags;
use crate::http::failure;
use crate::http::formats::{Decoder, arguments_text, items, openai_usage, parse, some_text, text};
use crate::http::reply::{MAX_CALLS, Reply, is_cut_short, too_many_calls};
use crate::{ProviderError, ProviderErrorKind, StopReason};

const USAGE_FIELDS: [&str; 4] =
    ["prompt_tokens", "prompt_tokens_details", "completion_tokens", "completion_tokens_details"];

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    model: Option<Name<'a>>,
    choices: Option<Vec<Choice>>,
    usage: Option<Value>,
    x_groq: Option<Value>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Deserialize)]
struct Choice {
    index: Option<u64>,
    delta: Option<Delta>,
    message: Option<Delta>,
    finish_reason: Option<String>,
    error: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Delta {
    content: Value,
    refusal: Value,
    reasoning_content: Value,
    reasoning: Value,
    reasoning_details: Value,
    extra_content: Value,
    tool_calls: Value,
}

#[derive(Default)]
pub(crate) struct ChatDecoder {
    tags: ThinkTags,
    /// Each call with the index that it streams at.
    calls: Vec<(Option<u64>, ToolCall)>,
    /// OpenRouter's `reasoning_details`, with their fragments joined.
    details: Vec<Map<String, Value>>,
    /// What the assistant message must carry when it is sent back.
    replay: Map<String, Value>,
    refused: bool,
}

impl Decoder for ChatDecoder {
    fn payload(&mut self, json: &str, reply: &mut Reply) -> Result<(), ProviderError> {
        let chunk: Chunk<'_> = parse(json)?;
        if chunk.error.is_some() {
            return Err(failure::from_json(None, &parse(json)?));
        }
        reply.model(chunk.model.as_ref().map(|name| &*name.0));
        let usage = chunk.usage.as_ref().or_else(|| chunk.x_groq.as_ref()?.get("usage"));
        if let Some(usage) = usage.filter(|usage| usage.is_object()) {
            reply.usage = Some(openai_usage(usage, USAGE_FIELDS));
        }
        let mut choices = chunk.choices.into_iter().flatten();
        let Some(choice) = choices.find(|choice| choice.index.unwrap_or(0) == 0) else {
            return Ok(());
        };
        if let Some(error) = &choice.error {
            return Err(failure::from_json(None, error));
        }
        let is_whole = choice.delta.is_none() && choice.message.is_some();
        if let Some(delta) = choice.delta.or(choice.message) {
            self.delta(delta, is_whole, reply)?;
        }
        reply.stop = match choice.finish_reason.as_deref().unwrap_or_default() {
            "" if !is_whole => return Ok(()),
            "" | "stop" | "tool_calls" | "function_call" | "eos" => Some(StopReason::Complete),
            "length" | "model_length" => Some(StopReason::Length),
            "content_filter" => Some(StopReason::Refused),
            reason @ ("error" | "abort" | "insufficient_system_resource") => {
                let message = format!("the service gave up on the reply: {reason}");
                return Err(ProviderError::new(ProviderErrorKind::Overloaded, message));
            }
            other => Some(StopReason::Other(other.to_owned())),
        };
        Ok(())
    }

    fn knows(&self, event: &str) -> bool {
        event.ends_with("chunk")
    }

    fn end(&mut self, reply: &mut Reply) -> Result<(), ProviderError> {
        self.tags.flush(reply);
        // Some servers send the end marker and no finish reason.
        if reply.ended && (reply.has_content || !self.calls.is_empty()) {
            reply.stop.get_or_insert(StopReason::Complete);
        }
        if reply.stop.is_none() {
            return Ok(());
        }
        if self.refused {
            reply.stop = Some(StopReason::Refused);
        }
        if !self.details.is_empty() {
            self.replay
                .insert("reasoning_details".into(), std::mem::take(&mut self.details).into());
        }
        if self.calls.is_empty() {
            self.replay.shift_remove("reasoning_content");
        }
        if !self.replay.is_empty() {
            reply.seal_reasoning(std::mem::take(&mut self.replay).into());
        }
        self.calls.drain(..).try_for_each(|(_, call)| reply.call(call))
    }
}

impl ChatDecoder {
    fn delta(
        &mut self,
        delta: Delta,
        is_whole: bool,
        reply: &mut Reply,
    ) -> Result<(), ProviderError> {
        // Servers send the same reasoning in more than one field.
        if let Some(thought) = some_text(&delta.reasoning_content) {
            self.replay.entry("reasoning_content").or_insert(true.into());
            reply.reasoning(thought);
        } else if let Some(thought) = some_text(&delta.reasoning) {
            reply.reasoning(thought);
        } else {
            for detail in items(&delta.reasoning_details) {
                reply.reasoning(some_text(&detail["text"]).unwrap_or(text(&detail["summary"])));
            }
        }
        items(&delta.reasoning_details)
            .filter_map(Value::as_object)
            .for_each(|detail| self.detail(detail));
        if is_signed(&delta.extra_content) {
            self.replay.insert("extra_content".into(), delta.extra_content);
        }
        match delta.content {
            Value::String(content) => self.tags.push(content, reply),
            parts => {
                for part in items(&parts) {
                    items(&part["thinking"])
                        .for_each(|thought| reply.reasoning(text(&thought["text"])));
                    reply.text(text(&part["text"]));
                }
            }
        }
        if let Some(refusal) = some_text(&delta.refusal) {
            self.refused = true;
            reply.text(refusal);
        }
        for fragment in items(&delta.tool_calls) {
            self.fragment(fragment, is_whole)?;
            reply.progress();
        }
        Ok(())
    }

    fn detail(&mut self, fragment: &Map<String, Value>) {
        let continues = |last: &&mut Map<String, Value>| {
            ["type", "index"].iter().all(|&key| last.get(key) == fragment.get(key))
                && !fragment.contains_key("data")
        };
        if self.details.last_mut().filter(continues).is_none() {
            self.details.push(Map::new());
        }
        let Some(detail) = self.details.last_mut() else { return };
        for (key, value) in fragment {
            match (key.as_str(), detail.get_mut(key)) {
                ("text" | "summary", Some(Value::String(so_far))) => so_far.push_str(text(value)),
                ("signature", _) if some_text(value).is_none() => {}
                _ if value.is_null() => {}
                _ => drop(detail.insert(key.clone(), value.clone())),
            }
        }
    }

    /// Servers reuse or omit indexes, repeat names, and give every fragment a fresh id. Only a
    /// fragment with a name can start a call at an index that is in use.
    fn fragment(&mut self, fragment: &Value, is_whole: bool) -> Result<(), ProviderError> {
        let (index, id) = (fragment["index"].as_u64(), text(&fragment["id"]));
        let name = text(&fragment["function"]["name"]);
        let arguments = arguments_text(&fragment["function"]["arguments"]);
        let at_index = |(at, _): &(Option<u64>, ToolCall)| index.is_none() || *at == index;
        let same_id = self
            .calls
            .iter()
            .rposition(|entry| at_index(entry) && !id.is_empty() && entry.1.id == id);
        let current = same_id.or_else(|| self.calls.iter().rposition(at_index)).filter(|&at| {
            let call = &self.calls[at].1;
            if is_whole || name.is_empty() || call.name.is_empty() {
                return !is_whole;
            }
            let has_other_id = !id.is_empty() && !call.id.is_empty() && call.id != id;
            let goes_on =
                || name == call.name && !arguments.is_empty() && is_cut_short(&call.arguments);
            let starts_over = arguments.starts_with('{') || name != call.name;
            !((has_other_id && !goes_on()) || (starts_over && is_whole_object(&call.arguments)))
        });
        if current.is_none() && self.calls.len() >= MAX_CALLS {
            return Err(too_many_calls());
        }
        let at = current.unwrap_or_else(|| {
            self.calls.push((index, ToolCall::new("", "", "")));
            self.calls.len() - 1
        });
        let call = &mut self.calls[at].1;
        if call.id.is_empty() {
            call.id.push_str(id);
        }
        if name.starts_with(&call.name) {
            name.clone_into(&mut call.name);
        } else {
            call.name.push_str(name);
        }
        // Some servers open a call with `{}` and then stream its real arguments.
        if call.arguments == "{}" && arguments.starts_with('{') {
            call.arguments.clear();
        }
        call.arguments.push_str(&arguments);
        if is_signed(&fragment["extra_content"]) {
            call.replay = Some(json!({"extra_content": fragment["extra_content"]}));
        }
        Ok(())
    }
}

fn is_whole_object(arguments: &str) -> bool {
    arguments.trim_end().ends_with('}') && serde_json::from_str::<IgnoredAny>(arguments).is_ok()
}

fn is_signed(extra_content: &Value) -> bool {
    some_text(&extra_content["google"]["thought_signature"]).is_some()
}
