//! Whatever the model, the tools, the store and the user do, every call gets exactly one result.

use std::sync::atomic::Ordering;
use std::time::Duration;

use hermes_core::providers::testing::{ScriptedProvider, ScriptedReply};
use hermes_core::providers::{ChatEvent, ProviderError, ProviderErrorKind, StopReason};
use hermes_core::types::{ToolCall, ToolPolicy};
use hermes_core::{Agent, AgentErrorKind, Budget, Delegation, Session, ToolError, tool_fn};

use crate::recovery::Filling;
use crate::support::*;

fn random_reply(random: &mut fastrand::Rng) -> ScriptedReply {
    let tools =
        ["read", "read", "write", "fail", "panic", "hang", "big", "unknown", "delegate_task"];
    let arguments = ["{}", "{}", r#"{"goal":"help"}"#, r#"{"goal":"help"}"#, "", r#"{"a":"#, "[]"];
    let mut events = vec![ChatEvent::Text(random.choice(["", "Some text"]).unwrap().into())];
    for _ in 0..random.usize(..4) {
        let (id, tool) =
            (random.choice(["", "call_0", "call_1"]).unwrap(), random.choice(tools).unwrap());
        events.push(ChatEvent::ToolCall(ToolCall::new(
            id,
            tool,
            random.choice(arguments).unwrap(),
        )));
    }
    let reply = ScriptedReply::events(events);
    match random.usize(..16) {
        0 => reply.then_stall(),
        1 => reply.then_error(ProviderError::new(ProviderErrorKind::Transport, "reset")),
        2 => {
            ScriptedReply::error(ProviderError::new(ProviderErrorKind::ContextTooLong, "too long"))
        }
        3 => reply.then_stop(StopReason::Length),
        4 => reply.then_stop(StopReason::Refused),
        _ => reply,
    }
}

fn agent(seed: u64, disk: &Filling) -> (Agent, ScriptedProvider) {
    let mut random = fastrand::Rng::with_seed(seed);
    let model = ScriptedProvider::from_fn(move |_| random_reply(&mut random));
    let slow = |name| {
        tool_fn(name, "Takes a while.", async |_: Nothing, _| {
            tokio::time::sleep(Duration::from_millis(700)).await;
            Ok("done")
        })
    };
    let agent = Agent::builder(model.clone())
        .tool(slow("read").with_policy(ToolPolicy::default().with_read_only()))
        .tool(slow("write"))
        .tool(tool_fn("fail", "Fails.", async |_: Nothing, _| {
            Err::<String, _>(ToolError::failed("no"))
        }))
        .tool(tool_fn("panic", "Panics.", async |_: Nothing, _| -> Result<String, ToolError> {
            std::panic::resume_unwind(Box::new("oops"))
        }))
        .tool(tool_fn("big", "Says much.", async |_: Nothing, _| Ok("word ".repeat(1000))))
        .tool(hanging().0)
        .delegation(Delegation::default())
        .budget(Budget::calls(12))
        .context_length(3000)
        .sessions(disk.clone());
    (agent.build().unwrap(), model)
}

async fn random_turn(session: &Session, random: &mut fastrand::Rng) {
    let turn =
        if random.usize(..8) == 0 { session.retry() } else { session.stream("Do something") };
    tokio::time::sleep(Duration::from_millis(random.u64(..5000))).await;
    if random.bool() && session.steer("Also this") {
        tokio::time::sleep(Duration::from_millis(random.u64(..2000))).await;
    }
    if random.bool() {
        session.cancel();
        let outcome = turn.outcome().await;
        assert!(
            !matches!(&outcome, Err(error) if error.kind() == AgentErrorKind::Internal),
            "{outcome:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn every_tool_call_has_exactly_one_result() {
    let mut calls = 0;
    for seed in 0..200 {
        println!("seed {seed}");
        let mut random = fastrand::Rng::with_seed(seed);
        let disk = Filling::after(0);
        let (agent, model) = agent(seed, &disk);
        let mut session = agent.session().start().await.unwrap();
        for _ in 0..6 {
            let writes = if random.usize(..4) == 0 { random.isize(0..8) } else { isize::MAX };
            disk.writes_left.store(writes, Ordering::SeqCst);
            random_turn(&session, &mut random).await;
            agent.settle().await;
            if random.bool() {
                session = agent.session().resume(session.id().clone()).await.unwrap();
            }
        }
        disk.writes_left.store(isize::MAX, Ordering::SeqCst);
        session.set_title("mended").await.unwrap();
        assert_valid(&session.messages().await);
        model.requests().iter().for_each(|request| assert_valid(&request.messages));

        let stored = transcript(&disk.store, &session).await;
        let called: Vec<_> =
            stored.iter().flat_map(|message| message.tool_calls()).map(|call| &call.id).collect();
        assert_eq!(
            called,
            results(&stored).iter().map(|result| &result.call_id).collect::<Vec<_>>()
        );
        calls += called.len();
    }
    assert!(calls > 1000, "only {calls} calls were tried");
}
