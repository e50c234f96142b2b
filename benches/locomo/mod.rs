//! Asks LoCoMo's questions of a session store.

use std::collections::{HashMap, HashSet};
use std::error::Error;
use std::path::Path;

use hermes_memory::{Change, NewMessage, NewSession, SearchQuery, SessionStore};
use hermes_types::{Message, MessageId, Role, Scope, Text, UserId};
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub(crate) type Outcome<T> = Result<T, Box<dyn Error>>;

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
async fn load(store: &dyn SessionStore, lines: &[Line], prefix: bool) -> Outcome<Vec<MessageId>> {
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
            changes
                .push(Change::Append(NewMessage::from(message).with_timestamp(time.try_into()?)));
        }
        let new = NewSession::new(UserId::owner(), "cli");
        store.create(new.clone()).await?;
        ids.extend(store.write(&mut store.lock(&Scope::owner(), &new.id).await?, changes).await?);
    }
    store.catch_up().await?;
    Ok(ids)
}

/// For each question, the share of its evidence among the first 10 messages.
async fn measure(store: &dyn SessionStore, number: usize, prefix: bool) -> Outcome<Vec<f64>> {
    let data = hermes_testkit::shared("fixtures/locomo");
    let lines: Vec<Line> = read(&data.join(format!("conv-{number}.jsonl")))?;
    let by_id: HashMap<_, _> = load(store, &lines, prefix).await?.into_iter().zip(&lines).collect();

    let mut recalls = Vec::new();
    for Question { question, evidence } in read(&data.join(format!("questions-{number}.jsonl")))? {
        let hits = store.search(&Scope::owner(), &SearchQuery::new(question)).await?;
        let found = hits.iter().filter(|hit| evidence.contains(&by_id[&hit.message.id].dia_id));
        recalls.push(found.count() as f64 / evidence.len() as f64);
    }
    Ok(recalls)
}

/// The mean recall in percent, and the number of questions. `open` gives an empty store for each
/// conversation. With `prefix`, a speaker's name is part of the text.
pub(crate) async fn recall<S: SessionStore>(
    prefix: bool,
    open: impl AsyncFn(usize) -> Outcome<S>,
) -> Outcome<(f64, usize)> {
    let mut recalls = Vec::new();
    for number in 0..5 {
        recalls.extend(measure(&open(number).await?, number, prefix).await?);
    }
    Ok((100.0 * recalls.iter().sum::<f64>() / recalls.len() as f64, recalls.len()))
}
