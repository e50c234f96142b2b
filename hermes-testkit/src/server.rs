//! The loopback server.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::extract::{DefaultBodyLimit, State};
use axum::http::HeaderMap;
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::loopback::Loopback;
use crate::{Reply, lock};

struct Script {
    reply: Box<dyn FnMut(&Value) -> Reply + Send>,
    requests: Vec<Value>,
    authorizations: Vec<Option<String>>,
}

/// A model server on loopback, for sync and async tests alike.
/// It offers one model, `test-model`, and stops when dropped.
pub struct ModelServer {
    base_url: String,
    script: Arc<Mutex<Script>>,
    _server: Loopback,
}

impl ModelServer {
    /// Gives these replies in order, and then status 400.
    pub fn new(replies: impl IntoIterator<Item = impl Into<Reply>>) -> Self {
        let mut replies: VecDeque<Reply> = replies.into_iter().map(Into::into).collect();
        Self::from_fn(move |_| {
            replies
                .pop_front()
                .unwrap_or_else(|| Reply::error(400, "the script has no more replies"))
        })
    }

    /// Works out each reply from the request's body.
    pub fn from_fn(reply: impl FnMut(&Value) -> Reply + Send + 'static) -> Self {
        let script =
            Script { reply: Box::new(reply), requests: Vec::new(), authorizations: Vec::new() };
        let script = Arc::new(Mutex::new(script));
        let routes = Router::new()
            .route("/v1/chat/completions", post(answer))
            .route("/v1/models", get(async || Json(json!({"data": [{"id": "test-model"}]}))))
            .layer(DefaultBodyLimit::disable())
            .with_state(script.clone());
        let server = Loopback::serve(routes);
        Self { base_url: format!("{}/v1", server.url), script, _server: server }
    }

    /// The address to give a provider. It ends in `/v1`.
    pub fn base_url(&self) -> &str {
        &self.base_url
    }

    /// The bodies of the chat requests so far.
    pub fn requests(&self) -> Vec<Value> {
        lock(&self.script).requests.clone()
    }

    /// The `Authorization` header of each chat request so far.
    pub fn authorizations(&self) -> Vec<Option<String>> {
        lock(&self.script).authorizations.clone()
    }
}

async fn answer(
    State(script): State<Arc<Mutex<Script>>>,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Response {
    let mut script = lock(&script);
    let reply = (script.reply)(&body);
    script.requests.push(body);
    script
        .authorizations
        .push(headers.get("authorization").and_then(|value| value.to_str().ok()).map(Into::into));
    reply.into_response(script.requests.len())
}
