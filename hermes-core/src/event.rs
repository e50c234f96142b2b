//! What a turn reports while it runs, and at its end.

use std::sync::Arc;
use std::time::Duration;

use hermes_types::{Notice, SessionId, ToolCall, ToolResult, Usage};
use serde::Serialize;

use crate::Limit;

/// One thing that happened in a turn. In JSON it is `{"type": ..., "data": ...}`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", content = "data", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// More of the model's text.
    Text(String),
    /// More of the model's reasoning.
    Reasoning(String),
    /// Discard the text and reasoning since the last [`Event::Replied`]: that reply starts over.
    Restart,
    /// A model call ended.
    #[non_exhaustive]
    Replied {
        /// What the call used.
        #[serde(flatten)]
        usage: Usage,
    },
    /// A tool call begins. Each is followed by one [`Event::ToolFinished`], unless the turn fails.
    #[non_exhaustive]
    ToolStarted {
        /// The call.
        #[serde(flatten)]
        call: ToolCall,
    },
    /// A tool call ended, and its result is stored.
    #[non_exhaustive]
    ToolFinished {
        /// The result.
        result: ToolResult,
        /// How long the tool ran. In JSON it is `seconds`.
        #[serde(rename = "seconds", serialize_with = "as_seconds")]
        elapsed: Duration,
    },
    /// Something for the user to see.
    Notice(Notice),
    /// The context was shortened.
    #[non_exhaustive]
    Compressed {
        /// Its estimated tokens before.
        before: usize,
        /// Its estimated tokens now.
        after: usize,
    },
    /// An event of a sub-agent.
    #[non_exhaustive]
    Subagent {
        /// The sub-agent's session.
        session: SessionId,
        /// The event.
        event: Box<Event>,
    },
    /// The turn is over. This is its last event.
    Done(Outcome),
}

impl Event {
    /// An [`Event::Replied`], for a test of a front end.
    pub fn replied(usage: Usage) -> Self {
        Self::Replied { usage }
    }

    /// An [`Event::ToolStarted`], for a test of a front end.
    pub fn tool_started(call: ToolCall) -> Self {
        Self::ToolStarted { call }
    }

    /// An [`Event::ToolFinished`], for a test of a front end.
    pub fn tool_finished(result: ToolResult, elapsed: Duration) -> Self {
        Self::ToolFinished { result, elapsed }
    }

    /// An [`Event::Compressed`], for a test of a front end.
    pub fn compressed(before: usize, after: usize) -> Self {
        Self::Compressed { before, after }
    }

    /// An [`Event::Subagent`], for a test of a front end.
    pub fn subagent(session: impl Into<SessionId>, event: Self) -> Self {
        Self::Subagent { session: session.into(), event: Box::new(event) }
    }

    /// Whether a consumer that has fallen behind can do without it.
    pub(crate) fn is_progress(&self) -> bool {
        match self {
            Self::Notice(Notice::Progress { .. }) => true,
            Self::Subagent { event, .. } => event.is_progress(),
            _ => false,
        }
    }
}

/// The result of a turn.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The final answer. If the turn did not complete: its closing summary, or the text so far.
    pub text: String,
    /// Why the turn ended.
    pub end: TurnEnd,
    /// What the turn used, sub-agents and compression included.
    pub usage: Usage,
    /// How many model calls it made, sub-agents and compression included.
    pub model_calls: u32,
    /// The notices of the turn, other than progress.
    pub notices: Vec<Notice>,
}

impl Outcome {
    /// An outcome that used nothing and has no notices, for a test of a front end.
    pub fn new(text: impl Into<String>, end: TurnEnd) -> Self {
        Self {
            text: text.into(),
            end,
            usage: Usage::default(),
            model_calls: 0,
            notices: Vec::new(),
        }
    }
}

/// Why a turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TurnEnd {
    /// The model gave its answer.
    Complete,
    /// The budget ran out.
    Budget(Limit),
    /// It was cancelled.
    Cancelled,
    /// The model kept making a call that failed.
    Repeating,
    /// The answer kept hitting the model's output limit.
    Length,
    /// The model declined, or a filter stopped it.
    Refused,
}

impl std::fmt::Display for TurnEnd {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Complete => f.write_str("the turn is complete"),
            Self::Budget(limit) => write!(f, "the turn's budget of {limit} ran out"),
            Self::Cancelled => f.write_str("the turn was cancelled"),
            Self::Repeating => f.write_str("the same tool call kept failing"),
            Self::Length => f.write_str("the answer was cut off at the model's output limit"),
            Self::Refused => f.write_str("the model declined to answer"),
        }
    }
}

/// Where a turn's events go. By default, nowhere.
#[derive(Clone, Default)]
pub(crate) struct Events(Option<Arc<dyn Fn(Event) + Send + Sync>>);

impl Events {
    pub(crate) fn to(sink: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(sink)))
    }

    /// Builds the event only if someone listens.
    pub(crate) fn emit(&self, event: impl FnOnce() -> Event) {
        if let Some(sink) = &self.0 {
            sink(event());
        }
    }
}

fn as_seconds<S: serde::Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(time.as_secs_f64())
}
