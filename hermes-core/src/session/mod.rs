//! One conversation.

mod builder;
mod context;
pub(crate) mod history;
mod journal;

use std::fmt;
use std::sync::Arc;

use hermes_memory::{Change, Parent};
use hermes_providers::{ModelInfo, Provider};
use hermes_types::{Message, SessionId, ToolSpec, Usage, UserId};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

pub use builder::SessionBuilder;
pub(crate) use context::{Options, SessionContext};
pub(crate) use journal::{Conversation, Journal};

use crate::model::Model;
use crate::turn::{Input, TurnRequest, typed};
use crate::{AgentError, ContextUse, Outcome, Turn, lock};

/// One user's conversation with an [`Agent`](crate::Agent). Clones are the same conversation.
///
/// Turns on one session never interleave, even across processes: each waits for the one before.
/// So do the methods that change it. Those that only read it go by this process's copy.
#[derive(Clone)]
pub struct Session {
    pub(crate) context: Arc<SessionContext>,
    pub(crate) conversation: Arc<tokio::sync::Mutex<Conversation>>,
}

impl Session {
    /// The id to resume it by.
    pub fn id(&self) -> &SessionId {
        &self.context.id
    }

    /// Whose it is.
    pub fn user(&self) -> &UserId {
        &self.context.user
    }

    /// Runs one turn and gives its outcome. Dropping the future cancels the turn.
    pub async fn send(&self, message: impl Into<Message>) -> Result<Outcome, AgentError> {
        TurnRequest::new(self, Input::Message(message.into())).run().await
    }

    /// Starts one turn and gives its events. Dropping the [`Turn`] cancels it.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn stream(&self, message: impl Into<Message>) -> Turn {
        TurnRequest::new(self, Input::Message(message.into())).stream()
    }

    /// Runs one turn whose final answer is a `T`. The model may use tools on the way. An answer
    /// that is not a `T` gets one repair attempt, and then is
    /// [`BadReply`](crate::AgentErrorKind::BadReply).
    pub async fn send_as<T: DeserializeOwned + JsonSchema>(
        &self,
        message: impl Into<Message>,
    ) -> Result<T, AgentError> {
        typed::send(self, message.into()).await
    }

    /// Cancels the running turn and those that wait. Later turns are not affected.
    pub fn cancel(&self) {
        std::mem::take(&mut lock(&self.context.control).cancel).cancel();
    }

    /// Gives the running turn a new message, which the model reads at its next step.
    /// Returns `false`, and does nothing, if no turn is running or the message is blank or too long.
    #[must_use = "a message that was not taken should be sent as a new turn"]
    pub fn steer(&self, message: impl Into<Message>) -> bool {
        let message = message.into();
        let mut control = lock(&self.context.control);
        let taken = control.turns > 0 && history::check_input(&message).is_ok();
        control.steering.extend(taken.then_some(message));
        taken
    }

    /// Takes back the user's last message and all that followed, and returns that message.
    /// What tools did meanwhile is not undone.
    pub async fn undo(&self) -> Result<Message, AgentError> {
        let mut journal = Journal::open(self).await?;
        let message = journal.rewind().await?;
        journal.commit().await?;
        Ok(message)
    }

    /// Undoes the user's last message and starts a turn with it again.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn retry(&self) -> Turn {
        TurnRequest::new(self, Input::Retry).stream()
    }

    /// Copies the conversation into a new session. From then on the two are apart.
    pub async fn branch(&self) -> Result<Self, AgentError> {
        let journal = Journal::open(self).await?;
        let context = &self.context;
        let stored = context.store.load(&context.scope(), &context.id).await?;
        let mut builder = context.agent.session().user(context.user.clone());
        builder.options = context.options.clone();
        builder.model = context.model();
        builder.parent = Some(Parent::Branch(context.id.clone()));
        let branch = builder.start().await?;
        let mut copy = Journal::open(&branch).await?;
        copy.copy_from(&journal, stored);
        copy.commit().await?;
        Ok(branch)
    }

    /// Summarises the conversation now, as happens by itself near the context limit.
    /// Returns `false` if there was too little to shorten.
    pub async fn compress(&self) -> Result<bool, AgentError> {
        crate::compress::on_request(self).await
    }

    /// Switches to another model from the next model call on. The history carries over.
    pub fn set_provider(&self, provider: impl Provider + 'static) {
        let model = Model::new(Arc::new(provider));
        self.context.stage(Change::SetModel(model.info().name));
        *lock(&self.context.model) = model;
    }

    /// What the provider says about the model that it runs on.
    pub fn model(&self) -> ModelInfo {
        self.context.model().info()
    }

    /// The messages that the model is sent.
    ///
    /// As of the last turn through this handle or its clones; the store is not read.
    pub async fn messages(&self) -> Vec<Message> {
        self.conversation.lock().await.request.messages.clone()
    }

    /// The frozen system prompt.
    ///
    /// As of the last turn through this handle or its clones; the store is not read.
    pub async fn system_prompt(&self) -> String {
        self.conversation.lock().await.request.system.clone()
    }

    /// The tools that the model is offered.
    ///
    /// As of the last turn through this handle or its clones; the store is not read.
    pub async fn tools(&self) -> Vec<ToolSpec> {
        self.conversation.lock().await.request.tools.clone()
    }

    /// How full the model's context is.
    ///
    /// As of the last turn through this handle or its clones; the store is not read.
    pub async fn context_use(&self) -> ContextUse {
        self.conversation.lock().await.window.context_use(&self.context)
    }

    /// What the session's own model calls have used. Sub-agents have sessions of their own.
    pub fn usage(&self) -> Usage {
        lock(&self.context.values).usage
    }

    /// Gives it a title to resume it by.
    pub async fn set_title(&self, title: impl Into<String>) -> Result<(), AgentError> {
        let mut journal = Journal::open(self).await?;
        journal.stage(Change::SetTitle(title.into()));
        journal.commit().await
    }

    /// Marks the session as ended, with a reason such as `cli_close`, so that its shell is closed
    /// and memory providers can extract what they want. A later turn reopens it.
    pub async fn end(&self, reason: impl Into<String>) -> Result<(), AgentError> {
        let mut journal = Journal::open(self).await?;
        for layer in self.context.layers() {
            layer.session_end(&self.context, journal.messages()).await;
        }
        journal.stage(Change::End(reason.into()));
        journal.commit().await
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session")
            .field("id", self.id())
            .field("user", self.user())
            .finish_non_exhaustive()
    }
}
