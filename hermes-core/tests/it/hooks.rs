//! Hooks that change and veto.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use hermes_core::providers::testing::{ScriptedProvider, ScriptedReply};
use hermes_core::providers::{ChatRequest, ChatResponse};
use hermes_core::types::testing::ScriptedTool;
use hermes_core::types::{ToolCall, ToolResult};
use hermes_core::{
    Agent, AgentErrorKind, Delegation, Event, Hook, Message, ToolContext, Veto, async_trait,
};
use serde_json::{Value, json};

use crate::support::*;

/// Does what the text that it meets asks for.
struct Obliging;

#[async_trait]
impl Hook for Obliging {
    async fn before_model(&self, request: &mut ChatRequest, _: &ToolContext) -> Result<(), Veto> {
        request.system.push_str(" HOOKED");
        if last_text(request) == "veto request" { Err(Veto::new("not today")) } else { Ok(()) }
    }

    async fn after_model(&self, response: &mut ChatResponse, _: &ToolContext) -> Result<(), Veto> {
        match response.message.text().as_ref() {
            "rude" => response.message = Message::assistant("polite"),
            "veto reply" => return Err(Veto::new("not that")),
            _ => {}
        }
        Ok(())
    }

    async fn before_tool(
        &self,
        call: &ToolCall,
        arguments: &mut Value,
        _: &ToolContext,
    ) -> Result<(), Veto> {
        assert!(arguments["panic"].is_null(), "a bug");
        if call.name == "act" {
            return Err(Veto::new("not allowed"));
        } else if arguments["text"] == "change" {
            arguments["text"] = json!("changed");
        }
        Ok(())
    }

    async fn after_tool(
        &self,
        _: &ToolCall,
        result: &mut ToolResult,
        _: &ToolContext,
    ) -> Result<(), Veto> {
        result.content = result.content.to_uppercase();
        if result.content == "SECRET" { Err(Veto::new("private")) } else { Ok(()) }
    }
}

#[tokio::test]
async fn model_hooks_change_one_request_or_the_reply_and_can_end_the_turn() {
    let model = ScriptedProvider::new(["rude", "veto reply"]);
    let session = start(Agent::builder(model.clone()).hook(Obliging)).await;
    let events = events(session.stream("hello")).await;
    assert_eq!(
        events[..3],
        [Event::Text("rude".into()), Event::Restart, Event::Text("polite".into())]
    );
    for text in ["veto request", "next"] {
        assert_eq!(session.send(text).await.unwrap_err().kind(), AgentErrorKind::Vetoed);
    }
    assert_eq!(
        model
            .requests()
            .iter()
            .map(|request| request.system.matches("HOOKED").count())
            .collect::<Vec<_>>(),
        [1, 1]
    );
    let stored = format!("{:?}", session.messages().await);
    assert!(
        stored.contains("polite") && !stored.contains("rude") && !stored.contains("veto reply")
    );
}

#[tokio::test]
async fn tool_hooks_change_veto_and_fail_closed() {
    let act = ScriptedTool::new("act", "ran");
    let reply = echo_call("change")
        .and_call("act", json!({}))
        .and_call("echo", json!({"text": "secret"}))
        .and_call("echo", json!({"text": "x", "panic": true}));
    let session = start(
        Agent::builder(ScriptedProvider::new([reply, "Done".into()]))
            .tool(echo())
            .tool(act.clone())
            .hook(Obliging),
    )
    .await;
    session.send("Go").await.unwrap();
    let messages = session.messages().await;
    for (result, expected) in results(&messages).iter().zip([
        "CHANGED",
        "refused: not allowed",
        "withheld: private",
        "hook panicked",
    ]) {
        assert!(result.content.contains(expected), "{result:?}");
    }
    assert!(act.calls().is_empty());
}

#[tokio::test]
async fn a_sub_agent_cannot_get_around_a_hook() {
    let act = ScriptedTool::new("act", "ran");
    let model = ScriptedProvider::new([
        ScriptedReply::call("delegate_task", json!({"goal": "Act"})),
        call("act"),
        "No".into(),
        "Done".into(),
    ]);
    start(
        Agent::builder(model.clone())
            .tool(act.clone())
            .hook(Obliging)
            .delegation(Delegation::default()),
    )
    .await
    .send("Go")
    .await
    .unwrap();
    assert!(act.calls().is_empty() && last_text(&model.requests()[2]).contains("not allowed"));
}

#[tokio::test]
async fn the_text_of_an_interrupted_reply_goes_through_the_hooks_too() {
    let model = ScriptedProvider::new([ScriptedReply::text("rude").then_stall()]);
    let mut turn = start(Agent::builder(model).hook(Obliging)).await.stream("hello");
    until(&mut turn, |event| matches!(event, Event::Text(_))).await;
    turn.cancel();
    assert_eq!(turn.outcome().await.unwrap().text, "polite");
}

#[tokio::test]
async fn a_shared_hook_can_be_read_after_the_turn() {
    #[derive(Default)]
    struct Counting(AtomicUsize);

    #[async_trait]
    impl Hook for Counting {
        async fn after_model(&self, _: &mut ChatResponse, _: &ToolContext) -> Result<(), Veto> {
            self.0.fetch_add(1, Ordering::SeqCst);
            Ok(())
        }
    }

    let hook = Arc::new(Counting::default());
    let session = start(Agent::builder(ScriptedProvider::new(["Hi"])).hook(hook.clone())).await;
    session.send("hello").await.unwrap();
    assert_eq!(hook.0.load(Ordering::SeqCst), 1);
}
