//! What a run gets, and what becomes of its result.

use std::fs;
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use hermes_core::memory::{FileMemory, InMemorySessions};
use hermes_core::providers::testing::{ScriptedProvider, ScriptedReply};
use hermes_core::providers::{ProviderError, ProviderErrorKind};
use hermes_core::skills::{SkillFolder, Skills};
use hermes_core::tools::LocalEnv;
use hermes_core::types::ToolPolicy;
use hermes_core::{Agent, tool_fn};
use hermes_cron::RunStatus::{Error, Ok as Fine, Silent, Skipped};
use hermes_cron::{Chat, JobSpec, Scheduler, Target};
use serde_json::json;

use crate::support::{Nothing, World, chat, spec};

fn failure() -> ScriptedReply {
    let key = format!("sk-ant-api03-{}", "aB3x".repeat(12));
    ScriptedReply::error(ProviderError::new(
        ProviderErrorKind::Auth,
        format!("no credit for {key}"),
    ))
}

fn tools_of(world: &World, request: usize) -> Vec<String> {
    world.model.requests()[request].tools.iter().map(|tool| tool.name.clone()).collect()
}

#[tokio::test]
async fn each_run_is_a_fresh_session_that_cannot_make_jobs() {
    let create = json!({"action": "create", "schedule": "1m", "prompt": "more"});
    let world = World::saying([ScriptedReply::call("cronjob", create), "One".into(), "Two".into()]);
    let job = world.add("every 1h", "Report").await;
    let scheduler = world.scheduler_of(world.builder().clarify().sessions(InMemorySessions::new()));
    let (first, second) =
        (scheduler.run_now(&job.id).await.unwrap(), scheduler.run_now(&job.id).await.unwrap());
    assert_ne!(first.session, second.session);
    assert_eq!(world.jobs.list().await.unwrap().len(), 1);
    assert!(!tools_of(&world, 0).iter().any(|name| name == "cronjob" || name == "clarify"));
    let last = world.model.requests().pop().unwrap();
    assert!(last.messages.len() == 1 && last.system.contains("It is Fri 2030-01-04 09:00"));
    assert_eq!(world.mailbox.reports()[1].text, "Scheduled job: Report\n\nTwo");
}

#[tokio::test]
async fn output_goes_where_the_job_says() {
    let topic = Target::Chat(Chat::new("telegram", "-5").with_thread("9"));
    for (deliver, expected) in [
        ("local", None),
        ("origin, telegram,telegram:1001", Some(vec![Target::Chat(chat())])),
        ("Slack,all,telegram:-5:9", Some(vec![Target::Home("slack".into()), Target::All, topic])),
    ] {
        let world = World::new();
        world
            .jobs
            .create(JobSpec::new("1m", "x").with_origin(chat()).with_deliver(deliver))
            .await
            .unwrap();
        world.tick_after(1).await;
        assert_eq!(world.mailbox.reports().pop().map(|report| report.to), expected);
    }
}

#[tokio::test]
async fn a_silent_response_is_saved_and_not_sent() {
    let replies = ["[SILENT]", "Nothing new.\n\n**[silent]**", "The log says [SILENT] twice."];
    let world = World::saying(replies);
    let job = world.add("every 1h", "Watch\n\n## Response\n\nnot this").await;
    for (reply, status) in replies.into_iter().zip([Silent, Silent, Fine]) {
        assert_eq!(world.tick_after(60).await[0].status, status);
        assert_eq!(world.jobs.last_output(&job.id).await.unwrap().unwrap().response(), Some(reply));
        assert_eq!(world.jobs.get(&job.id).await.unwrap().last_status.unwrap(), "ok");
    }
    assert_eq!(world.mailbox.reports().len(), 1);
}

#[tokio::test]
async fn a_failure_is_recorded_and_the_owner_is_told() {
    let world = World { model: ScriptedProvider::from_fn(|_| failure()), ..World::new() };
    let job = world.jobs.create(JobSpec::new("every 1h", "x")).await.unwrap();
    let output = world.tick_after(60).await.remove(0).output.unwrap();
    assert!(
        output.starts_with("# Cron Job: x (FAILED)\n") && output.contains("## Error\n\nno credit"),
        "{output}"
    );
    let job = world.jobs.get(&job.id).await.unwrap();
    assert_eq!((job.last_status.as_deref(), job.state()), (Some("error"), "scheduled"));
    let report = world.mailbox.reports().remove(0);
    assert_eq!(report.to, [Target::Owner]);
    assert!(
        report.text.contains("no credit") && !format!("{report:?}{job:?}{output}").contains("aB3x")
    );
}

#[tokio::test]
async fn a_one_shot_that_fails_when_tried_out_is_still_to_come() {
    let world = World::saying([failure(), "Now".into()]);
    let job = world.add("1h", "x").await;
    assert_eq!(world.scheduler().run_now(&job.id).await.unwrap().status, Error);
    assert_eq!(world.tick_after(60).await[0].status, Fine);
    assert_eq!(world.jobs.list().await.unwrap(), []);
}

#[tokio::test]
async fn an_empty_reply_is_a_failure_whose_cause_only_the_owner_hears() {
    let world = World { model: ScriptedProvider::from_fn(|_| " ".into()), ..World::new() };
    world.jobs.create(JobSpec::new("1m", "x").with_deliver("telegram:1001,all")).await.unwrap();
    let run = world.tick_after(1).await.remove(0);
    let cause = run.error.unwrap();
    let told = world.mailbox.reports().into_iter();
    let told: Vec<_> = told.map(|report| (report.to, report.text.contains(&cause))).collect();
    assert_eq!(
        told,
        [(vec![Target::Owner, Target::Chat(chat())], true), (vec![Target::All], false)]
    );
}

#[tokio::test]
async fn a_failed_delivery_is_recorded_apart_and_the_agent_is_not_run_again() {
    let world = World::new();
    let job = world.add("every 1h", "x").await;
    world.mailbox.is_down.store(true, Ordering::SeqCst);
    world.tick_after(60).await;
    assert_eq!(world.tick_after(5).await, []);
    let stored = world.jobs.get(&job.id).await.unwrap();
    assert_eq!((stored.last_status.as_deref(), stored.last_error), (Some("ok"), None));
    assert_eq!(stored.last_delivery_error.unwrap(), "502 Bad Gateway");
    let run = world.jobs.last_output(&job.id).await.unwrap().unwrap();
    assert_eq!(
        (run.response(), run.delivery_error.is_some(), world.model.requests().len()),
        (Some("Done: x"), true, 1)
    );

    let alone = Scheduler::new(world.jobs.clone(), world.builder().build().unwrap());
    assert!(alone.run_now(&job.id).await.unwrap().delivery_error.unwrap().contains("no channel"));
}

#[tokio::test(start_paused = true)]
async fn a_run_has_its_own_budget_and_time_limit() {
    let world = World::saying([
        ScriptedReply::call("wait", json!({})),
        "Half done".into(),
        ScriptedReply::text("So far").then_stall(),
    ]);
    world.gate.cancel();
    let limits =
        json!({"schedule": "@daily", "prompt": "x", "max_turns": 2, "timeout_seconds": 40});
    let job = world.jobs.create(spec(limits)).await.unwrap();
    for (reason, said) in [("budget of model calls", "Half done"), ("time limit of 40s", "So far")]
    {
        let run = world.scheduler().run_now(&job.id).await.unwrap();
        assert_eq!((run.status, run.response()), (Error, Some(said)));
        assert!(run.error.unwrap().contains(reason));
    }
}

#[tokio::test]
async fn a_guests_job_has_the_guests_rights() {
    let world = World::saying(["Hello".into(), failure()]);
    let ana = world.jobs.for_user(&"ana".into());
    let job = ana.create(JobSpec::new("every 1h", "x").with_origin(chat())).await.unwrap();
    let shell = tool_fn("shell", "Runs.", async |_: Nothing, _| Ok("ran"));
    let scheduler = world.scheduler_of(
        world.builder().tool(shell.with_policy(ToolPolicy::default().with_owner_only())),
    );
    scheduler.run_now(&job.id).await.unwrap();
    assert!(
        tools_of(&world, 0).contains(&"wait".into())
            && !tools_of(&world, 0).contains(&"shell".into())
    );
    assert_eq!(world.mailbox.reports()[0].user, "ana".into());

    scheduler.run_now(&job.id).await.unwrap();
    let told = world.mailbox.reports().into_iter().skip(1);
    let told: Vec<_> = told.map(|report| (report.to, report.text.contains("no credit"))).collect();
    assert_eq!(told, [(vec![Target::Owner], true), (vec![Target::Chat(chat())], false)]);

    world.mailbox.is_closed_to_guests.store(true, Ordering::SeqCst);
    assert_eq!(world.tick_after(60).await[0].status, Skipped);
    assert_eq!((world.model.requests().len(), world.mailbox.reports().len()), (2, 3));
}

#[tokio::test]
async fn a_run_reads_the_users_notes_unless_it_is_for_a_group() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("USER.md"), "Has a quokka").unwrap();
    let plain = || JobSpec::new("@daily", "x");
    for (job, knows) in [
        (plain().with_origin(chat()), true),
        (plain().with_origin(Chat::new("slack", "C1").in_group()), false),
        (plain().with_origin(Chat::new("telegram", "-100")), false),
        (plain().with_deliver("telegram:1001"), true),
        (plain().with_deliver("telegram:1001,all"), false),
    ] {
        let world = World::new();
        let job = world.jobs.create(job).await.unwrap();
        let agent = world.builder().memory(FileMemory::open(dir.path()).unwrap());
        world.scheduler_of(agent).run_now(&job.id).await.unwrap();
        assert_eq!(world.model.requests()[0].system.contains("quokka"), knows);
        assert!(!tools_of(&world, 0).contains(&"memory".into()));
    }
}

#[tokio::test]
async fn a_run_loads_its_skills_and_that_counts_as_a_use() {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join("tea")).unwrap();
    fs::write(
        dir.path().join("tea/SKILL.md"),
        "---\nname: tea\ndescription: Brew\n---\nUse 80 degrees.\n",
    )
    .unwrap();
    let (skills, world) =
        (Skills::new(SkillFolder::open(dir.path()).unwrap()), World::saying(["Brewed"]));
    let jobs = world.jobs.clone().with_skills(skills.clone());
    let job =
        jobs.create(spec(json!({"schedule": "1m", "skills": ["tea", "gone"]}))).await.unwrap();
    assert!(jobs.warnings(&job).await[0].contains("gone"));

    let run =
        world.scheduler_of(world.builder().skills(skills.clone())).run_now("tea").await.unwrap();
    assert!(format!("{:?}", world.model.requests()[0].messages).contains("Use 80 degrees."));
    assert_eq!(
        run.response(),
        Some("Brewed\n\n(The skill `gone` could not be loaded for this run.)")
    );
    let usage = skills.list().await.unwrap().skills.remove(0).usage;
    assert_eq!(usage.use_count, 1);
    assert!(usage.last_used_at.unwrap() > SystemTime::now() - Duration::from_hours(1));
}

#[tokio::test]
async fn a_job_with_its_own_model_gets_its_own_agent_or_fails() {
    let world = World::new();
    let job = world
        .jobs
        .create(spec(json!({"schedule": "@daily", "prompt": "x", "model": "big"})))
        .await
        .unwrap();
    assert_eq!(world.scheduler().run_now(&job.id).await.unwrap().status, Error);
    let scheduler = world.scheduler().with_job_agents(async |job| {
        Agent::builder(ScriptedProvider::new([ScriptedReply::text(job.model.unwrap())])).build()
    });
    assert_eq!(scheduler.run_now(&job.id).await.unwrap().response(), Some("big"));
    scheduler.close().await;
    assert!(world.model.requests().is_empty());
}

#[tokio::test]
async fn a_scripts_output_is_the_result_or_joins_the_prompt() {
    let dir = tempfile::tempdir().unwrap();
    let scripts = dir.path().join("scripts");
    fs::create_dir(&scripts).unwrap();
    fs::write(dir.path().join("outside.sh"), "echo escaped").unwrap();
    std::os::unix::fs::symlink("../outside.sh", scripts.join("link.sh")).unwrap();
    let world = World::saying(["Fine", "Finer"]);
    let scheduler = world.scheduler().with_scripts(&scripts, LocalEnv::new(dir.path()));
    let run = async |name: &str, text: Option<&str>, no_agent: bool| {
        text.into_iter().for_each(|text| fs::write(scripts.join(name), text).unwrap());
        let job =
            json!({"schedule": "@daily", "prompt": "Judge", "script": name, "no_agent": no_agent});
        scheduler.run_now(&world.jobs.create(spec(job)).await.unwrap().id).await.unwrap()
    };
    let disk = run("it's $(a).sh", Some("echo noise >&2; echo 42% used"), true).await;
    assert_eq!(disk.response(), Some("42% used"));
    assert_eq!(run("quiet.sh", Some("true"), true).await.status, Silent);
    assert_eq!(
        run("gate.sh", Some(r#"echo a; echo '{"wakeAgent": false}'"#), false).await.status,
        Silent
    );
    assert!(
        run("bad.sh", Some("echo broke >&2; exit 3"), false)
            .await
            .error
            .unwrap()
            .contains("exited with 3: broke")
    );
    assert!(run("link.sh", None, true).await.error.unwrap().contains("is not a file in"));
    assert!(world.model.requests().is_empty());
    assert_eq!(run("data.sh", Some("echo 7 alerts"), false).await.response(), Some("Fine"));

    let chained = json!({"schedule": "1m", "prompt": "Compare", "context_from": [disk.job_id]});
    scheduler.run_now(&world.jobs.create(spec(chained)).await.unwrap().id).await.unwrap();
    let asked: Vec<_> = world
        .model
        .requests()
        .iter()
        .map(|request| request.messages[0].text().to_string())
        .collect();
    assert!(
        asked[0].contains("<data>\n7 alerts\n") && asked[1].contains("<data>\n42% used\n"),
        "{asked:?}"
    );
}

#[tokio::test]
async fn a_failure_to_look_a_guest_up_is_not_taken_for_a_refusal() {
    let world = World::new();
    world.jobs.for_user(&"ana".into()).create(JobSpec::new("every 1h", "Hers")).await.unwrap();
    world.mailbox.is_down.store(true, Ordering::SeqCst);
    let run = world.tick_after(60).await.remove(0);
    assert_eq!((run.status, run.error.as_deref()), (Error, Some("the pairings cannot be read")));
    assert!(world.model.requests().is_empty());
}
