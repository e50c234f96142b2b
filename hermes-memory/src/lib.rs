//! Notes, searchable conversations and external memory for agents.
//!
//! | Tier | Trait | Use it through |
//! |---|---|---|
//! | Short notes that are always in the prompt | [`MemoryStore`] | [`Notebook`] |
//! | Every conversation, with search | [`SessionStore`] | the store itself |
//! | Memory that another system keeps | [`MemoryProvider`] | [`ExternalMemory`] |
//!
//! ```
//! use hermes_memory::types::Scope;
//! use hermes_memory::{InMemoryNotes, NoteEdit, Notebook};
//!
//! # #[tokio::main] async fn main() -> Result<(), hermes_memory::MemoryError> {
//! let notebook = Notebook::new(InMemoryNotes::new());
//! notebook.edit(&Scope::user("ana"), &[NoteEdit::add("Lives in Porto")]).await?;
//! assert!(notebook.prompt(Some(&"ana".into())).await.text.contains("Porto"));
//! # Ok(()) }
//! ```
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `notes` (default) | `FileMemory`, and `ExternalMemory::with_outbox` |
//! | `sqlite` (default) | `SqliteSessions` |
//! | `postgres` | `PostgresNotes` and `PostgresSessions` |
//! | `embeddings` | `MiniLm`, an [`Embedder`] that runs in the process |
//! | `embeddings-http` | `HttpEmbedder` |
//! | `honcho`, `openviking`, `mem0`, `hindsight`, `holographic`, `retaindb`, `byterover`, `supermemory` | That memory provider |
//! | `testing` | The module `testing`: a suite for the trait of each tier |

#[cfg(any(feature = "notes", feature = "postgres", feature = "sqlite"))]
mod blocking;
#[cfg(feature = "notes")]
mod disk;
#[cfg(any(feature = "notes", feature = "sqlite"))]
mod disk_error;
mod embed;
mod error;
mod external;
mod notes;
#[cfg(feature = "postgres")]
mod postgres;
mod sessions;
#[cfg(feature = "testing")]
pub mod testing;

#[cfg(feature = "embeddings-http")]
pub use embed::HttpEmbedder;
#[cfg(feature = "embeddings")]
pub use embed::MiniLm;
pub use embed::{EmbedPurpose, EmbedRequest, Embedder, Embeddings};
pub use error::{MemoryError, MemoryErrorKind};
#[cfg(feature = "byterover")]
pub use external::services::byterover::ByteRover;
#[cfg(feature = "hindsight")]
pub use external::services::hindsight::Hindsight;
#[cfg(feature = "holographic")]
pub use external::services::holographic::Holographic;
#[cfg(feature = "honcho")]
pub use external::services::honcho::Honcho;
#[cfg(feature = "_services-http")]
pub use external::services::http::ServiceAccess;
#[cfg(feature = "mem0")]
pub use external::services::mem0::Mem0;
#[cfg(feature = "openviking")]
pub use external::services::openviking::OpenViking;
#[cfg(feature = "retaindb")]
pub use external::services::retaindb::RetainDb;
#[cfg(feature = "supermemory")]
pub use external::services::supermemory::Supermemory;
pub use external::{
    EndedSession, ExternalMemory, FinishedTurn, InMemoryProvider, MemoryProvider, Prefetch,
};
#[cfg(feature = "embeddings")]
pub use hermes_http::{DownloadProgress, ModelHub};
#[cfg(feature = "postgres")]
pub use hermes_postgres::{Database, DatabaseError, DatabaseErrorKind, DatabaseOptions};
pub use hermes_types::{self as types, async_trait};
#[cfg(feature = "notes")]
pub use notes::FileMemory;
#[cfg(feature = "postgres")]
pub use notes::PostgresNotes;
pub use notes::{
    InMemoryNotes, MemoryStore, MergedNotes, NoteEdit, Notebook, Notes, NotesPrompt, NotesUpdate,
    RetiredNote,
};
#[cfg(feature = "postgres")]
pub use sessions::PostgresSessions;
pub use sessions::{
    Change, Deletion, InMemorySessions, Lease, ModelCall, NewMessage, NewSession, Parent,
    SearchHit, SearchQuery, SessionInfo, SessionQuery, SessionStore, StoredMessage, StoredSession,
};
#[cfg(feature = "sqlite")]
pub use sessions::{SqliteOptions, SqliteSessions};
