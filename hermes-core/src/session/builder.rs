//! Starting and resuming sessions.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, Mutex};

use hermes_memory::{
    InMemorySessions, NewSession, Parent, SessionQuery, SessionStore, StoredSession,
};
use hermes_types::{Approver, Message, Notice, Scope, SessionId, UserId};

use super::{Conversation, Journal, Options, Session, SessionContext};
use crate::model::Model;
use crate::prompt::FrozenPrompt;
use crate::toolbox::names;
use crate::{Agent, AgentError, AgentErrorKind, Budget};

/// The key in the state of a session that takes place in a group.
const IN_GROUP: &str = "in_group";

/// Prepares a [`Session`]. By default it is the owner's, with the source `cli`.
#[derive(Clone)]
#[must_use]
pub struct SessionBuilder {
    agent: Agent,
    user: UserId,
    id: Option<SessionId>,
    history: Vec<Message>,
    pub(crate) model: Model,
    pub(crate) parent: Option<Parent>,
    pub(crate) options: Options,
}

impl SessionBuilder {
    pub(crate) fn new(agent: Agent) -> Self {
        let options = Options {
            source: "cli".into(),
            cwd: None,
            author: None,
            in_group: false,
            instructions: Vec::new(),
            only_tools: None,
            without_tools: Default::default(),
            budget: agent.0.budget,
            approver: agent.0.approver.clone(),
            hooks: agent.0.hooks.clone(),
            on_notice: None,
            extensions: Vec::new(),
            ancestors: Vec::new(),
            side: None,
        };
        Self {
            model: agent.0.model.clone(),
            agent,
            user: UserId::owner(),
            id: None,
            history: Vec::new(),
            parent: None,
            options,
        }
    }

    /// Sets whose session it is. Any name is a guest, with notes and conversations of their own.
    pub fn user(mut self, user: impl Into<UserId>) -> Self {
        self.user = user.into();
        self
    }

    /// Sets the id of a new session. By default one is made up. Ids are unique across users, and
    /// one that is taken gives [`AlreadyExists`](AgentErrorKind::AlreadyExists).
    pub fn id(mut self, id: impl Into<SessionId>) -> Self {
        self.id = Some(id.into());
        self
    }

    /// Records where the session takes place, such as `telegram`.
    pub fn source(mut self, source: impl Into<String>) -> Self {
        self.options.source = source.into();
        self
    }

    /// Records the directory that the session was started in, for listings and for resuming there.
    pub fn cwd(mut self, directory: impl Into<String>) -> Self {
        self.options.cwd = Some(directory.into());
        self
    }

    /// Sets the name that is stored with the user's messages, unless a message has its own.
    pub fn author(mut self, name: impl Into<String>) -> Self {
        self.options.author = Some(name.into());
        self
    }

    /// Says that other people read the replies. The session then has the shared notes, but not the
    /// user's own, nor recall, external memory or the tools that reach these. A session that began
    /// in a group is [`NotFound`](AgentErrorKind::NotFound) in private, and the other way round.
    pub fn in_group(mut self) -> Self {
        self.options.in_group = true;
        self
    }

    /// Adds text to the system prompt of a new session. A resumed one keeps its prompt.
    pub fn instructions(mut self, text: impl Into<String>) -> Self {
        self.options.instructions.push(text.into());
        self
    }

    /// Gives a new session the earlier messages of a conversation that is kept elsewhere. The model
    /// reads them, but they are not part of this session's transcript, nor found by search.
    pub fn history(mut self, messages: impl IntoIterator<Item = Message>) -> Self {
        self.history = messages.into_iter().collect();
        self
    }

    /// Offers only the named tools. It never adds to what the user may have.
    pub fn only_tools(mut self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.options.only_tools = Some(names(tools));
        self
    }

    /// Never offers the named tools, to the session or its sub-agents.
    pub fn without_tools(mut self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.options.without_tools.extend(names(tools));
        self
    }

    /// Replaces the agent's budget for each message of this session.
    pub fn budget(mut self, budget: Budget) -> Self {
        self.options.budget = budget;
        self
    }

    /// Replaces the agent's approver for this session.
    pub fn approver(mut self, approver: impl Approver + 'static) -> Self {
        self.options.approver = Some(Arc::new(approver));
        self
    }

    /// Adds a hook for this session and its sub-agents. It runs after the agent's own.
    pub fn hook(mut self, hook: impl crate::Hook + 'static) -> Self {
        self.options.hooks.push(Arc::new(hook));
        self
    }

    /// Receives the notices that arise outside a turn, such as what was learnt in the background.
    /// Without this they come with the next turn. The function must not block.
    pub fn on_notice(mut self, on_notice: impl Fn(Notice) + Send + Sync + 'static) -> Self {
        self.options.on_notice = Some(Arc::new(on_notice));
        self
    }

    /// Attaches a value that tools and hooks get from
    /// [`ToolContext::extension`](hermes_types::ToolContext::extension).
    pub fn extension(mut self, value: impl Any + Send + Sync) -> Self {
        self.options.extensions.push(Arc::new(value));
        self
    }

    /// Starts a new session, and freezes its system prompt and tools.
    pub async fn start(mut self) -> Result<Session, AgentError> {
        let history = std::mem::take(&mut self.history);
        let shared = self.agent.sessions().filter(|_| self.options.side.is_none()).cloned();
        let mut new = NewSession::new(self.user.clone(), &self.options.source);
        new.id = self.id.clone().unwrap_or(new.id);
        new.model = Some(self.model.info().name);
        new.parent = self.parent.clone().filter(|_| shared.is_some());
        new.cwd = self.options.cwd.clone();
        new.started_at = self.agent.now();
        let store = shared.unwrap_or_else(|| Arc::new(InMemorySessions::new()));
        let session = self.open(store.clone(), StoredSession::new(new.clone().into())).await?;
        store.create(new).await?;
        if !history.is_empty() {
            let mut journal = Journal::open(&session).await?;
            // Whoever else knows the id may have had a turn already.
            journal.compact([&history, journal.messages()].concat());
            journal.commit().await?;
        }
        Ok(session)
    }

    /// Carries on a stored session of this user, with the prompt and tools that it had.
    pub async fn resume(self, id: impl Into<SessionId>) -> Result<Session, AgentError> {
        let store = self.store()?;
        let stored = store.load(&Scope::user(self.user.clone()), &id.into()).await?;
        self.open(store, stored).await
    }

    /// Carries on this user's session with that id, or starts it. Callers that race get the same
    /// session. Ids are unique across users, so make the user's name part of it: an id that
    /// another user has gives [`AlreadyExists`](AgentErrorKind::AlreadyExists).
    pub async fn resume_or_start(self, id: impl Into<SessionId>) -> Result<Session, AgentError> {
        let id = id.into();
        let is_missing = |error: &AgentError| error.kind() == AgentErrorKind::NotFound;
        match self.clone().resume(&id).await {
            Err(error) if is_missing(&error) => {}
            resumed => return resumed,
        }
        match self.clone().id(&id).start().await {
            Err(taken) if taken.kind() == AgentErrorKind::AlreadyExists => self
                .resume(id)
                .await
                .map_err(|error| if is_missing(&error) { taken } else { error }),
            started => started,
        }
    }

    /// Carries on the session, of this user and source, that was last written to.
    pub async fn resume_latest(self) -> Result<Session, AgentError> {
        let (store, scope) = (self.store()?, Scope::user(self.user.clone()));
        let mut query = SessionQuery::default();
        query.source = Some(self.options.source.clone());
        loop {
            let page = store.list(&scope, &query).await?;
            if page.is_empty() {
                return Err(AgentError::new(
                    AgentErrorKind::NotFound,
                    "there is no earlier session to continue",
                ));
            }
            query.offset += page.len();
            if let Some(latest) = page.into_iter().find(|session| session.message_count > 0) {
                return self.resume(latest.id).await;
            }
        }
    }

    fn store(&self) -> Result<Arc<dyn SessionStore>, AgentError> {
        let missing = || {
            AgentError::invalid(
                "this agent stores no sessions; give it a store with `AgentBuilder::sessions`",
            )
        };
        self.agent.sessions().cloned().ok_or_else(missing)
    }

    async fn open(
        self,
        store: Arc<dyn SessionStore>,
        stored: StoredSession,
    ) -> Result<Session, AgentError> {
        self.options.budget.check()?;
        // A stored prompt may hold private notes, also when there are no messages.
        let has_begun = !stored.messages.is_empty() || stored.state.contains_key(FrozenPrompt::KEY);
        if has_begun && self.options.in_group != stored.state.contains_key(IN_GROUP) {
            let message = "a group's session cannot go on in private, nor a private one in a group";
            return Err(AgentError::new(AgentErrorKind::NotFound, message));
        }
        let context = Arc::new(SessionContext {
            agent: self.agent,
            id: stored.info.id.clone(),
            user: self.user,
            options: self.options,
            store,
            model: Mutex::new(self.model),
            control: Mutex::default(),
            values: Mutex::default(),
        });
        let conversation = Conversation::open(&context, stored).await?;
        context.set_state(IN_GROUP, context.options.in_group.then_some(true));
        Ok(Session { context, conversation: Arc::new(conversation.into()) })
    }
}

impl fmt::Debug for SessionBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SessionBuilder").field("user", &self.user).finish_non_exhaustive()
    }
}
