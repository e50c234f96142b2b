//! Notes and skills in a loop of your own, with only `hermes-memory` and `hermes-skills`.
//!
//! `cargo run --example own_loop`
#![allow(clippy::print_stdout, reason = "an example shows its result")]

use std::error::Error;

use hermes_memory::types::{Tool, ToolContext, UserId};
use hermes_memory::{InMemoryNotes, Notebook};
use hermes_skills::{InMemorySkills, SkillFiles, Skills, compose_skill};
use serde_json::{Value, json};

enum Reply {
    Call(&'static str, Value),
    Answer(String),
}

/// Stands in for a model. A real one is also given each tool's `spec`.
fn toy_model(prompt: &str, results: &[String]) -> Reply {
    match results.last() {
        Some(result) => Reply::Answer(result.clone()),
        None if prompt.contains("Likes green tea") && prompt.contains("green-tea") => {
            Reply::Call("skill_view", json!({"name": "green-tea"}))
        }
        None => Reply::Call("memory", json!({"content": "Likes green tea"})),
    }
}

/// A new conversation of one message.
async fn converse(
    notebook: &Notebook,
    skills: &Skills,
    session: &str,
    message: &str,
) -> Result<String, Box<dyn Error>> {
    let user = UserId::new("ana");
    let notes = notebook.prompt(Some(&user)).await;
    let catalog = skills.prompt().await?;
    let prompt = format!("{}\n\n{}\n\nUser: {message}", notes.text, catalog.text);

    let mut tools: Vec<Box<dyn Tool>> = vec![Box::new(notebook.tool())];
    tools.extend(skills.tools().into_iter().map(|tool| Box::new(tool) as _));
    let context = ToolContext::new(user, session);
    let mut results = Vec::new();
    loop {
        let (name, arguments) = match toy_model(&prompt, &results) {
            Reply::Call(name, arguments) => (name, arguments),
            Reply::Answer(text) => return Ok(text),
        };
        println!("{session}: {name} {arguments}");
        let tool = tools.iter().find(|tool| tool.spec().name == name).ok_or("No such tool")?;
        // A tool's error is written for the model, so it is a result like any other.
        let result = tool.call(arguments, &context).await;
        results.push(result.map_or_else(|error| error.to_string(), |output| output.content));
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let notebook = Notebook::new(InMemoryNotes::new());
    let tea = compose_skill("green-tea", "Brew green tea.", "Steep for two minutes.");
    let skills = Skills::new(InMemorySkills::new().with_skill("green-tea", SkillFiles::new(tea)));

    println!("{}", converse(&notebook, &skills, "monday", "I like green tea.").await?);
    let answer = converse(&notebook, &skills, "tuesday", "How do I make my drink?").await?;
    println!("{answer}");
    assert!(answer.contains("Steep for two minutes."));
    Ok(())
}
