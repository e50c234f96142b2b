//! The curator's mechanism: pins, ageing and the record of its runs.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::evidence::Evidence;
use super::history::History;
use crate::{
    Author, AuthorKind, RecordKind, SkillError, SkillErrorKind, SkillIndex, SkillState, SkillUsage,
    Skills,
};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const STATE: &str = "state";

/// When the agent's unused skills age.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ageing {
    /// Unused for this long is stale. 30 days by default.
    pub stale_after: Duration,
    /// Unused for this long is archived. 90 days by default.
    pub archive_after: Duration,
}

impl Default for Ageing {
    fn default() -> Self {
        Self { stale_after: 30 * DAY, archive_after: 90 * DAY }
    }
}

/// A skill that [`Skills::age`] moved to another state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Aged {
    /// The skill.
    pub skill: String,
    /// Its new state.
    pub state: SkillState,
    /// For how many days it had not been used.
    pub idle_days: u64,
}

/// The curator's record of its runs. The stored form is the original's `.curator_state`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CuratorState {
    /// When the last run began or, before the first, when the curator was first asked.
    #[serde(with = "crate::time::optional")]
    pub last_run_at: Option<SystemTime>,
    /// What it did, in a line.
    pub last_run_summary: Option<String>,
    /// Where its report is.
    pub last_report_path: Option<String>,
    /// The snapshot that undoes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_snapshot: Option<String>,
    /// It starts only when told to.
    pub paused: bool,
    /// How often it has run.
    pub run_count: u64,
    #[serde(flatten)]
    other: Map<String, Value>,
}

#[derive(Default, Serialize, Deserialize)]
struct Activity {
    #[serde(with = "crate::time::optional")]
    at: Option<SystemTime>,
    #[serde(flatten)]
    other: Map<String, Value>,
}

impl Skills {
    /// Pins or unpins a skill.
    pub async fn set_pinned(&self, name: &str, pinned: bool) -> Result<(), SkillError> {
        self.require_owner()?;
        let id = self.find(name).await?.id;
        self.update(RecordKind::USAGE, &id, |usage: &mut SkillUsage| usage.pinned = pinned).await
    }

    /// Marks the agent's unused skills as stale, or archives them. No other skill is touched.
    pub async fn age(&self, rules: &Ageing) -> Result<Vec<Aged>, SkillError> {
        self.require_owner()?;
        let (index, now) = (self.list().await?, self.now());
        let needed = self.needed(&index).await?;
        let mut aged = Vec::new();
        for skill in index.skills.iter().filter(|skill| !needed.contains(&skill.id)) {
            let Some(last) = skill.usage.last_active_at() else { continue };
            let idle = now.duration_since(last).unwrap_or_default();
            let state = match idle {
                idle if idle >= rules.archive_after => SkillState::Archived,
                idle if idle >= rules.stale_after => SkillState::Stale,
                _ => SkillState::Active,
            };
            if state == skill.usage.state {
                continue;
            }
            let change = async {
                if !self.is_agents(skill).await? {
                    return Ok(false);
                }
                if state == SkillState::Archived {
                    return self
                        .archive(&skill.id, &Author::new(AuthorKind::Curator))
                        .await
                        .map(|_| true);
                }
                let mark = |usage: &mut SkillUsage| usage.state = state;
                self.update(RecordKind::USAGE, &skill.id, mark).await.map(|()| true)
            };
            match change.await {
                Ok(true) => aged.push(Aged {
                    skill: skill.id.clone(),
                    state,
                    idle_days: idle.as_secs() / DAY.as_secs(),
                }),
                Ok(false) => {}
                // One skill that cannot be moved must not keep the others from ageing.
                Err(error)
                    if matches!(error.kind(), SkillErrorKind::Denied | SkillErrorKind::Invalid) =>
                {
                    tracing::warn!(%error, skill = skill.id, "a skill was not aged");
                }
                Err(error) => return Err(error),
            }
        }
        Ok(aged)
    }

    async fn needed_names(&self) -> Result<Vec<String>, SkillError> {
        let Some(names) = &self.settings.needed else { return Ok(Vec::new()) };
        names().await.map_err(|error| {
            let kind = error.downcast_ref::<SkillError>().map(SkillError::kind);
            SkillError::new(kind.unwrap_or(SkillErrorKind::Unavailable), error.to_string())
                .with_source(error)
        })
    }

    /// The ids of the skills that something depends on, by their own names or merged ones.
    pub(super) async fn needed(&self, index: &SkillIndex) -> Result<Vec<String>, SkillError> {
        let mut ids = Vec::new();
        for name in self.needed_names().await? {
            ids.extend(self.find_heir(index, &name).await.map(|skill| skill.id.clone()));
        }
        Ok(ids)
    }

    /// Reads every record that says whose a skill is and how it is used, and fails on damage.
    pub async fn check_records(&self) -> Result<(), SkillError> {
        self.curator_state().await?;
        self.needed_names().await?;
        self.all_records::<SkillUsage>(RecordKind::USAGE).await?;
        self.all_records::<History>(RecordKind::HISTORY).await?;
        self.all_records::<Evidence>(RecordKind::EVIDENCE).await?;
        Ok(())
    }

    /// The curator's record of its runs.
    pub async fn curator_state(&self) -> Result<CuratorState, SkillError> {
        self.require_owner()?;
        Ok(self.record(RecordKind::CURATOR, STATE).await?.unwrap_or_default())
    }

    /// Changes that record. `change` sees the latest state, and runs again after a lost race, so
    /// it can decide which of several processes does a run.
    #[doc(hidden)]
    pub async fn update_curator_state<T>(
        &self,
        change: impl Fn(&mut CuratorState) -> T,
    ) -> Result<T, SkillError> {
        self.require_owner()?;
        self.update(RecordKind::CURATOR, STATE, change).await
    }

    /// Notes that the agent is at work, to the minute.
    #[doc(hidden)]
    pub async fn note_activity(&self) -> Result<(), SkillError> {
        let now = self.now();
        self.update(RecordKind::ACTIVITY, STATE, |activity: &mut Activity| {
            let since = activity.at.and_then(|at| now.duration_since(at).ok());
            if since.is_none_or(|since| since >= Duration::from_secs(60)) {
                activity.at = Some(now);
            }
        })
        .await
    }

    /// When any agent that uses this library was last at work.
    #[doc(hidden)]
    pub async fn last_activity(&self) -> Result<Option<SystemTime>, SkillError> {
        Ok(self.record::<Activity>(RecordKind::ACTIVITY, STATE).await?.and_then(|last| last.at))
    }
}
