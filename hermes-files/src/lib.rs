//! Tolerant reads and locked, atomic writes for the Hermes crates.
//!
//! People edit an agent's files with whatever editor they have, and several processes share them.
//! So text is read in any common encoding, and a change is *lock, re-read, change, write aside,
//! sync, rename*. Every function blocks; in async code, call it from `spawn_blocking`.
//!
//! ```
//! use hermes_files::{FileLock, read_text_if_exists, write_atomic};
//!
//! # let dir = tempfile::tempdir()?;
//! let path = dir.path().join("notes.md");
//! let _lock = FileLock::beside(&path)?;
//! let old = read_text_if_exists(&path, 1 << 20)?.unwrap_or_default();
//! let new = format!("{}- one more\n", old.as_str());
//! write_atomic(&path, old.format().encode(&new))?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `sqlite` | Checks and advice that the SQLite stores of the other Hermes crates share. Its functions are hidden |
//! | `zones` | Time zone look-up for the other Hermes crates. Its functions are hidden |

#[cfg(feature = "sqlite")]
mod database;
mod error;
mod lock;
mod read;
mod text;
mod write;
#[cfg(feature = "zones")]
mod zone;

#[cfg(feature = "sqlite")]
#[doc(hidden)]
pub use database::{check_not_emptied, database_problem};
pub use error::{FileError, FileErrorKind};
pub use lock::FileLock;
pub use read::{read_bytes, read_text, read_text_if_exists};
pub use text::{Encoding, Text, TextFormat, decode};
pub use write::{create_private_dir, write_atomic};
#[doc(hidden)]
pub use write::{is_left_aside, sync_parent};
#[cfg(feature = "zones")]
#[doc(hidden)]
pub use zone::{system_time_zone, time_zone};
