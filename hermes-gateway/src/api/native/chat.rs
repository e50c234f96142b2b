//! Turns in a stored session.

use axum::response::sse;
use futures::{StreamExt, stream};
use hermes_core::TurnEnd;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::sessions;
use crate::api::Result;
use crate::api::call::{Call, Json};
use crate::api::error::ApiError;
use crate::api::openai::input::Content;
use crate::api::reply::{EventData, Events, OfRun};
use crate::api::run::{
    self, Client, Entry, Kind, Place, Plan, RunEvent, RunUsage, Running, Update,
};

#[derive(Deserialize, JsonSchema)]
#[schemars(example = serde_json::json!({"message": "Hello"}))]
pub(in crate::api) struct ChatRequest {
    /// What the user says. It or `input` is required.
    message: Option<Content>,
    /// Another name for `message`.
    input: Option<Content>,
    /// Instructions from the application.
    system_message: Option<String>,
    /// Another name for `system_message`.
    instructions: Option<String>,
}

async fn start(call: &Call, request: ChatRequest, client: Client) -> Result<Running> {
    let missing = || ApiError::field("message", "this field is required");
    let plan = Plan {
        place: Place::Stored(call.id().into()),
        history: Vec::new(),
        instructions: request.system_message.or(request.instructions),
        message: request.message.or(request.input).ok_or_else(missing)?.into_turn("message")?,
    };
    match run::start(call, plan, client).await {
        Err(error) if error.is_not_found() && sessions::find(call).await.is_ok() => {
            Err(ApiError::forbidden("the session is a guest's, and only they can carry it on"))
        }
        started => started,
    }
}

#[derive(Serialize, JsonSchema)]
pub(in crate::api) struct ChatAnswer {
    /// Always `hermes.session.chat.completion`.
    object: &'static str,
    session_id: String,
    message: Said,
    /// False if a limit or the model's refusal ended the turn early.
    completed: bool,
    /// Why it ended early.
    error: Option<String>,
    usage: RunUsage,
}

#[derive(Serialize, JsonSchema)]
struct Said {
    role: &'static str,
    content: String,
}

pub(in crate::api) async fn send(
    call: Call,
    Json(request): Json<ChatRequest>,
) -> Result<OfRun<Json<ChatAnswer>>> {
    let answer = |running: Running| async {
        let session_id = running.session.id().to_string();
        let outcome = running.outcome().await?;
        let completed = outcome.end == TurnEnd::Complete;
        Ok(Json(ChatAnswer {
            object: "hermes.session.chat.completion",
            session_id,
            message: Said { role: "assistant", content: outcome.text },
            completed,
            error: (!completed).then(|| outcome.end.to_string()),
            usage: outcome.usage.into(),
        }))
    };
    Ok(start(&call, request, Client::Waits).await?.reply(answer).await)
}

/// A run's event, which in this stream is also named by its kind.
#[derive(Serialize, JsonSchema)]
#[serde(transparent)]
pub(in crate::api) struct Named(RunEvent);

impl EventData for Named {
    fn head(&self, json: &Value) -> sse::Event {
        sse::Event::default().event(json["event"].as_str().unwrap_or("message"))
    }
}

pub(in crate::api) async fn stream(
    call: Call,
    Json(request): Json<ChatRequest>,
) -> Result<OfRun<Events<Named>>> {
    let events = |running: Running| async {
        Ok(Events::new(running.into_stream().map(translate).flat_map(stream::iter).map(Named)))
    };
    Ok(start(&call, request, Client::Listens).await?.reply(events).await)
}

/// In the original, this stream has names of its own for the answer and the end.
fn translate(update: Update) -> Vec<RunEvent> {
    let (Update::Event(event) | Update::End(event, _)) = update;
    let with = |kind| RunEvent { kind, ..event.clone() };
    match &event.kind {
        Kind::Text { delta } => vec![with(Kind::SessionText { delta: delta.clone() })],
        Kind::Completed(ending) => {
            let content = ending.output.clone().unwrap_or_default();
            vec![with(Kind::SessionAnswer { content }), event.clone(), with(Kind::SessionDone)]
        }
        Kind::Failed(_) | Kind::Cancelled(_) => vec![event.clone(), with(Kind::SessionDone)],
        _ => vec![event],
    }
}

#[derive(Serialize, JsonSchema)]
pub(in crate::api) struct Cancelled {
    /// The runs that were told to stop.
    run_ids: Vec<String>,
}

pub(in crate::api) async fn cancel(call: Call, (): ()) -> Result<Json<Cancelled>> {
    let session = sessions::find(&call).await?.info.id;
    let mut run_ids = Vec::new();
    for run in Entry::live(&call, Some(session.as_str())).await? {
        run.stop(&call.state).await?;
        run_ids.push(run.id);
    }
    Ok(Json(Cancelled { run_ids }))
}
