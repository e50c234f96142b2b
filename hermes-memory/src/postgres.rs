//! What the two PostgreSQL stores share.

use hermes_postgres::{DatabaseError, DatabaseErrorKind};
use hermes_types::{Scope, UserId};

use crate::{MemoryError, MemoryErrorKind};

impl From<DatabaseError> for MemoryError {
    fn from(error: DatabaseError) -> Self {
        let kind = match error.kind() {
            DatabaseErrorKind::Corrupt => MemoryErrorKind::Corrupt,
            DatabaseErrorKind::Invalid => MemoryErrorKind::Invalid,
            DatabaseErrorKind::LeaseLost | DatabaseErrorKind::AlreadyExists => {
                MemoryErrorKind::Conflict
            }
            _ => MemoryErrorKind::Unavailable,
        };
        Self::new(kind, error.to_string()).with_source(error)
    }
}

/// How a user is stored: `owner`, or `user:` and the name.
pub(crate) fn who_of(user: &UserId) -> String {
    user.name().map_or_else(|| "owner".into(), |name| format!("user:{name}"))
}

pub(crate) fn user_of(key: &str) -> UserId {
    key.strip_prefix("user:").map_or_else(UserId::owner, UserId::from)
}

pub(crate) fn scope_key(scope: &Scope) -> String {
    scope.user_id().map_or_else(|| "shared".into(), who_of)
}

pub(crate) fn scope_of(key: &str) -> Scope {
    if key == "shared" { Scope::Shared } else { Scope::User(user_of(key)) }
}
