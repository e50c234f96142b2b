//! A Bot API server that enforces what Telegram's reference documents, and plays the users.

mod html;
mod methods;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::{DefaultBodyLimit, FromRequest, Multipart, Path, Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::lock;
use crate::loopback::Loopback;
pub use html::parse_telegram_html;

type Shared = Arc<Mutex<Server>>;
type Intercept = dyn FnMut(&str, &Value) -> Option<Fault> + Send;

/// How a call fails.
#[derive(Clone, Debug)]
pub enum Fault {
    /// With this code and description.
    Error(u16, String),
    /// With 429, and so many seconds to wait.
    RetryAfter(u64),
    /// The connection breaks.
    Disconnect,
}

/// A message from the bot, as it now stands.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BotMessage {
    /// Its id.
    pub id: i64,
    /// Its chat.
    pub chat: i64,
    /// Its topic.
    pub thread: Option<i64>,
    /// What it shows.
    pub text: String,
    /// The text as it was sent, with any markup.
    pub source: String,
    /// Labels and data.
    pub buttons: Vec<(String, String)>,
    /// A name and the content.
    pub file: Option<(String, Vec<u8>)>,
}

#[derive(Default)]
struct Server {
    last_id: i64,
    /// Until a poll's offset confirms them.
    updates: Vec<Value>,
    polls: u64,
    has_webhook: bool,
    messages: Vec<BotMessage>,
    files: HashMap<String, Vec<u8>>,
    rates: methods::Rates,
    calls: Vec<(String, Value, Instant)>,
    violations: Vec<String>,
    intercept: Option<Box<Intercept>>,
}

impl Server {
    fn next_id(&mut self) -> i64 {
        self.last_id += 1;
        self.last_id
    }
}

/// The server, on loopback. The bot is `@hermes_test_bot`, and a negative id is a group.
///
/// It also serves `/v1/audio/transcriptions`, where a recording says what its bytes spell.
pub struct FakeTelegram {
    state: Shared,
    server: Loopback,
}

impl FakeTelegram {
    /// The only token that it accepts.
    pub const TOKEN: &str = "4242:fake-token-of-the-test-bot";

    /// Starts it.
    pub fn start() -> Self {
        let state = Shared::default();
        let routes = Router::new()
            .route("/{bot}/{method}", post(call))
            .route("/file/{bot}/{path}", get(download))
            .route("/v1/audio/transcriptions", post(transcribe))
            .layer(DefaultBodyLimit::disable())
            .with_state(state.clone());
        Self { state, server: Loopback::serve(routes) }
    }

    /// Its address, without a path.
    pub fn url(&self) -> &str {
        &self.server.url
    }

    /// The bot, as a user.
    pub fn bot() -> Value {
        json!({"id": 4242, "is_bot": true, "first_name": "Hermes", "username": "hermes_test_bot"})
    }

    fn user(id: i64) -> Value {
        json!({"id": id, "is_bot": false, "first_name": format!("User{id}")})
    }

    fn chat_json(id: i64) -> Value {
        json!({"id": id, "type": if id < 0 { "supergroup" } else { "private" }})
    }

    /// An update with a message that has these further fields, such as `text`.
    pub fn update(&self, chat: i64, user: i64, fields: Value) -> Value {
        let id = lock(&self.state).next_id();
        let mut message = json!({"message_id": id, "date": 1, "chat": Self::chat_json(chat), "from": Self::user(user)});
        for (name, value) in fields.as_object().expect("an object") {
            message[name] = value.clone();
        }
        json!({"update_id": id, "message": message})
    }

    /// Queues an update for the bot.
    pub fn push(&self, update: Value) {
        lock(&self.state).updates.push(update);
    }

    /// Queues [`update`](Self::update).
    pub fn send(&self, chat: i64, user: i64, fields: Value) {
        self.push(self.update(chat, user, fields));
    }

    /// A user writes to the bot in private.
    pub fn write(&self, user: i64, text: &str) {
        self.send(user, user, json!({"text": text}));
    }

    /// A user presses the button with this label.
    pub fn press(&self, user: i64, message: &BotMessage, label: &str) {
        let (_, data) = message.buttons.iter().find(|(it, _)| it == label).expect("such a button");
        let id = lock(&self.state).next_id();
        let message =
            json!({"message_id": message.id, "date": 1, "chat": Self::chat_json(message.chat)});
        let query = json!({"id": id.to_string(), "from": Self::user(user), "message": message, "chat_instance": "1", "data": data});
        self.push(json!({"update_id": id, "callback_query": query}));
    }

    /// Stores a file, and gives the object by which a message names it as a photo, document or voice note.
    pub fn add_file(&self, name: &str, bytes: impl Into<Vec<u8>>) -> Value {
        lock(&self.state).files.insert(name.into(), bytes.into());
        json!({"file_id": name, "file_unique_id": name, "file_name": name, "width": 1, "height": 1, "duration": 1})
    }

    /// Lets `decide`, which is given the method and its parameters, make calls fail.
    pub fn intercept(&self, decide: impl FnMut(&str, &Value) -> Option<Fault> + Send + 'static) {
        lock(&self.state).intercept = Some(Box::new(decide));
    }

    /// The bot's messages in a chat.
    pub fn messages(&self, chat: i64) -> Vec<BotMessage> {
        lock(&self.state).messages.iter().filter(|it| it.chat == chat).cloned().collect()
    }

    /// What they show.
    pub fn texts(&self, chat: i64) -> Vec<String> {
        self.messages(chat).into_iter().map(|message| message.text).collect()
    }

    /// The parameters and the time of each call of `method`, failed ones included.
    pub fn calls(&self, method: &str) -> Vec<(Value, Instant)> {
        let calls = &lock(&self.state).calls;
        calls.iter().filter(|call| call.0 == method).map(|call| (call.1.clone(), call.2)).collect()
    }

    /// How many updates the bot has not confirmed.
    pub fn unconfirmed(&self) -> usize {
        lock(&self.state).updates.len()
    }

    /// The calls that broke one of Telegram's rules.
    pub fn violations(&self) -> Vec<String> {
        lock(&self.state).violations.clone()
    }
}

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        let (code, description, parameters) = match self {
            Self::Error(code, description) => (code, description, json!({})),
            Self::RetryAfter(seconds) => {
                (429, "Too Many Requests".into(), json!({"retry_after": seconds}))
            }
            Self::Disconnect => {
                let broken =
                    futures::stream::iter([Err::<String, _>(std::io::Error::other("cut"))]);
                return Body::from_stream(broken).into_response();
            }
        };
        let body = json!({"ok": false, "error_code": code, "description": description, "parameters": parameters});
        (StatusCode::from_u16(code).expect("a status"), Json(body)).into_response()
    }
}

/// The parameters, from JSON or a form, and the form's file.
async fn read(request: Request) -> Option<(Value, Option<(String, Vec<u8>)>)> {
    if request.headers().get("content-type")? == "application/json" {
        return Some((Json::<Value>::from_request(request, &()).await.ok()?.0, None));
    }
    let mut form = Multipart::from_request(request, &()).await.ok()?;
    let (mut parameters, mut file) = (json!({}), None);
    while let Some(field) = form.next_field().await.ok()? {
        let name = field.name()?.to_owned();
        match field.file_name().map(str::to_owned) {
            Some(name) => file = Some((name, field.bytes().await.ok()?.to_vec())),
            None => parameters[name] = field.text().await.ok()?.into(),
        }
    }
    Some((parameters, file))
}

async fn call(
    State(state): State<Shared>,
    Path((bot, method)): Path<(String, String)>,
    request: Request,
) -> Result<Json<Value>, Fault> {
    if bot.strip_prefix("bot") != Some(FakeTelegram::TOKEN) {
        return Err(Fault::Error(401, "Unauthorized".into()));
    }
    let (parameters, upload) =
        read(request).await.ok_or(Fault::Error(400, "Bad Request".into()))?;
    {
        let mut server = lock(&state);
        server.calls.push((method.clone(), parameters.clone(), Instant::now()));
        if let Some(fault) =
            server.intercept.as_mut().and_then(|decide| decide(&method, &parameters))
        {
            return Err(fault);
        }
    }
    let result = match method.as_str() {
        "getUpdates" => poll(&state, &parameters).await?,
        _ => {
            let mut server = lock(&state);
            let result = server.answer(&method, &parameters, upload);
            result.inspect_err(|fault| server.violations.push(format!("{method}: {fault:?}")))?
        }
    };
    Ok(Json(json!({"ok": true, "result": result})))
}

async fn poll(state: &Shared, parameters: &Value) -> Result<Value, Fault> {
    let conflict = |why: &str| Err(Fault::Error(409, format!("Conflict: {why}")));
    let end = Instant::now() + Duration::from_secs(parameters["timeout"].as_u64().unwrap_or(0));
    let this_poll = {
        let mut server = lock(state);
        server
            .updates
            .retain(|update| update["update_id"].as_i64() >= parameters["offset"].as_i64());
        server.polls += 1;
        server.polls
    };
    loop {
        {
            let server = lock(state);
            if server.has_webhook {
                return conflict("can't use getUpdates method while webhook is active");
            } else if server.polls != this_poll {
                return conflict("terminated by other getUpdates request");
            } else if !server.updates.is_empty() || Instant::now() >= end {
                return Ok(server.updates.iter().take(100).cloned().collect());
            }
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

async fn download(
    State(state): State<Shared>,
    Path((bot, path)): Path<(String, String)>,
) -> Result<Vec<u8>, StatusCode> {
    let file = lock(&state).files.get(&path).cloned();
    file.filter(|_| bot.strip_prefix("bot") == Some(FakeTelegram::TOKEN))
        .ok_or(StatusCode::NOT_FOUND)
}

async fn transcribe(request: Request) -> Result<Json<Value>, StatusCode> {
    match read(request).await {
        Some((form, Some((name, bytes))))
            if form["model"].is_string() && name.ends_with(".ogg") =>
        {
            Ok(Json(json!({"text": String::from_utf8_lossy(&bytes)})))
        }
        _ => Err(StatusCode::BAD_REQUEST),
    }
}
