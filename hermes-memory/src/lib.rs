//! Notes, searchable conversations and external memory for agents.

mod error;
mod sessions;

pub use error::{MemoryError, MemoryErrorKind};
pub use sessions::{
    Change, Lease, NewMessage, NewSession, Parent, SessionInfo, SessionQuery, SessionStore,
    StoredMessage, StoredSession,
};
