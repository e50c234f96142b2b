//! Finding skills that others have published, and installing them.
//!
//! ```no_run
//! # async fn install() -> Result<(), hermes_skills::SkillError> {
//! use hermes_skills::hub::{Hub, InstallOptions};
//! use hermes_skills::{SkillFolder, Skills};
//!
//! let hub = Hub::new(Skills::new(SkillFolder::open("skills")?), "skills/.hub");
//! let fetched = hub.fetch("anthropics/skills/skill-creator").await?;
//! hub.install(&fetched, &InstallOptions::default()).await?;
//! # Ok(()) }
//! ```

mod github;
mod install;
mod lobehub;
mod location;
mod records;
mod scan;
mod source;
mod tap;
mod tool;
mod tree;
mod web;

use std::collections::HashSet;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use futures::future::join_all;
use serde::Deserialize;
use serde_json::json;

pub use github::GitHub;
pub use install::{Fetched, InstallOptions, Update, UpdateOptions};
pub use lobehub::LobeHub;
pub use scan::{Finding, Verdict};
pub use source::{Offer, Package, SkillSource, Trust};
pub use tap::Tap;

use self::records::{Cache, Locked};
use self::tap::TapSource;
use crate::folder::blocking;
use crate::search::{Described, best};
use crate::{Manifest, SkillError, Skills};

const MAX_IDENTIFIER_BYTES: usize = 2000;

/// An alias, a repository and the folder of its skills.
const PRESET_TAPS: [(Option<&str>, &str, &str); 3] = [
    (Some("bundled"), "NousResearch/hermes-agent", "skills"),
    (Some("official"), "NousResearch/hermes-agent", "optional-skills"),
    (None, "anthropics/skills", "skills"),
];

/// Installs skills into a library, from GitHub, git URLs, folders and any [`SkillSource`].
#[derive(Clone)]
pub struct Hub {
    skills: Skills,
    dir: PathBuf,
    github: GitHub,
    has_presets: bool,
    records_in_library: bool,
    sources: Vec<Arc<dyn SkillSource>>,
}

/// What the sources offer. One that is down does not hide the others.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Offers {
    /// The skills.
    pub offers: Vec<Offer>,
    /// For each source that could not be listed, its name and the reason.
    pub failures: Vec<String>,
}

impl Hub {
    /// A hub that keeps its lock file, taps and cache in `dir`. For a
    /// [`SkillFolder`](crate::SkillFolder), that is the folder's `.hub`.
    pub fn new(skills: Skills, dir: impl Into<PathBuf>) -> Self {
        Self {
            skills,
            dir: dir.into(),
            github: GitHub::new(),
            has_presets: false,
            records_in_library: false,
            sources: Vec::new(),
        }
    }

    /// Keeps the lock file and the taps in the library, for one that is not a folder on this machine.
    pub fn with_records_in_library(self) -> Self {
        Self { records_in_library: true, ..self }
    }

    /// Sets how GitHub is reached.
    pub fn with_github(self, github: GitHub) -> Self {
        Self { github, ..self }
    }

    /// Also lists the original's skills, as `bundled/…` and `official/…`, and Anthropic's.
    pub fn with_preset_taps(self) -> Self {
        Self { has_presets: true, ..self }
    }

    /// Adds a source, such as [`LobeHub`]. It is asked about an identifier before GitHub is.
    pub fn with_source(mut self, source: impl SkillSource + 'static) -> Self {
        self.sources.push(Arc::new(source));
        self
    }

    /// Downloads and scans a skill. A bare name works if exactly one listed skill has it.
    pub async fn fetch(&self, identifier: &str) -> Result<Fetched, SkillError> {
        let identifier = identifier.trim();
        if identifier.is_empty()
            || identifier.len() > MAX_IDENTIFIER_BYTES
            || identifier.contains(char::is_control)
        {
            return Err(SkillError::invalid(
                "a skill's identifier is one line of at most 2,000 bytes, such as OWNER/REPO/SKILL",
            ));
        }
        let is_name = !identifier.contains('/') && !location::is_location(identifier);
        let identifier = if is_name { self.resolve(identifier).await? } else { identifier.into() };
        let general: [Arc<dyn SkillSource>; 2] =
            [Arc::new(self.github.clone()), Arc::new(location::Locations)];
        for source in self.sources.iter().cloned().chain(self.presets()).chain(general) {
            if let Some(package) = source.fetch(&identifier).await? {
                return blocking(move || Fetched::new(source.name().to_owned(), package)).await;
            }
        }
        Err(SkillError::invalid(format!(
            "{identifier:?} is not OWNER/REPO/SKILL, a git URL or the path of a folder"
        )))
    }

    async fn resolve(&self, name: &str) -> Result<String, SkillError> {
        let Offers { offers, failures } = self.browse().await?;
        let named: Vec<_> = offers
            .into_iter()
            .filter(|offer| offer.name.eq_ignore_ascii_case(name))
            .map(|offer| offer.identifier)
            .collect();
        match &named[..] {
            [only] => Ok(only.clone()),
            [] => Err(SkillError::not_found(
                [format!("no source lists a skill `{name}`")]
                    .into_iter()
                    .chain(failures)
                    .collect::<Vec<_>>()
                    .join("; "),
            )),
            _ => Err(SkillError::invalid(format!(
                "several skills are called `{name}`; name one: {}",
                named.join(", ")
            ))),
        }
    }

    /// Everything that the taps and sources offer. A listing from the network is kept for an hour.
    pub async fn browse(&self) -> Result<Offers, SkillError> {
        let taps = self.taps().await?.into_iter().map(|tap| {
            let is_local = std::path::Path::new(&tap.repo).is_absolute();
            ((!is_local).then(|| format!("{} {}", tap.repo, tap.path)), self.tap_source(tap, None))
        });
        let others = self
            .presets()
            .chain(self.sources.iter().cloned())
            .map(|source| (Some(source.name().to_owned()), source));
        let listings: Vec<_> =
            taps.chain(others).map(|(key, source)| self.list(source, key)).collect();
        let (mut all, mut seen) = (Offers::default(), HashSet::new());
        for listing in join_all(listings).await {
            match listing {
                Ok(offers) => all.offers.extend(
                    offers.into_iter().filter(|offer| seen.insert(offer.identifier.clone())),
                ),
                Err(failure) => all.failures.push(failure),
            }
        }
        Ok(all)
    }

    async fn list(
        &self,
        source: Arc<dyn SkillSource>,
        cache_key: Option<String>,
    ) -> Result<Vec<Offer>, String> {
        let (cache, now) = (cache_key.map(|key| Cache::of(&self.dir, &key)), self.skills.now());
        if let Some(cache) = &cache
            && let Some(offers) = cache.read(now).await
        {
            return Ok(offers);
        }
        let offers =
            source.browse().await.map_err(|error| format!("{}: {error}", source.name()))?;
        if let Some(cache) = cache {
            cache.write(now, offers.clone()).await;
        }
        Ok(offers)
    }

    /// The offers that best match `query`, best first. The query never leaves this machine.
    pub async fn search(&self, query: &str, limit: usize) -> Result<Offers, SkillError> {
        let Offers { offers, failures } = self.browse().await?;
        let listed: Vec<_> = offers.into_iter().map(Listed::new).collect();
        let offers =
            best(&listed, query, limit).into_iter().map(|listed| listed.0.clone()).collect();
        Ok(Offers { offers, failures })
    }

    /// The taps that the user has added.
    pub async fn taps(&self) -> Result<Vec<Tap>, SkillError> {
        Ok(Vec::deserialize(&Locked::taps(self).await?.value["taps"]).unwrap_or_default())
    }

    /// Adds a tap, without contacting it. Returns `false` if it was there already.
    pub async fn add_tap(&self, tap: &Tap) -> Result<bool, SkillError> {
        let is_it =
            |other: &serde_json::Value| Tap::deserialize(other).is_ok_and(|other| other == *tap);
        self.change_taps(|taps| taps.extend((!taps.iter().any(is_it)).then(|| json!(tap)))).await
    }

    /// Removes the taps on `repo`, and leaves their skills. Returns `false` if there was none.
    pub async fn remove_tap(&self, repo: &str) -> Result<bool, SkillError> {
        let repo = Tap::parse(repo).map_or(repo.into(), |tap| tap.repo);
        self.change_taps(|taps| taps.retain(|tap| tap["repo"] != repo)).await
    }

    async fn change_taps(
        &self,
        change: impl FnOnce(&mut Vec<serde_json::Value>),
    ) -> Result<bool, SkillError> {
        self.skills.require_owner()?;
        let mut file = Locked::taps(self).await?;
        let before = file.value.clone();
        file.value["taps"].as_array_mut().map(change);
        let changed = file.value != before;
        if changed {
            file.save().await?;
        }
        Ok(changed)
    }

    fn presets(&self) -> impl Iterator<Item = Arc<dyn SkillSource>> {
        let presets = PRESET_TAPS.into_iter().filter(|_| self.has_presets);
        presets.map(|(alias, repo, path)| {
            self.tap_source(Tap { repo: repo.into(), path: path.into() }, alias)
        })
    }

    fn tap_source(&self, tap: Tap, alias: Option<&'static str>) -> Arc<dyn SkillSource> {
        Arc::new(TapSource { tap, alias, github: self.github.clone() })
    }
}

impl fmt::Debug for Hub {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hub").field("dir", &self.dir).finish_non_exhaustive()
    }
}

/// An offer in the form that the skill search reads.
struct Listed(Offer, Manifest);

impl Listed {
    fn new(offer: Offer) -> Self {
        let (name, description) = (offer.name.clone(), offer.description.clone());
        Self(offer, Manifest { name, description, ..Manifest::default() })
    }
}

impl Described for Listed {
    fn manifest(&self) -> &Manifest {
        &self.1
    }
}
