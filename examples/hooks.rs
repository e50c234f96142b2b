//! A hook watches every model call and tool call, and can change or veto it.
//!
//! `cargo run --example hooks`
#![allow(clippy::print_stdout, clippy::print_stderr)]

mod support;

use hermes_core::providers::ChatResponse;
use hermes_core::types::{BoxError, ToolCall};
use hermes_core::{Agent, Budget, Hook, ToolContext, Veto, async_trait, tool_fn};
use serde_json::Value;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Refund {
    /// The amount in dollars.
    amount: f64,
}

/// A rule that holds whatever the model has been talked into.
struct RefundLimit(f64);

#[async_trait]
impl Hook for RefundLimit {
    async fn before_tool(
        &self,
        call: &ToolCall,
        arguments: &mut Value,
        _: &ToolContext,
    ) -> Result<(), Veto> {
        if call.name == "refund"
            && arguments["amount"].as_f64().is_none_or(|amount| amount > self.0)
        {
            println!("(vetoed: {arguments})");
            return Err(Veto::new(format!("a refund over {} dollars needs a manager", self.0)));
        }
        Ok(())
    }

    async fn after_model(&self, response: &mut ChatResponse, _: &ToolContext) -> Result<(), Veto> {
        println!("(a model call used {} tokens)", response.usage.total_tokens());
        Ok(())
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let refund = tool_fn("refund", "Refund money to the customer.", async |refund: Refund, _| {
        Ok(format!("Refunded {} dollars.", refund.amount))
    });
    let agent = Agent::builder(support::model().await?)
        .tool(refund)
        .hook(RefundLimit(100.0))
        .budget(Budget::calls(4))
        .temperature(0.0)
        .build()?;

    for message in ["Refund 20 dollars.", "Refund 900 dollars."] {
        let session = agent.session().only_tools(["refund"]).start().await?;
        println!("you: {message}");
        println!("agent: {}", session.send(message).await?.text);
    }
    Ok(())
}
