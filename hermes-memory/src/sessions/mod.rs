//! Tier 2: every conversation.

mod records;
mod store;

pub use records::{
    NewMessage, NewSession, Parent, SessionInfo, SessionQuery, StoredMessage, StoredSession,
};
pub use store::{Change, Lease, SessionStore};
