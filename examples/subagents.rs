//! An agent hands work to a sub-agent. Both draw on one budget, and the caller sees both.
//!
//! `cargo run --example subagents`
#![allow(clippy::print_stdout, clippy::print_stderr)]

mod support;

use hermes_core::types::BoxError;
use hermes_core::types::text::preview;
use hermes_core::{Agent, Budget, Delegation, Event};

fn show(who: &str, event: &Event) {
    match event {
        Event::ToolStarted { call, .. } => {
            println!("{who} calls {} {}", call.name, preview(&call.arguments, 200))
        }
        Event::Subagent { event, .. } => show("  the sub-agent", event),
        Event::Done(outcome) => {
            println!("{who}, after {} model calls: {}", outcome.model_calls, outcome.text)
        }
        _ => {}
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let agent = Agent::builder(support::model().await?)
        .delegation(Delegation::default().with_max_parallel(2))
        .budget(Budget::calls(8))
        .temperature(0.0)
        .build()?;

    let session = agent.session().only_tools(["delegate_task"]).start().await?;
    let mut turn =
        session.stream("Call delegate_task with the goal \"What is the capital of Norway?\"");
    while let Some(event) = turn.next().await {
        show("the agent", &event?);
    }
    Ok(())
}
