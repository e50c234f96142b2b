//! A provider of your own: one method, checked by the conformance suite, then run in an agent.
//!
//! `cargo run --example custom_provider`

#![allow(clippy::print_stdout, reason = "an example shows its result")]

use hermes_core::providers::testing::check_provider;
use hermes_core::providers::{
    ChatEvent, ChatRequest, ChatStream, ProviderError, StopReason, ToolChoice,
};
use hermes_core::types::{Message, ToolCall};
use hermes_core::{Agent, Provider, ToolContext, ToolError, async_trait, tool_fn};
use serde_json::json;

/// A toy model. It hands the user's words to the `shout` tool, and reports the result.
/// A real provider would call its service here, and wrap the reply with `ChatStream::new`.
struct Parrot;

#[async_trait]
impl Provider for Parrot {
    async fn stream(&self, request: &ChatRequest) -> Result<ChatStream, ProviderError> {
        let last = request.messages.last();
        let heard = last.map(Message::own_text).unwrap_or_default();
        let may_shout = request.tool_choice != ToolChoice::None
            && request.tools.iter().any(|tool| tool.name == "shout");
        let event = if last.and_then(Message::tool_result).is_some() {
            ChatEvent::Text(format!("The tool says: {heard}"))
        } else if may_shout {
            let arguments = json!({"text": heard}).to_string();
            ChatEvent::ToolCall(ToolCall::new("call_1", "shout", arguments))
        } else {
            ChatEvent::Text(format!("You said: {heard}"))
        };
        Ok(ChatStream::from_events([event, ChatEvent::Finish(StopReason::Complete)]))
    }
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Shout {
    text: String,
}

async fn shout(arguments: Shout, _: ToolContext) -> Result<String, ToolError> {
    Ok(arguments.text.to_uppercase())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    check_provider(&Parrot).await;
    println!("Parrot passes the conformance suite.");

    let agent = Agent::builder(Parrot).tool(tool_fn("shout", "Shout a text", shout)).build()?;
    let reply = agent.session().start().await?.send("hello there").await?;
    println!("{}", reply.text);
    assert_eq!(reply.text, "The tool says: HELLO THERE");
    Ok(())
}
