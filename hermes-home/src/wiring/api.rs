//! The HTTP API, under the original's keys and variables.

use std::fmt;
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use hermes_core::{Agent, AgentFactory};
use hermes_cron::Jobs;
use hermes_gateway::api::{Api, ApiBuilder};
use hermes_gateway::{GatewayStore, InMemoryGatewayStore};
use serde::de::DeserializeOwned;

use crate::{Check, Home, HomeError, HomeErrorKind};

pub(super) const KEYS: &[&str] = &[
    "platforms.api_server.enabled",
    "platforms.api_server.extra.host",
    "platforms.api_server.extra.port",
    "platforms.api_server.extra.key",
    "platforms.api_server.extra.cors_origins",
    "platforms.api_server.extra.model_name",
    "gateway.api_server.max_concurrent_runs",
    "gateway.api_server.max_body_bytes",
];

/// The HTTP API of a home, with its socket bound.
pub(crate) struct ApiServer {
    api: Api,
    agents: Arc<InUse>,
    listener: TcpListener,
    address: SocketAddr,
}

/// Remembers each agent that it has given out, so that all can be closed at the end.
struct InUse {
    factory: Arc<dyn AgentFactory>,
    agents: Mutex<Vec<Agent>>,
}

#[async_trait::async_trait]
#[deny(clippy::missing_trait_methods)]
impl AgentFactory for InUse {
    async fn agent(&self) -> Result<Agent, hermes_core::AgentError> {
        let agent = self.factory.agent().await?;
        let mut agents = self.agents.lock().unwrap_or_else(PoisonError::into_inner);
        if !agents.contains(&agent) {
            agents.push(agent.clone());
        }
        Ok(agent)
    }

    async fn reload(&self) -> Result<(), hermes_core::AgentError> {
        self.factory.reload().await
    }
}

impl fmt::Debug for ApiServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ApiServer").field("address", &self.address).finish_non_exhaustive()
    }
}

impl ApiServer {
    /// Where it listens.
    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    /// Answers requests until `stop` ends, lets turns and background work finish, and closes the
    /// agent's workspaces.
    pub(crate) async fn serve(
        self,
        stop: impl Future<Output = ()> + Send + 'static,
    ) -> Result<(), HomeError> {
        let served = self.api.serve(self.listener, stop).await;
        let agents = self.agents.agents.lock().unwrap_or_else(PoisonError::into_inner).clone();
        for agent in agents {
            let _ = tokio::time::timeout(Duration::from_secs(30), agent.settle()).await;
            if let Err(error) = agent.close_env().await {
                tracing::warn!(%error, "a workspace was not closed");
            }
        }
        served.map_err(HomeError::other)
    }
}

impl Home {
    /// Whether the gateway is to serve the API. Unless a setting says, `API_SERVER_KEY` turns it on.
    pub fn api_is_enabled(&self) -> Result<bool, HomeError> {
        match self.env().switch("API_SERVER_ENABLED")? {
            Some(is_on) => Ok(is_on),
            None => {
                let has_key = self.env().get("API_SERVER_KEY").is_some();
                Ok(self.config().get("platforms.api_server.enabled")?.unwrap_or(has_key))
            }
        }
    }

    /// The API with this home's limits and names, but with no key, jobs or allowed origin.
    /// `factory` should build agents for the platform `api_server`.
    pub fn api_builder(
        &self,
        factory: Arc<dyn AgentFactory>,
        store: Arc<dyn GatewayStore>,
    ) -> Result<ApiBuilder, HomeError> {
        let mut builder = Api::builder(factory, store);
        let profile = Some(self.dir().profile_name()).filter(|name| name != "default");
        if let Some(name) = setting(self, "model_name", |text| Some(text.to_owned()))?.or(profile) {
            builder = builder.model_name(name);
        }
        if let Some(runs) = self.config().get("gateway.api_server.max_concurrent_runs")? {
            builder = builder.max_concurrent_runs(runs);
        }
        let largest =
            self.config().get::<std::num::NonZeroUsize>("gateway.api_server.max_body_bytes")?;
        if let Some(bytes) = largest {
            builder = builder.max_body_bytes(bytes.get());
        }
        for toolset in self.toolsets("api_server")?.into_iter().filter(|toolset| toolset.enabled) {
            builder = builder.toolset(toolset.name, toolset.tools);
        }
        Ok(builder)
    }

    /// The store of the API's records, unless this home has never had one.
    pub(crate) async fn api_records(&self) -> Result<Option<Arc<dyn GatewayStore>>, HomeError> {
        match self.uses_database() || self.dir().join("gateway.db").exists() {
            true => self.gateway_store().await.map(Some),
            false => Ok(None),
        }
    }

    /// Binds the API's socket, or gives `None` if the API is not [enabled](Self::api_is_enabled).
    pub(crate) fn api_server(
        &self,
        factory: Arc<dyn AgentFactory>,
        store: Arc<dyn GatewayStore>,
        jobs: Option<Jobs>,
    ) -> Result<Option<ApiServer>, HomeError> {
        if !self.api_is_enabled()? {
            return Ok(None);
        }
        let agents = Arc::new(InUse { factory, agents: Mutex::default() });
        let builder = self.api_builder(agents.clone(), store)?;
        let api = guarded(self, jobs.into_iter().fold(builder, ApiBuilder::jobs))?;
        let (host, port) = place(self)?;
        let bound = TcpListener::bind((host.trim_matches(['[', ']']), port))
            .and_then(|listener| Ok((listener.local_addr()?, listener)));
        let (address, listener) = bound.map_err(|error| {
            let message = format!(
                "the API cannot listen on {host}:{port} ({error}); \
                 stop what uses it, or set API_SERVER_HOST or API_SERVER_PORT"
            );
            HomeError::new(HomeErrorKind::Other, message)
        })?;
        if !address.ip().is_loopback() {
            self.warn(format!(
                "the API on {address} can be reached from other machines, without TLS, \
                 and its key runs commands as you; keep it behind a proxy or firewall"
            ));
        }
        Ok(Some(ApiServer { api, agents, listener, address }))
    }
}

fn wrong(message: impl Into<String>) -> HomeError {
    HomeError::new(HomeErrorKind::Config, message)
}

/// `API_SERVER_<NAME>`, or else `platforms.api_server.extra.<name>`.
fn setting<T: DeserializeOwned>(
    home: &Home,
    name: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>, HomeError> {
    let variable = format!("API_SERVER_{}", name.to_uppercase());
    match home.env().get(&variable).map(|text| parse(text.trim())) {
        Some(None) => Err(wrong(format!("{variable} is not a valid {name}"))),
        Some(value) => Ok(value),
        None => home.config().get(&format!("platforms.api_server.extra.{name}")),
    }
}

fn place(home: &Home) -> Result<(String, u16), HomeError> {
    let host = setting(home, "host", |text| Some(text.to_owned()))?;
    let port = setting(home, "port", |text| text.parse().ok())?;
    Ok((host.unwrap_or_else(|| "127.0.0.1".into()), port.unwrap_or(8642)))
}

/// Adds the key and the origins, and builds.
fn guarded(home: &Home, builder: ApiBuilder) -> Result<Api, HomeError> {
    let key = setting(home, "key", |text| Some(text.to_owned()))?.ok_or_else(|| {
        wrong(
            "the API needs API_SERVER_KEY, even on loopback; \
             set one with `hermes config set API_SERVER_KEY \"$(openssl rand -hex 32)\"`",
        )
    })?;
    let lists =
        setting(home, "cors_origins", |text| Some(vec![text.to_owned()]))?.unwrap_or_default();
    let origins = lists.iter().flat_map(|list| list.split(',')).map(str::trim);
    let builder =
        origins.filter(|origin| !origin.is_empty()).fold(builder, ApiBuilder::allow_origin);
    let built = builder.key(key).build();
    built.map_err(|error| {
        wrong(format!("check API_SERVER_KEY and API_SERVER_CORS_ORIGINS: {error}"))
    })
}

/// Where the API would listen, if it is enabled and its settings are sound. Nothing is bound.
fn describe(home: &Home) -> Result<Option<String>, HomeError> {
    if !home.api_is_enabled()? {
        return Ok(None);
    }
    let own = home.clone();
    let factory = hermes_core::Reloading::new(move || {
        let home = own.clone();
        async move { home.agent(&Default::default()).await }
    });
    guarded(home, home.api_builder(Arc::new(factory), Arc::new(InMemoryGatewayStore::new()))?)?;
    place(home)
        .map(|(host, port)| Some(format!("`hermes gateway run` serves http://{host}:{port}/v1")))
}

pub(super) fn check(home: &Home) -> Option<Check> {
    describe(home).transpose().map(|result| Check::from_result("api", result))
}
