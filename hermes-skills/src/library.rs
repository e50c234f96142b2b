//! The `SkillLibrary` trait, and what it takes and returns.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use hermes_types::Scope;
use serde::Serialize;
use serde_json::Value;

use crate::{Manifest, SkillError, SkillErrorKind, SkillFile, SkillFiles};

/// Where skills, and the records about them, are stored.
///
/// A library only stores. Validation, protection, history, evidence, proposals and ageing are
/// written once, in [`Skills`](crate::Skills), which is also what applications call.
///
/// The scope says on whose behalf a call is made, for auditing or access control. It does not
/// divide the data: whatever is committed in one scope, such as a guest's proposal, is read in
/// every scope.
#[async_trait]
pub trait SkillLibrary: Send + Sync {
    /// The skills on a shelf. Of two with one name, the earlier is the one that the name means.
    /// A skill that cannot be read is a [`Problem`], not an error. This is called for every
    /// session, so it should not read whole skills.
    async fn list(&self, scope: &Scope, shelf: Shelf) -> Result<Listing, SkillError>;

    /// Every file of the skill at `path`.
    async fn files(
        &self,
        scope: &Scope,
        shelf: Shelf,
        path: &str,
    ) -> Result<SkillFiles, SkillError>;

    /// The record of this kind under `key`, or all of them for `None`, each with its key.
    async fn records(
        &self,
        scope: &Scope,
        kind: RecordKind,
        key: Option<&str>,
    ) -> Result<Vec<(String, Value)>, SkillError>;

    /// Makes all of the changes or none. If anything is not as a change expects, the error's kind
    /// is [`Conflict`](SkillErrorKind::Conflict). No two changes concern the same thing.
    async fn commit(&self, scope: &Scope, changes: Vec<Change>) -> Result<(), SkillError>;

    /// The paths of the files of an active skill.
    async fn file_paths(&self, scope: &Scope, path: &str) -> Result<Vec<String>, SkillError> {
        let files = self.files(scope, Shelf::Active, path).await?;
        Ok(files.iter().map(|(path, _)| path.to_owned()).collect())
    }

    /// One file of an active skill.
    async fn file(&self, scope: &Scope, path: &str, file: &str) -> Result<SkillFile, SkillError> {
        let files = self.files(scope, Shelf::Active, path).await?;
        let missing = || SkillError::not_found(format!("`{path}` has no file `{file}`"));
        files.get(file).cloned().ok_or_else(missing)
    }

    /// Saves a copy of both shelves and all records, and returns it with an id that is unique.
    /// The curator refuses to work on a library without snapshots.
    async fn snapshot(&self, _scope: &Scope, _wanted: Snapshot) -> Result<Snapshot, SkillError> {
        Err(SkillError::new(SkillErrorKind::Unsupported, "this skill library has no snapshots"))
    }

    /// The snapshots, oldest first.
    async fn snapshots(&self, _scope: &Scope) -> Result<Vec<Snapshot>, SkillError> {
        Ok(Vec::new())
    }

    /// Saves the library as the request's `backup`, and makes everything exactly as it was at the
    /// snapshot with the request's `id`. No commit may land between the two, and no snapshot is
    /// removed. Returns the backup, with an id that is unique.
    async fn restore_snapshot(
        &self,
        _scope: &Scope,
        request: RestoreRequest,
    ) -> Result<Snapshot, SkillError> {
        Err(SkillError::not_found(format!("there is no snapshot `{}`", request.id)))
    }
}

#[async_trait]
#[deny(clippy::missing_trait_methods)]
impl<T: SkillLibrary + ?Sized> SkillLibrary for Arc<T> {
    async fn list(&self, scope: &Scope, shelf: Shelf) -> Result<Listing, SkillError> {
        (**self).list(scope, shelf).await
    }

    async fn files(
        &self,
        scope: &Scope,
        shelf: Shelf,
        path: &str,
    ) -> Result<SkillFiles, SkillError> {
        (**self).files(scope, shelf, path).await
    }

    async fn records(
        &self,
        scope: &Scope,
        kind: RecordKind,
        key: Option<&str>,
    ) -> Result<Vec<(String, Value)>, SkillError> {
        (**self).records(scope, kind, key).await
    }

    async fn commit(&self, scope: &Scope, changes: Vec<Change>) -> Result<(), SkillError> {
        (**self).commit(scope, changes).await
    }

    async fn file_paths(&self, scope: &Scope, path: &str) -> Result<Vec<String>, SkillError> {
        (**self).file_paths(scope, path).await
    }

    async fn file(&self, scope: &Scope, path: &str, file: &str) -> Result<SkillFile, SkillError> {
        (**self).file(scope, path, file).await
    }

    async fn snapshot(&self, scope: &Scope, wanted: Snapshot) -> Result<Snapshot, SkillError> {
        (**self).snapshot(scope, wanted).await
    }

    async fn snapshots(&self, scope: &Scope) -> Result<Vec<Snapshot>, SkillError> {
        (**self).snapshots(scope).await
    }

    async fn restore_snapshot(
        &self,
        scope: &Scope,
        request: RestoreRequest,
    ) -> Result<Snapshot, SkillError> {
        (**self).restore_snapshot(scope, request).await
    }
}

/// The two places in a library.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Shelf {
    /// Skills in use.
    Active,
    /// Skills that were put away, and can be restored.
    Archive,
}

/// What is on a shelf.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Listing {
    /// The skills.
    pub entries: Vec<SkillEntry>,
    /// What could not be read.
    pub problems: Vec<Problem>,
}

/// A stored skill, without its content.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SkillEntry {
    /// Its place, such as `devops/rotate-logs`. Unique on its shelf.
    pub path: String,
    /// The first part of a path that has several.
    pub category: Option<String>,
    /// What its `SKILL.md` says.
    pub manifest: Manifest,
    /// Where it comes from, as far as the library can tell without its history.
    pub origin: SkillOrigin,
    /// Its folder on this machine, if it has one.
    pub dir: Option<PathBuf>,
}

impl SkillEntry {
    /// A local skill at `path`.
    pub fn new(path: impl Into<String>, manifest: Manifest) -> Self {
        let path = path.into();
        let category = path.split_once('/').map(|(category, _)| category.to_owned());
        Self { path, category, manifest, origin: SkillOrigin::Local, dir: None }
    }

    /// A local skill at `path` with these files.
    pub fn from_files(path: &str, files: &SkillFiles) -> Self {
        Self::new(path, Manifest::parse(&files.main_text(), last_part(path)))
    }
}

pub(crate) fn last_part(path: &str) -> &str {
    path.rsplit(['/', ':']).next().unwrap_or(path)
}

/// Where a skill comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SkillOrigin {
    /// Written here, by a person or the agent.
    Local,
    /// Installed from elsewhere.
    Installed,
    /// In an extra folder, which is never written to.
    External,
    /// Compiled into the program.
    BuiltIn,
}

impl SkillOrigin {
    /// `local`, `installed`, `external` or `built_in`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Local => "local",
            Self::Installed => "installed",
            Self::External => "external",
            Self::BuiltIn => "built_in",
        }
    }

    /// Whether a change goes to a local copy, which then takes its place.
    pub(crate) fn is_read_only(self) -> bool {
        matches!(self, Self::External | Self::BuiltIn)
    }
}

/// Something wrong with one skill or record, which does not affect the others.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Problem {
    /// The file concerned.
    pub file: String,
    /// The line in it, counted from 1.
    pub line: Option<usize>,
    /// What is wrong.
    pub message: String,
}

impl Problem {
    /// A problem with a whole file.
    pub fn new(file: impl Into<String>, message: impl Into<String>) -> Self {
        Self { file: file.into(), line: None, message: message.into() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", self.file, self.message),
            None => write!(f, "{}: {}", self.file, self.message),
        }
    }
}

/// A family of JSON records. A library stores them by kind and key, and need not understand them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RecordKind(&'static str);

impl RecordKind {
    pub(crate) const USAGE: Self = Self("usage");
    pub(crate) const HISTORY: Self = Self("history");
    pub(crate) const CONTENT: Self = Self("content");
    pub(crate) const EVIDENCE: Self = Self("evidence");
    pub(crate) const PROPOSAL: Self = Self("proposals");
    pub(crate) const PROCEDURES: Self = Self("procedures");
    pub(crate) const CURATOR: Self = Self("curator");
    pub(crate) const ACTIVITY: Self = Self("activity");
    /// The hub's files, for a library that has no folder, each under its path in one.
    #[cfg(any(feature = "hub", feature = "postgres"))]
    pub(crate) const HUB: Self = Self("hub");

    /// The kind with this name, for testing a library.
    ///
    /// # Panics
    ///
    /// Unless the name is one or more lower-case ASCII letters.
    pub const fn new(name: &'static str) -> Self {
        let mut rest = name.as_bytes();
        while let [b'a'..=b'z', others @ ..] = rest {
            rest = others;
        }
        assert!(rest.is_empty() && !name.is_empty(), "a kind's name is lower-case ASCII letters");
        Self(name)
    }

    /// Its name: lower-case ASCII letters.
    pub fn as_str(self) -> &'static str {
        self.0
    }
}

/// One part of a [`commit`](SkillLibrary::commit). A library answers a variant that it does not
/// know with [`Unsupported`](SkillErrorKind::Unsupported).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Change {
    /// Makes the active skill at `path` consist of exactly `files`.
    #[non_exhaustive]
    Put {
        /// The skill's place.
        path: String,
        /// Its new content.
        files: SkillFiles,
        /// The [digest](SkillFiles::digest) of what is there now, or `None` if the place is free.
        expected: Option<String>,
    },
    /// Moves a skill to a free place.
    #[non_exhaustive]
    Move {
        /// Where it is.
        from: (Shelf, String),
        /// Where it goes.
        to: (Shelf, String),
        /// Its [digest](SkillFiles::digest).
        expected: String,
    },
    /// Sets or removes a record.
    #[non_exhaustive]
    Record {
        /// Its kind.
        kind: RecordKind,
        /// Its key, which may be any text.
        key: String,
        /// The new value, or `None` to remove it.
        value: Option<Value>,
        /// The present value, or `None` if there is none.
        expected: Option<Value>,
    },
}

impl Change {
    /// A [`Put`](Self::Put).
    pub fn put(path: impl Into<String>, files: SkillFiles, expected: Option<String>) -> Self {
        Self::Put { path: path.into(), files, expected }
    }

    /// A [`Move`](Self::Move).
    pub fn move_skill(from: (Shelf, String), to: (Shelf, String), expected: String) -> Self {
        Self::Move { from, to, expected }
    }

    /// A [`Record`](Self::Record).
    pub fn record(
        kind: RecordKind,
        key: impl Into<String>,
        value: Option<Value>,
        expected: Option<Value>,
    ) -> Self {
        Self::Record { kind, key: key.into(), value, expected }
    }
}

/// A saved copy of a whole library.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Snapshot {
    /// Its name: the time, with a number added if that is taken.
    pub id: String,
    /// Why it was made.
    pub reason: String,
    /// When.
    pub created_at: SystemTime,
}

impl Snapshot {
    /// A snapshot named after its time.
    pub fn new(reason: impl Into<String>, created_at: SystemTime) -> Self {
        let id = crate::time::format(created_at, "%Y-%m-%dT%H-%M-%SZ");
        Self { id, reason: reason.into(), created_at }
    }

    const BEFORE_ROLLBACK: &str = "before a rollback";

    /// Whether it holds what a rollback replaced.
    pub fn is_before_rollback(&self) -> bool {
        self.reason == Self::BEFORE_ROLLBACK
    }

    /// This snapshot, numbered so that it comes after any of `others` from the same second.
    pub fn after(mut self, others: &[Self]) -> Self {
        let base = self.id.clone();
        let mut number = 0;
        while number < 99
            && others.iter().any(|other| other.id.starts_with(&base) && other.id >= self.id)
        {
            number += 1;
            self.id = format!("{base}-{number:02}");
        }
        self
    }
}

/// The argument of [`SkillLibrary::restore_snapshot`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RestoreRequest {
    /// The snapshot to bring back.
    pub id: String,
    /// The snapshot to save first, of all that is about to be replaced. It has yet to be
    /// [numbered](Snapshot::after).
    pub backup: Snapshot,
}

impl RestoreRequest {
    /// A rollback, at the time `now`, to the snapshot with this id.
    pub fn new(id: impl Into<String>, now: SystemTime) -> Self {
        Self { id: id.into(), backup: Snapshot::new(Snapshot::BEFORE_ROLLBACK, now) }
    }
}
