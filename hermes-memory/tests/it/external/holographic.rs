//! Holographic, which needs no fake.

use std::process::Command;

use hermes_memory::testing::check_memory_provider;
use hermes_memory::{EndedSession, Holographic, MemoryErrorKind, MemoryProvider, Prefetch};
use hermes_types::{ToolContext, UserId};
use serde_json::{Value, json};

use super::{AT_ONCE, python, variable};

async fn call(store: &Holographic, tool: usize, arguments: Value) -> Value {
    let output = store.tools()[tool].call(arguments, &ToolContext::new(UserId::owner(), "s")).await;
    serde_json::from_str(&output.unwrap().content).unwrap()
}

async fn add(store: &Holographic, fact: &str) -> Value {
    call(store, 0, json!({"action": "add", "content": fact})).await["fact_id"].take()
}

async fn recall(store: &Holographic, query: &str) -> Vec<String> {
    store.prefetch(&Prefetch::new(UserId::owner(), "s", query)).await.unwrap()
}

#[tokio::test]
async fn holographic_conforms() {
    let dir = tempfile::tempdir().unwrap();
    check_memory_provider(
        &Holographic::new(dir.path().join("f.db")).with_auto_extract(true),
        AT_ONCE,
    )
    .await;
}

#[tokio::test]
async fn facts_are_ranked_rated_changed_and_removed() {
    let dir = tempfile::tempdir().unwrap();
    let store = Holographic::new(dir.path().join("f.db"));
    let ended = EndedSession::new(UserId::owner(), "s", vec!["I prefer tea".into()]);
    store.end_session(&ended).await.unwrap();
    assert!(recall(&store, "tea").await.is_empty() && !dir.path().join("f.db").exists());

    let friday = add(&store, "Deploys of the shop are on Friday").await;
    let blog = add(&store, "The blog deploys itself").await;
    add(&store, "服务器在东京机房").await;
    assert_eq!(add(&store, "The blog deploys itself").await, blog);
    assert!(recall(&store, "when is the shop deployed?").await[0].contains("Friday"));
    assert_eq!(recall(&store, "服务器在哪里？").await, ["服务器在东京机房"]);

    for _ in 0..3 {
        call(&store, 1, json!({"action": "unhelpful", "fact_id": friday})).await;
    }
    call(&store, 0, json!({"action": "update", "fact_id": blog, "content": "Ana Lima deploys"}))
        .await;
    assert_eq!(recall(&store, "shop deploys").await, ["Ana Lima deploys"]);
    call(&store, 0, json!({"action": "remove", "fact_id": blog})).await;
    assert!(recall(&store, "Lima").await.is_empty());
}

#[tokio::test]
async fn a_damaged_file_is_reported_and_left_alone() {
    let dir = tempfile::tempdir().unwrap();
    let (path, junk) = (dir.path().join("f.db"), "not a database ".repeat(20));
    std::fs::write(&path, &junk).unwrap();
    let ended = EndedSession::new(UserId::owner(), "s", vec!["I prefer tea".into()]);
    let error =
        Holographic::new(&path).with_auto_extract(true).end_session(&ended).await.unwrap_err();
    assert_eq!(error.kind(), MemoryErrorKind::Corrupt);
    assert_eq!(std::fs::read_to_string(path).unwrap(), junk);
}

#[tokio::test]
#[ignore = "needs the Python Hermes Agent"]
async fn the_original_shares_the_file_and_computes_the_same_vectors() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("memory_store.db");
    let store = Holographic::new(&path);
    add(&store, "Mei Tanaka runs \"Blue Fin\" in 京都, (daily).").await;
    let mut original = Command::new("unshare");
    original.args(["-n", &variable("HERMES_ORIGINAL_PYTHON")]);
    python(original, "holographic.py", &[path.to_str().unwrap(), &variable("HERMES_TEST_NUMPY")])
        .await;
    assert_eq!(recall(&store, "Who plays oboe?").await, ["Jon Berg plays the oboe"]);
    add(&store, "Jon Berg lives in Oslo").await;
}
