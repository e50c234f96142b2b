//! A session's context in memory, and the one way that it changes: staged, then stored at once.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use hermes_memory::{Change, Lease, NewMessage, StoredSession};
use hermes_providers::ChatRequest;
use hermes_types::{Message, MessageId, Part};
use tokio::sync::OwnedMutexGuard;

use super::{Session, SessionContext, history};
use crate::compress::Window;
use crate::prompt::FrozenPrompt;
use crate::toolbox::Toolbox;
use crate::{AgentError, AgentErrorKind, lock};

/// The key, in a session's state, of the ids of the calls that have not been started.
const WAITING_CALLS: &str = "waiting_calls";

/// The copy of a session that requests are made from.
pub(crate) struct Conversation {
    pub(crate) request: ChatRequest,
    pub(crate) window: Window,
    /// The tools that can run: those that the session may have and its frozen prompt lists.
    pub(crate) tools: Arc<Toolbox>,
    allowed_tools: Toolbox,
    /// The context length that the frozen prompt was fitted to.
    pub(crate) fitted_to: usize,
    unsaved_prompt: Option<FrozenPrompt>,
    /// The id of each message that has been stored.
    ids: Vec<MessageId>,
    /// The stored revision that this copy equals. `None` while it is ahead, or after a failed write.
    revision: Option<u64>,
}

impl Conversation {
    pub(crate) async fn open(
        session: &Arc<SessionContext>,
        stored: StoredSession,
    ) -> Result<Self, AgentError> {
        let mut request = ChatRequest::default();
        request.temperature = session.agent.0.temperature;
        request.max_tokens = session.agent.0.max_tokens;
        request.session = Some(session.id.clone());
        let mut conversation = Self {
            request,
            window: Window::default(),
            tools: Arc::default(),
            allowed_tools: Toolbox::gather(session).await,
            fitted_to: 0,
            unsaved_prompt: None,
            ids: Vec::new(),
            revision: None,
        };
        let has_prompt = stored.state.contains_key(FrozenPrompt::KEY);
        conversation.adopt(session, stored)?;
        if !has_prompt {
            conversation.freeze(session, session.model().context_length()).await?;
        }
        Ok(conversation)
    }

    /// Builds the prompt anew. It is stored with the next write.
    pub(crate) async fn freeze(
        &mut self,
        session: &Arc<SessionContext>,
        context_length: usize,
    ) -> Result<(), AgentError> {
        let prompt = FrozenPrompt::build(session, &self.allowed_tools, context_length).await?;
        self.set_prompt(prompt.clone());
        self.unsaved_prompt = Some(prompt).filter(|prompt| !prompt.is_incomplete);
        Ok(())
    }

    fn set_prompt(&mut self, prompt: FrozenPrompt) {
        self.tools = Arc::new(self.allowed_tools.within(&prompt.tools));
        self.fitted_to = prompt.context_length;
        self.request.system = prompt.system;
        self.request.tools = prompt.tools;
        self.window.count_prompt(&self.request);
    }

    fn adopt(
        &mut self,
        session: &SessionContext,
        mut stored: StoredSession,
    ) -> Result<(), AgentError> {
        if let Some(prompt) = stored.state.remove(FrozenPrompt::KEY) {
            self.set_prompt(FrozenPrompt::from_stored(prompt)?);
            self.unsaved_prompt = None;
        }
        self.ids = stored.messages.iter().map(|message| message.id).collect();
        self.set_messages(stored.messages.into_iter().map(|stored| stored.message).collect());
        // A session that is still to be created has no revision that could be compared.
        self.revision = (!self.ids.is_empty()).then_some(stored.revision);

        let mut values = lock(&session.values);
        for change in &values.staged {
            match change {
                Change::SetState(key, value) => {
                    drop(stored.state.insert(key.clone(), value.clone()))
                }
                Change::AddUsage(call) => stored.info.usage += call.usage,
                _ => {}
            }
        }
        values.state = stored.state;
        values.usage = stored.info.usage;
        Ok(())
    }

    fn set_messages(&mut self, messages: Vec<Message>) {
        self.request.messages = messages.into_iter().map(without_uncut).collect();
        self.window.count_messages(&self.request.messages);
    }

    pub(crate) fn messages(&self) -> &[Message] {
        &self.request.messages
    }
}

/// The whole of a long result stays in the store alone.
fn without_uncut(mut message: Message) -> Message {
    for part in &mut message.parts {
        if let Part::ToolResult(result) = part {
            result.uncut = None;
        }
    }
    message
}

/// The sole right to change a session. Changes show in memory at once and are durable after
/// [`commit`](Self::commit). If that fails or never comes, the next journal reloads the session.
pub(crate) struct Journal {
    session: Arc<SessionContext>,
    // Dropped before `conversation`, so that a turn that waits in this process finds the lease free.
    lease: Lease,
    conversation: OwnedMutexGuard<Conversation>,
    staged: Vec<Change>,
}

impl Journal {
    /// Waits for the session, catches up with other processes, and mends what a crash left.
    pub(crate) async fn open(session: &Session) -> Result<Self, AgentError> {
        let mut conversation = session.conversation.clone().lock_owned().await;
        let session = session.context.clone();
        let lease = session.store.lock(&session.scope(), &session.id).await?;
        if conversation.revision != Some(lease.revision()) {
            let stored = session.store.load(&session.scope(), &session.id).await?;
            if stored.info.id != session.id {
                let message = format!(
                    "session {} was continued as {}; resume that one",
                    session.id, stored.info.id
                );
                return Err(AgentError::new(AgentErrorKind::NotFound, message));
            }
            conversation.adopt(&session, stored)?;
        }
        let mut journal = Self { session, lease, conversation, staged: Vec::new() };
        journal.mend().await?;
        Ok(journal)
    }

    async fn mend(&mut self) -> Result<(), AgentError> {
        let waiting: Vec<String> = self.session.state(WAITING_CALLS).unwrap_or_default();
        let Some(mut mended) = history::mend(self.messages(), &waiting) else { return Ok(()) };
        if mended.starts_with(self.messages()) {
            mended
                .split_off(self.messages().len())
                .into_iter()
                .for_each(|result| self.append(result, None));
        } else {
            self.compact(mended);
        }
        self.set_waiting(Vec::new());
        self.commit().await
    }

    /// Records which calls of the last reply have not been started.
    pub(crate) fn set_waiting(&mut self, ids: Vec<String>) {
        self.session.set_state(WAITING_CALLS, Some(ids).filter(|ids| !ids.is_empty()));
    }

    pub(crate) fn stage(&mut self, change: Change) {
        self.conversation.revision = None;
        self.staged.push(change);
    }

    pub(crate) fn append(&mut self, message: Message, finish_reason: Option<&str>) {
        let mut new = NewMessage::from(message).with_timestamp(self.session.agent.now());
        new.finish_reason = finish_reason.map(Into::into);
        self.append_new(new);
    }

    fn append_new(&mut self, new: NewMessage) {
        let message = without_uncut(new.message.clone());
        self.window.add(&message);
        self.request.messages.push(message);
        self.stage(Change::Append(new));
    }

    /// Replaces the context. Every earlier change must have been committed.
    pub(crate) fn compact(&mut self, messages: Vec<Message>) {
        self.ids.clear();
        self.set_messages(messages.clone());
        self.stage(Change::Compact(messages));
    }

    /// Takes back the user's last message and all after it.
    pub(crate) async fn rewind(&mut self) -> Result<Message, AgentError> {
        let index = self.messages().iter().rposition(history::is_from_user);
        let index = index.ok_or_else(|| {
            AgentError::new(AgentErrorKind::NotFound, "there is no message to take back")
        })?;
        let mut said =
            self.session.store.transcript(&self.session.scope(), &self.session.id).await?;
        said.retain(|stored| history::is_from_user(&stored.message));
        if said.len() > 1 && self.messages()[index..].iter().any(history::is_summary) {
            return Err(AgentError::new(
                AgentErrorKind::NotFound,
                "the earlier messages have been summarised, and cannot be taken back",
            ));
        }
        let mut messages = std::mem::take(&mut self.request.messages);
        let mut message = messages.split_off(index).swap_remove(0);
        message.parts.retain(|part| !matches!(part, Part::Text(text) if text.injected));
        let id = self.ids.split_off(index)[0];
        match said.last().filter(|original| {
            original.id < id && original.message.own_text() == message.own_text()
        }) {
            // Compression copied the message. Going back to its original also takes all the copies.
            Some(original) => {
                self.stage(Change::Rewind(original.id));
                self.compact(messages);
            }
            None => {
                self.stage(Change::Rewind(id));
                self.set_messages(messages);
            }
        }
        Ok(message)
    }

    /// Fills an empty session with the prompt of `other`, and the state and messages of `stored`.
    pub(crate) fn copy_from(&mut self, other: &Self, mut stored: StoredSession) {
        let stored_prompt = stored
            .state
            .remove(FrozenPrompt::KEY)
            .and_then(|prompt| FrozenPrompt::from_stored(prompt).ok());
        if let Some(prompt) = other.unsaved_prompt.clone().or(stored_prompt) {
            self.set_prompt(prompt.clone());
            self.unsaved_prompt = Some(prompt);
        }
        stored.state.iter().for_each(|(key, value)| self.session.set_state(key, value));
        for stored in stored.messages {
            let mut new = NewMessage::from(stored.message).with_timestamp(stored.timestamp);
            new.finish_reason = stored.finish_reason;
            self.append_new(new);
        }
    }

    /// Stores all that was staged, in one durable write.
    pub(crate) async fn commit(&mut self) -> Result<(), AgentError> {
        let mut changes = std::mem::take(&mut self.staged);
        changes.append(&mut lock(&self.session.values).staged);
        if let Some(prompt) = &self.unsaved_prompt {
            let prompt = serde_json::to_value(prompt)
                .map_err(|error| AgentError::wrap(AgentErrorKind::Internal, error))?;
            changes.insert(0, Change::SetState(FrozenPrompt::KEY.into(), prompt));
        }
        if changes.is_empty() {
            return Ok(());
        }
        self.revision = None;
        let ids = self.session.store.write(&mut self.lease, changes).await?;
        self.unsaved_prompt = None;
        self.ids.extend(ids);
        if self.ids.len() != self.request.messages.len() {
            return Err(AgentError::new(
                AgentErrorKind::Store,
                "the session store did not return one id for each message that it was given",
            ));
        }
        self.revision = Some(self.lease.revision());
        Ok(())
    }
}

impl Deref for Journal {
    type Target = Conversation;

    fn deref(&self) -> &Conversation {
        &self.conversation
    }
}

impl DerefMut for Journal {
    fn deref_mut(&mut self) -> &mut Conversation {
        &mut self.conversation
    }
}
