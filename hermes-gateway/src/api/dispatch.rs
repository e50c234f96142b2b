//! The one way from a request to its handler: admit it, read it within the limits, count it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use axum::extract::{FromRequestParts, RawPathParams, Request};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, on};
use bytes::Bytes;
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode, header};
use http_body::Body as _;
use http_body_util::{BodyExt, LengthLimitError, Limited};

use super::auth::{self, Access};
use super::builder::{MAX_REQUESTS, State};
use super::call::Call;
use super::error::{ApiError, SHOULD_RETRY};
use super::idempotency::{self, Effects, REPLAYED};
use super::reply::{RUN_ID, SESSION_ID};
use super::route::Route;
use super::{Result, table};

/// The response headers that a page from an allowed origin may read.
pub(super) const EXPOSED_HEADERS: [&str; 5] =
    [SESSION_ID, RUN_ID, SHOULD_RETRY, REPLAYED, "retry-after"];

const BODY_TIMEOUT: Duration = Duration::from_secs(120);

pub(super) fn router(state: &Arc<State>) -> Router {
    let mut router = Router::new();
    for route in table::ROUTES.iter() {
        let Ok(filter) = MethodFilter::try_from(route.method.clone()) else { continue };
        let state = state.clone();
        router = router.route(route.path, on(filter, move |request| answer(state, route, request)));
    }
    let wrong_method = async |method: Method| {
        let message = format!("this route does not take {method}; see the `Allow` header");
        ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", message)
    };
    router
        .method_not_allowed_fallback(wrong_method)
        .fallback(async || ApiError::not_found("there is no such route; /openapi.json lists them"))
}

async fn answer(state: Arc<State>, route: &'static Route, request: Request) -> Response {
    let started = Instant::now();
    let mut response = handle(&state, route, request).await.into_response();
    let headers = response.headers_mut();
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    state.metrics.answered(route, response.status(), started.elapsed());
    response
}

async fn handle(state: &Arc<State>, route: &'static Route, request: Request) -> Result<Response> {
    let (mut request, body) = request.into_parts();
    let user = auth::admit(state, route.access, &request).await?;
    let full = |_| ApiError::busy(format!("{MAX_REQUESTS} requests are open; try again shortly"));
    let _place = (route.access != Access::Open)
        .then(|| state.requests.try_acquire())
        .transpose()
        .map_err(full)?;
    let params = params(route, &mut request).await?;
    let body = match route.method {
        Method::GET => Bytes::new(),
        _ => read_body(body, state.max_body_bytes).await?,
    };
    let call =
        Call { state: state.clone(), user, request, params, body, effects: Effects::default() };
    match route.method {
        Method::POST => idempotency::once(route, call).await,
        _ => (route.handler)(call).await,
    }
}

async fn params(route: &Route, request: &mut Parts) -> Result<Vec<String>> {
    let unknown = || ApiError::not_found("nothing has the name in this path");
    let all = RawPathParams::from_request_parts(request, &()).await.map_err(|_| unknown())?;
    // The application that mounts the API may have placeholders of its own, which come first.
    let own = |name| all.iter().filter(|(key, _)| *key == name).last().map(|(_, value)| value);
    let is_name = |value: &&str| value.len() <= 512 && !value.contains(char::is_control);
    let value = |name| own(name).filter(is_name).map(str::to_owned).ok_or_else(unknown);
    route.placeholders().map(value).collect()
}

async fn read_body(mut body: Body, limit: usize) -> Result<Bytes> {
    let too_large = || {
        let message = format!("the request's body is over the limit of {limit} bytes");
        ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", message)
    };
    let declared = body.size_hint().lower();
    let read = match declared > limit as u64 {
        true => None,
        false => Some(Limited::new(&mut body, limit).collect()),
    };
    if let Some(read) = read {
        match tokio::time::timeout(BODY_TIMEOUT, read).await {
            Ok(Ok(whole)) => return Ok(whole.to_bytes()),
            Ok(Err(error)) if error.is::<LengthLimitError>() => {}
            Ok(Err(error)) => {
                return Err(ApiError::invalid(format!("the body broke off: {error}")));
            }
            Err(_) => {
                let message = "the request's body took over two minutes to arrive";
                return Err(ApiError::new(StatusCode::REQUEST_TIMEOUT, "body_too_slow", message));
            }
        }
    }
    // Closing a socket with unread data resets it, and a client that is still sending would never
    // see the refusal. So the rest is read and dropped, for a little while.
    let discard = async move { while let Some(Ok(_)) = body.frame().await {} };
    tokio::spawn(tokio::time::timeout(Duration::from_secs(10), discard));
    Err(too_large())
}
