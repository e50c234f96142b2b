//! Rolling back what a turn did to files.

use std::sync::Arc;

use async_trait::async_trait;
use hermes_tools::{Checkpoint, Checkpoints, Shells};
use hermes_types::Message;

use crate::layer::{Layer, TurnReport};
use crate::session::{Journal, SessionContext};
use crate::turn::TurnContext;
use crate::{Agent, AgentBuilder, AgentError, Session};

/// The session's list of files that were rolled back since the model last heard from the user.
const ROLLED_BACK: &str = "rolled_back";

impl AgentBuilder {
    /// Saves each file before the file tools change it, so that [`Session::rollback`] can undo a
    /// turn. A sub-agent's changes count towards the turn that started it.
    pub fn checkpoints(self, checkpoints: Checkpoints) -> Self {
        self.with_layer(Saving(checkpoints))
    }
}

impl Agent {
    pub(crate) fn checkpoints(&self) -> Option<&Checkpoints> {
        self.layer::<Saving>().map(|saving| &saving.0)
    }
}

impl Session {
    /// The turns of this session that changed files, the newest first.
    pub async fn checkpoints(&self) -> Result<Vec<Checkpoint>, AgentError> {
        Ok(self.saved()?.0.list(self.user(), self.id()).await?)
    }

    /// Undoes the file changes of the newest `count` of [`checkpoints`](Self::checkpoints), and
    /// returns the paths concerned. It waits for a running turn, in any process. The conversation
    /// stays, and the model is told with the next message. If storing that news fails, the files
    /// have been restored all the same.
    pub async fn rollback(&self, count: usize) -> Result<Vec<String>, AgentError> {
        let (checkpoints, shells) = self.saved()?;
        let mut journal = Journal::open(self).await?;
        let paths = checkpoints.rollback(shells, self.user(), self.id(), count).await?;
        let mut untold: Vec<String> = self.context.state(ROLLED_BACK).unwrap_or_default();
        untold.extend(paths.iter().take(20).cloned());
        self.context.set_state(ROLLED_BACK, Some(untold).filter(|paths| !paths.is_empty()));
        journal.commit().await?;
        Ok(paths)
    }

    fn saved(&self) -> Result<(&Checkpoints, &Shells), AgentError> {
        let agent = &self.context.agent;
        let off = || AgentError::invalid("checkpoints are turned off");
        agent.checkpoints().zip(agent.shells()).ok_or_else(off)
    }
}

struct Saving(Checkpoints);

#[async_trait]
impl Layer for Saving {
    async fn before_turn(&self, turn: &Arc<TurnContext>, message: &Message) -> Option<String> {
        let session = &turn.session;
        match session.options.ancestors.first() {
            Some(parent) => self.0.join_turn(&session.user, &session.id, parent),
            None => self.0.begin_turn(&session.user, &session.id, &message.own_text()),
        }
        let paths: Vec<String> = session.state(ROLLED_BACK)?;
        session.set_state(ROLLED_BACK, None::<()>);
        Some(format!("The user has rolled back changes to these files: {}", paths.join(", ")))
    }

    async fn after_turn(&self, turn: &Arc<TurnContext>, _: &TurnReport<'_>) {
        self.0.end_turn(&turn.session.user, &turn.session.id);
    }

    async fn session_end(&self, session: &Arc<SessionContext>, _: &[Message]) {
        self.0.end_turn(&session.user, &session.id);
    }
}
