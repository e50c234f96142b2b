//! How notes, skills, environments and the rest plug into the loop.

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;
use hermes_types::{Message, Tool};

use crate::session::SessionContext;
use crate::turn::TurnContext;
use crate::{Agent, AgentError, Outcome, TurnEnd};

/// One optional part of an agent. An agent has at most one layer of each type.
///
/// Layers run for sub-agents too (see [`SessionContext::is_subagent`]), but not for side runs.
/// A layer's tools reach the running turn through [`TurnContext::of`].
#[async_trait]
#[allow(unused_variables)]
pub(crate) trait Layer: Any + Send + Sync {
    /// Checks the layer's settings, once the whole agent is put together.
    fn check(&self, agent: &Agent) -> Result<(), AgentError> {
        Ok(())
    }

    /// The tools for a session that starts or resumes, before toolsets and rights filter them.
    async fn tools(&self, session: &Arc<SessionContext>) -> Vec<Arc<dyn Tool>> {
        Vec::new()
    }

    /// The layer's parts of the system prompt, asked for when a session's prompt is frozen.
    async fn prompt(&self, prompt: &PromptContext<'_>) -> Result<Vec<Section>, AgentError> {
        Ok(Vec::new())
    }

    /// Text that travels with the user's message. Layers are asked side by side, after the message
    /// has arrived and before it is stored, so this must not take long.
    async fn before_turn(&self, turn: &Arc<TurnContext>, message: &Message) -> Option<String> {
        None
    }

    /// Text that must outlive a summary of the conversation.
    fn carry_over(&self, session: &SessionContext) -> Option<String> {
        None
    }

    /// Runs when a turn has ended without an error, however it ended. The reply waits for it, so
    /// anything slow goes to [`Agent::spawn`].
    async fn after_turn(&self, turn: &Arc<TurnContext>, report: &TurnReport<'_>) {}

    /// Runs when the application ends a session. `messages` is its context.
    async fn session_end(&self, session: &Arc<SessionContext>, messages: &[Message]) {}
}

/// What a layer knows when it writes its part of the prompt.
pub(crate) struct PromptContext<'a> {
    pub(crate) session: &'a Arc<SessionContext>,
    /// The model's context length in tokens. The whole prompt should take under a quarter of it.
    pub(crate) context_length: usize,
    pub(crate) tools: &'a crate::toolbox::Toolbox,
    pub(crate) incomplete: std::sync::atomic::AtomicBool,
}

impl PromptContext<'_> {
    /// Says that a part is missing because its store is down.
    pub(crate) fn note_outage(&self) {
        self.incomplete.store(true, std::sync::atomic::Ordering::Relaxed);
    }

    /// Whether the model is offered this tool.
    pub(crate) fn offers(&self, tool: &str) -> bool {
        self.tools.get(tool).is_some()
    }
}

/// A part of the system prompt.
pub(crate) struct Section {
    pub(crate) slot: Slot,
    pub(crate) text: String,
}

impl Section {
    pub(crate) fn new(slot: Slot, text: impl Into<String>) -> Self {
        Self { slot, text: text.into() }
    }
}

/// The order of the system prompt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Slot {
    Soul,
    Guidance,
    Notes,
    Skills,
    Environment,
    Instructions,
    ContextFiles,
    Date,
}

/// What happened in a turn.
pub(crate) struct TurnReport<'a> {
    pub(crate) outcome: &'a Outcome,
    /// Every message that the turn added, from the user's on, whatever compression did meanwhile.
    pub(crate) messages: &'a [Message],
    /// The whole context as it now stands.
    pub(crate) context: &'a [Message],
}

impl TurnReport<'_> {
    /// Whether model calls may follow in the background. Not if the user or the budget said stop.
    pub(crate) fn allows_follow_up(&self) -> bool {
        !matches!(self.outcome.end, TurnEnd::Cancelled | TurnEnd::Budget(_))
    }
}
