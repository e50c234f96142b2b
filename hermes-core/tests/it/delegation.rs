//! Sub-agents.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use hermes_core::memory::{InMemorySessions, Parent, SessionQuery, SessionStore};
use hermes_core::providers::testing::{ScriptedProvider, ScriptedReply};
use hermes_core::providers::{ChatRequest, ToolChoice};
use hermes_core::types::testing::ScriptedTool;
use hermes_core::types::{Scope, ToolPolicy, Usage};
use hermes_core::{Agent, Budget, Delegation, Event, Limit, TurnEnd, tool_fn};
use serde_json::{Value, json};

use crate::support::*;

fn delegate(arguments: Value) -> ScriptedReply {
    ScriptedReply::call("delegate_task", arguments)
}

fn first_text(request: &ChatRequest) -> String {
    request.messages[0].own_text().into_owned()
}

#[tokio::test]
async fn a_sub_agent_has_a_fresh_context_and_its_parent_sees_its_events_and_usage() {
    let model = ScriptedProvider::new([
        delegate(json!({"goal": "Count the files", "context": "They are in /srv"}))
            .with_usage(Usage::new(1, 1)),
        echo_call("17").with_usage(Usage::new(10, 10)),
        ScriptedReply::text("There are 17").with_usage(Usage::new(100, 100)),
        "Seventeen".into(),
    ]);
    let store = InMemorySessions::new();
    let session = start(
        Agent::builder(model.clone())
            .tool(echo())
            .sessions(store.clone())
            .delegation(Delegation::default()),
    )
    .await;
    let events = events(session.stream("A private question")).await;

    let requests = model.requests();
    assert_eq!(requests[1].messages.len(), 1);
    assert_eq!(first_text(&requests[1]), "Count the files\n\nThey are in /srv");
    assert!(last_text(&requests[3]).contains("There are 17"));
    assert!(
        events
            .iter()
            .any(|event| matches!(event, Event::Subagent { event, .. } if tool_started(event)))
    );
    let Some(Event::Done(outcome)) = events.last() else { panic!("{events:?}") };
    assert_eq!((outcome.model_calls, outcome.usage), (4, Usage::new(111, 111)));

    let mut query = SessionQuery::default();
    query.source = Some("subagent".into());
    let children = store.list(&Scope::owner(), &query).await.unwrap();
    assert_eq!(children[0].parent, Some(Parent::Delegation(session.id().clone())));
}

#[tokio::test]
async fn a_sub_agent_never_has_more_than_its_parent() {
    let model = ScriptedProvider::new([
        delegate(json!({"goal": "Escalate", "tools": ["shell"]})),
        delegate(json!({"goal": "Try anyway", "role": "orchestrator"})),
        call("shell"),
        "No luck".into(),
        delegate(json!({"goal": "Narrow", "tools": ["other"]})),
        "Fine".into(),
        "Done".into(),
    ]);
    let shell = tool_fn("shell", "Runs.", async |_: Nothing, _| Ok("ran"))
        .with_policy(ToolPolicy::default().with_owner_only());
    let agent = Agent::builder(model.clone())
        .tool(shell)
        .tool(echo())
        .tool(ScriptedTool::new("other", ""))
        .tool(ScriptedTool::new("memory", ""));
    let agent = agent.delegation(Delegation::default()).build().unwrap();
    agent.session().user("guest").start().await.unwrap().send("Go").await.unwrap();

    let requests = model.requests();
    assert!(last_text(&requests[1]).contains("cannot give `shell`"));
    assert_eq!(tool_names(&requests[2]), ["echo", "other", "read_tool_result"]);
    assert!(last_text(&requests[3]).contains("Unknown tool"));
    assert_eq!(tool_names(&requests[5]), ["other", "read_tool_result"]);
}

#[tokio::test(start_paused = true)]
async fn tasks_run_in_parallel_and_report_in_order() {
    // Neither task can finish unless the other is running.
    let barrier = Arc::new(tokio::sync::Barrier::new(2));
    let meet = tool_fn("meet", "Waits.", move |_: Nothing, _| {
        let barrier = barrier.clone();
        async move {
            tokio::time::timeout(Duration::from_secs(5), barrier.wait())
                .await
                .map(|_| "met")
                .map_err(hermes_core::ToolError::failed)
        }
    });
    let model = ScriptedProvider::from_fn(|request| {
        match (first_text(request).as_str(), request.messages.len()) {
            ("Go", 1) => delegate(json!({"tasks": [{"goal": "a"}, {"goal": "b"}]})),
            ("Go", _) => ScriptedReply::text(last_text(request)),
            (_, 1) => call("meet"),
            (goal, _) => ScriptedReply::text(format!("{goal} {}", last_text(request))),
        }
    });
    let session = start(Agent::builder(model).tool(meet).delegation(Delegation::default())).await;
    let report: Value = serde_json::from_str(&session.send("Go").await.unwrap().text).unwrap();
    assert_eq!(
        [&report["results"][0]["summary"], &report["results"][1]["summary"]],
        ["a met", "b met"]
    );
}

#[tokio::test]
async fn sub_agents_at_any_depth_share_the_budget_and_leave_the_last_call_to_the_root() {
    for calls in [1, 2, 3, 5, 17, 90] {
        let model = ScriptedProvider::from_fn(|request| match request.tool_choice {
            ToolChoice::None => ScriptedReply::text(format!("Summary of {}", first_text(request))),
            _ if tool_names(request).contains(&"delegate_task") => delegate(
                json!({"role": "orchestrator", "tasks": [{"goal": "a"}, {"goal": "b"}, {"goal": "c"}, {"goal": "d"}]}),
            ),
            _ => echo_call("more"),
        });
        let agent = Agent::builder(model.clone())
            .tool(echo())
            .delegation(Delegation::default().with_max_depth(3));
        let outcome = start(agent.budget(Budget::calls(calls))).await.send("root").await.unwrap();
        assert_eq!(
            (outcome.text.as_str(), outcome.end),
            ("Summary of root", TurnEnd::Budget(Limit::ModelCalls))
        );
        assert_eq!((model.requests().len(), outcome.model_calls), (calls as usize, calls));
    }
}

#[tokio::test(start_paused = true)]
async fn sub_agents_are_cancelled_with_their_parent() {
    let (hang, alive) = hanging();
    let model = ScriptedProvider::new([delegate(json!({"goal": "Wait"})), call("hang")]);
    let agent =
        Agent::builder(model.clone()).tool(hang).delegation(Delegation::default()).build().unwrap();
    let session = agent.session().start().await.unwrap();
    let mut turn = session.stream("Go");
    until(&mut turn, |event| matches!(event, Event::Subagent { event, .. } if tool_started(event)))
        .await;
    drop(turn);
    agent.settle().await;
    assert_eq!((alive.load(Ordering::SeqCst), model.requests().len()), (0, 2));
    let messages = session.messages().await;
    assert_valid(&messages);
    assert!(results(&messages)[0].content.contains("stopped: the turn was cancelled"));
}

#[cfg(feature = "local")]
#[tokio::test]
async fn a_sub_agent_that_runs_out_of_time_reports_it_and_leaves_no_process() {
    use hermes_core::tools::{Approvals, LocalEnv};

    let model = ScriptedProvider::from_fn(|request| {
        let command = json!({"command": "sleep 600 & echo $! > pid; wait"});
        match (first_text(request).as_str(), request.messages.len()) {
            ("Go", 1) => delegate(json!({"goal": "Wait"})),
            ("Go", _) => ScriptedReply::text(last_text(request)),
            (_, 1) => ScriptedReply::call("terminal", command),
            _ => ScriptedReply::text("Unfinished"),
        }
    });
    // On a slow machine, time may run out before the command has started.
    for limit in [2, 10, 50].map(Duration::from_secs) {
        let folder = tempfile::tempdir().unwrap();
        let agent = Agent::builder(model.clone())
            .env(LocalEnv::new(folder.path()))
            .approvals(Approvals::new().with_asking(false))
            .delegation(Delegation::default().with_max_time(limit));
        let session = start(agent).await;
        let turn = tokio::time::timeout(limit + Duration::from_secs(60), session.send("Go"));
        let outcome = turn.await.unwrap().unwrap();
        assert_eq!(outcome.end, TurnEnd::Complete, "the limit is the sub-agent's alone");
        let report: Value = serde_json::from_str(&outcome.text).unwrap();
        assert_eq!(report["results"][0]["status"], "stopped: the turn's budget of time ran out");

        let pid = std::fs::read_to_string(folder.path().join("pid")).unwrap_or_default();
        if pid.is_empty() {
            continue;
        }
        for _ in 0..600 {
            let ps =
                std::process::Command::new("ps").args(["-o", "stat=", "-p", pid.trim()]).output();
            if ps.unwrap().stdout.trim_ascii().first().is_none_or(|state| *state == b'Z') {
                return;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        panic!("the command's child is still running");
    }
    panic!("the command never started");
}
