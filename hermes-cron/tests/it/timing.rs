//! When the scheduler runs what.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use hermes_core::async_trait;
use hermes_core::types::{CancelToken, Scope};
use hermes_cron::RunStatus::{Interrupted, Ok as Fine, Skipped};
use hermes_cron::{
    Commit, CronError, CronErrorKind, InMemoryJobs, JobStore, Run, RunQuery, Scheduler, StoredJob,
};
use serde_json::json;
use tokio::task::JoinHandle;

use crate::support::{World, spec, until};

fn serve(scheduler: Scheduler) -> (CancelToken, JoinHandle<()>) {
    let stop = CancelToken::new();
    (stop.clone(), tokio::spawn(async move { scheduler.run(stop.cancelled()).await.unwrap() }))
}

#[tokio::test]
async fn a_daily_job_keeps_to_the_default_zone_across_restarts() {
    let mut world = World::new();
    world.jobs = world.jobs.with_time_zone("Asia/Singapore").unwrap();
    world.add("15 7 * * *", "Wake me").await;
    let mut started = Vec::new();
    for _ in 0..3 * 24 * 4 {
        started.extend(world.tick_after(15).await.iter().map(|run| run.started_at.to_string()));
    }
    assert_eq!(started, [5, 6, 7].map(|day| format!("2030-01-0{day}T07:15:00+08:00")));
}

#[tokio::test]
async fn downtime_is_made_up_for_by_one_run_that_records_it() {
    let world = World::new();
    let (hourly, interval) = (world.add("0 * * * *", "a").await, world.add("every 1h", "b").await);
    let once = world.add("1h", "c").await;
    let mut runs = world.tick_after(5 * 60 + 59).await;
    runs.sort_by(|a, b| a.job_name.cmp(&b.job_name));
    assert_eq!(runs.iter().map(|run| run.missed).collect::<Vec<_>>(), [4, 4, 0]);
    assert!(runs.iter().all(|run| run.due_at.unwrap().to_string() == "2030-01-04T10:00:00+00:00"));
    assert_eq!(world.tick_after(0).await, []);
    assert_eq!(world.next_run(&hourly).await, "2030-01-04T15:00:00+00:00");
    assert_eq!(world.next_run(&interval).await, "2030-01-04T15:59:00+00:00");
    assert_eq!(world.jobs.get(&once.id).await.unwrap_err().kind(), CronErrorKind::NotFound);
    assert_eq!(
        world.jobs.last_output(&once.id).await.unwrap().unwrap().response(),
        Some("Done: c")
    );
}

#[tokio::test]
async fn an_interval_does_not_drift_and_ends_after_its_repeats() {
    let world = World::new();
    let job = world
        .jobs
        .create(spec(json!({"schedule": "every 1h", "prompt": "x", "repeat": 2})))
        .await
        .unwrap();
    assert_eq!(world.jobs.upcoming(&job, 3).len(), 2);
    assert_eq!(world.tick_after(59).await, []);
    assert_eq!(world.tick_after(4).await.len(), 1);
    assert_eq!(world.next_run(&job).await, "2030-01-04T11:00:00+00:00");
    world.clock.set("2030-01-04T10:00:00Z");
    assert_eq!(world.tick_after(0).await, [], "a clock that is set back repeats nothing");
    assert_eq!(world.tick_after(60).await.len(), 1);
    assert_eq!(world.jobs.list().await.unwrap(), []);
}

#[tokio::test]
async fn a_paused_job_runs_only_when_asked_and_makes_up_for_nothing() {
    let world = World::new();
    let job = world.add("0 12 * * *", "x").await;
    world
        .jobs
        .edit(&job.id, spec(json!({"timezone": "Pacific/Auckland", "enabled": false})))
        .await
        .unwrap();
    assert_eq!(world.tick_after(3 * 24 * 60).await, []);
    world.jobs.trigger(&job.id).await.unwrap();
    assert_eq!(world.tick_after(0).await[0].due_at, None);
    assert_eq!(world.scheduler().run_now(&job.id).await.unwrap().response(), Some("Done: x"));
    assert_eq!(world.jobs.get(&job.id).await.unwrap().state(), "paused");
    world.jobs.resume(&job.id).await.unwrap();
    assert_eq!(world.tick_after(0).await, []);
    world.scheduler().run_now(&job.id).await.unwrap();
    assert_eq!(world.next_run(&job).await, "2030-01-08T12:00:00+13:00");
}

#[tokio::test]
async fn a_slow_job_holds_up_no_other_and_never_overlaps_itself() {
    let world = World::new();
    let (slow, quick) = (world.add("every 2m", "slow").await, world.add("5m", "quick").await);
    let scheduler = world.scheduler();
    let (stop, serving) = serve(scheduler.clone());
    world.clock.advance(2);
    world.jobs.wake();
    until(|| world.model.requests().len() == 1).await;
    assert_eq!(world.jobs.get(&slow.id).await.unwrap().state(), "running");
    assert_eq!(scheduler.run_now(&slow.id).await.unwrap_err().kind(), CronErrorKind::Conflict);

    world.clock.advance(10);
    world.jobs.wake();
    until(|| world.mailbox.reports().len() == 1).await;
    world.gate.cancel();
    stop.cancel();
    serving.await.unwrap();
    assert_eq!(world.statuses(&quick).await, [Fine]);
    assert_eq!(world.statuses(&slow).await, [Skipped, Fine]);
    assert_eq!(world.jobs.history(Some(&slow.id), 1).await.unwrap()[0].missed, 5);
    assert_eq!(world.next_run(&slow).await, "2030-01-04T09:14:00+00:00");
    assert_eq!(
        world.jobs.last_output(&slow.id).await.unwrap().unwrap().response(),
        Some("Done: slow")
    );
}

#[tokio::test]
async fn a_tick_with_one_seat_runs_every_due_job() {
    let world = World::new();
    for prompt in ["a", "b", "c"] {
        world.add("every 1m", prompt).await;
    }
    world.clock.advance(1);
    assert_eq!(
        world.scheduler().with_max_parallel(NonZeroUsize::MIN).tick().await.unwrap().len(),
        3
    );
}

#[tokio::test(start_paused = true)]
async fn a_stop_interrupts_what_outlasts_the_grace() {
    let world = World::new();
    let job = world.add("every 1h", "slow").await;
    world.clock.advance(60);
    let (stop, serving) = serve(world.scheduler());
    until(|| world.model.requests().len() == 1).await;
    stop.cancel();
    serving.await.unwrap();
    assert_eq!(world.statuses(&job).await, [Interrupted]);
    assert!(world.mailbox.reports()[0].text.contains("scheduler was stopped"));
    assert_eq!(world.jobs.get(&job.id).await.unwrap().state(), "scheduled");
    assert_eq!(world.tick_after(0).await, []);
}

#[tokio::test(start_paused = true)]
async fn removing_a_running_job_stops_it_and_nothing_is_sent() {
    let world = World::new();
    let job = world.add("every 1h", "slow").await;
    let (scheduler, id) = (world.scheduler(), job.id.clone());
    let running = tokio::spawn(async move { scheduler.run_now(&id).await });
    until(|| world.model.requests().len() == 1).await;
    world.jobs.remove(&job.id).await.unwrap();
    assert_eq!(running.await.unwrap().unwrap().status, Interrupted);
    assert_eq!(
        (world.mailbox.reports(), world.jobs.history(None, 9).await.unwrap()),
        (vec![], vec![])
    );
}

#[tokio::test]
async fn a_guest_runs_one_job_at_a_time_and_leaves_the_owner_a_seat() {
    let world = World::new();
    for guest in ["ana", "ana", "ana", "bo", "cy"] {
        let slow = spec(json!({"schedule": "1m", "prompt": "slow"}));
        world.jobs.for_user(&guest.into()).create(slow).await.unwrap();
    }
    world.add("2m", "mine").await;
    world.clock.advance(1);
    let (stop, serving) = serve(world.scheduler().with_max_parallel(4.try_into().unwrap()));
    until(|| world.model.requests().len() >= 2).await;
    world.clock.advance(1);
    world.jobs.wake();
    until(|| world.mailbox.reports().len() == 1).await;
    let mut running = world.jobs.list().await.unwrap();
    running.retain(|job| job.state() == "running" && !job.user.is_owner());
    assert_eq!(running.iter().map(|job| job.user.to_string()).collect::<Vec<_>>(), ["ana", "bo"]);
    world.gate.cancel();
    stop.cancel();
    serving.await.unwrap();
    world.tick_after(0).await;
    assert_eq!(world.jobs.list().await.unwrap(), []);
}

#[tokio::test(start_paused = true)]
async fn a_result_waits_for_a_store_that_is_down() {
    let store = Arc::new(Watched::default());
    let world = World::on(store.clone());
    let (job, scheduler) = (world.add("1h", "slow").await, world.scheduler());
    let running = tokio::spawn(async move { scheduler.run_now(&job.id).await });
    until(|| world.model.requests().len() == 1).await;
    store.fails_until.store(store.calls.load(Ordering::SeqCst) + 100, Ordering::SeqCst);
    world.gate.cancel();
    assert_eq!((running.await.unwrap().unwrap().status, world.mailbox.reports().len()), (Fine, 1));
}

/// Counts its calls, and fails them up to a number.
#[derive(Default)]
struct Watched {
    store: InMemoryJobs,
    calls: AtomicUsize,
    fails_until: AtomicUsize,
}

impl Watched {
    fn call(&self) -> Result<&InMemoryJobs, CronError> {
        let is_up =
            self.calls.fetch_add(1, Ordering::SeqCst) >= self.fails_until.load(Ordering::SeqCst);
        is_up
            .then_some(&self.store)
            .ok_or_else(|| CronError::new(CronErrorKind::Unavailable, "it is down"))
    }
}

#[async_trait]
impl JobStore for Watched {
    async fn list(&self, scope: &Scope) -> Result<Vec<StoredJob>, CronError> {
        self.call()?.list(scope).await
    }

    async fn commit(&self, commit: Commit) -> Result<bool, CronError> {
        self.call()?.commit(commit).await
    }

    async fn runs(&self, scope: &Scope, query: &RunQuery) -> Result<Vec<Run>, CronError> {
        self.call()?.runs(scope, query).await
    }
}

#[tokio::test(start_paused = true)]
async fn an_idle_scheduler_sleeps_and_outlives_a_store_that_is_down() {
    let store = Arc::new(Watched::default());
    let world = World::on(store.clone());
    world.add("every 1h", "x").await;
    store.calls.store(0, Ordering::SeqCst);
    let (stop, serving) = serve(world.scheduler());
    tokio::time::sleep(Duration::from_secs(595)).await;
    assert_eq!(store.calls.swap(0, Ordering::SeqCst), 60, "one read in ten seconds");

    store.fails_until.store(5, Ordering::SeqCst);
    world.clock.advance(60);
    until(|| world.mailbox.reports().len() == 1).await;
    stop.cancel();
    serving.await.unwrap();
}
