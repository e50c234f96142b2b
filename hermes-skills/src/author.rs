//! Who makes a change, and why.

use std::fmt;

use hermes_types::text::preview;
use hermes_types::{SessionId, UserId};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Who makes a change, in which session and why. It decides what the change may touch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Author {
    /// What kind of author.
    pub kind: AuthorKind,
    /// The user on whose behalf. [`Skills`](crate::Skills) fills it in from its own user.
    pub user: UserId,
    /// The session that the change came from.
    pub session: Option<SessionId>,
    /// Why the change was made.
    pub reason: String,
    #[serde(skip)]
    pub(crate) proposes: bool,
    #[serde(flatten)]
    pub(crate) other: Map<String, Value>,
}

/// The kinds of [`Author`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AuthorKind {
    /// A person. Their changes are made at once, and protect the skill from then on.
    Person,
    /// The agent. It changes its own unpinned skills, and proposes any other change.
    Agent,
    /// The curator. It changes the agent's unpinned skills, and is refused any other change.
    Curator,
    /// An install or update from elsewhere. The skill is taken as it is, and is protected.
    Installed,
}

impl AuthorKind {
    pub(crate) fn is_model(self) -> bool {
        matches!(self, Self::Agent | Self::Curator)
    }
}

impl fmt::Display for AuthorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Person => "person",
            Self::Agent => "agent",
            Self::Curator => "curator",
            Self::Installed => "installed",
        })
    }
}

impl Author {
    /// An author of the given kind, with no session and no reason.
    pub fn new(kind: AuthorKind) -> Self {
        Self {
            kind,
            user: UserId::owner(),
            session: None,
            reason: String::new(),
            proposes: false,
            other: Map::new(),
        }
    }

    /// A person.
    pub fn person() -> Self {
        Self::new(AuthorKind::Person)
    }

    /// The agent.
    pub fn agent() -> Self {
        Self::new(AuthorKind::Agent)
    }

    /// An install or update.
    pub fn installed() -> Self {
        Self::new(AuthorKind::Installed)
    }

    /// Says why. Secrets are masked, and the first 4,000 characters are kept.
    pub fn with_reason(mut self, reason: impl AsRef<str>) -> Self {
        self.reason = preview(&hermes_screen::mask_secrets(reason.as_ref()), 4000).into_owned();
        self
    }

    /// Names the session.
    pub fn with_session(mut self, session: SessionId) -> Self {
        self.session = Some(session);
        self
    }

    /// Turns even a change that this author could make into a proposal.
    pub fn proposing(mut self) -> Self {
        self.proposes = true;
        self
    }
}
