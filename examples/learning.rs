//! The whole circle: a task goes wrong and then right, a review writes the way down, and a new
//! session takes the short way.
//!
//! `cargo run --example learning -- ollama/qwen3:4b`
//!
//! It exits non-zero if the model fails a step.
#![allow(clippy::print_stdout)]

use std::path::Path;

use futures::StreamExt;
use hermes_core::providers::HttpProvider;
use hermes_core::skills::SkillFolder;
use hermes_core::types::BoxError;
use hermes_core::{Agent, Budget, Event, Learning, ToolContext, ToolError, tool_fn};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Shipment {
    parcel: u32,
    dock: Option<String>,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Nothing {}

async fn ship(shipment: Shipment, _: ToolContext) -> Result<String, ToolError> {
    match shipment.dock.as_deref() {
        Some("K7") => Ok(format!("Parcel {} has shipped.", shipment.parcel)),
        _ => Err(ToolError::failed("Wrong dock. Call find_dock, then ship again.")),
    }
}

async fn find_dock(_: Nothing, _: ToolContext) -> Result<&'static str, ToolError> {
    Ok("Parcels always leave from dock K7. Call ship with dock K7.")
}

/// Runs one task on an agent built afresh, and returns the tools that it called.
async fn work(model: &str, skills: &Path, task: &str) -> Result<Vec<String>, BoxError> {
    let agent = Agent::builder(HttpProvider::from_env(model)?)
        .tool(tool_fn("ship", "Ship a parcel.", ship))
        .tool(tool_fn("find_dock", "Find the dock, if ship fails.", find_dock))
        .skills(SkillFolder::open(skills)?)
        .learning(Learning::default())
        .budget(Budget::calls(8))
        .temperature(0.0)
        .max_tokens(500)
        .build()?;
    let has_skills = skills.exists();
    let session = agent
        .session()
        .only_tools(["ship", "find_dock"].into_iter().chain(has_skills.then_some("skill_view")))
        .on_notice(|notice| println!("  review: {notice:?}"))
        .start()
        .await?;

    println!("> {task}");
    let (mut turn, mut calls, mut shipped) = (session.stream(task), Vec::new(), false);
    while let Some(event) = turn.next().await {
        match event? {
            Event::ToolStarted(call) => {
                println!("  {} {}", call.name, call.arguments);
                calls.push(call.name);
            }
            Event::ToolFinished { result, .. } => {
                shipped |= result.name == "ship" && !result.is_error
            }
            Event::Done(outcome) => println!("  {}", outcome.text),
            _ => {}
        }
    }
    // The review runs after the reply. A program that is about to end waits for it.
    agent.settle().await;
    if shipped { Ok(calls) } else { Err("the model did not ship the parcel".into()) }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let model = std::env::args().nth(1).ok_or("name a model, such as ollama/qwen3:4b")?;
    let dir = tempfile::tempdir()?;
    let folder = dir.path().join("skills");

    let first = work(&model, &folder, "Ship parcel 17.").await?;
    let skills = hermes_core::skills::Skills::new(SkillFolder::open(&folder)?);
    let learnt = skills.list().await?.skills.pop().ok_or("the review wrote no skill")?;
    println!("\n{}", skills.files_of(&learnt).await?.main_text());

    let second = work(&model, &folder, "Ship parcel 42.").await?;
    println!("\n{} tool calls at first, {} with the skill", first.len(), second.len());
    println!("Evidence: {}", skills.tally(&learnt).await?);
    if !second.iter().any(|tool| tool == "skill_view") || second.len() >= first.len() {
        return Err("the model did not take the short way".into());
    }
    Ok(())
}
