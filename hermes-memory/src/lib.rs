//! Notes, searchable conversations and external memory for agents.

mod embed;
mod error;
mod sessions;

pub use embed::{EmbedPurpose, EmbedRequest, Embedder};
pub use error::{MemoryError, MemoryErrorKind};
pub use sessions::{
    Change, InMemorySessions, Lease, NewMessage, NewSession, Parent, SessionInfo, SessionQuery,
    SessionStore, StoredMessage, StoredSession,
};
