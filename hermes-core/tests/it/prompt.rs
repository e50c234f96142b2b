//! The frozen prompt.

use hermes_core::memory::{Change, InMemorySessions, SessionStore};
use hermes_core::providers::testing::ScriptedProvider;
use hermes_core::types::Scope;
use hermes_core::types::testing::ScriptedTool;
use hermes_core::{Agent, Budget, tool_fn};

use crate::support::*;

#[tokio::test]
async fn each_request_begins_with_the_one_before_it_also_after_a_resume() {
    let store = InMemorySessions::new();
    let model = ScriptedProvider::from_fn(|request| match last_text(request).as_str() {
        "hello" => "Hi".into(),
        _ => echo_call("again"),
    });
    let builder = || {
        Agent::builder(model.clone()).sessions(store.clone()).budget(Budget::calls(6)).tool(echo())
    };
    let session = start(builder().soul("You are Ada.")).await;
    session.send("hello").await.unwrap();
    session.send("loop until the budget ends").await.unwrap();

    let changed =
        builder().soul("You are Bo.").tool(ScriptedTool::new("late", "")).build().unwrap();
    changed.session().resume(session.id().clone()).await.unwrap().send("hello").await.unwrap();

    let requests = model.requests();
    assert_eq!(requests.len(), 8);
    assert!(requests[0].system.starts_with("You are Ada."));
    for pair in requests.windows(2) {
        assert_eq!((&pair[0].system, &pair[0].tools), (&pair[1].system, &pair[1].tools));
        assert!(pair[1].messages.starts_with(&pair[0].messages));
    }
    assert!(
        changed
            .session()
            .start()
            .await
            .unwrap()
            .tools()
            .await
            .iter()
            .any(|tool| tool.name == "late")
    );
}

#[tokio::test]
async fn the_date_is_in_the_agents_time_zone() {
    let clock = || std::time::UNIX_EPOCH + std::time::Duration::from_secs(20 * 3600);
    let session = start(
        Agent::builder(ScriptedProvider::new(["unused"])).clock(clock).time_zone("Asia/Tokyo"),
    )
    .await;
    assert!(session.system_prompt().await.ends_with("Friday, 2 January 1970 (Asia/Tokyo)."));
}

#[tokio::test]
async fn tool_descriptions_shrink_to_fit_a_small_context() {
    let wordy = || {
        tool_fn(
            "wordy",
            format!("Does it. {}", "More words. ".repeat(400)),
            async |words: Words, _| Ok(words.text),
        )
    };
    let tool_at = async |tokens| {
        start(
            Agent::builder(ScriptedProvider::new(["unused"])).tool(wordy()).context_length(tokens),
        )
        .await
        .tools()
        .await
        .remove(0)
    };
    assert!(tool_at(100_000).await.description.len() > 4000);
    assert_eq!(tool_at(4000).await.description, "Does it.");
    assert_eq!(
        tool_at(200).await.parameters["properties"]["text"],
        serde_json::json!({"type": "string"})
    );
}

#[tokio::test]
async fn a_prompt_stored_by_a_newer_version_is_refused() {
    let store = InMemorySessions::new();
    let agent =
        Agent::builder(ScriptedProvider::new(["unused"])).sessions(store.clone()).build().unwrap();
    let id = agent.session().start().await.unwrap().id().clone();
    let mut lease = store.lock(&Scope::owner(), &id).await.unwrap();
    store
        .write(
            &mut lease,
            vec![Change::SetState("prompt".into(), serde_json::json!({"version": 99}))],
        )
        .await
        .unwrap();
    assert!(agent.session().resume(id).await.unwrap_err().to_string().contains("newer version"));
}
