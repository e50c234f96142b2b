//! The official SDKs vouch for the fakes and for our requests: `sdks.py` makes the same calls on a
//! second fake and parses its answers, and each request of ours must be one of the SDK's.

use std::process::Command;
use std::time::{Duration, UNIX_EPOCH};

use hermes_memory::{
    FinishedTurn, Hindsight, Honcho, Mem0, MemoryProvider, Prefetch, ServiceAccess, Supermemory,
};
use hermes_types::ToolContext;
use serde_json::{Value, json};

use super::fakes::{self, Fake, serve};
use super::server::{KEY, Request};
use super::{python, variable};

/// Whether `theirs` is `ours`, apart from defaults that an SDK spells out.
fn is_within(ours: &Value, theirs: &Value) -> bool {
    match (ours, theirs) {
        (Value::Object(ours), _) => ours.iter().all(|(key, value)| is_within(value, &theirs[key])),
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| is_within(a, b))
        }
        (Value::String(ours), Value::String(theirs)) => *ours == theirs.replace("+00:00", "Z"),
        _ => ours == theirs,
    }
}

fn summary(request: &Request) -> Value {
    let Request { method, path, query, body, .. } = request;
    json!({"method": method, "path": path, "query": query, "key": request.header("authorization"), "body": body})
}

async fn compare<P: MemoryProvider>(fake: Fake, new: impl Fn(&ServiceAccess) -> P) {
    let (ours, theirs) = (serve(fake).await, serve(fake).await);
    let provider = new(&ours.access());
    let mut turn = FinishedTurn::new("ana", "s1", "I prefer tea", "Noted");
    turn.id = "00000000-0000-4000-a000-000000000001".into();
    turn.at = UNIX_EPOCH + Duration::from_secs(1_700_000_000);
    provider.sync(&turn).await.unwrap();
    assert!(
        provider.prefetch(&Prefetch::new("ana", "s1", "tea")).await.unwrap()[0].contains("tea")
    );
    for tool in provider.tools() {
        let arguments =
            json!({"query": "tea", "limit": 5, "content": "Has tea", "conclusion": "Has tea"});
        tool.call(arguments, &ToolContext::new("ana", "s1")).await.unwrap();
    }
    provider.forget(&"ana".into()).await.unwrap();

    python(
        Command::new(variable("HERMES_TEST_MEMORY_SDKS")),
        "sdks.py",
        &[provider.name(), &theirs.url, KEY],
    )
    .await;
    let theirs: Vec<_> = theirs.requests().iter().map(summary).collect();
    for request in ours.requests().iter().map(summary) {
        let sent = theirs.iter().any(|other| is_within(&request, other));
        assert!(sent, "the SDK never sent\n{request}\nbut:\n{}", Value::from(theirs));
    }
}

#[tokio::test]
#[ignore = "needs the official Python SDK"]
async fn honcho_agrees_with_its_sdk() {
    compare(fakes::honcho, |access| Honcho::new(access).unwrap()).await;
}

#[tokio::test]
#[ignore = "needs the official Python SDK"]
async fn mem0_agrees_with_its_sdk() {
    compare(fakes::mem0, |access| Mem0::new(access).unwrap()).await;
}

#[tokio::test]
#[ignore = "needs the official Python SDK"]
async fn supermemory_agrees_with_its_sdk() {
    compare(fakes::supermemory, |access| Supermemory::new(access).unwrap()).await;
}

#[tokio::test]
#[ignore = "needs the official Python SDK"]
async fn hindsight_agrees_with_its_sdk() {
    compare(fakes::hindsight, |access| Hindsight::new(access).unwrap()).await;
}
