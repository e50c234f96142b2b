//! What handlers return. The same type writes the response and describes it.

use std::convert::Infallible;

use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use hermes_core::SessionId;
use http::{HeaderValue, StatusCode, header};
use schemars::JsonSchema;
use serde::Serialize;

use super::call::Json;
use super::openapi::Operation;

pub(super) const SESSION_ID: &str = "x-hermes-session-id";
pub(super) const RUN_ID: &str = "x-hermes-run-id";

pub(super) trait Reply: Send + 'static {
    fn respond(self) -> Response;
    fn describe(operation: &mut Operation<'_>);
}

impl<T: Serialize + JsonSchema + Send + 'static> Reply for Json<T> {
    fn respond(self) -> Response {
        axum::Json(self.0).into_response()
    }

    fn describe(operation: &mut Operation<'_>) {
        operation.json::<T>(200);
    }
}

/// JSON with another status than 200.
pub(super) struct Status<const CODE: u16, T>(pub(super) T);

impl<const CODE: u16, T: Serialize + JsonSchema + Send + 'static> Reply for Status<CODE, T> {
    fn respond(self) -> Response {
        (StatusCode::from_u16(CODE).unwrap_or_default(), axum::Json(self.0)).into_response()
    }

    fn describe(operation: &mut Operation<'_>) {
        operation.json::<T>(CODE);
    }
}

/// The usual wrapping of a list.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "{T}List")]
pub(super) struct List<T> {
    /// Always `list`.
    object: &'static str,
    data: Vec<T>,
}

impl<T> FromIterator<T> for List<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self { object: "list", data: items.into_iter().collect() }
    }
}

/// The answer to a change that has nothing else to report.
#[derive(Serialize, JsonSchema)]
pub(super) struct Done {
    ok: bool,
}

pub(super) const DONE: Json<Done> = Json(Done { ok: true });

#[derive(Serialize, JsonSchema)]
pub(super) struct Deleted {
    id: String,
    object: &'static str,
    deleted: bool,
}

impl Deleted {
    pub(super) fn new(object: &'static str, id: &str) -> Self {
        Self { id: id.into(), object, deleted: true }
    }
}

/// The data of a server-sent event.
pub(super) trait EventData: Serialize + JsonSchema + Send + 'static {
    /// What follows the last event.
    const END: Option<&'static str> = None;

    /// The event's fields, other than its data, which is `json`.
    fn head(&self, json: &serde_json::Value) -> Event;
}

/// Server-sent events.
pub(super) struct Events<E>(BoxStream<'static, E>);

impl<E> Events<E> {
    pub(super) fn new(events: impl Stream<Item = E> + Send + 'static) -> Self {
        Self(events.boxed())
    }
}

impl<E: EventData> Reply for Events<E> {
    fn respond(self) -> Response {
        let events = self.0.map(|data| {
            let json = serde_json::json!(data);
            data.head(&json).data(json.to_string())
        });
        let end = futures::stream::iter(E::END).map(|text| Event::default().data(text));
        let events = Sse::new(events.chain(end).map(Ok::<_, Infallible>));
        // The header keeps nginx from holding events back.
        ([("x-accel-buffering", "no")], events.keep_alive(KeepAlive::new())).into_response()
    }

    fn describe(operation: &mut Operation<'_>) {
        operation.events::<E>();
    }
}

/// An answer that is streamed if the request says so.
pub(super) enum Streamable<T, E> {
    Whole(T),
    Streamed(Events<E>),
}

impl<T: Serialize + JsonSchema + Send + 'static, E: EventData> Reply for Streamable<T, E> {
    fn respond(self) -> Response {
        match self {
            Self::Whole(whole) => Json(whole).respond(),
            Self::Streamed(events) => events.respond(),
        }
    }

    fn describe(operation: &mut Operation<'_>) {
        <Json<T> as Reply>::describe(operation);
        Events::<E>::describe(operation);
    }
}

/// The reply of a route that runs a turn, with headers that name its session and run.
pub(super) struct OfRun<R> {
    pub(super) session: SessionId,
    pub(super) run: String,
    pub(super) reply: super::Result<R>,
}

impl<R: Reply> Reply for OfRun<R> {
    fn respond(self) -> Response {
        let mut response = self.reply.map_or_else(IntoResponse::into_response, Reply::respond);
        for (name, value) in [(SESSION_ID, self.session.as_str()), (RUN_ID, &self.run)] {
            if let Ok(value) = HeaderValue::from_str(value) {
                response.headers_mut().insert(name, value);
            }
        }
        response
    }

    fn describe(operation: &mut Operation<'_>) {
        R::describe(operation);
        operation.response_header("X-Hermes-Session-Id", "The session that the turn ran in.");
        operation.response_header("X-Hermes-Run-Id", "The turn's run, to stop or look up.");
        operation.failure(502, "The model failed.");
    }
}

/// Metrics in the text format that Prometheus reads.
pub(super) struct OpenMetrics(pub(super) String);

impl Reply for OpenMetrics {
    fn respond(self) -> Response {
        let media_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
        ([(header::CONTENT_TYPE, media_type)], self.0).into_response()
    }

    fn describe(operation: &mut Operation<'_>) {
        operation.content(200, "application/openmetrics-text", serde_json::json!({}));
    }
}
