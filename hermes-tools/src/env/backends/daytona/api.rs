//! Requests to Daytona's v0 API and to a sandbox's toolbox.

use std::time::Duration;

use hermes_types::Secret;
use reqwest::{Method, RequestBuilder, StatusCode};
use serde_json::Value;

use crate::{EnvError, EnvErrorKind};

const TIMEOUT: Duration = Duration::from_secs(120);
const MAX_REPLY: usize = 8 << 20;

#[derive(Clone)]
pub(super) struct Api {
    http: reqwest::Client,
    base: String,
    key: Secret,
    organization: Option<String>,
}

impl Api {
    pub(super) fn new(
        base: &str,
        key: &Secret,
        organization: Option<&str>,
    ) -> Result<Self, EnvError> {
        Ok(Self {
            http: hermes_http::client_for(base).map_err(failure)?,
            base: base.trim_end_matches('/').to_owned(),
            key: key.clone(),
            organization: organization.map(str::to_owned),
        })
    }

    /// The same credentials at another address.
    pub(super) fn at(&self, base: &str) -> Result<Self, EnvError> {
        Self::new(base, &self.key, self.organization.as_deref())
    }

    pub(super) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.base));
        let request = request.bearer_auth(self.key.expose()).timeout(TIMEOUT);
        self.organization
            .iter()
            .fold(request, |request, id| request.header("X-Daytona-Organization-ID", id))
    }

    pub(super) async fn call(&self, method: Method, path: &str) -> Result<Value, EnvError> {
        self.send(self.request(method, path)).await
    }

    pub(super) async fn post(&self, path: &str, body: Value) -> Result<Value, EnvError> {
        self.send(self.request(Method::POST, path).json(&body)).await
    }

    /// The JSON of the reply, or null if it has none.
    pub(super) async fn send(&self, request: RequestBuilder) -> Result<Value, EnvError> {
        let response =
            request.send().await.map_err(|error| failure(hermes_http::HttpError::from(error)))?;
        let status = response.status();
        let body = hermes_http::read_body(response, MAX_REPLY).await.map_err(failure)?;
        let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
        let (kind, advice) = match status {
            _ if status.is_success() => return Ok(reply),
            StatusCode::NOT_FOUND => (EnvErrorKind::NotFound, ""),
            StatusCode::UNAUTHORIZED => (EnvErrorKind::Unavailable, "; check DAYTONA_API_KEY"),
            _ => (EnvErrorKind::Unavailable, ""),
        };
        let text = String::from_utf8_lossy(&body);
        let message = hermes_screen::Masker::new()
            .with_value(self.key.expose())
            .mask(reply["message"].as_str().unwrap_or(&text))
            .into_owned();
        let message = hermes_types::text::preview(message.trim(), 300);
        Err(EnvError::new(kind, format!("Daytona answered {status}: {message}{advice}")))
    }
}

pub(super) fn failure(message: impl std::fmt::Display) -> EnvError {
    EnvError::unavailable(format!("Daytona: {message}"))
}
