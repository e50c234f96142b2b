//! A claimed run, from its start to its record: work, save, deliver, release.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;
use hermes_core::types::{CancelToken, Scope};
use tracing::Instrument;

use super::Scheduler;
use super::claim::Claimed;
use crate::{CronError, LocalTime, Run, RunQuery, RunStatus};

/// A result is offered to a store that fails for a quarter of an hour, or briefly when stopping.
const SAVE_ATTEMPTS: u32 = 450;
const SAVE_ATTEMPTS_WHEN_STOPPING: u32 = 3;
const SAVE_PAUSE: Duration = Duration::from_secs(2);

impl Scheduler {
    pub(super) async fn attend(
        &self,
        claimed: Claimed,
        cancel: CancelToken,
    ) -> Result<Run, CronError> {
        let span = tracing::info_span!("cron", job = claimed.job.id);
        let keep_lease = async {
            loop {
                tokio::time::sleep(self.lease / 6).await;
                match self.renew(&claimed, None).await {
                    Ok(Some(())) => {}
                    Ok(None) => cancel.cancel(),
                    Err(error) => tracing::warn!(%error, "the lease on a run was not renewed"),
                }
            }
        };
        tokio::select! {
            ended = self.see_through(&claimed, &cancel).instrument(span) => ended,
            never = keep_lease => never,
        }
    }

    async fn see_through(&self, claimed: &Claimed, cancel: &CancelToken) -> Result<Run, CronError> {
        let (job, mut run) = (&claimed.job, claimed.run.clone());
        let mut response = String::new();
        if claimed.is_takeover {
            let query = RunQuery { limit: 4, ..RunQuery::outputs_of(&job.id) };
            let stored = self.jobs.store.runs(&Scope::Shared, &query).await?;
            run = stored.into_iter().find(|stored| stored.id == run.id).unwrap_or(run);
            if run.status == RunStatus::Running {
                run.status = RunStatus::Interrupted;
                run.error = Some("its scheduler stopped before the run ended".into());
            }
        } else {
            let work = AssertUnwindSafe(self.execute(job, &mut run, cancel)).catch_unwind();
            match work.await {
                Ok(text) => response = text,
                Err(_) => (run.status, run.error) = (RunStatus::Error, Some("it panicked".into())),
            }
        }
        if run.finished_at.is_none() {
            run.finished_at = Some(LocalTime::new(self.jobs.now(), &job.zone(&self.jobs.zone)));
            run.error = run.error.map(|error| hermes_screen::mask_secrets(&error).into());
            if run.status != RunStatus::Skipped {
                run.write_output(job, &hermes_screen::mask_secrets(&response));
            }
        }
        // The result is saved before it is sent, so only the holder of the claim sends it.
        if persist(cancel, || self.renew(claimed, Some(&run))).await?.is_none() {
            tracing::info!("the job was removed or taken over, so the run's result is dropped");
            let error = Some("the job was removed, or another scheduler took it over".into());
            return Ok(Run { status: RunStatus::Interrupted, error, output: None, ..run });
        }
        run.delivery_error = self.report(job, &run).await.err();
        persist(cancel, || self.release(claimed, &run)).await?;
        tracing::info!(status = %run.status, missed = run.missed, "a job ran");
        Ok(run)
    }
}

async fn persist<T, F>(cancel: &CancelToken, write: impl Fn() -> F) -> Result<T, CronError>
where
    F: Future<Output = Result<T, CronError>>,
{
    for attempt in 1..SAVE_ATTEMPTS {
        match write().await {
            Ok(done) => return Ok(done),
            Err(error) if cancel.is_cancelled() && attempt >= SAVE_ATTEMPTS_WHEN_STOPPING => {
                return Err(error);
            }
            Err(error) => tracing::warn!(%error, "a run's result was not saved; trying again"),
        }
        tokio::time::sleep(SAVE_PAUSE).await;
    }
    write().await
}
