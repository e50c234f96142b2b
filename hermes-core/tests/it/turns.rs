//! An ordinary turn, and replies that go wrong.

use hermes_core::providers::testing::{ScriptedProvider, ScriptedReply};
use hermes_core::providers::{ChatEvent, ProviderError, ProviderErrorKind, StopReason};
use hermes_core::types::{ToolCall, Usage};
use hermes_core::{Agent, AgentErrorKind, Budget, Event, Message, Session, Turn, TurnEnd, tool_fn};

use crate::support::*;

#[test]
fn the_public_types_cross_threads() {
    fn shared<T: Send + Sync>() {}
    shared::<(
        Agent,
        Session,
        Turn,
        Event,
        hermes_core::AgentError,
        hermes_core::AgentBuilder,
        hermes_core::SessionBuilder,
    )>();
    shared::<(
        hermes_core::ToolContext,
        hermes_core::ToolError,
        ProviderError,
        hermes_core::Reloading,
    )>();
    #[cfg(feature = "http")]
    shared::<hermes_core::providers::HttpProvider>();

    fn sent<T: Send>() {}
    sent::<hermes_core::providers::ChatStream>();
}

#[test]
fn the_usage_or_the_call_is_the_whole_data_of_its_event() {
    use serde_json::json;

    let (usage, call) = (Usage::new(10, 2), ToolCall::new("c1", "echo", "{}"));
    let expected =
        [json!({"type": "replied", "data": usage}), json!({"type": "tool_started", "data": call})];
    let events = [Event::replied(usage), Event::tool_started(call)];
    assert_eq!(events.map(|event| json!(event)), expected);
}

#[tokio::test]
async fn a_turn_streams_text_and_tool_calls_and_sums_its_usage() {
    let first = echo_call("ping").with_usage(Usage::new(10, 2));
    let (session, _) =
        scripted([first, ScriptedReply::text("It said ping.").with_usage(Usage::new(20, 3))]).await;
    let events = events(session.stream("Echo ping")).await;
    let kinds: Vec<_> =
        events.iter().map(|event| serde_json::to_value(event).unwrap()["type"].clone()).collect();
    assert_eq!(
        kinds,
        ["replied", "tool_started", "tool_finished", "text", "text", "text", "replied", "done"]
    );
    let Some(Event::Done(outcome)) = events.last() else { panic!("{events:?}") };
    assert_eq!(
        (outcome.text.as_str(), outcome.end, outcome.model_calls),
        ("It said ping.", TurnEnd::Complete, 2)
    );
    assert_eq!((outcome.usage, session.usage()), (Usage::new(30, 5), Usage::new(30, 5)));
}

#[tokio::test]
async fn an_empty_reply_is_retried_and_an_earlier_remark_is_never_the_answer() {
    let remark =
        || ScriptedReply::text("Now step 3").and_call("echo", serde_json::json!({"text": "x"}));
    let (session, _) = scripted([remark(), "".into(), " ".into(), "Done".into()]).await;
    assert_eq!(session.send("Go").await.unwrap().text, "Done");

    let (session, model) =
        scripted([remark(), "".into(), "".into(), "".into(), "never".into()]).await;
    assert_eq!(session.send("Go").await.unwrap_err().kind(), AgentErrorKind::BadReply);
    assert_eq!(model.requests().len(), 4);
    assert_valid(&session.messages().await);
}

#[tokio::test]
async fn an_answer_that_hits_the_output_limit_is_continued_a_few_times() {
    let cut = |text| ScriptedReply::text(text).then_stop(StopReason::Length);
    let (session, _) = scripted([cut("one "), cut("two "), "three".into()]).await;
    assert_eq!(session.send("Count").await.unwrap().text, "one two three");

    let session = start(Agent::builder(ScriptedProvider::from_fn(move |_| cut("la ")))).await;
    let outcome = session.send("Sing").await.unwrap();
    assert_eq!((outcome.text.as_str(), outcome.end), ("la la la la ", TurnEnd::Length));
}

#[tokio::test]
async fn a_refused_reply_runs_no_call() {
    let (session, _) = scripted([echo_call("x").then_stop(StopReason::Refused)]).await;
    assert_eq!(session.send("Go").await.unwrap().end, TurnEnd::Refused);
    assert!(results(&session.messages().await).is_empty());
}

#[tokio::test]
async fn a_reply_that_breaks_off_is_a_typed_error_and_its_text_is_kept_as_interrupted() {
    let broken = ScriptedReply::text("The answer is")
        .then_error(ProviderError::new(ProviderErrorKind::Transport, "reset"));
    let (session, _) = scripted([broken, "Again".into()]).await;
    let error = session.send("Ask").await.unwrap_err();
    assert_eq!(error.provider_error().unwrap().kind(), ProviderErrorKind::Transport);
    let kept = &session.messages().await[1];
    assert_eq!(kept.own_text(), "The answer is");
    assert!(kept.text().contains("interrupted"));
    assert_eq!(session.send("And?").await.unwrap().text, "Again");
}

#[tokio::test]
async fn a_restarted_reply_counts_once() {
    let events =
        [ChatEvent::Text("wrong".into()), ChatEvent::Restart, ChatEvent::Text("right".into())];
    let (session, _) = scripted([ScriptedReply::events(events)]).await;
    assert_eq!(session.send("Ask").await.unwrap().text, "right");
}

#[tokio::test]
async fn a_provider_that_panics_fails_one_turn_only() {
    let model = ScriptedProvider::from_fn(|request| {
        if last_text(request) == "boom" { panic!("bug") } else { "fine".into() }
    });
    let session = start(Agent::builder(model)).await;
    let error = session.send("boom").await.unwrap_err();
    assert_eq!((error.kind(), error.to_string().contains("bug")), (AgentErrorKind::Internal, true));
    assert_eq!(session.send("next").await.unwrap().text, "fine");
}

#[tokio::test]
async fn bad_messages_are_refused_before_any_request() {
    let (session, model) = scripted([]).await;
    for message in
        [Message::user(" \n"), Message::assistant("hi"), Message::user("x".repeat(9 << 20))]
    {
        assert_eq!(session.send(message).await.unwrap_err().kind(), AgentErrorKind::Invalid);
    }
    assert!(model.requests().is_empty() && session.messages().await.is_empty());
}

#[test]
fn bad_settings_are_refused_with_the_reason() {
    let builder = || Agent::builder(ScriptedProvider::new(["unused"]));
    for (builder, reason) in [
        (builder().tool(echo()).tool(echo()), "added twice"),
        (
            builder().tool(tool_fn("two words", "Bad.", async |_: Nothing, _| Ok(""))),
            "needs a name",
        ),
        (builder().tool(tool_fn("plain", "Bad.", async |text: String, _| Ok(text))), "JSON object"),
        (builder().budget(Budget::calls(0)), "above zero"),
        (builder().time_zone("Mars/Olympus"), "time zone"),
        (builder().temperature(f64::NAN), "temperature"),
    ] {
        let error = builder.build().unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}
