//! `/v1/responses`.

use futures::{StreamExt, stream};
use hermes_core::Session;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::answer::{Answer, Piece};
use super::input::{AnswerFormat, Input, InputMessage, refuse_forced_tool};
use super::output::{Response, ResponseEvent, Writer};
use super::stored::StoredResponse;
use crate::api::Result;
use crate::api::call::{Call, Json};
use crate::api::error::ApiError;
use crate::api::reply::{Deleted, Events, OfRun, Streamable};
use crate::api::run::{self, Client, Place, Running};
use crate::random::sha256;

/// OpenAI's other fields, such as `tools` and `temperature`, are accepted and have no effect.
#[derive(Deserialize, JsonSchema)]
#[schemars(example = serde_json::json!({"input": "Hello"}))]
pub(in crate::api) struct ResponseRequest {
    /// Given back in the answer. The agent's own model is used.
    model: Option<String>,
    input: Input,
    /// Added to the agent's prompt.
    instructions: Option<String>,
    /// Carries on from this response. One that was carried on before starts a branch.
    previous_response_id: Option<String>,
    /// Carries on the caller's conversation of this name, or starts it.
    conversation: Option<ConversationName>,
    /// What was said before.
    conversation_history: Option<Vec<InputMessage>>,
    stream: Option<bool>,
    /// Whether the response can be read again and carried on from. Its session is stored either way.
    store: Option<bool>,
    /// Must not be true. `/v1/runs` runs a turn in the background.
    background: Option<bool>,
    text: Option<TextOptions>,
    metadata: Option<Map<String, Value>>,
    /// `auto` or `none`.
    tool_choice: Option<Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a name, or an object with an `id`")]
enum ConversationName {
    Plain(String),
    Wrapped { id: String },
}

#[derive(Deserialize, JsonSchema)]
struct TextOptions {
    format: Option<AnswerFormat>,
    #[serde(flatten)]
    _other: Map<String, Value>,
}

pub(in crate::api) async fn create(
    call: Call,
    Json(request): Json<ResponseRequest>,
) -> Result<OfRun<Streamable<Response, ResponseEvent>>> {
    if request.background == Some(true) {
        return Err(ApiError::field(
            "background",
            "use `POST /v1/runs` for a turn in the background",
        ));
    }
    refuse_forced_tool(request.tool_choice.as_ref())?;
    let earlier = request.conversation_history.unwrap_or_default();
    let mut plan = request.input.plan(earlier, request.instructions)?;
    if let Some(format) = request.text.and_then(|text| text.format) {
        format.ask_for(&mut plan.message);
    }
    match (&request.previous_response_id, request.conversation) {
        (Some(_), Some(_)) => {
            return Err(ApiError::field(
                "conversation",
                "give it or `previous_response_id`, not both",
            ));
        }
        (Some(id), None) => StoredResponse::find(&call, id).await?.carry_on(&mut plan)?,
        (None, Some(ConversationName::Plain(id) | ConversationName::Wrapped { id })) => {
            let hash = sha256(json!([call.user, id]).to_string());
            plan.place = Place::Named(format!("conv_{}", &hash[..32]).into());
        }
        (None, None) => {}
    }
    let instructions = plan.instructions.clone();
    let running = run::start(&call, plan, Client::Waits).await?;

    let model = request.model.unwrap_or_else(|| call.state.model_name.clone());
    let mut writer = Writer::new(running.id.replacen("run_", "resp_", 1), model);
    writer.response.instructions = instructions;
    writer.response.previous_response_id = request.previous_response_id;
    writer.response.metadata = request.metadata.unwrap_or_default();
    writer.announce();
    let is_streamed = request.stream == Some(true);
    let store_in = (request.store != Some(false)).then(|| running.session.clone());
    let reply = async move |running: Running| {
        let answer = Answer::new(running, is_streamed);
        let responding = Responding { call, answer, writer, store_in, failure: None };
        match is_streamed {
            true => Ok(Streamable::Streamed(responding.events())),
            false => responding.whole().await.map(Streamable::Whole),
        }
    };
    Ok(running.reply(reply).await)
}

struct Responding {
    call: Call,
    answer: Answer,
    writer: Writer,
    /// The session of a response that is to be stored.
    store_in: Option<Session>,
    failure: Option<ApiError>,
}

impl Responding {
    /// Takes the next piece of the answer. The response is stored before its end is announced.
    async fn step(&mut self) -> Option<()> {
        let piece = self.answer.next().await?;
        let Piece::End(result) = &piece else {
            self.writer.write(piece);
            return Some(());
        };
        self.failure = result.as_ref().err().cloned();
        self.writer.write(piece);
        if let Some(session) = &self.store_in
            && let Err(error) =
                StoredResponse::save(&self.call, session, &self.writer.response).await
            && self.failure.is_none()
        {
            let error = self.call.effects.failed(error).shown_to(&self.call.user);
            self.writer.fail(error.clone());
            self.failure = Some(error);
        }
        self.writer.announce();
        Some(())
    }

    async fn whole(mut self) -> Result<Response> {
        while self.step().await.is_some() {
            self.writer.take_events();
        }
        self.failure.map_or(Ok(self.writer.response), Err)
    }

    fn events(mut self) -> Events<ResponseEvent> {
        let first = self.writer.take_events();
        let later = stream::unfold(self, async |mut responding| {
            responding.step().await?;
            Some((responding.writer.take_events(), responding))
        });
        Events::new(stream::iter([first]).chain(later).flat_map(stream::iter))
    }
}

pub(in crate::api) async fn get(call: Call, (): ()) -> Result<Json<Response>> {
    Ok(Json(StoredResponse::find(&call, call.id()).await?.response))
}

pub(in crate::api) async fn delete(call: Call, (): ()) -> Result<Json<Deleted>> {
    StoredResponse::find(&call, call.id()).await?.delete(&call).await?;
    Ok(Json(Deleted::new("response", call.id())))
}
