//! An external memory provider in the loop.

use std::time::Duration;

use hermes_core::memory::{
    ExternalMemory, FinishedTurn, InMemoryProvider, MemoryError, MemoryErrorKind, MemoryProvider,
    Prefetch,
};
use hermes_core::providers::testing::ScriptedProvider;
use hermes_core::{Agent, Notice, async_trait};

use crate::support::*;

fn model() -> ScriptedProvider {
    ScriptedProvider::from_fn(|_| "ok".into())
}

#[tokio::test]
async fn what_was_synced_travels_with_a_later_message_and_is_not_synced_back() {
    let (model, provider) = (model(), InMemoryProvider::new());
    let agent = Agent::builder(model.clone()).memory_provider(provider.clone()).build().unwrap();
    let said = ["My tea is <b>oolong</b>", "Which tea is mine?"];
    for message in said {
        let session = agent.session().start().await.unwrap();
        session.send(message).await.unwrap();
        session.end("done").await.unwrap();
        agent.settle().await;
    }
    let request = &model.requests()[1];
    assert!(last_text(request).starts_with("Which tea is mine?\n\n<memory-context>"));
    assert!(last_text(request).contains(r"\u003cb>oolong") && !request.system.contains("oolong"));
    let turns: Vec<_> =
        provider.turns().into_iter().map(|turn| turn.message + &turn.reply).collect();
    assert_eq!(turns, said.map(|message| format!("{message}ok")));
    assert_eq!(provider.ended()[1].messages, [said[1]]);
}

#[tokio::test]
async fn a_dead_provider_is_reported_and_catches_up_later() {
    let provider = InMemoryProvider::new();
    let agent = Agent::builder(model()).memory_provider(provider.clone()).build().unwrap();
    let session = agent.session().start().await.unwrap();
    provider.fail_with(Some(MemoryErrorKind::Unavailable));
    let outcome = session.send("first fact").await.unwrap();
    assert!(
        matches!(&outcome.notices[..], [Notice::Warning(text)] if text.contains("told to fail"))
    );
    tokio::task::yield_now().await;
    assert_eq!(agent.memory_provider().unwrap().pending().await.unwrap(), 1);

    provider.fail_with(None);
    session.send("second fact").await.unwrap();
    agent.settle().await;
    assert_eq!(provider.turns().len(), 2);
}

struct Hanging;

#[async_trait]
impl MemoryProvider for Hanging {
    fn name(&self) -> &str {
        "hanging"
    }

    async fn prefetch(&self, _: &Prefetch) -> Result<Vec<String>, MemoryError> {
        std::future::pending().await
    }

    async fn sync(&self, _: &FinishedTurn) -> Result<(), MemoryError> {
        std::future::pending().await
    }
}

#[tokio::test(start_paused = true)]
async fn a_provider_that_hangs_costs_a_whole_run_only_its_prefetch_timeout() {
    for message in ["a real question", "thanks!"] {
        let memory = ExternalMemory::new(Hanging).with_prefetch_timeout(Duration::from_secs(3));
        let agent = Agent::builder(model()).memory_provider(memory).build().unwrap();
        let (session, start) =
            (agent.session().start().await.unwrap(), tokio::time::Instant::now());
        assert_eq!(session.send(message).await.unwrap().text, "ok");
        session.end("done").await.unwrap();
        agent.settle().await;
        assert_eq!(start.elapsed().as_secs(), 3);
        assert_eq!(agent.memory_provider().unwrap().pending().await.unwrap(), 2);
    }
}
