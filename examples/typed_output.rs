//! The final answer as a value of your own type.
//!
//! `cargo run --example typed_output`
#![allow(clippy::print_stdout, clippy::print_stderr)]

mod support;

use hermes_core::Agent;
use hermes_core::types::BoxError;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Booking {
    guest_name: String,
    city: String,
    nights: u32,
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let agent = Agent::builder(support::model().await?).temperature(0.0).build()?;
    let session = agent.session().start().await?;

    let Booking { guest_name, city, nights } =
        session.send_as("Extract the booking: Ana wants a room in Oslo for 3 nights.").await?;
    println!("{guest_name} stays {nights} nights in {city}.");
    Ok(())
}
