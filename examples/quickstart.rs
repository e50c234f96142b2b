//! The main job, on a real model: read a file, save a fact, and know it in a new session.
//!
//! `cargo run --example quickstart`
//!
//! It uses the model that your Hermes home or an API key in the environment selects. With neither,
//! it downloads a small model (700 MB) and runs that on this machine. All it writes besides is a
//! temporary folder: your own notes and sessions are not touched.
#![allow(clippy::print_stdout, clippy::print_stderr)]

mod support;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use hermes_core::memory::FileMemory;
use hermes_core::tools::LocalEnv;
use hermes_core::types::BoxError;
use hermes_core::types::text::preview;
use hermes_core::{Agent, Budget, Event, Provider, TurnEnd};

async fn quickstart() -> Result<(), BoxError> {
    let model = support::model().await?;
    let folder = tempfile::tempdir()?;
    let folder = folder.path();

    println!("\n1. The model reads a file through a tool.");
    std::fs::write(folder.join("notes.txt"), "The release date is 14 March.\n")?;
    let agent = build_agent(model.clone(), folder).await?;
    let question = r#"Read the file "./notes.txt" and tell me the release date."#;
    let answer = ask(&agent, &["read_file"], question).await?;
    check(answer.contains("14"), "the answer does not give the date that is in the file")?;

    println!("\n2. It is told a fact, and saves it.");
    ask(&agent, &["memory"], "Save this to memory: the office cat is called Biscuit.").await?;
    let notes = ["MEMORY.md", "USER.md"].map(|name| folder.join("memories").join(name));
    let mut notes = notes.iter().filter_map(|file| std::fs::read_to_string(file).ok());
    check(notes.any(|text| text.contains("Biscuit")), "the fact is not in the notes")?;
    drop(agent);

    println!("\n3. A new agent, built from the same folder, knows it in a new session.");
    let agent = build_agent(model, folder).await?;
    let answer = ask(&agent, &[], "What is the office cat called?").await?;
    check(answer.contains("Biscuit"), "the answer does not come from memory")?;

    println!("\nAll three steps passed.");
    Ok(())
}

/// An agent that works in `folder`, and keeps its notes there.
async fn build_agent(model: Arc<dyn Provider>, folder: &Path) -> Result<Agent, BoxError> {
    let agent = Agent::builder(model)
        .memory(FileMemory::open(folder.join("memories"))?)
        .env(LocalEnv::new(folder))
        .temperature(0.0)
        .budget(Budget::calls(6));
    Ok(agent.build()?)
}

/// One turn in a new session, shown as it happens. A small model does best with few tools.
async fn ask(agent: &Agent, tools: &[&str], message: &str) -> Result<String, BoxError> {
    println!("   you: {message}");
    let session = agent.session().only_tools(tools.iter().copied()).start().await?;
    let mut turn = session.stream(message);
    let mut is_speaking = false;
    while let Some(event) = turn.next().await {
        match event? {
            Event::Text(text) => {
                let label = if std::mem::replace(&mut is_speaking, true) { "" } else { " agent: " };
                print!("{label}{text}");
                std::io::stdout().flush()?;
            }
            Event::Replied { .. } | Event::Restart if std::mem::take(&mut is_speaking) => {
                println!()
            }
            Event::ToolStarted { call, .. } => println!("  tool: {} {}", call.name, call.arguments),
            Event::ToolFinished { result, .. } => {
                println!("        {}", preview(&result.content, 100))
            }
            Event::Done(outcome) if outcome.end == TurnEnd::Complete => return Ok(outcome.text),
            Event::Done(outcome) => return Err(outcome.end.to_string().into()),
            _ => {}
        }
    }
    Err("the turn ended without an answer".into())
}

fn check(passed: bool, otherwise: &str) -> Result<(), String> {
    if passed { Ok(()) } else { Err(format!("the model failed this step: {otherwise}")) }
}

#[tokio::main]
async fn main() -> ExitCode {
    match quickstart().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
