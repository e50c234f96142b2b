//! A store that lasts as long as the process.

use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use async_trait::async_trait;
use hermes_core::types::Scope;

use crate::run::newest_first;
use crate::{Commit, CronError, JobStore, Run, RunQuery, StoredJob, lock};

/// Jobs in memory. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct InMemoryJobs(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    jobs: Vec<StoredJob>,
    /// Newest first.
    runs: Vec<Run>,
    revision: u64,
    last_tick: Option<SystemTime>,
}

impl InMemoryJobs {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }
}

#[async_trait]
impl JobStore for InMemoryJobs {
    async fn list(&self, scope: &Scope) -> Result<Vec<StoredJob>, CronError> {
        Ok(lock(&self.0).jobs.iter().filter(|own| scope.covers(&own.job.user)).cloned().collect())
    }

    async fn commit(&self, commit: Commit) -> Result<bool, CronError> {
        let state = &mut *lock(&self.0);
        let index = state.jobs.iter().position(|stored| stored.job.id == commit.id);
        if index.map(|index| state.jobs[index].revision) != commit.expected {
            return Ok(false);
        }
        state.revision += 1;
        let place = index.map_or(state.jobs.len()..state.jobs.len(), |index| index..index + 1);
        state.jobs.splice(place, commit.job.map(|job| StoredJob::new(job, state.revision)));

        for mut run in commit.runs {
            let old =
                state.runs.iter().position(|old| old.job_id == run.job_id && old.id == run.id);
            let old = old.map(|index| state.runs.remove(index));
            run.output = run.output.or(old.and_then(|old| old.output));
            state.runs.push(run);
        }
        state.runs.sort_by(newest_first);
        let mut seen = 0;
        state.runs.retain(|run| {
            seen += usize::from(run.job_id == commit.id);
            run.job_id != commit.id || commit.keep_runs.is_none_or(|keep| seen <= keep)
        });
        Ok(true)
    }

    async fn runs(&self, scope: &Scope, query: &RunQuery) -> Result<Vec<Run>, CronError> {
        let wanted = |run: &&Run| {
            scope.covers(&run.user) && query.job.as_ref().is_none_or(|id| *id == run.job_id)
        };
        let trim = |run: Run| Run { output: run.output.filter(|_| query.with_output), ..run };
        Ok(lock(&self.0).runs.iter().filter(wanted).take(query.limit).cloned().map(trim).collect())
    }

    async fn note_tick(&self, time: SystemTime) -> Result<(), CronError> {
        lock(&self.0).last_tick = Some(time);
        Ok(())
    }

    async fn last_tick(&self) -> Result<Option<SystemTime>, CronError> {
        Ok(lock(&self.0).last_tick)
    }
}
