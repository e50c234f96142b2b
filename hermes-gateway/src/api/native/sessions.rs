//! Stored sessions and their transcripts.

use std::time::Duration;

use hermes_core::memory::{
    Change, Deletion, SessionInfo, SessionQuery, SessionStore, StoredMessage, StoredSession,
};
use hermes_core::types::text::preview;
use hermes_core::types::{Part, Role, Scope};
use hermes_core::{SessionId, UserId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::Result;
use crate::api::call::{Call, Json, Query, within};
use crate::api::error::ApiError;
use crate::api::records::seconds;
use crate::api::reply::{Deleted, List, Status};
use crate::api::run::{self, Entry};

/// How long a change waits for a session that is in a turn.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Serialize, JsonSchema)]
pub(super) struct Session {
    id: String,
    /// The guest whose it is, or null for the owner.
    user_id: Option<String>,
    source: String,
    model: Option<String>,
    title: Option<String>,
    /// In a listing, for a session with no title: how it begins.
    preview: Option<String>,
    parent_session_id: Option<String>,
    started_at: f64,
    last_active: f64,
    end_reason: Option<String>,
    message_count: u64,
    api_call_count: u64,
    input_tokens: u64,
    output_tokens: u64,
    estimated_cost_usd: Option<f64>,
}

impl From<SessionInfo> for Session {
    fn from(info: SessionInfo) -> Self {
        Self {
            id: info.id.to_string(),
            user_id: info.user.name().map(Into::into),
            source: info.source,
            model: info.model,
            title: info.title,
            preview: None,
            parent_session_id: info.parent.map(|parent| parent.id().to_string()),
            started_at: seconds(info.started_at),
            last_active: seconds(info.last_active),
            end_reason: info.end_reason,
            message_count: info.message_count,
            api_call_count: info.model_calls,
            input_tokens: info.usage.input_tokens,
            output_tokens: info.usage.output_tokens,
            estimated_cost_usd: info.usage.cost_usd,
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub(in crate::api) struct OneSession {
    /// Always `hermes.session`.
    object: &'static str,
    session: Session,
}

async fn one(call: &Call, id: &SessionId) -> Result<OneSession> {
    let stored = call.sessions().await?.load(&call.scope(), id).await?;
    Ok(OneSession { object: "hermes.session", session: stored.info.into() })
}

/// The session in the path, if the caller may see it.
pub(super) async fn find(call: &Call) -> Result<StoredSession> {
    Ok(call.sessions().await?.load(&call.scope(), &call.id().into()).await?)
}

#[derive(Deserialize, JsonSchema)]
pub(in crate::api) struct SessionFilter {
    /// The default is 50.
    #[schemars(range(min = 1, max = 200))]
    limit: Option<u32>,
    offset: Option<u32>,
    /// Only those from this source, such as `cli`, `telegram` or `api_server`.
    source: Option<String>,
    /// Also sub-agents' sessions, and those that were replaced.
    include_children: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
pub(in crate::api) struct SessionPage {
    #[serde(flatten)]
    list: List<Session>,
    limit: usize,
    offset: usize,
    has_more: bool,
}

pub(in crate::api) async fn list(
    call: Call,
    Query(filter): Query<SessionFilter>,
) -> Result<Json<SessionPage>> {
    let limit = within("limit", filter.limit, 50, 1..=200)?;
    let mut query = SessionQuery::default();
    (query.limit, query.offset) = (limit + 1, filter.offset.unwrap_or(0) as usize);
    query.source = filter.source.filter(|source| !source.is_empty());
    query.include_hidden = filter.include_children.unwrap_or(false);
    let (store, scope) = (call.sessions().await?, call.scope());
    let mut found = store.list(&scope, &query).await?;
    let has_more = found.len() > limit;
    found.truncate(limit);
    let mut sessions = Vec::new();
    for info in found {
        let preview =
            if info.title.is_none() { opening(&*store, &scope, &info.id).await } else { None };
        sessions.push(Session { preview, ..info.into() });
    }
    Ok(Json(SessionPage { list: List::from_iter(sessions), limit, offset: query.offset, has_more }))
}

async fn opening(store: &dyn SessionStore, scope: &Scope, id: &SessionId) -> Option<String> {
    let transcript = store.transcript(scope, id).await.ok()?;
    let said = transcript.iter().filter(|stored| stored.message.role == Role::User);
    let first = said.map(|stored| stored.message.own_text()).find(|text| !text.is_empty())?;
    Some(preview(&first, 100).into())
}

#[derive(Deserialize, JsonSchema)]
pub(in crate::api) struct SessionRequest {
    /// By default one is made up.
    id: Option<String>,
    /// Another name for `id`.
    session_id: Option<String>,
    #[schemars(length(max = 100))]
    title: Option<String>,
    /// Added to the agent's prompt.
    system_prompt: Option<String>,
}

pub(in crate::api) async fn create(
    call: Call,
    Json(request): Json<SessionRequest>,
) -> Result<Status<201, OneSession>> {
    call.sessions().await?;
    let mut builder = call.agent().await?.session().user(call.user.clone()).source(run::SOURCE);
    if let Some(id) = request.id.or(request.session_id) {
        builder = builder.id(run::chosen_id("id", &id)?);
    }
    if let Some(text) = &request.system_prompt {
        builder = builder.instructions(text);
    }
    // A prompt is stored with its session's first write, which setting a title is.
    let title = request.title.or(request.system_prompt.map(|_| String::new()));
    titled(&call, &builder.start().await?, title).await
}

/// Gives a new session its title, or else takes the session back.
async fn titled(
    call: &Call,
    session: &hermes_core::Session,
    title: Option<String>,
) -> Result<Status<201, OneSession>> {
    if let Some(title) = title
        && let Err(error) = async { Ok(session.set_title(checked(title)?).await?) }.await
    {
        let deletion = Deletion::conversation(session.id().clone());
        call.sessions().await?.delete(&call.scope(), &deletion).await?;
        return Err(error);
    }
    one(call, session.id()).await.map(Status)
}

fn checked(title: String) -> Result<String> {
    let fits = title.chars().count() <= 100;
    fits.then_some(title).ok_or_else(|| ApiError::field("title", "use at most 100 characters"))
}

pub(in crate::api) async fn get(call: Call, (): ()) -> Result<Json<OneSession>> {
    one(&call, &call.id().into()).await.map(Json)
}

async fn when_free<T, E: Into<ApiError>>(work: impl Future<Output = Result<T, E>>) -> Result<T> {
    match tokio::time::timeout(PATIENCE, work).await {
        Ok(done) => done.map_err(Into::into),
        Err(_) => Err(in_a_turn()),
    }
}

fn in_a_turn() -> ApiError {
    ApiError::conflict("the session is in a turn; cancel that, or wait for its end")
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::api) struct SessionChange {
    /// An empty one removes the title.
    #[schemars(length(max = 100))]
    title: Option<String>,
    /// Ends the session, for this reason. A later turn reopens it.
    #[schemars(length(max = 100))]
    end_reason: Option<String>,
}

pub(in crate::api) async fn update(
    call: Call,
    Json(change): Json<SessionChange>,
) -> Result<Json<OneSession>> {
    let is_reason = |text: &String| text.chars().count() <= 100 && !text.contains(char::is_control);
    if !change.end_reason.iter().all(is_reason) {
        return Err(ApiError::field("end_reason", "use at most 100 characters on one line"));
    }
    let SessionInfo { id, user, .. } = find(&call).await?.info;
    if let Some(title) = change.title.map(checked).transpose()? {
        let store = call.sessions().await?;
        let mut lease = when_free(store.lock(&call.scope(), &id)).await?;
        store.write(&mut lease, vec![Change::SetTitle(title)]).await?;
    }
    if let Some(reason) = change.end_reason.filter(|reason| !reason.is_empty()) {
        resume_idle(&call, user, &id).await?.end(reason).await?;
    }
    one(&call, &id).await.map(Json)
}

async fn resume_idle(call: &Call, user: UserId, id: &SessionId) -> Result<hermes_core::Session> {
    drop(when_free(call.sessions().await?.lock(&call.scope(), id)).await?);
    Ok(call.agent().await?.session().user(user).source(run::SOURCE).resume(id.clone()).await?)
}

pub(in crate::api) async fn delete(call: Call, (): ()) -> Result<Json<Deleted>> {
    let id = find(&call).await?.info.id;
    if !Entry::live(&call, Some(id.as_str())).await?.is_empty() {
        return Err(in_a_turn());
    }
    let deleted = call.sessions().await?.delete(&call.scope(), &Deletion::conversation(id)).await?;
    crate::api::forget_sessions(call.store(), &deleted).await?;
    if let Some(memory) = call.agent().await?.memory_provider() {
        for session in &deleted {
            memory.discard(&session.user, &session.id).await?;
        }
    }
    Ok(Json(Deleted::new("hermes.session.deleted", call.id())))
}

#[derive(Deserialize, JsonSchema)]
pub(in crate::api) struct ForkRequest {
    #[schemars(length(max = 100))]
    title: Option<String>,
}

pub(in crate::api) async fn fork(
    call: Call,
    Json(request): Json<ForkRequest>,
) -> Result<Status<201, OneSession>> {
    let SessionInfo { id, user, .. } = find(&call).await?.info;
    let copy = resume_idle(&call, user, &id).await?.branch().await?;
    titled(&call, &copy, request.title).await
}

/// One entry of a transcript.
#[derive(Serialize, JsonSchema)]
pub(in crate::api) struct TranscriptMessage {
    id: i64,
    /// `user`, `assistant` or `tool`.
    role: &'static str,
    content: String,
    /// How many pictures go with it.
    images: usize,
    reasoning: Option<String>,
    tool_calls: Option<Vec<ToolCall>>,
    /// For a tool's result: the call that it answers, its tool, and whether it failed.
    tool_call_id: Option<String>,
    tool_name: Option<String>,
    is_error: bool,
    timestamp: f64,
    finish_reason: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct ToolCall {
    id: String,
    r#type: &'static str,
    function: Function,
}

#[derive(Serialize, JsonSchema)]
struct Function {
    name: String,
    arguments: String,
}

impl TranscriptMessage {
    /// `None` for a note that the agent wrote to the model alone.
    fn of(stored: StoredMessage) -> Option<Self> {
        let (message, result) = (&stored.message, stored.message.tool_result());
        let calls = message.tool_calls().cloned().map(|call| ToolCall {
            id: call.id,
            r#type: "function",
            function: Function { name: call.name, arguments: call.arguments },
        });
        let is_note = |part: &Part| matches!(part, Part::Text(text) if text.injected);
        (!message.parts.iter().all(is_note)).then(|| Self {
            id: stored.id.get(),
            role: message.role.as_str(),
            content: message.own_text().into(),
            images: message.parts.iter().filter(|part| matches!(part, Part::Image(_))).count(),
            reasoning: Some(message.reasoning().into_owned()).filter(|text| !text.is_empty()),
            tool_calls: Some(calls.collect::<Vec<_>>()).filter(|calls| !calls.is_empty()),
            tool_call_id: result.map(|result| result.call_id.clone()),
            tool_name: result.map(|result| result.name.clone()),
            is_error: result.is_some_and(|result| result.is_error),
            timestamp: seconds(stored.timestamp),
            finish_reason: stored.finish_reason.clone(),
        })
    }
}

#[derive(Serialize, JsonSchema)]
pub(in crate::api) struct Transcript {
    #[serde(flatten)]
    list: List<TranscriptMessage>,
    session_id: String,
}

pub(in crate::api) async fn messages(call: Call, (): ()) -> Result<Json<Transcript>> {
    let stored = call.sessions().await?.transcript(&call.scope(), &call.id().into()).await?;
    let list = stored.into_iter().filter_map(TranscriptMessage::of).collect();
    Ok(Json(Transcript { list, session_id: call.id().into() }))
}
