//! Recording a provider and replaying it.

use hermes_providers::testing::{Record, Replay, ScriptedProvider, ScriptedReply, check_provider};
use hermes_providers::{ChatRequest, ProviderError, ProviderErrorKind, ProviderExt};
use serde_json::json;

#[tokio::test]
async fn replies_and_errors_come_back_for_their_requests_in_any_order() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("tape.jsonl");
    let overflow =
        ProviderError::new(ProviderErrorKind::ContextTooLong, "long").with_context_length(9);
    let script = ScriptedProvider::new([
        ScriptedReply::text("Hi there").and_call("f", json!({})),
        ScriptedReply::error(overflow),
    ]);
    let record = Record::create(script.clone(), &path).unwrap();
    let (first, second) =
        (ChatRequest::new(["One"]).with_system("Monday"), ChatRequest::new(["Two"]));
    let reply = record.complete(&first).await.unwrap();
    record.complete(&second).await.unwrap_err();
    assert!(Record::create(script, &path).is_err(), "a recording is never overwritten");

    let replay = Replay::open(&path).unwrap();
    let next_day = first.with_system("Tuesday");
    assert_eq!(replay.complete(&second).await.unwrap_err().context_length(), Some(9));
    assert!(replay.clone().with_exact_match().complete(&next_day).await.is_err());
    assert_eq!(replay.complete(&next_day).await.unwrap(), reply);
    let used_up = replay.complete(&next_day).await.unwrap_err();
    assert!(used_up.to_string().contains("ends \"One\"; record it again"), "{used_up}");
}

#[tokio::test]
async fn an_error_that_was_not_transient_is_not_so_in_the_replay() {
    let dir = tempfile::tempdir().unwrap();
    let (path, request) = (dir.path().join("tape.jsonl"), ChatRequest::new(["One"]));
    let error = ProviderError::new(ProviderErrorKind::Transport, "endless").with_transient(false);
    let record = Record::create(ScriptedProvider::new([ScriptedReply::error(error)]), &path);
    record.unwrap().complete(&request).await.unwrap_err();
    let error = Replay::open(&path).unwrap().complete(&request).await.unwrap_err();
    assert_eq!((error.kind(), error.is_transient()), (ProviderErrorKind::Transport, false));
}

#[tokio::test]
async fn both_pass_the_conformance_suite() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("tape.jsonl");
    check_provider(&Record::create(ScriptedProvider::from_fn(|_| "Hello".into()), &path).unwrap())
        .await;
    check_provider(&Replay::open(&path).unwrap()).await;
}

#[test]
fn a_newer_or_damaged_recording_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("tape.jsonl");
    for (text, words) in [
        ("{\"version\": 2}", "version 2"),
        ("{\"version\": 1}\n{\"request\"", "line 2"),
        ("", "EOF"),
    ] {
        std::fs::write(&path, text).unwrap();
        let error = Replay::open(&path).unwrap_err().to_string();
        assert!(error.contains(words) && error.contains("tape.jsonl"), "{error}");
    }
}
