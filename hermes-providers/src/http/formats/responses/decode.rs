//! The reply.

use hermes_types::ToolCall;
use serde_json::{Map, Value, json};

use crate::http::failure;
use crate::http::formats::{
    Decoder, arguments_text, items, openai_usage, parse_checked, some_text, text,
};
use crate::http::reply::{MAX_CALLS, Reply, too_many_calls};
use crate::{ProviderError, ProviderErrorKind, StopReason};

const USAGE_FIELDS: [&str; 4] =
    ["input_tokens", "input_tokens_details", "output_tokens", "output_tokens_details"];

#[derive(Default)]
pub(crate) struct ResponsesDecoder {
    /// Whether deltas have delivered the open message's text, and the open reasoning item's.
    streamed_text: bool,
    streamed_reasoning: bool,
    /// Calls that were started and have had no `done` event, with their item ids.
    open_calls: Vec<(String, ToolCall)>,
    /// The ids of the calls that have been passed on.
    done_calls: Vec<String>,
    saw_item_done: bool,
    refused: bool,
}

impl Decoder for ResponsesDecoder {
    fn payload(&mut self, json: &str, reply: &mut Reply) -> Result<(), ProviderError> {
        let event = parse_checked(json)?;
        reply.model(event["response"]["model"].as_str().or(event["model"].as_str()));
        let delta = text(&event["delta"]);
        match text(&event["type"]).strip_prefix("response.").unwrap_or_default() {
            kind @ ("output_text.delta" | "refusal.delta") => {
                self.refused |= kind == "refusal.delta";
                self.streamed_text |= !delta.is_empty();
                reply.text(delta);
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" => {
                self.streamed_reasoning |= !delta.is_empty();
                reply.reasoning(delta);
            }
            "output_item.added" => {
                let item = &event["item"];
                if item["type"] == "function_call" {
                    if self.open_calls.len() >= MAX_CALLS {
                        return Err(too_many_calls());
                    }
                    let key = some_text(&item["id"]).unwrap_or(text(&item["call_id"]));
                    self.open_calls.push((key.to_owned(), call(item)));
                }
                reply.progress();
            }
            "function_call_arguments.delta" => {
                let open = self.open_calls.iter_mut().rfind(|(key, _)| event["item_id"] == **key);
                open.into_iter().for_each(|(_, call)| call.arguments.push_str(delta));
                reply.progress();
            }
            "output_item.done" => {
                self.saw_item_done = true;
                self.item(&event["item"], reply)?;
            }
            "completed" | "incomplete" | "failed" | "done" => {
                self.response(&event["response"], reply)?
            }
            _ if event["output"].is_array() => self.response(&event, reply)?,
            _ => {}
        }
        Ok(())
    }

    fn knows(&self, event: &str) -> bool {
        event.starts_with("response.")
    }
}

impl ResponsesDecoder {
    fn item(&mut self, item: &Value, reply: &mut Reply) -> Result<(), ProviderError> {
        let kept = |fields: &[&str]| -> Map<String, Value> {
            let present =
                fields.iter().filter(|&&field| !item[field].is_null() && item[field] != "");
            present.map(|&field| (field.to_owned(), item[field].clone())).collect()
        };
        match text(&item["type"]) {
            "message" => {
                let was_streamed = std::mem::take(&mut self.streamed_text);
                let mut has_text = was_streamed;
                for part in items(&item["content"]) {
                    self.refused |= part["type"] == "refusal";
                    let said = some_text(&part["text"]).or(some_text(&part["refusal"]));
                    if let Some(said) = said.filter(|_| !was_streamed) {
                        has_text = true;
                        reply.text(said);
                    }
                }
                if has_text {
                    reply.seal_text(kept(&["id", "phase"]).into());
                }
            }
            "reasoning" => {
                if !std::mem::take(&mut self.streamed_reasoning) {
                    let parts = items(&item["summary"]).chain(items(&item["content"]));
                    parts.for_each(|part| reply.reasoning(text(&part["text"])));
                }
                let mut replay = kept(&["type", "id", "summary", "content", "encrypted_content"]);
                replay.retain(|field, value| field != "content" || items(value).next().is_some());
                replay.entry("summary").or_insert(json!([]));
                reply.seal_reasoning(replay.into());
            }
            "function_call" => {
                let mut call = call(item);
                let open = self.open_calls.iter().position(|(_, open)| open.id == call.id);
                if let Some((_, open)) = open.map(|at| self.open_calls.remove(at))
                    && call.arguments.is_empty()
                {
                    call.arguments = open.arguments;
                }
                self.done_calls.push(call.id.clone());
                reply.call(call)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn response(&mut self, response: &Value, reply: &mut Reply) -> Result<(), ProviderError> {
        if !response["error"].is_null() {
            return Err(failure::from_json(None, response));
        }
        // The items of `done` events are the ones to keep. This list only makes up for missing ones.
        for item in items(&response["output"]) {
            let is_missed_call = item["type"] == "function_call"
                && !self.done_calls.iter().any(|id| id == text(&item["call_id"]));
            if !self.saw_item_done || is_missed_call {
                self.item(item, reply)?;
            }
        }
        self.open_calls.drain(..).try_for_each(|(_, call)| reply.call(call))?;
        if response["usage"].is_object() {
            reply.usage = Some(openai_usage(&response["usage"], USAGE_FIELDS));
        }
        reply.ended = true;
        reply.stop = Some(
            match (text(&response["status"]), text(&response["incomplete_details"]["reason"])) {
                (status @ ("failed" | "cancelled"), _) => {
                    let message = format!("the service gave up on the reply: {status}");
                    return Err(ProviderError::new(ProviderErrorKind::Overloaded, message));
                }
                (_, "content_filter") => StopReason::Refused,
                _ if self.refused => StopReason::Refused,
                ("incomplete", _) => StopReason::Length,
                // Local servers call a reply completed though the limit cut it.
                _ if reply.is_at_limit() => StopReason::Length,
                _ => StopReason::Complete,
            },
        );
        Ok(())
    }
}

fn call(item: &Value) -> ToolCall {
    let arguments = arguments_text(&item["arguments"]);
    let mut call = ToolCall::new(text(&item["call_id"]), text(&item["name"]), arguments);
    call.replay = some_text(&item["id"]).map(|id| json!({"id": id}));
    call
}
