//! Setting the API up, and what its requests share.

use std::fmt;
use std::sync::{Arc, Mutex};

use hermes_core::types::{CancelToken, Secret};
use hermes_core::{AgentFactory, UserId};
use hermes_cron::Jobs;
use http::{HeaderName, HeaderValue, Method, Uri};
use tokio::sync::{Notify, Semaphore};
use tokio_util::task::TaskTracker;
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use super::metrics::Metrics;
use super::native::about::Toolset;
use super::{Api, Tokens, dispatch};
use crate::error::invalid;
use crate::random::sha256;
use crate::{GatewayError, GatewayStore};

const SHORTEST_KEY: usize = 16;
/// How many requests one process reads and answers at once.
pub(super) const MAX_REQUESTS: usize = 1024;
/// How many clients may follow runs' events at once.
pub(super) const MAX_FOLLOWERS: usize = 256;

/// Builds an [`Api`].
#[must_use]
pub struct ApiBuilder {
    state: State,
    key: Option<Secret>,
    origins: Vec<String>,
}

/// Settings, stores, and the limits of this process. No request depends on an earlier one through it.
pub(super) struct State {
    pub(super) factory: Arc<dyn AgentFactory>,
    pub(super) store: Arc<dyn GatewayStore>,
    pub(super) tokens: Tokens,
    pub(super) jobs: Option<Jobs>,
    pub(super) key_hash: Option<String>,
    pub(super) model_name: String,
    pub(super) toolsets: Vec<Toolset>,
    pub(super) max_body_bytes: usize,
    pub(super) max_runs: usize,
    pub(super) runs: Arc<Semaphore>,
    /// The user of each turn that runs.
    pub(super) running: Mutex<Vec<UserId>>,
    pub(super) requests: Semaphore,
    pub(super) followers: Arc<Semaphore>,
    pub(super) metrics: Metrics,
    /// Spares a run in this process the wait for its next look at the store.
    pub(super) signalled: Notify,
    pub(super) tasks: TaskTracker,
    pub(super) closing: CancelToken,
}

impl ApiBuilder {
    pub(super) fn new(factory: Arc<dyn AgentFactory>, store: Arc<dyn GatewayStore>) -> Self {
        let state = State {
            factory,
            tokens: Tokens::new(store.clone()),
            store,
            jobs: None,
            key_hash: None,
            model_name: "hermes-agent".into(),
            toolsets: Vec::new(),
            max_body_bytes: 10_000_000,
            max_runs: 10,
            runs: Arc::new(Semaphore::new(0)),
            running: Mutex::default(),
            requests: Semaphore::new(MAX_REQUESTS),
            followers: Arc::new(Semaphore::new(MAX_FOLLOWERS)),
            metrics: Metrics::new(),
            signalled: Notify::new(),
            tasks: TaskTracker::new(),
            closing: CancelToken::new(),
        };
        Self { state, key: None, origins: Vec::new() }
    }

    /// Sets the owner's bearer token, of at least 16 characters. Without one, only guests'
    /// [`Tokens`] are accepted.
    pub fn key(mut self, key: impl Into<Secret>) -> Self {
        self.key = Some(key.into());
        self
    }

    /// Serves these scheduled jobs under `/api/jobs`.
    pub fn jobs(mut self, jobs: Jobs) -> Self {
        self.state.jobs = Some(jobs);
        self
    }

    /// Sets the id that `/v1/models` lists. The default is `hermes-agent`.
    pub fn model_name(mut self, name: impl Into<String>) -> Self {
        self.state.model_name = name.into();
        self
    }

    /// Lists a group of tools under `/v1/toolsets`. It does not change what the agent has.
    pub fn toolset(
        mut self,
        name: impl Into<String>,
        tools: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let tools = tools.into_iter().map(Into::into).collect();
        self.state.toolsets.push(Toolset { name: name.into(), enabled: true, tools });
        self
    }

    /// Lets pages from an origin such as `https://chat.example.com`, or `*` for any, call the API.
    /// By default none may.
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.origins.push(origin.into());
        self
    }

    /// Limits a request's body. The default is 10 MB.
    pub fn max_body_bytes(mut self, bytes: usize) -> Self {
        self.state.max_body_bytes = bytes;
        self
    }

    /// Limits the turns that this process runs at once; one more gets status 429. The default is
    /// 10, and 0 means no limit. One guest may have half of them.
    pub fn max_concurrent_runs(mut self, runs: usize) -> Self {
        self.state.max_runs = runs;
        self
    }

    /// Checks the settings and builds the service. It does no I/O.
    pub fn build(self) -> Result<Api, GatewayError> {
        let Self { mut state, key, origins } = self;
        if let Some(key) = key.as_ref().map(|key| key.expose().trim()) {
            if key.len() < SHORTEST_KEY || !key.chars().all(|c| matches!(c, ' '..='~')) {
                return Err(invalid(format!(
                    "the API key must have at least {SHORTEST_KEY} characters, all ASCII; \
                     `openssl rand -hex 32` makes a good one"
                )));
            }
            state.key_hash = Some(sha256(key));
        }
        if state.max_runs == 0 || state.max_runs > Semaphore::MAX_PERMITS {
            state.max_runs = Semaphore::MAX_PERMITS;
        }
        state.runs.add_permits(state.max_runs);
        let state = Arc::new(state);
        let mut router = dispatch::router(&state);
        if !origins.is_empty() {
            router = router.layer(cors(&origins)?);
        }
        Ok(Api { state, router })
    }
}

fn cors(origins: &[String]) -> Result<CorsLayer, GatewayError> {
    let allowed = match origins.iter().any(|origin| origin == "*") {
        true => AllowOrigin::any(),
        false => origins.iter().map(|text| origin(text)).collect::<Result<Vec<_>, _>>()?.into(),
    };
    Ok(CorsLayer::new()
        .allow_origin(allowed)
        .allow_methods([Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE])
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers(dispatch::EXPOSED_HEADERS.map(HeaderName::from_static))
        .max_age(std::time::Duration::from_secs(600)))
}

fn origin(text: &str) -> Result<HeaderValue, GatewayError> {
    let bare = text.trim_end_matches('/').to_ascii_lowercase();
    let is_origin = |uri: Uri| uri.scheme().is_some() && uri.path() == "/" && uri.query().is_none();
    HeaderValue::from_str(&bare).ok().filter(|_| bare.parse().is_ok_and(is_origin)).ok_or_else(
        || invalid(format!("{text:?} is not an origin; use the form https://chat.example.com")),
    )
}

impl fmt::Debug for ApiBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ApiBuilder").finish_non_exhaustive()
    }
}
