//! The five wire formats. Each is an encoder and a decoder, and neither does any I/O.

mod anthropic;
mod chat;
mod gemini;
mod ollama;
mod responses;

use std::fmt;
use std::str::FromStr;

use hermes_types::{Image, Usage};
use reqwest::Url;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use super::HttpProvider;
use super::endpoint::Endpoint;
use super::exchange::unencodable;
use super::outgoing::{Outgoing, Tool};
use super::reply::Reply;
use crate::ProviderError;

/// Stands in for the signature of a call that Gemini did not make.
const FOREIGN_CALL_SIGNATURE: &str = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=";

/// The shape of a service's requests and replies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WireFormat {
    /// OpenAI Chat Completions, which most services and local servers speak.
    ChatCompletions,
    /// OpenAI Responses.
    Responses,
    /// Anthropic Messages.
    AnthropicMessages,
    /// Gemini `generateContent`.
    Gemini,
    /// Ollama's own `/api/chat`.
    Ollama,
}

impl WireFormat {
    /// The name in a config file and in an [`Origin`](hermes_types::Origin). [`FromStr`] reads it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::ChatCompletions => "chat_completions",
            Self::Responses => "codex_responses",
            Self::AnthropicMessages => "anthropic_messages",
            Self::Gemini => "gemini",
            Self::Ollama => "ollama",
        }
    }

    pub(super) fn chat_url(self, endpoint: &Endpoint, model: &str) -> Url {
        let route = match self {
            Self::ChatCompletions => "chat/completions",
            Self::Responses => "responses",
            Self::AnthropicMessages => "messages",
            Self::Ollama => "chat",
            Self::Gemini => "models",
        };
        let mut url = endpoint.route(self, route);
        if self == Self::Gemini {
            if let Ok(mut path) = url.path_segments_mut() {
                path.push(&format!(
                    "{}:streamGenerateContent",
                    model.trim_start_matches("models/")
                ));
            }
            url.query_pairs_mut().append_pair("alt", "sse");
        }
        url
    }

    pub(super) fn key_header(self, key: &str) -> &'static str {
        match self {
            // An OAuth token goes as a bearer token.
            Self::AnthropicMessages if !key.starts_with("sk-ant-oat") => "x-api-key",
            Self::Gemini => "x-goog-api-key",
            _ => "authorization",
        }
    }

    /// The output limit to send when none is set. Only Anthropic's format demands one.
    pub(super) fn default_max_tokens(self, provider: &HttpProvider) -> Option<u32> {
        let tokens = if provider.model.contains("claude") { 32_000 } else { 8192 };
        (self == Self::AnthropicMessages).then_some(tokens)
    }

    pub(super) fn encode(self, request: &Outgoing<'_>) -> Result<Vec<u8>, ProviderError> {
        let mut body = Vec::with_capacity(16 << 10);
        match self {
            Self::ChatCompletions => serde_json::to_writer(&mut body, &chat::body(request)),
            Self::Responses => serde_json::to_writer(&mut body, &responses::body(request)),
            Self::AnthropicMessages => serde_json::to_writer(&mut body, &anthropic::body(request)),
            Self::Gemini => serde_json::to_writer(&mut body, &gemini::body(request)),
            Self::Ollama => serde_json::to_writer(&mut body, &ollama::body(request)),
        }
        .map_err(unencodable)?;
        Ok(body)
    }

    pub(super) fn decoder(self) -> Box<dyn Decoder> {
        match self {
            Self::ChatCompletions => Box::<chat::ChatDecoder>::default(),
            Self::Responses => Box::<responses::ResponsesDecoder>::default(),
            Self::AnthropicMessages => Box::<anthropic::MessagesDecoder>::default(),
            Self::Gemini => Box::new(gemini::GeminiDecoder),
            Self::Ollama => Box::new(ollama::OllamaDecoder),
        }
    }
}

impl FromStr for WireFormat {
    type Err = ProviderError;

    fn from_str(name: &str) -> Result<Self, ProviderError> {
        match name.trim().to_ascii_lowercase().replace('-', "_").as_str() {
            "chat_completions" | "openai_chat" => Ok(Self::ChatCompletions),
            "codex_responses" | "responses" => Ok(Self::Responses),
            "anthropic_messages" | "anthropic" => Ok(Self::AnthropicMessages),
            "gemini" => Ok(Self::Gemini),
            "ollama" => Ok(Self::Ollama),
            _ => Err(ProviderError::bad_request(format!(
                "unknown API format {name:?}; use chat_completions, anthropic_messages, \
                 codex_responses, gemini or ollama"
            ))),
        }
    }
}

impl fmt::Display for WireFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// Reads one format's payloads: the events of a stream, or a whole reply in one.
pub(super) trait Decoder: Send {
    fn payload(&mut self, json: &str, reply: &mut Reply) -> Result<(), ProviderError>;

    /// Whether events with this name belong to the format. Others are skipped unread.
    fn knows(&self, _event: &str) -> bool {
        false
    }

    /// No more payloads will come. The reply is whole if it has a stop reason after this.
    fn end(&mut self, _reply: &mut Reply) -> Result<(), ProviderError> {
        Ok(())
    }
}

/// A tool as Chat Completions and Ollama list it.
#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct FunctionTool<'a> {
    function: &'a Tool<'a>,
}

fn function_tools<'a>(request: &'a Outgoing<'_>) -> Vec<FunctionTool<'a>> {
    request.tools.iter().map(|function| FunctionTool { function }).collect()
}

/// Asks Claude to cache everything up to here.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "type", rename = "ephemeral")]
struct CacheMark {}

/// A picture as a `data:` URL, written without a copy.
struct DataUrl<'a>(&'a Image);

impl Serialize for DataUrl<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("data:{};base64,{}", self.0.media_type, self.0.base64))
    }
}

fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, ProviderError> {
    serde_json::from_str(json).map_err(|error| {
        ProviderError::transport(format!("the reply holds an event that cannot be read: {error}"))
    })
}

/// A payload, unless it reports an error.
fn parse_checked(json: &str) -> Result<Value, ProviderError> {
    let payload: Value = parse(json)?;
    if payload["error"].is_null() && payload["type"] != "error" {
        Ok(payload)
    } else {
        Err(super::failure::from_json(None, &payload))
    }
}

/// A string's text. Any other value has none.
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A string's text, unless it is empty.
fn some_text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

/// An array's items. Any other value has none.
pub(super) fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn tokens(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

/// Arguments as JSON text, whether they came as text or as an object.
fn arguments_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Usage in OpenAI's two formats, which differ only in their words for input and output.
fn openai_usage(usage: &Value, [input, input_details, output, output_details]: [&str; 4]) -> Usage {
    let mut counted = Usage::new(tokens(&usage[input]), tokens(&usage[output]));
    let cached = usage[input_details]["cached_tokens"].as_u64();
    counted.cache_read_tokens = cached.unwrap_or_else(|| tokens(&usage["prompt_cache_hit_tokens"]));
    counted.cache_write_tokens = tokens(&usage[input_details]["cache_write_tokens"]);
    counted.reasoning_tokens = tokens(&usage[output_details]["reasoning_tokens"]);
    counted.cost_usd = usage["cost"].as_f64();
    // xAI leaves reasoning out of the output count, which shows in the total.
    if counted.total_tokens().checked_add(counted.reasoning_tokens)
        == usage["total_tokens"].as_u64()
    {
        counted.output_tokens = counted.output_tokens.saturating_add(counted.reasoning_tokens);
    }
    counted
}
