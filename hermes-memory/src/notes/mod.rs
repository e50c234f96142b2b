//! Tier 1: short notes that are always in the prompt.

#[cfg(feature = "testing")]
pub(crate) mod conformance;
mod details;
mod edit;
#[cfg(feature = "notes")]
mod file;
mod format;
mod in_memory;
mod merge;
mod notebook;
#[cfg(feature = "postgres")]
mod postgres;
mod prompt;
mod store;
mod tool;

pub use edit::NoteEdit;
#[cfg(feature = "notes")]
pub use file::FileMemory;
pub use in_memory::InMemoryNotes;
pub use merge::MergedNotes;
pub use notebook::Notebook;
#[cfg(feature = "postgres")]
pub use postgres::PostgresNotes;
pub use prompt::NotesPrompt;
pub use store::{MemoryStore, Notes, NotesUpdate, RetiredNote};
