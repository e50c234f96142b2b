//! Honcho, by version 3 of its API.

use std::sync::Arc;

use async_trait::async_trait;
use hermes_types::{Tool, UserId};
use serde_json::{Value, json};

use super::http::{Api, BEARER, Call, ServiceAccess};
use super::tools::Facts;
use super::{guests_only, session_key, sides, space_of, texts, timestamp, unexpected};
use crate::{FinishedTurn, MemoryError, MemoryProvider, Prefetch};

/// [Honcho](https://honcho.dev), which builds a picture of the user from each turn. The space is
/// the owner's workspace, by default `hermes`. Each guest has a workspace, since peers within one
/// can observe each other.
#[derive(Clone, Debug)]
pub struct Honcho {
    api: Api,
    workspace: String,
    user_peer: String,
    agent_peer: String,
}

impl Honcho {
    /// The hosted service, or the server at the given address.
    pub fn new(access: &ServiceAccess) -> Result<Self, MemoryError> {
        let api = Api::new("honcho", access, "https://api.honcho.dev", BEARER)?;
        let workspace = id(&access.space("hermes"));
        Ok(Self { api, workspace, user_peer: "user".into(), agent_peer: "hermes".into() })
    }

    /// Names the owner's peer and the agent's. The defaults are `user` and `hermes`.
    pub fn with_peers(mut self, owner: &str, agent: &str) -> Self {
        (self.user_peer, self.agent_peer) = (id(owner), id(agent));
        self
    }

    fn peer(&self, user: &UserId) -> &str {
        if user.is_owner() { &self.user_peer } else { "guest" }
    }

    fn post(&self, user: &UserId, path: &[&str], body: Value) -> Call<'_> {
        let workspace = space_of(&self.workspace, user);
        self.api.post(&[&["v3", "workspaces", &workspace], path].concat(), body)
    }

    /// Gets or creates the user's workspace and both peers.
    async fn prepare(&self, user: &UserId) -> Result<(), MemoryError> {
        let workspace = json!({"id": space_of(&self.workspace, user)});
        self.api.post(&["v3", "workspaces"], workspace).repeatable().send().await?;
        let peer = |id: &str| self.post(user, &["peers"], json!({"id": id})).repeatable().send();
        futures::try_join!(peer(self.peer(user)), peer(&self.agent_peer)).map(drop)
    }
}

fn id(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-")
}

#[async_trait]
impl MemoryProvider for Honcho {
    fn name(&self) -> &str {
        "honcho"
    }

    async fn prefetch(&self, request: &Prefetch) -> Result<Vec<String>, MemoryError> {
        let workspace = space_of(&self.workspace, &request.user);
        let context =
            self.api.get(&["v3", "workspaces", &workspace, "peers", &self.agent_peer, "context"]);
        let most = (request.limit * 2).clamp(1, 100).to_string();
        let query = [
            ("target", self.peer(&request.user)),
            ("search_query", &request.query),
            ("max_conclusions", &most),
        ];
        let Some(context) = context.query(&query).send_if_found().await? else {
            return Ok(Vec::new());
        };
        context.get("peer_id").ok_or_else(|| unexpected(self.name()))?;
        let card = context["peer_card"].as_array().into_iter().flatten();
        Ok(card
            .chain([&context["representation"]])
            .filter_map(Value::as_str)
            .map(str::to_owned)
            .collect())
    }

    async fn sync(&self, turn: &FinishedTurn) -> Result<(), MemoryError> {
        let (user, session) = (&turn.user, session_key(&turn.session));
        self.prepare(user).await?;
        let peers = json!({
            self.peer(user): {"observe_me": true, "observe_others": false},
            &self.agent_peer: {"observe_me": false, "observe_others": true},
        });
        self.post(user, &["sessions"], json!({"id": session, "peers": peers}))
            .repeatable()
            .send()
            .await?;
        let messages = sides(turn).map(|(role, text)| {
            let peer = if role == "user" { self.peer(user) } else { &self.agent_peer };
            json!({"peer_id": peer, "content": text, "created_at": timestamp(turn)})
        });
        let body = json!({"messages": Value::from_iter(messages)});
        self.post(user, &["sessions", &session, "messages"], body).send().await.map(drop)
    }

    fn tools(&self) -> Vec<Arc<dyn Tool>> {
        self.search_and_store()
    }

    /// Deletes the sessions first, since a workspace that has active ones may be refused.
    async fn forget(&self, user: &UserId) -> Result<(), MemoryError> {
        guests_only(user)?;
        let (workspace, mut sessions) = (space_of(&self.workspace, user), Vec::new());
        for page in 1.. {
            let list = self.post(user, &["sessions", "list"], json!({})).repeatable();
            let list = list.query(&[("page", &page.to_string())]).send_if_found().await?;
            let Some(list) = list else { return Ok(()) };
            sessions.extend(texts(self.name(), &list["items"], &["/id"])?);
            if list["pages"].as_u64() <= Some(page) {
                break;
            }
        }
        for session in &sessions {
            self.api
                .delete(&["v3", "workspaces", &workspace, "sessions", session])
                .send_if_found()
                .await?;
        }
        self.api.delete(&["v3", "workspaces", &workspace]).send_if_found().await.map(drop)
    }
}

#[async_trait]
impl Facts for Honcho {
    const SEARCH_TOOL: &str = "honcho_search";
    const STORE_TOOL: &str = "honcho_conclude";
    const STORE_ARGUMENT: &str = "conclusion";

    /// What has been concluded about the user, then what they said.
    async fn search(&self, request: &Prefetch) -> Result<Vec<String>, MemoryError> {
        let Prefetch { user, query, limit, .. } = request;
        let filters = json!({"observer_id": self.agent_peer, "observed_id": self.peer(user)});
        let ask = |path: &[&str], body| self.post(user, path, body).repeatable().send_if_found();
        let (concluded, said) = futures::try_join!(
            ask(
                &["conclusions", "query"],
                json!({"query": query, "top_k": limit, "filters": filters})
            ),
            ask(&["peers", self.peer(user), "search"], json!({"query": query, "limit": limit})),
        )?;
        let lists =
            concluded.iter().chain(&said).map(|list| texts(self.name(), list, &["/content"]));
        Ok(lists.collect::<Result<Vec<_>, _>>()?.concat())
    }

    async fn store(&self, user: &UserId, fact: &str) -> Result<(), MemoryError> {
        self.prepare(user).await?;
        let conclusion = json!({"content": fact, "observer_id": self.agent_peer, "observed_id": self.peer(user)});
        self.post(user, &["conclusions"], json!({"conclusions": [conclusion]}))
            .send()
            .await
            .map(drop)
    }
}
