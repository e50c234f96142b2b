//! Crashes, stops, outages of the store, and replicas.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use hermes_core::{ToolContext, ToolError, tool_fn};
use hermes_gateway::{
    Batch, GatewayErrorKind, GatewayStore, InMemoryGatewayStore, Record, RecordQuery,
};
use hermes_testkit::Fault;
use serde_json::{Map, Value};
use tokio::sync::Semaphore;

use super::*;

/// One replica's connection to a store, which can be cut.
#[derive(Default)]
struct Link {
    store: InMemoryGatewayStore,
    is_cut: AtomicBool,
    refused: AtomicUsize,
}

impl Link {
    fn check(&self) -> Result<(), GatewayError> {
        if !self.is_cut.load(SeqCst) {
            return Ok(());
        }
        self.refused.fetch_add(1, SeqCst);
        Err(GatewayError::new(GatewayErrorKind::Unavailable, "the store is down"))
    }
}

#[hermes_core::async_trait]
impl GatewayStore for Link {
    async fn get(&self, key: &str) -> Result<Option<Record>, GatewayError> {
        self.check()?;
        self.store.get(key).await
    }

    async fn list(&self, query: &RecordQuery) -> Result<Vec<Record>, GatewayError> {
        self.check()?;
        self.store.list(query).await
    }

    async fn commit(&self, batch: Batch) -> Result<u64, GatewayError> {
        self.check()?;
        self.store.commit(batch).await
    }
}

/// An agent whose tool `work` counts its calls, and returns when it gets a permit.
fn worker(world: &World) -> (Agent, Arc<AtomicUsize>, Arc<Semaphore>) {
    let (calls, gate) = (Arc::new(AtomicUsize::new(0)), Arc::new(Semaphore::new(0)));
    let shared = (calls.clone(), gate.clone());
    let work = tool_fn("work", "Works.", move |_: Map<String, Value>, _: ToolContext| {
        let (calls, gate) = shared.clone();
        async move {
            calls.fetch_add(1, SeqCst);
            gate.acquire().await.unwrap().forget();
            Ok::<_, ToolError>("worked")
        }
    });
    (world.agent().tool(work).build().unwrap(), calls, gate)
}

#[tokio::test]
async fn after_a_crash_the_reply_is_delivered_the_turn_reported_and_the_queue_carried_on() {
    let (world, store) = (World::new(), InMemoryGatewayStore::new());
    let (agent, calls, _gate) = worker(&world);
    let start =
        || Running::new(world.gateway().store(store.clone()).build().unwrap(), agent.clone());
    world.telegram.intercept(|method, _| (method == "sendMessage").then_some(Fault::Disconnect));
    for text in ["one", "call work {}", "three"] {
        world.telegram.write(OWNER, text);
    }
    let first = start();
    until(|| calls.load(SeqCst) == 1 && world.telegram.unconfirmed() == 0).await;
    first.crash().await;

    world.telegram.intercept(|_, _| None);
    let second = start();
    world.sees(OWNER, "re: three").await;
    second.stop().await;
    let texts = world.telegram.texts(OWNER);
    assert!(
        texts.len() == 3 && texts[0] == "re: one" && texts[1].contains("interrupted"),
        "{texts:?}"
    );
    assert_eq!(calls.load(SeqCst), 1);
    assert_eq!(world.last_request().messages[0].own_text(), "one");
    let left = RecordQuery::new("").all(&store).await.unwrap();
    assert!(
        left.iter().all(|it| it.expires_in.is_some() || it.key.starts_with("route")),
        "{left:?}"
    );
}

#[tokio::test]
async fn a_stop_lets_a_turn_finish_interrupts_one_that_does_not_and_keeps_the_rest() {
    let (world, store) = (World::new(), InMemoryGatewayStore::new());
    let (agent, calls, gate) = worker(&world);
    let gateway = world.gateway().store(store.clone()).drain_timeout(Duration::from_secs(5));
    let running = Running::new(gateway.build().unwrap(), agent);
    world.chat(GUEST, "stall endless", "endless").await;
    world.telegram.write(OWNER, "call work {}");
    world.telegram.write(OWNER, "later");
    until(|| calls.load(SeqCst) == 1 && world.telegram.unconfirmed() == 0).await;
    let release = async {
        tokio::task::yield_now().await;
        gate.add_permits(1);
    };
    tokio::join!(biased; running.stop(), release);
    world.sees(OWNER, "result: worked").await;
    world.sees(GUEST, "interrupted").await;
    assert_eq!(RecordQuery::new("inbox/").all(&store).await.unwrap().len(), 1);
}

#[tokio::test]
async fn while_the_store_is_down_nothing_is_acknowledged_or_lost() {
    let (world, link) = (World::new(), Arc::new(Link::default()));
    let (agent, calls, gate) = worker(&world);
    let gateway = world.gateway().store(link.clone()).replicated(Duration::from_secs(1));
    let running = Running::new(gateway.build().unwrap(), agent);
    world.telegram.write(OWNER, "call work {}");
    until(|| calls.load(SeqCst) == 1 && world.telegram.unconfirmed() == 0).await;
    link.is_cut.store(true, SeqCst);
    gate.add_permits(1);
    world.telegram.write(OWNER, "meanwhile");
    until(|| link.refused.load(SeqCst) > 60).await;
    assert_eq!(world.telegram.unconfirmed(), 1);

    link.is_cut.store(false, SeqCst);
    world.sees(OWNER, "re: meanwhile").await;
    running.stop().await;
    assert_eq!(world.telegram.texts(OWNER), ["result: worked", "re: meanwhile"]);
}

#[tokio::test]
async fn a_stalled_replica_is_taken_over_and_cannot_write_afterwards() {
    let (world, link) = (World::new(), Arc::new(Link::default()));
    let (agent, calls, gate) = worker(&world);
    let replica = || world.gateway().replicated(Duration::from_secs(3));
    let stalled = Running::new(replica().store(link.clone()).build().unwrap(), agent.clone());
    world.telegram.write(OWNER, "call work {}");
    until(|| calls.load(SeqCst) == 1).await;
    let other = Running::new(replica().store(link.store.clone()).build().unwrap(), agent);
    link.is_cut.store(true, SeqCst);
    world.sees(OWNER, "interrupted").await;

    gate.add_permits(1);
    until(|| world.model.requests().len() == 2).await;
    link.is_cut.store(false, SeqCst);
    stalled.stop().await;
    world.chat(OWNER, "next", "re: next").await;
    other.stop().await;
    assert_eq!((world.telegram.texts(OWNER).len(), calls.load(SeqCst)), (2, 1));
}

#[tokio::test]
async fn a_session_that_a_crash_left_open_is_ended() {
    use hermes_core::memory::SessionQuery;
    use hermes_core::types::Scope;

    let (world, store) = (World::new(), InMemoryGatewayStore::new());
    let agent = world.agent().build().unwrap();
    let first = Running::new(world.gateway().store(store.clone()).build().unwrap(), agent.clone());
    world.chat(GUEST, "hi", "re: hi").await;
    first.crash().await;
    let gateway = world.gateway().store(store).idle_after(Duration::from_micros(1));
    let second = Running::new(gateway.build().unwrap(), agent.clone());
    let (sessions, query, began) =
        (agent.sessions().unwrap(), SessionQuery::default(), Instant::now());
    while sessions.list(&Scope::Shared, &query).await.unwrap()[0].end_reason.is_none() {
        assert!(began.elapsed() < PATIENCE);
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    second.stop().await;
}

#[tokio::test]
async fn a_refusal_reaches_the_sender_and_flush_sends_what_was_kept() {
    let (world, store) = (World::new(), InMemoryGatewayStore::new());
    world.telegram.intercept(|method, call| match call["chat_id"].as_i64() {
        Some(404) => Some(Fault::Error(400, "Bad Request: chat not found".into())),
        _ => (method == "sendMessage").then_some(Fault::Disconnect),
    });
    let gateway = world.gateway().store(store).build().unwrap();
    let running = Running::new(gateway.clone(), world.agent().build().unwrap());
    world.telegram.write(OWNER, "hi");
    until(|| !world.telegram.calls("sendMessage").is_empty()).await;
    let nowhere = gateway.find_chat("telegram:404").await.unwrap();
    assert!(
        gateway.send(&nowhere, "hello").await.unwrap_err().to_string().contains("chat not found")
    );
    running.crash().await;

    assert!(gateway.flush().await.is_err());
    world.telegram.intercept(|_, _| None);
    gateway.flush().await.unwrap();
    assert_eq!(world.telegram.texts(OWNER), ["re: hi"]);
}

#[tokio::test]
async fn a_gateway_that_only_sends_stamps_a_fresh_store_and_refuses_a_newer_one() {
    let (world, store) = (World::new(), Arc::new(InMemoryGatewayStore::new()));
    let gateway = world.gateway().store(store.clone()).build().unwrap();
    let chat = gateway.find_chat("telegram").await.unwrap();
    gateway.flush().await.unwrap();
    assert_eq!(store.get("router/format").await.unwrap().unwrap().value, 1);

    store.commit(Batch::new().put("router/format", 2.into())).await.unwrap();
    for refused in [gateway.send(&chat, "hello").await, gateway.flush().await] {
        assert_eq!(refused.unwrap_err().kind(), GatewayErrorKind::Corrupt);
    }
    assert!(world.telegram.calls("sendMessage").is_empty());
}

#[tokio::test]
async fn sessions_are_reset_only_in_the_chats_that_the_policy_names() {
    let world = World::new();
    let running = run(world.gateway().reset_when(|chat, _| chat.chat_id == "2"), world.agent());
    for (user, remembers) in [(OWNER, true), (GUEST, false)] {
        world.chat(user, "one", "re: one").await;
        world.chat(user, "two", "re: two").await;
        let messages = world.last_request().messages;
        assert_eq!(messages.iter().any(|message| message.own_text() == "one"), remembers);
    }
    running.stop().await;
}
