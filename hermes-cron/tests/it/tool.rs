//! The `cronjob` tool.

use std::sync::Arc;

use hermes_core::providers::testing::ScriptedReply;
use hermes_core::{Tool, ToolContext, UserId};
use hermes_cron::{Chat, Target};
use serde_json::{Value, json};

use crate::support::{World, chat};

async fn call_in(
    world: &World,
    user: UserId,
    chat: Chat,
    arguments: Value,
) -> Result<Value, String> {
    let context = ToolContext::new(user, "session").with_extension(Arc::new(chat));
    let output =
        world.jobs.tool().call(arguments, &context).await.map_err(|error| error.to_string())?;
    Ok(serde_json::from_str(&output.content).unwrap())
}

async fn call(world: &World, arguments: Value) -> Result<Value, String> {
    call_in(world, UserId::owner(), chat(), arguments).await
}

#[tokio::test]
async fn a_sentence_in_a_chat_becomes_a_digest_on_monday_and_none_on_saturday() {
    let create = json!({"action": "create", "schedule": "0 8 * * 1-5", "timezone": "Asia/Kolkata", "prompt": "Digest AI news"});
    let mut world = World::saying([
        ScriptedReply::call("cronjob", create),
        "Scheduled.".into(),
        "The digest".into(),
    ]);
    world.jobs = world.jobs.without_web_search("set a key");
    let session =
        world.builder().build().unwrap().session().extension(chat()).start().await.unwrap();
    session.send("every weekday at 8am India time, send me a digest of AI news").await.unwrap();
    let answer = format!("{:?}", world.model.requests()[1].messages.last());
    for expected in [
        "Mon 2030-01-07T08:00:00+05:30",
        "Tue 2030-01-08T08",
        "Wed 2030-01-09T08",
        "need web search",
    ] {
        assert!(answer.contains(expected), "{answer}");
    }
    for time in ["2030-01-05T02:30Z", "2030-01-06T02:30Z", "2030-01-07T02:29:59Z"] {
        world.clock.set(time);
        assert_eq!(world.tick_after(0).await, []);
    }
    world.clock.set("2030-01-07T02:30Z");
    world.tick_after(0).await;
    let reports = world.mailbox.reports();
    assert_eq!((reports.len(), &reports[0].to[..]), (1, &[Target::Chat(chat())][..]));
    assert!(reports[0].text.ends_with("The digest"));
}

#[tokio::test]
async fn every_action_works_with_arguments_as_small_models_write_them() {
    let world = World::new();
    let create = json!({
        "action": "Create", "schedule": "every 2h", "prompt": "Stretch", "job_id": "", "timezone": null,
        "deliver": "me", "skills": "", "repeat": "3", "script": "", "no_agent": false, "context_from": [],
    });
    let made = call(&world, create.clone()).await.unwrap();
    assert_eq!((&made["runs_left"], &made["deliver"]), (&json!(3), &json!("origin")));
    assert_eq!(
        call(&world, create).await.unwrap()["job_id"],
        made["job_id"],
        "a repeated call made a twin"
    );

    let act = async |action: &str| {
        call(&world, json!({"action": action, "job_id": made["job_id"]})).await.unwrap()
    };
    assert_eq!(act("pause").await["state"], "paused");
    assert_eq!(act("resume").await["state"], "scheduled");
    let update =
        json!({"action": "update", "name": "stretch", "schedule": "0 7 * * *", "prompt": ""});
    assert_eq!(
        call(&world, update).await.unwrap()["next_runs"][0],
        "Sat 2030-01-05T07:00:00+00:00"
    );
    act("run").await;
    assert_eq!(world.tick_after(0).await[0].response(), Some("Done: Stretch"));
    assert_eq!(act("list").await["jobs"][0]["last_status"], "ok");
    act("remove").await;
    assert_eq!(act("list").await["count"], 0);
}

#[tokio::test]
async fn to_run_a_new_task_on_a_schedule_is_to_create_it() {
    let world = World::new();
    let schedule = "every Sunday at 6 PM New York time";
    let mut run = json!({"schedule": schedule, "prompt": "Plan meals", "action": "run"});
    assert!(call(&world, run.clone()).await.unwrap_err().contains("give that as `timezone`"));
    run["timezone"] = "America/New_York".into();
    let made = call(&world, run.clone()).await.unwrap();
    assert_eq!(made["next_runs"][0], "Sun 2030-01-06T18:00:00-05:00");
    assert_eq!(world.tick_after(0).await, []);
    run["job_id"] = made["job_id"].clone();
    call(&world, run).await.unwrap();
    assert_eq!((world.tick_after(0).await.len(), world.jobs.list().await.unwrap().len()), (1, 1));
}

#[tokio::test]
async fn errors_say_how_to_do_better() {
    let world = World::new();
    let job = world.add("1h", "Tea").await;
    for (arguments, advice) in [
        (json!({}), "one of create, list"),
        (json!({"action": "create", "prompt": "x"}), "needs a `schedule`, such as"),
        (json!({"action": "create", "schedule": "1h"}), "needs a `prompt`"),
        (
            json!({"action": "create", "schedule": "1h", "prompt": "x", "timezone": "India"}),
            "Asia/Kolkata",
        ),
        (
            json!({"action": "create", "schedule": "1h", "prompt": "x", "repeat": "daily"}),
            "leave it out",
        ),
        (json!({"action": "create", "schedule": "1h", "script": "a.sh"}), "leave `script` out"),
        (json!({"action": "update", "job_id": "Tea"}), "give what to change"),
        (json!({"action": "pause", "job_id": "1"}), &format!("the ids are {} (Tea)", job.id)),
    ] {
        let error = call(&world, arguments).await.unwrap_err();
        assert!(error.contains(advice), "{error}");
    }
    assert_eq!(world.jobs.list().await.unwrap(), [job]);
    assert!(json!(world.jobs.tool().spec()).to_string().len() < 1100);
}

#[tokio::test]
async fn a_chat_hears_only_of_its_users_jobs_and_a_group_only_of_its_own() {
    let (world, group) = (World::new(), Chat::new("telegram", "-100").in_group());
    let places = [
        (UserId::owner(), chat()),
        ("ana".into(), Chat::new("telegram", "7")),
        ("bo".into(), group.clone()),
    ];
    let mut ids = Vec::new();
    for (user, chat) in places.clone() {
        let create = json!({"action": "create", "schedule": "@daily", "prompt": format!("secret of {user}")});
        ids.push(call_in(&world, user, chat, create).await.unwrap()["job_id"].clone());
    }
    for ((user, chat), own) in
        places.into_iter().chain([(UserId::owner(), group)]).zip([0, 1, 2, 2])
    {
        let listed =
            call_in(&world, user.clone(), chat.clone(), json!({"action": "list"})).await.unwrap();
        assert_eq!((&listed["count"], &listed["jobs"][0]["job_id"]), (&json!(1), &ids[own]));
        let is_theirs = usize::from(!(user.is_owner() && chat.is_group));
        assert_eq!(usize::from(listed.to_string().contains("secret")), is_theirs);
        let remove = json!({"action": "remove", "job_id": ids[(own + 1) % 3]});
        let error = call_in(&world, user, chat, remove).await.unwrap_err();
        assert_eq!(error.matches("secret").count(), is_theirs);
    }
}
