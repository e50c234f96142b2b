//! A `MemoryStore` of your own, which passes the conformance suite and keeps an agent's notes.
//!
//! `cargo run --example custom_store`
#![allow(clippy::print_stdout, reason = "an example shows its result")]

use std::collections::HashMap;

use hermes_core::memory::testing::check_memory_store;
use hermes_core::memory::{
    MemoryError, MemoryErrorKind, MemoryStore, Notes, NotesUpdate, RetiredNote,
};
use hermes_core::providers::testing::{ScriptedProvider, ScriptedReply};
use hermes_core::types::Scope;
use hermes_core::{Agent, async_trait};
use serde_json::json;
use tokio::sync::Mutex;

#[derive(Default)]
struct MapStore(Mutex<HashMap<Scope, Page>>);

#[derive(Default)]
struct Page {
    entries: Vec<String>,
    history: Vec<RetiredNote>,
}

/// A revision must differ whenever the entries do, so the entries themselves can serve.
fn notes(page: Option<&Page>) -> Notes {
    let entries = page.map(|page| page.entries.clone()).unwrap_or_default();
    let revision = json!(entries).to_string();
    Notes::new(entries, revision)
}

#[async_trait]
impl MemoryStore for MapStore {
    async fn read(&self, scope: &Scope) -> Result<Notes, MemoryError> {
        Ok(notes(self.0.lock().await.get(scope)))
    }

    async fn write(&self, scope: &Scope, update: NotesUpdate) -> Result<(), MemoryError> {
        let mut pages = self.0.lock().await;
        if notes(pages.get(scope)).revision != update.revision {
            return Err(MemoryError::new(MemoryErrorKind::Conflict, "The notes have changed"));
        }
        let page = pages.entry(scope.clone()).or_default();
        page.entries = update.entries;
        for note in update.retired {
            page.history.push(note.with_id(page.history.len() as u64));
        }
        Ok(())
    }

    async fn history(&self, scope: &Scope) -> Result<Vec<RetiredNote>, MemoryError> {
        Ok(self.0.lock().await.get(scope).map(|page| page.history.clone()).unwrap_or_default())
    }

    async fn erase(&self, scope: &Scope) -> Result<(), MemoryError> {
        self.0.lock().await.remove(scope);
        Ok(())
    }

    async fn scopes(&self) -> Result<Vec<Scope>, MemoryError> {
        let pages = self.0.lock().await;
        let used = pages.iter().filter(|(_, page)| page.entries.len() + page.history.len() > 0);
        Ok(used.map(|(scope, _)| scope.clone()).collect())
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    check_memory_store(&MapStore::default()).await;
    println!("The store passes its suite.");

    let save = ScriptedReply::call("memory", json!({"content": "Lives in Porto"}));
    let model = ScriptedProvider::new([save, "Noted.".into()]);
    let agent = Agent::builder(model).memory(MapStore::default()).build()?;
    agent.session().user("ana").start().await?.send("I live in Porto.").await?;

    for (user, expected) in [("ana", true), ("ben", false)] {
        let prompt = agent.session().user(user).start().await?.system_prompt().await;
        let knows = prompt.contains("Lives in Porto");
        println!("A new session of {user} has the note: {knows}");
        assert_eq!(knows, expected);
    }
    Ok(())
}
