//! Winning a run, keeping it, and giving it up. Every step is one compare-and-swap of the job.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::Scheduler;
use crate::job::{Claim, random_id};
use crate::time::after;
use crate::{Commit, CronError, Job, LocalTime, Run, RunStatus, StoredJob};

/// The original's marks on a job that it is running, and for how long each counts.
const THEIR_CLAIMS: [(&str, Duration); 2] =
    [(RUN_CLAIM, Duration::from_mins(30)), ("fire_claim", Duration::from_mins(5))];
const RUN_CLAIM: &str = "run_claim";
const US: &str = "hermes-rs";

/// A run that this scheduler has the sole right to.
pub(super) struct Claimed {
    pub(super) job: Job,
    pub(super) run: Run,
    /// The run is a dead scheduler's, and only needs winding up.
    pub(super) is_takeover: bool,
    holder: String,
}

/// When there is next something to do about `job`.
pub(super) fn needs_attention_at(job: &Job) -> Option<Timestamp> {
    let at = match &job.tracking.claim {
        _ if job.problem.is_some() => return None,
        Some(claim) => return Some(claim.until.instant),
        None if job.tracking.requested => Timestamp::MIN,
        None if job.enabled => job.next_run_at.map_or(Timestamp::MIN, |next| next.instant),
        None => return None,
    };
    Some(at.max(theirs_until(job)))
}

/// Until when the original has the job.
fn theirs_until(job: &Job) -> Timestamp {
    let until = |(key, time): &(&str, Duration)| {
        let at: LocalTime = job.unknown.get(*key)?["at"].as_str()?.parse().ok()?;
        Some(after(at.instant, *time))
    };
    THEIR_CLAIMS.iter().filter_map(until).max().unwrap_or(Timestamp::MIN)
}

impl Scheduler {
    /// Takes the run that is due or `asked` for, or the one of a dead scheduler.
    pub(super) async fn claim(&self, id: &str, asked: bool) -> Result<Option<Claimed>, CronError> {
        let decide = |StoredJob { mut job, revision }| {
            job.tracking.requested |= asked && job.tracking.claim.is_none();
            Ok(self.decide(job, revision))
        };
        let decided = self.jobs.transact(id, decide).await?;
        if matches!(decided, Some(None)) {
            // The record was only tidied, and may be due now.
            self.jobs.wake();
        }
        Ok(decided.flatten())
    }

    fn decide(&self, mut job: Job, revision: u64) -> Option<(Commit, Option<Claimed>)> {
        let (now, zone) = (self.jobs.now(), job.zone(&self.jobs.zone));
        needs_attention_at(&job).filter(|at| *at <= now)?;
        let mut run = Run::new(&job, LocalTime::new(now, &zone));
        let dead = job.tracking.claim.take();
        if let Some(claim) = &dead {
            run.id.clone_from(&claim.run);
        } else if job.is_spent() {
            // The original died during the last run.
            return Some((Commit::remove(&job.id, Some(revision)), None));
        } else if job.next_run_at.is_none() && !job.tracking.requested {
            job.next_run_at = job.schedule.first(now, &zone);
            if job.next_run_at.is_none_or(|_| job.schedule.is_once() && job.last_run_at.is_some()) {
                (job.enabled, job.next_run_at) = (false, None);
                job.paused_reason = Some("its schedule has no further run".into());
            }
            return Some((Commit::put(job, Some(revision)), None));
        } else {
            // The schedule moves on before the run starts, so that no crash can repeat it.
            run.due_at = job.next_run_at.filter(|next| job.enabled && next.instant <= now);
            if let Some(due) = run.due_at {
                (run.missed, job.next_run_at) = job.schedule.advance(due.instant, now, &zone);
            }
            job.completed = job.completed.saturating_add(1);
            job.repeat = if job.schedule.is_once() { Some(1) } else { job.repeat };
            job.tracking.requested = false;
        }
        let (holder, is_takeover) = (random_id(), dead.is_some());
        self.hold(&mut job, &holder, &run.id);
        let commit = Commit::put(job.clone(), Some(revision));
        let commit = commit.with_runs((!is_takeover).then(|| run.clone()));
        Some((commit, Some(Claimed { job, run, is_takeover, holder })))
    }

    fn hold(&self, job: &mut Job, holder: &str, run: &str) {
        let (now, zone) = (self.jobs.now(), job.zone(&self.jobs.zone));
        let until = LocalTime::new(after(now, self.lease), &zone);
        job.tracking.claim = Some(Claim { holder: holder.into(), run: run.into(), until });
        // Without this the original takes a running one-shot for a stale one, and removes it.
        if job.schedule.is_once() {
            job.unknown
                .insert(RUN_CLAIM.into(), json!({"at": LocalTime::new(now, &zone), "by": US}));
        }
    }

    /// Commits what `change` makes of the job, if the claim still stands. `None` means that it does
    /// not: the job was removed, or another scheduler took the run over.
    async fn fenced(
        &self,
        claimed: &Claimed,
        change: impl Fn(Job, Option<u64>) -> Commit,
    ) -> Result<Option<()>, CronError> {
        let decide = |StoredJob { job, revision }| {
            let stands =
                job.tracking.claim.as_ref().is_some_and(|own| own.holder == claimed.holder);
            Ok(stands.then(|| (change(job, Some(revision)), ())))
        };
        self.jobs.transact(&claimed.job.id, decide).await
    }

    /// Extends the lease, and stores `run` if there is one.
    pub(super) async fn renew(
        &self,
        claimed: &Claimed,
        run: Option<&Run>,
    ) -> Result<Option<()>, CronError> {
        let renew = |mut job: Job, revision| {
            self.hold(&mut job, &claimed.holder, &claimed.run.id);
            Commit::put(job, revision).with_runs(run.cloned())
        };
        self.fenced(claimed, renew).await
    }

    /// Notes in the job how `run` went, and frees the job or removes a spent one.
    pub(super) async fn release(
        &self,
        claimed: &Claimed,
        run: &Run,
    ) -> Result<Option<()>, CronError> {
        let release = |mut job: Job, revision| {
            let (now, zone) = (self.jobs.now(), job.zone(&self.jobs.zone));
            job.tracking.claim = None;
            if job.unknown.get(RUN_CLAIM).is_some_and(|claim| claim["by"] == US) {
                job.unknown.shift_remove(RUN_CLAIM);
            }
            if run.status != RunStatus::Skipped {
                job.last_run_at = run.finished_at;
                job.last_status = Some(if run.status.is_failure() { "error" } else { "ok" }.into());
                job.last_error.clone_from(&run.error);
                job.last_delivery_error.clone_from(&run.delivery_error);
            }
            // Trying a one-shot out must not lose it.
            if run.due_at.is_none() && run.status.is_failure() {
                job.completed = job.completed.saturating_sub(1);
            }
            let mut runs = vec![Run { output: None, ..run.clone() }];
            // What fell due under a dead scheduler is downtime, and is made up for.
            let overlaps = job.enabled && !job.is_spent() && !claimed.is_takeover;
            if overlaps
                && !job.schedule.is_once()
                && let Some(due) = job.next_run_at.filter(|next| next.instant <= now)
            {
                let (more, next) = job.schedule.advance(due.instant, now, &zone);
                job.next_run_at = next;
                runs.push(Run {
                    status: RunStatus::Skipped,
                    due_at: Some(due),
                    finished_at: Some(due),
                    missed: more + 1,
                    error: Some("the run before it had not ended".into()),
                    ..Run::new(&job, due)
                });
            }
            // The note of skipped runs must not push out the run itself.
            let kept = self.runs_kept.max(runs.len());
            let commit = match job.is_spent() {
                true => Commit::remove(job.id, revision),
                false => Commit::put(job, revision),
            };
            commit.with_runs(runs).with_runs_kept(kept)
        };
        self.fenced(claimed, release).await
    }
}
