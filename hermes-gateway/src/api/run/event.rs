//! What a run reports.

use axum::response::sse;
use hermes_core::types::Usage;
use hermes_core::types::text::preview;
use hermes_core::{Event, Notice};
use hermes_screen::mask_secrets;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::reply::EventData;

/// How much of a tool's arguments or result an event carries. The transcript has all.
const SHOWN_CHARS: usize = 16_000;

/// One thing that happened in a run. New kinds may be added.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(in crate::api) struct RunEvent {
    #[serde(flatten)]
    pub(in crate::api) kind: Kind,
    pub(in crate::api) run_id: String,
    pub(in crate::api) session_id: String,
    /// Counts a run's events from 1.
    pub(in crate::api) seq: u32,
    pub(in crate::api) timestamp: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "event")]
pub(in crate::api) enum Kind {
    #[serde(rename = "run.started")]
    Started { input: String },
    /// More of the model's text.
    #[serde(rename = "message.delta")]
    Text { delta: String },
    /// Discard the text since the last tool call: the model's reply starts over.
    #[serde(rename = "message.restart")]
    Restart,
    #[serde(rename = "reasoning.delta")]
    Reasoning { delta: String },
    #[serde(rename = "tool.started")]
    ToolStarted { call_id: String, tool: String, preview: String, arguments: String },
    /// More output of a running tool, or a sub-agent's step.
    #[serde(rename = "tool.progress")]
    ToolProgress { delta: String },
    #[serde(rename = "tool.completed")]
    ToolCompleted { call_id: String, tool: String, duration: f64, error: bool, output: String },
    /// Something to show: `kind` is `diff`, `remembered`, `learnt`, `warning` or `compressed`.
    #[serde(rename = "notice")]
    Notice { kind: String, text: String },
    /// The run waits for `POST /v1/runs/{id}/approval`.
    #[serde(rename = "approval.request")]
    ApprovalRequest {
        request_id: String,
        command: String,
        description: String,
        choices: Vec<String>,
    },
    /// The wait is over. With no answer in time, the choice is null and the action is refused.
    #[serde(rename = "approval.responded")]
    ApprovalResponded { request_id: String, choice: Option<String> },
    /// The run waits for `POST /v1/runs/{id}/answer`.
    #[serde(rename = "question.request")]
    QuestionRequest { request_id: String, question: String, choices: Vec<String> },
    #[serde(rename = "question.responded")]
    QuestionResponded { request_id: String, answer: Option<String> },
    /// The last event of a run that gave its answer.
    #[serde(rename = "run.completed")]
    Completed(Ending),
    /// The last event of a run that failed or was cut short.
    #[serde(rename = "run.failed")]
    Failed(Ending),
    /// The last event of a run that was cancelled.
    #[serde(rename = "run.cancelled")]
    Cancelled(Ending),
    /// Only in a session's stream, where it takes the place of `message.delta`.
    #[serde(rename = "assistant.delta")]
    SessionText { delta: String },
    /// Only in a session's stream: the whole answer, just before `run.completed`.
    #[serde(rename = "assistant.completed")]
    SessionAnswer { content: String },
    /// Only in a session's stream, which it ends.
    #[serde(rename = "done")]
    SessionDone,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub(in crate::api) struct Ending {
    /// The answer, or as much of it as there is.
    pub(in crate::api) output: Option<String>,
    pub(in crate::api) usage: Option<RunUsage>,
    /// Why there is no whole answer.
    pub(in crate::api) error: Option<String>,
    /// An error's code, or `incomplete` if a limit ended the run, or `interrupted` if its server died.
    pub(in crate::api) code: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub(in crate::api) struct RunUsage {
    input_tokens: u64,
    output_tokens: u64,
    total_tokens: u64,
    /// Null if the model's price is unknown.
    cost_usd: Option<f64>,
}

impl From<Usage> for RunUsage {
    fn from(usage: Usage) -> Self {
        let Usage { input_tokens, output_tokens, cost_usd, .. } = usage;
        Self { input_tokens, output_tokens, total_tokens: usage.total_tokens(), cost_usd }
    }
}

/// The events have no names, so that a browser's `onmessage` gets them all.
impl EventData for RunEvent {
    fn head(&self, _: &Value) -> sse::Event {
        sse::Event::default().id(self.seq.to_string())
    }
}

impl Kind {
    pub(super) fn is_last(&self) -> bool {
        matches!(self, Self::Completed(_) | Self::Failed(_) | Self::Cancelled(_))
    }

    /// What a client is told of an event of the loop, if anything.
    pub(super) fn of(event: Event) -> Option<Self> {
        let notice = |kind: &str, text| Self::Notice { kind: kind.into(), text };
        Some(match event {
            Event::Text(delta) => Self::Text { delta },
            Event::Reasoning(delta) => Self::Reasoning { delta },
            Event::Restart => Self::Restart,
            Event::ToolStarted { call, .. } => {
                let arguments = shown(&call.arguments);
                let preview = gist(&arguments);
                Self::ToolStarted { call_id: call.id, tool: call.name, preview, arguments }
            }
            Event::ToolFinished { result, elapsed, .. } => Self::ToolCompleted {
                output: shown(&result.content),
                call_id: result.call_id,
                tool: result.name,
                duration: elapsed.as_secs_f64(),
                error: result.is_error,
            },
            Event::Notice(Notice::Progress { text: delta, .. }) => Self::ToolProgress { delta },
            Event::Notice(Notice::Diff { text, .. }) => notice("diff", text),
            Event::Notice(Notice::Remembered(text)) => notice("remembered", text),
            Event::Notice(Notice::Learnt(text)) => notice("learnt", text),
            Event::Notice(Notice::Warning(text)) => notice("warning", text),
            Event::Compressed { before, after, .. } => {
                notice("compressed", format!("The context went from {before} to {after} tokens"))
            }
            Event::Subagent { event, .. } => match Self::of(*event)? {
                Self::ToolStarted { tool, preview, .. } => {
                    Self::ToolProgress { delta: format!("{tool} {preview}\n") }
                }
                kind @ (Self::Notice { .. } | Self::ToolProgress { .. }) => kind,
                _ => return None,
            },
            _ => return None,
        })
    }
}

fn shown(text: &str) -> String {
    preview(&mask_secrets(text), SHOWN_CHARS).into()
}

/// The first text among a call's arguments, such as a command or a path.
fn gist(arguments: &str) -> String {
    let fields: serde_json::Map<_, _> = serde_json::from_str(arguments).unwrap_or_default();
    preview(fields.values().find_map(Value::as_str).unwrap_or_default(), 120).into()
}
