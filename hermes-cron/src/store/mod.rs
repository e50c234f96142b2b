//! Where jobs and their runs are kept.

mod document;
mod files;
mod history;
mod memory;
#[cfg(feature = "postgres")]
mod postgres;

use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use hermes_core::types::Scope;

pub use files::JobFiles;
pub use memory::InMemoryJobs;
#[cfg(feature = "postgres")]
pub use postgres::PostgresJobs;

use crate::{CronError, Job, Run};

/// Keeps jobs, and their runs with the output.
///
/// A store has one duty beyond keeping them: [`commit`](Self::commit) is a compare-and-swap. A
/// scheduler's claim on a run is part of the job, so that is enough for any number of schedulers:
/// one wins each run, and one that was taken for dead can no longer write.
#[async_trait]
pub trait JobStore: Send + Sync {
    /// The jobs within `scope`, in any order.
    async fn list(&self, scope: &Scope) -> Result<Vec<StoredJob>, CronError>;

    /// One job, if it is within `scope`.
    async fn get(&self, scope: &Scope, id: &str) -> Result<Option<StoredJob>, CronError> {
        Ok(self.list(scope).await?.into_iter().find(|stored| stored.job.id == id))
    }

    /// Makes the whole change if the job's revision is the expected one. Otherwise it changes
    /// nothing and returns `false`. Ids are unique across users, and the caller has checked the scope.
    async fn commit(&self, commit: Commit) -> Result<bool, CronError>;

    /// The runs within `scope`, by falling start time and then by falling id.
    async fn runs(&self, scope: &Scope, query: &RunQuery) -> Result<Vec<Run>, CronError>;

    /// Notes that a scheduler was alive at `time`.
    #[allow(unused_variables)]
    async fn note_tick(&self, time: SystemTime) -> Result<(), CronError> {
        Ok(())
    }

    /// The time that was last noted, to the second.
    async fn last_tick(&self) -> Result<Option<SystemTime>, CronError> {
        Ok(None)
    }
}

#[async_trait]
#[deny(clippy::missing_trait_methods)]
impl<S: JobStore + ?Sized> JobStore for Arc<S> {
    async fn list(&self, scope: &Scope) -> Result<Vec<StoredJob>, CronError> {
        (**self).list(scope).await
    }

    async fn get(&self, scope: &Scope, id: &str) -> Result<Option<StoredJob>, CronError> {
        (**self).get(scope, id).await
    }

    async fn commit(&self, commit: Commit) -> Result<bool, CronError> {
        (**self).commit(commit).await
    }

    async fn runs(&self, scope: &Scope, query: &RunQuery) -> Result<Vec<Run>, CronError> {
        (**self).runs(scope, query).await
    }

    async fn note_tick(&self, time: SystemTime) -> Result<(), CronError> {
        (**self).note_tick(time).await
    }

    async fn last_tick(&self) -> Result<Option<SystemTime>, CronError> {
        (**self).last_tick().await
    }
}

/// A job as a store has it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StoredJob {
    /// The job.
    pub job: Job,
    /// Any number that changes whenever the job does.
    pub revision: u64,
}

impl StoredJob {
    /// A job at a revision.
    pub fn new(job: Job, revision: u64) -> Self {
        Self { job, revision }
    }
}

/// A change to one job and its runs.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Commit {
    /// The job's id.
    pub id: String,
    /// The revision that the job must have. `None` requires that there is no such job.
    pub expected: Option<u64>,
    /// What the job becomes. With `None` there is no such job afterwards, but its runs stay.
    pub job: Option<Job>,
    /// Runs of this job to add, or to replace by id. One with no output keeps the stored output.
    pub runs: Vec<Run>,
    /// After that, all but this many of the job's newest runs are deleted.
    pub keep_runs: Option<usize>,
}

impl Commit {
    /// Stores `job`, if the stored one has the revision `expected`.
    pub fn put(job: Job, expected: Option<u64>) -> Self {
        Self { id: job.id.clone(), expected, job: Some(job), runs: Vec::new(), keep_runs: None }
    }

    /// Removes a job, if it has the revision `expected`.
    pub fn remove(id: impl Into<String>, expected: Option<u64>) -> Self {
        Self { id: id.into(), expected, job: None, runs: Vec::new(), keep_runs: None }
    }

    /// Also stores these runs.
    pub fn with_runs(mut self, runs: impl IntoIterator<Item = Run>) -> Self {
        self.runs.extend(runs);
        self
    }

    /// Also deletes all but the `count` newest runs.
    pub fn with_runs_kept(self, count: usize) -> Self {
        Self { keep_runs: Some(count), ..self }
    }
}

/// Which runs to read. The default is all of them, without output.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RunQuery {
    /// Only those of the job with this id.
    pub job: Option<String>,
    /// At most this many. It may be as large as `usize::MAX`.
    pub limit: usize,
    /// Whether to fill in [`Run::output`].
    pub with_output: bool,
}

impl Default for RunQuery {
    fn default() -> Self {
        Self { job: None, limit: usize::MAX, with_output: false }
    }
}

impl RunQuery {
    /// All the runs of one job, with their output.
    pub fn outputs_of(job: impl Into<String>) -> Self {
        Self { job: Some(job.into()), with_output: true, ..Self::default() }
    }
}
