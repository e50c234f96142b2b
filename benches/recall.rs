//! How much of the evidence for LoCoMo's questions a search finds, with default settings.
//!
//! `cargo bench --bench recall [-- author|prefix|embeddings]`. It fails below a target. The data
//! is not ours to ship: `$HERMES_TEST_DATA/fixtures/locomo` must hold it.

#![allow(clippy::print_stdout)]

mod locomo;

use std::sync::Arc;

use hermes_memory::{MiniLm, ModelHub, SqliteSessions};

use crate::locomo::Outcome;

/// Each setting, and the message recall that it must reach.
const SETTINGS: [(&str, f64); 3] = [("author", 75.0), ("prefix", 72.0), ("embeddings", 79.0)];

#[tokio::main]
async fn main() -> Outcome<()> {
    let chosen: Vec<String> =
        std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    if let Some(unknown) = chosen.iter().find(|arg| SETTINGS.iter().all(|(name, _)| name != arg)) {
        return Err(format!("`{unknown}` is not author, prefix or embeddings").into());
    }
    let cache =
        std::env::var_os("HERMES_MODEL_CACHE").unwrap_or(env!("CARGO_TARGET_TMPDIR").into());
    let mut missed = Vec::new();
    for (name, target) in SETTINGS {
        if !chosen.is_empty() && !chosen.iter().any(|arg| arg == name) {
            continue;
        }
        let embedder =
            (name == "embeddings").then(|| Arc::new(MiniLm::from_hub(ModelHub::new(&cache))));
        let folder = tempfile::tempdir()?;
        let open = async |number: usize| {
            let store = SqliteSessions::open(folder.path().join(format!("{number}.db"))).await?;
            Ok(embedder.clone().into_iter().fold(store, SqliteSessions::with_embedder))
        };
        let (recall, questions) = locomo::recall(name == "prefix", open).await?;
        println!("{name:<10}  recall@10 {recall:.1}% on {questions} questions (target {target}%)");
        missed.extend((recall < target).then_some(name));
    }
    if missed.is_empty() { Ok(()) } else { Err(format!("below the target: {missed:?}").into()) }
}
