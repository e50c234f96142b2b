//! The conformance suite for [`JobStore`].

#![allow(clippy::unwrap_used, reason = "the suite fails by panicking")]

use std::time::{Duration, UNIX_EPOCH};

use futures::future::join_all;
use hermes_core::types::Scope;
use serde_json::json;

use crate::{Commit, InMemoryJobs, Job, JobStore, Run, RunQuery, RunStatus, StoredJob};

const ALL: &Scope = &Scope::Shared;

/// Checks that `store`, which must be empty, keeps the contract of [`JobStore`].
///
/// Returns the names of the checks that were skipped. At present none is optional.
///
/// # Panics
///
/// On the first rule that the store breaks.
pub async fn check_job_store(store: &dyn JobStore) -> Vec<&'static str> {
    assert_eq!(store.list(ALL).await.unwrap(), [], "the store must start empty");
    jobs_come_back_exactly(store).await;
    a_stale_commit_changes_nothing(store).await;
    one_racer_wins(store).await;
    runs_are_kept_in_order(store).await;
    users_are_kept_apart(store).await;
    everything_can_be_copied(store).await;

    let time = UNIX_EPOCH + Duration::from_secs(1_900_000_000);
    store.note_tick(time).await.unwrap();
    assert!(store.last_tick().await.unwrap().is_none_or(|tick| tick == time));
    Vec::new()
}

fn job(id: &str, guest: Option<&str>) -> Job {
    Job::from_json(&json!({
        "id": id,
        "guest": guest,
        "prompt": "Sum up 朝 🙂 'a' \"b\" \\ \0 \r\n",
        "schedule": {"kind": "cron", "expr": "0 8 * * 1-5"},
        "next_run_at": "2030-01-07T08:00:00.000001+05:30",
        "origin": {"platform": "telegram", "chat_id": "7", "user_id": "7"},
        "from_the_future": {"z": 1, "a": [2.5]},
    }))
}

fn run(job: &Job, second: u64, output: Option<&str>) -> Run {
    let mut run = Run::new(job, (UNIX_EPOCH + Duration::from_secs(1_900_000_000 + second)).into());
    run.output = output.map(Into::into);
    run
}

async fn add(store: &dyn JobStore, job: &Job) -> Option<u64> {
    assert!(store.commit(Commit::put(job.clone(), None)).await.unwrap());
    Some(read(store, &job.id).await.revision)
}

async fn read(store: &dyn JobStore, id: &str) -> StoredJob {
    store.get(ALL, id).await.unwrap().unwrap()
}

async fn runs_of(store: &dyn JobStore, id: &str) -> Vec<Run> {
    store.runs(ALL, &RunQuery::outputs_of(id)).await.unwrap()
}

async fn jobs_come_back_exactly(store: &dyn JobStore) {
    let damaged = Job::from_json(&json!({"id": "damaged", "schedule": null, "prompt": "Keep me"}));
    for job in [job("exact", None), job("exact-guest", Some("ana")), damaged] {
        add(store, &job).await;
        assert_eq!(read(store, &job.id).await.job, job);
        assert!(store.list(ALL).await.unwrap().contains(&read(store, &job.id).await));
    }
    assert_eq!(store.get(ALL, "missing").await.unwrap(), None);
    assert_eq!(store.get(ALL, "../' OR 1=1\0").await.unwrap(), None);
}

async fn a_stale_commit_changes_nothing(store: &dyn JobStore) {
    let mut job = job("stale", None);
    let first = add(store, &job).await;
    job.timezone = Some("Asia/Kolkata".into());
    assert!(store.commit(Commit::put(job.clone(), first)).await.unwrap());
    let current = read(store, "stale").await;
    assert_eq!(current.job, job);

    job.name = "lost".into();
    for expected in [first, None] {
        for commit in [Commit::put(job.clone(), expected), Commit::remove("stale", expected)] {
            let commit = commit.with_runs([run(&job, 0, Some("lost"))]);
            assert!(!store.commit(commit).await.unwrap(), "a stale commit was taken");
        }
    }
    assert_eq!(read(store, "stale").await, current);
    assert_eq!(runs_of(store, "stale").await, []);

    assert!(store.commit(Commit::remove("stale", Some(current.revision))).await.unwrap());
    assert!(!store.commit(Commit::put(job, Some(current.revision))).await.unwrap());
    assert_eq!(store.get(ALL, "stale").await.unwrap(), None);
}

async fn one_racer_wins(store: &dyn JobStore) {
    let mut expected = None;
    for round in 0..3 {
        let racers = (0..8).map(|racer| {
            let mut job = job("race", None);
            job.name = format!("{round}/{racer}");
            store.commit(Commit::put(job.clone(), expected).with_runs([run(&job, round, None)]))
        });
        let won: Vec<_> = join_all(racers).await.into_iter().map(Result::unwrap).collect();
        assert_eq!(won.iter().filter(|won| **won).count(), 1, "{won:?}");
        let (stored, runs) = (read(store, "race").await, runs_of(store, "race").await);
        assert_eq!(
            stored.job.name,
            format!("{round}/{}", won.iter().position(|won| *won).unwrap())
        );
        assert_eq!((runs.len() as u64, &runs[0].job_name), (round + 1, &stored.job.name));
        expected = Some(stored.revision);
    }
}

async fn runs_are_kept_in_order(store: &dyn JobStore) {
    let job = job("runs", None);
    let revision = add(store, &job).await;
    let (old, mut twin) = (run(&job, 100, Some("old \0 界\r\n")), run(&job, 300, Some("twin")));
    let (middle, mut new) = (run(&job, 200, None), run(&job, 300, Some("new")));
    (twin.id, new.id) = ("a".into(), "b".into());
    let runs = [&middle, &new, &old, &twin].map(Run::clone);
    assert!(store.commit(Commit::remove("runs", revision).with_runs(runs)).await.unwrap());
    assert_eq!(runs_of(store, "runs").await, [&new, &twin, &middle, &old].map(Run::clone));

    let brief = |run: &Run| Run { output: None, ..run.clone() };
    let newest = store.runs(ALL, &RunQuery { limit: 2, ..RunQuery::default() }).await.unwrap();
    assert_eq!(newest, [brief(&new), brief(&twin)]);

    (new.status, twin.output) = (RunStatus::Ok, Some("replaced".into()));
    let commit = Commit::remove("runs", None).with_runs([brief(&new), twin.clone()]);
    assert!(store.commit(commit.with_runs_kept(2)).await.unwrap());
    assert_eq!(runs_of(store, "runs").await, [new, twin]);
    assert!(store.commit(Commit::remove("runs", None).with_runs_kept(0)).await.unwrap());
    assert_eq!(runs_of(store, "runs").await, []);
    assert_eq!(runs_of(store, "race").await.len(), 3, "another job's runs were deleted");
}

async fn users_are_kept_apart(store: &dyn JobStore) {
    let users = [None, Some(""), Some("bo"), Some("Bo"), Some("the owner")];
    let jobs = (0..).zip(users).map(|(number, guest)| job(&format!("user-{number}"), guest));
    let jobs: Vec<_> = jobs.collect();
    for job in &jobs {
        let commit = Commit::put(job.clone(), None).with_runs([run(job, 0, Some("private"))]);
        assert!(store.commit(commit).await.unwrap());
    }
    for own in &jobs {
        let scope = Scope::User(own.user.clone());
        let listed = store.list(&scope).await.unwrap();
        assert!(listed.iter().all(|stored| stored.job.user == own.user));
        assert!(listed.iter().any(|stored| stored.job == *own));
        let runs = store.runs(&scope, &RunQuery::default()).await.unwrap();
        assert!(!runs.is_empty() && runs.iter().all(|run| run.user == own.user));
        for job in &jobs {
            assert_eq!(store.get(&scope, &job.id).await.unwrap().is_some(), job == own);
            let runs = store.runs(&scope, &RunQuery::outputs_of(&job.id)).await.unwrap();
            assert_eq!(runs.len(), usize::from(job == own));
        }
    }
}

async fn everything_can_be_copied(store: &dyn JobStore) {
    async fn contents(store: &dyn JobStore) -> (Vec<Job>, Vec<Run>) {
        let mut jobs: Vec<_> =
            store.list(ALL).await.unwrap().into_iter().map(|own| own.job).collect();
        jobs.sort_by(|a, b| a.id.cmp(&b.id));
        let query = RunQuery { with_output: true, ..RunQuery::default() };
        (jobs, store.runs(ALL, &query).await.unwrap())
    }
    let finished = Commit::remove("finished", None);
    let finished = finished.with_runs([run(&job("finished", None), 9, Some("done"))]);
    assert!(store.commit(finished).await.unwrap());
    let (before, copy) = (contents(store).await, InMemoryJobs::new());
    assert_eq!(copy_jobs(store, &copy).await, (before.0.len(), before.1.len()));
    assert_eq!(contents(&copy).await, before);
    copy_jobs(&copy, store).await;
    assert_eq!(contents(store).await, before);
}

/// Copies every job, run and output over what `to` has, and returns how many jobs and runs that were.
async fn copy_jobs(from: &dyn JobStore, to: &dyn JobStore) -> (usize, usize) {
    let jobs = from.list(ALL).await.unwrap();
    let mut ids: Vec<_> = jobs.iter().map(|stored| stored.job.id.clone()).collect();
    let runs = from.runs(ALL, &RunQuery::default()).await.unwrap();
    for run in &runs {
        if !ids.contains(&run.job_id) {
            ids.push(run.job_id.clone());
        }
    }
    for (index, id) in ids.into_iter().enumerate() {
        let present = to.get(ALL, &id).await.unwrap();
        let commit = Commit {
            expected: present.as_ref().map(|stored| stored.revision),
            job: jobs.get(index).cloned().or(present).map(|stored| stored.job),
            runs: runs_of(from, &id).await,
            keep_runs: None,
            id,
        };
        assert!(to.commit(commit).await.unwrap(), "a current commit was refused");
    }
    (jobs.len(), runs.len())
}
