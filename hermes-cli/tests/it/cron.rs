//! `hermes cron`, the `cronjob` tool in the terminal, and jobs that are shared with the original.

use hermes_cron::{JobFiles, JobSpec, Jobs, LocalTime};
use hermes_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use crate::drop_in::{as_the_original_sees, expected, python, sample_home};
use crate::support::{Run, Sandbox, model_config, said, wait_until};

const LONG_AGO: &str = "2020-01-01T00:00:00+00:00";

fn echoing() -> ModelServer {
    ModelServer::from_fn(|request| Reply::text(format!("Did: {}", said(request, "user")[0])))
}

/// Creates a job, and returns its id.
fn create(sandbox: &Sandbox, args: &[&str]) -> String {
    let shown = sandbox.run(&[&["cron", "create"], args].concat()).ok();
    shown.lines().next().unwrap().strip_prefix("Created job: ").unwrap().into()
}

fn listed(sandbox: &Sandbox) -> Value {
    sandbox.run(&["cron", "list", "--json"]).json()
}

fn make_due(sandbox: &Sandbox, file: &str) {
    let mut stored: Value = serde_json::from_str(&sandbox.read(file)).unwrap();
    for job in stored["jobs"].as_array_mut().unwrap() {
        job["next_run_at"] = LONG_AGO.into();
    }
    sandbox.write(file, stored.to_string());
}

fn tools(request: &Value) -> Vec<&str> {
    let tools = request["tools"].as_array().unwrap();
    tools.iter().map(|tool| tool["function"]["name"].as_str().unwrap()).collect()
}

#[test]
fn a_job_is_created_edited_run_and_removed() {
    let server = echoing();
    let sandbox = Sandbox::with_model(&server, "timezone: Asia/Tokyo\n");
    let made = sandbox.run(&["cron", "create", "0 8 * * 1-5", "AI news", "--tz", "Asia/Kolkata"]);
    assert_eq!(made.stdout.matches("T08:00:00+05:30").count(), 3, "{made:?}");
    assert!(made.stderr.contains("need web search") && made.stderr.contains("SEARXNG_URL"));

    sandbox.run(&["cron", "edit", "AI news", "--name", "digest", "--timezone", ""]).ok();
    let job = listed(&sandbox)[0].take();
    assert!(job["next_run_at"].as_str().unwrap().ends_with("T08:00:00+09:00"), "{job}");
    assert_eq!(job["timezone"], "Asia/Tokyo");
    sandbox.run(&["cron", "pause", "digest"]).ok();
    assert!(sandbox.run(&["cron", "list"]).ok().contains("paused"));
    sandbox.run(&["cron", "resume", "digest"]).ok();

    assert_eq!(sandbox.run(&["cron", "run", "digest"]).ok(), "Did: AI news\n");
    let request = &server.requests()[0];
    assert!(tools(request).contains(&"terminal") && !tools(request).contains(&"cronjob"));
    assert!(
        sandbox.run(&["cron", "history", "digest"]).ok().contains("## Response\n\nDid: AI news")
    );
    assert_eq!(listed(&sandbox)[0]["next_run_at"], job["next_run_at"]);
    assert_eq!(sandbox.run(&["sessions", "list", "--json"]).json()[0]["source"], "cron");
    sandbox.run(&["cron", "rm", "digest"]).ok();
    assert_eq!(listed(&sandbox), json!([]));
}

#[test]
fn bad_input_is_refused_and_a_damaged_file_stays() {
    let sandbox = Sandbox::new();
    for (args, reason) in [
        (&["create", "0 0 30 2 *", "x"][..], "can never fire"),
        (&["create", "1h", "x", "--timezone", "Mars/Olympus"], "not a known time zone"),
        (&["create", "1h", "x", "--deliver", "telegarm"], "no platform"),
        (&["create", "1h"], "needs a `prompt`"),
        (&["pause", "nothing"], "no job `nothing`"),
    ] {
        assert!(sandbox.run(&[&["cron"], args].concat()).fails(1).contains(reason), "{args:?}");
    }
    assert!(!sandbox.home().join("cron").exists());
    sandbox.write("cron/jobs.json", "{\"jobs\": [");
    for args in [&["cron", "create", "1h", "x"][..], &["cron", "list"], &["cron", "tick"]] {
        assert!(sandbox.run(args).fails(1).contains("jobs.json is damaged"));
    }
    assert_eq!(sandbox.read("cron/jobs.json"), "{\"jobs\": [");
}

#[test]
fn the_terminal_agent_has_the_tool_within_the_size_of_a_first_request() {
    let call = json!({"action": "create", "schedule": "every 2h", "prompt": "Stretch"});
    let server = ModelServer::new([Reply::call("cronjob", call), "Set.".into()]);
    let sandbox = Sandbox::with_model(&server, "");
    sandbox.run(&["-z", "Remind me"]).ok();
    assert!(server.requests()[0].to_string().len() < 12_000);
    assert!(said(&server.requests()[1], "tool")[0].contains("No scheduler is running"));
    assert_eq!(listed(&sandbox)[0]["deliver"], "local");
}

#[test]
fn ticks_in_several_processes_run_each_job_once() {
    let server = echoing();
    let sandbox = Sandbox::with_model(&server, "");
    for prompt in ["a", "b", "c"] {
        create(&sandbox, &["every 1d", prompt]);
    }
    make_due(&sandbox, "cron/jobs.json");
    let ticks = sandbox.run_at_once([["cron", "tick"]; 3]);
    let shown: String = ticks.into_iter().map(Run::ok).collect();
    let shown = shown + &sandbox.run(&["cron", "tick"]).ok();
    assert_eq!((shown.matches("catch-up").count(), server.requests().len()), (3, 3), "{shown}");
    assert!(!sandbox.run(&["cron", "status"]).ok().contains("not running"));
}

#[test]
fn a_killed_run_is_recorded_and_not_repeated() {
    let server = ModelServer::new([Reply::text("Half").then_stall()]);
    let sandbox = Sandbox::with_model(&server, "");
    let id = create(&sandbox, &["30m", "Once only"]);
    make_due(&sandbox, "cron/jobs.json");
    let mut tick = sandbox.command(&["cron", "tick"]).spawn().unwrap();
    wait_until(|| server.requests().len() == 1);
    tick.kill().and_then(|()| tick.wait()).unwrap();

    let mut stored: Value = serde_json::from_str(&sandbox.read("cron/jobs.json")).unwrap();
    stored["jobs"][0]["scheduler"]["claim"]["until"] = LONG_AGO.into();
    sandbox.write("cron/jobs.json", stored.to_string());
    sandbox.run(&["cron", "tick"]).ok();
    let runs = sandbox.run(&["cron", "history", &id, "--json"]).json();
    assert_eq!((&runs[0]["status"], &runs[1]), (&json!("interrupted"), &Value::Null));
    assert_eq!((listed(&sandbox), server.requests().len()), (json!([]), 1));
}

#[test]
fn a_run_makes_no_job_through_the_shell_and_runs_nothing_risky() {
    let make = format!("{} cron create 1m more", env!("CARGO_BIN_EXE_hermes"));
    let calls = Reply::call("terminal", json!({"command": make}))
        .and_call("terminal", json!({"command": "rm -rf kept"}));
    let server = ModelServer::new([calls, "Done.".into()]);
    let sandbox = Sandbox::with_model(&server, "");
    sandbox.write("project/kept/file", "");
    let project = sandbox.home().join("project");
    let options =
        ["--workdir", project.to_str().unwrap(), "--toolsets", "terminal", "--model", "own"];
    let id = create(&sandbox, &[&["@daily", "Tidy"], &options[..]].concat());
    sandbox.run(&["cron", "run", &id]).ok();
    let last = server.requests().pop().unwrap();
    assert!(said(&last, "tool")[0].contains("a scheduled run may not"), "{last}");
    assert!(last["model"] == "own" && !tools(&last).contains(&"read_file"));
    assert!(project.join("kept/file").exists() && listed(&sandbox)[1].is_null());
}

#[test]
fn a_job_with_its_own_address_is_not_sent_the_homes_key() {
    let (main, other) = (echoing(), echoing());
    let sandbox = Sandbox::with_model(&main, "  api_key: main-key\n");
    let schedule = json!({"kind": "interval", "minutes": 60});
    let job = json!({"id": "a", "prompt": "x", "schedule": schedule, "base_url": other.base_url()});
    sandbox.write("cron/jobs.json", json!([job]).to_string());
    sandbox.run(&["cron", "run", "a"]).ok();
    assert_eq!((main.requests().len(), other.requests().len()), (0, 1));
    assert!(!format!("{:?}", other.authorizations()).contains("main-key"));
}

#[test]
fn each_profile_runs_only_its_own_jobs() {
    let (default, work) = (echoing(), echoing());
    let sandbox = Sandbox::with_model(&default, "");
    sandbox.run(&["profile", "create", "work"]).ok();
    sandbox.write("profiles/work/config.yaml", model_config(&work));
    sandbox.run(&["-p", "work", "cron", "create", "every 1h", "Report"]).ok();
    make_due(&sandbox, "profiles/work/cron/jobs.json");
    assert_eq!((sandbox.run(&["cron", "tick"]).ok().as_str(), listed(&sandbox)), ("", json!([])));
    sandbox.run(&["-p", "work", "cron", "tick"]).ok();
    assert_eq!((default.requests().len(), work.requests().len()), (0, 1));
}

#[test]
fn the_curator_keeps_a_jobs_skill_and_a_merge_moves_the_reference() {
    let merge = json!({"action": "delete", "name": "yearly", "absorbed_into": "taxes", "reason": "overlap"});
    let server =
        ModelServer::new([Reply::call("skill_manage", merge), "Merged.".into(), "Filed.".into()]);
    let sandbox = Sandbox::with_model(&server, "");
    for name in ["yearly", "taxes", "idle"] {
        let text = format!("---\nname: {name}\ndescription: How to.\n---\nThe {name} way.\n");
        sandbox.write(&format!("skills/{name}/SKILL.md"), text);
    }
    let old = json!({"created_by": "agent", "created_at": LONG_AGO});
    sandbox.write("skills/.usage.json", json!({"yearly": old, "idle": old}).to_string());
    let id = create(&sandbox, &["@yearly", "File", "--skill", "yearly", "--tz", "Pacific/Apia"]);
    sandbox.run(&["cron", "pause", &id]).ok();

    sandbox.run(&["curator", "run", "--no-review"]).ok();
    let exists = |name: &str| sandbox.home().join("skills").join(name).exists();
    assert!(exists("yearly") && !exists("idle"));
    sandbox.run(&["curator", "run"]).ok();
    assert!(!exists("yearly"));
    assert_eq!(listed(&sandbox)[0]["skills"], json!(["taxes"]));
    sandbox.run(&["cron", "run", &id]).ok();
    assert!(server.requests()[2].to_string().contains("The taxes way."));
    sandbox.run(&["curator", "rollback"]).ok();
    assert_eq!(listed(&sandbox)[0]["skills"], json!(["yearly"]));
}

#[test]
#[ignore = "needs the sample home and the original"]
fn the_sample_homes_jobs_are_read_and_the_original_reads_them_after_us() {
    let server = echoing();
    let sandbox = sample_home(&server);
    let (ours, mut wanted) = (listed(&sandbox), expected()["default"]["cron"].take());
    assert_eq!(ours.as_array().unwrap().len(), wanted.as_array().unwrap().len());
    for (index, job) in wanted.as_array().unwrap().iter().enumerate() {
        for (key, value) in job.as_object().unwrap().iter().filter(|(key, _)| *key != "outputs") {
            assert_eq!(&ours[index][key], value, "{key}");
        }
        let runs = sandbox.run(&["cron", "history", job["id"].as_str().unwrap(), "--json"]).json();
        let name = |run: &Value| format!("{}.md", run["id"].as_str().unwrap());
        assert_eq!(
            json!(runs.as_array().unwrap().iter().map(name).collect::<Vec<_>>()),
            job["outputs"]
        );
    }
    assert!(
        sandbox.run(&["cron", "history", "backup-check"]).ok().contains("All backups are present.")
    );

    sandbox.run(&["cron", "edit", "new-year", "--name", "新年"]).ok();
    sandbox.run(&["cron", "run", "backup-check"]).ok();
    create(&sandbox, &["@daily", "Not for the original", "--tz", "Asia/Kolkata"]);
    let seen = as_the_original_sees(&sandbox, &[])["cron"].take();
    assert_eq!(seen[2]["outputs"].as_array().unwrap().len(), 2);
    wanted[0]["name"] = "新年".into();
    wanted[2]["repeat"]["completed"] = 2.into();
    wanted[2]["outputs"] = seen[2]["outputs"].clone();
    assert_eq!(seen, wanted);
}

#[test]
#[ignore = "needs the original"]
fn the_original_runs_the_jobs_that_we_write() {
    let sandbox = Sandbox::new();
    sandbox.write("config.yaml", "timezone: Asia/Tokyo\n");
    sandbox.write("scripts/disk.sh", "echo 42% used");
    let job = |schedule| create(&sandbox, &[schedule, "--script", "disk.sh", "--no-agent"]);
    let [daily, interval, paused] = ["every day at 7:15am", "every 2h", "@hourly"].map(job);
    sandbox.run(&["cron", "pause", &paused]).ok();
    make_due(&sandbox, "cron/jobs.json");
    let just_now = LocalTime::from(std::time::SystemTime::now()).to_string();
    let once = job(&just_now);
    let tick = python(&sandbox).args(["-m", "hermes_cli.main", "cron", "tick"]).output();
    Run::from(tick.unwrap()).ok();

    for id in [&daily, &interval, &once] {
        assert!(sandbox.run(&["cron", "history", id]).ok().contains("42% used"), "{id}");
    }
    assert_eq!(sandbox.run(&["cron", "history", &paused, "--json"]).json(), json!([]));
    let after = listed(&sandbox);
    assert!(
        after[0]["next_run_at"].as_str().unwrap().ends_with("T07:15:00+09:00")
            && after[3].is_null()
    );
    assert_eq!(sandbox.run(&["cron", "tick"]).ok(), "");
}

#[tokio::test]
#[ignore = "needs the original"]
async fn the_original_gives_the_same_times_for_every_expression_in_its_file() {
    const NEXT_RUNS: &str = "
import json, cron.jobs
runs = {}
for job in cron.jobs.load_jobs():
    times = runs[job['id']] = [job['next_run_at']]
    while len(times) < 5:
        times.append(cron.jobs.compute_next_run(job['schedule'], times[-1]))
print(json.dumps(runs))";
    let sandbox = Sandbox::new();
    sandbox.write("config.yaml", "timezone: Asia/Tokyo\n");
    let files = JobFiles::new(sandbox.home().join("cron")).with_time_zone("Asia/Tokyo").unwrap();
    // A fixed day: the original's own answers are wrong for some expressions in February.
    let now = std::time::UNIX_EPOCH + std::time::Duration::from_secs(1_798_531_200);
    let jobs = Jobs::new(files).with_time_zone("Asia/Tokyo").unwrap().with_clock(move || now);
    let mut random = fastrand::Rng::with_seed(9);
    for _ in 0..80 {
        let fields = [(0, 59), (0, 23), (1, 31), (1, 12), (0, 7)].map(|(low, high)| {
            let (a, b, step) = (random.u8(low..=high), random.u8(low..=high), random.u8(1..6));
            let (a, b) = (a.min(b), a.max(b));
            match random.u8(..10) {
                0 => format!("{a}"),
                1 => format!("{a},{b}"),
                2 => format!("{a}-{b}"),
                3 => format!("{a}-{b}/{step}"),
                4 => format!("*/{step}"),
                _ => "*".into(),
            }
        });
        if let Err(error) = jobs.create(JobSpec::new(fields.join(" "), "x")).await {
            assert!(error.to_string().contains("never fire"), "{error}");
        }
    }
    let theirs = Run::from(python(&sandbox).args(["-c", NEXT_RUNS]).output().unwrap()).json();
    assert!(theirs.as_object().unwrap().len() > 40);
    for job in jobs.list().await.unwrap().iter().filter(|job| theirs.get(&job.id).is_some()) {
        assert_eq!(json!(jobs.upcoming(job, 5)), theirs[&job.id], "{}", job.schedule);
    }
}
