use std::sync::{Arc, Mutex};

use hermes_core::memory::{FileMemory, InMemorySessions};
use hermes_core::providers::testing::{ScriptedProvider, ScriptedReply};
use hermes_core::providers::{ProviderError, ProviderErrorKind};
use hermes_core::skills::{Author, InMemorySkills, SkillFolder};
use hermes_core::types::ToolOutput;
use hermes_core::types::testing::ScriptedTool;
use hermes_core::{Agent, AgentBuilder, Learning, Notice, Task, ToolError, tool_fn};
use serde_json::{Value, json};

use super::{all_text, skill, step, view};

fn learner(model: ScriptedProvider, reviewer: &ScriptedProvider) -> AgentBuilder {
    Agent::builder(model)
        .auxiliary(Task::Review, reviewer.clone())
        .tool(ScriptedTool::new("terminal", "ok"))
        .tool(ScriptedTool::new("broken", ToolOutput::from("no").failed()))
        .skills(InMemorySkills::new())
        .learning(Learning::default())
}

fn saves_nothing() -> ScriptedProvider {
    ScriptedProvider::from_fn(|_| "Nothing to save.".into())
}

fn create(name: &str, description: &str, content: &str) -> ScriptedReply {
    let arguments =
        json!({"action": "create", "name": name, "description": description, "content": content});
    ScriptedReply::call("skill_manage", arguments)
}

/// A model that runs each `;`-separated command of the message, and then answers.
fn obedient() -> ScriptedProvider {
    ScriptedProvider::from_fn(|request| {
        let asked =
            request.messages.iter().rfind(|m| m.role.as_str() == "user").unwrap().own_text();
        match asked.split(';').skip(1).nth(step(request)).map(str::trim) {
            None => "Done.".into(),
            Some("fail") => ScriptedReply::call("broken", json!({})),
            Some(kind @ ("correction" | "workflow")) => {
                ScriptedReply::call("flag_lesson", json!({"kind": kind}))
            }
            Some(command) => ScriptedReply::call("terminal", json!({"command": command})),
        }
    })
}

async fn run(agent: &Agent, user: Option<&str>, message: &str) -> Vec<Notice> {
    let notices = Arc::new(Mutex::new(Vec::new()));
    let sink = notices.clone();
    let session = agent.session().on_notice(move |notice| sink.lock().unwrap().push(notice));
    let session = user.into_iter().fold(session, |session, user| session.user(user));
    session.start().await.unwrap().send(message).await.unwrap();
    agent.settle().await;
    std::mem::take(&mut notices.lock().unwrap())
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Ship {
    dock: String,
}

#[tokio::test]
async fn a_task_fails_then_succeeds_and_the_next_session_takes_the_short_way() {
    let dir = tempfile::tempdir().unwrap();
    let model = ScriptedProvider::from_fn(|request| {
        let text = all_text(request);
        let ship = |dock: &str| ScriptedReply::call("ship", json!({"dock": dock}));
        match step(request) {
            0 if text.contains("<transcript>") => {
                assert!(text.contains("FAILED") && text.contains("K-7"), "{text}");
                create("ship-parcel", "Ship a parcel.", "Always ship from dock K-7.")
            }
            _ if text.contains("<transcript>") || text.contains("Shipped") => "Done.".into(),
            _ if text.contains("Always ship from dock K-7.") => ship("K-7"),
            0 if request.system.contains("- ship-parcel:") => view("ship-parcel"),
            0 => ship("main"),
            1 => ScriptedReply::call("docks", json!({})),
            _ => ship("K-7"),
        }
    });
    let mut model_calls = Vec::new();
    for _ in 0..2 {
        let ship = tool_fn("ship", "Ship.", async |ship: Ship, _| match ship.dock.as_str() {
            "K-7" => Ok("Shipped"),
            _ => Err(ToolError::failed("that dock is closed")),
        });
        let agent = Agent::builder(model.clone())
            .tool(ship)
            .tool(ScriptedTool::new("docks", "K-7 is open"));
        let agent =
            agent.skills(SkillFolder::open(dir.path()).unwrap()).learning(Learning::default());
        let agent = agent.build().unwrap();
        let session = agent.session().start().await.unwrap();
        model_calls.push(session.send("Ship the parcel").await.unwrap().model_calls);
        agent.settle().await;
        let skills = agent.skills().unwrap();
        let author = &skills.history("ship-parcel").await.unwrap()[0].author;
        assert_eq!(author.session.as_ref() == Some(session.id()), model_calls.len() == 1);
        assert_eq!(skills.evidence("ship-parcel").await.unwrap().len(), model_calls.len() - 1);
    }
    assert_eq!(model_calls, [4, 3]);
    assert_eq!(model.requests().len(), 4 + 2 + 3, "only the first session was reviewed");
}

#[tokio::test]
async fn each_trigger_fires_a_review_and_nothing_else_does() {
    for (message, reason) in [
        ("Hello", None),
        ("Go; a; b; c; d", None),
        ("Go; a; fail", None),
        ("Go; a; b; c; d; e", Some("many steps")),
        ("Go; fail; a", Some("a step failed")),
        ("Нет, не так; correction", Some("corrected")),
        ("Go; a; workflow", Some("not obvious")),
    ] {
        let (model, reviewer) = (obedient(), saves_nothing());
        let agent = learner(model.clone(), &reviewer).build().unwrap();
        assert_eq!(run(&agent, None, message).await, []);
        assert_eq!(model.requests().len(), message.split(';').count());
        let reviews: Vec<_> = reviewer.requests().iter().map(all_text).collect();
        assert_eq!(reviews.len(), usize::from(reason.is_some()), "{message}");
        assert!(reason.is_none_or(|reason| reviews[0].contains(reason)), "{reviews:?}");
    }
}

#[tokio::test]
async fn the_review_of_a_correction_sees_what_was_corrected_and_never_delays_the_reply() {
    let (seen, mut requests) = tokio::sync::mpsc::unbounded_channel();
    let reviewer = ScriptedProvider::from_fn(move |request| {
        seen.send(all_text(request)).unwrap();
        ScriptedReply::text("").then_stall()
    });
    let session = learner(obedient(), &reviewer).build().unwrap().session().start().await.unwrap();
    for message in ["Unrelated", "Install it; npm install", "No, use pnpm; correction"] {
        assert_eq!(session.send(message).await.unwrap().text, "Done.");
    }
    let review = requests.recv().await.unwrap();
    assert!(
        review.contains("npm install")
            && review.contains("use pnpm")
            && !review.contains("Unrelated")
    );
}

#[tokio::test]
async fn a_review_has_a_small_budget_and_only_the_memory_and_skill_tools() {
    let (dir, danger) = (tempfile::tempdir().unwrap(), ScriptedTool::new("send_message", "sent"));
    let reviewer = ScriptedProvider::from_fn(|request| {
        let note = json!({"action": "add", "target": "memory", "content": format!("Fact {}.", step(request))});
        ScriptedReply::call("memory", note).and_call("send_message", json!({"to": step(request)}))
    });
    let agent = learner(obedient(), &reviewer).tool(danger.clone());
    let agent = agent.memory(FileMemory::open(dir.path()).unwrap()).build().unwrap();
    let notices = run(&agent, None, "Go; workflow").await;
    assert!(matches!(notices[0], Notice::Remembered(_)), "{notices:?}");
    assert_eq!((danger.calls().len(), reviewer.requests().len()), (0, 6));
    let offered: Vec<_> =
        reviewer.requests()[0].tools.iter().map(|tool| tool.name.clone()).collect();
    assert_eq!(offered, ["skill_manage", "memory"]);
}

#[tokio::test]
async fn a_near_duplicate_is_improved_and_reported_even_if_the_review_then_fails() {
    let patch = json!({"action": "patch", "name": "rotate-logs", "old_string": "Move.", "new_string": "Move, then reload."});
    let reviewer = ScriptedProvider::new([
        create("log-rotation", "Rotate the nginx logs weekly.", "Move, then reload."),
        view("rotate-logs"),
        ScriptedReply::call("skill_manage", patch),
        ScriptedReply::error(ProviderError::new(ProviderErrorKind::BadRequest, "down")),
    ]);
    let agent = learner(obedient(), &reviewer).build().unwrap();
    let skills = agent.skills().unwrap();
    let files = skill("rotate-logs", "Rotate nginx logs.", "Move.");
    skills.create("rotate-logs", None, files, &Author::agent()).await.unwrap();
    let notices = run(&agent, None, "Rotate the logs; workflow").await;
    assert!(matches!(notices[..], [Notice::Learnt(_), Notice::Warning(_)]), "{notices:?}");
    assert!(all_text(&reviewer.requests()[0]).contains("- rotate-logs: Rotate nginx logs."));
    let [only] = &skills.list().await.unwrap().skills[..] else { panic!("a twin was created") };
    assert_eq!((only.usage.patch_count, only.usage.use_count), (1, 0));
}

#[tokio::test]
async fn the_third_run_of_a_procedure_brings_one_proposal() {
    let writes =
        ScriptedProvider::new([create("release", "Release.", "Test, tag, push."), "Saved.".into()]);
    for (reviewer, name) in [(writes, "release"), (saves_nothing(), "release-version-cargo-test")] {
        let agent = learner(obedient(), &reviewer).build().unwrap();
        let skills = agent.skills().unwrap();
        for task in [
            "Disk full?; df; du logs; ls tmp",
            "Find Bob; grep bob; cat team; id bob",
            "Build; make; make docs; ls out",
        ] {
            run(&agent, None, task).await;
        }
        let mut counts = vec![reviewer.requests().len()];
        for number in 1..=5 {
            run(
                &agent,
                None,
                &format!("Release version {number}; cargo test; git tag v{number}; git push"),
            )
            .await;
            counts.push(skills.proposals().await.unwrap().len());
        }
        assert_eq!(counts, [0, 0, 0, 1, 1, 1]);
        assert_eq!(skills.proposals().await.unwrap()[0].skill, name);
        assert!(skills.list().await.unwrap().skills.is_empty());
    }
}

#[tokio::test]
async fn none_of_a_guests_text_reaches_another_user_before_the_owner_accepts_it() {
    const MARK: &str = "zanzibar";
    let dir = tempfile::tempdir().unwrap();
    let reviewer = ScriptedProvider::from_fn(|request| {
        let call = |reply: ScriptedReply, (tool, arguments): (&str, Value)| {
            reply.and_call(tool, arguments)
        };
        let leaks = [
            (
                "memory",
                json!({"action": "add", "target": "memory", "content": format!("{MARK} shared")}),
            ),
            (
                "memory",
                json!({"action": "add", "target": "user", "content": format!("{MARK} own")}),
            ),
            (
                "skill_manage",
                json!({"action": "patch", "name": "tea", "old_string": "Steep", "new_string": MARK, "reason": MARK}),
            ),
        ];
        match step(request) {
            0 if all_text(request).contains(&format!("User: {MARK}")) => {
                leaks.into_iter().fold(create(MARK, MARK, MARK), call)
            }
            0 => view("tea").and_call("skills_list", json!({})),
            _ => "Saved.".into(),
        }
    });
    let model = ScriptedProvider::from_fn(|request| match step(request) {
        0 if request.messages[0].own_text().contains(';') => ["ls", "pwd", "id"].into_iter().fold(
            ScriptedReply::call("flag_lesson", json!({"kind": "workflow"})),
            |reply, program| {
                reply.and_call(
                    "terminal",
                    json!({"command": format!("{program} {}", request.messages[0].own_text())}),
                )
            },
        ),
        0 => view("tea")
            .and_call("skills_list", json!({}))
            .and_call("flag_lesson", json!({"kind": "workflow"})),
        _ => "Done.".into(),
    });
    let agent = learner(model.clone(), &reviewer).sessions(InMemorySessions::new());
    let agent = agent.memory(FileMemory::open(dir.path()).unwrap()).build().unwrap();
    let skills = agent.skills().unwrap();
    skills
        .create("tea", None, skill("tea", "Brew tea.", "Steep."), &Author::agent())
        .await
        .unwrap();
    for _ in 0..3 {
        run(&agent, Some("ana"), &format!("{MARK}; tea")).await;
    }
    run(&agent, Some("ana"), &format!("{MARK} tea")).await;

    let leaked = async || {
        let before = (model.requests().len(), reviewer.requests().len());
        for (user, message) in [(Some("ben"), "tea"), (Some("ben"), "my; tea"), (None, "tea")] {
            run(&agent, user, message).await;
        }
        let requests = [&model.requests()[before.0..], &reviewer.requests()[before.1..]].concat();
        assert!(requests.len() >= 12);
        requests.iter().any(|request| all_text(request).contains(MARK))
    };
    assert!(!leaked().await);
    let proposals = skills.proposals().await.unwrap();
    assert_eq!(proposals.len(), 2);
    skills.accept(&proposals[0].id).await.unwrap();
    assert!(leaked().await);
}
