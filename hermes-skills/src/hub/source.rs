//! The `SkillSource` trait, and what it returns.

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{Manifest, SkillError, SkillFiles};

/// A place that skills are installed from. A source only finds and downloads; the
/// [`Hub`](super::Hub) checks, scans, installs and records.
#[async_trait]
pub trait SkillSource: Send + Sync {
    /// A short name for listings and the lock file, such as `lobehub`.
    fn name(&self) -> &str;

    /// Downloads the whole skill. `None` means that `identifier` is not one of this source's.
    async fn fetch(&self, identifier: &str) -> Result<Option<Package>, SkillError>;

    /// Everything that the source offers. By default, nothing.
    async fn browse(&self) -> Result<Vec<Offer>, SkillError> {
        Ok(Vec::new())
    }
}

#[async_trait]
#[deny(clippy::missing_trait_methods)]
impl<T: SkillSource + ?Sized> SkillSource for Arc<T> {
    fn name(&self) -> &str {
        (**self).name()
    }

    async fn fetch(&self, identifier: &str) -> Result<Option<Package>, SkillError> {
        (**self).fetch(identifier).await
    }

    async fn browse(&self) -> Result<Vec<Offer>, SkillError> {
        (**self).browse().await
    }
}

/// A skill that can be installed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Offer {
    /// What to pass to [`Hub::fetch`](super::Hub::fetch).
    pub identifier: String,
    /// Its name.
    pub name: String,
    /// Its publisher's description. Untrusted text.
    pub description: String,
}

impl Offer {
    /// An offer.
    pub fn new(
        identifier: impl Into<String>,
        name: impl Into<String>,
        description: impl Into<String>,
    ) -> Self {
        Self { identifier: identifier.into(), name: name.into(), description: description.into() }
    }
}

/// A downloaded skill.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Package {
    /// The identifier that fetches this very skill again, for updates.
    pub identifier: String,
    /// Its files.
    pub files: SkillFiles,
    /// The commit that they were taken from, if the source has commits.
    pub commit: Option<String>,
    /// How far its publisher is trusted.
    pub trust: Trust,
}

impl Package {
    /// A community skill with no commit.
    pub fn new(identifier: impl Into<String>, files: SkillFiles) -> Self {
        Self { identifier: identifier.into(), files, commit: None, trust: Trust::Community }
    }

    /// What its `SKILL.md` says. Without a name there, the identifier's last part is the name.
    pub fn manifest(&self) -> Manifest {
        Manifest::parse(&self.files.main_text(), folder_name(&self.identifier))
    }
}

/// The last part of an identifier or a path.
pub(super) fn folder_name(identifier: &str) -> &str {
    let last =
        identifier.rsplit(['/', '#', ':']).find(|part| !part.is_empty()).unwrap_or(identifier);
    last.split('@').next().unwrap_or(last).trim_end_matches(".git")
}

/// How far a publisher is trusted. It decides what a scan's findings lead to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Trust {
    /// Anybody.
    Community,
    /// A known publisher, whose skills are installed despite findings that call for caution.
    Trusted,
}
