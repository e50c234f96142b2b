use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use hermes_core::providers::testing::ScriptedProvider;
use hermes_core::{Agent, AgentFactory, Reloading};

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
