//! Every version of a skill, and what that says about whose skill it is.

use std::collections::BTreeMap;
use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::batch::Batch;
use crate::files::sha256;
use crate::{
    Author, Outcome, RecordKind, Skill, SkillError, SkillFile, SkillFiles, SkillOrigin, SkillState,
    Skills,
};

/// One version of a skill.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Version {
    /// Counted from 1.
    pub number: u32,
    /// Who made it, in which session and why.
    pub author: Author,
    /// When it was made or, for a change made outside Hermes, noticed.
    #[serde(with = "crate::time")]
    pub created_at: SystemTime,
    /// The [digest](SkillFiles::digest) of its files.
    pub digest: String,
    /// It began a new skill. Earlier versions belong to one that had the name before.
    #[serde(default)]
    pub(super) first: bool,
    files: BTreeMap<String, FileRef>,
    #[serde(flatten)]
    other: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct FileRef {
    sha256: String,
    executable: bool,
    #[serde(flatten)]
    other: Map<String, Value>,
}

/// A file in JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Content {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    base64: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    executable: bool,
}

impl Content {
    pub(super) fn new(file: &SkillFile) -> Self {
        let text = str::from_utf8(file.bytes()).ok().filter(|text| !text.contains('\0'));
        Self {
            base64: text.is_none().then(|| STANDARD.encode(file.bytes())),
            text: text.map(Into::into),
            executable: file.is_executable(),
        }
    }

    pub(super) fn to_file(&self) -> Option<SkillFile> {
        let file = match &self.text {
            Some(text) => SkillFile::new(text),
            None => SkillFile::new(STANDARD.decode(self.base64.as_ref()?).ok()?),
        };
        Some(file.with_executable(self.executable))
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct History {
    pub(super) versions: Vec<Version>,
    #[serde(flatten)]
    other: Map<String, Value>,
}

impl History {
    pub(super) fn number(&self) -> u32 {
        self.versions.last().map_or(0, |version| version.number)
    }

    /// Whether the agent alone has written the skill.
    pub(super) fn is_agents(&self, skill: &Skill) -> bool {
        let start = self.versions.iter().rposition(|version| version.first).unwrap_or(0);
        skill.origin == SkillOrigin::Local
            && skill.usage.is_agent_created()
            && self.versions[start..].iter().all(|version| version.author.kind.is_model())
    }
}

impl Skills {
    /// Every version of an active or archived skill, oldest first. The last is what is there now.
    pub async fn history(&self, name: &str) -> Result<Vec<Version>, SkillError> {
        self.require_owner()?;
        let skill = self.find_anywhere(name).await?;
        let files = self.files_of(&skill).await?;
        Ok(self.catch_up(&mut Batch::default(), &skill, &files).await?.versions)
    }

    /// The files of one version.
    pub async fn version(&self, name: &str, number: u32) -> Result<SkillFiles, SkillError> {
        self.require_owner()?;
        let skill = self.find_anywhere(name).await?;
        let mut batch = Batch::default();
        let history = self.catch_up(&mut batch, &skill, &self.files_of(&skill).await?).await?;
        let version = history.versions.iter().find(|version| version.number == number);
        let version = version.ok_or_else(|| {
            let last = history.number();
            SkillError::not_found(format!("`{}` has versions 1 to {last}, not {number}", skill.id))
        })?;
        let mut files = SkillFiles::new("");
        for (path, wanted) in &version.files {
            let content = batch.get::<Content>(self, RecordKind::CONTENT, &wanted.sha256).await?;
            let file = content.and_then(|content| content.to_file());
            let file =
                file.filter(|file| sha256(file.bytes()) == wanted.sha256).ok_or_else(|| {
                    let what = format!("version {number} of `{}`", skill.id);
                    SkillError::damaged(what, format!("the saved `{path}` is missing or altered"))
                })?;
            files = files.with_file(path, file.with_executable(wanted.executable));
        }
        Ok(files)
    }

    /// A unified diff between two versions.
    pub async fn diff(&self, name: &str, from: u32, to: u32) -> Result<String, SkillError> {
        Ok(self.version(name, from).await?.diff(&self.version(name, to).await?))
    }

    /// Brings back the files of an earlier version, as a new version.
    pub async fn rollback(
        &self,
        name: &str,
        number: u32,
        author: &Author,
    ) -> Result<Outcome, SkillError> {
        let files = self.version(name, number).await?;
        let author = match author.reason.is_empty() {
            true => author.clone().with_reason(format!("back to version {number}")),
            false => author.clone(),
        };
        self.put_back(name, files, &author).await
    }

    /// Whether the agent alone has written a listed skill, and it is not pinned. Only such a skill
    /// is changed without a proposal, or touched by the curator.
    pub async fn is_agents(&self, skill: &Skill) -> Result<bool, SkillError> {
        if skill.usage.pinned || !skill.usage.is_agent_created() {
            return Ok(false);
        }
        let files = self.files_of(skill).await?;
        Ok(self.catch_up(&mut Batch::default(), skill, &files).await?.is_agents(skill))
    }

    /// The history, with `files` as its last version. If they were not that, somebody wrote them
    /// without us: a person, unless the original's agent made the skill before we first saw it.
    pub(super) async fn catch_up(
        &self,
        batch: &mut Batch,
        skill: &Skill,
        files: &SkillFiles,
    ) -> Result<History, SkillError> {
        let history = batch.get::<History>(self, RecordKind::HISTORY, &skill.id).await?;
        let history = history.unwrap_or_default();
        let author = match history.versions.last() {
            Some(last) if last.digest == files.digest() => return Ok(history),
            Some(_) if skill.origin == SkillOrigin::BuiltIn => {
                Author::installed().with_reason("upgraded")
            }
            Some(_) => Author::person().with_reason("edited outside Hermes"),
            None if matches!(skill.origin, SkillOrigin::Installed | SkillOrigin::BuiltIn) => {
                Author::installed().with_reason("as first seen")
            }
            None if skill.usage.is_agent_created()
                && !skill.clashes
                && (skill.usage.state == SkillState::Archived)
                    == (skill.shelf == crate::Shelf::Archive) =>
            {
                Author::agent().with_reason("as first seen")
            }
            None => Author::person().with_reason("as first seen"),
        };
        self.add_version(batch, &skill.id, files, author, false).await
    }

    pub(super) async fn add_version(
        &self,
        batch: &mut Batch,
        id: &str,
        files: &SkillFiles,
        author: Author,
        first: bool,
    ) -> Result<History, SkillError> {
        let mut history: History =
            batch.get(self, RecordKind::HISTORY, id).await?.unwrap_or_default();
        let mut refs = BTreeMap::new();
        for (path, file) in files.iter() {
            let sha256 = sha256(file.bytes());
            if batch.get::<Content>(self, RecordKind::CONTENT, &sha256).await?.is_none() {
                let content = Content { executable: false, ..Content::new(file) };
                batch.set(RecordKind::CONTENT, &sha256, &content)?;
            }
            let executable = file.is_executable();
            refs.insert(path.to_owned(), FileRef { sha256, executable, other: Map::new() });
        }
        history.versions.push(Version {
            number: history.number().saturating_add(1),
            author,
            created_at: self.now(),
            digest: files.digest(),
            first,
            files: refs,
            other: Map::new(),
        });
        batch.set(RecordKind::HISTORY, id, &history)?;
        Ok(history)
    }
}
