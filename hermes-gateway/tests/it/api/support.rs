//! An agent with every store, and clients of its API.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use hermes_core::memory::{InMemoryNotes, InMemorySessions};
use hermes_core::providers::testing::{ScriptedProvider, ScriptedReply};
use hermes_core::skills::SkillFolder;
use hermes_core::types::{ApprovalRequest, Role};
use hermes_core::{Agent, AgentBuilder, ToolContext, ToolError, tool_fn};
use hermes_cron::{InMemoryJobs, Jobs};
use hermes_gateway::InMemoryGatewayStore;
use hermes_gateway::api::{Api, ApiBuilder, Body, Tokens};
use http::HeaderMap;
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tower_service::Service;

pub(super) const KEY: &str = "the-owners-key-0123456789";
pub(super) const CHAT: &str = "/v1/chat/completions";
const PATIENCE: Duration = Duration::from_secs(120);

pub(super) struct World {
    pub model: ScriptedProvider,
    pub agent: Agent,
    pub store: Arc<InMemoryGatewayStore>,
    pub jobs: Jobs,
    launches: Arc<AtomicUsize>,
    _skills: tempfile::TempDir,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Launch {
    /// Whether to ask first.
    #[serde(default)]
    risky: bool,
}

/// A call of the one tool that acts.
pub(super) fn launch(risky: bool) -> ScriptedReply {
    ScriptedReply::call("launch", json!({"risky": risky}))
}

impl World {
    pub(super) fn new(replies: impl IntoIterator<Item = impl Into<ScriptedReply>>) -> Self {
        Self::with(ScriptedProvider::new(replies), |builder| builder)
    }

    /// Its model says `re: ` and the user's last message.
    pub(super) fn echoing() -> Self {
        let model = ScriptedProvider::from_fn(|request| {
            let last = request.messages.iter().rfind(|message| message.role == Role::User).unwrap();
            ScriptedReply::text(format!("re: {}", last.own_text()))
        });
        Self::with(model, |builder| builder)
    }

    pub(super) fn with(
        model: ScriptedProvider,
        more: impl FnOnce(AgentBuilder) -> AgentBuilder,
    ) -> Self {
        let (skills, launches) = (tempfile::tempdir().unwrap(), Arc::new(AtomicUsize::new(0)));
        let count = launches.clone();
        let tool = tool_fn("launch", "Launch it", move |launch: Launch, context: ToolContext| {
            let count = count.clone();
            async move {
                if launch.risky
                    && !context.approve(ApprovalRequest::new("launch", "loud")).await.allows()
                {
                    return Err(ToolError::denied("not allowed"));
                }
                count.fetch_add(1, Ordering::SeqCst);
                Ok("launched".to_owned())
            }
        });
        let builder = Agent::builder(model.clone())
            .sessions(InMemorySessions::new())
            .memory(InMemoryNotes::new())
            .skills(SkillFolder::open(skills.path()).unwrap())
            .clarify()
            .tool(tool);
        let (store, jobs) = (Arc::new(InMemoryGatewayStore::new()), Jobs::new(InMemoryJobs::new()));
        Self {
            model,
            agent: more(builder).build().unwrap(),
            store,
            jobs,
            launches,
            _skills: skills,
        }
    }

    pub(super) fn builder(&self) -> ApiBuilder {
        Api::builder(self.agent.clone(), self.store.clone()).key(KEY).jobs(self.jobs.clone())
    }

    /// The owner, at a new replica.
    pub(super) fn owner(&self) -> Client {
        Client::of(self.builder())
    }

    /// A guest, at a new replica.
    pub(super) async fn guest(&self, name: &str) -> Client {
        let (_, secret) = Tokens::new(self.store.clone()).create(name).await.unwrap();
        self.owner().with("authorization", &format!("Bearer {}", secret.expose()))
    }

    pub(super) fn launches(&self) -> usize {
        self.launches.load(Ordering::SeqCst)
    }

    pub(super) fn calls(&self) -> usize {
        self.model.requests().len()
    }

    /// What the model was last sent.
    pub(super) fn last_seen(&self) -> Vec<String> {
        let request = self.model.requests().pop().unwrap();
        request.messages.iter().map(|message| message.own_text().into_owned()).collect()
    }
}

#[derive(Clone)]
pub(super) struct Client {
    pub api: Api,
    pub headers: HeaderMap,
}

impl Client {
    pub(super) fn of(builder: ApiBuilder) -> Self {
        let client = Self { api: builder.build().unwrap(), headers: HeaderMap::new() };
        client.with("authorization", &format!("Bearer {KEY}"))
    }

    pub(super) fn with(&self, name: &'static str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.insert(name, value.parse().unwrap());
        client
    }

    pub(super) async fn open(
        &self,
        method: &str,
        path: &str,
        body: impl Into<axum::body::Body>,
    ) -> Stream {
        let mut request =
            http::Request::builder().method(method).uri(path).body(body.into()).unwrap();
        *request.headers_mut() = self.headers.clone();
        let response = tokio::time::timeout(PATIENCE, self.api.clone().call(request));
        let (head, body) = response.await.unwrap().unwrap().into_parts();
        Stream { status: head.status.as_u16(), headers: head.headers, body, text: String::new() }
    }

    pub(super) async fn send(&self, method: &str, path: &str, body: Value) -> Answer {
        self.open(method, path, body.to_string()).await.finish().await
    }

    pub(super) async fn get(&self, path: &str) -> Answer {
        self.open("GET", path, ()).await.finish().await
    }

    pub(super) async fn post(&self, path: &str, body: Value) -> Answer {
        self.send("POST", path, body).await
    }

    /// Waits until a run has this status, and gives the run.
    pub(super) async fn run_in(&self, id: &str, status: &str) -> Value {
        let path = format!("/v1/runs/{id}");
        eventually(async || self.get(&path).await.ok()["status"] == status).await;
        self.get(&path).await.ok()
    }
}

/// A response that is still coming.
pub(super) struct Stream {
    pub status: u16,
    pub headers: HeaderMap,
    body: Body,
    text: String,
}

impl Stream {
    async fn read(&mut self) -> bool {
        let frame = tokio::time::timeout(PATIENCE, self.body.frame()).await.unwrap();
        let data = frame.map(|frame| frame.unwrap().into_data().unwrap());
        data.inspect(|data| self.text += str::from_utf8(data).unwrap()).is_some()
    }

    /// Reads on until `wanted` has come, and gives the last event.
    pub(super) async fn until(&mut self, wanted: &str) -> Value {
        while !self.text.contains(wanted) {
            assert!(self.read().await, "{wanted} never came: {}", self.text);
        }
        events(&self.text).pop().unwrap()
    }

    pub(super) async fn finish(mut self) -> Answer {
        while self.read().await {}
        Answer { status: self.status, headers: self.headers, text: self.text }
    }
}

#[derive(Debug)]
pub(super) struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Answer {
    #[track_caller]
    pub(super) fn ok(&self) -> Value {
        assert!((200..300).contains(&self.status), "{self:#?}");
        serde_json::from_str(&self.text).unwrap()
    }

    /// Asserts this status and OpenAI's error shape, and gives the error.
    #[track_caller]
    pub(super) fn refused(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{self:#?}");
        let error = serde_json::from_str::<Value>(&self.text).unwrap()["error"].take();
        assert!(["message", "type", "code"].iter().all(|key| error[key].is_string()), "{error}");
        assert!(error.get("param").is_some());
        error
    }

    pub(super) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    #[track_caller]
    pub(super) fn events(&self) -> Vec<Value> {
        assert_eq!(self.header("content-type"), "text/event-stream", "{self:#?}");
        events(&self.text)
    }

    /// The text of a streamed chat completion, and its finish reasons.
    #[track_caller]
    pub(super) fn streamed(&self) -> (String, Vec<String>) {
        assert!(self.text.ends_with("data: [DONE]\n\n"), "{}", self.text);
        let events = self.events();
        (
            texts(&events, "/choices/0/delta/content").concat(),
            texts(&events, "/choices/0/finish_reason"),
        )
    }
}

fn events(text: &str) -> Vec<Value> {
    let data = text.lines().filter_map(|line| line.strip_prefix("data: "));
    data.filter(|data| *data != "[DONE]").map(|data| serde_json::from_str(data).unwrap()).collect()
}

/// The text at `pointer` in each item that has one.
pub(super) fn texts(items: &[Value], pointer: &str) -> Vec<String> {
    items.iter().filter_map(|item| Some(item.pointer(pointer)?.as_str()?.to_owned())).collect()
}

/// The same, of a JSON list.
#[track_caller]
pub(super) fn column(list: &Value, pointer: &str) -> Vec<String> {
    texts(list.as_array().unwrap(), pointer)
}

#[track_caller]
pub(super) fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

pub(super) fn say(text: &str, stream: bool) -> Value {
    json!({"model": "any", "messages": [{"role": "user", "content": text}], "stream": stream})
}

pub(super) async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let deadline = tokio::time::Instant::now() + PATIENCE;
    while !holds().await {
        assert!(tokio::time::Instant::now() < deadline, "it never happened");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
