//! Learning: noticing a turn that taught something, and reviewing it in the background.

mod review;
mod transcript;
mod triggers;

use std::sync::Arc;

use async_trait::async_trait;
use hermes_types::{Tool, ToolContext, ToolError, ToolPolicy, UserId, tool_fn};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

pub(super) use review::Relayed;

use super::skills::{self, MANAGE};
use crate::layer::{Layer, TurnReport};
use crate::session::SessionContext;
use crate::turn::TurnContext;
use crate::{Agent, AgentBuilder, AgentError};

const FLAG: &str = "flag_lesson";
const MEMORY: &str = "memory";

/// When the agent reviews a turn for something to keep, and what a review may use.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Learning {
    /// A turn with this many tool calls is reviewed. The default is 5.
    pub min_tool_calls: usize,
    /// The most model calls that one review takes. The default is 6.
    pub max_model_calls: u32,
}

impl Default for Learning {
    fn default() -> Self {
        Self { min_tool_calls: 5, max_model_calls: 6 }
    }
}

impl Learning {
    /// Sets [`min_tool_calls`](Self::min_tool_calls).
    pub fn with_min_tool_calls(self, min_tool_calls: usize) -> Self {
        Self { min_tool_calls, ..self }
    }

    /// Sets [`max_model_calls`](Self::max_model_calls).
    pub fn with_max_model_calls(self, max_model_calls: u32) -> Self {
        Self { max_model_calls, ..self }
    }
}

impl AgentBuilder {
    /// Lets the agent learn from its work. After a turn with many tool calls, a recovery from an
    /// error, a correction or a non-obvious workflow, a review in the background may save a note
    /// or write a skill. Any other turn costs no model call.
    ///
    /// What is saved is reported as a [`Notice`](crate::Notice), and [`Agent::settle`] waits for it.
    pub fn learning(self, learning: Learning) -> Self {
        self.with_layer(learning)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Lesson {
    Correction,
    Workflow,
}

#[derive(Deserialize, JsonSchema)]
struct Flag {
    kind: Lesson,
}

async fn flag(flag: Flag, context: ToolContext) -> Result<Value, ToolError> {
    let session = &TurnContext::of(&context)?.session;
    if let Some(skills) = skills::skills_of(session).filter(|_| flag.kind == Lesson::Correction) {
        for name in skills::last_used(session) {
            if let Err(error) = skills.record_correction(&name, &session.id).await {
                tracing::warn!(%error, skill = name, "a correction was not recorded");
            }
        }
    }
    Ok(json!({"success": true, "message": "Noted. Carry on with the task."}))
}

/// Whether reviews may write skills. A guest's may, since what they write is only proposed.
fn may_write_skills(agent: &Agent) -> bool {
    let policy = ToolPolicy::default().with_toolset("skills");
    agent.skills().is_some() && agent.0.tool_rules.allow(MANAGE, &policy, &UserId::owner())
}

#[async_trait]
impl Layer for Learning {
    fn check(&self, _: &Agent) -> Result<(), AgentError> {
        let usable = self.min_tool_calls > 0 && self.max_model_calls > 1;
        let fault =
            "learning needs `min_tool_calls` of at least 1 and `max_model_calls` of at least 2";
        usable.then_some(()).ok_or_else(|| AgentError::invalid(fault))
    }

    async fn tools(&self, session: &Arc<SessionContext>) -> Vec<Arc<dyn Tool>> {
        if session.is_subagent() {
            return Vec::new();
        }
        let toolset = if may_write_skills(&session.agent) { "skills" } else { MEMORY };
        let description = "Call when the user corrects you, in any language, or when you found a \
            non-obvious workflow. The turn is then reviewed for lessons.";
        let policy = ToolPolicy::default().with_toolset(toolset).with_read_only();
        vec![Arc::new(tool_fn(FLAG, description, flag).with_policy(policy))]
    }

    async fn after_turn(&self, turn: &Arc<TurnContext>, report: &TurnReport<'_>) {
        let session = &turn.session;
        if session.is_subagent() || !report.allows_follow_up() {
            return;
        }
        let observed = triggers::Observed::new(report, self.min_tool_calls);
        let memory = turn.tools.get(MEMORY).map(|offered| offered.tool.clone());
        let skills = skills::skills_of(session).filter(|_| may_write_skills(&session.agent));
        if observed.is_plain() || (memory.is_none() && skills.is_none()) {
            return;
        }
        let review = review::Review {
            session: session.clone(),
            model_calls: self.max_model_calls,
            transcript: transcript::of(report, &observed),
            observed,
            memory,
            skills,
        };
        session.agent.spawn(review.run());
    }
}
