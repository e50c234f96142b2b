//! Tier 2: every conversation.

#[cfg(feature = "testing")]
pub(crate) mod conformance;
mod deletion;
mod in_memory;
#[cfg(feature = "postgres")]
mod postgres;
mod records;
mod rules;
mod search;
#[cfg(feature = "sqlite")]
mod sqlite;
mod store;
#[cfg(feature = "postgres")]
mod whole;

pub use deletion::Deletion;
pub use in_memory::InMemorySessions;
#[cfg(feature = "postgres")]
pub use postgres::PostgresSessions;
pub use records::{
    NewMessage, NewSession, Parent, SessionInfo, SessionQuery, StoredMessage, StoredSession,
};
pub(crate) use search::is_small_talk;
pub use search::{SearchHit, SearchQuery};
#[cfg(feature = "sqlite")]
pub use sqlite::{SqliteOptions, SqliteSessions};
pub use store::{Change, Lease, ModelCall, SessionStore};
