//! The reply.

use hermes_types::{ToolCall, Usage};
use serde_json::{Value, json};

use crate::http::formats::{Decoder, items, parse_checked, some_text, text};
use crate::http::reply::{MAX_CALLS, Reply, too_many_calls};
use crate::{ProviderError, ProviderErrorKind, StopReason};

#[derive(Default)]
pub(crate) struct MessagesDecoder {
    /// The blocks that have started and not stopped, by index.
    open: Vec<(Option<u64>, Open)>,
    /// Input tokens that no cache served or stored.
    uncached_tokens: u64,
    stop: Option<StopReason>,
}

enum Open {
    Thinking {
        signature: String,
    },
    /// The call's arguments are its streamed fragments. `input` is what it started with.
    Call {
        call: ToolCall,
        input: Option<String>,
    },
}

impl Decoder for MessagesDecoder {
    fn payload(&mut self, json: &str, reply: &mut Reply) -> Result<(), ProviderError> {
        let event = parse_checked(json)?;
        let index = event["index"].as_u64();
        match text(&event["type"]) {
            "message_start" => self.message(&event["message"], reply)?,
            "content_block_start" => self.start(index, &event["content_block"], reply)?,
            "content_block_delta" => self.delta(index, &event["delta"], reply),
            "content_block_stop" => {
                if let Some(at) = self.open.iter().position(|(open, _)| *open == index) {
                    close(self.open.remove(at).1, reply)?;
                }
            }
            "message_delta" => {
                self.usage(&event["usage"], reply);
                self.stop_reason(&event["delta"])?;
            }
            "message_stop" => self.finish(reply)?,
            _ if event["content"].is_array() => {
                self.message(&event, reply)?;
                self.finish(reply)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn knows(&self, event: &str) -> bool {
        event.starts_with("message_") || event.starts_with("content_block_")
    }
}

impl MessagesDecoder {
    fn message(&mut self, message: &Value, reply: &mut Reply) -> Result<(), ProviderError> {
        reply.model(message["model"].as_str());
        self.usage(&message["usage"], reply);
        for block in items(&message["content"]) {
            self.start(None, block, reply)?;
            self.close_all(reply)?;
        }
        self.stop_reason(message)
    }

    fn start(
        &mut self,
        index: Option<u64>,
        block: &Value,
        reply: &mut Reply,
    ) -> Result<(), ProviderError> {
        if self.open.len() >= MAX_CALLS {
            return Err(too_many_calls());
        }
        match text(&block["type"]) {
            "text" => reply.text(text(&block["text"])),
            "thinking" => {
                reply.reasoning(text(&block["thinking"]));
                self.open
                    .push((index, Open::Thinking { signature: text(&block["signature"]).into() }));
            }
            "redacted_thinking" => reply.seal_reasoning(json!({"redacted": block["data"]})),
            "tool_use" => {
                let call = ToolCall::new(text(&block["id"]), text(&block["name"]), "");
                let input = block["input"].as_object().filter(|input| !input.is_empty());
                let input = input.map(|_| block["input"].to_string());
                self.open.push((index, Open::Call { call, input }));
            }
            _ => {}
        }
        reply.progress();
        Ok(())
    }

    fn delta(&mut self, index: Option<u64>, delta: &Value, reply: &mut Reply) {
        let open = self.open.iter_mut().rfind(|(open, _)| *open == index).map(|(_, open)| open);
        match (text(&delta["type"]), open) {
            ("text_delta", _) => reply.text(text(&delta["text"])),
            ("thinking_delta", _) => reply.reasoning(text(&delta["thinking"])),
            ("signature_delta", Some(Open::Thinking { signature })) => {
                text(&delta["signature"]).clone_into(signature);
            }
            ("input_json_delta", Some(Open::Call { call, .. })) => {
                call.arguments.push_str(text(&delta["partial_json"]));
            }
            _ => {}
        }
        reply.progress();
    }

    /// Each count that is present replaces the one before.
    fn usage(&mut self, counts: &Value, reply: &mut Reply) {
        if !counts.is_object() {
            return;
        }
        let usage = reply.usage.get_or_insert_with(Usage::default);
        for (count, field) in [
            (&mut self.uncached_tokens, "/input_tokens"),
            (&mut usage.cache_read_tokens, "/cache_read_input_tokens"),
            (&mut usage.cache_write_tokens, "/cache_creation_input_tokens"),
            (&mut usage.output_tokens, "/output_tokens"),
            (&mut usage.reasoning_tokens, "/output_tokens_details/thinking_tokens"),
        ] {
            *count = counts.pointer(field).and_then(Value::as_u64).unwrap_or(*count);
        }
        let cached = usage.cache_read_tokens.saturating_add(usage.cache_write_tokens);
        usage.input_tokens = self.uncached_tokens.saturating_add(cached);
    }

    fn stop_reason(&mut self, holder: &Value) -> Result<(), ProviderError> {
        let Some(reason) = some_text(&holder["stop_reason"]) else { return Ok(()) };
        self.stop = Some(match reason {
            "end_turn" | "stop_sequence" | "tool_use" => StopReason::Complete,
            "max_tokens" | "model_context_window_exceeded" => StopReason::Length,
            "refusal" => StopReason::Refused,
            "schema_enforcement_failed" => {
                let message = format!("the service gave up on the reply: {reason}");
                return Err(ProviderError::new(ProviderErrorKind::Overloaded, message));
            }
            other => StopReason::Other(other.to_owned()),
        });
        Ok(())
    }

    fn close_all(&mut self, reply: &mut Reply) -> Result<(), ProviderError> {
        self.open.drain(..).try_for_each(|(_, open)| close(open, reply))
    }

    fn finish(&mut self, reply: &mut Reply) -> Result<(), ProviderError> {
        reply.ended = true;
        reply.stop = Some(self.stop.take().unwrap_or(StopReason::Complete));
        self.close_all(reply)
    }
}

fn close(open: Open, reply: &mut Reply) -> Result<(), ProviderError> {
    match open {
        Open::Thinking { signature } if signature.is_empty() => {}
        Open::Thinking { signature } => reply.seal_reasoning(json!({"signature": signature})),
        Open::Call { mut call, input } => {
            if call.arguments.is_empty() {
                call.arguments = input.unwrap_or_default();
            }
            reply.call(call)?;
        }
    }
    Ok(())
}
