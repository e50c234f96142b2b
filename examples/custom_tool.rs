//! A tool of your own is a typed async function. Its context says who is asking.
//!
//! `cargo run --example custom_tool`
#![allow(clippy::print_stdout, clippy::print_stderr)]

mod support;

use hermes_core::types::BoxError;
use hermes_core::{Agent, ToolContext, ToolError, tool_fn};

/// The schema that the model sees is derived from this.
#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Order {
    /// The order number.
    id: u32,
}

async fn order_status(order: Order, context: ToolContext) -> Result<&'static str, ToolError> {
    println!("(order_status {} for {})", order.id, context.user());
    // The user comes from the session, so the model cannot ask in somebody else's name.
    match (context.user().name(), order.id) {
        (Some("ana"), 17) => Ok("Shipped. It arrives on Tuesday."),
        _ => Err(ToolError::failed("This customer has no such order.")),
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let agent = Agent::builder(support::model().await?)
        .tool(tool_fn("order_status", "Look up the status of an order.", order_status))
        .temperature(0.0)
        .build()?;

    for user in ["ana", "bo"] {
        let session = agent.session().user(user).only_tools(["order_status"]).start().await?;
        println!("to {user}: {}", session.send("What is the status of order 17?").await?.text);
    }
    Ok(())
}
