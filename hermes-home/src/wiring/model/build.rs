//! Makes the provider for a route.

use std::sync::Arc;
use std::time::Duration;

use hermes_core::providers::{
    HttpProvider, KeyPool, Provider, ProviderError, ReasoningEffort, Retry, Service, WireFormat,
};

use super::keys;
use super::route::{Route, Target};
use crate::{Home, HomeError, HomeErrorKind};

/// A model on a CPU may work on a long prompt for many minutes before its first word.
const LOCAL_IDLE_TIMEOUT: Duration = Duration::from_secs(15 * 60);
const MAX_RETRIES: u32 = 100;

/// The settings that hold for every model.
#[derive(Clone, Copy)]
pub(super) struct Tuning {
    pub temperature: Option<f64>,
    effort: Option<ReasoningEffort>,
    max_retries: Option<u32>,
}

impl Tuning {
    pub(super) fn read(home: &Home) -> Result<Self, HomeError> {
        let config = home.config();
        let temperature = config.get::<f64>("model.temperature")?;
        if temperature.is_some_and(|temperature| !(0.0..=2.0).contains(&temperature)) {
            return Err(config.invalid("model.temperature", "expected a number from 0 to 2"));
        }
        let max_retries = config.get("agent.api_max_retries")?;
        if max_retries > Some(MAX_RETRIES) {
            return Err(
                config.invalid("agent.api_max_retries", format!("expected at most {MAX_RETRIES}"))
            );
        }
        let effort =
            config.get::<String>("agent.reasoning_effort")?.map(|name| name.to_lowercase());
        let effort = match effort.as_deref() {
            None => None,
            Some(word) if let Some(is_on) = hermes_types::text::yes_or_no(word) => {
                (!is_on).then_some(ReasoningEffort::None)
            }
            Some("disabled") => Some(ReasoningEffort::None),
            Some("ultra") => Some(ReasoningEffort::Max),
            Some(name) => Some(
                name.parse().map_err(|error| config.invalid("agent.reasoning_effort", error))?,
            ),
        };
        Ok(Self { temperature, effort, max_retries })
    }
}

pub(super) fn build(
    home: &Home,
    route: &Route,
    tuning: Tuning,
) -> Result<Arc<dyn Provider>, HomeError> {
    build_wrapped(home, route, tuning, &|provider| provider)
}

/// Goes around a provider, within its retries and its pool of keys.
pub(in crate::wiring) type Wrap<'a> = &'a dyn Fn(Arc<dyn Provider>) -> Arc<dyn Provider>;

pub(super) fn build_wrapped(
    home: &Home,
    route: &Route,
    tuning: Tuning,
    wrap: Wrap<'_>,
) -> Result<Arc<dyn Provider>, HomeError> {
    let provider = match route.target {
        Target::Embedded => return embedded(home, route).map(wrap),
        Target::Service(service) => connect(home, route, Some(service))?,
        Target::Custom => connect(home, route, None)?,
    };
    let provider = tune(provider, route, tuning);
    let is_local = hermes_http::is_loopback(&provider.base_url());
    let with_key = |key| wrap(Arc::new(provider.clone().with_key(key)));
    let unusable = |error: ProviderError| {
        let message = format!("{error} in {}", home.dir().env_file().display());
        HomeError::new(HomeErrorKind::Config, message)
    };
    let mut retry = match keys::find(home, route)?.as_slice() {
        [] => {
            Retry::new(provider.check_key().map(|()| wrap(Arc::new(provider))).map_err(unusable)?)
        }
        [key] => Retry::new(with_key(key.clone())),
        keys => Retry::new(KeyPool::new(keys.iter().cloned(), with_key).map_err(unusable)?),
    };
    if let Some(retries) = tuning.max_retries {
        retry = retry.with_max_retries(retries);
    }
    if let Some(timeout) = idle_timeout(home, route)?.or(is_local.then_some(LOCAL_IDLE_TIMEOUT)) {
        retry = retry.with_idle_timeout(timeout);
    }
    Ok(Arc::new(retry))
}

fn connect(
    home: &Home,
    route: &Route,
    service: Option<&'static Service>,
) -> Result<HttpProvider, HomeError> {
    let settings = &route.settings;
    let invalid = |name: &'static str| {
        move |error| home.config().invalid(&format!("{}.{name}", settings.key), error)
    };
    let stated = settings
        .api_mode
        .as_deref()
        .map(str::parse::<WireFormat>)
        .transpose()
        .map_err(invalid("api_mode"))?;
    let base_url = settings.base_url.as_deref();
    let Some(service) = service else {
        let missing =
            || home.config().invalid(&settings.key, "a custom provider needs a `base_url`");
        let base_url = base_url.ok_or_else(missing)?;
        let is_anthropic = base_url.trim_end_matches('/').ends_with("/anthropic");
        return match (stated, Service::at(base_url)) {
            (Some(format), _) => HttpProvider::new(format, base_url, &route.model),
            (None, _) if is_anthropic => {
                HttpProvider::new(WireFormat::AnthropicMessages, base_url, &route.model)
            }
            (None, Some(service)) => {
                HttpProvider::for_service(service, Some(base_url), &route.model)
            }
            (None, None) => HttpProvider::new(WireFormat::ChatCompletions, base_url, &route.model),
        }
        .map_err(invalid("base_url"));
    };
    let provider =
        HttpProvider::for_service(service, base_url, &route.model).map_err(invalid("base_url"))?;
    // A service with a format of its own keeps it, whatever an earlier choice left in `api_mode`.
    let has_choice =
        matches!(service.format(), WireFormat::ChatCompletions | WireFormat::Responses);
    Ok(stated.filter(|_| has_choice).into_iter().fold(provider, HttpProvider::with_format))
}

fn tune(mut provider: HttpProvider, route: &Route, tuning: Tuning) -> HttpProvider {
    let settings = route.settings.clone();
    if let Some(tokens) = settings.context_length {
        provider = provider.with_context_length(tokens.get());
    }
    if let Some(tokens) = settings.max_tokens {
        provider = provider.with_max_tokens(tokens.get());
    }
    if let Some(price) = settings.price {
        provider = provider.with_price(price);
    }
    if let Some(temperature) = tuning.temperature {
        provider = provider.with_temperature(temperature);
    }
    if let Some(effort) = tuning.effort {
        provider = provider.with_reasoning_effort(effort);
    }
    for (name, value) in settings.extra_headers.into_iter().flatten() {
        provider = provider.with_header(name, value);
    }
    for (name, value) in settings.extra_body.into_iter().flatten() {
        provider = provider.with_body_field(name, value);
    }
    provider.with_prompt_cache(settings.prompt_cache.unwrap_or(true))
}

fn idle_timeout(home: &Home, route: &Route) -> Result<Option<Duration>, HomeError> {
    const VARIABLE: &str = "HERMES_STREAM_STALE_TIMEOUT";
    const PROBLEM: &str = "expected a number of seconds above zero";
    let duration =
        |seconds| Duration::try_from_secs_f64(seconds).ok().filter(|time| !time.is_zero());
    if let Some(seconds) = route.settings.stale_timeout_seconds {
        let key = format!("{}.stale_timeout_seconds", route.settings.key);
        return duration(seconds).map(Some).ok_or_else(|| home.config().invalid(&key, PROBLEM));
    }
    let invalid = || HomeError::new(HomeErrorKind::Config, format!("{VARIABLE}: {PROBLEM}"));
    home.env()
        .get(VARIABLE)
        .map(|text| text.trim().parse().ok().and_then(duration).ok_or_else(invalid))
        .transpose()
}

#[cfg(feature = "embedded")]
fn embedded(home: &Home, route: &Route) -> Result<Arc<dyn Provider>, HomeError> {
    use hermes_core::providers::Embedded;

    let model = if route.model.is_empty() { Embedded::DEFAULT_MODEL } else { &route.model };
    let folder = home.resolve_path(model);
    let mut provider = if model.starts_with(['/', '.', '~']) || folder.is_dir() {
        Embedded::from_folder(folder)
    } else {
        Embedded::from_hub(home.model_hub(), model)
    };
    if let Some(tokens) = route.settings.context_length {
        provider = provider.with_context_length(tokens.get());
    }
    Ok(Arc::new(provider))
}

#[cfg(not(feature = "embedded"))]
fn embedded(home: &Home, route: &Route) -> Result<Arc<dyn Provider>, HomeError> {
    let problem = "this build has no embedded model; build it with the feature `embedded`";
    Err(home.config().invalid(&format!("{}.provider", route.settings.key), problem))
}
