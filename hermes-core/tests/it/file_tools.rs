use hermes_core::memory::InMemorySessions;
use hermes_core::providers::testing::{ScriptedProvider, ScriptedReply};
use hermes_core::tools::{Checkpoints, EnvError, EnvErrorKind, LocalEnv};
use hermes_core::{Agent, AgentErrorKind, Delegation};
use serde_json::json;

#[tokio::test]
async fn a_turn_is_rolled_back_with_what_its_sub_agent_did() {
    let [work, store] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    std::fs::write(work.path().join("old"), "before\r\n").unwrap();
    let write = |path| ScriptedReply::call("write_file", json!({"path": path, "content": "after"}));
    let model = ScriptedProvider::new([
        write("old"),
        ScriptedReply::call("delegate_task", json!({"goal": "write"})),
        write("new"),
        ScriptedReply::text("written"),
        ScriptedReply::text("done"),
        ScriptedReply::text("I see"),
    ]);
    let builder = Agent::builder(model.clone()).checkpoints(Checkpoints::new(store.path()));
    let agent =
        builder.env(LocalEnv::new(work.path())).delegation(Delegation::default()).build().unwrap();
    let session = agent.session().start().await.unwrap();
    session.send("Change things").await.unwrap();

    let listed = session.checkpoints().await.unwrap();
    assert_eq!(
        (listed.len(), listed[0].label.as_str(), listed[0].files.len()),
        (1, "Change things", 2)
    );
    session.rollback(1).await.unwrap();
    assert_eq!(std::fs::read(work.path().join("old")).unwrap(), b"before\r\n");
    assert!(!work.path().join("new").exists());

    session.send("And now?").await.unwrap();
    assert!(model.requests().pop().unwrap().messages.pop().unwrap().text().contains("rolled back"));
}

#[tokio::test]
async fn the_model_hears_of_a_rollback_after_a_restart() {
    let [work, store] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let write = ScriptedReply::call("write_file", json!({"path": "new", "content": "a"}));
    let model = ScriptedProvider::new([write, "done".into(), "I see".into()]);
    let agent = Agent::builder(model.clone())
        .sessions(InMemorySessions::new())
        .checkpoints(Checkpoints::new(store.path()))
        .env(LocalEnv::new(work.path()))
        .build()
        .unwrap();
    let session = agent.session().start().await.unwrap();
    let error = session.rollback(1).await.unwrap_err();
    assert_eq!(error.kind(), AgentErrorKind::Env);
    assert_eq!(error.env_error().map(EnvError::kind), Some(EnvErrorKind::NotFound));

    session.send("Write it").await.unwrap();
    session.rollback(1).await.unwrap();
    let id = session.id().clone();
    drop(session);
    agent.session().resume(id).await.unwrap().send("And now?").await.unwrap();
    assert!(model.requests().pop().unwrap().messages.pop().unwrap().text().contains("rolled back"));
}

#[tokio::test]
async fn without_checkpoints_a_rollback_is_invalid() {
    let session = crate::support::start(Agent::builder(ScriptedProvider::new(["unused"]))).await;
    assert_eq!(session.rollback(1).await.unwrap_err().kind(), AgentErrorKind::Invalid);
}

#[tokio::test]
async fn a_guest_cannot_read_a_file_through_the_vision_tool() {
    let work = tempfile::tempdir().unwrap();
    std::fs::write(work.path().join("a.png"), b"\x89PNG\r\n\x1a\n").unwrap();
    for (user, images) in [(hermes_core::UserId::owner(), 1), ("guest".into(), 0)] {
        let look = ScriptedReply::call(
            "vision_analyze",
            json!({"image_url": "a.png", "question": "What?"}),
        );
        let model = ScriptedProvider::new([look, ScriptedReply::text("ok")]);
        let agent =
            Agent::builder(model.clone()).env(LocalEnv::new(work.path())).vision().build().unwrap();
        agent.session().user(user).start().await.unwrap().send("Look").await.unwrap();
        let last = model.requests().pop().unwrap().messages.pop().unwrap();
        assert_eq!(last.tool_result().unwrap().images.len(), images);
    }
}
