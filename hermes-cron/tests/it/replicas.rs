//! Several schedulers on one store.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::join_all;
use hermes_cron::RunStatus::{Interrupted, Ok as Fine};
use hermes_cron::{JobFiles, Scheduler};

use crate::support::{World, until};

#[tokio::test(flavor = "multi_thread")]
async fn each_run_has_one_winner() {
    let dir = tempfile::tempdir().unwrap();
    for world in [World::new(), World::on(JobFiles::new(dir.path()))] {
        for number in 0..6 {
            world.add("every 1h", &format!("job {number}")).await;
        }
        for round in 1..=3 {
            world.clock.advance(60);
            // On a busy machine all may give way to one another, and leave a job for the next tick.
            while world.model.requests().len() < 6 * round {
                let tick =
                    |scheduler: Scheduler| tokio::spawn(async move { scheduler.tick().await });
                for ticked in join_all((0..4).map(|_| tick(world.scheduler()))).await {
                    ticked.unwrap().unwrap();
                }
            }
        }
        let runs = world.jobs.history(None, 100).await.unwrap();
        let distinct: BTreeSet<_> =
            runs.iter().map(|run| (&run.job_id, run.due_at.unwrap().unix_micros())).collect();
        assert_eq!(
            [
                runs.len(),
                distinct.len(),
                world.model.requests().len(),
                world.mailbox.reports().len()
            ],
            [18; 4]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_stalled_scheduler_is_taken_over_and_can_write_nothing() {
    let world = World::new();
    let job = world.add("every 1h", "slow").await;
    world.clock.advance(60);
    let stalled = world.scheduler();
    let stalled = tokio::spawn(async move { stalled.tick().await });
    until(|| world.model.requests().len() == 1).await;

    assert_eq!(world.tick_after(1).await, [], "the lease still holds");
    assert_eq!(world.tick_after(1).await[0].status, Interrupted);
    let after = world.jobs.get(&job.id).await.unwrap();
    world.gate.cancel();
    assert_eq!(stalled.await.unwrap().unwrap()[0].status, Interrupted);
    assert_eq!(world.model.requests().len(), 2, "the stalled one did finish its turn");
    assert_eq!(world.jobs.get(&job.id).await.unwrap(), after);
    assert_eq!(world.statuses(&job).await, [Interrupted]);
    let reports = world.mailbox.reports();
    assert!(reports.len() == 1 && reports[0].text.contains("failed"), "{reports:?}");
    assert_eq!(world.tick_after(58).await[0].status, Fine);
}

#[tokio::test(start_paused = true)]
async fn a_long_run_keeps_its_lease() {
    let world = World::new();
    world.add("1m", "slow").await;
    world.clock.advance(1);
    let first = world.scheduler();
    let first = tokio::spawn(async move { first.tick().await });
    for _ in 0..10 {
        tokio::time::sleep(Duration::from_mins(1)).await;
        assert_eq!(world.tick_after(1).await, []);
    }
    world.gate.cancel();
    assert_eq!(first.await.unwrap().unwrap()[0].status, Fine);
}

#[tokio::test(start_paused = true)]
async fn a_saved_response_that_a_dead_scheduler_was_sending_is_sent_again_under_its_key() {
    let world = World::new();
    let job = world.add("1m", "x").await;
    world.clock.advance(1);
    world.mailbox.is_stuck.store(true, Ordering::SeqCst);
    let dying = world.scheduler();
    let dying = tokio::spawn(async move { dying.tick().await });
    until(|| world.mailbox.reports().len() == 1).await;
    dying.abort();

    world.mailbox.is_stuck.store(false, Ordering::SeqCst);
    world.tick_after(2).await;
    let reports = world.mailbox.reports();
    assert_eq!((reports.len(), &reports[0], world.model.requests().len()), (2, &reports[1], 1));
    assert_eq!(
        (world.statuses(&job).await, world.jobs.list().await.unwrap()),
        (vec![Fine], vec![])
    );
}
