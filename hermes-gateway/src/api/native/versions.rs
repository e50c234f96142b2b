//! A skill's history, and the evidence on each version.

use hermes_core::skills::{Author, SkillFiles, Tally};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::skills::{self, Evidence, SkillDetail};
use crate::api::Result;
use crate::api::call::{Call, Json, Query};
use crate::api::error::ApiError;
use crate::api::records::seconds;
use crate::api::reply::List;

/// Who made or proposed a change.
#[derive(Serialize, JsonSchema)]
pub(super) struct Authorship {
    /// `person`, `agent`, `curator` or `installed`.
    author: String,
    /// The guest on whose behalf, or null for the owner.
    user: Option<String>,
    session_id: Option<String>,
    reason: String,
}

impl From<Author> for Authorship {
    fn from(author: Author) -> Self {
        Self {
            author: author.kind.to_string(),
            user: author.user.name().map(Into::into),
            session_id: author.session.map(|id| id.to_string()),
            reason: author.reason,
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub(in crate::api) struct Version {
    /// Counted from 1. The last is what is there now.
    version: u32,
    #[serde(flatten)]
    by: Authorship,
    created_at: f64,
    revision: String,
    evidence: Evidence,
}

pub(in crate::api) async fn list(call: Call, (): ()) -> Result<Json<List<Version>>> {
    let skills = call.skills().await?;
    let uses = skills.evidence(call.id()).await?;
    let versions = skills.history(call.id()).await?.into_iter().map(|version| Version {
        version: version.number,
        evidence: Tally::of(&uses, version.number).into(),
        by: version.author.into(),
        created_at: seconds(version.created_at),
        revision: version.digest,
    });
    Ok(Json(versions.collect()))
}

#[derive(Deserialize, JsonSchema)]
pub(in crate::api) struct Comparison {
    /// The version to compare with. The default is the one before, and 0 is an empty skill.
    against: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
pub(in crate::api) struct VersionDetail {
    version: u32,
    /// The text of its `SKILL.md`.
    content: String,
    /// A unified diff of all its files, from the version that it is compared with.
    diff: String,
}

pub(in crate::api) async fn get(
    call: Call,
    Query(with): Query<Comparison>,
) -> Result<Json<VersionDetail>> {
    let version: Option<u32> = call.params.get(1).and_then(|number| number.parse().ok());
    let version = version.ok_or_else(|| ApiError::not_found("versions are numbered from 1"))?;
    let skills = call.skills().await?;
    let files = skills.version(call.id(), version).await?;
    let before = match with.against.unwrap_or(version.saturating_sub(1)) {
        0 => SkillFiles::new(""),
        number => skills.version(call.id(), number).await?,
    };
    Ok(Json(VersionDetail { version, content: files.main_text(), diff: before.diff(&files) }))
}

#[derive(Deserialize, JsonSchema)]
pub(in crate::api) struct Rollback {
    /// The version whose files become a new version.
    version: u32,
    /// The skill's revision as it was last seen. If it has changed since, the status is 409.
    revision: Option<String>,
    /// Why, for the history.
    reason: Option<String>,
}

pub(in crate::api) async fn rollback(
    call: Call,
    Json(back): Json<Rollback>,
) -> Result<Json<SkillDetail>> {
    let skills = call.skills().await?;
    let as_read = back.revision.map_or_else(|| skills.clone(), |seen| skills.expecting(&seen));
    as_read.rollback(call.id(), back.version, &skills::person(back.reason)).await?;
    skills::detail(&skills, call.id()).await.map(Json)
}

/// How a turn that loaded a skill went.
#[derive(Serialize, JsonSchema)]
pub(in crate::api) struct SkillUse {
    version: u32,
    session_id: String,
    loaded_at: f64,
    finished: bool,
    corrected: bool,
    steps: u32,
    tool_errors: u32,
}

pub(in crate::api) async fn evidence(call: Call, (): ()) -> Result<Json<List<SkillUse>>> {
    let uses = call.skills().await?.evidence(call.id()).await?.into_iter().map(|one| SkillUse {
        version: one.version,
        session_id: one.observed.session.to_string(),
        loaded_at: seconds(one.observed.loaded_at),
        finished: one.observed.finished,
        corrected: one.observed.corrected,
        steps: one.observed.steps,
        tool_errors: one.observed.tool_errors,
    });
    Ok(Json(uses.collect()))
}
