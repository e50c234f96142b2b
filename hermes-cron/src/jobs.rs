//! The handle through which jobs are made, changed and looked at.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use hermes_core::UserId;
use hermes_core::skills::Skills;
use hermes_core::types::Scope;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use tokio::sync::watch;

use crate::error::quoted;
use crate::job::random_id;
use crate::{
    Commit, CronError, CronErrorKind, Job, JobSpec, JobStore, LocalTime, Run, RunQuery, StoredJob,
    delivery,
};

const MAX_JOBS: usize = 10_000;
const MAX_GUEST_JOBS: usize = 25;
/// How often a change starts over because another writer came first.
const MAX_RACES: usize = 200;

/// A [`JobStore`] with the rules for making and changing jobs. Cheap to clone.
///
/// A new `Jobs` acts for the owner, who sees every job. A job is named by its id or its name.
#[derive(Clone)]
pub struct Jobs {
    pub(crate) store: Arc<dyn JobStore>,
    pub(crate) zone: TimeZone,
    pub(crate) skills: Option<Skills>,
    pub(crate) search_advice: Option<Arc<str>>,
    pub(crate) changed: watch::Sender<()>,
    pub(crate) platforms: Option<Arc<BTreeMap<String, bool>>>,
    user: UserId,
    pub(crate) clock: Arc<dyn Fn() -> SystemTime + Send + Sync>,
}

impl Jobs {
    /// Puts the rules around `store`.
    pub fn new(store: impl JobStore + 'static) -> Self {
        Self {
            store: Arc::new(store),
            zone: TimeZone::UTC,
            skills: None,
            search_advice: None,
            changed: watch::Sender::new(()),
            platforms: None,
            user: UserId::owner(),
            clock: Arc::new(SystemTime::now),
        }
    }

    /// Sets the IANA zone of the jobs that name none. The default is UTC.
    pub fn with_time_zone(self, name: &str) -> Result<Self, CronError> {
        Ok(Self { zone: crate::time::zone(name)?, ..self })
    }

    /// Replaces the clock, also for a [`Scheduler`](crate::Scheduler) of these jobs.
    pub fn with_clock(self, clock: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        Self { clock: Arc::new(clock), ..self }
    }

    /// Sets the skills that jobs can name, so that [`warnings`](Self::warnings) can check them.
    pub fn with_skills(self, skills: Skills) -> Self {
        Self { skills: Some(skills), ..self }
    }

    /// Lists the platforms that a job can name, besides the one that it is made on, and whether
    /// each is set up. Without a list, a wrong name shows only when a job runs.
    #[doc(hidden)]
    pub fn with_platforms(self, all: impl IntoIterator<Item = (impl Into<String>, bool)>) -> Self {
        let all = all.into_iter().map(|(name, is_set_up)| (name.into(), is_set_up));
        Self { platforms: Some(Arc::new(all.collect())), ..self }
    }

    /// Declares that runs cannot search the web. [`warnings`](Self::warnings) then says so for a
    /// job that seems to need it, with `fix`.
    #[doc(hidden)]
    pub fn without_web_search(self, fix: impl Into<String>) -> Self {
        Self { search_advice: Some(fix.into().into()), ..self }
    }

    /// The same jobs, on behalf of `user`. A guest sees and changes only their own.
    pub fn for_user(&self, user: &UserId) -> Self {
        Self { user: user.clone(), ..self.clone() }
    }

    /// The jobs, paused and damaged ones included, oldest first.
    pub async fn list(&self) -> Result<Vec<Job>, CronError> {
        let mut jobs: Vec<_> =
            self.store.list(&self.scope()).await?.into_iter().map(|stored| stored.job).collect();
        jobs.sort_by_key(|job| job.created_at.map(LocalTime::unix_micros));
        Ok(jobs)
    }

    /// The job with this id, or else the only one with this name.
    pub async fn get(&self, job: &str) -> Result<Job, CronError> {
        if let Some(stored) = self.store.get(&self.scope(), job).await? {
            return Ok(stored.job);
        }
        let (mut named, name) = (self.list().await?, job.trim().to_lowercase());
        named.retain(|other| other.name.to_lowercase() == name);
        if named.len() > 1 {
            let ids: Vec<_> = named.iter().map(|job| job.id.as_str()).collect();
            let message =
                format!("several jobs are named {}; use an id: {}", quoted(job), ids.join(", "));
            return Err(CronError::invalid(message));
        }
        named.pop().ok_or_else(|| not_found(job))
    }

    /// Makes a job. A schedule that is invalid or can never fire, or an unknown zone, is refused.
    pub async fn create(&self, spec: JobSpec) -> Result<Job, CronError> {
        self.add(self.draft(spec).await?).await
    }

    pub(crate) async fn draft(&self, mut spec: JobSpec) -> Result<Job, CronError> {
        let (mut job, now) = (Job::blank(random_id()), self.now());
        job.user = self.user.clone();
        job.timezone = self.zone.iana_name().map(Into::into);
        spec.deliver.get_or_insert_default();
        spec.apply(&mut job, now, &self.zone)?;
        job.created_at = Some(LocalTime::new(now, &job.zone(&self.zone)));
        self.check_references(&spec, &job).await?;
        Ok(job)
    }

    pub(crate) async fn add(&self, job: Job) -> Result<Job, CronError> {
        let limit = if self.user.is_owner() { MAX_JOBS } else { MAX_GUEST_JOBS };
        if self.store.list(&self.scope()).await?.len() >= limit {
            return Err(CronError::invalid(format!(
                "there are already {limit} jobs; remove one first"
            )));
        }
        if !self.store.commit(Commit::put(job.clone(), None)).await? {
            return Err(CronError::new(
                CronErrorKind::Conflict,
                "the job's new id was taken; try again",
            ));
        }
        self.wake();
        Ok(job)
    }

    /// Changes a job, and mends a damaged one. Its next run moves only if its schedule or zone does.
    pub async fn edit(&self, job: &str, spec: JobSpec) -> Result<Job, CronError> {
        let (mut draft, now) = (self.get(job).await?, self.now());
        spec.apply(&mut draft, now, &self.zone)?;
        self.check_references(&spec, &draft).await?;
        self.change(&draft.id, |job| spec.apply(job, now, &self.zone)).await
    }

    /// Keeps a job from falling due. A run that has started goes on.
    pub async fn pause(&self, job: &str) -> Result<Job, CronError> {
        self.edit(job, JobSpec { enabled: Some(false), ..JobSpec::default() }).await
    }

    /// Undoes a pause. What a recurring job missed meanwhile is not made up for; a one-shot is.
    pub async fn resume(&self, job: &str) -> Result<Job, CronError> {
        self.edit(job, JobSpec { enabled: Some(true), ..JobSpec::default() }).await
    }

    /// Asks the scheduler for one run as soon as it can, even of a paused job. The run leaves
    /// the schedule as it is, and counts towards [`Job::repeat`] unless it fails.
    pub async fn trigger(&self, job: &str) -> Result<Job, CronError> {
        let request = |job: &mut Job| {
            job.require_sound()?;
            job.tracking.requested = true;
            Ok(())
        };
        self.change(&self.get(job).await?.id, request).await
    }

    /// Removes a job with its history. A run that has started is stopped, and delivers nothing.
    pub async fn remove(&self, job: &str) -> Result<Job, CronError> {
        let id = self.get(job).await?.id;
        let remove = |stored: StoredJob| {
            Ok(Some((Commit::remove(&id, Some(stored.revision)).with_runs_kept(0), stored.job)))
        };
        self.transact(&id, remove).await?.ok_or_else(|| not_found(job))
    }

    /// Removes every job and run of a guest, and returns how many jobs that were.
    pub async fn forget(&self, guest: &UserId) -> Result<usize, CronError> {
        if guest.is_owner() {
            return Err(CronError::invalid("only a guest can be forgotten"));
        }
        if !self.scope().covers(guest) {
            return Err(CronError::new(CronErrorKind::Denied, "those jobs are somebody else's"));
        }
        let theirs = self.for_user(guest);
        let jobs = theirs.list().await?;
        for job in &jobs {
            theirs.remove(&job.id).await?;
        }
        for run in theirs.history(None, usize::MAX).await? {
            self.store.commit(Commit::remove(run.job_id, None).with_runs_kept(0)).await?;
        }
        Ok(jobs.len())
    }

    /// The newest runs of one job or of all, without their output. A finished job still has them.
    pub async fn history(&self, job: Option<&str>, limit: usize) -> Result<Vec<Run>, CronError> {
        let job = match job {
            Some(job) => Some(self.id_in_history(job).await?),
            None => None,
        };
        self.store.runs(&self.scope(), &RunQuery { job, limit, with_output: false }).await
    }

    /// The newest run of a job that has an output, with that output.
    pub async fn last_output(&self, job: &str) -> Result<Option<Run>, CronError> {
        // Newer than it there can only be a running one, and the note of skipped ones.
        let query = RunQuery { limit: 4, ..RunQuery::outputs_of(self.id_in_history(job).await?) };
        Ok(self
            .store
            .runs(&self.scope(), &query)
            .await?
            .into_iter()
            .find(|run| run.output.is_some()))
    }

    /// The next `count` times at which `job` is due, in its zone. A paused job has none.
    pub fn upcoming(&self, job: &Job, count: usize) -> Vec<LocalTime> {
        let (zone, now) = (job.zone(&self.zone), self.now());
        let left = job.repeat.map_or(count, |times| times.saturating_sub(job.completed) as usize);
        let first = job.next_run_at.filter(|_| job.enabled && job.problem.is_none());
        let first = first.map(|first| LocalTime::new(first.instant, &zone));
        let next = |last: &LocalTime| job.schedule.following(last.instant.max(now), &zone);
        std::iter::successors(first, next).take(count.min(left)).collect()
    }

    /// The IANA name of the zone that `job` runs in.
    pub fn time_zone_of(&self, job: &Job) -> String {
        job.zone(&self.zone).iana_name().unwrap_or("UTC").into()
    }

    /// When a scheduler last looked for due jobs, to within a minute or so.
    pub async fn last_tick(&self) -> Result<Option<LocalTime>, CronError> {
        let time = self.store.last_tick().await?.map(LocalTime::from);
        Ok(time.map(|time| LocalTime::new(time.instant, &self.zone)))
    }

    /// Has the running schedulers of these jobs look at the clock and the store now. Each change
    /// through this handle or a clone does that; call it after moving a simulated clock.
    pub fn wake(&self) {
        self.changed.send_replace(());
    }

    pub(crate) fn now(&self) -> Timestamp {
        LocalTime::from((self.clock)()).instant
    }

    pub(crate) fn user(&self) -> &UserId {
        &self.user
    }

    fn scope(&self) -> Scope {
        if self.user.is_owner() { Scope::Shared } else { Scope::User(self.user.clone()) }
    }

    /// Reads a job, lets `decide` make a commit of it, and starts over if another writer came
    /// first. `None` means that there is no such job, or that `decide` made no commit.
    pub(crate) async fn transact<T>(
        &self,
        id: &str,
        decide: impl Fn(StoredJob) -> Result<Option<(Commit, T)>, CronError>,
    ) -> Result<Option<T>, CronError> {
        for _ in 0..MAX_RACES {
            let Some(stored) = self.store.get(&self.scope(), id).await? else { return Ok(None) };
            let Some((commit, result)) = decide(stored)? else { return Ok(None) };
            if self.store.commit(commit).await? {
                return Ok(Some(result));
            }
        }
        Err(CronError::new(CronErrorKind::Conflict, format!("job {id} keeps changing; try again")))
    }

    pub(crate) async fn change(
        &self,
        id: &str,
        change: impl Fn(&mut Job) -> Result<(), CronError>,
    ) -> Result<Job, CronError> {
        let decide = |StoredJob { mut job, revision }| {
            change(&mut job)?;
            Ok(Some((Commit::put(job.clone(), Some(revision)), job)))
        };
        let job = self.transact(id, decide).await?.ok_or_else(|| not_found(id))?;
        self.wake();
        Ok(job)
    }

    /// The id of a job that exists, or that has finished and left runs.
    async fn id_in_history(&self, job: &str) -> Result<String, CronError> {
        match self.get(job).await {
            Err(error) if error.kind() == CronErrorKind::NotFound => {
                let runs = self.store.runs(&self.scope(), &RunQuery::default()).await?;
                let run = runs.into_iter().find(|run| run.job_id == job || run.job_name == job);
                run.map(|run| run.job_id).ok_or(error)
            }
            found => found.map(|job| job.id),
        }
    }

    /// Checks that the platforms and jobs that `spec` names exist.
    async fn check_references(&self, spec: &JobSpec, job: &Job) -> Result<(), CronError> {
        if let Some(known) = self.platforms.as_ref().filter(|_| spec.deliver.is_some()) {
            for platform in delivery::other_platforms(job) {
                if !known.contains_key(&platform) {
                    return Err(CronError::invalid(format!(
                        "there is no platform {} to deliver to; use `origin`, `local` or one of {}",
                        quoted(&platform),
                        known.keys().cloned().collect::<Vec<_>>().join(", ")
                    )));
                }
            }
        }
        for id in job.context_from.iter().filter(|_| spec.context_from.is_some()) {
            let scope = Scope::User(job.user.clone());
            self.store.get(&scope, id).await?.ok_or_else(|| not_found(id))?;
        }
        Ok(())
    }
}

impl Job {
    pub(crate) fn require_sound(&self) -> Result<(), CronError> {
        let Some(problem) = &self.problem else { return Ok(()) };
        let message = format!("job {} is damaged: {problem}. Edit it, or remove it", self.id);
        Err(CronError::new(CronErrorKind::Corrupt, message))
    }
}

fn not_found(job: &str) -> CronError {
    let message = format!("there is no job {}; list the jobs to see their ids", quoted(job));
    CronError::new(CronErrorKind::NotFound, message)
}

impl fmt::Debug for Jobs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Jobs").field("user", &self.user).finish_non_exhaustive()
    }
}
