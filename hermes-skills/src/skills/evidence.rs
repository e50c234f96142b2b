//! What was observed each time a skill was used. It holds counts, and none of the conversation.

use std::fmt;
use std::time::SystemTime;

use hermes_types::SessionId;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::batch::Batch;
use crate::{RecordKind, Skill, SkillError, Skills};

const MAX_USES: usize = 1000;

/// How a turn that used a skill went.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Observation {
    /// The session.
    pub session: SessionId,
    /// When the skill was loaded.
    #[serde(with = "crate::time")]
    pub loaded_at: SystemTime,
    /// Whether it ended with an answer, not a failure, a cancellation or an empty budget.
    pub finished: bool,
    /// The tool calls that it took.
    pub steps: u32,
    /// How many of them failed.
    pub tool_errors: u32,
    /// Whether the user then corrected the agent.
    pub corrected: bool,
    #[serde(flatten)]
    other: Map<String, Value>,
}

impl Observation {
    /// A turn that finished with no tool calls.
    pub fn new(session: SessionId, loaded_at: SystemTime) -> Self {
        Self {
            session,
            loaded_at,
            finished: true,
            steps: 0,
            tool_errors: 0,
            corrected: false,
            other: Map::new(),
        }
    }
}

/// One use of a skill.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SkillUse {
    /// The number of the version that was used.
    pub version: u32,
    /// How it went.
    pub observed: Observation,
    #[serde(flatten)]
    other: Map<String, Value>,
}

/// The uses of one version, summed up. It displays as a line such as
/// `4 uses, 3 finished, 1 corrected, 2 tool errors, 3.5 steps on average`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Tally {
    /// Uses.
    pub uses: u64,
    /// Those that finished.
    pub finished: u64,
    /// Those that the user corrected.
    pub corrected: u64,
    /// Failed tool calls in all.
    pub tool_errors: u64,
    /// Tool calls in all.
    pub steps: u64,
}

impl Tally {
    /// Sums up the uses of `version`.
    pub fn of(uses: &[SkillUse], version: u32) -> Self {
        let mut tally = Self::default();
        for SkillUse { observed, .. } in uses.iter().filter(|one| one.version == version) {
            tally.uses += 1;
            tally.finished += u64::from(observed.finished);
            tally.corrected += u64::from(observed.corrected);
            tally.tool_errors += u64::from(observed.tool_errors);
            tally.steps += u64::from(observed.steps);
        }
        tally
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { uses, finished, corrected, tool_errors, steps } = *self;
        if uses == 0 {
            return f.write_str("no recorded use");
        }
        let s = |count: u64| if count == 1 { "" } else { "s" };
        write!(f, "{uses} use{}, {finished} finished, {corrected} corrected, ", s(uses))?;
        let average = steps as f64 / uses as f64;
        write!(f, "{tool_errors} tool error{}, {average:.1} steps on average", s(tool_errors))
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Evidence {
    uses: Vec<SkillUse>,
    #[serde(flatten)]
    other: Map<String, Value>,
}

impl Skills {
    /// Records a use against the version that was loaded. The last 1,000 are kept.
    pub async fn record_use(&self, name: &str, observed: &Observation) -> Result<(), SkillError> {
        let skill = &self.find(name).await?;
        self.transact(|mut batch| async move {
            let history = self.catch_up(&mut batch, skill, &self.files_of(skill).await?).await?;
            let used = history.versions.iter().rfind(|version| {
                version.first
                    || version.created_at < observed.loaded_at
                    || version.author.session.as_ref() != Some(&observed.session)
            });
            let version = used.map_or(1, |version| version.number);
            let evidence = batch.get::<Evidence>(self, RecordKind::EVIDENCE, &skill.id).await?;
            let mut evidence = evidence.unwrap_or_default();
            let uses = &mut evidence.uses;
            uses.push(SkillUse { version, observed: observed.clone(), other: Map::new() });
            uses.drain(..uses.len().saturating_sub(MAX_USES));
            batch.set(RecordKind::EVIDENCE, &skill.id, &evidence)?;
            Ok((batch, ()))
        })
        .await
    }

    /// Marks the last use of a skill in `session` as corrected by the user.
    pub async fn record_correction(
        &self,
        name: &str,
        session: &SessionId,
    ) -> Result<(), SkillError> {
        let id = self.find(name).await?.id;
        self.update(RecordKind::EVIDENCE, &id, |evidence: &mut Evidence| {
            if let Some(last) =
                evidence.uses.iter_mut().rfind(|one| one.observed.session == *session)
            {
                last.observed.corrected = true;
            }
        })
        .await
    }

    /// The uses of the present version of a listed skill, summed up.
    pub async fn tally(&self, skill: &Skill) -> Result<Tally, SkillError> {
        self.require_owner()?;
        let Some(Evidence { uses, .. }) = self.record(RecordKind::EVIDENCE, &skill.id).await?
        else {
            return Ok(Tally::default());
        };
        let files = self.files_of(skill).await?;
        Ok(Tally::of(&uses, self.catch_up(&mut Batch::default(), skill, &files).await?.number()))
    }

    /// The recorded uses of an active or archived skill, oldest first.
    pub async fn evidence(&self, name: &str) -> Result<Vec<SkillUse>, SkillError> {
        self.require_owner()?;
        let id = self.find_anywhere(name).await?.id;
        Ok(self.record::<Evidence>(RecordKind::EVIDENCE, &id).await?.unwrap_or_default().uses)
    }
}
