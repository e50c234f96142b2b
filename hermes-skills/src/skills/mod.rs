//! The rules of a skill library, written once for every store.

mod ageing;
mod batch;
mod change;
mod documents;
mod evidence;
mod history;
mod index;
mod procedures;
mod proposals;
mod snapshots;
mod validate;
mod view;
mod write;

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::time::SystemTime;

use hermes_types::{BoxError, Scope, UserId};
use serde_json::Value;

pub use ageing::{Aged, Ageing, CuratorState};
pub use evidence::{Observation, SkillUse, Tally};
pub use history::Version;
pub use index::{Skill, SkillIndex};
pub use procedures::{Procedure, Recurrence};
pub use proposals::Proposal;
pub use snapshots::Rollback;
pub use view::LoadedSkill;
pub use write::{Outcome, Patch};

use crate::{SkillEntry, SkillError, SkillFiles, SkillLibrary, SkillOrigin};

type Names = Pin<Box<dyn Future<Output = Result<Vec<String>, BoxError>> + Send>>;
type Needed = dyn Fn() -> Names + Send + Sync;
type VariableCheck = dyn Fn(&str) -> bool + Send + Sync;

/// A [`SkillLibrary`] with its rules: what is offered, what may be written and by whom, and what
/// is remembered of each change and use. Cheap to clone.
///
/// A skill is named by its name or, where names clash, by its path. A new `Skills` acts for the
/// owner; [`for_user`](Self::for_user) gives one that acts for somebody else.
#[derive(Clone)]
pub struct Skills {
    library: Arc<dyn SkillLibrary>,
    scope: Scope,
    settings: Arc<Settings>,
    clock: Arc<dyn Fn() -> SystemTime + Send + Sync>,
    /// Keeps the writers of one process from making each other retry.
    writing: Arc<tokio::sync::Mutex<()>>,
    dry_run: bool,
    expected: Option<Arc<str>>,
}

#[derive(Clone, Default)]
struct Settings {
    built_in: Vec<(SkillEntry, SkillFiles)>,
    disabled: Vec<String>,
    environments: Vec<String>,
    platform: String,
    config: Value,
    has_variable: Option<Arc<VariableCheck>>,
    keep_placeholders: bool,
    needs_approval: bool,
    needed: Option<Arc<Needed>>,
    documents: std::collections::BTreeMap<String, std::path::PathBuf>,
}

impl Skills {
    /// Puts the rules around `library`.
    pub fn new(library: impl SkillLibrary + 'static) -> Self {
        Self {
            library: Arc::new(library),
            scope: Scope::Shared,
            settings: Arc::new(Settings {
                platform: std::env::consts::OS.into(),
                ..Settings::default()
            }),
            clock: Arc::new(SystemTime::now),
            writing: Arc::default(),
            dry_run: false,
            expected: None,
        }
    }

    fn set(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(Arc::make_mut(&mut self.settings));
        self
    }

    /// Adds a read-only skill at a path such as `productivity/daily-summary`. A stored skill of
    /// the same name takes its place.
    pub fn with_built_in(self, path: &str, files: SkillFiles) -> Self {
        let mut entry = SkillEntry::from_files(path, &files);
        entry.path = format!("builtin:{path}");
        entry.origin = SkillOrigin::BuiltIn;
        self.set(|settings| settings.built_in.push((entry, files)))
    }

    /// Keeps the named skills from the agent.
    pub fn with_disabled(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.set(|settings| settings.disabled.extend(names.into_iter().map(Into::into)))
    }

    /// Sets the system that skills run on: `linux`, `macos` or `windows`. By default, this one.
    pub fn with_platform(self, platform: impl Into<String>) -> Self {
        self.set(|settings| settings.platform = platform.into())
    }

    /// Names a runtime environment, such as `docker`, whose skills are to be offered.
    pub fn with_environment(self, name: impl Into<String>) -> Self {
        self.set(|settings| settings.environments.push(name.into()))
    }

    /// Sets the values for the keys that skills declare under `metadata.hermes.config`.
    pub fn with_config(self, values: Value) -> Self {
        self.set(|settings| settings.config = values)
    }

    /// Says which environment variables are set, so that a loaded skill can name those it lacks.
    pub fn with_variable_check(
        self,
        is_set: impl Fn(&str) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.set(|settings| settings.has_variable = Some(Arc::new(is_set)))
    }

    /// Sets whether `${HERMES_SKILL_DIR}` and `${HERMES_SESSION_ID}` are filled in. They are by
    /// default.
    pub fn with_placeholders(self, fill: bool) -> Self {
        self.set(|settings| settings.keep_placeholders = !fill)
    }

    /// Sets whether every change by the agent becomes a proposal, also to its own skills.
    pub fn with_approval(self, needed: bool) -> Self {
        self.set(|settings| settings.needs_approval = needed)
    }

    /// Sets how to find the names of the skills that something depends on, such as scheduled jobs.
    /// They do not age, and a model may merge one into another but not otherwise archive it.
    ///
    /// A failure of `names` is `Unavailable`, unless it is a [`SkillError`] of another kind.
    pub fn with_needed<F>(self, names: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Vec<String>, BoxError>> + Send + 'static,
    {
        self.set(|settings| settings.needed = Some(Arc::new(move || Box::pin(names()))))
    }

    /// Replaces the clock, for tests and simulations.
    pub fn with_clock(mut self, clock: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        self.clock = Arc::new(clock);
        self
    }

    /// The same skills, on behalf of `user`. A guest reads active skills, and whatever they write
    /// becomes a proposal. History, evidence and other users' proposals are closed to them.
    pub fn for_user(&self, user: &UserId) -> Self {
        let scope = if user.is_owner() { Scope::Shared } else { Scope::User(user.clone()) };
        Self { scope, ..self.clone() }
    }

    /// The same skills, with every change checked and answered as usual, and then dropped.
    pub fn dry_run(&self) -> Self {
        Self { dry_run: true, ..self.clone() }
    }

    /// The same skills, for an edit of a skill as it was read: unless its files still have this
    /// [digest](SkillFiles::digest), changing it is a [`Conflict`](crate::SkillErrorKind::Conflict).
    pub fn expecting(&self, digest: &str) -> Self {
        Self { expected: Some(digest.into()), ..self.clone() }
    }

    /// Whether this is a [`dry_run`](Self::dry_run).
    pub fn is_dry_run(&self) -> bool {
        self.dry_run
    }

    /// The time by this library's clock.
    pub fn now(&self) -> SystemTime {
        (self.clock)()
    }

    #[cfg(feature = "hub")]
    pub(crate) fn library(&self) -> &dyn SkillLibrary {
        &*self.library
    }

    fn user(&self) -> UserId {
        self.scope.user_id().cloned().unwrap_or(UserId::owner())
    }

    pub(crate) fn require_owner(&self) -> Result<(), SkillError> {
        match self.user().is_owner() {
            true => Ok(()),
            false => Err(SkillError::denied("only the owner may do that")),
        }
    }
}

impl<L: SkillLibrary + 'static> From<L> for Skills {
    fn from(library: L) -> Self {
        Self::new(library)
    }
}

impl fmt::Debug for Skills {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Skills").field("scope", &self.scope).finish_non_exhaustive()
    }
}
