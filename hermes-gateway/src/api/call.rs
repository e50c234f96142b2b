//! A request that has been admitted, and the typed inputs that are read from it.

use std::sync::Arc;

use bytes::Bytes;
use hermes_core::memory::SessionStore;
use hermes_core::skills::Skills;
use hermes_core::types::Scope;
use hermes_core::{Agent, UserId};
use http::request::Parts;
use http::{StatusCode, header};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Result;
use super::builder::State;
use super::error::ApiError;
use super::idempotency::Effects;
use super::openapi::Operation;
use crate::GatewayStore;

pub(super) struct Call {
    pub(super) state: Arc<State>,
    pub(super) user: UserId,
    pub(super) request: Parts,
    /// The values of the placeholders in the route's path.
    pub(super) params: Vec<String>,
    pub(super) body: Bytes,
    pub(super) effects: Effects,
}

impl Call {
    /// The first placeholder of the path.
    pub(super) fn id(&self) -> &str {
        self.params.first().map_or("", String::as_str)
    }

    pub(super) fn header(&self, name: &str) -> Result<Option<&str>> {
        let value = self.request.headers.get(name).map(|value| value.to_str()).transpose();
        value.map_err(|_| ApiError::field(name, "this header must be ASCII"))
    }

    /// What the caller may look at. The owner has the operator's view.
    pub(super) fn scope(&self) -> Scope {
        if self.user.is_owner() { Scope::Shared } else { Scope::User(self.user.clone()) }
    }

    pub(super) fn store(&self) -> &dyn GatewayStore {
        &*self.state.store
    }

    pub(super) async fn agent(&self) -> Result<Agent> {
        self.state.factory.agent().await.map_err(|error| {
            tracing::error!(%error, "the API has no agent");
            let cause = if self.user.is_owner() { error.to_string() } else { "try later".into() };
            let message = format!("the agent cannot be started: {cause}");
            ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "agent_unavailable", message)
        })
    }

    pub(super) async fn sessions(&self) -> Result<Arc<dyn SessionStore>> {
        let agent = self.agent().await?;
        agent.sessions().cloned().ok_or_else(|| ApiError::not_configured("session store"))
    }

    pub(super) async fn skills(&self) -> Result<Skills> {
        let skills = self.agent().await?.skills();
        Ok(skills.ok_or_else(|| ApiError::not_configured("skills"))?.for_user(&self.user))
    }
}

/// What a handler takes. The same type reads the request and describes it.
pub(super) trait Input: Sized + Send + 'static {
    fn read(call: &Call) -> Result<Self>;
    fn describe(operation: &mut Operation<'_>);
}

impl Input for () {
    fn read(_: &Call) -> Result<Self> {
        Ok(())
    }

    fn describe(_: &mut Operation<'_>) {}
}

impl<A: Input, B: Input> Input for (A, B) {
    fn read(call: &Call) -> Result<Self> {
        Ok((A::read(call)?, B::read(call)?))
    }

    fn describe(operation: &mut Operation<'_>) {
        A::describe(operation);
        B::describe(operation);
    }
}

/// The query string.
pub(super) struct Query<T>(pub(super) T);

impl<T: DeserializeOwned + JsonSchema + Send + 'static> Input for Query<T> {
    fn read(call: &Call) -> Result<Self> {
        let query = axum::extract::Query::try_from_uri(&call.request.uri);
        query.map(|query| Self(query.0)).map_err(|error| ApiError::invalid(error.body_text()))
    }

    fn describe(operation: &mut Operation<'_>) {
        operation.query::<T>();
    }
}

/// A JSON body, of a request or a response. No body at all reads as `{}`.
pub(super) struct Json<T>(pub(super) T);

impl<T: DeserializeOwned + JsonSchema + Send + 'static> Input for Json<T> {
    fn read(call: &Call) -> Result<Self> {
        let charset = call.request.headers.get(header::CONTENT_TYPE);
        let charset = charset.and_then(|value| value.to_str().ok()?.split_once("charset="));
        parse(&call.body, charset.map(|(_, name)| name)).map(Self)
    }

    fn describe(operation: &mut Operation<'_>) {
        operation.body::<T>(parse::<T>(b"", None).is_err());
    }
}

fn parse<T: DeserializeOwned>(body: &[u8], charset: Option<&str>) -> Result<T> {
    let malformed = |why: String| ApiError::new(StatusCode::BAD_REQUEST, "invalid_json", why);
    // A body is often a saved file, which may have a byte-order mark or be in UTF-16.
    let text = hermes_files::decode(body);
    if text.is_guessed() {
        let sent = charset.map(|name| format!(", not {name}")).unwrap_or_default();
        return Err(malformed(format!("the body must be in UTF-8{sent}")));
    }
    let text = if body.is_empty() { "{}" } else { text.verbatim() };
    let value: Value = serde_json::from_str(text)
        .map_err(|error| malformed(format!("the body is not valid JSON: {error}")))?;
    if !value.is_object() {
        return Err(malformed("the body must be a JSON object".into()));
    }
    serde_path_to_error::deserialize(value).map_err(|error| {
        let (path, problem) = (error.path().to_string(), error.inner().to_string());
        match problem.strip_prefix("missing field `").and_then(|rest| rest.strip_suffix('`')) {
            Some(name) if path == "." => ApiError::field(name, "this field is required"),
            _ if path == "." => ApiError::invalid(problem),
            _ => ApiError::field(&path, problem),
        }
    })
}

/// A number that a request may give, within its bounds.
pub(super) fn within(
    name: &str,
    value: Option<u32>,
    default: u32,
    bounds: std::ops::RangeInclusive<u32>,
) -> Result<usize> {
    match value.unwrap_or(default) {
        value if bounds.contains(&value) => Ok(value as usize),
        _ => Err(ApiError::field(name, format!("use {} to {}", bounds.start(), bounds.end()))),
    }
}
