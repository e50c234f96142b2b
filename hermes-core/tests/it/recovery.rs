//! Resuming after the process died, and a store that cannot write.

use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering};

use hermes_core::memory::*;
use hermes_core::providers::testing::ScriptedProvider;
use hermes_core::types::testing::ScriptedTool;
use hermes_core::types::{MessageId, Role, Scope, ToolCall, ToolResult, UserId};
use hermes_core::{Agent, AgentErrorKind, Message, SessionId, async_trait};
use serde_json::json;

use crate::support::*;

/// A store whose disk is full once a number of writes is used up.
#[derive(Clone)]
pub(crate) struct Filling {
    pub(crate) store: InMemorySessions,
    pub(crate) writes_left: Arc<AtomicIsize>,
}

impl Filling {
    pub(crate) fn after(writes: isize) -> Self {
        Self { store: InMemorySessions::new(), writes_left: Arc::new(writes.into()) }
    }
}

#[async_trait]
impl SessionStore for Filling {
    async fn write(
        &self,
        lease: &mut Lease,
        changes: Vec<Change>,
    ) -> Result<Vec<MessageId>, MemoryError> {
        if self.writes_left.fetch_sub(1, Ordering::SeqCst) <= 0 {
            return Err(MemoryError::new(MemoryErrorKind::Unavailable, "the disk is full"));
        }
        self.store.write(lease, changes).await
    }
    async fn create(&self, session: NewSession) -> Result<(), MemoryError> {
        self.store.create(session).await
    }
    async fn load(&self, scope: &Scope, id: &SessionId) -> Result<StoredSession, MemoryError> {
        self.store.load(scope, id).await
    }
    async fn transcript(
        &self,
        scope: &Scope,
        id: &SessionId,
    ) -> Result<Vec<StoredMessage>, MemoryError> {
        self.store.transcript(scope, id).await
    }
    async fn lock(&self, scope: &Scope, id: &SessionId) -> Result<Lease, MemoryError> {
        self.store.lock(scope, id).await
    }
    async fn list(
        &self,
        scope: &Scope,
        query: &SessionQuery,
    ) -> Result<Vec<SessionInfo>, MemoryError> {
        self.store.list(scope, query).await
    }
}

/// A failed write stops the turn where it stands, so each one is also a point to crash at.
#[tokio::test]
async fn after_a_stop_at_any_write_each_call_is_reported_as_what_it_was() {
    let mut seen = Vec::new();
    for writes in 0..8 {
        let (disk, act) = (Filling::after(writes), ScriptedTool::new("act", "acted"));
        let three = (1..3).fold(
            hermes_core::providers::testing::ScriptedReply::call("act", json!({"n": 0})),
            |reply, n| reply.and_call("act", json!({"n": n})),
        );
        let model = ScriptedProvider::new([three, "Done".into()]);
        let session =
            start(Agent::builder(model.clone()).tool(act.clone()).sessions(disk.clone())).await;
        let error = session.send("Go").await.unwrap_err();
        assert_eq!(
            (error.kind(), error.to_string().as_str()),
            (AgentErrorKind::Store, "the disk is full")
        );
        assert_eq!(
            model.requests().is_empty(),
            writes == 0,
            "nothing acts on a message that is not stored"
        );
        let ran = act.calls().len();

        let model = ScriptedProvider::new(["Resumed"]);
        let agent =
            Agent::builder(model.clone()).tool(act.clone()).sessions(disk.store).build().unwrap();
        agent.session().resume(session.id().clone()).await.unwrap().send("Carry on").await.unwrap();
        let sent = &model.requests()[0].messages;
        assert_valid(sent);
        assert_eq!(act.calls().len(), ran, "a call was run again");
        let state = |result: &&ToolResult| match &result.content {
            content if content.contains("outcome unknown") => '?',
            content if content.contains("not started") => '-',
            _ => 'x',
        };
        seen.push((ran, results(sent).iter().map(state).collect::<String>()));
    }
    let expected =
        [(0, ""), (0, ""), (1, "?--"), (1, "x--"), (2, "x?-"), (2, "xx-"), (3, "xx?"), (3, "xxx")];
    assert_eq!(seen, expected.map(|(ran, states)| (ran, states.to_owned())));
}

#[tokio::test]
async fn the_same_session_carries_on_once_the_disk_has_room() {
    let disk = Filling::after(1);
    let model = ScriptedProvider::new(["Lost", "Kept"]);
    let session = start(Agent::builder(model).sessions(disk.clone())).await;
    session.send("one").await.unwrap_err();
    disk.writes_left.store(100, Ordering::SeqCst);
    session.send("two").await.unwrap();
    assert_eq!(session.messages().await, transcript(&disk.store, &session).await);
}

#[tokio::test]
async fn a_history_that_another_program_left_broken_is_mended() {
    let store = InMemorySessions::new();
    let new = NewSession::new(UserId::owner(), "cli");
    store.create(new.clone()).await.unwrap();
    let [a, b, stray] = ["a", "b", "stray"].map(|id| ToolCall::new(id, "act", "{}"));
    let broken = [
        Message::user("one"),
        Message::new(Role::Assistant, vec![a.into(), b.clone().into()]),
        Message::tool(ToolResult::new(&b, "kept")),
        Message::tool(ToolResult::new(&stray, "no call")),
        Message::user("two"),
        Message::assistant("fine"),
    ];
    let mut lease = store.lock(&Scope::owner(), &new.id).await.unwrap();
    store
        .write(
            &mut lease,
            broken.iter().map(|message| Change::Append(message.clone().into())).collect(),
        )
        .await
        .unwrap();
    drop(lease);

    let model = ScriptedProvider::new(["Resumed"]);
    let session = Agent::builder(model.clone())
        .sessions(store.clone())
        .build()
        .unwrap()
        .session()
        .resume(new.id)
        .await
        .unwrap();
    session.send("three").await.unwrap();
    let sent = &model.requests()[0].messages;
    assert_valid(sent);
    assert!(
        results(sent)[0].content.contains("outcome unknown") && results(sent)[1].content == "kept"
    );
    assert!(transcript(&store, &session).await.starts_with(&broken));
}
