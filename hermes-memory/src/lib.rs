//! Notes, searchable conversations and external memory for agents.

#[cfg(feature = "notes")]
mod disk;
mod embed;
mod error;
mod notes;
mod sessions;
#[cfg(feature = "testing")]
pub mod testing;

#[cfg(feature = "embeddings")]
pub use embed::MiniLm;
pub use embed::{EmbedPurpose, EmbedRequest, Embedder};
pub use error::{MemoryError, MemoryErrorKind};
#[cfg(feature = "embeddings")]
pub use hermes_http::{DownloadProgress, ModelHub};
#[cfg(feature = "notes")]
pub use notes::FileMemory;
pub use notes::{
    InMemoryNotes, MemoryStore, MergedNotes, NoteEdit, Notebook, Notes, NotesPrompt, NotesUpdate,
    RetiredNote,
};
pub use sessions::{
    Change, Deletion, InMemorySessions, Lease, NewMessage, NewSession, Parent, SessionInfo,
    SessionQuery, SessionStore, StoredMessage, StoredSession,
};
#[cfg(feature = "sqlite")]
pub use sessions::{SqliteOptions, SqliteSessions};
