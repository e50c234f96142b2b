//! Retry, fallback and the pool of keys around scripted providers, on a paused clock.

use std::time::Duration;

use futures::StreamExt;
use hermes_providers::testing::{ScriptedProvider, ScriptedReply};
use hermes_providers::{
    ChatEvent, ChatRequest, Fallback, KeyPool, ModelInfo, Provider, ProviderError,
    ProviderErrorKind as Kind, ProviderExt, Retry,
};
use serde_json::json;
use tokio::time::Instant;

fn hello() -> ChatRequest {
    ChatRequest::new(["Hello"])
}

fn error(kind: Kind) -> ProviderError {
    ProviderError::new(kind, format!("{kind:?}"))
}

fn failing(kind: Kind) -> ScriptedProvider {
    ScriptedProvider::from_fn(move |_| ScriptedReply::error(error(kind)))
}

fn limited(seconds: u64) -> ScriptedReply {
    ScriptedReply::error(error(Kind::RateLimited).with_retry_after(Duration::from_secs(seconds)))
}

/// The text events, with `|` for a restart and `()` for a call.
async fn transcript(provider: impl Provider) -> String {
    let events = provider.stream(&hello()).await.unwrap();
    let pieces = events.map(|event| match event.unwrap() {
        ChatEvent::Text(text) => text,
        ChatEvent::Restart => "|".into(),
        ChatEvent::ToolCall(_) => "()".into(),
        _ => String::new(),
    });
    pieces.collect().await
}

#[tokio::test(start_paused = true)]
async fn text_is_repeated_only_after_a_restart_and_that_only_if_the_reply_differs() {
    for (first, second, seen) in [
        ("One tw", "One two three", "One two three()"),
        ("One two", "One two", "One two()"),
        ("One two", "One 2", "One two|One 2()"),
        ("One two", "One ", "One two|One ()"),
    ] {
        let reply = |text| ScriptedReply::text(text).and_call("f", json!({}));
        let script =
            ScriptedProvider::new([reply(first).then_error(error(Kind::Transport)), reply(second)]);
        assert_eq!(transcript(Retry::new(script)).await, seen);
    }
}

#[tokio::test(start_paused = true)]
async fn waits_double_with_jitter_until_the_retries_run_out() {
    let (script, start) = (failing(Kind::Overloaded), Instant::now());
    let retry = Retry::new(script.clone()).with_backoff(Duration::from_secs(10));
    assert_eq!(retry.complete(&hello()).await.unwrap_err().kind(), Kind::Overloaded);
    assert_eq!(script.requests().len(), 4);
    assert!((45.0..60.1).contains(&start.elapsed().as_secs_f64()), "10, 20 and 30 s, less jitter");
}

#[tokio::test(start_paused = true)]
async fn what_waiting_cannot_mend_is_not_retried() {
    let kinds = [Kind::Auth, Kind::Quota, Kind::ContextTooLong, Kind::Refused, Kind::BadRequest];
    for script in kinds.map(failing).into_iter().chain([ScriptedProvider::new([limited(3600)])]) {
        let start = Instant::now();
        Retry::new(script.clone()).complete(&hello()).await.unwrap_err();
        assert_eq!((script.requests().len(), start.elapsed()), (1, Duration::ZERO));
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_primary_rests_and_then_is_first_again() {
    let primary = ScriptedProvider::new([limited(90), "primary".into()]);
    let backup = ScriptedProvider::from_fn(|_| "backup".into()).with_model(ModelInfo::new("small"));
    let chain = Fallback::new(primary).or(backup);
    for (wait, answer, model) in
        [(0, "backup", "small"), (89, "backup", "small"), (1, "primary", "scripted")]
    {
        tokio::time::sleep(Duration::from_secs(wait)).await;
        assert_eq!(transcript(chain.clone()).await, answer);
        assert_eq!(chain.model().name, model);
    }
}

#[tokio::test]
async fn a_prompt_that_is_too_long_or_refused_is_not_passed_on() {
    for (kind, passed_on) in
        [(Kind::ContextTooLong, 0), (Kind::Refused, 0), (Kind::Auth, 1), (Kind::BadRequest, 1)]
    {
        let backup = failing(Kind::Transport);
        let error =
            Fallback::new(failing(kind)).or(backup.clone()).complete(&hello()).await.unwrap_err();
        assert_eq!((error.kind(), backup.requests().len()), (kind, passed_on));
    }
}

#[tokio::test(start_paused = true)]
async fn a_pool_skips_a_dead_key_and_waits_for_the_one_that_is_due_first() {
    let scripts = [
        ScriptedProvider::new([limited(50)]),
        ScriptedProvider::new([limited(20), "second".into(), "again".into()]),
        failing(Kind::Quota),
    ];
    let pool = KeyPool::new(["0", "1", "2"], |key| {
        scripts[key.expose().parse::<usize>().unwrap()].clone()
    });
    let (provider, start) = (Retry::new(pool.unwrap()), Instant::now());
    assert_eq!(transcript(provider.clone()).await, "second");
    assert_eq!(transcript(provider).await, "again");
    assert_eq!(start.elapsed(), Duration::from_secs(20));
    assert_eq!(scripts.map(|script| script.requests().len()), [1, 3, 1]);
    assert!(KeyPool::new([""; 0], |_| failing(Kind::Auth)).is_err());
}
