//! Notes without the agent loop: `hermes-memory` in a loop of your own.
//!
//! `cargo run --example memory_only`
#![allow(clippy::print_stdout)]

use hermes_memory::{FileMemory, NoteEdit, Notebook};
use hermes_types::{BoxError, Scope, Tool, ToolContext};
use serde_json::json;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let dir = tempfile::tempdir()?;
    let notebook = Notebook::new(FileMemory::open(dir.path())?);

    // Your code can write notes.
    notebook.edit(&Scope::Shared, &[NoteEdit::add("The shop opens at 9:00.")]).await?;

    // So can your model: offer it `tool.spec()`, and pass its calls on with who is asking.
    let tool = notebook.tool();
    let ana = ToolContext::new("ana", "first-chat");
    for call in [
        json!({"action": "add", "target": "user", "content": "Ana lives in Porto."}),
        json!({"action": "replace", "target": "user", "old_text": "Porto", "content": "Ana lives in Lisbon."}),
    ] {
        println!("{}", tool.call(call, &ana).await?.content);
    }

    // A later run puts the notes in its system prompt. Each user sees only their own.
    let notebook = Notebook::new(FileMemory::open(dir.path())?);
    for user in ["ana", "ben"] {
        println!("\nThe prompt for {user}:\n{}", notebook.prompt(Some(&user.into())).await.text);
    }

    // What was replaced is still there.
    for note in notebook.history(&ana.scope(), "porto").await? {
        println!("\nIn the history: {} ({})", note.text, note.reason);
    }
    Ok(())
}
