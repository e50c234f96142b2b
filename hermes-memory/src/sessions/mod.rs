//! Tier 2: every conversation.

#[cfg(feature = "testing")]
pub(crate) mod conformance;
mod deletion;
mod in_memory;
mod records;
mod rules;
mod search;
#[cfg(feature = "sqlite")]
mod sqlite;
mod store;

pub use deletion::Deletion;
pub use in_memory::InMemorySessions;
pub use records::{
    NewMessage, NewSession, Parent, SessionInfo, SessionQuery, StoredMessage, StoredSession,
};
pub(crate) use search::is_small_talk;
pub use search::{SearchHit, SearchQuery};
#[cfg(feature = "sqlite")]
pub use sqlite::{SqliteOptions, SqliteSessions};
pub use store::{Change, Lease, SessionStore};
