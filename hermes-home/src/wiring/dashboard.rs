//! The dashboard: its password, its hosts, and the sign that it is running.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use hermes_core::providers::{ChatRequest, ChatStream, ProviderError, ProviderErrorKind};
use hermes_core::{Agent, AgentFactory, Provider, Reloading};
use hermes_files::FileLock;
use hermes_gateway::{Dashboard, DashboardBuilder};
use hermes_types::Secret;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Home, HomeDir, HomeError, HomeErrorKind, RunOptions};

pub(super) const KEYS: &[&str] =
    &["dashboard.allowed_hosts", "dashboard.basic_auth.password", "dashboard.public_url"];

const PASSWORD: &str = "HERMES_DASHBOARD_PASSWORD";
const LOCK_FILE: &str = "dashboard.lock";
const STATUS_FILE: &str = "cache/dashboard.json";

/// The dashboard of a home, with its socket bound. A home has one at a time.
#[derive(Debug)]
pub struct DashboardServer {
    dashboard: Dashboard,
    agents: Reloading,
    listener: TcpListener,
    url: String,
    password_name: &'static str,
    _lock: FileLock,
}

/// A dashboard that is running.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DashboardStatus {
    /// Its process.
    pub pid: u32,
    /// Where to open it.
    pub url: String,
}

impl DashboardServer {
    /// Where to open it.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The variable or the config key that holds its password.
    #[doc(hidden)]
    pub fn password_name(&self) -> &str {
        self.password_name
    }

    /// Answers requests until `stop` ends, and then lets turns finish for a few seconds.
    pub async fn serve(
        self,
        stop: impl Future<Output = ()> + Send + 'static,
    ) -> Result<(), HomeError> {
        self.dashboard.serve(self.listener, stop).await.map_err(HomeError::other)?;
        let agent = self.agents.agent().await.map_err(HomeError::other)?;
        agent.settle().await;
        agent.close_env().await.map_err(HomeError::other)
    }
}

impl HomeDir {
    /// The dashboard that is running on this home, if one is.
    pub fn dashboard_status(&self) -> Result<Option<DashboardStatus>, HomeError> {
        if !self.is_locked(LOCK_FILE)? {
            return Ok(None);
        }
        let file = self.join(STATUS_FILE);
        serde_json::from_str(crate::dir::read(&file, 4096)?.as_str()).map(Some).map_err(|_| {
            let message = format!("a dashboard is running, but {} is unreadable", file.display());
            HomeError::new(HomeErrorKind::Corrupt, message)
        })
    }
}

impl Home {
    /// Prepares the dashboard. If the home has no password for it, one is made and saved in `.env`.
    pub async fn dashboard_server(
        &self,
        host: &str,
        port: u16,
    ) -> Result<DashboardServer, HomeError> {
        let (listener, address) = listen(self, host, port)?;
        let given = password(self)?;
        let is_new = given.is_none();
        let (password_name, password) = match given {
            Some(given) => given,
            None => (PASSWORD, Dashboard::random_password().map_err(HomeError::other)?),
        };
        let (agents, jobs) = (agents(self), self.jobs().await?);
        let api = self
            .api_builder(Arc::new(agents.clone()), self.gateway_store().await?)
            .map(|api| api.jobs(jobs));
        let builder = Dashboard::builder(api?.build().map_err(HomeError::other)?, password.clone());
        let named = (host.parse::<std::net::IpAddr>().is_err()).then(|| host.to_owned());
        let hosts = hosts(self)?.into_iter().chain(named);
        let dashboard =
            hosts.fold(builder, DashboardBuilder::allow_host).build().map_err(|error| {
                let message = format!("check {password_name} and dashboard.allowed_hosts: {error}");
                HomeError::new(HomeErrorKind::Config, message)
            })?;

        let url = format!("http://{address}/");
        let lock = announce(self.dir(), &url)?;
        if is_new {
            self.dir().set_env(PASSWORD, password.expose())?;
        }
        agents.agent().await.map_err(HomeError::other)?;
        Ok(DashboardServer { dashboard, agents, listener, url, password_name, _lock: lock })
    }
}

/// The socket, and the address at which this machine reaches it.
fn listen(home: &Home, host: &str, port: u16) -> Result<(TcpListener, SocketAddr), HomeError> {
    refuse_a_second(home.dir())?;
    let bound = TcpListener::bind((host.trim_matches(['[', ']']), port))
        .and_then(|listener| Ok((listener.local_addr()?, listener)));
    let (mut address, listener) = bound.map_err(|error| {
        let message = format!(
            "the dashboard cannot listen on {host}:{port} ({error}); give another --port or --host"
        );
        HomeError::new(HomeErrorKind::Other, message)
    })?;
    if !address.ip().is_loopback() {
        home.warn(format!(
            "the dashboard on {address} can be reached from other machines, without TLS, and its \
             password runs commands as you; keep it behind a proxy or a private network"
        ));
    }
    if address.ip().is_unspecified() {
        address.set_ip(match address {
            SocketAddr::V4(_) => std::net::Ipv4Addr::LOCALHOST.into(),
            SocketAddr::V6(_) => std::net::Ipv6Addr::LOCALHOST.into(),
        });
    }
    Ok((listener, address))
}

fn refuse_a_second(dir: &HomeDir) -> Result<(), HomeError> {
    let Some(DashboardStatus { url, .. }) = dir.dashboard_status()? else { return Ok(()) };
    let message = format!("this home has a dashboard at {url}; `hermes dashboard --stop` ends it");
    Err(HomeError::new(HomeErrorKind::Conflict, message))
}

fn announce(dir: &HomeDir, url: &str) -> Result<FileLock, HomeError> {
    // Whoever asks for the status holds the lock for a moment.
    let lock = FileLock::acquire_within(dir.join(LOCK_FILE), Duration::from_secs(2));
    let lock =
        lock.map_err(|error| refuse_a_second(dir).err().unwrap_or(HomeError::file(error)))?;
    let status = json!({"format": 1, "pid": std::process::id(), "url": url});
    hermes_files::write_atomic(dir.join(STATUS_FILE), status.to_string())
        .map_err(HomeError::file)?;
    Ok(lock)
}

/// The first that is set of ours, the original's, and the API's key, with its name.
fn password(home: &Home) -> Result<Option<(&'static str, Secret)>, HomeError> {
    let variable = |name| Some((name, home.env().secret(name)?));
    let key = "dashboard.basic_auth.password";
    let configured = home.config().get::<String>(key)?.filter(|text| !text.is_empty());
    Ok(variable(PASSWORD)
        .or(variable("HERMES_DASHBOARD_BASIC_AUTH_PASSWORD"))
        .or(configured.map(|text| (key, text.into())))
        .or(variable("API_SERVER_KEY")))
}

fn hosts(home: &Home) -> Result<Vec<String>, HomeError> {
    let public = home.env().get("HERMES_DASHBOARD_PUBLIC_URL").map(str::to_owned);
    let public = public.or(home.config().get("dashboard.public_url")?);
    let listed: Vec<String> = home.config().section("dashboard.allowed_hosts")?;
    Ok(listed.into_iter().chain(public).filter(|host| !host.is_empty()).collect())
}

/// Until the home has had a model that can be set up, all but the chat works without one.
fn agents(home: &Home) -> Reloading {
    let (started, had_model) = (home.clone(), Arc::new(AtomicBool::new(false)));
    Reloading::new(move || {
        let (started, had_model) = (started.clone(), had_model.clone());
        async move {
            let home = started.reload()?;
            let options = RunOptions { platform: "api_server".into(), ..Default::default() };
            let agent = match home.provider(&options) {
                Err(error) if !had_model.load(Ordering::Relaxed) => {
                    started.warn(format!("the chat will not work yet: {error}"));
                    let builder = Agent::builder(NoModel(error.to_string()));
                    let builder = builder.memory(home.notebook()?).skills(home.skills()?);
                    return builder
                        .sessions(home.sessions().await?)
                        .build()
                        .map_err(HomeError::other);
                }
                _ => home.agent(&options).await?,
            };
            home.take_warnings().into_iter().for_each(|warning| started.warn(warning));
            had_model.store(true, Ordering::Relaxed);
            Ok(agent)
        }
    })
}

/// Fails each request with the reason why there is no model.
struct NoModel(String);

#[async_trait::async_trait]
impl Provider for NoModel {
    async fn stream(&self, _: &ChatRequest) -> Result<ChatStream, ProviderError> {
        let message = format!("{}; then reload the config", self.0);
        Err(ProviderError::new(ProviderErrorKind::Unsupported, message))
    }
}
