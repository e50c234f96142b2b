//! What comes back from a model, as events and as a whole.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures::stream::{self, BoxStream, Stream, StreamExt};
use hermes_types::{Message, Origin, Part, Reasoning, Role, Text, ToolCall, Usage};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ProviderError;

/// One step of a streamed reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ChatEvent {
    /// Names the model that is answering. Needed only for `replay` values to find their way back.
    Origin(Origin),
    /// The exact model that is answering, as the service names it.
    ServedBy(String),
    /// The model is at work on something that cannot be shown yet, such as a long tool call.
    Progress,
    /// More visible text.
    Text(String),
    /// More reasoning. An empty string starts a part that has only a `replay` value.
    Reasoning(String),
    /// Sets the `replay` value of the last text or reasoning part, and ends that part.
    Replay(Value),
    /// A whole tool call.
    ToolCall(ToolCall),
    /// The usage so far. It replaces any earlier one.
    Usage(Usage),
    /// The reply failed and starts over: discard what came before.
    Restart,
    /// The reply is whole. A stream that ends without this has broken off.
    Finish(StopReason),
}

/// Why a model stopped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StopReason {
    /// It was done. The reply may hold tool calls.
    Complete,
    /// It reached a token limit. The last tool call may be cut short, and must not run.
    Length,
    /// It declined, or a filter stopped it. Its tool calls must not run.
    Refused,
    /// Another reason, in the service's words.
    Other(String),
}

/// A reply as a [`Stream`] of events.
pub struct ChatStream(BoxStream<'static, Result<ChatEvent, ProviderError>>);

impl ChatStream {
    /// Wraps a stream. It ends after [`ChatEvent::Finish`] or after an error.
    pub fn new(
        events: impl Stream<Item = Result<ChatEvent, ProviderError>> + Send + 'static,
    ) -> Self {
        Self(events.boxed())
    }

    /// A reply whose events are all known already.
    pub fn from_events(events: impl IntoIterator<Item = ChatEvent>) -> Self {
        Self::new(stream::iter(events.into_iter().map(Ok).collect::<Vec<_>>()))
    }
}

impl Stream for ChatStream {
    type Item = Result<ChatEvent, ProviderError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.as_mut().poll_next(cx)
    }
}

impl fmt::Debug for ChatStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChatStream").finish_non_exhaustive()
    }
}

/// A whole reply.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ChatResponse {
    /// What the model said.
    pub message: Message,
    /// Why it stopped.
    pub stop: StopReason,
    /// What the call used. All zero if the service did not say.
    pub usage: Usage,
    /// The exact model that answered, if the service named it.
    pub served_by: Option<String>,
}

impl ChatResponse {
    /// A reply that used nothing, for a test of what reads replies.
    pub fn new(message: Message, stop: StopReason) -> Self {
        Self { message, stop, usage: Usage::default(), served_by: None }
    }
}

/// Puts a [`ChatResponse`] together from its events.
#[derive(Debug)]
pub struct ResponseCollector {
    message: Message,
    stop: Option<StopReason>,
    served_by: Option<String>,
    usage: Usage,
}

impl Default for ResponseCollector {
    fn default() -> Self {
        Self {
            message: Message::new(Role::Assistant, Vec::new()),
            stop: None,
            served_by: None,
            usage: Usage::default(),
        }
    }
}

impl ResponseCollector {
    /// Takes in the next event.
    pub fn push(&mut self, event: ChatEvent) {
        match (event, self.message.parts.last_mut()) {
            (ChatEvent::Text(more), Some(Part::Text(Text { text, replay: None, .. })))
            | (
                ChatEvent::Reasoning(more),
                Some(Part::Reasoning(Reasoning { text, replay: None, .. })),
            ) => {
                text.push_str(&more);
            }
            (ChatEvent::Text(text), _) => self.message.parts.push(Text::new(text).into()),
            (ChatEvent::Reasoning(text), _) => self.message.parts.push(Reasoning::new(text).into()),
            (
                ChatEvent::Replay(value),
                Some(Part::Text(Text { replay, .. }) | Part::Reasoning(Reasoning { replay, .. })),
            ) => *replay = Some(value),
            (ChatEvent::Replay(_) | ChatEvent::Progress, _) => {}
            (ChatEvent::ServedBy(model), _) => self.served_by = Some(model),
            (ChatEvent::ToolCall(call), _) => self.message.parts.push(call.into()),
            (ChatEvent::Origin(origin), _) => self.message.origin = Some(origin),
            (ChatEvent::Usage(usage), _) => self.usage = usage,
            (ChatEvent::Restart, _) => *self = Self::default(),
            (ChatEvent::Finish(stop), _) => self.stop = Some(stop),
        }
    }

    /// The message so far.
    pub fn message(&self) -> &Message {
        &self.message
    }

    /// The usage so far.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// Takes the whole reply. If it never finished, that is an error and the collector keeps
    /// its part.
    pub fn finish(&mut self) -> Result<ChatResponse, ProviderError> {
        let stop = self.stop.take().ok_or_else(ProviderError::broke_off)?;
        let Self { message, usage, served_by, .. } = std::mem::take(self);
        Ok(ChatResponse { message, stop, usage, served_by })
    }
}
