//! A provider that says what a test tells it to.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use futures::stream::{self, StreamExt};
use hermes_types::{ToolCall, Usage};
use serde_json::Value;

use crate::{
    ChatEvent, ChatRequest, ChatStream, ModelInfo, Provider, ProviderError, ProviderErrorKind,
    StopReason,
};

/// One reply of a [`ScriptedProvider`].
#[derive(Debug)]
pub struct ScriptedReply {
    events: Vec<ChatEvent>,
    end: End,
}

#[derive(Debug)]
enum End {
    Finish(StopReason),
    Error(ProviderError),
    Stall,
}

impl ScriptedReply {
    /// A reply of these events, and then a normal finish.
    pub fn events(events: impl IntoIterator<Item = ChatEvent>) -> Self {
        Self { events: events.into_iter().collect(), end: End::Finish(StopReason::Complete) }
    }

    /// A reply of text, streamed a word at a time.
    pub fn text(text: impl AsRef<str>) -> Self {
        Self::events(text.as_ref().split_inclusive(' ').map(|word| ChatEvent::Text(word.into())))
    }

    /// A reply of one tool call.
    pub fn call(name: &str, arguments: Value) -> Self {
        Self::events([]).and_call(name, arguments)
    }

    /// A failure in place of a reply.
    pub fn error(error: ProviderError) -> Self {
        Self::events([]).then_error(error)
    }

    /// Adds a tool call.
    pub fn and_call(mut self, name: &str, arguments: Value) -> Self {
        self.events.push(ChatEvent::ToolCall(ToolCall::new("", name, arguments.to_string())));
        self
    }

    /// Reports usage.
    pub fn with_usage(mut self, usage: Usage) -> Self {
        self.events.push(ChatEvent::Usage(usage));
        self
    }

    /// Finishes for another reason than [`StopReason::Complete`].
    pub fn then_stop(self, reason: StopReason) -> Self {
        Self { end: End::Finish(reason), ..self }
    }

    /// Fails in place of finishing.
    pub fn then_error(self, error: ProviderError) -> Self {
        Self { end: End::Error(error), ..self }
    }

    /// Never finishes.
    pub fn then_stall(self) -> Self {
        Self { end: End::Stall, ..self }
    }
}

impl From<&str> for ScriptedReply {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}

impl From<String> for ScriptedReply {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}

type Script = dyn FnMut(&ChatRequest) -> ScriptedReply + Send;

struct State {
    script: Box<Script>,
    requests: Vec<ChatRequest>,
}

/// A provider that follows a script and keeps the requests it got. Clones share both.
#[derive(Clone)]
pub struct ScriptedProvider {
    state: Arc<Mutex<State>>,
    model: ModelInfo,
}

impl ScriptedProvider {
    /// Gives these replies in order, and then errors.
    pub fn new(replies: impl IntoIterator<Item = impl Into<ScriptedReply>>) -> Self {
        let mut replies: VecDeque<_> = replies.into_iter().map(Into::into).collect();
        Self::from_fn(move |_| {
            replies.pop_front().unwrap_or_else(|| {
                ScriptedReply::error(ProviderError::new(
                    ProviderErrorKind::BadRequest,
                    "the script has no more replies",
                ))
            })
        })
    }

    /// Works out each reply from its request.
    pub fn from_fn(script: impl FnMut(&ChatRequest) -> ScriptedReply + Send + 'static) -> Self {
        let state = State { script: Box::new(script), requests: Vec::new() };
        Self { state: Arc::new(Mutex::new(state)), model: ModelInfo::new("scripted") }
    }

    /// Sets what the provider says about its model.
    pub fn with_model(mut self, model: ModelInfo) -> Self {
        self.model = model;
        self
    }

    /// The requests so far.
    pub fn requests(&self) -> Vec<ChatRequest> {
        self.state().requests.clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Provider for ScriptedProvider {
    async fn stream(&self, request: &ChatRequest) -> Result<ChatStream, ProviderError> {
        let mut state = self.state();
        state.requests.push(request.clone());
        let ScriptedReply { mut events, end } = (state.script)(request);
        for (index, event) in events.iter_mut().enumerate() {
            if let ChatEvent::ToolCall(call) = event
                && call.id.is_empty()
            {
                call.id = format!("call_{}_{index}", state.requests.len());
            }
        }
        let end = match end {
            End::Error(error) if events.is_empty() => return Err(error),
            End::Error(error) => stream::iter([Err(error)]).boxed(),
            End::Finish(reason) => stream::iter([Ok(ChatEvent::Finish(reason))]).boxed(),
            End::Stall => stream::pending().boxed(),
        };
        Ok(ChatStream::new(stream::iter(events).map(Ok).chain(end)))
    }

    fn model(&self) -> ModelInfo {
        self.model.clone()
    }
}

impl fmt::Debug for ScriptedProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScriptedProvider").field("model", &self.model).finish_non_exhaustive()
    }
}
