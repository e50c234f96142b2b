//! A web dashboard: static pages on top of the HTTP API, behind a login.

mod assets;
mod guard;
mod login;
mod markdown;

use std::convert::Infallible;
use std::fmt;
use std::net::TcpListener;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::middleware::from_fn_with_state;
use axum::routing::post;
use bytes::Bytes;
use hermes_core::types::{BoxError, Secret};
use http::{Request, Response};
use tower_service::Service;

use self::guard::Hosts;
use self::login::Logins;
use crate::api::{self, Api, Body};
use crate::{GatewayError, GatewayErrorKind};

const SHORTEST_PASSWORD: usize = 8;

/// The owner's view of an agent in a browser: skills, notes, sessions, jobs, usage and a chat.
///
/// It is a tower service, which works under any path. Cheap to clone.
///
/// ```
/// use hermes_core::Agent;
/// use hermes_gateway::api::Api;
/// use hermes_gateway::{Dashboard, GatewayError, InMemoryGatewayStore};
///
/// fn app(agent: Agent, password: String) -> Result<axum::Router, GatewayError> {
///     let api = Api::builder(agent, InMemoryGatewayStore::new()).build()?;
///     let dashboard = Dashboard::builder(api, password).allow_host("example.com").build()?;
///     Ok(axum::Router::new().nest_service("/admin", dashboard))
/// }
/// ```
#[derive(Clone)]
pub struct Dashboard {
    api: Api,
    router: Router,
}

/// Builds a [`Dashboard`].
#[derive(Debug)]
#[must_use]
pub struct DashboardBuilder {
    api: Api,
    password: Secret,
    hosts: Vec<String>,
}

impl Dashboard {
    /// Starts to build a dashboard on `api`, in whose store it keeps its logins. Whoever knows
    /// `password`, of at least 8 characters, acts as the owner. The API's tokens do not open it.
    pub fn builder(api: Api, password: impl Into<Secret>) -> DashboardBuilder {
        DashboardBuilder { api, password: password.into(), hosts: Vec::new() }
    }

    /// A password of 160 random bits.
    #[doc(hidden)]
    pub fn random_password() -> Result<Secret, GatewayError> {
        api::random_id("").map(Secret::from)
    }

    /// Answers connections to `listener` until `stop` ends, and then shuts the API down.
    pub async fn serve(
        self,
        listener: TcpListener,
        stop: impl Future<Output = ()> + Send + 'static,
    ) -> Result<(), GatewayError> {
        self.api.serve_router(self.router, listener, stop).await
    }
}

impl DashboardBuilder {
    /// Also answers at this name, such as `hermes.example.com`, or at the name in this URL. By
    /// default it answers only at `localhost` and at IP addresses.
    pub fn allow_host(mut self, host: impl Into<String>) -> Self {
        self.hosts.push(host.into());
        self
    }

    /// Checks the settings and builds the service. It does no I/O.
    pub fn build(self) -> Result<Dashboard, GatewayError> {
        let Self { api, password, hosts } = self;
        if password.expose().chars().count() < SHORTEST_PASSWORD {
            let message = format!(
                "the dashboard's password must have at least {SHORTEST_PASSWORD} characters"
            );
            return Err(GatewayError::new(GatewayErrorKind::Invalid, message));
        }
        let logins = Arc::new(Logins::new(api.store(), password));
        let private = Router::new()
            .route("/dashboard/logout", post(login::log_out))
            .route("/dashboard/markdown", post(markdown::render))
            .fallback_service(api.router())
            .layer(from_fn_with_state(logins.clone(), login::require));
        let router = assets::router()
            .route("/dashboard/login", post(login::log_in).layer(DefaultBodyLimit::max(4096)))
            .route_service("/health", api.router())
            .merge(private)
            .with_state(logins)
            .layer(from_fn_with_state(Arc::new(Hosts::new(&hosts)?), guard::check));
        Ok(Dashboard { api, router })
    }
}

impl<B> Service<Request<B>> for Dashboard
where
    B: http_body::Body<Data = Bytes> + Send + 'static,
    B::Error: Into<BoxError>,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future =
        std::pin::Pin<Box<dyn Future<Output = Result<Response<Body>, Infallible>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let response = self.router.call(request);
        Box::pin(async { Ok(response.await?.map(Body)) })
    }
}

impl fmt::Debug for Dashboard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dashboard").finish_non_exhaustive()
    }
}

/// The body of one of the dashboard's own routes. A refusal has the API's shape.
fn read<T>(
    body: Result<axum::Json<T>, axum::extract::rejection::JsonRejection>,
) -> Result<T, api::ApiError> {
    use http::StatusCode;

    body.map(|json| json.0).map_err(|refusal| match refusal.status() {
        status @ StatusCode::PAYLOAD_TOO_LARGE => {
            api::ApiError::new(status, "body_too_large", "the request's body is too large")
        }
        _ => api::ApiError::new(StatusCode::BAD_REQUEST, "invalid_request", refusal.body_text()),
    })
}
