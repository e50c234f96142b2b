//! Tier 2: every conversation.

mod in_memory;
mod records;
mod rules;
mod store;

pub use in_memory::InMemorySessions;
pub use records::{
    NewMessage, NewSession, Parent, SessionInfo, SessionQuery, StoredMessage, StoredSession,
};
pub use store::{Change, Lease, SessionStore};
