//! Daytona's v0 API and toolbox on loopback, following its generated clients. A sandbox is a folder,
//! and its commands run on this machine.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use axum::extract::{DefaultBodyLimit, Multipart, Path, Request, State};
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};

type Failure = (StatusCode, Json<Value>);
type Reply = Result<Json<Value>, Failure>;
type Shared = State<Arc<Fake>>;

pub(super) struct Fake {
    pub(super) url: String,
    root: TempDir,
    pub(super) sandboxes: Mutex<Vec<Value>>,
    pub(super) sessions: Mutex<HashMap<String, Option<Child>>>,
    /// The path and body of each request that had JSON.
    pub(super) bodies: Mutex<Vec<(&'static str, Value)>>,
    pub(super) down: Mutex<bool>,
}

impl Fake {
    pub(super) async fn start() -> Arc<Self> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let fake = Arc::new(Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            root: tempfile::tempdir().unwrap(),
            sandboxes: Mutex::default(),
            sessions: Mutex::default(),
            bodies: Mutex::default(),
            down: Mutex::default(),
        });
        let routes = Router::new()
            .route("/sandbox", post(create))
            .route("/sandbox/{id}", get(find).delete(destroy))
            .route("/sandbox/{id}/{action}", post(start_or_stop))
            .route("/toolbox/{id}/process/execute", post(execute))
            .route("/toolbox/{id}/process/session", post(create_session))
            .route("/toolbox/{id}/process/session/{session}", delete(delete_session))
            .route("/toolbox/{id}/process/session/{session}/exec", post(session_exec))
            .route("/toolbox/{id}/files/bulk-upload", post(upload))
            .layer(DefaultBodyLimit::disable())
            .layer(middleware::from_fn_with_state(fake.clone(), admit))
            .with_state(fake.clone());
        tokio::spawn(async { axum::serve(listener, routes).await });
        fake
    }

    fn with_sandbox<T>(
        &self,
        id: &str,
        use_it: impl FnOnce(&mut Value) -> T,
    ) -> Result<T, Failure> {
        let mut sandboxes = self.sandboxes.lock().unwrap();
        let found =
            sandboxes.iter_mut().find(|sandbox| sandbox["id"] == id || sandbox["name"] == id);
        found.map(use_it).ok_or_else(|| failure(404, "Sandbox not found"))
    }

    fn home(&self, id: &str) -> Result<PathBuf, Failure> {
        match self.with_sandbox(id, |sandbox| sandbox["state"] == "started")? {
            true => Ok(self.root.path().join(id)),
            false => Err(failure(400, "Sandbox is not running")),
        }
    }

    fn shell(&self, id: &str, path: &'static str, body: Value) -> Result<Command, Failure> {
        let (home, mut shell) = (self.home(id)?, Command::new("sh"));
        shell.args(["-c", &format!("exec 2>&1; {}", body["command"].as_str().unwrap())]);
        shell.env_clear().env("PATH", std::env::var("PATH").unwrap()).env("HOME", &home);
        shell.current_dir(home).stdin(Stdio::null()).process_group(0);
        self.bodies.lock().unwrap().push((path, body));
        Ok(shell)
    }
}

fn failure(status: u16, message: &str) -> Failure {
    (StatusCode::from_u16(status).unwrap(), Json(json!({"statusCode": status, "message": message})))
}

async fn admit(State(fake): Shared, request: Request, next: Next) -> Result<Response, Failure> {
    if *fake.down.lock().unwrap() {
        return Err(failure(503, "Service unavailable"));
    }
    let key = request.headers().get("authorization").map_or("", |key| key.to_str().unwrap());
    if key != "Bearer test-key" {
        return Err(failure(401, &format!("Invalid credentials: {key}")));
    }
    Ok(next.run(request).await)
}

async fn create(State(fake): Shared, Json(body): Json<Value>) -> Reply {
    if fake.with_sandbox(body["name"].as_str().unwrap(), |_| ()).is_ok() {
        return Err(failure(409, "Sandbox name already exists"));
    }
    let id = format!("id-{}", fastrand::u64(..));
    std::fs::create_dir(fake.root.path().join(&id)).unwrap();
    let broken = body["buildInfo"]["dockerfileContent"] == "FROM broken\n";
    let sandbox = json!({
        "id": id, "name": body["name"], "organizationId": "o", "user": "root", "env": {},
        "labels": body.get("labels").unwrap_or(&json!({})), "public": false, "target": "eu",
        "networkBlockAll": false, "cpu": 1, "gpu": 0, "memory": 1, "disk": 1,
        "state": "pending_build", "errorReason": broken.then_some("no such image"),
        "toolboxProxyUrl": format!("{}/toolbox", fake.url),
    });
    fake.bodies.lock().unwrap().push(("/sandbox", body));
    fake.sandboxes.lock().unwrap().push(sandbox.clone());
    Ok(Json(sandbox))
}

/// Each look moves a sandbox on to its next state.
async fn find(State(fake): Shared, Path(id): Path<String>) -> Reply {
    fake.with_sandbox(&id, |sandbox| {
        let seen = sandbox.clone();
        sandbox["state"] = match seen["state"].as_str().unwrap() {
            "pending_build" if seen["errorReason"].is_string() => "build_failed",
            "pending_build" => "creating",
            "creating" | "starting" => "started",
            "stopping" => "stopped",
            state => state,
        }
        .into();
        Json(seen)
    })
}

async fn start_or_stop(State(fake): Shared, Path((id, action)): Path<(String, String)>) -> Reply {
    fake.with_sandbox(&id, |sandbox| {
        sandbox["state"] = match (action.as_str(), sandbox["state"].as_str().unwrap()) {
            ("start", "stopped" | "archived") => "starting",
            ("stop", "started") => "stopping",
            _ => return Err(failure(400, "Sandbox is not in a valid state")),
        }
        .into();
        Ok(Json(sandbox.clone()))
    })?
}

async fn destroy(State(fake): Shared, Path(id): Path<String>) -> Reply {
    let sandbox = fake.with_sandbox(&id, |sandbox| sandbox.clone())?;
    fake.sandboxes.lock().unwrap().retain(|other| other["id"] != sandbox["id"]);
    Ok(Json(sandbox))
}

async fn execute(State(fake): Shared, Path(id): Path<String>, Json(body): Json<Value>) -> Reply {
    let limit = std::time::Duration::from_secs(body["timeout"].as_u64().unwrap_or(10));
    let running = fake.shell(&id, "/process/execute", body)?.output();
    let output =
        tokio::time::timeout(limit, running).await.map_err(|_| failure(408, "timeout"))?.unwrap();
    Ok(Json(
        json!({"exitCode": output.status.code(), "result": String::from_utf8_lossy(&output.stdout)}),
    ))
}

async fn create_session(
    State(fake): Shared,
    Path(id): Path<String>,
    Json(body): Json<Value>,
) -> Result<StatusCode, Failure> {
    fake.home(&id)?;
    fake.sessions.lock().unwrap().insert(body["sessionId"].as_str().unwrap().to_owned(), None);
    fake.bodies.lock().unwrap().push(("/process/session", body));
    Ok(StatusCode::CREATED)
}

async fn session_exec(
    State(fake): Shared,
    Path((id, session)): Path<(String, String)>,
    Json(body): Json<Value>,
) -> Result<(StatusCode, Json<Value>), Failure> {
    assert_eq!(body["runAsync"], true);
    let mut shell = fake.shell(&id, "/process/session/exec", body)?;
    let mut sessions = fake.sessions.lock().unwrap();
    let slot = sessions.get_mut(&session).ok_or_else(|| failure(404, "session not found"))?;
    *slot = Some(shell.stdout(Stdio::null()).kill_on_drop(true).spawn().unwrap());
    Ok((StatusCode::ACCEPTED, Json(json!({"cmdId": "1"}))))
}

async fn delete_session(
    State(fake): Shared,
    Path((_, session)): Path<(String, String)>,
) -> StatusCode {
    let removed = fake.sessions.lock().unwrap().remove(&session);
    removed.map_or(StatusCode::NOT_FOUND, |_| StatusCode::NO_CONTENT)
}

async fn upload(
    State(fake): Shared,
    Path(id): Path<String>,
    mut form: Multipart,
) -> Result<(), Failure> {
    fake.home(&id)?;
    let mut path = String::new();
    // The client may give up halfway, when the process has refused its input.
    while let Ok(Some(field)) = form.next_field().await {
        let is_path = field.name() == Some("files[0].path");
        assert!(is_path || field.name() == Some("files[0].file"));
        let bytes = field.bytes().await.map_err(|_| failure(400, "incomplete upload"))?;
        match is_path {
            true => path = String::from_utf8(bytes.into()).unwrap(),
            false => std::fs::write(&path, bytes).map_err(|_| failure(400, "cannot write"))?,
        }
    }
    Ok(())
}
