//! Mem0, hosted or on a server of your own.

use std::sync::Arc;

use async_trait::async_trait;
use hermes_types::{Tool, UserId};
use serde_json::{Value, json};

use super::http::{Api, ServiceAccess};
use super::tools::Facts;
use super::{guests_only, sides, space_of, texts};
use crate::{FinishedTurn, MemoryError, MemoryProvider, Prefetch};

/// [Mem0](https://mem0.ai), which extracts facts from each turn. The space is the owner's
/// `user_id`, by default `hermes-user`.
#[derive(Clone, Debug)]
pub struct Mem0 {
    api: Api,
    hosted: bool,
    owner: String,
    agent: String,
}

impl Mem0 {
    /// The hosted platform.
    pub fn new(access: &ServiceAccess) -> Result<Self, MemoryError> {
        let api = Api::new("mem0", access, "https://api.mem0.ai", &[("authorization", "Token ")])?;
        Ok(Self { api, hosted: true, owner: access.space("hermes-user"), agent: "hermes".into() })
    }

    /// The open-source server, which has other routes.
    pub fn self_hosted(access: &ServiceAccess) -> Result<Self, MemoryError> {
        let api = Api::new("mem0", access, "http://localhost:8888", &[("x-api-key", "")])?;
        Ok(Self { api, hosted: false, owner: access.space("hermes-user"), agent: "hermes".into() })
    }

    /// Sets the `agent_id` of what is written. The default is `hermes`.
    pub fn with_agent(mut self, id: impl Into<String>) -> Self {
        self.agent = id.into();
        self
    }

    async fn add(&self, user: &UserId, messages: Value, infer: bool) -> Result<(), MemoryError> {
        let path: &[_] = if self.hosted { &["v3", "memories", "add", ""] } else { &["memories"] };
        let user = space_of(&self.owner, user);
        let body =
            json!({"messages": messages, "user_id": user, "agent_id": self.agent, "infer": infer});
        self.api.post(path, body).send().await.map(drop)
    }
}

#[async_trait]
impl MemoryProvider for Mem0 {
    fn name(&self) -> &str {
        "mem0"
    }

    async fn prefetch(&self, request: &Prefetch) -> Result<Vec<String>, MemoryError> {
        let path: &[_] = if self.hosted { &["v3", "memories", "search", ""] } else { &["search"] };
        let filters = json!({"user_id": space_of(&self.owner, &request.user)});
        let body = json!({"query": request.query, "filters": filters, "top_k": request.limit});
        let found = self.api.post(path, body).repeatable().send().await?;
        texts(self.name(), found.get("results").unwrap_or(&found), &["/memory"])
    }

    async fn sync(&self, turn: &FinishedTurn) -> Result<(), MemoryError> {
        let messages = sides(turn).map(|(role, text)| json!({"role": role, "content": text}));
        self.add(&turn.user, messages.collect(), true).await
    }

    fn tools(&self) -> Vec<Arc<dyn Tool>> {
        self.search_and_store()
    }

    async fn forget(&self, user: &UserId) -> Result<(), MemoryError> {
        guests_only(user)?;
        let path: &[_] = if self.hosted { &["v1", "memories", ""] } else { &["memories"] };
        let user = space_of(&self.owner, user);
        self.api.delete(path).query(&[("user_id", &user)]).send().await.map(drop)
    }
}

#[async_trait]
impl Facts for Mem0 {
    const SEARCH_TOOL: &str = "mem0_search";
    const STORE_TOOL: &str = "mem0_add";

    async fn store(&self, user: &UserId, fact: &str) -> Result<(), MemoryError> {
        self.add(user, json!([{"role": "user", "content": fact}]), false).await
    }
}
