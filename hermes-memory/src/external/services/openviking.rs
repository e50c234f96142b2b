//! OpenViking.

use std::sync::Arc;

use async_trait::async_trait;
use hermes_types::{Tool, UserId};
use serde_json::{Value, json};

use super::http::{Api, Call, ServiceAccess};
use super::tools::Facts;
use super::{guests_only, session_key, sides, space_of, texts};
use crate::disk::digest;
use crate::{EndedSession, FinishedTurn, MemoryError, MemoryErrorKind, MemoryProvider, Prefetch};

const KEY_HEADERS: &[(&str, &str)] = &[("authorization", "Bearer "), ("x-api-key", "")];
const MIN_SCORE: f64 = 0.15;

/// [OpenViking](https://openviking.ai), which extracts memories when a session ends. The space is
/// the agent's peer, by default `hermes`.
///
/// A key fixes the OpenViking user, so each guest is a peer of that user, and their sessions may
/// write to that peer alone.
#[derive(Clone, Debug)]
pub struct OpenViking {
    api: Api,
    agent: String,
    account: String,
    user: String,
}

impl OpenViking {
    /// The server at `http://127.0.0.1:1933`, or at the given address.
    pub fn new(access: &ServiceAccess) -> Result<Self, MemoryError> {
        let api = Api::new("openviking", access, "http://127.0.0.1:1933", KEY_HEADERS)?;
        Ok(Self {
            api,
            agent: access.space("hermes"),
            account: "default".into(),
            user: "default".into(),
        })
    }

    /// Sets who we are to a server that has no keys. Both are `default` at first.
    pub fn with_identity(mut self, account: impl Into<String>, user: impl Into<String>) -> Self {
        (self.account, self.user) = (account.into(), user.into());
        self
    }

    fn acting_for<'a>(&self, user: &UserId, call: Call<'a>) -> Call<'a> {
        self.identified(call).header("x-openviking-actor-peer", &space_of(&self.agent, user))
    }

    fn identified<'a>(&self, call: Call<'a>) -> Call<'a> {
        if self.api.has_key() {
            return call;
        }
        call.header("x-openviking-account", &self.account).header("x-openviking-user", &self.user)
    }

    fn post(&self, user: &UserId, path: &[&str], body: Value) -> Call<'_> {
        self.acting_for(user, self.api.post(&[&["api", "v1"], path].concat(), body))
    }

    fn peer_root(&self, user: &UserId) -> String {
        format!("viking://~/peers/{}", space_of(&self.agent, user))
    }

    /// What the ids of a user's sessions start with.
    fn session_prefix(&self, user: &UserId) -> String {
        if user.is_owner() { String::new() } else { format!("{}-", space_of(&self.agent, user)) }
    }
}

#[async_trait]
impl MemoryProvider for OpenViking {
    fn name(&self) -> &str {
        "openviking"
    }

    async fn prefetch(&self, request: &Prefetch) -> Result<Vec<String>, MemoryError> {
        let mut targets = vec![format!("{}/memories", self.peer_root(&request.user))];
        targets.extend(request.user.is_owner().then(|| "viking://~/memories".to_owned()));
        let body = json!({
            "query": request.query,
            "target_uri": targets,
            "limit": request.limit,
            "score_threshold": MIN_SCORE,
            // The memories themselves, and not the summaries of their folders.
            "level": 2,
            "read_content": true,
        });
        let found = self.post(&request.user, &["search", "find"], body).repeatable().send().await?;
        texts(self.name(), &found["result"]["memories"], &["/content", "/abstract"])
    }

    async fn sync(&self, turn: &FinishedTurn) -> Result<(), MemoryError> {
        let (user, peer) = (&turn.user, space_of(&self.agent, &turn.user));
        let session = self.session_prefix(user) + &session_key(&turn.session);
        if !user.is_owner() {
            let policy = json!({"self": {"enabled": false}, "peer": {"enabled": true}});
            let create = self.post(
                user,
                &["sessions"],
                json!({"session_id": session, "memory_policy": policy}),
            );
            match create.repeatable().send().await {
                Err(error) if error.kind() != MemoryErrorKind::Conflict => return Err(error),
                _ => {}
            }
        }
        let messages = sides(turn).map(|(role, text)| match role {
            "user" if user.is_owner() => json!({"role": role, "content": text}),
            _ => json!({"role": role, "content": text, "peer_id": peer}),
        });
        let body = json!({"messages": Value::from_iter(messages)});
        self.post(user, &["sessions", &session, "messages", "batch"], body).send().await.map(drop)
    }

    async fn end_session(&self, ended: &EndedSession) -> Result<(), MemoryError> {
        let session = self.session_prefix(&ended.user) + &session_key(&ended.session);
        let commit = self.post(
            &ended.user,
            &["sessions", &session, "commit"],
            json!({"keep_recent_count": 0}),
        );
        commit.repeatable().send_if_found().await.map(drop)
    }

    fn tools(&self) -> Vec<Arc<dyn Tool>> {
        self.search_and_store()
    }

    async fn forget(&self, user: &UserId) -> Result<(), MemoryError> {
        guests_only(user)?;
        let list = self.acting_for(user, self.api.get(&["api", "v1", "sessions"])).send().await?;
        let (sessions, prefix) =
            (texts(self.name(), &list["result"], &["/session_id"])?, self.session_prefix(user));
        for session in sessions.iter().filter(|session| session.starts_with(&prefix)) {
            self.acting_for(user, self.api.delete(&["api", "v1", "sessions", session]))
                .send_if_found()
                .await?;
        }
        let remove = self
            .api
            .delete(&["api", "v1", "fs"])
            .query(&[("uri", &self.peer_root(user)), ("recursive", "true")]);
        // Not as that peer: the server also updates the list of peers, which a peer cannot see.
        self.identified(remove).send_if_found().await.map(drop)
    }
}

#[async_trait]
impl Facts for OpenViking {
    const SEARCH_TOOL: &str = "viking_search";
    const STORE_TOOL: &str = "viking_remember";

    /// The file is named after the fact, so storing it again changes nothing.
    async fn store(&self, user: &UserId, fact: &str) -> Result<(), MemoryError> {
        let uri = format!(
            "{}/memories/preferences/mem_{}.md",
            self.peer_root(user),
            &digest(fact.as_bytes())[..12]
        );
        let write = self.post(
            user,
            &["content", "write"],
            json!({"uri": uri, "content": fact, "mode": "create"}),
        );
        write.repeatable().send().await.map(drop)
    }
}
