//! The record of one run.

use std::fmt;
use std::time::{SystemTime, UNIX_EPOCH};

use hermes_core::{SessionId, UserId};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Job, LocalTime};

const RESPONSE: &str = "\n## Response\n\n";

/// One run of a job, or runs that were left out. It outlives a job that has finished.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Run {
    /// Unique among the runs of its job.
    pub id: String,
    /// The job.
    pub job_id: String,
    /// The job's name at the time.
    pub job_name: String,
    /// Whose job it was.
    pub user: UserId,
    /// How it went.
    pub status: RunStatus,
    /// When it was due. A run that someone asked for has no such time.
    pub due_at: Option<LocalTime>,
    /// When it started.
    pub started_at: LocalTime,
    /// When it ended.
    pub finished_at: Option<LocalTime>,
    /// How many occurrences were left out: for a late run, those that it made up for.
    #[serde(default)]
    pub missed: u32,
    /// Why it failed, or was skipped.
    pub error: Option<String>,
    /// Why its output did not arrive. That does not make it a failed run.
    pub delivery_error: Option<String>,
    /// The session that it ran in.
    pub session: Option<SessionId>,
    /// A Markdown page with the prompt and the response or error, if it was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    #[serde(flatten)]
    pub(crate) unknown: Map<String, Value>,
}

/// How a [`Run`] went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunStatus {
    /// It has not ended.
    Running,
    /// It gave a response.
    Ok,
    /// It had nothing to say, so nothing was delivered.
    Silent,
    /// It failed.
    Error,
    /// Its scheduler was stopped, or died. It is not run again.
    Interrupted,
    /// It did not start.
    Skipped,
}

impl RunStatus {
    /// Whether the run started and did not succeed.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Error | Self::Interrupted)
    }
}

impl fmt::Display for RunStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Running => "running",
            Self::Ok => "ok",
            Self::Silent => "silent",
            Self::Error => "error",
            Self::Interrupted => "interrupted",
            Self::Skipped => "skipped",
        })
    }
}

impl Run {
    /// A run of `job` that starts at `started_at`, with a new id.
    pub fn new(job: &Job, started_at: LocalTime) -> Self {
        // By the real clock, so that runs are in order even if a simulated one stands still.
        let micros = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
        Self {
            id: format!("{micros:014x}{:04x}", fastrand::u16(..)),
            job_id: job.id.clone(),
            job_name: job.name.clone(),
            user: job.user.clone(),
            status: RunStatus::Running,
            due_at: None,
            started_at,
            finished_at: None,
            missed: 0,
            error: None,
            delivery_error: None,
            session: None,
            output: None,
            unknown: Map::new(),
        }
    }

    /// The part of the [`output`](Self::output) that is the job's response.
    pub fn response(&self) -> Option<&str> {
        Some(self.output.as_deref()?.split_once(RESPONSE)?.1.trim())
    }

    /// Sets the output, in the original's layout.
    pub(crate) fn write_output(&mut self, job: &Job, response: &str) {
        // An indented heading still shows as one, but is not taken for ours.
        let inert = |text: &str| format!("\n{text}").replace("\n## ", "\n ## ");
        let mut page = format!(
            "# Cron Job: {}{}\n\n**Job ID:** {}\n**Run Time:** {}\n**Schedule:** {}\n\n## Prompt\n{}\n",
            job.name.replace('\n', " "),
            if self.status.is_failure() { " (FAILED)" } else { "" },
            job.id,
            self.started_at.format("%Y-%m-%d %T"),
            job.schedule,
            inert(&job.prompt),
        );
        if let Some(error) = &self.error {
            page += &format!("\n## Error\n{}\n", inert(error));
        }
        if self.error.is_none() || !response.is_empty() {
            page += &format!("{RESPONSE}{response}\n");
        }
        self.output = Some(page);
    }
}

/// Puts the newest run first.
pub(crate) fn newest_first(a: &Run, b: &Run) -> std::cmp::Ordering {
    (b.started_at.instant, &b.id).cmp(&(a.started_at.instant, &a.id))
}
