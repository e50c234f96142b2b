//! The model, its fallbacks and the models for side tasks.

mod build;
mod keys;
mod route;
mod section;

use std::num::NonZeroU32;
use std::sync::Arc;

use hermes_core::providers::{Fallback, Provider, ProviderErrorKind};
use hermes_core::{AgentBuilder, Task};

use self::build::{Tuning, build};
use self::route::Route;
use self::section::Section;
use crate::{Check, Health, Home, HomeError, RunOptions};

pub(super) const KEYS: &[&str] = &[
    "model.default",
    "model.model",
    "model.name",
    "model.provider",
    "model.base_url",
    "model.api_base",
    "model.api_key",
    "model.api_keys",
    "model.api",
    "model.key_env",
    "model.api_mode",
    "model.context_length",
    "model.ollama_num_ctx",
    "model.max_tokens",
    "model.temperature",
    "model.price",
    "model.prompt_cache",
    "model.extra_body",
    "model.extra_headers",
    "model.stale_timeout_seconds",
    "provider",
    "base_url",
    "context_length",
    "custom_providers",
    "providers",
    "fallback_providers",
    "fallback_model",
    "agent.api_max_retries",
    "agent.reasoning_effort",
    "auxiliary.*.provider",
    "auxiliary.*.model",
    "auxiliary.*.base_url",
    "auxiliary.*.api_key",
    "auxiliary.*.key_env",
    "auxiliary.*.api_mode",
    "auxiliary.*.context_length",
    "auxiliary.*.extra_body",
    "delegation.provider",
    "delegation.model",
    "delegation.base_url",
    "delegation.api_key",
    "delegation.key_env",
    "delegation.api_mode",
];

const SIDE_TASKS: [(Task, &str); 6] = [
    (Task::Compression, "auxiliary.compression"),
    (Task::Vision, "auxiliary.vision"),
    (Task::NoteMerge, "auxiliary.memory_merge"),
    (Task::Review, "auxiliary.background_review"),
    (Task::Curator, "auxiliary.curator"),
    (Task::Delegation, "delegation"),
];

pub(super) async fn apply(
    home: &Home,
    options: &RunOptions,
    mut builder: AgentBuilder,
) -> Result<AgentBuilder, HomeError> {
    if let Some(temperature) = Tuning::read(home)?.temperature {
        builder = builder.temperature(temperature);
    }
    if let Some(tokens) = home.config().get::<NonZeroU32>("model.max_tokens")? {
        builder = builder.max_tokens(tokens.get());
    }
    for (task, section) in SIDE_TASKS {
        if let Some(provider) = side_provider(home, options, section).await? {
            builder = builder.auxiliary(task, provider);
        }
    }
    Ok(builder)
}

pub(super) async fn check(home: &Home) -> Vec<Check> {
    let mut checks = vec![try_out(home, "model", Route::main(home, &RunOptions::default())).await];
    match fallback_sections(home) {
        Err(error) => checks.push(Check::from_result("fallback", Err(error))),
        Ok(sections) => {
            for section in sections {
                checks.push(try_out(home, "fallback", Route::named_by(home, section)).await);
            }
        }
    }
    checks
}

/// Asks the service for its models, which tries the address and the key and costs nothing.
async fn try_out(home: &Home, part: &str, route: Result<Route, HomeError>) -> Check {
    let built = route.and_then(|route| Ok((build(home, &route, Tuning::read(home)?)?, route)));
    let (provider, route) = match built {
        Ok(built) => built,
        Err(error) => return Check::from_result(part, Err(error)),
    };
    let name = format!("{} on {}", provider.model().name, route.name);
    let is_ours = |listed: &str| {
        listed.trim_end_matches(":latest").starts_with(route.model.trim_end_matches(":latest"))
    };
    match provider.list_models().await {
        Ok(models) if models.iter().any(|model| is_ours(&model.name)) => {
            Check::new(part, Health::Ok, format!("{name} is available"))
        }
        Ok(_) => {
            Check::new(part, Health::Warning, format!("{name} is not among the service's models"))
                .with_fix("check the model's name in config.yaml")
        }
        Err(error) => match error.kind() {
            ProviderErrorKind::Unsupported => Check::new(part, Health::Ok, name),
            ProviderErrorKind::BadRequest => {
                Check::new(part, Health::Warning, format!("{name} could not be checked: {error}"))
            }
            _ => Check::new(part, Health::Failed, format!("{name}: {error}")),
        },
    }
}

impl Home {
    /// The model for a conversation, with its retries, keys and fallbacks. Nothing is sent yet.
    ///
    /// The error has the kind [`NotSetUp`](crate::HomeErrorKind::NotSetUp) if no model is chosen.
    pub fn provider(&self, options: &RunOptions) -> Result<Arc<dyn Provider>, HomeError> {
        let tuning = Tuning::read(self)?;
        let main = Route::main(self, options)?;
        let primary = build(self, &main, tuning)?;
        let mut routes = vec![main];
        let mut chain = None;
        for section in fallback_sections(self)? {
            let key = section.key.clone();
            // A fallback that cannot be used must not take the working model down with it.
            match Route::named_by(self, section)
                .and_then(|route| Ok((build(self, &route, tuning)?, route)))
            {
                Ok((_, route)) if routes.iter().any(|earlier| earlier.is_same_as(&route)) => {}
                Ok((provider, route)) => {
                    chain =
                        Some(chain.unwrap_or_else(|| Fallback::new(primary.clone())).or(provider));
                    routes.push(route);
                }
                Err(error) => self.warn(format!("`{key}` is left out: {error}")),
            }
        }
        Ok(chain.map_or(primary, |chain| Arc::new(chain)))
    }

    /// The name of the provider that [`provider`](Self::provider) starts with, such as
    /// `anthropic` or `custom:lab`.
    pub fn provider_name(&self, options: &RunOptions) -> Result<String, HomeError> {
        Ok(Route::main(self, options)?.name)
    }
}

/// The provider for the conversation.
pub(super) async fn provider(
    home: &Home,
    options: &RunOptions,
) -> Result<Arc<dyn Provider>, HomeError> {
    home.provider(options)
}

/// The provider that a section such as `delegation` or `auxiliary.compression` names with its
/// `provider`, `model`, `base_url` and `api_key`. `None` means the conversation's own.
pub(super) async fn side_provider(
    home: &Home,
    options: &RunOptions,
    section: &str,
) -> Result<Option<Arc<dyn Provider>>, HomeError> {
    let Some(settings) = Section::read(home.config(), section)? else { return Ok(None) };
    let Some(route) = Route::side(home, options, settings).transpose() else { return Ok(None) };
    let tuning = Tuning::read(home)?;
    let built = route.and_then(|route| build(home, &route, tuning));
    let warn = |error: &HomeError| home.warn(format!("`{section}` uses the main model: {error}"));
    Ok(built.inspect_err(warn).ok())
}

/// For each section, the provider that it names, without fallbacks. A model that is given with it
/// takes the place of its own, and those with neither share the conversation's. `wrap` sees each
/// attempt at a request.
#[cfg(feature = "evolve")]
pub(super) fn wrapped(
    home: &Home,
    sections: &[(&str, Option<&str>)],
    wrap: build::Wrap<'_>,
) -> Result<Vec<Arc<dyn Provider>>, HomeError> {
    let (options, tuning) = (RunOptions::default(), Tuning::read(home)?);
    let main = build::build_wrapped(home, &Route::main(home, &options)?, tuning, wrap)?;
    let provider = |&(section, model): &(&str, Option<&str>)| {
        let unset = || Section { key: section.into(), ..Section::default() };
        let mut settings = Section::read(home.config(), section)?.unwrap_or_else(unset);
        settings.model = model.map(Into::into).or(settings.model);
        match Route::side(home, &options, settings)? {
            Some(route) => build::build_wrapped(home, &route, tuning, wrap),
            None => Ok(main.clone()),
        }
    };
    sections.iter().map(provider).collect()
}

fn fallback_sections(home: &Home) -> Result<Vec<Section>, HomeError> {
    let mut sections = Section::read_list(home.config(), "fallback_providers")?;
    sections.extend(Section::read_list(home.config(), "fallback_model")?);
    sections.retain(|section| section.provider.is_some() || section.model.is_some());
    Ok(sections)
}
