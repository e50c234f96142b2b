//! A request, fitted to one server and ready for its format to encode.

use std::borrow::Cow;

use hermes_types::Message;
use serde_json::Value;

use super::history::{self, Target, Turn, wire_name};
use super::service::Quirks;
use super::{HttpProvider, ReasoningEffort, WireFormat, schema};
use crate::{ChatRequest, OutputSchema, ProviderError, ToolChoice};

pub(crate) struct Outgoing<'a> {
    pub provider: &'a HttpProvider,
    pub quirks: Quirks,
    pub system: Cow<'a, str>,
    pub turns: Vec<Turn<'a>>,
    pub tools: Vec<Tool<'a>>,
    /// Always `Auto` without tools.
    pub choice: Choice<'a>,
    pub output: Option<&'a OutputSchema>,
    pub max_tokens: Option<u32>,
    pub temperature: Option<f64>,
    pub effort: Option<ReasoningEffort>,
    pub cache_key: Option<Cow<'a, str>>,
}

#[derive(serde::Serialize)]
pub(crate) struct Tool<'a> {
    pub name: Cow<'a, str>,
    pub description: &'a str,
    pub parameters: Cow<'a, Value>,
}

#[derive(PartialEq)]
pub(crate) enum Choice<'a> {
    Auto,
    None,
    Required,
    Tool(Cow<'a, str>),
}

impl Choice<'_> {
    pub(crate) fn is_forced(&self) -> bool {
        matches!(self, Self::Required | Self::Tool(_))
    }
}

impl<'a> Outgoing<'a> {
    pub(crate) fn new(
        provider: &'a HttpProvider,
        format: WireFormat,
        request: &'a ChatRequest,
        quirks: Quirks,
        is_own: &dyn Fn(&Message) -> bool,
    ) -> Result<Self, ProviderError> {
        let target = Target {
            is_own,
            nine_character_ids: quirks.mistral_history,
            images: !quirks.no_images,
        };
        let mut turns = history::translate(&request.messages, &target);
        if turns.is_empty() {
            return Err(ProviderError::bad_request("the request has no message with any content"));
        }
        if !matches!(format, WireFormat::AnthropicMessages | WireFormat::Responses) {
            turns = history::lift_result_images(turns);
        }
        let ignores_choice = format == WireFormat::Ollama || provider.shared.ollama.is_suspected();
        let (tools, choice) = offer(request, quirks, ignores_choice)?;
        let output = request.output_schema.as_ref();
        let system = match output.filter(|_| quirks.no_output_schema) {
            Some(output) => {
                let rule = format!("Answer with JSON that follows this schema: {}", output.schema);
                format!("{}\n\n{rule}", request.system).trim_start().to_owned().into()
            }
            None if history::is_blank(&request.system) => "".into(),
            None => request.system.as_str().into(),
        };
        let wanted = request
            .max_tokens
            .into_iter()
            .chain(provider.max_tokens)
            .min()
            .or(format.default_max_tokens(provider));
        let session =
            request.session.as_ref().filter(|_| provider.prompt_cache && quirks.cache_key);
        Ok(Self {
            provider,
            quirks,
            system,
            turns,
            tools,
            choice,
            output,
            max_tokens: wanted.map(|tokens| tokens.min(quirks.output_cap.unwrap_or(u32::MAX))),
            temperature: request
                .temperature
                .or(provider.temperature)
                .filter(|_| !quirks.no_temperature),
            effort: provider.effort.filter(|_| !quirks.no_reasoning),
            // A session's id may name a person, and may be longer than services allow.
            cache_key: session.map(|id| history::digest(id.as_str()).into()),
        })
    }

    pub(crate) fn model(&self) -> &'a str {
        &self.provider.model
    }
}

/// The tools to list and the choice to send. Where a server lacks a choice, the list does its job.
fn offer(
    request: &ChatRequest,
    quirks: Quirks,
    ignores_choice: bool,
) -> Result<(Vec<Tool<'_>>, Choice<'_>), ProviderError> {
    let cannot_force = ignores_choice || quirks.no_forced_choice;
    let all = request.tools.as_slice();
    let (offered, choice) = match &request.tool_choice {
        ToolChoice::Tool(name) => {
            let Some(tool) = all.iter().find(|tool| tool.name == *name) else {
                let message = format!("the tool choice names {name:?}, which is not offered");
                return Err(ProviderError::bad_request(message));
            };
            match (cannot_force, quirks.no_named_choice) {
                (true, _) => (std::slice::from_ref(tool), Choice::Auto),
                (false, true) => (std::slice::from_ref(tool), Choice::Required),
                (false, false) => (all, Choice::Tool(wire_name(name))),
            }
        }
        ToolChoice::Required if all.is_empty() => {
            return Err(ProviderError::bad_request("a tool call is required, but none is offered"));
        }
        ToolChoice::Required if !cannot_force => (all, Choice::Required),
        ToolChoice::None if ignores_choice || all.is_empty() => (&[][..], Choice::Auto),
        ToolChoice::None => (all, Choice::None),
        ToolChoice::Auto | ToolChoice::Required => (all, Choice::Auto),
    };
    let tools = offered.iter().map(|tool| Tool {
        name: wire_name(&tool.name),
        description: &tool.description,
        parameters: schema::portable(&tool.parameters),
    });
    Ok((tools.collect(), choice))
}
