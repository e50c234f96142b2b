//! The conformance suite passes what keeps the rules, and names what does not.

use std::panic::AssertUnwindSafe;

use async_trait::async_trait;
use futures::FutureExt;
use hermes_providers::testing::{ScriptedProvider, check_provider};
use hermes_providers::{
    ChatEvent, ChatRequest, ChatStream, Fallback, KeyPool, Provider, ProviderError, Retry,
    StopReason,
};
use hermes_types::{ToolCall, Usage};

#[tokio::test]
async fn the_scripted_provider_and_the_wrappers_pass() {
    let script = ScriptedProvider::from_fn(|_| "Hello there".into());
    check_provider(&script).await;
    let pool = KeyPool::new(["key"], |_| script.clone()).unwrap();
    check_provider(&Fallback::new(Retry::new(pool))).await;
}

struct Says(Vec<ChatEvent>);

#[async_trait]
impl Provider for Says {
    async fn stream(&self, _: &ChatRequest) -> Result<ChatStream, ProviderError> {
        Ok(ChatStream::from_events(self.0.clone()))
    }
}

#[tokio::test]
async fn each_broken_rule_is_named() {
    let (text, end) = (|| ChatEvent::Text("Hi".into()), || ChatEvent::Finish(StopReason::Complete));
    let call = |arguments| ChatEvent::ToolCall(ToolCall::new("1", "f", arguments));
    let mut usage = Usage::new(1, 1);
    usage.cache_read_tokens = 2;
    for (events, words) in [
        (vec![text()], "must end with"),
        (vec![text(), end(), text()], "came after"),
        (vec![end()], "holds nothing"),
        (vec![call("{\"a\":"), end()], "whole JSON object"),
        (vec![call("{}"), call("{}"), end()], "share an id"),
        (vec![text(), ChatEvent::Usage(usage), end()], "in the totals"),
    ] {
        let panic =
            AssertUnwindSafe(check_provider(&Says(events))).catch_unwind().await.unwrap_err();
        assert!(panic.downcast_ref::<String>().unwrap().contains(words), "{words}");
    }
}
