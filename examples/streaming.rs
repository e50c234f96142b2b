//! A turn as a stream of events, which is what every front end shows.
//!
//! `cargo run --example streaming`
#![allow(clippy::print_stdout, clippy::print_stderr)]

mod support;

use std::io::Write;

use hermes_core::types::BoxError;
use hermes_core::{Agent, Event};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let agent = Agent::builder(support::model().await?).temperature(0.0).build()?;
    let session = agent.session().start().await?;

    // Dropping `turn` would cancel it. So would `session.cancel()`, from any task.
    let mut turn = session.stream("Explain in two sentences why the sky is blue.");
    while let Some(event) = turn.next().await {
        match event? {
            Event::Text(text) => {
                print!("{text}");
                std::io::stdout().flush()?;
            }
            Event::Restart => println!("\n(the reply starts over)"),
            Event::Done(outcome) => {
                let usage = outcome.usage;
                println!(
                    "\n({}; {} tokens in, {} out)",
                    outcome.end, usage.input_tokens, usage.output_tokens
                );
            }
            // Later versions may add events.
            _ => {}
        }
    }
    Ok(())
}
