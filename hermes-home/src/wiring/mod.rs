//! Turns a home into an agent. Each area has a module with the same three items:
//!
//! - `KEYS`: the config keys that it acts on. `*` stands for any one name, and a key covers all
//!   below it. Other keys are reported as unused, or as misspellings of these.
//! - `apply`: adds the area to the builder. It runs at every start, so it does nothing that can wait.
//! - `check`: tries the area out for `hermes doctor`, without changing the home.
//!
//! What an area offers beyond that is an `impl Home` block in its module.

mod agent;
#[cfg(feature = "api")]
mod api;
#[cfg(feature = "cron")]
mod cron;
#[cfg(feature = "dashboard")]
mod dashboard;
#[cfg(any(feature = "embedded", feature = "embeddings"))]
mod downloads;
#[cfg(any(feature = "acp", feature = "mcp-server"))]
mod editors;
#[cfg(feature = "evolve")]
mod evolve;
#[cfg(feature = "gateway")]
mod gateway;
#[cfg(feature = "hub")]
mod hub;
mod memory;
mod model;
mod sessions;
mod skills;
mod storage;
mod terminal;
mod tools;

use hermes_core::{Agent, AgentBuilder};

use crate::{Check, Health, Home, HomeError, HomeErrorKind, RunOptions};

#[cfg(feature = "api")]
pub(crate) use api::ApiServer;
#[cfg(feature = "dashboard")]
pub use dashboard::{DashboardServer, DashboardStatus};
#[cfg(feature = "evolve")]
pub use evolve::{EvolveOptions, EvolvePlan, EvolveSource, Evolved};
#[cfg(feature = "gateway")]
pub use gateway::{GatewayService, GatewayStatus, PlatformStatus};
pub use memory::{MemoryChoice, MemoryOffer};
pub(crate) use storage::Pool;
pub use tools::{McpEndpoint, McpEntry, NewMcpServer, Toolset};

pub(crate) const KEYS: &[&[&str]] = &[
    agent::KEYS,
    #[cfg(feature = "api")]
    api::KEYS,
    #[cfg(feature = "dashboard")]
    dashboard::KEYS,
    #[cfg(feature = "evolve")]
    evolve::KEYS,
    #[cfg(feature = "gateway")]
    gateway::KEYS,
    #[cfg(feature = "telegram")]
    gateway::TELEGRAM_KEYS,
    #[cfg(feature = "telegram")]
    gateway::VOICE_KEYS,
    model::KEYS,
    storage::KEYS,
    sessions::KEYS,
    memory::KEYS,
    skills::KEYS,
    terminal::KEYS,
    tools::KEYS,
    #[cfg(feature = "cron")]
    cron::KEYS,
];

impl Home {
    /// The agent that this home describes.
    pub async fn agent(&self, options: &RunOptions) -> Result<Agent, HomeError> {
        self.agent_builder(options).await?.build().map_err(HomeError::other)
    }

    /// The same agent before it is built, for adding tools and hooks of your own.
    pub async fn agent_builder(&self, options: &RunOptions) -> Result<AgentBuilder, HomeError> {
        let serious =
            self.check_config().into_iter().filter(|check| check.health >= Health::Warning);
        serious.for_each(|check| self.warn(check.message));
        let mut builder = Agent::builder(model::provider(self, options).await?);
        builder = model::apply(self, options, builder).await?;
        builder = agent::apply(self, options, builder).await?;
        builder = sessions::apply(self, options, builder).await?;
        builder = memory::apply(self, options, builder).await?;
        builder = skills::apply(self, options, builder).await?;
        builder = terminal::apply(self, options, builder).await?;
        #[cfg(feature = "cron")]
        {
            builder = cron::apply(self, options, builder).await?;
        }
        #[cfg(feature = "gateway")]
        {
            builder = gateway::apply(self, options, builder)?;
        }
        tools::apply(self, options, builder).await
    }
}

/// What is wrong with the settings themselves.
pub(crate) fn validate(home: &Home) -> Vec<HomeError> {
    let results = [
        agent::validate(home),
        #[cfg(feature = "evolve")]
        evolve::validate(home),
        #[cfg(feature = "gateway")]
        gateway::validate(home),
        storage::validate(home),
        terminal::validate(home),
        tools::validate(home),
        #[cfg(feature = "cron")]
        cron::validate(home),
        home.provider(&RunOptions::default()).map(drop),
        home.notebook().map(drop),
        home.external_memory().map(drop),
        home.skills().and(home.curator()).map(drop),
    ];
    let errors = results.into_iter().filter_map(Result::err);
    errors.filter(|error| error.kind() == HomeErrorKind::Config).collect()
}

pub(crate) async fn check(home: &Home) -> Vec<Check> {
    let mut checks = agent::check(home).await;
    checks.extend(model::check(home).await);
    checks.extend(storage::check(home).await);
    checks.extend(sessions::check(home).await);
    checks.extend(memory::check(home).await);
    checks.extend(skills::check(home).await);
    checks.extend(terminal::check(home).await);
    checks.extend(tools::check(home).await);
    #[cfg(feature = "api")]
    checks.extend(api::check(home));
    #[cfg(feature = "cron")]
    checks.extend(cron::check(home).await);
    #[cfg(feature = "gateway")]
    checks.extend(gateway::check(home).await);
    checks
}
