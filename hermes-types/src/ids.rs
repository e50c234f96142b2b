//! Typed ids, and the scope that every store call carries.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A person who talks to the agent: its owner, or a named guest.
///
/// No name stands for the owner, so an id taken from a request cannot gain the owner's rights.
/// In JSON the owner is `null`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct UserId(Option<Arc<str>>);

impl UserId {
    /// The person who runs the agent.
    pub const fn owner() -> Self {
        Self(None)
    }

    /// A guest. The name is opaque: any two different strings are two different users.
    pub fn new(name: impl AsRef<str>) -> Self {
        Self(Some(name.as_ref().into()))
    }

    /// Whether this is the owner.
    pub fn is_owner(&self) -> bool {
        self.0.is_none()
    }

    /// A guest's name, or `None` for the owner.
    pub fn name(&self) -> Option<&str> {
        self.0.as_deref()
    }
}

impl From<&str> for UserId {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

impl From<String> for UserId {
    fn from(name: String) -> Self {
        Self::new(name)
    }
}

impl From<&String> for UserId {
    fn from(name: &String) -> Self {
        Self::new(name)
    }
}

impl From<&Self> for UserId {
    fn from(id: &Self) -> Self {
        id.clone()
    }
}

/// For people to read. Do not use it as a key: a guest may be named like the owner's label.
impl fmt::Display for UserId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name().unwrap_or("the owner"))
    }
}

/// Whose data a call is about.
///
/// Its JSON is stable, and so can be a store's key: `"shared"`, `{"user":null}` for the owner, and
/// `{"user":"ana"}`. A name may be any text of any length, so hash the key for a file's name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Scope {
    /// What belongs to the agent as a whole. On a session store this is the operator's view,
    /// which covers every user's sessions.
    Shared,
    /// What belongs to one user.
    User(UserId),
}

impl Scope {
    /// The owner's own data.
    pub const fn owner() -> Self {
        Self::User(UserId::owner())
    }

    /// One user's own data.
    pub fn user(user: impl Into<UserId>) -> Self {
        Self::User(user.into())
    }

    /// The user. It is `None` for [`Shared`](Self::Shared) alone: any scope that is added later
    /// belongs to a user.
    pub fn user_id(&self) -> Option<&UserId> {
        match self {
            Self::Shared => None,
            Self::User(user) => Some(user),
        }
    }

    /// Whether something that belongs to `user` is within this scope.
    pub fn covers(&self, user: &UserId) -> bool {
        match self {
            Self::Shared => true,
            Self::User(own) => own == user,
        }
    }
}

/// The id of a conversation. Its text is opaque.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SessionId(Arc<str>);

impl SessionId {
    /// Wraps an id.
    pub fn new(id: impl AsRef<str>) -> Self {
        Self(id.as_ref().into())
    }

    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for SessionId {
    fn from(id: &str) -> Self {
        Self::new(id)
    }
}

impl From<String> for SessionId {
    fn from(id: String) -> Self {
        Self::new(id)
    }
}

impl From<&String> for SessionId {
    fn from(id: &String) -> Self {
        Self::new(id)
    }
}

impl From<&Self> for SessionId {
    fn from(id: &Self) -> Self {
        id.clone()
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The id of a stored message. Within a session, a later message has a greater id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct MessageId(i64);

impl MessageId {
    /// Wraps an id.
    pub const fn new(id: i64) -> Self {
        Self(id)
    }

    /// The id as a number.
    pub const fn get(self) -> i64 {
        self.0
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_is_the_owner() {
        for name in ["", "owner", "the owner", "null"] {
            assert!(!UserId::new(name).is_owner());
            assert!(!Scope::user(name).covers(&UserId::owner()));
        }
        assert!(Scope::Shared.covers(&"ana".into()));
    }

    #[test]
    fn the_json_of_a_scope_is_pinned() {
        let scopes = [Scope::Shared, Scope::owner(), Scope::user("ana")];
        let json = r#"["shared",{"user":null},{"user":"ana"}]"#;
        assert_eq!(serde_json::to_string(&scopes).unwrap(), json);
        assert_eq!(serde_json::from_str::<Vec<Scope>>(json).unwrap(), scopes);
    }
}
