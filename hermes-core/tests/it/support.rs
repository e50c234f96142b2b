//! What the tests of the loop share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use hermes_core::memory::{InMemorySessions, SessionStore};
use hermes_core::providers::ChatRequest;
use hermes_core::providers::testing::{ScriptedProvider, ScriptedReply};
use hermes_core::types::{FnTool, Role, Scope, ToolResult};
use hermes_core::{Agent, AgentBuilder, Event, Message, Session, ToolError, Turn, tool_fn};
use serde_json::json;

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub(crate) struct Nothing {}

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub(crate) struct Words {
    /// What to say back.
    pub(crate) text: String,
}

pub(crate) fn echo() -> FnTool {
    tool_fn("echo", "Says the text back.", async |words: Words, _| Ok(words.text))
}

pub(crate) fn echo_call(text: &str) -> ScriptedReply {
    ScriptedReply::call("echo", json!({"text": text}))
}

pub(crate) fn call(name: &str) -> ScriptedReply {
    ScriptedReply::call(name, json!({}))
}

/// A tool named `hang` that never returns, and the number of its calls that are still alive.
pub(crate) fn hanging() -> (FnTool, Arc<AtomicUsize>) {
    struct Alive(Arc<AtomicUsize>);
    impl Drop for Alive {
        fn drop(&mut self) {
            self.0.fetch_sub(1, Ordering::SeqCst);
        }
    }
    let alive = Arc::new(AtomicUsize::new(0));
    let count = alive.clone();
    let tool = tool_fn("hang", "Never returns.", move |_: Nothing, _| {
        count.fetch_add(1, Ordering::SeqCst);
        let alive = Alive(count.clone());
        async move {
            let _alive = alive;
            std::future::pending::<Result<String, ToolError>>().await
        }
    });
    (tool, alive)
}

pub(crate) async fn start(builder: AgentBuilder) -> Session {
    builder.build().unwrap().session().start().await.unwrap()
}

/// A session with the `echo` tool, on a model that gives these replies.
pub(crate) async fn scripted(
    replies: impl IntoIterator<Item = ScriptedReply>,
) -> (Session, ScriptedProvider) {
    let model = ScriptedProvider::new(replies);
    (start(Agent::builder(model.clone()).tool(echo())).await, model)
}

pub(crate) async fn events(mut turn: Turn) -> Vec<Event> {
    let mut events = Vec::new();
    while let Some(event) = turn.next().await {
        events.push(event.unwrap());
    }
    events
}

/// Reads events up to and including the first that `wanted` accepts.
pub(crate) async fn until(turn: &mut Turn, wanted: impl Fn(&Event) -> bool) {
    while !wanted(&turn.next().await.expect("the turn ended first").unwrap()) {}
}

pub(crate) fn tool_started(event: &Event) -> bool {
    matches!(event, Event::ToolStarted { .. })
}

pub(crate) fn results(messages: &[Message]) -> Vec<&ToolResult> {
    messages.iter().filter_map(Message::tool_result).collect()
}

pub(crate) fn last_text(request: &ChatRequest) -> String {
    request.messages.last().unwrap().text().into_owned()
}

pub(crate) fn tool_names(request: &ChatRequest) -> Vec<&str> {
    request.tools.iter().map(|tool| tool.name.as_str()).collect()
}

pub(crate) async fn transcript(store: &InMemorySessions, session: &Session) -> Vec<Message> {
    let stored = store.transcript(&Scope::Shared, session.id()).await.unwrap();
    stored.into_iter().map(|stored| stored.message).collect()
}

/// Asserts what strict providers require: the user speaks first, no message is empty, ids are
/// unique, arguments are objects, and each call is followed by exactly one result, in order.
#[track_caller]
pub(crate) fn assert_valid(messages: &[Message]) {
    assert!(messages.first().is_none_or(|first| first.role == Role::User), "{messages:#?}");
    let mut open = std::collections::VecDeque::new();
    let mut ids = std::collections::HashSet::new();
    for message in messages {
        if let Some(result) = message.tool_result() {
            assert_eq!(
                open.pop_front(),
                Some(&result.call_id),
                "a result without its call: {messages:#?}"
            );
            continue;
        }
        assert!(open.is_empty(), "calls without results: {messages:#?}");
        for call in message.tool_calls() {
            assert!(ids.insert(&call.id), "a repeated id: {messages:#?}");
            assert!(
                serde_json::from_str::<serde_json::Value>(&call.arguments).unwrap().is_object()
            );
            open.push_back(&call.id);
        }
        assert!(
            !open.is_empty() || !message.text().trim().is_empty(),
            "an empty message: {messages:#?}"
        );
    }
    assert!(open.is_empty(), "calls without results: {messages:#?}");
}
