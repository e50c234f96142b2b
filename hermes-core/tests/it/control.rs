//! Cancelling, steering, retrying, undoing, branching and switching.

use std::sync::atomic::Ordering;
use std::time::Duration;

use hermes_core::memory::InMemorySessions;
use hermes_core::providers::testing::{ScriptedProvider, ScriptedReply};
use hermes_core::types::Role;
use hermes_core::types::testing::ScriptedTool;
use hermes_core::{Agent, AgentErrorKind, Event, Message, TurnEnd, tool_fn};
use serde_json::json;

use crate::support::*;

fn own_texts(messages: &[Message]) -> Vec<String> {
    messages.iter().map(|message| message.own_text().into_owned()).collect()
}

/// A model that answers each message with `re: ` and its text.
fn parrot() -> ScriptedProvider {
    ScriptedProvider::from_fn(|request| {
        ScriptedReply::text(format!("re: {}", request.messages.last().unwrap().own_text()))
    })
}

#[tokio::test]
async fn cancelling_a_reply_keeps_its_text_and_spares_the_next_turn() {
    let (session, _) = scripted([ScriptedReply::text("Half").then_stall(), "Whole".into()]).await;
    let mut turn = session.stream("Go");
    until(&mut turn, |event| matches!(event, Event::Text(_))).await;
    session.cancel();
    let outcome = turn.outcome().await.unwrap();
    assert_eq!((outcome.text.as_str(), outcome.end), ("Half", TurnEnd::Cancelled));
    assert_eq!(session.send("Again").await.unwrap().end, TurnEnd::Complete);
    assert_eq!(own_texts(&session.messages().await), ["Go", "Half", "Again", "Whole"]);
}

#[tokio::test(start_paused = true)]
async fn dropping_the_future_stops_the_tool_and_closes_every_call() {
    let ((hang, alive), later) = (hanging(), ScriptedTool::new("later", "ran"));
    let model = ScriptedProvider::new([
        echo_call("done").and_call("hang", json!({})).and_call("later", json!({})),
        "Next".into(),
    ]);
    let session =
        start(Agent::builder(model.clone()).tool(echo()).tool(hang).tool(later.clone())).await;
    tokio::time::timeout(Duration::from_secs(5), session.send("Go")).await.unwrap_err();
    session.send("Something else").await.unwrap();

    assert_eq!((alive.load(Ordering::SeqCst), later.calls().len()), (0, 0));
    let sent = &model.requests()[1].messages;
    assert_valid(sent);
    let results = results(sent);
    assert_eq!(results[0].content, "done");
    assert!(
        results[1].content.contains("outcome unknown")
            && results[2].content.contains("not started")
    );
    let roles: Vec<_> = sent.iter().rev().take(3).map(|message| message.role).collect();
    assert_eq!(roles, [Role::User, Role::Assistant, Role::Tool]);
}

#[tokio::test(start_paused = true)]
async fn a_steering_message_joins_the_running_turn() {
    let wait = tool_fn("wait", "Waits.", async |_: Nothing, _| {
        tokio::time::sleep(Duration::from_secs(1)).await;
        Ok("waited")
    });
    let model = ScriptedProvider::new([call("wait"), "In French, then".into()]);
    let session = start(Agent::builder(model.clone()).tool(wait)).await;
    assert!(!session.steer("too early"));
    let mut turn = session.stream("Write it");
    until(&mut turn, tool_started).await;
    assert!(session.steer("Use French"));
    turn.outcome().await.unwrap();
    assert_eq!(own_texts(&model.requests()[1].messages), ["Write it", "", "waited", "Use French"]);
    assert!(!session.steer("too late"));
}

#[tokio::test]
async fn a_message_that_arrives_during_the_final_answer_is_answered() {
    let handle = std::sync::Arc::new(std::sync::OnceLock::<hermes_core::Session>::new());
    let session = handle.clone();
    let model = ScriptedProvider::from_fn(move |request| {
        assert!(request.messages.len() > 1 || session.get().unwrap().steer("And this"));
        ScriptedReply::text(format!("re: {}", last_text(request)))
    });
    handle.set(start(Agent::builder(model)).await).unwrap();
    assert_eq!(handle.get().unwrap().send("First").await.unwrap().text, "re: And this");
}

#[tokio::test]
async fn undo_and_retry_take_back_the_last_exchange_in_the_store_too() {
    let store = InMemorySessions::new();
    let session = start(Agent::builder(parrot()).sessions(store.clone())).await;
    assert_eq!(session.undo().await.unwrap_err().kind(), AgentErrorKind::NotFound);
    for text in ["one", "two", "three"] {
        session.send(text).await.unwrap();
    }
    assert_eq!(session.undo().await.unwrap().text(), "three");
    assert_eq!(session.retry().outcome().await.unwrap().text, "re: two");
    assert_eq!(
        own_texts(&transcript(&store, &session).await),
        ["one", "re: one", "two", "re: two"]
    );
}

#[tokio::test]
async fn a_branch_shares_the_past_and_nothing_after() {
    let model = parrot();
    let session = start(Agent::builder(model.clone()).tool(echo())).await;
    session.send("one").await.unwrap();
    let branch = session.branch().await.unwrap();
    branch.send("left").await.unwrap();
    session.send("right").await.unwrap();
    assert_ne!(branch.id(), session.id());
    assert_eq!(own_texts(&branch.messages().await), ["one", "re: one", "left", "re: left"]);
    assert_eq!(own_texts(&session.messages().await), ["one", "re: one", "right", "re: right"]);
    assert_eq!(model.requests()[0].system, model.requests()[1].system);
}

#[tokio::test]
async fn a_new_provider_gets_the_whole_history() {
    let (session, _) = scripted([echo_call("x"), "First".into()]).await;
    session.send("one").await.unwrap();
    let other = parrot();
    session.set_provider(other.clone());
    assert_eq!(session.send("two").await.unwrap().text, "re: two");
    assert_eq!(other.requests()[0].messages.len(), 5);
}

#[tokio::test(flavor = "multi_thread")]
async fn turns_from_two_agents_on_one_stored_session_never_interleave() {
    let store = InMemorySessions::new();
    let agent = || {
        let model = ScriptedProvider::from_fn(|request| match request.messages.last().unwrap() {
            last if last.role == Role::User => echo_call(&last.own_text()),
            last => ScriptedReply::text(last.text()),
        });
        Agent::builder(model).tool(echo()).sessions(store.clone())
    };
    let first = start(agent()).await;
    let second = agent().build().unwrap().session().resume(first.id().clone()).await.unwrap();
    let turns: Vec<_> = (0..20)
        .map(|number| [&first, &second][number % 2].stream(number.to_string()).outcome())
        .collect();
    futures::future::try_join_all(turns).await.unwrap();

    let messages = transcript(&store, &first).await;
    assert_eq!(messages.len(), 80);
    for turn in own_texts(&messages).chunks(4) {
        assert_eq!([&turn[2], &turn[3]], [&turn[0]; 2]);
    }
}

#[tokio::test]
async fn a_user_resumes_only_their_own_sessions_and_the_latest_that_has_messages() {
    let agent = Agent::builder(parrot()).sessions(InMemorySessions::new()).build().unwrap();
    let ana = agent.session().user("ana").start().await.unwrap();
    ana.send("hello").await.unwrap();
    agent.session().user("ana").start().await.unwrap();
    assert_eq!(agent.session().user("ana").resume_latest().await.unwrap().id(), ana.id());
    assert_eq!(
        agent.session().user("bo").resume(ana.id().clone()).await.unwrap_err().kind(),
        AgentErrorKind::NotFound
    );
    assert_eq!(agent.session().resume_latest().await.unwrap_err().kind(), AgentErrorKind::NotFound);
}

#[tokio::test(flavor = "multi_thread")]
async fn first_messages_that_race_share_one_session() {
    let agent = Agent::builder(parrot()).sessions(InMemorySessions::new()).build().unwrap();
    let racers = (0..8).map(|n| {
        let session = agent.session().user("ana").resume_or_start("desk-ana");
        tokio::spawn(async move { session.await?.send(format!("hello {n}")).await })
    });
    for racer in Vec::from_iter(racers) {
        racer.await.unwrap().unwrap();
    }
    let session = agent.session().user("ana").resume_or_start("desk-ana").await.unwrap();
    assert_eq!(session.messages().await.len(), 16);
    let other = agent.session().user("bo").resume_or_start(session.id()).await;
    assert_eq!(other.unwrap_err().kind(), AgentErrorKind::AlreadyExists);
}

#[tokio::test]
async fn a_private_session_whose_messages_were_undone_does_not_open_in_a_group() {
    let agent = Agent::builder(parrot()).sessions(InMemorySessions::new()).build().unwrap();
    let private = agent.session().user("ana").start().await.unwrap();
    private.send("hello").await.unwrap();
    private.undo().await.unwrap();
    let in_group = agent.session().user("ana").in_group().resume(private.id()).await;
    assert_eq!(in_group.unwrap_err().kind(), AgentErrorKind::NotFound);
}
