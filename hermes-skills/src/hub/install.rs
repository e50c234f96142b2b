//! Installing, updating and uninstalling.

use serde_json::{Value, json};

use super::records::{Locked, content_hash};
use super::scan::scan;
use super::source::folder_name;
use super::{Finding, Hub, Package, Trust, Verdict};
use crate::manifest::FrontMatter;
use crate::{Author, Outcome, Proposal, SkillError, SkillErrorKind, SkillFiles};

/// A skill that has been downloaded and scanned, and not yet installed.
#[derive(Clone, Debug)]
pub struct Fetched {
    source: String,
    package: Package,
    findings: Vec<Finding>,
}

impl Fetched {
    pub(super) fn new(source: String, package: Package) -> Result<Self, SkillError> {
        package.files.check()?;
        Ok(Self { source, findings: scan(&package.files), package })
    }

    /// The skill.
    pub fn package(&self) -> &Package {
        &self.package
    }

    /// What the scan found, the worst first.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// The worst of the findings.
    pub fn verdict(&self) -> Verdict {
        self.findings.first().map_or(Verdict::Safe, |finding| finding.verdict)
    }

    /// Refuses a skill whose findings are too bad for its publisher. `force` lifts that by one step.
    pub(super) fn admit(&self, force: bool) -> Result<(), SkillError> {
        let allowed = match (self.package.trust == Trust::Trusted, force) {
            (false, false) => Verdict::Safe,
            (true, true) => Verdict::Dangerous,
            _ => Verdict::Caution,
        };
        if self.verdict() <= allowed {
            return Ok(());
        }
        let findings: Vec<_> = self.findings.iter().take(5).map(ToString::to_string).collect();
        let can_force = self.verdict() == Verdict::Caution || self.package.trust == Trust::Trusted;
        let way = if can_force {
            "inspect it, and force the install if you trust it"
        } else {
            "it cannot be forced"
        };
        Err(SkillError::denied(format!(
            "{} did not pass the scan ({}); {way}",
            self.package.identifier,
            findings.join("; ")
        )))
    }
}

/// How to install a skill.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct InstallOptions {
    /// Another name than its own.
    pub name: Option<String>,
    /// The category to put it in.
    pub category: Option<String>,
    /// Accepts findings that call for caution and, from a trusted publisher, dangerous ones.
    pub force: bool,
}

/// How to update a skill.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct UpdateOptions {
    /// Accepts the same findings as [`InstallOptions::force`].
    pub force: bool,
}

/// What an update did.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Update {
    /// Its source has nothing new.
    Current,
    /// The new version is installed. The old one is in the history.
    Installed,
    /// The skill has been edited here, so the new version waits as a proposal.
    Proposed(Box<Proposal>),
}

impl Hub {
    /// Installs exactly what was fetched, all or nothing, and pins it in the lock file.
    /// Returns the skill's place in the library.
    pub async fn install(
        &self,
        fetched: &Fetched,
        options: &InstallOptions,
    ) -> Result<String, SkillError> {
        self.skills.require_owner()?;
        fetched.admit(options.force)?;
        let package = &fetched.package;
        let files = renamed(&package.files, options.name.as_deref());
        let own = [slug(&package.manifest().name), slug(folder_name(&package.identifier))]
            .into_iter()
            .find(|name| !name.is_empty());
        let name = options.name.clone().or(own).unwrap_or_default();
        let category = options.category.as_deref();
        let path = category.map_or(name.clone(), |category| format!("{category}/{name}"));
        let author = Author::installed().with_reason(describe("Installed", package));

        let mut lock = Locked::installed(self).await?;
        self.skills.dry_run().create(&name, category, files.clone(), &author).await?;
        let before = lock.value.clone();
        let entry = &mut lock.value["installed"][&name];
        *entry = json!({"install_path": path, "metadata": {"renamed_to": options.name}, "installed_at": self.timestamp()});
        self.pin(entry, fetched, &files);
        // The record goes first: after a crash, an entry without its skill does no harm.
        lock.save().await?;
        if let Err(error) = self.skills.create(&name, category, files, &author).await {
            lock.value = before;
            lock.save().await?;
            return Err(error);
        }
        Ok(path)
    }

    /// The names of the skills that were installed from a source.
    pub async fn installed(&self) -> Result<Vec<String>, SkillError> {
        let lock = Locked::installed(self).await?;
        Ok(lock.value["installed"]
            .as_object()
            .into_iter()
            .flat_map(|all| all.keys().cloned())
            .collect())
    }

    /// Fetches a skill again, and scans and installs it if it has changed. It never discards an edit.
    pub async fn update(&self, name: &str, options: &UpdateOptions) -> Result<Update, SkillError> {
        self.skills.require_owner()?;
        let (key, known) = self.entry(&Locked::installed(self).await?.value, name).await?;
        let fetched = self.fetch(known["identifier"].as_str().unwrap_or_default()).await?;

        let mut lock = Locked::installed(self).await?;
        let (_, mut entry) = self.entry(&lock.value, &key).await?;
        let path = entry["install_path"].as_str().unwrap_or_default();
        let skill = self.skills.find(path).await?;
        let live = content_hash(&self.skills.files_of(&skill).await?);
        if entry["proposed"]["content_hash"] == live {
            // The proposal from an earlier update has been accepted since.
            entry = entry["proposed"].clone();
            lock.value["installed"][&key] = entry.clone();
            lock.save().await?;
        }
        // A new version keeps the installed name, or it could take another skill's place.
        let name = &skill.manifest.name;
        let is_renamed =
            fetched.package.manifest().name != *name || entry["metadata"]["renamed_to"].is_string();
        let new = renamed(&fetched.package.files, is_renamed.then_some(name));
        let (path, pinned) =
            (skill.path.as_str(), entry["content_hash"].as_str().unwrap_or_default());
        if content_hash(&new) == pinned {
            return Ok(Update::Current);
        }
        fetched.admit(options.force)?;
        let reason = describe("Updated", &fetched.package);
        if live != pinned && live != content_hash(&new) {
            self.pin(&mut entry, &fetched, &new);
            lock.value["installed"][&key]["proposed"] = entry;
            lock.save().await?;
            return self
                .propose(path, new, format!("{reason}. Accepting replaces the edits made here."))
                .await;
        }
        let outcome = self
            .skills
            .replace(path, new.clone(), &Author::installed().with_reason(reason))
            .await?;
        // If this write is lost, the next update finds the new files in place and pins them.
        self.pin(&mut lock.value["installed"][&key], &fetched, &new);
        lock.save().await?;
        Ok(if outcome == Outcome::Unchanged { Update::Current } else { Update::Installed })
    }

    async fn propose(
        &self,
        path: &str,
        files: SkillFiles,
        reason: String,
    ) -> Result<Update, SkillError> {
        for waiting in self.skills.proposals().await? {
            if waiting.files()?.as_ref() == Some(&files) {
                return Ok(Update::Proposed(waiting.into()));
            }
        }
        Ok(
            match self
                .skills
                .replace(path, files, &Author::installed().with_reason(reason).proposing())
                .await?
            {
                Outcome::Proposed(proposal) => Update::Proposed(proposal),
                _ => Update::Current,
            },
        )
    }

    /// Archives an installed skill, with any edits, and forgets where it came from.
    pub async fn uninstall(&self, name: &str) -> Result<(), SkillError> {
        self.skills.require_owner()?;
        let mut lock = Locked::installed(self).await?;
        let (key, entry) = self.entry(&lock.value, name).await?;
        // The lock file is not trusted to name a path: only a skill that is listed there is moved.
        let index = self.skills.list().await?;
        if let Some(skill) = index.skills.iter().find(|skill| entry["install_path"] == skill.path) {
            self.skills.archive(&skill.path, &Author::person().with_reason("Uninstalled")).await?;
        }
        lock.value["installed"].as_object_mut().map(|all| all.shift_remove(&key));
        lock.save().await
    }

    /// The lock file's key and entry for a skill that is named as there, or as in the library.
    async fn entry(&self, lock: &Value, name: &str) -> Result<(String, Value), SkillError> {
        let path = match self.skills.find(name).await {
            Ok(skill) => Some(skill.path),
            Err(error) if error.kind() == SkillErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        let mut all = lock["installed"].as_object().into_iter().flatten();
        let found = all.find(|(key, entry)| {
            *key == name || path.as_ref().is_some_and(|path| entry["install_path"] == *path)
        });
        let missing = || SkillError::not_found(format!("`{name}` was not installed from a source"));
        found.map(|(key, entry)| (key.clone(), entry.clone())).ok_or_else(missing)
    }

    fn pin(&self, entry: &mut Value, fetched: &Fetched, files: &SkillFiles) {
        let package = &fetched.package;
        entry.as_object_mut().map(|fields| fields.shift_remove("proposed"));
        entry["source"] = json!(fetched.source);
        entry["identifier"] = json!(package.identifier);
        entry["commit"] = json!(package.commit);
        entry["content_hash"] = json!(content_hash(files));
        entry["trust_level"] = json!(package.trust);
        entry["scan_verdict"] = json!(fetched.verdict());
        entry["files"] = files.iter().map(|(path, _)| path).collect();
        entry["updated_at"] = json!(self.timestamp());
    }

    fn timestamp(&self) -> String {
        crate::time::format(self.skills.now(), "%Y-%m-%dT%H:%M:%S+00:00")
    }
}

fn describe(action: &str, package: &Package) -> String {
    let at = package.commit.as_ref().map(|commit| format!(" at {commit:.12}")).unwrap_or_default();
    format!("{action} from {}{at}", package.identifier)
}

/// `name` as the name of a folder.
fn slug(name: &str) -> String {
    let name = name.to_lowercase();
    let words = name
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").chars().take(64).collect()
}

/// `files` with another name in the front matter. Without one there, the folder gives the name.
fn renamed(files: &SkillFiles, name: Option<&str>) -> SkillFiles {
    let Some(name) = name else { return files.clone() };
    let text = files.main_text();
    let (front, body) = text.split_at(FrontMatter::parse(&text).body);
    let line = |line: &str| {
        if line.starts_with("name:") { format!("name: {}\n", json!(name)) } else { line.into() }
    };
    files.clone().with_file(
        SkillFiles::MAIN,
        front.split_inclusive('\n').map(line).collect::<String>() + body,
    )
}
