//! The whole circle: a task goes wrong and then right, a review writes the way down, and a new
//! session takes the short way.
//!
//! `cargo run --example learning` uses a scripted model, so that it shows the mechanism anywhere.
//! With `-- --real` it uses yours, and exits non-zero if that model fails a step.
#![allow(clippy::print_stdout, clippy::print_stderr)]

mod support;

use std::path::Path;
use std::sync::Arc;

use hermes_core::providers::ChatRequest;
use hermes_core::providers::testing::{ScriptedProvider, ScriptedReply};
use hermes_core::skills::{SkillFolder, compose_skill};
use hermes_core::types::BoxError;
use hermes_core::{Agent, Budget, Event, Learning, Provider, ToolContext, ToolError, tool_fn};
use serde_json::json;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Shipment {
    parcel: String,
    dock: Option<String>,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Nothing {}

async fn ship(shipment: Shipment, _: ToolContext) -> Result<String, ToolError> {
    match shipment.dock.as_deref() {
        Some("K7") => Ok(format!("Shipped: {}", shipment.parcel)),
        _ => Err(ToolError::failed("The dock is closed.")),
    }
}

async fn find_dock(_: Nothing, _: ToolContext) -> Result<&'static str, ToolError> {
    Ok("K7")
}

/// Plays the model. It knows the dock only if a tool's result or a skill in its request names it.
fn scripted(request: &ChatRequest) -> ScriptedReply {
    let last = request.messages.last().and_then(|message| message.tool_result());
    let task = request.messages[0].text();
    if request.tools.iter().any(|tool| tool.name == "skill_manage") {
        let content = compose_skill(
            "ship-parcel",
            "Ship a parcel.",
            "Use dock K7; the default one is closed.",
        );
        return match last {
            None => ScriptedReply::call(
                "skill_manage",
                json!({"action": "create", "name": "ship-parcel", "content": content}),
            ),
            Some(_) => "Saved.".into(),
        };
    }
    let parcel: String = task.chars().filter(char::is_ascii_digit).collect();
    match last {
        None if request.system.contains("ship-parcel") => {
            ScriptedReply::call("skill_view", json!({"name": "ship-parcel"}))
        }
        None => ScriptedReply::call("ship", json!({"parcel": parcel})),
        Some(result) if result.content.contains("K7") => {
            ScriptedReply::call("ship", json!({"parcel": parcel, "dock": "K7"}))
        }
        Some(result) if result.is_error => ScriptedReply::call("find_dock", json!({})),
        Some(result) => ScriptedReply::text(&result.content),
    }
}

/// Ships one parcel with an agent built afresh, and returns the tools that it called.
/// `attach` names a skill to send with the task, as `/SKILL-NAME` does.
async fn work(
    model: &Arc<dyn Provider>,
    skills: &Path,
    parcel: u32,
    attach: Option<&str>,
) -> Result<Vec<String>, BoxError> {
    let agent = Agent::builder(model.clone())
        .tool(tool_fn("ship", "Ship a parcel.", ship))
        .tool(tool_fn("find_dock", "Find the open dock.", find_dock))
        .skills(SkillFolder::open(skills)?)
        .learning(Learning::default())
        .budget(Budget::calls(8))
        .temperature(0.0)
        .max_tokens(500)
        .build()?;
    // A small model does best with few tools.
    let may_load = skills.exists() && attach.is_none();
    let session = agent
        .session()
        .only_tools(["ship", "find_dock"].into_iter().chain(may_load.then_some("skill_view")))
        .on_notice(|notice| println!("  review: {notice:?}"))
        .start()
        .await?;

    let task =
        format!("Ship parcel {parcel}. If that fails, find the open dock and ship it from there.");
    println!("> {task}");
    let task = match attach {
        Some(skill) => session.attach_skill(skill, task).await?,
        None => task.into(),
    };
    let (mut turn, mut calls, mut shipped) = (session.stream(task), Vec::new(), false);
    while let Some(event) = turn.next().await {
        match event? {
            Event::ToolStarted { call, .. } => {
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
    let model = if std::env::args().any(|argument| argument == "--real") {
        support::model().await?
    } else {
        println!("Model: a scripted one. Pass --real to use yours.");
        Arc::new(ScriptedProvider::from_fn(scripted))
    };
    let dir = tempfile::tempdir()?;
    let folder = dir.path().join("skills");

    let first = work(&model, &folder, 17, None).await?;
    let skills = hermes_core::skills::Skills::new(SkillFolder::open(&folder)?);
    let learnt = skills.list().await?.skills.pop().ok_or("the review wrote no skill")?;
    println!("\n{}", skills.files_of(&learnt).await?.main_text());

    let mut second = work(&model, &folder, 42, None).await.unwrap_or_else(|error| {
        println!("  {error}");
        Vec::new()
    });
    if !second.iter().any(|tool| tool == "skill_view") {
        println!("\nThe model did not follow the skill by itself. Once more, with it attached.");
        second = work(&model, &folder, 42, Some(&learnt.id)).await?;
    }
    println!("\n{} tool calls at first, {} with the skill", first.len(), second.len());
    println!("Evidence: {}", skills.tally(&learnt).await?);
    if second.len() < first.len() { Ok(()) } else { Err("the skill saved no step".into()) }
}
