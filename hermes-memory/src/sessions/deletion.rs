//! Which sessions a deletion removes.

use std::collections::{HashMap, HashSet};
use std::time::SystemTime;

use hermes_types::{SessionId, UserId};

use super::{Parent, SessionInfo, rules};
use crate::MemoryError;

/// What to delete.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Deletion(Target);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Target {
    Conversation(SessionId),
    Idle { since: SystemTime, source: Option<String> },
    User(UserId),
}

impl Deletion {
    /// A session, those that it replaced or that replaced it, and their sub-agents' sessions.
    /// Its branches stay.
    pub fn conversation(id: impl Into<SessionId>) -> Self {
        Self(Target::Conversation(id.into()))
    }

    /// Every session, or every one from `source`, that was last active before `since`.
    pub fn idle_since(since: SystemTime, source: Option<&str>) -> Self {
        Self(Target::Idle { since, source: source.map(String::from) })
    }

    /// Every session of one user.
    pub fn user(user: impl Into<UserId>) -> Self {
        Self(Target::User(user.into()))
    }

    #[cfg(feature = "sqlite")]
    pub(crate) fn is_of_user(&self) -> bool {
        matches!(self.0, Target::User(_))
    }

    /// Which of `sessions` would go. A store passes all that are in scope, as listed by
    /// [`SessionQuery::all`](super::SessionQuery::all); so does a dry run.
    ///
    /// A conversation that is not among them is `NotFound`.
    pub fn select(&self, mut sessions: Vec<SessionInfo>) -> Result<Vec<SessionInfo>, MemoryError> {
        match &self.0 {
            Target::User(user) => sessions.retain(|session| session.user == *user),
            Target::Idle { since, source } => sessions.retain(|session| {
                session.last_active < *since && source.as_ref().is_none_or(|s| *s == session.source)
            }),
            Target::Conversation(id) => {
                let family = family(id, &sessions);
                sessions.retain(|session| family.contains(&session.id));
                if !sessions.iter().any(|session| session.id == *id) {
                    return Err(rules::no_session(id));
                }
            }
        }
        Ok(sessions)
    }
}

fn family(of: &SessionId, sessions: &[SessionInfo]) -> HashSet<SessionId> {
    let mut takes_along: HashMap<&SessionId, Vec<&SessionId>> = HashMap::new();
    for session in sessions {
        if let Some(Parent::Continuation(parent) | Parent::Delegation(parent)) = &session.parent {
            takes_along.entry(parent).or_default().push(&session.id);
        }
        if let Some(Parent::Continuation(parent)) = &session.parent {
            takes_along.entry(&session.id).or_default().push(parent);
        }
    }
    let (mut family, mut waiting) = (HashSet::new(), vec![of]);
    while let Some(id) = waiting.pop() {
        if family.insert(id.clone()) {
            waiting.extend(takes_along.get(id).into_iter().flatten());
        }
    }
    family
}
