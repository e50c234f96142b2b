//! The API as a tower service, and on a socket of its own.

use std::convert::Infallible;
use std::fmt;
use std::net::TcpListener;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::Router;
use axum::serve::ListenerExt;
use bytes::Bytes;
use hermes_core::AgentFactory;
use hermes_core::types::BoxError;
use http::{Request, Response};
use http_body::{Frame, SizeHint};
use serde_json::Value;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tower_service::Service;

use super::builder::State;
use super::{ApiBuilder, openapi};
use crate::{GatewayError, GatewayStore};

/// At shutdown, how long turns have to finish, and then how long to store their end.
const GRACE: Duration = Duration::from_secs(5);

/// The HTTP API of one agent. Cheap to clone.
#[derive(Clone)]
pub struct Api {
    pub(super) state: Arc<State>,
    pub(super) router: Router,
}

impl Api {
    /// Starts to build an API for the agent that `factory` supplies. `store` keeps its tokens,
    /// runs, responses and idempotency keys.
    pub fn builder(
        factory: impl AgentFactory + 'static,
        store: impl GatewayStore + 'static,
    ) -> ApiBuilder {
        ApiBuilder::new(Arc::new(factory), Arc::new(store))
    }

    /// The OpenAPI document that is served at `/openapi.json`.
    pub fn openapi() -> &'static Value {
        openapi::document()
    }

    /// Answers connections to `listener` until `stop` ends, and then [shuts down](Self::shut_down).
    pub async fn serve(
        self,
        listener: TcpListener,
        stop: impl Future<Output = ()> + Send + 'static,
    ) -> Result<(), GatewayError> {
        self.serve_router(self.router.clone(), listener, stop).await
    }

    /// Like [`serve`](Self::serve), with a router that has this API behind it.
    pub(crate) async fn serve_router(
        &self,
        router: Router,
        listener: TcpListener,
        stop: impl Future<Output = ()> + Send + 'static,
    ) -> Result<(), GatewayError> {
        let stopping = CancellationToken::new();
        let closing = async {
            stop.await;
            stopping.cancel();
            self.shut_down().await;
            Ok(())
        };
        let serving = serve(router, listener, stopping.clone().cancelled_owned());
        tokio::try_join!(serving, closing).map(drop)
    }

    /// Refuses new turns, gives those that run five seconds to finish, and cancels the rest.
    pub async fn shut_down(&self) {
        let State { runs, tasks, closing, .. } = &*self.state;
        runs.close();
        tasks.close();
        let _ = timeout(GRACE, tasks.wait()).await;
        closing.cancel();
        let _ = timeout(GRACE, tasks.wait()).await;
    }

    #[cfg(feature = "dashboard")]
    pub(crate) fn router(&self) -> Router {
        self.router.clone()
    }

    #[cfg(feature = "dashboard")]
    pub(crate) fn store(&self) -> Arc<dyn GatewayStore> {
        self.state.store.clone()
    }
}

/// Serves until `stop` ends, and then for as long as open requests may take to be answered.
async fn serve(
    router: Router,
    listener: TcpListener,
    stop: impl Future<Output = ()> + Send + 'static,
) -> Result<(), GatewayError> {
    listener.set_nonblocking(true)?;
    // Events are small writes, which must not wait for each other's acknowledgement.
    let listener = tokio::net::TcpListener::from_std(listener)?
        .tap_io(|socket| drop(socket.set_nodelay(true)));
    let stopping = CancellationToken::new();
    let stopped = stopping.clone().cancelled_owned();
    let overdue = async {
        stop.await;
        stopping.cancel();
        tokio::time::sleep(GRACE * 2).await;
    };
    tokio::select! {
        served = axum::serve(listener, router).with_graceful_shutdown(stopped) => Ok(served?),
        () = overdue => Ok(()),
    }
}

impl<B> Service<Request<B>> for Api
where
    B: http_body::Body<Data = Bytes> + Send + 'static,
    B::Error: Into<BoxError>,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Response<Body>, Infallible>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let response = self.router.call(request);
        Box::pin(async { Ok(response.await?.map(Body)) })
    }
}

impl fmt::Debug for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Api").field("model", &self.state.model_name).finish_non_exhaustive()
    }
}

/// The body of a response. Dropping one that streams a turn cancels the turn.
#[derive(Debug)]
pub struct Body(pub(crate) axum::body::Body);

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        Pin::new(&mut self.0).poll_frame(cx).map_err(axum::Error::into_inner)
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}
