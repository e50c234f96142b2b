//! Notes: in the prompt, behind the `memory` tool, and merged when they fill up.

mod merge;

use std::sync::Arc;

use async_trait::async_trait;
use hermes_memory::Notebook;
use hermes_types::{Notice, Tool};

use crate::layer::{Layer, PromptContext, Section, Slot, TurnReport};
use crate::session::SessionContext;
use crate::turn::TurnContext;
use crate::{Agent, AgentBuilder, AgentError};

const GUIDANCE: &str = "Save lasting facts and preferences with the memory tool, never secrets.";

impl AgentBuilder {
    /// Gives the agent notes, from any [`MemoryStore`](hermes_memory::MemoryStore) or, to set
    /// their limits, from a [`Notebook`].
    ///
    /// The shared notes and the user's own are frozen into a session's prompt, and the `memory`
    /// tool changes them. At 80% of their limit they are merged in the background, by the model
    /// for [`Task::NoteMerge`](crate::Task::NoteMerge).
    pub fn memory(self, notes: impl Into<Notebook>) -> Self {
        self.with_layer(NotesLayer(notes.into()))
    }
}

impl Agent {
    /// The notes that were given to [`AgentBuilder::memory`].
    pub fn memory(&self) -> Option<&Notebook> {
        self.layer::<NotesLayer>().map(|layer| &layer.0)
    }
}

/// Sub-agents know only what they are told, so they get nothing from it.
struct NotesLayer(Notebook);

#[async_trait]
impl Layer for NotesLayer {
    async fn tools(&self, session: &Arc<SessionContext>) -> Vec<Arc<dyn Tool>> {
        if session.is_personal() { vec![Arc::new(self.0.tool())] } else { Vec::new() }
    }

    async fn prompt(&self, prompt: &PromptContext<'_>) -> Result<Vec<Section>, AgentError> {
        let session = prompt.session;
        if session.is_subagent() {
            return Ok(Vec::new());
        }
        let user = session.is_personal().then_some(&session.user);
        let notes = self.0.prompt_within(user, prompt.context_length / 5).await;
        if notes.is_incomplete {
            prompt.note_outage();
        }
        for warning in notes.warnings {
            tracing::warn!(session = %session.id, "{warning}");
            // They name the owner's files, which only the owner can mend.
            if session.user.is_owner() {
                session.notify(Notice::Warning(warning));
            }
        }
        let guidance = prompt.offers("memory").then(|| Section::new(Slot::Guidance, GUIDANCE));
        Ok(guidance.into_iter().chain([Section::new(Slot::Notes, notes.text)]).collect())
    }

    async fn after_turn(&self, turn: &Arc<TurnContext>, report: &TurnReport<'_>) {
        let session = &turn.session;
        let may_write = turn.tools.get("memory").is_some();
        if may_write && !session.is_subagent() && report.allows_follow_up() {
            session.agent.spawn(merge::merge_what_is_due(self.0.clone(), session.clone()));
        }
    }
}
