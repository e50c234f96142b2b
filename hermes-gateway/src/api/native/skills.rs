//! Reading, writing, archiving and restoring skills.

use hermes_core::skills::{
    Author, Outcome, Skill, SkillErrorKind, SkillFiles, SkillIndex, Skills, Tally,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::Result;
use crate::api::call::{Call, Json, Query};
use crate::api::error::ApiError;
use crate::api::records::seconds;
use crate::api::reply::{DONE, Done, List, Status};

/// How many bytes of supporting files come with a skill.
const SHOWN_BYTES: usize = 2 << 20;

#[derive(Serialize, JsonSchema)]
pub(in crate::api) struct SkillSummary {
    /// What the routes call it by. Percent-encode any `/` in it.
    name: String,
    path: String,
    category: Option<String>,
    description: String,
    tags: Vec<String>,
    /// `local`, `installed`, `external` or `built_in`.
    source: &'static str,
    /// `active`, `stale` or `archived`.
    state: &'static str,
    pinned: bool,
    /// Whether the agent wrote it.
    learnt: bool,
    /// Why the agent is not offered it.
    unavailable: Option<String>,
    use_count: u64,
    created_at: Option<f64>,
    last_used_at: Option<f64>,
    archived_at: Option<f64>,
    /// The skill that it was merged into.
    absorbed_into: Option<String>,
    /// The recorded uses of its present version, or null if they cannot be read.
    evidence: Option<Evidence>,
}

/// Recorded uses, summed up.
#[derive(Serialize, JsonSchema)]
pub(super) struct Evidence {
    uses: u64,
    finished: u64,
    corrected: u64,
    tool_errors: u64,
    steps: u64,
    /// The same in words.
    summary: String,
}

impl From<Tally> for Evidence {
    fn from(tally: Tally) -> Self {
        let Tally { uses, finished, corrected, tool_errors, steps, .. } = tally;
        Self { uses, finished, corrected, tool_errors, steps, summary: tally.to_string() }
    }
}

impl SkillSummary {
    async fn of(skills: &Skills, skill: Skill) -> Self {
        let evidence = skills.tally(&skill).await.ok().map(Evidence::from);
        let Skill { id, path, category, manifest, origin, usage, unavailable, .. } = skill;
        Self {
            name: id,
            path,
            category,
            description: manifest.description,
            tags: manifest.tags,
            source: origin.as_str(),
            state: usage.state.as_str(),
            pinned: usage.pinned,
            learnt: usage.is_agent_created(),
            unavailable,
            use_count: usage.use_count,
            created_at: usage.created_at.map(seconds),
            last_used_at: usage.last_used_at.map(seconds),
            archived_at: usage.archived_at.map(seconds),
            absorbed_into: usage.absorbed_into,
            evidence,
        }
    }
}

#[derive(Deserialize, JsonSchema)]
pub(in crate::api) struct SkillFilter {
    /// Only those that match these words, best first.
    #[schemars(length(max = 1000))]
    q: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(in crate::api) struct SkillListing {
    #[serde(flatten)]
    list: List<SkillSummary>,
    /// What is wrong with skills that cannot be read as they are.
    problems: Vec<String>,
}

async fn listing(
    skills: &Skills,
    index: SkillIndex,
    filter: SkillFilter,
) -> Result<Json<SkillListing>> {
    let length = filter.q.as_ref().map(|words| words.chars().count());
    if length > Some(1000) {
        return Err(ApiError::field("q", "use at most 1,000 characters"));
    }
    let found: Vec<_> = match filter.q.as_deref().map(str::trim).filter(|words| !words.is_empty()) {
        None => index.skills.iter().collect(),
        Some(words) => {
            // Someone who is still typing has given only part of a name.
            let (mut found, part) = (index.search(words, 100), words.to_lowercase());
            let named = |skill: &&Skill| skill.id.contains(&part) && !found.contains(skill);
            found.extend(index.skills.iter().filter(named).collect::<Vec<_>>());
            found
        }
    };
    let mut summaries = Vec::new();
    for skill in found {
        summaries.push(SkillSummary::of(skills, skill.clone()).await);
    }
    let problems = index.problems.iter().map(ToString::to_string).collect();
    Ok(Json(SkillListing { list: List::from_iter(summaries), problems }))
}

pub(in crate::api) async fn list(
    call: Call,
    Query(filter): Query<SkillFilter>,
) -> Result<Json<SkillListing>> {
    let skills = call.skills().await?;
    listing(&skills, skills.list().await?, filter).await
}

pub(in crate::api) async fn archived(
    call: Call,
    Query(filter): Query<SkillFilter>,
) -> Result<Json<SkillListing>> {
    let skills = call.skills().await?;
    listing(&skills, skills.archived().await?, filter).await
}

#[derive(Serialize, JsonSchema)]
pub(in crate::api) struct SkillDetail {
    #[serde(flatten)]
    summary: SkillSummary,
    /// The text of its `SKILL.md`.
    content: String,
    /// Its other files.
    files: Vec<SkillFile>,
    /// To send back with an edit.
    revision: String,
}

#[derive(Serialize, JsonSchema)]
struct SkillFile {
    path: String,
    size: usize,
    /// Null for a binary file, and once the files so far have 2 MiB.
    content: Option<String>,
}

pub(super) async fn detail(skills: &Skills, name: &str) -> Result<SkillDetail> {
    let skill = skills.find(name).await?;
    let all = skills.files_of(&skill).await?;
    let mut room = SHOWN_BYTES;
    let files = all.iter().filter(|(path, _)| *path != SkillFiles::MAIN).map(|(path, file)| {
        let size = file.bytes().len();
        let content = (size <= room).then(|| file.text()).flatten().inspect(|_| room -= size);
        SkillFile { path: path.into(), size, content }
    });
    let files = files.collect();
    let summary = SkillSummary::of(skills, skill).await;
    Ok(SkillDetail { summary, content: all.main_text(), files, revision: all.digest() })
}

pub(in crate::api) async fn get(call: Call, (): ()) -> Result<Json<SkillDetail>> {
    detail(&call.skills().await?, call.id()).await.map(Json)
}

pub(super) fn person(reason: Option<String>) -> Author {
    Author::person().with_reason(reason.unwrap_or_default())
}

#[derive(Deserialize, JsonSchema)]
pub(in crate::api) struct NewSkill {
    name: String,
    category: Option<String>,
    /// The text of its `SKILL.md`, front matter included.
    content: String,
    /// Why, for the history.
    reason: Option<String>,
}

impl NewSkill {
    async fn create(self, skills: &Skills) -> Result<Outcome, hermes_core::skills::SkillError> {
        let category = self.category.as_deref().filter(|category| !category.is_empty());
        skills
            .create(&self.name, category, SkillFiles::new(self.content), &person(self.reason))
            .await
    }
}

pub(in crate::api) async fn create(
    call: Call,
    Json(new): Json<NewSkill>,
) -> Result<Status<201, SkillDetail>> {
    let (skills, name) = (call.skills().await?, new.name.clone());
    new.create(&skills).await?;
    detail(&skills, &name).await.map(Status)
}

#[derive(Deserialize, JsonSchema)]
pub(in crate::api) struct SkillEdit {
    /// The file to write. The default is `SKILL.md`.
    path: Option<String>,
    /// Must be given. Null removes the file.
    #[serde(deserialize_with = "Option::deserialize")]
    content: Option<String>,
    /// The revision that was edited. If the skill has changed since, the status is 409.
    revision: String,
    /// Why, for the history.
    reason: Option<String>,
}

pub(in crate::api) async fn save(
    call: Call,
    Json(edit): Json<SkillEdit>,
) -> Result<Json<SkillDetail>> {
    let (skills, path) = (call.skills().await?, edit.path.as_deref().unwrap_or(SkillFiles::MAIN));
    let as_read = skills.expecting(&edit.revision);
    let author = person(edit.reason);
    match edit.content {
        Some(text) => as_read.write_file(call.id(), path, text, &author).await?,
        None => as_read.remove_file(call.id(), path, &author).await?,
    };
    detail(&skills, call.id()).await.map(Json)
}

#[derive(Deserialize, JsonSchema)]
pub(in crate::api) struct Draft {
    #[serde(flatten)]
    skill: NewSkill,
    /// Checks it as an edit of the skill with this name, and not as a new skill.
    existing: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
pub(in crate::api) struct Validation {
    valid: bool,
    /// Why it would be refused.
    problems: Vec<String>,
}

pub(in crate::api) async fn validate(
    call: Call,
    Json(draft): Json<Draft>,
) -> Result<Json<Validation>> {
    let (skills, Draft { skill, existing }) = (call.skills().await?.dry_run(), draft);
    let tried = match existing {
        Some(true) => {
            skills.write_file(&skill.name, SkillFiles::MAIN, skill.content, &person(None)).await
        }
        _ => skill.create(&skills).await,
    };
    let problems = match tried {
        Ok(_) => Vec::new(),
        Err(error)
            if matches!(error.kind(), SkillErrorKind::Invalid | SkillErrorKind::AlreadyExists) =>
        {
            vec![error.to_string()]
        }
        Err(error) => return Err(error.into()),
    };
    Ok(Json(Validation { valid: problems.is_empty(), problems }))
}

#[derive(Deserialize, JsonSchema)]
pub(in crate::api) struct Pin {
    /// The agent can neither change nor archive a pinned skill.
    pinned: bool,
}

pub(in crate::api) async fn pin(call: Call, Json(pin): Json<Pin>) -> Result<Json<SkillDetail>> {
    let skills = call.skills().await?;
    skills.set_pinned(call.id(), pin.pinned).await?;
    detail(&skills, call.id()).await.map(Json)
}

pub(in crate::api) async fn archive(call: Call, (): ()) -> Result<Json<Done>> {
    call.skills().await?.archive(call.id(), &person(None)).await?;
    Ok(DONE)
}

pub(in crate::api) async fn restore(call: Call, (): ()) -> Result<Json<SkillDetail>> {
    let skills = call.skills().await?;
    detail(&skills, &skills.restore(call.id()).await?).await.map(Json)
}
