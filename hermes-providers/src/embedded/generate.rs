//! One reply, from the prompt to the last token.

use std::sync::Arc;

use futures::channel::mpsc::UnboundedSender;
use hermes_types::{ToolCall, ToolSpec, Usage};
use llguidance::Matcher;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::cache::Caches;
use super::engine::Engine;
use super::sampler::Sampler;
use super::text::TextRun;
use super::{failed, grammar};
use crate::{ChatEvent, ChatRequest, ProviderError, ProviderErrorKind, StopReason, ToolChoice};

/// The prompt is read in pieces of this many tokens, between which the work can be abandoned.
/// From 64 on, candle hands the sums of a 1,024-wide model to a second, spinning thread pool.
const PIECE: usize = 60;
/// Stops a small model that repeats itself, unless the request has its own limit.
const DEFAULT_MAX_TOKENS: u32 = 2048;
/// No real text has this many bytes a token, so a longer prompt is refused before it is tokenised.
const MAX_BYTES_PER_TOKEN: usize = 64;

/// A request that has been checked and tokenised.
pub(super) struct Job {
    engine: Arc<Engine>,
    prompt: Vec<u32>,
    max_tokens: usize,
    sampler: Sampler,
    /// The grammar of a call, if the model may make one.
    calls: Option<Matcher>,
    /// The grammar of the reply, until it has begun.
    output: Option<Matcher>,
    must_call: bool,
    one_call_only: bool,
    state: State,
}

enum State {
    Text(TextRun),
    Thought(TextRun),
    Json(Matcher, TextRun),
    Call(Matcher, Vec<u8>),
    Done,
}

impl Job {
    pub(super) fn new(
        engine: Arc<Engine>,
        request: &ChatRequest,
        context_length: u32,
    ) -> Result<Self, ProviderError> {
        let vocabulary = &engine.vocabulary;
        let prompt = prompt(&engine, request, context_length)?;
        let room = context_length as usize - prompt.len();
        let must_call = matches!(request.tool_choice, ToolChoice::Required | ToolChoice::Tool(_));
        let tools = callable(request);
        if must_call && tools.is_empty() {
            return Err(ProviderError::bad_request(
                "the tool choice asks for a tool that is not offered",
            ));
        }
        if !tools.is_empty() && vocabulary.call_start.is_none() {
            let message = "this model cannot call tools: it has no <tool_call> token";
            return Err(ProviderError::new(ProviderErrorKind::Unsupported, message));
        }
        let calls = (!tools.is_empty()).then(|| grammar::for_calls(vocabulary, &tools));
        let output = request.output_schema.as_ref();
        Ok(Self {
            prompt,
            max_tokens: room.min(request.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS) as usize),
            sampler: Sampler::new(request.temperature, &engine.generation),
            calls: calls.transpose()?,
            output: output
                .map(|output| grammar::for_json(vocabulary, &output.schema))
                .transpose()?,
            must_call,
            one_call_only: matches!(request.tool_choice, ToolChoice::Tool(_)),
            state: State::Text(TextRun::default()),
            engine,
        })
    }

    /// Sends the reply to `events`, and stops as soon as nobody listens.
    pub(super) fn run(
        mut self,
        caches: &mut Caches,
        events: &UnboundedSender<ChatEvent>,
    ) -> Result<(), ProviderError> {
        let send = |event| drop(events.unbounded_send(event));
        let engine = self.engine.clone();
        let cache = caches.for_prompt(&self.prompt);
        let mut usage = Usage::new(self.prompt.len() as u64, 0);
        usage.cache_read_tokens = cache.tokens.len() as u64;

        let mut unread = self.prompt.split_off(cache.tokens.len());
        while !matches!(self.state, State::Done) && usage.output_tokens < self.max_tokens as u64 {
            if events.is_closed() {
                return Ok(());
            }
            let piece: Vec<u32> = unread.drain(..unread.len().min(PIECE)).collect();
            let state = engine.decoder.read(&piece, cache).map_err(failed)?;
            let mut event = None;
            if unread.is_empty() {
                let token = self.choose(engine.decoder.logits(&state).map_err(failed)?)?;
                unread.push(token);
                usage.output_tokens += 1;
                event = self.advance(token)?;
            }
            // A step with nothing to show still sends something, or it would pass for a stall.
            send(event.unwrap_or(ChatEvent::Usage(usage)));
        }
        send(ChatEvent::Usage(usage.with_cost_usd(0.0)));
        let is_whole = matches!(self.state, State::Done);
        send(ChatEvent::Finish(if is_whole { StopReason::Complete } else { StopReason::Length }));
        Ok(())
    }

    /// The next token, from among those that the state allows.
    fn choose(&mut self, mut logits: Vec<f32>) -> Result<u32, ProviderError> {
        let call_start = self.engine.vocabulary.call_start;
        if let Some(token) = call_start {
            if std::mem::take(&mut self.must_call) {
                return Ok(token);
            }
            if let Some(logit) = logits.get_mut(token as usize).filter(|_| self.calls.is_none()) {
                *logit = f32::NEG_INFINITY;
            }
        }
        let stuck = || failed("no token can come next");
        let token = self.sampler.pick(&logits).ok_or_else(stuck)?;
        if let Some(output) = self.output.take()
            && Some(token) != call_start
        {
            self.state = State::Json(output, TextRun::default());
        }
        let (State::Json(matcher, _) | State::Call(matcher, _)) = &mut self.state else {
            return Ok(token);
        };
        // The model's own choice nearly always fits, and checking it is far cheaper than a mask.
        let is_text = !self.engine.vocabulary.bytes(token).is_empty();
        if is_text && matcher.validate_tokens(&[token]).map_err(failed)? == 1 {
            return Ok(token);
        }
        let allowed = matcher.compute_mask().map_err(failed)?;
        for (token, logit) in (0..).zip(&mut logits) {
            if !allowed.is_allowed(token) {
                *logit = f32::NEG_INFINITY;
            }
        }
        self.sampler.pick(&logits).ok_or_else(stuck)
    }

    /// Moves the state past `token`, and gives what the caller is to see of it.
    fn advance(&mut self, token: u32) -> Result<Option<ChatEvent>, ProviderError> {
        let vocabulary = &self.engine.vocabulary;
        let bytes = vocabulary.bytes(token);
        let is = |marker: Option<u32>| marker == Some(token);
        let text = || State::Text(TextRun::default());
        let (event, next) = match &mut self.state {
            State::Json(matcher, run) => {
                matcher.consume_token(token).map_err(failed)?;
                let is_whole = matcher.is_accepting().map_err(failed)?;
                (run.push(bytes).map(ChatEvent::Text), is_whole.then_some(State::Done))
            }
            State::Call(matcher, json) => {
                matcher.consume_token(token).map_err(failed)?;
                json.extend_from_slice(bytes);
                if !matcher.is_accepting().map_err(failed)? {
                    return Ok(None);
                }
                (Some(call(json)?), Some(if self.one_call_only { State::Done } else { text() }))
            }
            _ if vocabulary.ends.contains(&token) => (None, Some(State::Done)),
            _ if is(vocabulary.call_start) => {
                (None, self.calls.as_ref().map(|calls| State::Call(calls.deep_clone(), Vec::new())))
            }
            _ if is(vocabulary.thought_start) => (None, Some(State::Thought(TextRun::default()))),
            _ if is(vocabulary.thought_end) || is(vocabulary.call_end) => (None, Some(text())),
            State::Text(run) => (run.push(bytes).map(ChatEvent::Text), None),
            State::Thought(run) => (run.push(bytes).map(ChatEvent::Reasoning), None),
            State::Done => (None, None),
        };
        if let Some(next) = next {
            self.state = next;
        }
        Ok(event)
    }
}

/// The tokens of the prompt: at least one, and few enough to leave room for a reply.
fn prompt(engine: &Engine, request: &ChatRequest, limit: u32) -> Result<Vec<u32>, ProviderError> {
    let too_long = |size: String| {
        let message = format!("the prompt has {size}, too many for a context of {limit} tokens");
        ProviderError::new(ProviderErrorKind::ContextTooLong, message).with_context_length(limit)
    };
    let bytes = request.messages.iter().map(|message| message.text().len()).sum::<usize>()
        + request.system.len();
    if bytes / MAX_BYTES_PER_TOKEN > limit as usize {
        return Err(too_long(format!("{bytes} bytes")));
    }
    if request.messages.is_empty() {
        return Err(ProviderError::bad_request("the request has no messages"));
    }
    let text = engine.template.render(request, |text| engine.vocabulary.as_plain(text)).map_err(
        |error| ProviderError::bad_request(format!("the model's chat template failed: {error}")),
    )?;
    match engine.vocabulary.encode(&text).map_err(failed)? {
        tokens if tokens.is_empty() => {
            Err(ProviderError::bad_request("the model's chat template gave no text"))
        }
        tokens if tokens.len() >= limit as usize => {
            Err(too_long(format!("{} tokens", tokens.len())))
        }
        tokens => Ok(tokens),
    }
}

fn callable(request: &ChatRequest) -> Vec<&ToolSpec> {
    let is_callable = |tool: &&ToolSpec| match &request.tool_choice {
        ToolChoice::None => false,
        ToolChoice::Tool(name) => tool.name == *name,
        ToolChoice::Auto | ToolChoice::Required => true,
    };
    request.tools.iter().filter(is_callable).collect()
}

fn call(json: &[u8]) -> Result<ChatEvent, ProviderError> {
    #[derive(Deserialize)]
    struct Call {
        name: String,
        arguments: Box<RawValue>,
    }
    let Call { name, arguments } = serde_json::from_slice(json).map_err(failed)?;
    let id: String = std::iter::repeat_with(fastrand::alphanumeric).take(9).collect();
    Ok(ChatEvent::ToolCall(ToolCall::new(id, name, arguments.get())))
}
