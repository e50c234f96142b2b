//! Chat completions.

use std::io::{Read, Write};

use hermes_core::Budget;
use hermes_core::providers::testing::{ScriptedProvider, ScriptedReply};
use hermes_core::providers::{ChatEvent, ProviderError, ProviderErrorKind, StopReason};
use hermes_core::tools::{Approvals, LocalEnv};
use hermes_core::types::{CancelToken, Part, Usage};
use serde_json::json;

use super::support::*;

pub(super) fn failure() -> ProviderError {
    ProviderError::new(ProviderErrorKind::Transport, "the line went dead")
}

#[tokio::test(start_paused = true)]
async fn after_a_tool_the_streamed_answer_is_the_whole_answer_and_nothing_else() {
    let turn = || {
        let first = ScriptedReply::text("Let me see.").and_call("launch", json!({}));
        [
            first.with_usage(Usage::new(10, 1)),
            ScriptedReply::text("It has launched.").with_usage(Usage::new(20, 2)),
        ]
    };
    let world = World::new(turn().into_iter().chain(turn()));
    let whole = world.owner().post(CHAT, say("go", false)).await.ok();
    assert_eq!(
        whole["choices"][0]["message"],
        json!({"role": "assistant", "content": "It has launched."})
    );
    assert_eq!(
        whole["usage"],
        json!({"prompt_tokens": 30, "completion_tokens": 3, "total_tokens": 33})
    );

    let mut request = say("go", true);
    request["stream_options"] = json!({"include_usage": true});
    let streamed = world.owner().post(CHAT, request).await;
    assert_eq!(streamed.streamed(), ("It has launched.".into(), vec!["stop".into()]));
    assert_eq!(streamed.text.matches("event: hermes.tool.progress\n").count(), 2);
    assert_eq!(texts(&streamed.events(), "/status"), ["running", "completed"]);
    let last = streamed.events().pop().unwrap();
    assert_eq!((&last["choices"], &last["usage"]), (&json!([]), &whole["usage"]));
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_starts_over_is_not_sent_twice() {
    let say_it = |text: &str| ChatEvent::Text(text.into());
    let world =
        World::new([ScriptedReply::events([say_it("Fo"), ChatEvent::Restart, say_it("Five")])]);
    assert_eq!(world.owner().post(CHAT, say("go", true)).await.streamed().0, "Five");
}

#[tokio::test]
async fn a_turn_that_fails_or_is_cut_short_never_ends_with_stop() {
    let cut = || ScriptedReply::text("more ").then_stop(StopReason::Length);
    let refusal = || ScriptedReply::text("No.").then_stop(StopReason::Refused);
    let cases: [(fn() -> ScriptedReply, _); 3] =
        [(cut, "length"), (|| launch(false), "length"), (refusal, "content_filter")];
    for (reply, reason) in cases {
        let model = ScriptedProvider::from_fn(move |_| reply());
        let owner = World::with(model, |agent| agent.budget(Budget::calls(6))).owner();
        let whole = owner.post(CHAT, say("go", false)).await.ok()["choices"][0].take();
        assert_eq!(whole["finish_reason"], reason);
        let (streamed, reasons) = owner.post(CHAT, say("go", true)).await.streamed();
        assert_eq!((streamed, reasons), (text(&whole["message"]["content"]), vec![reason.into()]));
        let response = owner.post("/v1/responses", json!({"input": "go"})).await;
        assert_eq!(response.ok()["status"], "incomplete");
        assert_eq!(
            owner.run_in(response.header("x-hermes-run-id"), "failed").await["code"],
            "incomplete"
        );
    }

    let model = ScriptedProvider::from_fn(|_| ScriptedReply::text("Half an").then_error(failure()));
    let owner = World::with(model, |agent| agent).owner();
    assert_eq!(
        owner.post(CHAT, say("go", false)).await.refused(502)["message"],
        "the line went dead"
    );
    let streamed = owner.post(CHAT, say("go", true)).await;
    assert_eq!(streamed.streamed(), ("Half an".into(), vec!["error".into()]));
    assert_eq!(streamed.events().pop().unwrap()["error"]["code"], "model_error");
    let events = owner.post("/v1/responses", json!({"input": "go", "stream": true})).await.events();
    assert_eq!(texts(&events, "/type").pop().unwrap(), "response.failed");
}

#[tokio::test]
async fn two_clients_that_say_the_same_share_no_history() {
    let world = World::echoing();
    let request = json!({"messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "hi"}]});
    let first = world.owner().post(CHAT, request.clone()).await;
    let second = world.owner().post(CHAT, request).await;
    assert_ne!(first.header("x-hermes-session-id"), second.header("x-hermes-session-id"));
    assert_eq!(world.last_seen(), ["hi"]);
    assert!(world.model.requests()[1].system.contains("Be brief."));
}

#[tokio::test]
async fn clients_with_one_key_have_their_own_shells_in_one_workspace() {
    let model = ScriptedProvider::from_fn(|request| {
        let command = r#"echo "[$SEEN]" *; export SEEN=yes; touch left"#;
        match request.messages.last().unwrap().tool_result() {
            Some(result) => ScriptedReply::text(result.content.clone()),
            None => ScriptedReply::call("terminal", json!({"command": command})),
        }
    });
    let folder = tempfile::tempdir().unwrap();
    let world = World::with(model, |agent| {
        agent.env(LocalEnv::new(folder.path())).approvals(Approvals::new().with_asking(false))
    });
    let output = |answer: &Answer| {
        let result = text(&answer.ok()["choices"][0]["message"]["content"]);
        text(&serde_json::from_str::<serde_json::Value>(&result).unwrap()["output"])
    };
    let owner = world.owner();
    let first = owner.post(CHAT, say("hi", false)).await;
    assert_eq!(output(&first), "[] *");
    assert_eq!(output(&owner.post(CHAT, say("hi", false)).await), "[] left");
    let first_again = owner.with("x-hermes-session-id", first.header("x-hermes-session-id"));
    assert_eq!(output(&first_again.post(CHAT, say("hi", false)).await), "[yes] left");
}

#[tokio::test]
async fn history_comes_from_the_request_or_else_from_the_named_session() {
    let world = World::echoing();
    let messages = [("user", "one"), ("assistant", "made up"), ("user", "two")];
    let request = json!({"messages": messages.map(|(role, content)| json!({"role": role, "content": content}))});
    let session =
        world.owner().post(CHAT, request.clone()).await.header("x-hermes-session-id").to_owned();
    assert_eq!(world.last_seen(), ["one", "made up", "two"]);
    let transcript = world.owner().get(&format!("/api/sessions/{session}/messages")).await.ok();
    assert_eq!(column(&transcript["data"], "/content"), ["two", "re: two"]);

    let named = world.owner().with("x-hermes-session-id", "chosen");
    assert_eq!(named.post(CHAT, say("first", false)).await.header("x-hermes-session-id"), "chosen");
    named.post(CHAT, request).await.ok();
    assert_eq!(world.last_seen(), ["first", "re: first", "two"]);

    let later = json!({"messages": [{"role": "developer", "content": "Rhyme."}, {"role": "user", "content": "go"}]});
    named.post(CHAT, later).await.ok();
    let requests = world.model.requests();
    assert_eq!(requests[3].system, requests[1].system);
    assert!(requests[3].messages.last().unwrap().text().contains("Rhyme."));
}

#[tokio::test]
async fn pictures_and_a_wanted_format_reach_the_model() {
    let world = World::echoing();
    let content = json!([
        {"type": "text", "text": "What is it?"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0KGgo=", "detail": "low"}},
    ]);
    let format = json!({"type": "json_schema", "json_schema": {"name": "a", "schema": {"required": ["animal"]}}});
    let request = json!({"messages": [{"role": "user", "content": content}], "response_format": format, "temperature": 1});
    world.owner().post(CHAT, request).await.ok();
    let sent = world.model.requests()[0].messages[0].clone();
    assert!(matches!(&sent.parts[1], Part::Image(image) if image.media_type == "image/png"));
    assert!(sent.text().contains(r#"{"required":["animal"]}"#));
}

#[tokio::test]
async fn with_nobody_to_ask_a_risky_call_is_refused() {
    let world = World::new([launch(true), "I may not.".into()]);
    assert_eq!(world.owner().post(CHAT, say("go", true)).await.streamed().0, "I may not.");
    assert_eq!(world.launches(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn closing_the_connection_cancels_the_turn() {
    for stream in [false, true] {
        let world = World::new([ScriptedReply::text("Thinking").then_stall(), launch(false)]);
        let (owner, stop) = (world.owner(), CancelToken::new());
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let mut socket = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let stopped = stop.clone();
        let server = tokio::spawn(
            owner.api.clone().serve(listener, async move { stopped.cancelled().await }),
        );

        let body = say("go", stream).to_string();
        let head = format!(
            "Host: localhost\r\nAuthorization: Bearer {KEY}\r\nContent-Length: {}",
            body.len()
        );
        write!(socket, "POST {CHAT} HTTP/1.1\r\n{head}\r\n\r\n{body}").unwrap();
        eventually(async || world.calls() == 1).await;
        let run = text(&owner.get("/v1/runs").await.ok()["data"][0]["run_id"]);
        let mut received = Vec::new();
        while stream && !String::from_utf8_lossy(&received).contains("Thinking") {
            assert_eq!((&socket).take(1).read_to_end(&mut received).unwrap(), 1);
        }
        drop(socket);

        owner.run_in(&run, "cancelled").await;
        world.agent.settle().await;
        assert_eq!((world.calls(), world.launches()), (1, 0));
        stop.cancel();
        server.await.unwrap().unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_turn_beyond_the_limit_is_refused_until_there_is_room() {
    let world = World::new([ScriptedReply::text("Hm").then_stall(), "Done".into()]);
    let owner = Client::of(world.builder().max_concurrent_runs(1));
    let mut first = owner.open("POST", CHAT, say("one", true).to_string()).await;
    first.until("Hm").await;
    let refused = owner.post(CHAT, say("two", false)).await;
    assert_eq!(
        (&refused.refused(429)["type"], refused.header("retry-after")),
        (&json!("rate_limit_error"), "1")
    );
    assert!(owner.get("/metrics").await.text.contains("\nhermes_active_runs 1\n"));
    drop(first);
    eventually(async || owner.post(CHAT, say("two", false)).await.status == 200).await;

    let metrics = owner.get("/metrics").await.text;
    for line in [
        r#"hermes_runs_total{status="cancelled"} 1"#,
        r#"hermes_runs_total{status="completed"} 1"#,
        r#"hermes_http_requests_total{method="POST",route="/v1/chat/completions",status="200"} 2"#,
    ] {
        assert!(metrics.lines().any(|found| found == line), "{line} is not in {metrics}");
    }
}

#[tokio::test(start_paused = true)]
async fn shutting_down_ends_a_stuck_turn_with_an_error_to_retry() {
    let world = World::new([ScriptedReply::text("Hm").then_stall()]);
    let owner = world.owner();
    let mut turn = owner.open("POST", CHAT, say("one", true).to_string()).await;
    turn.until("Hm").await;
    owner.api.shut_down().await;
    assert_eq!(turn.finish().await.events().pop().unwrap()["error"]["code"], "shutting_down");
    owner.post(CHAT, say("two", false)).await.refused(503);
}
