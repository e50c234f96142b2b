//! Retry, fallback and the pool of keys over real sockets, on a paused clock.

use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{self, StreamExt};
use hermes_providers::{
    ChatEvent, ChatRequest, ChatStream, Fallback, HttpProvider, KeyPool, Provider, ProviderError,
    ProviderExt, ResponseCollector, Retry, WireFormat,
};
use serde_json::json;

use super::hello;
use super::server::{Answer, End, Server, chunk, full_reply, ok, sse};

const CHAT: WireFormat = WireFormat::ChatCompletions;
const STALLS_AFTER: &str = "Whole ";

/// Keeps the paused clock still until it is dropped: tokio does not skip time while a blocking task runs.
fn hold_clock() -> impl Send {
    let (hold, released) = std::sync::mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || released.recv());
    hold
}

/// Holds the clock while bytes are on their way, so that only real waits take time.
struct Instantly(HttpProvider);

#[async_trait]
impl Provider for Instantly {
    async fn stream(&self, request: &ChatRequest) -> Result<ChatStream, ProviderError> {
        let hold = Some(hold_clock());
        let events = stream::unfold(
            (self.0.stream(request).await?, hold),
            |(mut events, mut hold)| async move {
                let event = events.next().await?;
                hold.take_if(
                    |_| matches!(&event, Ok(ChatEvent::Text(text)) if text == STALLS_AFTER),
                );
                Some((event, (events, hold)))
            },
        );
        Ok(ChatStream::new(events))
    }
}

#[tokio::test(start_paused = true)]
async fn one_whole_reply_comes_through_429_529_a_stall_and_a_break() {
    let said = |text: &str| Answer::new(200, sse([chunk(json!({"content": text}))]));
    let primary = Server::start([
        Answer::json(429, json!({"error": "slow down"})).header("retry-after", "7"),
        Answer::error(529, "Overloaded").header("retry-after-ms", "2500"),
        said(STALLS_AFTER).then(End::Stall),
        said("Whole reply, to"),
    ])
    .await;
    let whole = full_reply(WireFormat::AnthropicMessages, "Whole reply, told once.")
        .replace("Two cities.", "");
    let whole = whole.replace("signature_delta", "novel_delta");
    let backup = Server::start([Answer::new(200, whole).split(|| 40)]).await;
    let retrying =
        |provider| Retry::new(Instantly(provider)).with_idle_timeout(Duration::from_secs(30));
    let provider = Fallback::new(retrying(primary.provider(CHAT).with_key("first")))
        .or(retrying(backup.provider(WireFormat::AnthropicMessages).with_key("second")));

    let (mut shown, mut collector) = (String::new(), ResponseCollector::default());
    let mut events = provider.stream(&hello()).await.unwrap();
    while let Some(event) = events.next().await.transpose().unwrap() {
        assert_ne!(event, ChatEvent::Restart);
        if let ChatEvent::Text(text) = &event {
            shown += text;
        }
        collector.push(event);
    }
    let reply = collector.finish().unwrap().message;
    assert_eq!((&*shown, &*reply.text()), ("Whole reply, told once.", "Whole reply, told once."));
    assert_eq!(
        (reply.tool_calls().count(), &*reply.origin.unwrap().format),
        (2, "anthropic_messages")
    );

    let seen = [primary.seen(), backup.seen()].concat();
    let waits: Vec<_> = seen.windows(2).map(|pair| (pair[1].at - pair[0].at).as_millis()).collect();
    assert!(matches!(waits[..], [7000, 2500, 31_500..=32_001, 0]), "{waits:?}");
    assert_eq!(seen[4].headers["x-api-key"], "second");
    assert!(!seen[4].headers.contains_key("authorization"));
}

#[tokio::test]
async fn a_fallbacks_failure_is_not_charged_to_the_primarys_key() {
    let primary =
        Server::start([Answer::error(429, "slow down"), Answer::error(500, "oops"), ok(CHAT)])
            .await;
    let backup = Server::start([Answer::error(401, "bad key")]).await;
    let pool = KeyPool::new(["one", "two"], |key| primary.provider(CHAT).with_key(key)).unwrap();
    let provider = Fallback::new(pool)
        .or(backup.provider(CHAT).with_key("three"))
        .with_cooldown(Duration::ZERO);

    let error = provider.complete(&hello()).await.unwrap_err().to_string();
    assert!(error.contains("oops") && error.contains("bad key"), "{error}");
    provider.complete(&hello()).await.unwrap();
    let keys = |server: &Server| {
        server
            .seen()
            .into_iter()
            .map(|seen| seen.headers["authorization"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(keys(&primary), ["Bearer one", "Bearer two", "Bearer two"]);
    assert_eq!(keys(&backup), ["Bearer three"]);
}

#[tokio::test]
async fn a_service_that_says_not_to_retry_is_believed() {
    let server = Server::start([Answer::error(500, "no").header("x-should-retry", "false")]).await;
    Retry::new(server.provider(CHAT)).complete(&hello()).await.unwrap_err();
    assert_eq!(server.seen().len(), 1);
}
