//! Ollama's own `/api/chat`.

use std::borrow::Cow;

use hermes_types::{ToolCall, Usage};
use serde::Serialize;
use serde_json::Value;

use super::{
    Decoder, FunctionTool, arguments_text, function_tools, items, parse_checked, text, tokens,
};
use crate::http::history::{self, Arguments, Block, Piece, Turn};
use crate::http::outgoing::Outgoing;
use crate::http::reply::Reply;
use crate::http::{ReasoningEffort, schema};
use crate::{ProviderError, StopReason};

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    messages: Vec<Message<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<FunctionTool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    format: Option<Cow<'a, Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    think: Option<Value>,
    options: Options,
    /// Left on, these two drop the start of a prompt: before the reply, and during it.
    truncate: bool,
    shift: bool,
    stream: bool,
}

#[derive(Serialize)]
struct Options {
    #[serde(skip_serializing_if = "Option::is_none")]
    num_ctx: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    num_predict: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
}

#[derive(Default, Serialize)]
struct Message<'a> {
    role: &'static str,
    content: Cow<'a, str>,
    #[serde(skip_serializing_if = "str::is_empty")]
    thinking: Cow<'a, str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    images: Vec<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call<'a>>,
    #[serde(skip_serializing_if = "str::is_empty")]
    tool_name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    tool_call_id: &'a str,
}

#[derive(Serialize)]
struct Call<'a> {
    id: &'a str,
    function: Function<'a>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: Arguments<'a>,
}

pub(super) fn body<'a>(request: &'a Outgoing<'a>) -> impl Serialize + 'a {
    let mut messages = Vec::with_capacity(request.turns.len() * 2 + 1);
    if !request.system.is_empty() {
        messages.push(message("system", Cow::Borrowed(&request.system)));
    }
    for turn in &request.turns {
        match turn {
            Turn::User(pieces) => messages.push(user(pieces)),
            Turn::Model(blocks) => {
                messages.push(assistant(blocks));
                messages.extend(history::calls(blocks).map(|call| Message {
                    tool_name: &call.name,
                    tool_call_id: &call.id,
                    ..message("tool", Cow::Borrowed(&call.result))
                }));
            }
        }
    }
    Body {
        model: request.model(),
        messages,
        tools: function_tools(request),
        format: request.output.map(|output| schema::portable(&output.schema)),
        think: request.effort.map(|effort| match effort {
            ReasoningEffort::None => false.into(),
            ReasoningEffort::Minimal | ReasoningEffort::Low => "low".into(),
            ReasoningEffort::Medium => "medium".into(),
            ReasoningEffort::High | ReasoningEffort::XHigh | ReasoningEffort::Max => "high".into(),
        }),
        options: Options {
            num_ctx: request.provider.ollama_context(),
            num_predict: request.max_tokens,
            temperature: request.temperature,
        },
        truncate: false,
        shift: false,
        stream: true,
    }
}

fn message<'a>(role: &'static str, content: Cow<'a, str>) -> Message<'a> {
    Message { role, content, ..Message::default() }
}

fn user<'a>(pieces: &'a [Piece<'a>]) -> Message<'a> {
    let images = pieces.iter().filter_map(|piece| match piece {
        Piece::Image(image) => Some(image.base64.as_str()),
        Piece::Text(_) => None,
    });
    Message { images: images.collect(), ..message("user", history::user_text(pieces)) }
}

fn assistant<'a>(blocks: &'a [Block<'a>]) -> Message<'a> {
    let calls = history::calls(blocks).map(|call| Call {
        id: &call.id,
        function: Function { name: &call.name, arguments: call.arguments },
    });
    Message {
        thinking: history::model_reasoning(blocks),
        tool_calls: calls.collect(),
        ..message("assistant", history::model_text(blocks))
    }
}

pub(super) struct OllamaDecoder;

impl Decoder for OllamaDecoder {
    fn payload(&mut self, json: &str, reply: &mut Reply) -> Result<(), ProviderError> {
        let line = parse_checked(json)?;
        let message = &line["message"];
        reply.model(line["model"].as_str());
        reply.reasoning(text(&message["thinking"]));
        reply.text(text(&message["content"]));
        for call in items(&message["tool_calls"]) {
            let function = &call["function"];
            let arguments = arguments_text(&function["arguments"]);
            reply.call(ToolCall::new(text(&call["id"]), text(&function["name"]), arguments))?;
        }
        if line["done"] == true {
            reply.ended = true;
            reply.usage =
                Some(Usage::new(tokens(&line["prompt_eval_count"]), tokens(&line["eval_count"])));
            reply.stop = Some(match text(&line["done_reason"]) {
                "stop" | "" => StopReason::Complete,
                "length" => StopReason::Length,
                other => StopReason::Other(other.to_owned()),
            });
        }
        Ok(())
    }
}
