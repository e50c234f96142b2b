//! Listing skills, and finding one by name.

use std::collections::HashMap;
use std::path::PathBuf;

use hermes_types::text::preview;

use super::batch::decode;
use crate::files::check_path;
use crate::library::last_part;
use crate::{
    Manifest, Problem, RecordKind, Shelf, SkillEntry, SkillError, SkillErrorKind, SkillFiles,
    SkillOrigin, SkillUsage, Skills,
};

/// A skill as it is listed.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Skill {
    /// What to call it: its name or, if an earlier skill has that name, its path.
    pub id: String,
    /// Its place in the library.
    pub path: String,
    /// Its category.
    pub category: Option<String>,
    /// What its `SKILL.md` says.
    pub manifest: Manifest,
    /// Where it comes from.
    pub origin: SkillOrigin,
    /// Its folder on this machine, if it has one.
    pub dir: Option<PathBuf>,
    /// Its counters and marks.
    pub usage: SkillUsage,
    /// Why the agent is not offered it, such as being for another platform.
    pub unavailable: Option<String>,
    pub(crate) shelf: Shelf,
    /// Another skill has its name, so the records under that name may be about the other.
    pub(crate) clashes: bool,
}

/// The skills of a library at one moment.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SkillIndex {
    /// Every skill that could be read.
    pub skills: Vec<Skill>,
    /// Unreadable skills, front matter that is not YAML, and clashing names.
    pub problems: Vec<Problem>,
}

impl SkillIndex {
    /// The skill with this name or path. Failing that, the only one whose folder has this name,
    /// or whose name differs just in case or in `_` for `-`.
    pub fn find(&self, name: &str) -> Result<&Skill, SkillError> {
        let name = name.trim();
        let exact = |key: fn(&Skill) -> &str| self.skills.iter().find(|skill| key(skill) == name);
        if let Some(skill) = exact(|skill| &skill.id).or_else(|| exact(|skill| &skill.path)) {
            return Ok(skill);
        }
        check_path(name).map_err(|_| {
            SkillError::invalid(format!("{:?} is not the name of a skill", preview(name, 80)))
        })?;
        let fold = |name: &str| name.to_lowercase().replace(['_', ' '], "-");
        let folded = fold(name);
        let mut near = self.skills.iter().filter(|skill| {
            let in_category = skill.category.as_ref().map(|c| format!("{c}/{}", skill.id));
            fold(&skill.id) == folded
                || last_part(&skill.path) == name
                || in_category.as_deref() == Some(name)
        });
        if let (Some(only), None) = (near.next(), near.next()) {
            return Ok(only);
        }
        let mut hints = self.search(name, 5);
        if hints.is_empty() && self.skills.len() <= 10 {
            hints = self.skills.iter().collect();
        }
        hints.retain(|skill| skill.unavailable.is_none());
        let hints: Vec<_> = hints.iter().map(|skill| skill.id.as_str()).collect();
        Err(SkillError::not_found(match hints.is_empty() {
            true => format!("there is no skill `{name}`"),
            false => format!("there is no skill `{name}`; there is: {}", hints.join(", ")),
        }))
    }

    /// Drops the skills that are unavailable here.
    pub fn available(mut self) -> Self {
        self.skills.retain(|skill| skill.unavailable.is_none());
        self
    }

    /// Drops the skills that need a tool or toolset which `is_offered` denies, and those that
    /// stand in for one which it confirms.
    pub fn for_tools(mut self, is_offered: impl Fn(&str) -> bool) -> Self {
        self.skills.retain(|Skill { manifest, .. }| {
            manifest.requires.iter().all(|name| is_offered(name))
                && !manifest.fallback_for.iter().any(|name| is_offered(name))
        });
        self
    }
}

impl Skills {
    /// Every active skill, also those that are [unavailable](Skill::unavailable).
    pub async fn list(&self) -> Result<SkillIndex, SkillError> {
        self.index(Shelf::Active).await
    }

    /// The archived skills.
    pub async fn archived(&self) -> Result<SkillIndex, SkillError> {
        self.require_owner()?;
        self.index(Shelf::Archive).await
    }

    /// The active skill with this name or path. See [`SkillIndex::find`].
    pub async fn find(&self, name: &str) -> Result<Skill, SkillError> {
        self.list().await?.find(name).cloned()
    }

    /// Every file of an active skill, as stored.
    pub async fn files(&self, name: &str) -> Result<SkillFiles, SkillError> {
        self.files_of(&self.find(name).await?).await
    }

    /// Every file of a listed skill, as stored.
    pub async fn files_of(&self, skill: &Skill) -> Result<SkillFiles, SkillError> {
        match self.built_in(skill) {
            Some(files) => Ok(files.clone()),
            None => self.library.files(&self.scope, skill.shelf, &skill.path).await,
        }
    }

    pub(super) fn built_in(&self, skill: &Skill) -> Option<&SkillFiles> {
        let found = self.settings.built_in.iter().find(|(entry, _)| entry.path == skill.path);
        found.map(|(_, files)| files)
    }

    /// An active skill or, failing that, an archived one.
    pub(super) async fn find_anywhere(&self, name: &str) -> Result<Skill, SkillError> {
        match self.find(name).await {
            Err(error) if error.kind() == SkillErrorKind::NotFound => {
                self.archived().await?.find(name).cloned().map_err(|_| error)
            }
            other => other,
        }
    }

    async fn index(&self, shelf: Shelf) -> Result<SkillIndex, SkillError> {
        let listing = self.library.list(&self.scope, shelf).await?;
        let (mut entries, mut problems) = (listing.entries, listing.problems);
        if shelf == Shelf::Active {
            entries.extend(self.settings.built_in.iter().map(|(entry, _)| entry.clone()));
        }
        let mut usage = self.usage_by_name(&mut problems).await;
        if shelf == Shelf::Archive {
            // A name means the skill that was archived last.
            entries.sort_by_key(|entry| {
                let last =
                    usage.get(&entry.manifest.name).and_then(|usage| usage.archived_to.as_ref());
                last != Some(&entry.path)
            });
        }
        let mut skills: Vec<Skill> = Vec::with_capacity(entries.len());
        let mut first_named = HashMap::<String, usize>::with_capacity(entries.len());
        for entry in entries {
            if let Some((line, cause)) = &entry.manifest.flaw {
                let problem = Problem::new(file_of(&entry), format!("{cause}; read line by line"));
                problems.push(Problem { line: Some(*line), ..problem });
            }
            let name = &entry.manifest.name;
            let first = first_named.get(name).map(|&index| &mut skills[index]);
            let clashes = first.is_some();
            let id = match first {
                Some(_) if entry.origin == SkillOrigin::BuiltIn => continue,
                Some(first) if is_local_copy(first, &entry) => continue,
                Some(first) => {
                    first.clashes = true;
                    // A bare folder name could be read as the contested name.
                    let prefix = if entry.path.contains(['/', ':']) { "" } else { "./" };
                    let id = format!("{prefix}{}", entry.path);
                    let message = format!(
                        "`{}` also has the name `{name}`; call this one `{id}`",
                        first.path
                    );
                    problems.push(Problem::new(file_of(&entry), message));
                    id
                }
                None => {
                    first_named.insert(name.clone(), skills.len());
                    name.clone()
                }
            };
            skills.push(Skill {
                usage: usage.remove(&id).unwrap_or_default(),
                unavailable: self.gate(&id, &entry.manifest),
                id,
                path: entry.path,
                category: entry.category,
                manifest: entry.manifest,
                origin: entry.origin,
                dir: entry.dir,
                shelf,
                clashes,
            });
        }
        Ok(SkillIndex { skills, problems })
    }

    /// Damaged counters must not hide the skills.
    async fn usage_by_name(&self, problems: &mut Vec<Problem>) -> HashMap<String, SkillUsage> {
        let mut report =
            |error: SkillError| problems.push(Problem::new("usage", error.to_string()));
        let records = self.library.records(&self.scope, RecordKind::USAGE, None).await;
        let records = records.map_err(&mut report).unwrap_or_default().into_iter();
        records
            .filter_map(|(key, value)| {
                let usage = decode(RecordKind::USAGE, &key, &value).map_err(&mut report).ok()?;
                Some((key, usage))
            })
            .collect()
    }

    fn gate(&self, id: &str, manifest: &Manifest) -> Option<String> {
        let system = |name: &str| match name.to_lowercase().as_str() {
            "darwin" | "mac" | "osx" => "macos".to_owned(),
            "win32" | "win" => "windows".to_owned(),
            other => other.to_owned(),
        };
        let settings = &self.settings;
        let Manifest { name, platforms, environments, .. } = manifest;
        let is_here =
            |name: &String| settings.environments.iter().any(|e| e.eq_ignore_ascii_case(name));
        if settings.disabled.iter().any(|disabled| disabled == id || disabled == name) {
            Some("disabled".into())
        } else if !platforms.is_empty()
            && !platforms.iter().any(|platform| system(platform) == system(&settings.platform))
        {
            Some(format!("only for {}", platforms.join(", ")))
        } else if !environments.is_empty() && !environments.iter().any(is_here) {
            Some(format!("only for {}", environments.join(", ")))
        } else {
            None
        }
    }
}

/// Whether `skill` lies where a change to the external `entry` puts its copy.
fn is_local_copy(skill: &Skill, entry: &SkillEntry) -> bool {
    (skill.origin, entry.origin) == (SkillOrigin::Local, SkillOrigin::External)
        && skill.category == entry.category
        && last_part(&skill.path) == last_part(&entry.path)
}

fn file_of(entry: &SkillEntry) -> String {
    let dir = entry.dir.clone().unwrap_or_else(|| entry.path.clone().into());
    dir.join(SkillFiles::MAIN).display().to_string()
}
