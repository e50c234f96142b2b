//! Runs, with each request sent to another replica.

use hermes_core::providers::testing::ScriptedReply;
use serde_json::json;

use super::support::*;

async fn start(world: &World) -> String {
    let started = world.owner().post("/v1/runs", json!({"input": "go", "session_id": "s"})).await;
    assert_eq!(started.status, 202);
    text(&started.ok()["run_id"])
}

#[tokio::test(start_paused = true)]
async fn a_run_is_followed_and_approved_from_elsewhere() {
    for (choice, launches) in [("once", 1), ("deny", 0)] {
        let world = World::new([launch(true), "All done".into()]);
        let run = start(&world).await;
        let (events, approval) =
            (format!("/v1/runs/{run}/events"), format!("/v1/runs/{run}/approval"));
        let mut stream = world.owner().open("GET", &events, ()).await;
        let asked = stream.until("approval.request").await;
        assert_eq!((&asked["command"], &asked["description"]), (&json!("launch"), &json!("loud")));
        let waiting = world.owner().run_in(&run, "waiting_for_approval").await;
        assert_eq!(waiting["pending"][0]["request_id"], asked["request_id"]);

        world
            .owner()
            .post(&approval, json!({"choice": "once", "request_id": "stale"}))
            .await
            .refused(409);
        let answer = json!({"choice": choice, "request_id": asked["request_id"]});
        assert_eq!(world.owner().post(&approval, answer.clone()).await.ok()["resolved"], 1);
        world.owner().post(&approval, answer).await.refused(409);

        let all = stream.finish().await.events();
        assert_eq!(
            texts(&all, "/event").join(" "),
            "run.started tool.started approval.request approval.responded tool.completed \
             message.delta message.delta run.completed"
        );
        assert_eq!(world.owner().run_in(&run, "completed").await["output"], "All done");
        assert_eq!(world.launches(), launches);
        assert!(world.owner().with("last-event-id", "8").get(&events).await.events().is_empty());
        assert_eq!(world.owner().with("last-event-id", "6").get(&events).await.events(), all[6..]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_question_is_answered_from_elsewhere() {
    let world =
        World::new([ScriptedReply::call("clarify", json!({"question": "Which?"})), "ok".into()]);
    let run = start(&world).await;
    assert_eq!(
        world.owner().run_in(&run, "waiting_for_answer").await["pending"][0]["question"],
        "Which?"
    );
    world
        .owner()
        .post(&format!("/v1/runs/{run}/answer"), json!({"answer": "the red one"}))
        .await
        .ok();
    world.owner().run_in(&run, "completed").await;
    assert!(world.last_seen().pop().unwrap().contains("the red one"));
}

#[tokio::test(start_paused = true)]
async fn a_run_is_stopped_from_elsewhere_and_its_approval_lapses() {
    let world = World::new([launch(true), "never".into()]);
    let run = start(&world).await;
    world.owner().run_in(&run, "waiting_for_approval").await;
    world.owner().send("DELETE", "/api/sessions/s", json!({})).await.refused(409);
    assert_eq!(
        world.owner().post(&format!("/v1/runs/{run}/stop"), json!({})).await.ok()["status"],
        "stopping"
    );
    world.owner().run_in(&run, "cancelled").await;
    world
        .owner()
        .post(&format!("/v1/runs/{run}/approval"), json!({"choice": "once"}))
        .await
        .refused(409);
    assert_eq!((world.calls(), world.launches()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_sessions_turn_is_cancelled_from_elsewhere_and_the_session_goes_on() {
    let world = World::new([ScriptedReply::text("Hm").then_stall(), "Back".into()]);
    let client = world.owner().with("x-hermes-session-id", "s");
    let cancel = async {
        eventually(async || world.calls() == 1).await;
        world.owner().post("/api/sessions/s/cancel", json!({})).await.ok()
    };
    let (answer, cancelled) = tokio::join!(client.post(CHAT, say("go", false)), cancel);
    assert_eq!(answer.refused(409)["code"], "cancelled");
    assert_eq!(cancelled["run_ids"], json!([answer.header("x-hermes-run-id")]));
    assert_eq!(
        client.post(CHAT, say("again", false)).await.ok()["choices"][0]["message"]["content"],
        "Back"
    );
}

#[tokio::test]
async fn turns_sent_at_once_to_a_new_session_never_interleave() {
    let world = World::echoing();
    let send = async |turn: u32| {
        world
            .owner()
            .with("x-hermes-session-id", "s")
            .post(CHAT, say(&turn.to_string(), false))
            .await
            .ok()
    };
    futures::future::join_all((0..8).map(send)).await;
    let said =
        column(&world.owner().get("/api/sessions/s/messages").await.ok()["data"], "/content");
    assert_eq!(said.len(), 16);
    assert!(said.chunks(2).all(|turn| turn[1] == format!("re: {}", turn[0])), "{said:?}");
}
