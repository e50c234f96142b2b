//! The folder that is shared with the original.

use std::fs;
use std::num::NonZeroUsize;

use hermes_cron::RunStatus::{Error, Ok as Fine};
use hermes_cron::{Chat, CronErrorKind, Job, JobFiles, JobSpec, Target};
use hermes_files::FileLock;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{FRIDAY, World, spec, until};

struct Folder(TempDir);

impl Folder {
    fn with(jobs: impl AsRef<[u8]>) -> (Self, World) {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("jobs.json", jobs);
        let world = World::on(JobFiles::new(folder.0.path()));
        (folder, world)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        hermes_files::write_atomic(self.0.path().join(name), contents).unwrap();
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.text(name)).unwrap()
    }

    fn names(&self, file: &str) -> Vec<String> {
        let jobs = self.json(file)["jobs"].as_array().unwrap().clone();
        jobs.iter().map(|job| job["name"].as_str().unwrap().into()).collect()
    }
}

/// A record that is due, with `more` laid over it.
fn record(id: &str, more: Value) -> Value {
    let mut record = json!({"id": id, "prompt": id, "schedule": {"kind": "interval", "minutes": 60}, "next_run_at": FRIDAY});
    record.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    record
}

#[cfg(feature = "testing")]
#[tokio::test]
async fn it_conforms() {
    let dir = tempfile::tempdir().unwrap();
    hermes_cron::testing::check_job_store(&JobFiles::new(dir.path())).await;
}

#[tokio::test]
async fn reading_makes_no_file() {
    let dir = tempfile::tempdir().unwrap();
    let jobs = World::on(JobFiles::new(dir.path().join("cron"))).jobs;
    assert!(
        jobs.list().await.unwrap().is_empty() && jobs.history(None, 1).await.unwrap().is_empty()
    );
    assert!(!jobs.is_scheduled().await.unwrap() && !dir.path().join("cron").exists());
}

#[tokio::test]
async fn what_the_original_would_run_wrongly_is_kept_from_it() {
    let (folder, world) = Folder::with("");
    let job = |name: &str| JobSpec::new("0 8 * * *", name);
    for job in [
        job("plain"),
        job("home").with_time_zone("utc"),
        job("india").with_time_zone("Asia/Kolkata"),
        job("group").with_origin(Chat::new("telegram", "-1").in_group()),
        spec(json!({"schedule": "1h", "prompt": "limited", "max_turns": 3})),
        JobSpec::new("0 8 L * *", "last"),
    ] {
        world.jobs.create(job).await.unwrap();
    }
    world.jobs.for_user(&"ana".into()).create(job("guest")).await.unwrap();
    assert_eq!(folder.names("jobs.json"), ["plain", "home"]);
    assert_eq!(folder.names("jobs-extended.json"), ["india", "group", "limited", "last", "guest"]);
    assert_eq!(folder.json("jobs-extended.json")["version"], 1);

    let before = folder.text("jobs.json");
    world.jobs.edit("plain", spec(json!({"timezone": "Europe/Paris"}))).await.unwrap();
    assert_eq!(folder.names("jobs.json"), ["home"]);
    // As after a crash between the two writes of that move.
    folder.write("jobs.json", before);
    assert_eq!(world.jobs.get("plain").await.unwrap().timezone.unwrap(), "Europe/Paris");
    world.jobs.edit("india", spec(json!({"timezone": ""}))).await.unwrap();
    assert_eq!(world.tick_after(24 * 60).await.len(), 6);
    assert_eq!(folder.names("jobs.json"), ["home", "india"]);
}

#[tokio::test]
async fn files_read_the_same_however_they_were_saved() {
    let jobs =
        json!([record("a", json!({"prompt": "Thé\tvert", "skill": "tea", "deliver": ["local"]}))]);
    let text = format!("{:#}", json!({"jobs": jobs}));
    let clean = Folder::with(&text);
    let clean = clean.1.jobs.list().await.unwrap();
    assert_eq!((&clean[0].skills[..], &clean[0].problem), (&["tea".to_owned()][..], &None));
    for bytes in [
        format!("\u{FEFF}{}", text.replace('\n', "\r\n")).into_bytes(),
        format!("\u{FEFF}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        text.replace("\\t", "\t").into_bytes(),
        jobs.to_string().into_bytes(),
    ] {
        let (_folder, world) = Folder::with(bytes);
        assert_eq!(world.jobs.list().await.unwrap(), clean);
    }
}

#[tokio::test]
async fn a_rewrite_keeps_what_it_does_not_know() {
    let origin = json!({"platform": "telegram", "chat_id": 5, "user_id": "5"});
    let schedule = json!({"kind": "cron", "expr": "0 9 1 * 1", "display": "mine", "jitter": 3});
    let ours = record("a", json!({"origin": origin, "schedule": schedule, "model_snapshot": "m"}));
    let other = record("b", json!({"enabled": false, "odd": [1]}));
    let (folder, world) = Folder::with(json!({"jobs": [ours, other], "note": "hi"}).to_string());
    assert_eq!(world.tick_after(0).await.len(), 1);
    let file = folder.json("jobs.json");
    let ours = &file["jobs"][0];
    assert_eq!(
        (&file["note"], &file["jobs"][1], &ours["schedule"]),
        (&json!("hi"), &other, &schedule)
    );
    assert_eq!(
        [&ours["origin"]["user_id"], &ours["model_snapshot"], &ours["last_status"]],
        ["5", "m", "ok"]
    );
    assert!(ours.get("scheduler").is_none());
}

#[tokio::test]
async fn a_damaged_file_is_reported_and_never_overwritten() {
    for (name, text, reason) in [
        ("jobs.json", r#"{"jobs": [{"id": "a", "#, "jobs.json is damaged"),
        ("jobs.json", r#"{"jobs": {"a": 1}}"#, "no list of `jobs`"),
        ("jobs.json", r#"{"tasks": []}"#, "no list of `jobs`"),
        ("jobs.json", "\0\0\0\0", "is damaged"),
        ("jobs-extended.json", r#"{"version": 2, "jobs": []}"#, "upgrade"),
    ] {
        let (folder, world) = Folder::with("[]");
        folder.write(name, text);
        let error = world.jobs.create(JobSpec::new("1h", "x")).await.unwrap_err();
        assert!(
            error.kind() == CronErrorKind::Corrupt && error.to_string().contains(reason),
            "{error}"
        );
        let scheduler = world.scheduler();
        assert!(scheduler.tick().await.is_err() && scheduler.tick().await.is_err());
        let reports = world.mailbox.reports();
        assert_eq!(
            (reports.len(), &reports[0].to[..], folder.text(name)),
            (1, &[Target::Owner][..], text.into())
        );
    }
}

#[tokio::test]
async fn a_bad_record_is_shown_and_kept_while_the_others_run() {
    let bad = [
        json!({"prompt": "no id", "schedule": {"kind": "interval", "minutes": 5}, "next_run_at": FRIDAY}),
        record("null", json!({"schedule": null})),
        record("date", json!({"next_run_at": "last Tuesday"})),
        record("expr", json!({"schedule": {"kind": "cron", "expr": "99 * * * *"}})),
        record("zone", json!({"timezone": "Mars/Olympus"})),
        record("../escape", json!({})),
        record("good", json!({"name": "a copy"})),
        record("newer", json!({"scheduler": {"version": 2}})),
        json!(null),
        json!(null),
    ];
    let all: Vec<_> = [record("good", json!({}))].into_iter().chain(bad.clone()).collect();
    let (folder, world) = Folder::with(json!(all).to_string());
    let scheduler = world.scheduler();
    assert_eq!(
        (scheduler.tick().await.unwrap().len(), scheduler.tick().await.unwrap().len()),
        (1, 0)
    );
    assert_eq!(folder.json("jobs.json")["jobs"].as_array().unwrap()[1..], bad);
    let mut damaged = world.jobs.list().await.unwrap();
    damaged.retain(|job| job.state() == "error");
    assert_eq!((damaged.len(), world.mailbox.reports().len()), (bad.len(), bad.len()));
    assert!(damaged[2].problem.as_ref().unwrap().contains("`next_run_at` is unreadable"));
    assert!(scheduler.run_now("date").await.is_err());

    assert!(world.jobs.edit("null", JobSpec::default()).await.is_err());
    assert!(world.jobs.edit("newer", JobSpec::default()).await.is_err());
    world.jobs.edit("null", spec(json!({"schedule": "every 5m"}))).await.unwrap();
    world.jobs.edit(&damaged[0].id, JobSpec::default()).await.unwrap();
    world.jobs.remove(&damaged[9].id).await.unwrap();
    assert_eq!(
        (world.tick_after(5).await.len(), world.jobs.list().await.unwrap().len()),
        (2, bad.len())
    );
}

#[tokio::test]
async fn an_edit_must_set_what_is_unreadable() {
    let (_folder, world) =
        Folder::with(json!([record("a", json!({"enabled_toolsets": 5}))]).to_string());
    assert!(world.jobs.pause("a").await.unwrap_err().to_string().contains("`enabled_toolsets`"));
    let mended = world.jobs.edit("a", spec(json!({"toolsets": ["web"]}))).await.unwrap();
    assert_eq!(mended.state(), "scheduled");
}

#[tokio::test]
async fn a_damaged_history_is_kept_aside_and_stops_nothing() {
    let (folder, world) = Folder::with(json!([record("a", json!({}))]).to_string());
    world.tick_after(0).await;
    folder.write("history/a.json", "{\"runs\": [");
    assert_eq!(world.jobs.history(None, 9).await.unwrap().len(), 1);
    world.tick_after(60).await;
    assert_eq!(world.jobs.history(None, 9).await.unwrap().len(), 2);
    world.jobs.remove("a").await.unwrap();
    let left = fs::read_dir(folder.0.path().join("history")).unwrap();
    let left: Vec<_> = left.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    assert_eq!(left, ["{\"runs\": ["]);
}

#[cfg(unix)]
#[tokio::test]
async fn a_history_that_cannot_be_written_lets_a_run_start_but_not_go_unsaved() {
    let (folder, world) = Folder::with("");
    world.add("every 1h", "report").await;
    // It reads as empty, and cannot be written to.
    let blocked = ["history", "output"].map(|name| folder.0.path().join(name));
    for link in &blocked {
        std::os::unix::fs::symlink("missing", link).unwrap();
    }
    world.clock.advance(60);
    let scheduler = world.scheduler();
    let ticking = tokio::spawn(async move { scheduler.tick().await });
    until(|| world.model.requests().len() == 1).await;
    tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    assert!(world.mailbox.reports().is_empty(), "a result is saved before it is sent");

    fs::create_dir(folder.0.path().join("missing")).unwrap();
    let runs = ticking.await.unwrap().unwrap();
    let saved = world.jobs.last_output(&runs[0].job_id).await.unwrap().unwrap();
    assert!(saved.output.unwrap().contains("Done: report"));
    assert_eq!(world.mailbox.reports().len(), 1);
}

#[tokio::test]
async fn a_record_with_no_next_run_gets_one_or_is_paused() {
    let never = json!({"next_run_at": null, "schedule": {"kind": "cron", "expr": "0 0 30 2 *"}});
    let spent = json!({"repeat": {"times": 1, "completed": 1}});
    let records = [
        record("lost", json!({"next_run_at": null})),
        record("never", never),
        record("spent", spent),
    ];
    let (_folder, world) = Folder::with(json!(records).to_string());
    assert_eq!(world.tick_after(0).await, []);
    assert_eq!(
        world.jobs.list().await.unwrap().iter().map(Job::state).collect::<Vec<_>>(),
        ["scheduled", "paused"]
    );
    assert_eq!(world.tick_after(60).await.len(), 1);
}

#[tokio::test]
async fn the_originals_scheduler_is_given_way_to_and_told_of_our_runs() {
    let once =
        |more: Value| json!({"schedule": {"kind": "once", "run_at": FRIDAY}, "run_claim": more});
    let records = [
        record("theirs", once(json!({"at": FRIDAY, "by": "host:1"}))),
        record("slow", once(Value::Null)),
    ];
    let (folder, world) = Folder::with(json!(records).to_string());
    let their_tick = FileLock::acquire(folder.0.path().join(".tick.lock")).unwrap();
    assert_eq!(world.tick_after(0).await, []);
    drop(their_tick);

    let scheduler = world.scheduler();
    let ticking = tokio::spawn(async move { scheduler.tick().await });
    until(|| world.model.requests().len() == 1).await;
    let ours = &folder.json("jobs.json")["jobs"][1];
    assert!(ours["run_claim"]["at"].is_string() && ours["repeat"]["completed"] == 1, "{ours}");
    world.gate.cancel();
    assert_eq!(ticking.await.unwrap().unwrap().len(), 1);
}

#[tokio::test]
async fn outputs_are_the_originals_files_and_only_the_newest_are_kept() {
    let (folder, world) = Folder::with(json!([record("a", json!({}))]).to_string());
    folder.write("output/a/2029-12-31_23-00-00.md", "# Cron Job: a (FAILED)\n\n## Error\n\nOld");
    folder.write("output/a/notes.md", "mine");
    let scheduler = world.scheduler().with_runs_kept(NonZeroUsize::new(2).unwrap());
    let job = world.jobs.get("a").await.unwrap();
    scheduler.tick().await.unwrap();
    assert_eq!(world.statuses(&job).await, [Fine, Error]);
    assert_eq!(
        folder.text("output/a/2030-01-04_09-00-00.md"),
        "# Cron Job: a\n\n**Job ID:** a\n**Run Time:** 2030-01-04 09:00:00\n**Schedule:** every 60m\n\n\
        ## Prompt\n\na\n\n## Response\n\nDone: a\n"
    );
    scheduler.run_now("a").await.unwrap();
    assert_eq!(world.statuses(&job).await, [Fine, Fine]);
    let files = || fs::read_dir(folder.0.path().join("output/a")).unwrap().count();
    assert_eq!(files(), 3);
    world.jobs.remove("a").await.unwrap();
    assert_eq!((files(), folder.text("output/a/notes.md").as_str()), (1, "mine"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_value_in_any_field_gives_a_job_that_reads_back(
        key in "id|name|skills|skill|schedule|repeat|enabled|state|next_run_at|deliver|origin|guest|timezone|scheduler|problem|max_turns",
        value in prop_oneof![
            any::<i64>().prop_map(Value::from),
            "\\PC{0,12}".prop_map(Value::from),
            prop::sample::select(vec![json!(null), json!(true), json!(1.5), json!([]), json!([1]), json!({}), json!({"kind": 1})]),
        ],
    ) {
        let job: Job = serde_json::from_value(record("a", json!({&key: value}))).unwrap();
        let again: Job = serde_json::from_value(json!(job)).unwrap();
        prop_assert_eq!(json!(again), json!(job));
        prop_assert_eq!(&again.problem, &job.problem);
        prop_assert_eq!(job.user.is_owner(), key != "guest" || value.is_null());
    }
}

#[test]
fn quoted_numbers_and_switches_read_like_plain_ones() {
    let read = |minutes: Value, times: Value, enabled: Value| {
        let schedule = json!({"kind": "interval", "minutes": minutes});
        let fields = json!({"schedule": schedule, "repeat": {"times": times}, "enabled": enabled});
        serde_json::from_value::<Job>(record("a", fields)).unwrap()
    };
    let clean = read(json!(120), json!(3), json!(false));
    assert_eq!((&clean.problem, clean.repeat, clean.enabled), (&None, Some(3), false));
    assert_eq!(read(json!("120"), json!(3.0), json!("Off")), clean);
    assert!(read(json!("1.500"), json!(3), json!(true)).problem.unwrap().contains("schedule"));
    assert!(read(json!(120), json!(3), json!("maybe")).problem.unwrap().contains("enabled"));
}

#[tokio::test]
async fn unknown_keys_within_a_job_and_its_runs_outlast_a_run() {
    let more = json!({"repeat": {"later": 1}, "scheduler": {"version": 1, "later": 2}});
    let (folder, world) = Folder::with(json!([record("a", more)]).to_string());
    assert_eq!(world.tick_after(1).await.len(), 1);
    let mut history = folder.json("history/a.json");
    history["runs"][0]["later"] = 3.into();
    folder.write("history/a.json", history.to_string());

    assert_eq!(world.tick_after(61).await.len(), 1);
    let job = json!(world.jobs.get("a").await.unwrap());
    assert_eq!(job["repeat"]["later"], 1);
    assert_eq!(job["scheduler"]["later"], 2);
    assert_eq!(folder.json("history/a.json")["runs"][1]["later"], 3);
}
