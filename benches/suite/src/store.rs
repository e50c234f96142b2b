//! Searching and adding to a history that `corpus` wrote.

use std::path::Path;
use std::time::Instant;

use hermes_memory::{Change, NewSession, SearchQuery, SessionStore, SqliteSessions};
use hermes_types::{Message, Scope, UserId};

use crate::Outcome;
use crate::corpus::Texts;
use crate::measure::Figures;

const QUERIES: &str = include_str!("../queries.json");
const ROUNDS: usize = 21;

pub(crate) async fn search(home: &Path, figures: &mut Figures) -> Outcome {
    let (store, scope) = (SqliteSessions::open(home.join("state.db")).await?, Scope::owner());
    for (kind, text) in serde_json::from_str::<Vec<(String, String)>>(QUERIES)? {
        let mut query = SearchQuery::new(text).with_limit(20);
        // As the original's results have it.
        query.context = 1;
        figures.add(&format!("{kind}: hits"), store.search(&scope, &query).await?.len() as f64);
        for _ in 0..ROUNDS {
            figures.cpu(&kind, store.search(&scope, &query)).await?;
        }
    }
    Ok(())
}

pub(crate) async fn append(home: &Path, count: usize, figures: &mut Figures) -> Outcome {
    let store = SqliteSessions::open(home.join("state.db")).await?;
    let session = NewSession::new(UserId::owner(), "cli");
    store.create(session.clone()).await?;
    let (mut lease, mut texts) = (store.lock(&Scope::owner(), &session.id).await?, Texts::new(3));
    for _ in 0..count {
        let change = Change::Append(Message::user(texts.message()).into());
        let start = Instant::now();
        figures.cpu("cpu", store.write(&mut lease, vec![change])).await?;
        figures.add("wall", start.elapsed().as_secs_f64() * 1e3);
    }
    Ok(())
}
