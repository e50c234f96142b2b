//! Hindsight, hosted or on a server of your own.

use std::sync::Arc;

use async_trait::async_trait;
use hermes_types::{Tool, UserId};
use serde_json::{Value, json};

use super::http::{Api, BEARER, Call, ServiceAccess};
use super::tools::Facts;
use super::{guests_only, session_key, space_of, texts, timestamp, transcript};
use crate::{FinishedTurn, MemoryError, MemoryProvider, Prefetch};

/// [Hindsight](https://hindsight.vectorize.io), which extracts facts from each turn. The space is
/// the owner's bank, by default `hermes`, and each guest has a bank.
#[derive(Clone, Debug)]
pub struct Hindsight {
    api: Api,
    bank: String,
}

impl Hindsight {
    /// The hosted service, or the server at the given address.
    pub fn new(access: &ServiceAccess) -> Result<Self, MemoryError> {
        let api = Api::new("hindsight", access, "https://api.hindsight.vectorize.io", BEARER)?;
        Ok(Self { api, bank: access.space("hermes") })
    }

    fn post(&self, user: &UserId, path: &[&str], body: Value) -> Call<'_> {
        let bank = space_of(&self.bank, user);
        self.api.post(&[&["v1", "default", "banks", &bank], path].concat(), body)
    }
}

#[async_trait]
impl MemoryProvider for Hindsight {
    fn name(&self) -> &str {
        "hindsight"
    }

    async fn prefetch(&self, request: &Prefetch) -> Result<Vec<String>, MemoryError> {
        // Observations alone would miss what has not been consolidated yet.
        let types = ["observation", "world", "experience"];
        let body =
            json!({"query": request.query, "types": types, "budget": "mid", "max_tokens": 1024});
        let recall = self.post(&request.user, &["memories", "recall"], body).repeatable();
        let Some(found) = recall.send_if_found().await? else { return Ok(Vec::new()) };
        Ok(texts(self.name(), &found["results"], &["/text"])?
            .into_iter()
            .take(request.limit)
            .collect())
    }

    async fn sync(&self, turn: &FinishedTurn) -> Result<(), MemoryError> {
        let item = json!({
            "content": transcript(turn),
            "context": "a conversation between the user and their assistant",
            "timestamp": timestamp(turn),
            "document_id": turn.id,
            "tags": [format!("session:{}", session_key(&turn.session))],
        });
        let body = json!({"items": [item], "async": true, "operation_id": turn.id});
        self.post(&turn.user, &["memories"], body).repeatable().send().await.map(drop)
    }

    fn tools(&self) -> Vec<Arc<dyn Tool>> {
        self.search_and_store()
    }

    async fn forget(&self, user: &UserId) -> Result<(), MemoryError> {
        guests_only(user)?;
        let bank = space_of(&self.bank, user);
        self.api.delete(&["v1", "default", "banks", &bank]).send_if_found().await.map(drop)
    }
}

#[async_trait]
impl Facts for Hindsight {
    const SEARCH_TOOL: &str = "hindsight_recall";
    const STORE_TOOL: &str = "hindsight_retain";

    async fn store(&self, user: &UserId, fact: &str) -> Result<(), MemoryError> {
        let body = json!({"items": [{"content": fact}], "async": true});
        self.post(user, &["memories"], body).send().await.map(drop)
    }
}
