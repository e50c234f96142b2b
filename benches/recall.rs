//! How much of the evidence for LoCoMo's questions a search finds, with default settings.
//!
//! `cargo bench --bench recall [-- author|prefix|embeddings]`. It fails below a target. The data
//! is not ours to ship: `$HERMES_TEST_DATA/fixtures/locomo` must hold it.

#![allow(clippy::print_stdout)]

use std::collections::{HashMap, HashSet};
use std::error::Error;
use std::path::Path;
use std::sync::Arc;

use hermes_memory::{
    Change, Embedder, MiniLm, ModelHub, NewMessage, NewSession, SearchQuery, SessionStore,
    SqliteSessions,
};
use hermes_types::{Message, MessageId, Role, Scope, Text, UserId};
use serde::Deserialize;
use serde::de::DeserializeOwned;

type Outcome<T> = Result<T, Box<dyn Error>>;

/// Each setting, and the message recall that it must reach.
const SETTINGS: [(&str, f64); 3] = [("author", 75.0), ("prefix", 72.0), ("embeddings", 79.0)];

#[derive(Deserialize)]
struct Line {
    session: u32,
    date: jiff::civil::DateTime,
    dia_id: String,
    speaker: String,
    text: String,
}

#[derive(Deserialize)]
struct Question {
    question: String,
    evidence: HashSet<String>,
}

fn read<T: DeserializeOwned>(path: &Path) -> Outcome<Vec<T>> {
    Ok(std::fs::read_to_string(path)?
        .lines()
        .map(serde_json::from_str)
        .collect::<Result<_, _>>()?)
}

/// Stores a conversation, and returns the id of each line.
async fn load(store: &SqliteSessions, lines: &[Line], prefix: bool) -> Outcome<Vec<MessageId>> {
    let mut ids = Vec::new();
    for session in lines.chunk_by(|a, b| a.session == b.session) {
        let mut changes = Vec::new();
        for line in session {
            let role = if line.speaker == lines[0].speaker { Role::User } else { Role::Assistant };
            let text =
                if prefix { format!("{}: {}", line.speaker, line.text) } else { line.text.clone() };
            let mut message = Message::new(role, vec![Text::new(text).into()]);
            message.author = (!prefix).then(|| line.speaker.clone());
            let time = jiff::tz::TimeZone::UTC.to_timestamp(line.date)?;
            changes.push(Change::Append(NewMessage::from(message).at(time.try_into()?)));
        }
        let new = NewSession::new(UserId::owner(), "cli");
        store.create(new.clone()).await?;
        ids.extend(store.write(&mut store.lock(&Scope::owner(), &new.id).await?, changes).await?);
    }
    store.catch_up().await?;
    Ok(ids)
}

/// For each question, the share of its evidence among the first 10 messages.
async fn measure(
    number: usize,
    prefix: bool,
    embedder: Option<Arc<dyn Embedder>>,
) -> Outcome<Vec<f64>> {
    let data = hermes_testkit::shared("fixtures/locomo");
    let lines: Vec<Line> = read(&data.join(format!("conv-{number}.jsonl")))?;
    let folder = tempfile::tempdir()?;
    let store = SqliteSessions::open(folder.path().join("state.db")).await?;
    let store = embedder.into_iter().fold(store, SqliteSessions::with_embedder);
    let by_id: HashMap<_, _> =
        load(&store, &lines, prefix).await?.into_iter().zip(&lines).collect();

    let mut recalls = Vec::new();
    for Question { question, evidence } in read(&data.join(format!("questions-{number}.jsonl")))? {
        let hits = store.search(&Scope::owner(), &SearchQuery::new(question)).await?;
        let found = hits.iter().filter(|hit| evidence.contains(&by_id[&hit.message.id].dia_id));
        recalls.push(found.count() as f64 / evidence.len() as f64);
    }
    Ok(recalls)
}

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
            (name == "embeddings").then(|| Arc::new(MiniLm::from_hub(ModelHub::new(&cache))) as _);
        let mut recalls = Vec::new();
        for number in 0..5 {
            recalls.extend(measure(number, name == "prefix", embedder.clone()).await?);
        }
        let recall = 100.0 * recalls.iter().sum::<f64>() / recalls.len() as f64;
        println!(
            "{name:<10}  recall@10 {recall:.1}% on {} questions (target {target}%)",
            recalls.len()
        );
        missed.extend((recall < target).then_some(name));
    }
    if missed.is_empty() { Ok(()) } else { Err(format!("below the target: {missed:?}").into()) }
}
