//! Logging in and out.
//!
//! A login is a bearer token, not a cookie. Browsers send a cookie to every port of its host, and so
//! to any development server on `localhost`, including those that the agent starts.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Json;
use axum::extract::rejection::JsonRejection;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use hermes_core::types::Secret;
use http::{HeaderMap, StatusCode, header};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::api::{ApiError, SignedIn, random_id};
use crate::random::sha256;
use crate::{Batch, GatewayStore, lock};

const LIFE: Duration = Duration::from_secs(7 * 24 * 3600);
const MAX_FAILURES: usize = 10;
const FAILURE_WINDOW: Duration = Duration::from_secs(60);

pub(super) struct Logins {
    store: Arc<dyn GatewayStore>,
    password_hash: String,
    failures: Mutex<VecDeque<Instant>>,
}

impl Logins {
    pub(super) fn new(store: Arc<dyn GatewayStore>, password: Secret) -> Self {
        Self { store, password_hash: sha256(password.expose()), failures: Mutex::default() }
    }

    /// Where a login is recorded. The store learns neither secret, and a new password ends it.
    fn key(&self, token: &str) -> String {
        format!("dashboard/login/{}", sha256(format!("{}{token}", self.password_hash)))
    }

    fn key_in(&self, headers: &HeaderMap) -> Option<String> {
        let token = headers.get(header::AUTHORIZATION)?.to_str().ok()?.strip_prefix("Bearer ")?;
        Some(self.key(token))
    }

    fn check(&self, password: &str) -> Result<(), ApiError> {
        let mut failures = lock(&self.failures);
        failures.retain(|failure| failure.elapsed() < FAILURE_WINDOW);
        if failures.len() >= MAX_FAILURES {
            let message = "too many wrong passwords; wait a minute";
            return Err(ApiError::new(
                StatusCode::TOO_MANY_REQUESTS,
                "rate_limit_exceeded",
                message,
            ));
        }
        // Hashes are compared, so the time taken says nothing about the password.
        if sha256(password) == self.password_hash {
            return Ok(());
        }
        failures.push_back(Instant::now());
        tracing::warn!("someone gave the dashboard a wrong password");
        Err(ApiError::new(StatusCode::UNAUTHORIZED, "wrong_password", "that is not the password"))
    }
}

#[derive(Deserialize)]
pub(super) struct Credentials {
    password: String,
}

pub(super) async fn log_in(
    State(logins): State<Arc<Logins>>,
    body: Result<Json<Credentials>, JsonRejection>,
) -> Result<Json<Value>, ApiError> {
    logins.check(&super::read(body)?.password)?;
    let token = random_id("login_")?;
    logins
        .store
        .commit(Batch::new().put_for(logins.key(&token), json!({"format": 1}), LIFE))
        .await?;
    Ok(Json(json!({"token": token})))
}

pub(super) async fn log_out(
    State(logins): State<Arc<Logins>>,
    headers: HeaderMap,
) -> Result<StatusCode, ApiError> {
    if let Some(key) = logins.key_in(&headers) {
        logins.store.commit(Batch::new().delete(key)).await?;
    }
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn require(
    State(logins): State<Arc<Logins>>,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let refusal = || ApiError::new(StatusCode::UNAUTHORIZED, "login_required", "log in first");
    let key = logins.key_in(request.headers()).ok_or_else(refusal)?;
    let login = logins.store.get(&key).await?;
    login.filter(|login| login.value["format"] == 1).ok_or_else(refusal)?;
    request.extensions_mut().insert(SignedIn);
    Ok(next.run(request).await)
}
