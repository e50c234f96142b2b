//! RetainDB.

use std::sync::Arc;

use async_trait::async_trait;
use hermes_types::{Tool, UserId};
use serde_json::{Value, json};

use super::http::{Api, ServiceAccess};
use super::tools::Facts;
use super::{guests_only, session_key, sides, space_of, texts, timestamp, unexpected};
use crate::{FinishedTurn, MemoryError, MemoryProvider, Prefetch};

const KEY_HEADERS: &[(&str, &str)] = &[("authorization", "Bearer "), ("x-api-key", "")];
const OWNER: &str = "default";

/// [RetainDB](https://retaindb.com), which extracts facts from each turn. The space is the
/// project, by default `default`, in which each user has a `user_id`.
#[derive(Clone, Debug)]
pub struct RetainDb {
    api: Api,
    project: String,
}

impl RetainDb {
    /// The hosted service, or the server at the given address.
    pub fn new(access: &ServiceAccess) -> Result<Self, MemoryError> {
        let api = Api::new("retaindb", access, "https://api.retaindb.com", KEY_HEADERS)?;
        Ok(Self { api, project: access.space("default") })
    }

    fn body(&self, user: &UserId, mut fields: Value) -> Value {
        fields["project"] = json!(self.project);
        fields["user_id"] = json!(space_of(OWNER, user));
        fields
    }
}

#[async_trait]
impl MemoryProvider for RetainDb {
    fn name(&self) -> &str {
        "retaindb"
    }

    async fn prefetch(&self, request: &Prefetch) -> Result<Vec<String>, MemoryError> {
        let top_k = request.limit.clamp(1, 50);
        let fields = json!({"query": request.query, "top_k": top_k, "include_pending": true});
        let search = self.api.post(&["v1", "memory", "search"], self.body(&request.user, fields));
        texts(
            self.name(),
            &search.repeatable().send().await?["results"],
            &["/memory/content", "/content"],
        )
    }

    async fn sync(&self, turn: &FinishedTurn) -> Result<(), MemoryError> {
        let at = timestamp(turn);
        let message = |(role, text)| json!({"role": role, "content": text, "timestamp": at});
        let (session, messages) =
            (session_key(&turn.session), Value::from_iter(sides(turn).map(message)));
        // A synchronous ingest may be refused.
        let fields = json!({"session_id": session, "messages": messages, "write_mode": "async"});
        let ingest =
            self.api.post(&["v1", "memory", "ingest", "session"], self.body(&turn.user, fields));
        ingest.header("idempotency-key", &turn.id).send().await.map(drop)
    }

    fn tools(&self) -> Vec<Arc<dyn Tool>> {
        self.search_and_store()
    }

    /// There is no route that deletes a user, so their memories go one by one.
    async fn forget(&self, user: &UserId) -> Result<(), MemoryError> {
        guests_only(user)?;
        let (user, mut deleted) = (space_of(OWNER, user), Vec::new());
        loop {
            let list = self
                .api
                .get(&["v1", "memory", "profile", &user])
                .query(&[("project", &self.project)]);
            let Some(page) = list.send_if_found().await? else { return Ok(()) };
            if page["memories"].as_array().is_some_and(Vec::is_empty) {
                return Ok(());
            }
            let ids = texts(self.name(), &page["memories"], &["/id"])?;
            if ids.is_empty() || ids == deleted {
                return Err(unexpected(self.name()));
            }
            for id in &ids {
                self.api.delete(&["v1", "memory", id]).send_if_found().await?;
            }
            deleted = ids;
        }
    }
}

#[async_trait]
impl Facts for RetainDb {
    const SEARCH_TOOL: &str = "retaindb_search";
    const STORE_TOOL: &str = "retaindb_remember";

    async fn store(&self, user: &UserId, fact: &str) -> Result<(), MemoryError> {
        let fields = json!({"content": fact, "memory_type": "factual", "importance": 0.7});
        self.api.post(&["v1", "memory"], self.body(user, fields)).send().await.map(drop)
    }
}
