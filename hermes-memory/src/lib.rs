//! Notes, searchable conversations and external memory for agents.

mod embed;
mod error;
mod sessions;

pub use embed::{EmbedPurpose, EmbedRequest, Embedder};
pub use error::{MemoryError, MemoryErrorKind};
pub use sessions::{
    Change, Deletion, InMemorySessions, Lease, NewMessage, NewSession, Parent, SessionInfo,
    SessionQuery, SessionStore, StoredMessage, StoredSession,
};
#[cfg(feature = "sqlite")]
pub use sessions::{SqliteOptions, SqliteSessions};
