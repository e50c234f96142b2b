//! Copies of a whole home: backups, and the archives that profiles travel in.

mod backup;
mod pack;
mod snapshot;
mod unpack;

use std::path::PathBuf;

pub(crate) use self::pack::{Format, pack};
pub(crate) use self::snapshot::{copy_database, copy_tree, is_damage, is_transient};
pub(crate) use self::unpack::unpack;

/// What a backup, an export or an import did.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Copied {
    /// How many files were copied.
    pub files: usize,
    /// What was left out or deserves a look, with the reason.
    pub notes: Vec<String>,
    /// The folder that now holds the files that an import replaced.
    pub replaced_in: Option<PathBuf>,
}
