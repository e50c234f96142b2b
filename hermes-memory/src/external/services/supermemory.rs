//! Supermemory, by version 5 of its API.

use std::sync::Arc;

use async_trait::async_trait;
use hermes_types::{Tool, UserId};
use serde_json::{Value, json};

use super::http::{Api, BEARER, Call, ServiceAccess};
use super::tools::Facts;
use super::{guests_only, session_key, space_of, texts, timestamp, transcript};
use crate::disk::user_key;
use crate::{FinishedTurn, MemoryError, MemoryProvider, Prefetch};

/// [Supermemory](https://supermemory.ai), which extracts facts from a document that grows with
/// each turn. The space is the owner's namespace, by default `hermes`, and each guest has one.
#[derive(Clone, Debug)]
pub struct Supermemory {
    api: Api,
    namespace: String,
}

impl Supermemory {
    /// The hosted service, or the server at the given address.
    pub fn new(access: &ServiceAccess) -> Result<Self, MemoryError> {
        let api = Api::new("supermemory", access, "https://api.supermemory.ai", BEARER)?;
        let space = access.space("hermes");
        let words =
            space.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let namespace = words.collect::<Vec<_>>().join("_");
        Ok(Self { api, namespace: if namespace.is_empty() { user_key(&space) } else { namespace } })
    }

    fn post(&self, user: &UserId, route: &str, body: Value) -> Call<'_> {
        self.api.post(&["ns", &space_of(&self.namespace, user), route], body)
    }
}

#[async_trait]
impl MemoryProvider for Supermemory {
    fn name(&self) -> &str {
        "supermemory"
    }

    async fn prefetch(&self, request: &Prefetch) -> Result<Vec<String>, MemoryError> {
        let profile = self.post(&request.user, "profile", json!({})).repeatable().send_if_found();
        let (found, profile) = futures::join!(self.search(request), profile);
        let mut items = found?;
        if let Some(profile) = profile? {
            let facts = texts(self.name(), &profile["profile"]["static"], &["/memory"])?;
            items.extend(facts.into_iter().take(request.limit));
        }
        Ok(items)
    }

    async fn sync(&self, turn: &FinishedTurn) -> Result<(), MemoryError> {
        let id = session_key(&turn.session);
        let body = json!({"content": transcript(turn), "id": id, "date": timestamp(turn)});
        self.post(&turn.user, "document", body).send().await.map(drop)
    }

    fn tools(&self) -> Vec<Arc<dyn Tool>> {
        self.search_and_store()
    }

    async fn forget(&self, user: &UserId) -> Result<(), MemoryError> {
        guests_only(user)?;
        self.api.delete(&["ns", &space_of(&self.namespace, user)]).send_if_found().await.map(drop)
    }
}

#[async_trait]
impl Facts for Supermemory {
    const SEARCH_TOOL: &str = "supermemory_search";
    const STORE_TOOL: &str = "supermemory_store";

    async fn search(&self, request: &Prefetch) -> Result<Vec<String>, MemoryError> {
        let body = json!({"query": request.query, "searchMode": "hybrid", "limit": request.limit});
        match self.post(&request.user, "search", body).repeatable().send_if_found().await? {
            Some(found) => texts(self.name(), &found["results"], &["/memory", "/chunk"]),
            None => Ok(Vec::new()),
        }
    }

    async fn store(&self, user: &UserId, fact: &str) -> Result<(), MemoryError> {
        self.post(user, "document", json!({"content": fact})).send().await.map(drop)
    }
}
