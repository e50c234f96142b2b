use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use hermes_core::memory::{MemoryError, MemoryErrorKind};
use hermes_core::providers::testing::ScriptedProvider;
use hermes_core::{Agent, AgentError, AgentErrorKind, AgentFactory, Reloading};

#[tokio::test]
async fn a_reload_replaces_the_agent_and_a_failed_one_keeps_it() {
    let builds = Arc::new(AtomicUsize::new(0));
    let counter = builds.clone();
    let factory = Reloading::new(move || {
        let build = counter.fetch_add(1, Ordering::SeqCst);
        let zone = if build == 2 { "Nowhere/Land" } else { "UTC" };
        async move {
            Agent::builder(ScriptedProvider::new([&*format!("build {build}")]))
                .time_zone(zone)
                .build()
        }
    });
    let answer = async || {
        let session = factory.agent().await.unwrap().session().start().await.unwrap();
        session.send("Which?").await.unwrap().text
    };
    factory.agent().await.unwrap();
    assert_eq!(answer().await, "build 0");
    factory.reload().await.unwrap();
    let error = factory.reload().await.unwrap_err();
    assert!(error.to_string().contains("Nowhere/Land"), "{error}");
    assert_eq!(answer().await, "build 1");
    assert_eq!(builds.load(Ordering::SeqCst), 3);
}

#[tokio::test]
async fn a_failed_build_keeps_its_kind_or_is_unavailable() {
    let outage = Reloading::new(|| async {
        let error = MemoryError::new(MemoryErrorKind::Unavailable, "the database is down");
        Err::<Agent, _>(AgentError::from(error))
    });
    let error = outage.agent().await.unwrap_err();
    assert_eq!(error.kind(), AgentErrorKind::Store);
    assert_eq!(error.memory_error().map(MemoryError::kind), Some(MemoryErrorKind::Unavailable));

    let other = Reloading::new(|| async { Err::<Agent, _>("no config") });
    let error = other.agent().await.unwrap_err();
    assert_eq!(error.kind(), AgentErrorKind::Unavailable);
    assert_eq!(error.to_string(), "no config");
}
