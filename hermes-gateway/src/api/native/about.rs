//! The server itself: health, discovery, metrics and reloading.

use hermes_core::memory::SessionQuery;
use hermes_core::types::Scope;
use http::StatusCode;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::api::call::{Call, Json};
use crate::api::error::ApiError;
use crate::api::reply::{DONE, Done, List, OpenMetrics};
use crate::api::run::Entry;
use crate::api::table::ROUTES;
use crate::api::{Api, Result};

const PLATFORM: &str = "hermes-agent";

#[derive(Serialize, JsonSchema)]
pub(in crate::api) struct Health {
    /// Always `ok`.
    status: &'static str,
    platform: &'static str,
    version: &'static str,
}

const HEALTHY: Health =
    Health { status: "ok", platform: PLATFORM, version: env!("CARGO_PKG_VERSION") };

pub(in crate::api) async fn health(_: Call, (): ()) -> Result<Json<Health>> {
    Ok(Json(HEALTHY))
}

#[derive(Serialize, JsonSchema)]
pub(in crate::api) struct Readiness {
    #[serde(flatten)]
    health: Health,
    /// The model that new sessions run on.
    model: String,
    /// The API's turns that are running, in all processes.
    active_agents: usize,
}

pub(in crate::api) async fn readiness(call: Call, (): ()) -> Result<Json<Readiness>> {
    let agent = call.agent().await?;
    if let Some(sessions) = agent.sessions() {
        let mut one = SessionQuery::default();
        one.limit = 1;
        sessions.list(&Scope::owner(), &one).await?;
    }
    let active_agents = Entry::live(&call, None).await?.len();
    Ok(Json(Readiness { health: HEALTHY, model: agent.model().name, active_agents }))
}

pub(in crate::api) async fn openapi(_: Call, (): ()) -> Result<Json<&'static Value>> {
    Ok(Json(Api::openapi()))
}

pub(in crate::api) async fn metrics(call: Call, (): ()) -> Result<OpenMetrics> {
    call.state.metrics.text().map(OpenMetrics).map_err(ApiError::internal)
}

pub(in crate::api) async fn reload(call: Call, (): ()) -> Result<Json<Done>> {
    call.state.factory.reload().await.map(|()| DONE).map_err(|error| {
        let message = format!("the old settings stay in force: {error}");
        ApiError::new(StatusCode::CONFLICT, "invalid_config", message).without_retry()
    })
}

#[derive(Serialize, JsonSchema)]
pub(in crate::api) struct Model {
    id: String,
    /// Always `model`.
    object: &'static str,
    created: u64,
    owned_by: &'static str,
}

fn own_model(call: &Call) -> Model {
    Model { id: call.state.model_name.clone(), object: "model", created: 0, owned_by: "hermes" }
}

pub(in crate::api) async fn models(call: Call, (): ()) -> Result<Json<List<Model>>> {
    Ok(Json(List::from_iter([own_model(&call)])))
}

pub(in crate::api) async fn model(call: Call, (): ()) -> Result<Json<Model>> {
    let model = own_model(&call);
    if model.id != call.id() {
        let message = format!("the only model here is `{}`", model.id);
        return Err(ApiError::new(StatusCode::NOT_FOUND, "model_not_found", message));
    }
    Ok(Json(model))
}

#[derive(Serialize, JsonSchema)]
pub(in crate::api) struct Capabilities {
    object: &'static str,
    platform: &'static str,
    model: String,
    /// The caller's name, or null for the owner.
    user: Option<String>,
    /// Whether each feature is there, under the original's names.
    features: std::collections::BTreeMap<&'static str, bool>,
    /// Every route, as `METHOD PATH`.
    routes: Vec<String>,
    max_body_bytes: usize,
}

pub(in crate::api) async fn capabilities(call: Call, (): ()) -> Result<Json<Capabilities>> {
    let agent = call.agent().await?;
    let groups = [
        ("chat_completions chat_completions_streaming responses_api responses_streaming", true),
        ("run_submission run_status run_events_sse run_stop run_approval_response", true),
        ("tool_progress_events approval_events", true),
        (
            "session_resources session_chat session_chat_streaming session_fork",
            agent.sessions().is_some(),
        ),
        ("memory_write_api", agent.memory().is_some()),
        ("skills_api", agent.skills().is_some()),
        ("jobs_admin", call.state.jobs.is_some()),
    ];
    let features = groups.iter().flat_map(|(names, on)| names.split(' ').map(|name| (name, *on)));
    Ok(Json(Capabilities {
        object: "hermes.api_server.capabilities",
        platform: PLATFORM,
        model: call.state.model_name.clone(),
        user: call.user.name().map(Into::into),
        features: features.collect(),
        routes: ROUTES.iter().map(|route| format!("{} {}", route.method, route.path)).collect(),
        max_body_bytes: call.state.max_body_bytes,
    }))
}

#[derive(Serialize, JsonSchema)]
pub(in crate::api) struct OfferedSkill {
    name: String,
    description: String,
    category: Option<String>,
}

pub(in crate::api) async fn skills(call: Call, (): ()) -> Result<Json<List<OfferedSkill>>> {
    let skills = match call.agent().await?.skills() {
        Some(skills) => skills.for_user(&call.user).list().await?.available().skills,
        None => Vec::new(),
    };
    let offered = skills.into_iter().map(|skill| OfferedSkill {
        name: skill.id,
        description: skill.manifest.description,
        category: skill.category,
    });
    Ok(Json(offered.collect()))
}

#[derive(Clone, Serialize, JsonSchema)]
pub(in crate::api) struct Toolset {
    pub(in crate::api) name: String,
    pub(in crate::api) enabled: bool,
    pub(in crate::api) tools: Vec<String>,
}

pub(in crate::api) async fn toolsets(call: Call, (): ()) -> Result<Json<List<Toolset>>> {
    Ok(Json(call.state.toolsets.iter().cloned().collect()))
}
