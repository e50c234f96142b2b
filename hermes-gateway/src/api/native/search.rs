//! Searching past conversations.

use hermes_core::memory::{SearchHit, SearchQuery};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::sessions::Session;
use crate::api::Result;
use crate::api::call::{Call, Json, Query, within};
use crate::api::records::seconds;
use crate::api::reply::List;

#[derive(Deserialize, JsonSchema)]
pub(in crate::api) struct Search {
    /// A question, some keywords, or an exact string.
    #[schemars(length(min = 1))]
    q: String,
    /// The default is 20.
    #[schemars(range(min = 1, max = 200))]
    limit: Option<u32>,
    /// How many hits at most from one session. The default is 3.
    #[schemars(range(min = 1, max = 200))]
    per_session: Option<u32>,
    /// Only sessions from this source.
    source: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(in crate::api) struct Hit {
    session: Session,
    message_id: i64,
    role: &'static str,
    timestamp: f64,
    /// The part of the message that matches best.
    snippet: String,
    /// The same text in pieces. Those at odd positions, counted from 0, are the matches.
    pieces: Vec<String>,
}

impl From<SearchHit> for Hit {
    fn from(hit: SearchHit) -> Self {
        let (mut pieces, mut done) = (Vec::new(), 0);
        for range in &hit.highlights {
            let parts = hit.snippet.get(done..range.start).zip(hit.snippet.get(range.clone()));
            if let Some((plain, matched)) = parts {
                pieces.extend([plain.to_owned(), matched.to_owned()]);
                done = range.end;
            }
        }
        pieces.push(hit.snippet[done..].to_owned());
        Self {
            session: hit.session.into(),
            message_id: hit.message.id.get(),
            role: hit.message.message.role.as_str(),
            timestamp: seconds(hit.message.timestamp),
            snippet: hit.snippet,
            pieces,
        }
    }
}

pub(in crate::api) async fn search(
    call: Call,
    Query(search): Query<Search>,
) -> Result<Json<List<Hit>>> {
    let mut query =
        SearchQuery::new(search.q).with_limit(within("limit", search.limit, 20, 1..=200)?);
    query.per_session = Some(within("per_session", search.per_session, 3, 1..=200)?);
    query.source = search.source.filter(|source| !source.is_empty());
    let hits = call.sessions().await?.search(&call.scope(), &query).await?;
    Ok(Json(hits.into_iter().map(Hit::from).collect()))
}
