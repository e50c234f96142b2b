//! A library of skills that an agent reads, writes and tends.
//!
//! A skill is a `SKILL.md` with its supporting files. A [`SkillLibrary`] stores them, and
//! [`Skills`] puts the rules around it: validation, history, evidence, proposals and ageing.
//!
//! ```
//! # #[cfg(feature = "folder")]
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use hermes_skills::{Author, Outcome, Patch, SkillFiles, SkillFolder, Skills, compose_skill};
//!
//! # let dir = tempfile::tempdir()?;
//! let skills = Skills::new(SkillFolder::open(dir.path())?);
//! let text = compose_skill("green-tea", "Brew green tea.", "Steep for two minutes.");
//! skills.create("green-tea", None, SkillFiles::new(text), &Author::person()).await?;
//! assert_eq!(skills.list().await?.search("brewing", 3)[0].id, "green-tea");
//!
//! // A person wrote it, so the agent's change waits for the owner.
//! let outcome = skills.patch("green-tea", &Patch::new("two", "ten"), &Author::agent()).await?;
//! assert!(matches!(outcome, Outcome::Proposed(_)));
//! # Ok(())
//! # }
//! # #[cfg(not(feature = "folder"))]
//! # fn main() {}
//! ```
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `folder` (default) | `SkillFolder` |
//! | `postgres` | `PostgresSkills` |
//! | `hub` | The module `hub`: finding and installing skills that others have published |
//! | `testing` | The module `testing`: the suite for a [`SkillLibrary`] |

mod author;
mod built_in;
mod catalog;
mod error;
mod files;
#[cfg(feature = "folder")]
mod folder;
#[cfg(feature = "hub")]
pub mod hub;
mod in_memory;
mod library;
mod manifest;
#[cfg(feature = "postgres")]
mod postgres;
mod search;
mod skills;
#[cfg(feature = "testing")]
pub mod testing;
mod time;
mod tools;
mod usage;

pub use author::{Author, AuthorKind};
pub use catalog::Catalog;
pub use error::{SkillError, SkillErrorKind};
pub use files::{SkillFile, SkillFiles};
#[cfg(feature = "folder")]
pub use folder::SkillFolder;
pub use hermes_types::{self as types, async_trait};
pub use in_memory::InMemorySkills;
pub use library::{
    Change, Listing, Problem, RecordKind, RestoreRequest, Shelf, SkillEntry, SkillLibrary,
    SkillOrigin, Snapshot,
};
pub use manifest::{Manifest, compose_skill, split_skill};
#[cfg(feature = "postgres")]
pub use postgres::PostgresSkills;
pub use skills::{
    Aged, Ageing, CuratorState, LoadedSkill, Observation, Outcome, Patch, Procedure, Proposal,
    Recurrence, Rollback, Skill, SkillIndex, SkillUse, Skills, Tally, Version,
};
pub use usage::{SkillState, SkillUsage};
