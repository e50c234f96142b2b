//! Idempotency keys.

use hermes_core::providers::testing::ScriptedReply;
use serde_json::json;

use super::completions::failure;
use super::support::*;

const ONCE: &str = "idempotency-key";

#[tokio::test(start_paused = true)]
async fn repeats_at_any_replica_run_the_agent_once() {
    for (path, body) in [
        (CHAT, say("go", false)),
        (CHAT, say("go", true)),
        ("/v1/responses", json!({"input": "go"})),
        ("/v1/runs", json!({"input": "go"})),
    ] {
        let world = World::new([launch(false), "Done".into()]);
        let send = async || world.owner().with(ONCE, "k").post(path, body.clone()).await;
        let (first, second) = tokio::join!(send(), send());
        let third = send().await;
        world.agent.settle().await;
        assert!(
            first.status < 300 && first.text == second.text && first.text == third.text,
            "{third:?}"
        );
        assert_eq!(first.header("x-hermes-session-id"), third.header("x-hermes-session-id"));
        assert_eq!(
            (third.header("idempotent-replayed"), world.calls(), world.launches()),
            ("true", 2, 1)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_belongs_to_one_user_and_one_request() {
    let world = World::echoing();
    let owner = world.owner().with(ONCE, "k");
    owner.post(CHAT, say("one", false)).await.ok();
    assert_eq!(
        owner.post(CHAT, say("two", false)).await.refused(422)["code"],
        "idempotency_key_reused"
    );
    let hers = world.guest("ana").await.with(ONCE, "k").post(CHAT, say("one", false)).await;
    assert_eq!((hers.status, hers.header("idempotent-replayed"), world.calls()), (200, "", 2));
}

#[tokio::test(start_paused = true)]
async fn a_failure_is_tried_again_only_if_no_tool_has_run() {
    let fail = || ScriptedReply::error(failure());
    let world = World::new([fail(), launch(false), fail(), "never".into()]);
    let owner = world.owner().with(ONCE, "k");
    for should_retry in ["", "false", "false"] {
        let answer = owner.post(CHAT, say("go", false)).await;
        assert_eq!((answer.status, answer.header("x-should-retry")), (502, should_retry));
    }
    assert_eq!((world.calls(), world.launches()), (3, 1));
}

#[tokio::test(start_paused = true)]
async fn with_a_key_a_turn_outlives_its_connection_and_the_retry_gets_the_answer() {
    let world = World::new([launch(true), "Done".into()]);
    world.owner().post("/api/sessions", json!({"id": "s"})).await.ok();
    let (path, body) = ("/api/sessions/s/chat/stream", json!({"message": "go"}));
    let mut first = world.owner().with(ONCE, "k").open("POST", path, body.to_string()).await;
    let run = text(&first.until("approval.request").await["run_id"]);
    drop(first);
    tokio::time::sleep(std::time::Duration::from_secs(60)).await;
    world.owner().post(&format!("/v1/runs/{run}/approval"), json!({"choice": "once"})).await.ok();
    let events = world.owner().with(ONCE, "k").post(path, body).await.events();
    assert_eq!((texts(&events, "/content"), world.launches()), (vec!["Done".into()], 1));
}
