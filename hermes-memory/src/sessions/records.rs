//! What goes into a session store, and what comes out.

use std::collections::BTreeMap;
use std::time::SystemTime;

use hermes_types::{Message, MessageId, SessionId, Usage, UserId};
use serde_json::Value;

use super::rules::SUBAGENT;

/// A session to be created.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct NewSession {
    /// Its id.
    pub id: SessionId,
    /// Whose it is.
    pub user: UserId,
    /// Where it takes place, such as `cli`, `cron`, `subagent` or `telegram`.
    pub source: String,
    /// The model that it starts on.
    pub model: Option<String>,
    /// The session that it came from.
    pub parent: Option<Parent>,
    /// The working directory.
    pub cwd: Option<String>,
    /// When it started.
    pub started_at: SystemTime,
}

impl NewSession {
    /// A session that starts now, with a fresh id of the form `YYYYMMDD_HHMMSS_` and 12 hex digits.
    pub fn new(user: impl Into<UserId>, source: impl Into<String>) -> Self {
        let time = jiff::Timestamp::now().strftime("%Y%m%d_%H%M%S");
        // The standard hasher's keys come from the operating system, so processes differ.
        let random = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ());
        Self {
            id: format!("{time}_{:012x}", random >> 16).into(),
            user: user.into(),
            source: source.into(),
            model: None,
            parent: None,
            cwd: None,
            started_at: SystemTime::now(),
        }
    }
}

/// How a session came from another.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Parent {
    /// It began as a copy of that session.
    Branch(SessionId),
    /// A sub-agent of that session runs in it. It is left out of listings and search by default.
    Delegation(SessionId),
    /// It replaced that session, as compression in the original does. Creating it ends that one.
    Continuation(SessionId),
}

impl Parent {
    /// The id of the session that it came from.
    pub fn id(&self) -> &SessionId {
        match self {
            Self::Branch(id) | Self::Delegation(id) | Self::Continuation(id) => id,
        }
    }
}

/// A session without its messages.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SessionInfo {
    /// Its id.
    pub id: SessionId,
    /// Whose it is.
    pub user: UserId,
    /// Where it takes place.
    pub source: String,
    /// The model that it runs on.
    pub model: Option<String>,
    /// The session that it came from.
    pub parent: Option<Parent>,
    /// The working directory.
    pub cwd: Option<String>,
    /// Its title.
    pub title: Option<String>,
    /// When it started.
    pub started_at: SystemTime,
    /// When its last message was written, or else when it started.
    pub last_active: SystemTime,
    /// Why it ended, if it has.
    pub end_reason: Option<String>,
    /// How many messages its context has.
    pub message_count: u64,
    /// How many model calls it made.
    pub model_calls: u64,
    /// What those calls used.
    pub usage: Usage,
}

impl SessionInfo {
    /// Whether a sub-agent runs in it.
    pub fn is_delegated(&self) -> bool {
        self.source == SUBAGENT || matches!(self.parent, Some(Parent::Delegation(_)))
    }
}

impl From<NewSession> for SessionInfo {
    fn from(new: NewSession) -> Self {
        Self {
            id: new.id,
            user: new.user,
            source: new.source,
            model: new.model,
            parent: new.parent,
            cwd: new.cwd,
            title: None,
            started_at: new.started_at,
            last_active: new.started_at,
            end_reason: None,
            message_count: 0,
            model_calls: 0,
            usage: Usage::default(),
        }
    }
}

/// What is needed to carry a session on.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StoredSession {
    /// The session.
    pub info: SessionInfo,
    /// The context: the messages that the model is sent, in order.
    pub messages: Vec<StoredMessage>,
    /// Values that the agent keeps beside the messages, such as the frozen prompt.
    pub state: BTreeMap<String, Value>,
    /// See [`Lease::revision`](super::Lease::revision).
    pub revision: u64,
}

impl StoredSession {
    /// A session with no messages and no state.
    pub fn new(info: SessionInfo) -> Self {
        Self { info, messages: Vec::new(), state: BTreeMap::new(), revision: 0 }
    }
}

/// A message to be stored.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct NewMessage {
    /// The message. A store gives it back exactly, `replay` values included.
    pub message: Message,
    /// When it was written.
    pub timestamp: SystemTime,
    /// For a model's message: `stop`, `tool_calls`, `length`, `content_filter` or `interrupted`.
    pub finish_reason: Option<String>,
}

impl NewMessage {
    /// Sets when it was written.
    pub fn with_timestamp(mut self, timestamp: SystemTime) -> Self {
        self.timestamp = timestamp;
        self
    }
}

impl From<Message> for NewMessage {
    fn from(message: Message) -> Self {
        Self { message, timestamp: SystemTime::now(), finish_reason: None }
    }
}

/// A message in a store.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StoredMessage {
    /// Its id.
    pub id: MessageId,
    /// The message.
    pub message: Message,
    /// When it was written.
    pub timestamp: SystemTime,
    /// See [`NewMessage::finish_reason`].
    pub finish_reason: Option<String>,
}

impl StoredMessage {
    /// A message under its new id.
    pub fn new(id: MessageId, new: NewMessage) -> Self {
        Self {
            id,
            message: new.message,
            timestamp: new.timestamp,
            finish_reason: new.finish_reason,
        }
    }
}

/// Which sessions to list.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SessionQuery {
    /// Only those from this source. Sub-agents' sessions are listed only when it is `subagent`.
    pub source: Option<String>,
    /// Only the one with this title.
    pub title: Option<String>,
    /// Also sub-agents' sessions, and those that were replaced or archived.
    pub include_hidden: bool,
    /// Puts the runs of scheduled jobs (the source `cron`) last, so that they crowd out no chat.
    pub jobs_last: bool,
    /// How many at most. The default is 20.
    pub limit: usize,
    /// How many to skip.
    pub offset: usize,
}

impl Default for SessionQuery {
    fn default() -> Self {
        Self {
            source: None,
            title: None,
            include_hidden: false,
            jobs_last: false,
            limit: 20,
            offset: 0,
        }
    }
}

impl SessionQuery {
    /// Every session, hidden ones included.
    pub fn all() -> Self {
        Self { include_hidden: true, limit: usize::MAX, ..Self::default() }
    }

    /// Whether a session passes the filters of source and title.
    pub fn matches(&self, session: &SessionInfo) -> bool {
        let shown = self.include_hidden || !session.is_delegated();
        let source = match self.source.as_deref() {
            Some(SUBAGENT) => session.is_delegated(),
            source => shown && source.is_none_or(|source| source == session.source),
        };
        source && (self.title.is_none() || self.title == session.title)
    }
}
