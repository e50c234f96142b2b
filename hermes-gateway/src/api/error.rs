//! Refusals and failures, in OpenAI's error shape.

use std::fmt::Display;

use axum::response::{IntoResponse, Response};
use hermes_core::AgentErrorKind;
use hermes_core::memory::{MemoryError, MemoryErrorKind};
use hermes_core::providers::ProviderErrorKind;
use hermes_core::skills::{SkillError, SkillErrorKind};
use hermes_core::types::text::preview;
use hermes_cron::{CronError, CronErrorKind};
use http::{HeaderValue, StatusCode, header};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{GatewayError, GatewayErrorKind};

/// The official OpenAI clients obey this header before their own rules for retrying.
pub(super) const SHOULD_RETRY: &str = "x-should-retry";

/// Why a request was not served.
#[derive(Clone, Debug)]
pub(crate) struct ApiError {
    status: StatusCode,
    pub(super) detail: ErrorDetail,
    is_final: bool,
}

/// The body of every response with a status of 400 or more.
#[derive(Serialize, JsonSchema)]
pub(super) struct ErrorBody {
    error: ErrorDetail,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(super) struct ErrorDetail {
    /// The cause and, if there is one, the fix.
    pub(super) message: String,
    /// `invalid_request_error`, `rate_limit_error` or `server_error`.
    r#type: &'static str,
    /// The field at fault.
    param: Option<String>,
    /// A name for programs to match on.
    pub(super) code: &'static str,
}

impl ApiError {
    pub(crate) fn new(status: StatusCode, code: &'static str, message: impl Display) -> Self {
        let r#type = match status.as_u16() {
            429 => "rate_limit_error",
            500.. => "server_error",
            _ => "invalid_request_error",
        };
        let message = hermes_screen::mask_secrets(&preview(&message.to_string(), 2000)).into();
        Self { status, detail: ErrorDetail { message, r#type, param: None, code }, is_final: false }
    }

    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_request", message)
    }

    /// Refuses the value of one field or header.
    pub(super) fn field(name: &str, problem: impl Display) -> Self {
        let name = preview(name, 200);
        let mut error = Self::invalid(format!("`{name}`: {problem}"));
        error.detail.param = Some(name.into());
        error
    }

    pub(super) fn forbidden(message: impl Display) -> Self {
        Self::new(StatusCode::FORBIDDEN, "forbidden", message)
    }

    pub(super) fn not_found(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", message)
    }

    pub(super) fn not_configured(what: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_configured", format!("this agent has no {what}"))
    }

    pub(super) fn conflict(message: impl Display) -> Self {
        Self::new(StatusCode::CONFLICT, "conflict", message).without_retry()
    }

    pub(crate) fn busy(message: impl Display) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, "rate_limit_exceeded", message)
    }

    pub(super) fn shutting_down() -> Self {
        let message = "this server is shutting down; try again";
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "shutting_down", message)
    }

    pub(super) fn internal(cause: impl Display) -> Self {
        let error = Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal_error", cause);
        tracing::error!(cause = error.detail.message, "an API request failed");
        error
    }

    /// The cause goes to the log alone, as it may name the database.
    pub(super) fn unavailable(cause: impl Display) -> Self {
        tracing::warn!(%cause, "the API cannot use its storage");
        let message = "the agent's storage is unavailable at present; try again shortly";
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "storage_unavailable", message)
    }

    fn taken(message: impl std::fmt::Display) -> Self {
        Self::new(StatusCode::CONFLICT, "already_exists", message).without_retry()
    }

    /// Tells clients not to repeat the request by themselves.
    pub(super) fn without_retry(self) -> Self {
        Self { is_final: true, ..self }
    }

    /// Keeps from a guest the cause of a failure, which may name paths and hosts.
    pub(super) fn shown_to(mut self, user: &hermes_core::UserId) -> Self {
        if !user.is_owner() && matches!(self.status.as_u16(), 500 | 502) {
            tracing::warn!(cause = self.detail.message, "a guest's request failed");
            self.detail.message =
                "the agent failed; its owner can find the cause in the log".into();
        }
        self
    }

    pub(super) fn is_not_found(&self) -> bool {
        self.status == StatusCode::NOT_FOUND
    }

    pub(super) fn is_conflict(&self) -> bool {
        self.status == StatusCode::CONFLICT
    }

    fn of_memory(error: &MemoryError) -> Self {
        match error.kind() {
            MemoryErrorKind::NotFound | MemoryErrorKind::Unsupported => Self::not_found(error),
            MemoryErrorKind::Invalid => Self::invalid(error),
            MemoryErrorKind::Conflict => Self::conflict(error),
            MemoryErrorKind::AlreadyExists => Self::taken(error),
            // The key that was refused is the server's, not the caller's.
            MemoryErrorKind::Unavailable | MemoryErrorKind::Denied => Self::unavailable(error),
            _ => Self::internal(error),
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let Self { status, detail, is_final } = self;
        let mut response = (status, axum::Json(ErrorBody { error: detail })).into_response();
        let headers = response.headers_mut();
        if is_final {
            headers.insert(SHOULD_RETRY, HeaderValue::from_static("false"));
        }
        if matches!(status.as_u16(), 429 | 503) {
            headers.insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
        } else if status == StatusCode::UNAUTHORIZED {
            headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

impl From<hermes_core::AgentError> for ApiError {
    fn from(error: hermes_core::AgentError) -> Self {
        if let Some(cause) = error.memory_error() {
            return Self::of_memory(cause);
        }
        if error.provider_error().is_some_and(|e| e.kind() == ProviderErrorKind::ContextTooLong) {
            return Self::new(StatusCode::BAD_REQUEST, "context_length_exceeded", error);
        }
        match error.kind() {
            AgentErrorKind::Invalid => Self::invalid(error),
            AgentErrorKind::NotFound => Self::not_found(error),
            AgentErrorKind::AlreadyExists => Self::taken(error),
            AgentErrorKind::Vetoed | AgentErrorKind::Denied => Self::forbidden(error),
            AgentErrorKind::Store | AgentErrorKind::Unavailable => Self::unavailable(error),
            AgentErrorKind::Provider | AgentErrorKind::BadReply => {
                Self::new(StatusCode::BAD_GATEWAY, "model_error", error)
            }
            _ => Self::internal(error),
        }
    }
}

impl From<MemoryError> for ApiError {
    fn from(error: MemoryError) -> Self {
        Self::of_memory(&error)
    }
}

impl From<SkillError> for ApiError {
    fn from(error: SkillError) -> Self {
        match error.kind() {
            SkillErrorKind::NotFound | SkillErrorKind::Unsupported => Self::not_found(error),
            SkillErrorKind::Invalid => Self::invalid(error),
            SkillErrorKind::Denied => Self::forbidden(error),
            SkillErrorKind::Conflict => Self::conflict(error),
            SkillErrorKind::AlreadyExists => Self::taken(error),
            SkillErrorKind::Unavailable => Self::unavailable(error),
            _ => Self::internal(error),
        }
    }
}

impl From<CronError> for ApiError {
    fn from(error: CronError) -> Self {
        match error.kind() {
            CronErrorKind::NotFound => Self::not_found(error),
            CronErrorKind::Invalid => Self::invalid(error),
            CronErrorKind::Denied => Self::forbidden(error),
            CronErrorKind::Conflict => Self::conflict(error),
            CronErrorKind::Unavailable => Self::unavailable(error),
            _ => Self::internal(error),
        }
    }
}

impl From<GatewayError> for ApiError {
    fn from(error: GatewayError) -> Self {
        match error.kind() {
            GatewayErrorKind::NotFound => Self::not_found(error),
            GatewayErrorKind::Invalid => Self::invalid(error),
            GatewayErrorKind::Conflict => Self::conflict(error),
            GatewayErrorKind::Unavailable => Self::unavailable(error),
            _ => Self::internal(error),
        }
    }
}
