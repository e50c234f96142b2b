//! `hermes gateway run`: the chat channels, the scheduler and the HTTP API in one process.

use std::fmt;
use std::sync::Arc;

use hermes_core::{Agent, AgentFactory, Reloading};
use hermes_cron::{Jobs, Scheduler};
use hermes_gateway::Gateway;
use hermes_types::CancelToken;

use super::presence::Presence;
use crate::{Home, HomeError, RunOptions};

/// A home's long-running parts, ready to [`run`](Self::run). It holds the home's gateway lock.
pub struct GatewayService {
    gateway: Gateway,
    /// The chats' agent, or without a channel the API's. The curator runs on it.
    agents: Agents,
    jobs: Jobs,
    scheduler: Scheduler,
    #[cfg(feature = "api")]
    api: Option<crate::wiring::ApiServer>,
    parts: Vec<String>,
    presence: Arc<Presence>,
}

impl Home {
    /// Prepares whichever of Telegram, the scheduler and the API this home has configured.
    ///
    /// It is a [`Conflict`](crate::HomeErrorKind::Conflict) if the home has a gateway already, or
    /// another profile's is using the same bot.
    pub async fn gateway_service(&self) -> Result<GatewayService, HomeError> {
        super::validate(self)?;
        #[cfg(feature = "telegram")]
        let bot = super::telegram::identity(self)?;
        #[cfg(not(feature = "telegram"))]
        let bot = None::<String>;
        let (home, is_replica) = (self.clone(), super::stores::lease_life(self)?.is_some());
        let claim = move || Presence::claim(&home, bot.as_deref(), is_replica);
        let presence =
            Arc::new(tokio::task::spawn_blocking(claim).await.map_err(HomeError::other)??);
        self.assemble(presence.clone()).await.inspect_err(|error| presence.fail(error))
    }

    async fn assemble(&self, presence: Arc<Presence>) -> Result<GatewayService, HomeError> {
        #[cfg(feature = "postgres")]
        self.try_database().await?;
        let reporter = Arc::downgrade(&presence);
        let builder = self.gateway_builder().await?.on_status(move |platform, error| {
            reporter.upgrade().iter().for_each(|presence| presence.report(platform, error));
        });
        let gateway = builder.build().map_err(HomeError::other)?;
        let jobs = self.jobs().await?;
        let scheduler = self.scheduler(jobs.clone())?.with_delivery(gateway.clone());
        let (has_channel, mut parts) = (super::has_channel(self)?, Vec::new());
        let own = match has_channel {
            true => self.agents("telegram", Some(gateway.clone())),
            false => self.agents("api_server", None),
        };
        #[cfg(feature = "api")]
        let other =
            (has_channel && self.api_is_enabled()?).then(|| self.agents("api_server", None));
        #[cfg(not(feature = "api"))]
        let other = None;
        let agents = Agents { own, other, scheduler: scheduler.clone() };
        #[cfg(feature = "telegram")]
        if has_channel {
            agents.agent().await.map_err(HomeError::other)?;
            presence.expect("telegram");
            parts.push(format!("Telegram: {}", super::telegram::describe(self)?));
        }
        #[cfg(feature = "api")]
        let api = {
            let mut agents = agents.clone();
            if let Some(other) = &mut agents.other {
                std::mem::swap(&mut agents.own, other);
            }
            self.api_server(Arc::new(agents), self.gateway_store().await?, Some(jobs.clone()))?
        };
        #[cfg(feature = "api")]
        if let Some(api) = &api {
            presence.report("api_server", None);
            parts.push(format!("API: http://{}", api.address()));
        }
        let alone = " (`hermes setup telegram` adds a bot, and API_SERVER_KEY the API)";
        parts.push(format!("Scheduler: on{}", if parts.is_empty() { alone } else { "" }));
        Ok(GatewayService {
            gateway,
            agents,
            jobs,
            scheduler,
            #[cfg(feature = "api")]
            api,
            parts,
            presence,
        })
    }

    fn agents(&self, platform: &'static str, gateway: Option<Gateway>) -> Reloading {
        let home = self.clone();
        Reloading::new(move || build(home.clone(), platform, gateway.clone()))
    }
}

/// The agent by the settings as they are now.
async fn build(home: Home, platform: &str, gateway: Option<Gateway>) -> Result<Agent, HomeError> {
    let (home, options) =
        (home.reload()?, RunOptions { platform: platform.into(), ..Default::default() });
    let mut builder = home.agent_builder(&options).await?;
    if let Some(gateway) = gateway {
        builder = builder.tool(gateway.send_message_tool());
    }
    home.take_warnings().into_iter().for_each(|warning| tracing::warn!("{warning}"));
    builder.build().map_err(HomeError::other)
}

/// One door's agent. A reload at any door reaches all of them, and the scheduler.
#[derive(Clone)]
struct Agents {
    own: Reloading,
    other: Option<Reloading>,
    scheduler: Scheduler,
}

#[async_trait::async_trait]
#[deny(clippy::missing_trait_methods)]
impl AgentFactory for Agents {
    async fn agent(&self) -> Result<Agent, hermes_core::AgentError> {
        self.own.agent().await
    }

    async fn reload(&self) -> Result<(), hermes_core::AgentError> {
        self.own.reload().await?;
        if let Some(other) = &self.other {
            other.reload().await?;
        }
        self.scheduler.reload().await
    }
}

impl GatewayService {
    /// A line about each part that will run.
    #[doc(hidden)]
    pub fn parts(&self) -> &[String] {
        &self.parts
    }

    /// Serves until `stop` completes, and then lets the work in hand finish.
    ///
    /// If Telegram fails for good, as with a revoked token, that is the end, unless there is an API
    /// or a job to serve.
    pub async fn run(self, stop: impl Future<Output = ()>) -> Result<(), HomeError> {
        let (stopping, presence) = (CancelToken::new(), &self.presence);
        #[cfg(feature = "api")]
        let (has_api, api) = (self.api.is_some(), async {
            let Some(api) = self.api else { return Ok(()) };
            let stop = stopping.clone();
            let served = api.serve(async move { stop.cancelled().await }).await;
            stopping.cancel();
            served
        });
        #[cfg(not(feature = "api"))]
        let (has_api, api) = (false, async { Ok(()) });
        let chats = async {
            let served = self.gateway.run(self.agents, stopping.cancelled()).await;
            let has_jobs = served.is_err()
                && self.jobs.list().await.is_ok_and(|jobs| jobs.iter().any(|job| job.enabled));
            match &served {
                Err(error) if has_api || has_jobs => {
                    tracing::error!(%error, "only the API and the scheduler go on")
                }
                _ => stopping.cancel(),
            }
            served.map_err(HomeError::other)
        };
        let jobs = async {
            let ran = self.scheduler.run(stopping.cancelled()).await;
            self.scheduler.close().await;
            ran.map_err(HomeError::other)
        };
        let signal = async {
            stopping.run(stop).await;
            stopping.cancel();
            presence.set_state("draining");
        };
        presence.set_state("running");
        tracing::info!("the gateway has started");
        let (chats, api, jobs, ()) = tokio::join!(chats, api, jobs, signal);
        tracing::info!("the gateway has stopped");
        chats.and(api).and(jobs).inspect_err(|error| presence.fail(error))
    }
}

impl fmt::Debug for GatewayService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GatewayService").field("parts", &self.parts).finish_non_exhaustive()
    }
}
