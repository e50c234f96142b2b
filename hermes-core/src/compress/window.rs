//! How full the context is.
//!
//! Sizes are estimates, scaled by what the provider has reported for earlier requests.

use hermes_providers::ChatRequest;
use hermes_types::text::estimate_tokens;
use hermes_types::{Message, Part};
use serde::Serialize;

use crate::prompt::tool_tokens;
use crate::session::SessionContext;

/// What a picture is counted as.
const IMAGE_TOKENS: usize = 1000;
/// What the framing of a message or a call is counted as.
const FRAME_TOKENS: usize = 8;
/// The least and the most that one tool result may take.
const RESULT_TOKENS: (usize, usize) = (100, 25_000);
/// How far the provider's count is believed to exceed the estimate.
const MAX_SCALE: f64 = 4.0;

/// How full a session's context is.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ContextUse {
    /// About how many tokens the next request holds.
    pub tokens: usize,
    /// The model's context length, as far as it is known.
    pub limit: usize,
}

pub(crate) struct Window {
    prompt: usize,
    messages: usize,
    /// The provider's tokens for each estimated one.
    scale: f64,
    /// The provider's count for the last request, while the context has only grown since.
    reported: usize,
    /// A context length that was guessed from an overflow, and the assumed one that it replaces.
    guess: Option<(usize, usize)>,
}

impl Default for Window {
    fn default() -> Self {
        Self { prompt: 0, messages: 0, scale: 1.0, reported: 0, guess: None }
    }
}

impl Window {
    pub(crate) fn count_prompt(&mut self, request: &ChatRequest) {
        self.prompt = estimate_tokens(&request.system) + tool_tokens(&request.tools);
        self.reported = 0;
    }

    pub(crate) fn count_messages(&mut self, messages: &[Message]) {
        self.messages = tokens_of(messages);
        self.reported = 0;
    }

    pub(crate) fn add(&mut self, message: &Message) {
        self.messages += tokens_of([message]);
    }

    /// Takes in the provider's count for the context as it stands.
    pub(crate) fn observe(&mut self, input_tokens: u64) {
        if input_tokens > 0 {
            self.reported = usize::try_from(input_tokens).unwrap_or(usize::MAX);
            self.scale_to(input_tokens as f64);
        }
    }

    fn scale_to(&mut self, tokens: f64) {
        self.scale = (tokens / (self.prompt + self.messages).max(1) as f64).clamp(1.0, MAX_SCALE);
    }

    /// Takes in that the context as it stands was refused as too long.
    pub(crate) fn overflowed(&mut self, session: &SessionContext, named_length: Option<u32>) {
        let model = session.model();
        match named_length.filter(|&length| length > 0) {
            Some(length) => {
                model.set_context_length(length);
                self.guess = None;
                self.scale_to(f64::from(length).max(self.tokens() as f64) * 1.1);
            }
            None => {
                self.guess =
                    Some((self.tokens().min(self.length(session)) * 9 / 10, model.context_length()))
            }
        }
    }

    fn tokens(&self) -> usize {
        (((self.prompt + self.messages) as f64 * self.scale) as usize).max(self.reported)
    }

    pub(crate) fn prompt_tokens(&self) -> usize {
        self.prompt
    }

    pub(crate) fn length(&self, session: &SessionContext) -> usize {
        let assumed = session.model().context_length();
        self.guess.filter(|&(_, replaced)| replaced == assumed).map_or(assumed, |(guess, _)| guess)
    }

    pub(crate) fn context_use(&self, session: &SessionContext) -> ContextUse {
        ContextUse { tokens: self.tokens(), limit: self.length(session) }
    }

    /// The size at which compression starts.
    fn trigger(&self, session: &SessionContext) -> f64 {
        let (agent, length) = (&session.agent.0, self.length(session));
        let for_reply = agent.max_tokens.map_or(0, |tokens| (tokens as usize).min(length / 2));
        (length - for_reply) as f64 * agent.compression.threshold
    }

    pub(crate) fn is_near_limit(&self, session: &SessionContext) -> bool {
        self.tokens() as f64 > self.trigger(session)
    }

    /// How many estimated tokens the messages may take before compression starts.
    pub(crate) fn room(&self, session: &SessionContext) -> usize {
        let all = (self.trigger(session) / self.scale) as usize;
        all.saturating_sub(self.prompt).max(all / 8)
    }

    /// How many estimated tokens each of `calls` results of one step may take.
    pub(crate) fn result_tokens(&self, session: &SessionContext, calls: usize) -> usize {
        result_tokens(self.room(session), calls)
    }
}

pub(super) fn result_tokens(room: usize, calls: usize) -> usize {
    (room * 2 / 5 / calls.max(1)).clamp(RESULT_TOKENS.0, RESULT_TOKENS.1)
}

pub(super) fn tokens_of<'a>(messages: impl IntoIterator<Item = &'a Message>) -> usize {
    let part_tokens = |part: &Part| match part {
        Part::Text(text) => estimate_tokens(&text.text),
        Part::Reasoning(reasoning) => estimate_tokens(&reasoning.text),
        Part::ToolCall(call) => 2 * FRAME_TOKENS + estimate_tokens(&call.arguments),
        Part::ToolResult(result) => {
            FRAME_TOKENS + estimate_tokens(&result.content) + result.images.len() * IMAGE_TOKENS
        }
        _ => IMAGE_TOKENS,
    };
    messages
        .into_iter()
        .map(|message| FRAME_TOKENS + message.parts.iter().map(part_tokens).sum::<usize>())
        .sum()
}
