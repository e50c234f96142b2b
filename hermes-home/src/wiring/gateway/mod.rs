//! The gateway: its limits, guests' tools, Telegram and voice notes, and the service that runs it.

mod presence;
mod routes;
mod service;
mod stores;
#[cfg(feature = "telegram")]
mod telegram;
#[cfg(feature = "telegram")]
mod voice;

use std::num::{NonZeroU16, NonZeroU32};
use std::time::Duration;

use hermes_core::AgentBuilder;
use hermes_gateway::{Gateway, GatewayBuilder};

use crate::{Check, Home, HomeError, RunOptions};
pub use presence::{GatewayStatus, PlatformStatus};
pub use service::GatewayService;

pub(super) const KEYS: &[&str] = &[
    "agent.clarify_timeout",
    "agent.restart_drain_timeout",
    "gateway.guest_tools",
    "gateway.idle_minutes",
    "gateway.max_concurrent_turns",
    "session_reset.at_hour",
    "session_reset.idle_minutes",
    "session_reset.mode",
    "streaming.enabled",
    "unauthorized_dm_behavior",
];

#[cfg(feature = "telegram")]
pub(super) use {telegram::KEYS as TELEGRAM_KEYS, voice::KEYS as VOICE_KEYS};

pub(super) fn apply(
    home: &Home,
    options: &RunOptions,
    mut builder: AgentBuilder,
) -> Result<AgentBuilder, HomeError> {
    builder = match home.config().get::<Vec<String>>("gateway.guest_tools")? {
        // Unlike the usual tools, each that the owner names is expected to be there.
        Some(listed) => builder.only_guest_tools(None::<String>).allow_guests(listed),
        None => builder.only_guest_tools(usual_guest_tools(home)?),
    };
    // A running gateway adds its own, and a job has its delivery.
    if !["telegram", "cron"].contains(&options.platform.as_str()) && has_channel(home)? {
        let pattern = Gateway::builder().build().map_err(HomeError::other)?.send_message_tool();
        builder = builder.tool(on_demand::SendMessage { home: home.clone(), pattern });
    }
    Ok(builder)
}

/// What guests get where the owner has no list, the memory provider's tools included.
fn usual_guest_tools(home: &Home) -> Result<Vec<String>, HomeError> {
    const USUAL: &str = "clarify cronjob delegate_task flag_lesson memory session_search skill_view \
        skills_list todo vision_analyze web_extract web_search";
    let of_provider = home.external_memory()?.map(|memory| memory.tools()).unwrap_or_default();
    let of_provider =
        of_provider.iter().filter(|tool| !tool.policy().owner_only).map(|tool| tool.spec().name);
    Ok(USUAL.split_whitespace().map(str::to_owned).chain(of_provider).collect())
}

pub(super) fn validate(home: &Home) -> Result<(), HomeError> {
    home.config().get::<Vec<String>>("gateway.guest_tools")?;
    configure(home).map(drop)
}

pub(super) async fn check(home: &Home) -> Vec<Check> {
    if let Err(error) = validate(home) {
        return vec![Check::from_result("gateway", Err(error))];
    }
    #[cfg(feature = "telegram")]
    return telegram::check(home).await;
    #[cfg(not(feature = "telegram"))]
    Vec::new()
}

impl Home {
    /// The gateway that this home describes, with no agent yet. It can also just send messages,
    /// and is what delivers the reports of scheduled jobs.
    pub async fn gateway(&self) -> Result<Gateway, HomeError> {
        self.gateway_builder().await?.build().map_err(HomeError::other)
    }

    /// The same gateway before it is built, for adding channels of your own.
    pub async fn gateway_builder(&self) -> Result<GatewayBuilder, HomeError> {
        let builder = configure(self)?.store(self.gateway_store().await?);
        let builder = routes::earlier_sessions(self, builder.pairings(self.pairings().await?));
        Ok(stores::lease_life(self)?.into_iter().fold(builder, GatewayBuilder::replicated))
    }
}

pub(super) fn has_channel(_home: &Home) -> Result<bool, HomeError> {
    #[cfg(feature = "telegram")]
    return Ok(telegram::token(_home)?.is_some());
    #[cfg(not(feature = "telegram"))]
    Ok(false)
}

/// Applies every setting that needs no file.
fn configure(home: &Home) -> Result<GatewayBuilder, HomeError> {
    let config = home.config();
    let seconds = |seconds: u32| Duration::from_secs(seconds.into());
    let mut builder =
        Gateway::builder().streaming(config.get("streaming.enabled")?.unwrap_or(true));
    if let Some(turns) = config.get::<NonZeroU16>("gateway.max_concurrent_turns")? {
        builder = builder.max_concurrent_turns(turns.get().into());
    }
    if let Some(minutes) = config.get::<NonZeroU32>("gateway.idle_minutes")? {
        builder = builder.idle_after(seconds(minutes.get()) * 60);
    }
    if let Some(wait) = config.get::<NonZeroU32>("agent.clarify_timeout")? {
        builder = builder.question_timeout(seconds(wait.get()));
    }
    if let Some(wait) = config.get("agent.restart_drain_timeout")? {
        builder = builder.drain_timeout(seconds(wait));
    }
    #[cfg(feature = "telegram")]
    {
        builder = voice::apply(home, telegram::apply(home, builder)?)?;
    }
    routes::reset_policy(home, builder)
}

mod on_demand {
    use hermes_types::{Tool, ToolContext, ToolError, ToolOutput, ToolPolicy, ToolSpec};
    use serde_json::Value;

    use crate::Home;

    /// `send_message` outside the gateway. It opens the gateway's store only when it is called.
    pub(super) struct SendMessage<T> {
        pub(super) home: Home,
        pub(super) pattern: T,
    }

    #[async_trait::async_trait]
    impl<T: Tool> Tool for SendMessage<T> {
        fn spec(&self) -> ToolSpec {
            self.pattern.spec()
        }

        fn policy(&self) -> ToolPolicy {
            self.pattern.policy()
        }

        async fn call(
            &self,
            arguments: Value,
            context: &ToolContext,
        ) -> Result<ToolOutput, ToolError> {
            let gateway = self.home.gateway().await.map_err(ToolError::failed)?;
            gateway.send_message_tool().call(arguments, context).await
        }
    }
}
