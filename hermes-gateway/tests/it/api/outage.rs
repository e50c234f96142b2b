//! A store that is down, and a replica that is cut off for good.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use hermes_core::async_trait;
use hermes_core::providers::testing::ScriptedReply;
use hermes_gateway::api::Api;
use hermes_gateway::{
    Batch, GatewayError, GatewayErrorKind, GatewayStore, InMemoryGatewayStore, Record, RecordQuery,
};
use serde_json::json;

use super::support::*;

/// One replica's way to the store.
struct Link {
    store: Arc<InMemoryGatewayStore>,
    down: Arc<AtomicBool>,
}

impl Link {
    fn store(&self) -> Result<&InMemoryGatewayStore, GatewayError> {
        match self.down.load(Ordering::SeqCst) {
            true => Err(GatewayError::new(GatewayErrorKind::Unavailable, "db.internal is down")),
            false => Ok(&self.store),
        }
    }
}

#[async_trait]
impl GatewayStore for Link {
    async fn get(&self, key: &str) -> Result<Option<Record>, GatewayError> {
        self.store()?.get(key).await
    }

    async fn list(&self, query: &RecordQuery) -> Result<Vec<Record>, GatewayError> {
        self.store()?.list(query).await
    }

    async fn commit(&self, batch: Batch) -> Result<u64, GatewayError> {
        self.store()?.commit(batch).await
    }
}

/// The owner at a replica, and the switch that cuts that replica off.
fn replica(world: &World) -> (Client, impl Fn(bool) + use<>) {
    let down = Arc::new(AtomicBool::new(false));
    let link = Link { store: world.store.clone(), down: down.clone() };
    (Client::of(Api::builder(world.agent.clone(), link).key(KEY)), move |cut| {
        down.store(cut, Ordering::SeqCst)
    })
}

#[tokio::test(start_paused = true)]
async fn while_the_store_is_down_requests_get_503_and_afterwards_they_work() {
    let world = World::echoing();
    let (owner, cut) = replica(&world);
    let ana = Client { headers: world.guest("ana").await.headers, ..owner.clone() };
    cut(true);
    for client in [&owner, &owner.with("idempotency-key", "k"), &ana] {
        let answer = client.post(CHAT, say("hi", false)).await;
        assert_eq!(answer.refused(503)["code"], "storage_unavailable");
        assert!(answer.header("retry-after") == "1" && !answer.text.contains("db.internal"));
    }
    owner.get("/health").await.ok();
    owner.get("/health/detailed").await.refused(503);
    assert_eq!(world.calls(), 0);
    cut(false);
    ana.post(CHAT, say("hi", false)).await.ok();
    owner.get("/health/detailed").await.ok();
}

#[tokio::test(start_paused = true)]
async fn a_run_that_ends_during_an_outage_loses_no_event() {
    let world = World::new([launch(false), "All done".into()]);
    let (owner, cut) = replica(&world);
    let run = text(&owner.post("/v1/runs", json!({"input": "go"})).await.ok()["run_id"]);
    cut(true);
    let stream = world.owner().open("GET", &format!("/v1/runs/{run}/events"), ()).await;
    tokio::time::sleep(std::time::Duration::from_secs(10)).await;
    cut(false);
    let events = stream.finish().await.events();
    assert!(events.iter().zip(1..).all(|(event, seq)| event["seq"] == seq));
    assert_eq!((events.len(), &events[5]["output"]), (6, &json!("All done")));
}

#[tokio::test(start_paused = true)]
async fn the_run_of_a_dead_replica_is_interrupted_and_its_tools_are_not_run_again() {
    let world = World::new([launch(false), ScriptedReply::text("Hm").then_stall()]);
    let (doomed, cut) = replica(&world);
    let mut stream =
        doomed.with("idempotency-key", "k").open("POST", CHAT, say("go", true).to_string()).await;
    stream.until("Hm").await;
    cut(true);
    let retry = world.owner().with("idempotency-key", "k").post(CHAT, say("go", true)).await;
    assert_eq!(retry.refused(409)["code"], "answer_lost");
    let run = stream.headers["x-hermes-run-id"].to_str().unwrap();
    assert_eq!(world.owner().run_in(run, "failed").await["code"], "interrupted");
    assert_eq!((world.calls(), world.launches()), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_comes_back_after_being_replaced_does_no_more() {
    for retried in [true, false] {
        let world = World::new([ScriptedReply::text("Hm").then_stall(), "Second".into()]);
        let (stalled, cut) = replica(&world);
        let send = async |client: Client| {
            client
                .with("idempotency-key", "k")
                .open("POST", CHAT, say("go", true).to_string())
                .await
        };
        let mut first = send(stalled).await;
        first.until("Hm").await;
        let run = first.headers["x-hermes-run-id"].to_str().unwrap().to_owned();
        cut(true);
        if retried {
            send(world.owner()).await.finish().await;
        } else {
            world.owner().run_in(&run, "failed").await;
        }
        cut(false);
        assert_eq!(first.finish().await.streamed().1, ["error"]);
        assert_eq!(send(world.owner()).await.finish().await.streamed().0, "Second");
        assert_eq!(world.calls(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn with_a_key_no_tool_runs_that_the_store_does_not_know_of() {
    let world = World::new([launch(false), ScriptedReply::text("Hm").then_stall()]);
    let (owner, cut) = replica(&world);
    world.owner().post("/api/sessions", json!({"id": "s"})).await.ok();
    let sessions = world.agent.sessions().unwrap();
    let held = sessions.lock(&hermes_core::types::Scope::owner(), &"s".into()).await.unwrap();
    let client = owner.with("idempotency-key", "k").with("x-hermes-session-id", "s");
    let stream = client.open("POST", CHAT, say("go", true).to_string()).await;
    cut(true);
    drop(held);
    assert_eq!(
        stream.finish().await.events().pop().unwrap()["error"]["code"],
        "storage_unavailable"
    );
    assert_eq!(world.launches(), 0);
}
