//! Loading a skill for the model.

use std::collections::BTreeMap;

use hermes_types::SessionId;
use serde_json::{Map, Value, json};

use crate::files::{check_path, is_main_name};
use crate::manifest::{FrontMatter, names};
use crate::{
    RecordKind, Skill, SkillError, SkillErrorKind, SkillFile, SkillFiles, SkillIndex, SkillState,
    SkillUsage, Skills,
};

const MAX_LINKED_FILES: usize = 200;

/// A skill's instructions, ready for a model.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LoadedSkill {
    /// The skill.
    pub skill: Skill,
    /// Where its files are, as the model's commands see them. It starts as the local folder.
    pub dir: Option<String>,
    /// The paths of its supporting files.
    pub files: Vec<String>,
    text: String,
    session: Option<SessionId>,
    details: Map<String, Value>,
}

impl LoadedSkill {
    /// The whole `SKILL.md`, with its placeholders filled in.
    pub fn content(&self) -> String {
        let Some(session) = &self.session else { return self.text.clone() };
        let text = self.text.replace("${HERMES_SESSION_ID}", session.as_str());
        match &self.dir {
            Some(dir) => text.replace("${HERMES_SKILL_DIR}", dir),
            None => text,
        }
    }

    /// The result of `skill_view`.
    pub fn to_json(&self) -> Value {
        let mut result = json!({"success": true, "name": self.skill.id, "content": self.content()});
        result["description"] = self.skill.manifest.description.as_str().into();
        result["path"] = format!("{}/{}", self.skill.path, SkillFiles::MAIN).into();
        if let Some(dir) = &self.dir {
            result["skill_dir"] = dir.as_str().into();
        }
        let mut linked = BTreeMap::<_, Vec<_>>::new();
        for file in self.files.iter().take(MAX_LINKED_FILES) {
            linked
                .entry(file.split_once('/').map_or("other", |(dir, _)| dir))
                .or_default()
                .push(file);
        }
        if !linked.is_empty() {
            result["linked_files"] = json!(linked);
        }
        for (key, value) in &self.details {
            result[key] = value.clone();
        }
        result
    }

    /// The skill as text for a prompt or a message, for when a person asks for it by name.
    pub fn to_prompt(&self) -> String {
        let mut text = format!("<skill name=\"{}\">\n{}\n", self.skill.id, self.content().trim());
        if !self.files.is_empty() {
            let files = &self.files[..self.files.len().min(MAX_LINKED_FILES)];
            let place = self.dir.as_ref().map(|dir| format!(" in {dir}")).unwrap_or_default();
            text += &format!("\nIts files{place}: {}\n", files.join(", "));
        }
        for key in ["config", "missing_environment_variables"] {
            if let Some(value) = self.details.get(key) {
                text += &format!("\n{key}: {value}\n");
            }
        }
        text + "</skill>"
    }
}

impl Skills {
    /// Loads an available skill for use in `session`, and counts the use. The name of a skill that
    /// was merged into another loads that other.
    pub async fn load(&self, name: &str, session: &SessionId) -> Result<LoadedSkill, SkillError> {
        let loaded = self.preview(name, session).await?;
        let now = self.now();
        let counted = self.update(RecordKind::USAGE, &loaded.skill.id, |usage: &mut SkillUsage| {
            usage.use_count = usage.use_count.saturating_add(1);
            usage.view_count = usage.view_count.saturating_add(1);
            (usage.last_used_at, usage.last_viewed_at) = (Some(now), Some(now));
            usage.created_at.get_or_insert(now);
            if usage.state == SkillState::Stale {
                usage.state = SkillState::Active;
            }
        });
        // A read-only or damaged library can still be used.
        if let Err(error) = counted.await {
            tracing::warn!(%error, skill = loaded.skill.id, "the use of a skill was not counted");
        }
        Ok(loaded)
    }

    /// Like [`load`](Self::load), but it does not count as a use.
    pub async fn preview(
        &self,
        name: &str,
        session: &SessionId,
    ) -> Result<LoadedSkill, SkillError> {
        let skill = self.find_usable(name).await?;
        let text = self.file_of(&skill, SkillFiles::MAIN).await?.text().unwrap_or_default();
        let mut files = match self.built_in(&skill) {
            Some(files) => files.iter().map(|(path, _)| path.to_owned()).collect(),
            None => self.library.file_paths(&self.scope, &skill.path).await?,
        };
        files.retain(|path| path != SkillFiles::MAIN);
        Ok(LoadedSkill {
            dir: skill.dir.as_ref().map(|dir| dir.display().to_string()),
            session: (!self.settings.keep_placeholders).then(|| session.clone()),
            details: self.details(&FrontMatter::parse(&text)),
            skill,
            files,
            text,
        })
    }

    /// One file of a listed, active skill.
    pub async fn file_of(&self, skill: &Skill, path: &str) -> Result<SkillFile, SkillError> {
        let path = file_path(path)?;
        let Some(files) = self.built_in(skill) else {
            return self.library.file(&self.scope, &skill.path, path).await;
        };
        let missing = || SkillError::not_found(format!("`{}` has no file `{path}`", skill.id));
        files.get(path).cloned().ok_or_else(missing)
    }

    /// The skill of this name or, if that was merged away, the one that absorbed it.
    pub(super) async fn find_heir<'a>(
        &self,
        index: &'a SkillIndex,
        name: &str,
    ) -> Result<&'a Skill, SkillError> {
        let mut name = name.to_owned();
        // Merges can follow one another; the bound stops a circle of them.
        for _ in 0..16 {
            if !index.find(&name).is_err_and(|error| error.kind() == SkillErrorKind::NotFound) {
                break;
            }
            let usage = self.record::<SkillUsage>(RecordKind::USAGE, &name).await;
            let Some(heir) = usage.ok().flatten().and_then(|usage| usage.absorbed_into) else {
                break;
            };
            name = heir;
        }
        index.find(&name)
    }

    /// `name` if there is such a skill, and otherwise the id of the one that it was merged into.
    #[doc(hidden)]
    pub async fn heir_of(&self, name: &str) -> Result<String, SkillError> {
        let index = self.list().await?;
        let heir = self.find_heir(&index, name).await?;
        Ok(if index.find(name).is_ok() { name.into() } else { heir.id.clone() })
    }

    async fn find_usable(&self, name: &str) -> Result<Skill, SkillError> {
        let index = self.list().await?;
        let skill = self.find_heir(&index, name).await?;
        match &skill.unavailable {
            Some(why) => Err(SkillError::denied(format!("the skill `{}` is {why}", skill.id))),
            None => Ok(skill.clone()),
        }
    }

    /// What the front matter asks of the machine and of the settings.
    fn details(&self, front: &FrontMatter) -> Map<String, Value> {
        let prerequisite = |key: &str| {
            front.get("prerequisites").and_then(|all| all.get(key)).map(names).unwrap_or_default()
        };
        let variables =
            [front.list("required_environment_variables"), prerequisite("env_vars")].concat();
        let mut missing = variables.clone();
        missing.retain(|name| self.settings.has_variable.as_ref().is_some_and(|has| !has(name)));
        let mut details = Map::new();
        if !missing.is_empty() {
            details.insert("setup_needed".into(), true.into());
        }
        for (key, list) in [
            ("tags", front.list("tags")),
            ("related_skills", front.list("related_skills")),
            ("required_commands", prerequisite("commands")),
            ("required_environment_variables", variables),
            ("missing_environment_variables", missing),
        ] {
            if !list.is_empty() {
                details.insert(key.into(), list.into());
            }
        }
        let declared = front.get("config").and_then(Value::as_array).into_iter().flatten();
        let config: Map<_, _> = declared
            .filter_map(|item| {
                let key = item["key"].as_str()?;
                let values = &self.settings.config;
                let nested = || key.split('.').try_fold(values, |value, part| value.get(part));
                let value = values.get(key).or_else(nested).unwrap_or(&item["default"]);
                Some((key.to_owned(), value.clone()))
            })
            .collect();
        if !config.is_empty() {
            details.insert("config".into(), config.into());
        }
        details
    }
}

/// A checked path inside a skill, in the form that libraries use.
pub(crate) fn file_path(path: &str) -> Result<&str, SkillError> {
    let path = path.strip_prefix("./").unwrap_or(path);
    check_path(path)?;
    Ok(if is_main_name(path) { SkillFiles::MAIN } else { path })
}
