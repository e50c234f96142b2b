//! A job.

use std::collections::BTreeMap;

use hermes_core::UserId;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Chat, LocalTime, Schedule};

/// Something that the agent does on a schedule. [`Jobs`](crate::Jobs) makes and changes them.
///
/// In JSON it is a record of the original's `jobs.json`, with a few more keys. Any JSON reads as a
/// job, if need be one with a [`problem`](Self::problem), and unknown keys are written back.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Job {
    /// Twelve hex digits, for a job made here.
    pub id: String,
    /// What people call it.
    pub name: String,
    /// What the agent is asked at each run.
    pub prompt: String,
    /// Whose it is. It runs with this user's rights.
    pub user: UserId,
    /// When it runs.
    pub schedule: Schedule,
    /// Its own IANA time zone. Without one it follows [`Jobs::with_time_zone`](crate::Jobs).
    pub timezone: Option<String>,
    /// The skills that each run loads.
    pub skills: Vec<String>,
    /// Where the output goes: see [`JobSpec::deliver`](crate::JobSpec::deliver).
    pub deliver: String,
    /// The chat that it was made in.
    pub origin: Option<Chat>,
    /// False while it is paused.
    pub enabled: bool,
    /// Why it is paused.
    pub paused_reason: Option<String>,
    /// After how many runs it is removed.
    pub repeat: Option<u32>,
    /// How many runs have started.
    pub completed: u32,
    /// When it was made.
    pub created_at: Option<LocalTime>,
    /// When it is next due.
    pub next_run_at: Option<LocalTime>,
    /// When its last run ended.
    pub last_run_at: Option<LocalTime>,
    /// How that run ended: `ok` or `error`.
    pub last_status: Option<String>,
    /// Why that run failed.
    pub last_error: Option<String>,
    /// Why that run's output did not arrive.
    pub last_delivery_error: Option<String>,
    /// Its own model.
    pub model: Option<String>,
    /// Its own provider.
    pub provider: Option<String>,
    /// Its own address for the provider.
    pub base_url: Option<String>,
    /// Its own toolsets.
    pub toolsets: Option<Vec<String>>,
    /// Its own working directory.
    pub workdir: Option<String>,
    /// A script whose output joins the prompt.
    pub script: Option<String>,
    /// The script's output is the result, and no model is called.
    pub no_agent: bool,
    /// The ids of the jobs whose latest output joins the prompt.
    pub context_from: Vec<String>,
    /// Its own limit on the model calls of a run.
    pub max_turns: Option<u32>,
    /// Its own limit on the seconds of a run.
    pub timeout_seconds: Option<u32>,
    /// What is wrong with its stored record. It does not run until an edit mends that.
    pub problem: Option<String>,
    pub(crate) paused_at: Option<LocalTime>,
    pub(crate) tracking: Tracking,
    pub(crate) unknown: Map<String, Value>,
    pub(crate) unknown_in_repeat: Map<String, Value>,
    /// The record as it was found, while there is a `problem`.
    pub(crate) damaged: Option<Map<String, Value>>,
}

/// What the scheduler keeps with a job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Tracking {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) claim: Option<Claim>,
    /// Someone asked for a run now.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) requested: bool,
    /// For a skill that absorbed another, the name that the job first had for it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) merged_skills: BTreeMap<String, String>,
    #[serde(flatten)]
    pub(crate) unknown: Map<String, Value>,
}

/// One scheduler's sole right to a run. Each of its writes checks that the job still has this claim.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Claim {
    /// The fencing token. A takeover replaces it.
    pub(crate) holder: String,
    pub(crate) run: String,
    pub(crate) until: LocalTime,
}

impl Job {
    /// One of `scheduled`, `paused`, `running`, `completed` and `error`.
    pub fn state(&self) -> &'static str {
        if self.problem.is_none() && self.tracking.claim.is_some() {
            return "running";
        }
        self.resting_state()
    }

    /// The state as the original knows it.
    pub(crate) fn resting_state(&self) -> &'static str {
        let is_over = self.next_run_at.is_none() && self.last_run_at.is_some();
        match self.enabled {
            _ if self.problem.is_some() => "error",
            true => "scheduled",
            false if is_over && self.paused_at.is_none() => "completed",
            false => "paused",
        }
    }

    /// Whether it has its own model, provider, toolsets or working directory.
    pub(crate) fn needs_own_agent(&self) -> bool {
        [&self.model, &self.provider, &self.base_url, &self.workdir]
            .into_iter()
            .any(Option::is_some)
            || self.toolsets.is_some()
    }

    /// Whether it has any setting that only the owner may make.
    pub(crate) fn is_privileged(&self) -> bool {
        self.needs_own_agent()
            || self.script.is_some()
            || self.max_turns.or(self.timeout_seconds).is_some()
    }

    /// Whether all of its runs have started.
    pub(crate) fn is_spent(&self) -> bool {
        self.repeat.is_some_and(|times| self.completed >= times)
    }
}

/// Whether `id` can name a job, and so a folder.
pub(crate) fn is_id(id: &str) -> bool {
    (1..=64).contains(&id.len())
        && !id.starts_with('.')
        && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// Twelve random hex digits.
pub(crate) fn random_id() -> String {
    format!("{:012x}", fastrand::u64(..1 << 48))
}
