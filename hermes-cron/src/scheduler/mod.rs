//! Finding the jobs that are due, and seeing each run through.

mod attend;
mod claim;
mod execute;
mod report;
mod script;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::{BoxFuture, poll_immediate};
use hermes_core::tools::Shells;
use hermes_core::types::{BoxError, CancelToken, Scope};
use hermes_core::{Agent, AgentFactory, UserId};
use jiff::Timestamp;
use tokio::task::JoinSet;

use crate::{CronError, CronErrorKind, Delivery, Job, Jobs, Run, lock};
use claim::Claimed;

/// The longest sleep. It bounds how late another process's change, or a suspend, is noticed.
const POLL: Duration = Duration::from_secs(10);
const SHORTEST_SLEEP: Duration = Duration::from_millis(50);
const HEARTBEAT_SECONDS: u64 = 60;

type OwnAgent = dyn Fn(Job) -> BoxFuture<'static, Result<Agent, BoxError>> + Send + Sync;

/// Runs jobs when they are due. Any number may share a store. Clones are the same scheduler.
///
/// | Case | Rule |
/// |---|---|
/// | Downtime | One run makes up for all that were missed, and records how many |
/// | A job falls due while it runs | That occurrence is skipped, and recorded |
/// | Several schedulers | One wins each run |
/// | A scheduler dies or stalls | After its lease another records the run as interrupted. It is not run again |
#[derive(Clone)]
pub struct Scheduler {
    jobs: Jobs,
    agents: Arc<dyn AgentFactory>,
    own_agent: Option<Arc<OwnAgent>>,
    delivery: Option<Arc<dyn Delivery>>,
    scripts: Option<(PathBuf, Shells)>,
    max_parallel: usize,
    time_limit: Duration,
    lease: Duration,
    grace: Duration,
    runs_kept: usize,
    with_heading: bool,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// The jobs that this scheduler is attending to, and whose they are.
    busy: BTreeMap<String, UserId>,
    /// The parent of each run's token.
    interrupt: CancelToken,
    last_agent: Option<Agent>,
    /// The agents of single runs, which finish their background work.
    closing: JoinSet<()>,
    last_heartbeat: Option<Timestamp>,
    /// The damage that the owner has been told of.
    told: BTreeSet<String>,
}

/// A job's place among the busy ones, given up when this is dropped.
struct Seat(Arc<Mutex<State>>, String);

impl Drop for Seat {
    fn drop(&mut self) {
        lock(&self.0).busy.remove(&self.1);
    }
}

type Tasks = JoinSet<Result<Run, CronError>>;

impl Scheduler {
    /// A scheduler that runs `jobs` on the agent of `agents`, which it asks for at each run.
    pub fn new(jobs: Jobs, agents: impl AgentFactory + 'static) -> Self {
        Self {
            jobs: jobs.for_user(&UserId::owner()),
            agents: Arc::new(agents),
            own_agent: None,
            delivery: None,
            scripts: None,
            max_parallel: 8,
            time_limit: Duration::from_mins(30),
            lease: Duration::from_secs(90),
            grace: Duration::from_secs(10),
            runs_kept: 50,
            with_heading: true,
            state: Arc::default(),
        }
    }

    /// Sets what takes output to chats. Without it, output is only saved.
    pub fn with_delivery(self, delivery: impl Delivery + 'static) -> Self {
        Self { delivery: Some(Arc::new(delivery)), ..self }
    }

    /// Sets how to build an agent for one run of a job with its own model, provider, toolsets or
    /// working directory. Without this, such a job fails.
    pub fn with_job_agents<F, E>(self, build: impl Fn(Job) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Agent, E>> + Send + 'static,
        E: Into<BoxError>,
    {
        let build: Arc<OwnAgent> = Arc::new(move |job| {
            let building = build(job);
            Box::pin(async { building.await.map_err(Into::into) })
        });
        Self { own_agent: Some(build), ..self }
    }

    /// Sets the folder of the jobs' scripts, and the shells on this machine that run them. Without
    /// this, a job with a script fails.
    pub fn with_scripts(self, dir: impl Into<PathBuf>, shells: impl Into<Shells>) -> Self {
        Self { scripts: Some((dir.into(), shells.into())), ..self }
    }

    /// Sets how many jobs run at once. The default is 8; further ones wait their turn.
    pub fn with_max_parallel(self, jobs: NonZeroUsize) -> Self {
        Self { max_parallel: jobs.get(), ..self }
    }

    /// Sets how long a run may take, unless its job says. The default is 30 minutes.
    pub fn with_time_limit(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }

    /// Sets for how long a scheduler may be silent before another takes its runs over. The default
    /// is 90 seconds. The schedulers' clocks must agree to well within it.
    pub fn with_lease(self, lease: Duration) -> Self {
        Self { lease: lease.max(SHORTEST_SLEEP), ..self }
    }

    /// Sets how long runs get to finish once [`run`](Self::run) is told to stop. The default is
    /// 10 seconds.
    pub fn with_grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    /// Sets how many runs of each job are kept, with their output. The default is 50.
    pub fn with_runs_kept(self, runs: NonZeroUsize) -> Self {
        Self { runs_kept: runs.get(), ..self }
    }

    /// Sets whether a delivered response starts with the job's name. By default it does.
    pub fn with_heading(self, with_heading: bool) -> Self {
        Self { with_heading, ..self }
    }

    /// Runs jobs as they fall due, until `stop` completes. Runs that have started then get the
    /// [grace](Self::with_grace), and are interrupted after it. No failure of a job or of the
    /// store ends the loop.
    pub async fn run(&self, stop: impl Future<Output = ()>) -> Result<(), CronError> {
        let (mut tasks, mut changed) = (Tasks::new(), self.jobs.changed.subscribe());
        let mut stop = pin!(stop);
        while poll_immediate(stop.as_mut()).await.is_none() {
            changed.mark_unchanged();
            let mut tried = BTreeSet::new();
            let sleep = self.dispatch(&mut tasks, &mut tried).await.unwrap_or_else(|error| {
                tracing::warn!(%error, "scheduled jobs cannot be run");
                POLL
            });
            tokio::select! {
                () = stop.as_mut() => break,
                () = tokio::time::sleep(sleep) => {}
                _ = changed.changed() => {}
                Some(ended) = tasks.join_next() => drop(log(ended)),
            }
        }
        if tokio::time::timeout(self.grace, drain(&mut tasks)).await.is_err() {
            self.interrupt();
            drain(&mut tasks).await;
        }
        Ok(())
    }

    /// Runs the jobs that are due, each at most once, and returns those runs when all have ended.
    /// A job that fails is no error here: its run says so.
    pub async fn tick(&self) -> Result<Vec<Run>, CronError> {
        let (mut tasks, mut tried, mut runs) = (Tasks::new(), BTreeSet::new(), Vec::new());
        let (interrupt, mut failure) = (lock(&self.state).interrupt.clone(), None);
        loop {
            // Each run that ends may free the seat that another job waits for.
            if !interrupt.is_cancelled() {
                failure = failure.or(self.dispatch(&mut tasks, &mut tried).await.err());
            }
            match tasks.join_next().await.map(log) {
                Some(Ok(run)) => runs.push(run),
                Some(Err(error)) => failure = failure.or(Some(error)),
                None => return failure.map_or(Ok(runs), Err),
            }
        }
    }

    /// Runs one job now, as [`Jobs::trigger`] would have it run, and returns the run with its output.
    pub async fn run_now(&self, job: &str) -> Result<Run, CronError> {
        let job = self.jobs.get(job).await?;
        job.require_sound()?;
        // The first claim may only clear up after a scheduler that died.
        for _ in 0..2 {
            let Some(seat) = self.seat(&job) else { break };
            let Some(claimed) = self.claim(&job.id, true).await? else { break };
            let is_takeover = claimed.is_takeover;
            let run = self.start(claimed, seat).await?;
            if !is_takeover {
                return Ok(run);
            }
        }
        let message = format!("job {} is running already, or has had its last run", job.id);
        Err(CronError::new(CronErrorKind::Conflict, message))
    }

    /// Stops the runs that have started. They are recorded and reported as interrupted.
    pub fn interrupt(&self) {
        std::mem::take(&mut lock(&self.state).interrupt).cancel();
    }

    /// Has the factory [read its settings again](AgentFactory::reload), if it has been used.
    pub async fn reload(&self) -> Result<(), hermes_core::AgentError> {
        let is_used = lock(&self.state).last_agent.is_some();
        if is_used { self.agents.reload().await } else { Ok(()) }
    }

    /// Lets the agent finish its background work, and closes its environment. Call it before the
    /// program exits, unless something else owns the agent.
    pub async fn close(&self) {
        let agent = lock(&self.state).last_agent.take();
        if let Some(agent) = agent {
            execute::close(&agent).await;
        }
        let mut closing = std::mem::take(&mut lock(&self.state).closing);
        while closing.join_next().await.is_some() {}
    }

    /// Starts what is due and not in `tried`, and says how long until more will be.
    async fn dispatch(
        &self,
        tasks: &mut Tasks,
        tried: &mut BTreeSet<String>,
    ) -> Result<Duration, CronError> {
        let mut all = match self.jobs.store.list(&Scope::Shared).await {
            Err(error) if error.kind() == CronErrorKind::Corrupt => {
                self.report_damage(format!("No scheduled job can run: {error}")).await;
                return Err(error);
            }
            all => all?,
        };
        self.heartbeat().await;
        all.sort_by_key(|own| {
            (!own.job.user.is_owner(), own.job.next_run_at.map(|next| next.instant))
        });
        let (mut sleep, mut failure) = (POLL, None);
        for job in all.into_iter().map(|stored| stored.job) {
            if let Err(damage) = job.require_sound() {
                self.report_damage(format!("A scheduled job cannot run: {damage}")).await;
            }
            let (Some(at), now) = (claim::needs_attention_at(&job), self.jobs.now()) else {
                continue;
            };
            if at > now {
                sleep = sleep.min(at.duration_since(now).unsigned_abs().max(SHORTEST_SLEEP));
            } else if tasks.len() < self.max_parallel
                && self.has_room_for(&job.user)
                && let Some(seat) = self.seat(&job)
                && tried.insert(job.id.clone())
            {
                match self.claim(&job.id, false).await {
                    Ok(Some(claimed)) => drop(tasks.spawn(self.start(claimed, seat))),
                    Ok(None) => {}
                    // The original's scheduler is at work, and will have run them.
                    Err(error) if error.kind() == CronErrorKind::Conflict => {
                        tracing::info!(%error, job = job.id, "a due job is left for the next tick");
                    }
                    Err(error) => {
                        self.report_damage(format!("Job {} cannot start: {error}", job.id)).await;
                        failure = Some(error);
                    }
                }
            }
        }
        failure.map_or(Ok(sleep), Err)
    }

    /// A guest runs one job at a time, and all guests together take at most half of the seats.
    fn has_room_for(&self, user: &UserId) -> bool {
        let state = lock(&self.state);
        let guests: Vec<_> = state.busy.values().filter(|user| !user.is_owner()).collect();
        user.is_owner() || (!guests.contains(&user) && guests.len() < self.max_parallel.div_ceil(2))
    }

    fn seat(&self, job: &Job) -> Option<Seat> {
        let is_free = lock(&self.state).busy.insert(job.id.clone(), job.user.clone()).is_none();
        is_free.then(|| Seat(self.state.clone(), job.id.clone()))
    }

    fn start(
        &self,
        claimed: Claimed,
        seat: Seat,
    ) -> impl Future<Output = Result<Run, CronError>> + use<> {
        let (this, cancel) = (self.clone(), lock(&self.state).interrupt.child());
        async move {
            let _seat = seat;
            this.attend(claimed, cancel).await
        }
    }

    async fn heartbeat(&self) {
        let now = self.jobs.now();
        let is_recent =
            |last: Timestamp| now.as_second().abs_diff(last.as_second()) < HEARTBEAT_SECONDS;
        if !lock(&self.state).last_heartbeat.is_some_and(is_recent) {
            lock(&self.state).last_heartbeat = Some(now);
            if let Err(error) = self.jobs.store.note_tick((self.jobs.clock)()).await {
                tracing::warn!(%error, "the scheduler's tick was not noted");
            }
        }
    }
}

async fn drain(tasks: &mut Tasks) {
    while let Some(ended) = tasks.join_next().await {
        drop(log(ended));
    }
}

fn log(ended: Result<Result<Run, CronError>, tokio::task::JoinError>) -> Result<Run, CronError> {
    let ended =
        ended.unwrap_or_else(|error| Err(CronError::new(CronErrorKind::Unavailable, error)));
    ended.inspect_err(|error| tracing::warn!(%error, "a run was not recorded"))
}

impl fmt::Debug for Scheduler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scheduler")
            .field("running", &lock(&self.state).busy)
            .finish_non_exhaustive()
    }
}
