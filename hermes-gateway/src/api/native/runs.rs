//! Starting, watching, answering and stopping runs.

use futures::StreamExt;
use http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::Result;
use crate::api::builder::MAX_FOLLOWERS;
use crate::api::call::{Call, Json, Query};
use crate::api::error::ApiError;
use crate::api::openai::input::{Input, InputMessage};
use crate::api::openai::stored::StoredResponse;
use crate::api::reply::{Events, List, Status};
use crate::api::run::{self, Client, Ending, Entry, Kind, Place, RunEvent, RunStatus, Waiting};

#[derive(Deserialize, JsonSchema)]
#[schemars(example = serde_json::json!({"input": "Hello"}))]
pub(in crate::api) struct RunRequest {
    input: Input,
    /// Added to the agent's prompt.
    instructions: Option<String>,
    /// Carries on this stored session, or starts it under this id.
    session_id: Option<String>,
    /// Carries on from this stored response, if no session is named.
    previous_response_id: Option<String>,
    /// What was said before, for a new session.
    conversation_history: Option<Vec<InputMessage>>,
}

#[derive(Serialize, JsonSchema)]
pub(in crate::api) struct Run {
    /// Always `hermes.run`.
    object: &'static str,
    run_id: String,
    session_id: String,
    status: RunStatus,
    created_at: f64,
    ended_at: Option<f64>,
    /// The `approval.request` and `question.request` events that wait for an answer.
    pending: Vec<Kind>,
    #[serde(flatten)]
    ending: Ending,
}

impl Run {
    async fn of(call: &Call, entry: Entry) -> Result<Self> {
        let mut pending = Vec::new();
        let (status, ending) = match entry.last.clone().map(|last| last.kind) {
            Some(Kind::Completed(ending)) => (RunStatus::Completed, ending),
            Some(Kind::Cancelled(ending)) => (RunStatus::Cancelled, ending),
            Some(Kind::Failed(ending)) => (RunStatus::Failed, ending),
            _ if entry.is_stopping(call.store()).await? => (RunStatus::Stopping, Ending::default()),
            _ => {
                pending = Waiting::of(call.store(), &entry.id).await?;
                let status = match pending.first().map(Waiting::is_approval) {
                    Some(true) => RunStatus::WaitingForApproval,
                    Some(false) => RunStatus::WaitingForAnswer,
                    None => RunStatus::Running,
                };
                (status, Ending::default())
            }
        };
        Ok(Self {
            object: "hermes.run",
            run_id: entry.id,
            session_id: entry.session,
            status,
            created_at: entry.created_at,
            ended_at: entry.last.map(|last| last.timestamp),
            pending: pending.iter().map(|waiting| waiting.asked().clone()).collect(),
            ending,
        })
    }
}

#[derive(Serialize, JsonSchema)]
pub(in crate::api) struct StartedRun {
    run_id: String,
    session_id: String,
    status: RunStatus,
}

pub(in crate::api) async fn create(
    call: Call,
    Json(request): Json<RunRequest>,
) -> Result<Status<202, StartedRun>> {
    let earlier = request.conversation_history.unwrap_or_default();
    let mut plan = request.input.plan(earlier, request.instructions)?;
    if let Some(id) = request.session_id {
        plan.place = Place::Named(run::chosen_id("session_id", &id)?);
    } else if let Some(id) = request.previous_response_id {
        StoredResponse::find(&call, &id).await?.carry_on(&mut plan)?;
    }
    let running = run::start(&call, plan, Client::Leaves).await?;
    let (run_id, session_id) = (running.id.clone(), running.session.id().to_string());
    Ok(Status(StartedRun { run_id, session_id, status: RunStatus::Started }))
}

#[derive(Deserialize, JsonSchema)]
pub(in crate::api) struct RunFilter {
    /// Only those of this session.
    session_id: Option<String>,
}

pub(in crate::api) async fn list(
    call: Call,
    Query(filter): Query<RunFilter>,
) -> Result<Json<List<Run>>> {
    let mut runs = Vec::new();
    for entry in Entry::live(&call, filter.session_id.as_deref()).await? {
        runs.push(Run::of(&call, entry).await?);
    }
    Ok(Json(List::from_iter(runs)))
}

pub(in crate::api) async fn get(call: Call, (): ()) -> Result<Json<Run>> {
    Run::of(&call, Entry::find(&call).await?).await.map(Json)
}

pub(in crate::api) async fn events(call: Call, (): ()) -> Result<Events<RunEvent>> {
    let entry = Entry::find(&call).await?;
    let seen = call.header("last-event-id")?.map(str::parse).transpose();
    let seen = seen.map_err(|_| ApiError::field("Last-Event-ID", "give an event's `seq`"))?;
    let place = call.state.followers.clone().try_acquire_owned().map_err(|_| {
        ApiError::busy(format!("{MAX_FOLLOWERS} clients are following runs; try again shortly"))
    })?;
    let events = entry.follow(call.state.clone(), seen.unwrap_or(0));
    Ok(Events::new(events.inspect(move |_| {
        let _held = &place;
    })))
}

pub(in crate::api) async fn stop(call: Call, (): ()) -> Result<Json<Run>> {
    let entry = Entry::find(&call).await?;
    if entry.last.is_none() {
        entry.stop(&call.state).await?;
    }
    Run::of(&call, entry).await.map(Json)
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Choice {
    Once,
    Session,
    Always,
    Deny,
    /// The same as `once`.
    Approve,
    /// The same as `once`.
    Allow,
}

#[derive(Deserialize, JsonSchema)]
pub(in crate::api) struct ApprovalAnswer {
    choice: Choice,
    /// The request that this answers. Without it, the oldest that waits.
    request_id: Option<String>,
    /// Answers every approval that waits.
    all: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
pub(in crate::api) struct QuestionAnswer {
    answer: String,
    /// The request that this answers. Without it, the oldest that waits.
    request_id: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(in crate::api) struct Answered {
    run_id: String,
    /// The answer that was given.
    choice: String,
    /// How many requests it answered.
    resolved: usize,
}

pub(in crate::api) async fn approve(
    call: Call,
    Json(body): Json<ApprovalAnswer>,
) -> Result<Json<Answered>> {
    let choice = match body.choice {
        Choice::Once | Choice::Approve | Choice::Allow => "once",
        Choice::Session => "session",
        Choice::Always => "always",
        Choice::Deny => "deny",
    };
    let most = if body.all == Some(true) { usize::MAX } else { 1 };
    settle(&call, true, body.request_id, most, choice.into()).await
}

pub(in crate::api) async fn answer(
    call: Call,
    Json(body): Json<QuestionAnswer>,
) -> Result<Json<Answered>> {
    settle(&call, false, body.request_id, 1, body.answer).await
}

async fn settle(
    call: &Call,
    is_approval: bool,
    id: Option<String>,
    most: usize,
    choice: String,
) -> Result<Json<Answered>> {
    let entry = Entry::find(call).await?;
    let mut waiting = Waiting::of(call.store(), &entry.id).await?;
    waiting.retain(|one| {
        entry.last.is_none()
            && one.is_approval() == is_approval
            && id.as_ref().is_none_or(|id| id == one.id())
    });
    waiting.truncate(most);
    let mut resolved = 0;
    for one in waiting {
        resolved += usize::from(one.answer(&call.state, &choice).await?);
    }
    if resolved == 0 {
        let message = "this run is not waiting for that; it may have been answered, or timed out";
        return Err(ApiError::new(StatusCode::CONFLICT, "not_pending", message).without_retry());
    }
    Ok(Json(Answered { run_id: entry.id, choice, resolved }))
}
