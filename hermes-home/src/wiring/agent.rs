//! The loop's own settings: identity, budget, context files, sub-agents and compression.

use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::time::Duration;

use hermes_core::{AgentBuilder, Budget, Compression, Delegation};
use hermes_files::{system_time_zone, time_zone};

use crate::{Check, Home, HomeError, HomeErrorKind, RunOptions};

const MAX_SOUL_BYTES: u64 = 256 << 10;

pub(super) const KEYS: &[&str] = &[
    "agent.max_turns",
    "agent.max_turn_tokens",
    "agent.max_turn_cost_usd",
    "agent.max_turn_seconds",
    "agent.system_prompt",
    "max_turns",
    "timezone",
    "context_file_max_chars",
    "compression.enabled",
    "compression.threshold",
    "delegation.child_timeout_seconds",
    "delegation.max_iterations",
    "delegation.max_concurrent_children",
    "delegation.max_spawn_depth",
    "delegation.orchestrator_enabled",
];

pub(super) async fn apply(
    home: &Home,
    options: &RunOptions,
    mut builder: AgentBuilder,
) -> Result<AgentBuilder, HomeError> {
    let config = home.config();
    builder = builder.budget(budget(home, options)?).compression(compression(home)?);
    builder = builder.delegation(delegation(home)?).todo().clarify();
    if let Some(zone) = home.time_zone()? {
        builder = builder.time_zone(zone);
    }
    if options.ignore_rules {
        return Ok(builder);
    }
    if let Some(text) = config.get::<String>("agent.system_prompt")? {
        builder = builder.instructions(text);
    }
    if let Some(directory) = options.cwd.clone().or_else(|| std::env::current_dir().ok()) {
        builder = builder.context_files(directory);
    }
    if let Some(max_chars) = config.get::<NonZeroUsize>("context_file_max_chars")? {
        builder = builder.context_file_max_chars(max_chars.get());
    }
    Ok(builder.soul(soul(home)?))
}

pub(super) fn validate(home: &Home) -> Result<(), HomeError> {
    let _ = (budget(home, &RunOptions::default())?, compression(home)?, delegation(home)?);
    home.config().get::<NonZeroUsize>("context_file_max_chars").and(home.time_zone()).map(drop)
}

pub(super) async fn check(home: &Home) -> Vec<Check> {
    let describe = || {
        validate(home)?;
        let calls = budget(home, &RunOptions::default())?.model_calls;
        let identity =
            if soul(home)?.trim().is_empty() { "the built-in identity" } else { "SOUL.md" };
        Ok(format!("{identity}; up to {calls} model calls for a message"))
    };
    vec![Check::from_result("agent", describe())]
}

impl Home {
    /// The IANA name of the home's time zone: `HERMES_TIMEZONE`, else `timezone`, else the system's.
    pub fn time_zone(&self) -> Result<Option<String>, HomeError> {
        let problem =
            |name: &str| format!("`{name}` is not a time zone; use a name such as Europe/Paris");
        if let Some(name) = self.env().get("HERMES_TIMEZONE") {
            let unknown = || {
                HomeError::new(HomeErrorKind::Config, format!("HERMES_TIMEZONE: {}", problem(name)))
            };
            return time_zone(name).map(|_| Some(name.into())).ok_or_else(unknown);
        }
        match self.config().get::<String>("timezone")? {
            Some(name) if time_zone(&name).is_none() => {
                Err(self.config().invalid("timezone", problem(&name)))
            }
            Some(name) => Ok(Some(name)),
            None => Ok(system_time_zone()
                .iana_name()
                .filter(|name| time_zone(name).is_some())
                .map(str::to_owned)),
        }
    }
}

pub(super) fn soul(home: &Home) -> Result<String, HomeError> {
    let file = home.dir().join("SOUL.md");
    let text = crate::dir::read(&file, MAX_SOUL_BYTES)?;
    home.warn_if_guessed(&file, &text);
    Ok(text.into_string())
}

fn budget(home: &Home, options: &RunOptions) -> Result<Budget, HomeError> {
    let config = home.config();
    let configured = config.get::<NonZeroU32>("agent.max_turns")?.or(config.get("max_turns")?);
    let mut budget =
        options.max_turns.or(configured.map(u32::from)).map(Budget::calls).unwrap_or_default();
    budget.tokens = config.get::<NonZeroU64>("agent.max_turn_tokens")?.map(u64::from);
    budget.time = config
        .get::<NonZeroU32>("agent.max_turn_seconds")?
        .map(|n| Duration::from_secs(n.get().into()));
    budget.cost_usd = config.get("agent.max_turn_cost_usd")?;
    if budget.cost_usd.is_some_and(|cost| cost <= 0.0) {
        return Err(config.invalid("agent.max_turn_cost_usd", "expected a number above zero"));
    }
    Ok(budget)
}

fn compression(home: &Home) -> Result<Compression, HomeError> {
    let mut compression = Compression::default();
    compression.enabled = home.config().get("compression.enabled")?.unwrap_or(compression.enabled);
    compression.threshold =
        home.config().get("compression.threshold")?.unwrap_or(compression.threshold);
    if !(0.1..=1.0).contains(&compression.threshold) {
        return Err(home
            .config()
            .invalid("compression.threshold", "expected a number from 0.1 to 1"));
    }
    Ok(compression)
}

fn delegation(home: &Home) -> Result<Delegation, HomeError> {
    let config = home.config();
    let mut limits = Delegation::default();
    if let Some(calls) = config.get::<NonZeroU32>("delegation.max_iterations")? {
        limits.max_model_calls = calls.get();
    }
    // As in the original, zero stands for no limit.
    let seconds =
        config.get::<u32>("delegation.child_timeout_seconds")?.filter(|&seconds| seconds > 0);
    limits.max_time = seconds.map(|seconds| Duration::from_secs(seconds.into()));
    if let Some(children) = config.get::<NonZeroUsize>("delegation.max_concurrent_children")? {
        limits.max_parallel = children.get();
    }
    if let Some(depth) = config.get::<NonZeroUsize>("delegation.max_spawn_depth")?
        && config.get("delegation.orchestrator_enabled")?.unwrap_or(true)
    {
        limits.max_depth = depth.get();
    }
    Ok(limits)
}
