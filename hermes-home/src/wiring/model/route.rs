//! Works out which service, address and model a block of settings means.
//!
//! An address and its key stay together: settings written for one never reach another.

use hermes_core::providers::Service;

use super::section::Section;
use crate::{Home, HomeError, HomeErrorKind, RunOptions};

/// Services whose own model names never start with their name, as they do on a router.
const VENDORS: [&str; 7] =
    ["anthropic", "openai", "gemini", "deepseek", "xai", "mistral", "ollama"];

/// How the names of a vendor's models start.
const FAMILIES: [(&str, &str); 5] = [
    ("claude", "anthropic"),
    ("gpt-", "openai"),
    ("gemini", "gemini"),
    ("deepseek", "deepseek"),
    ("grok", "xai"),
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Target {
    Embedded,
    Service(&'static Service),
    /// The server at the settings' `base_url`.
    Custom,
}

pub(super) struct Route {
    /// Such as `anthropic`, `custom` or `custom:lab`.
    pub name: String,
    pub target: Target,
    /// Empty only for the embedded default.
    pub model: String,
    pub settings: Section,
}

impl Route {
    /// The conversation's model: the flags, then the config, then the environment.
    pub(super) fn main(home: &Home, options: &RunOptions) -> Result<Self, HomeError> {
        let given = |flag: &Option<String>| {
            flag.as_deref().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned)
        };
        let variable = |name| home.env().get(name).map(str::to_owned);
        let mut settings = Section::main(home.config())?;
        settings.provider = settings.provider.or(variable("HERMES_INFERENCE_PROVIDER"));
        if let Some(provider) = given(&options.provider).filter(|name| name != "auto") {
            let configured = match &settings.provider {
                Some(name) => Some(canonical(name)),
                None => settings
                    .base_url
                    .as_deref()
                    .map(|url| Service::at(url).map_or("custom", Service::name).into()),
            };
            if configured.is_some_and(|configured| configured != canonical(&provider)) {
                settings = Section { key: settings.key, ..Section::default() };
            } else if settings.provider.is_none() && settings.base_url.is_none() {
                (settings.api_keys, settings.key_env) = (Vec::new(), None);
            }
            // An error in the flag has no place in the file.
            lookup(home, &provider)?.ok_or_else(|| HomeError::invalid(unknown(home, &provider)))?;
            settings.provider = Some(provider);
        }
        if let Some(model) = given(&options.model).or(variable("HERMES_INFERENCE_MODEL")) {
            settings.price.take_if(|_| settings.model.as_ref() != Some(&model));
            settings.model = Some(model);
        }
        if settings.provider.as_deref().is_some_and(|name| canonical(name) == "custom") {
            settings.base_url = variable("CUSTOM_BASE_URL").or(settings.base_url);
        }
        let is_other = |url: &String| {
            settings.base_url.as_deref().map(|own| own.trim_end_matches('/'))
                != Some(url.trim_end_matches('/'))
        };
        if let base_url @ Some(_) = given(&options.base_url).filter(is_other) {
            let Section { key, model, .. } = settings;
            settings = Section { key, model, base_url, ..Section::default() };
        }
        Self::named_by(home, settings)
    }

    /// A side task's model, or `None` if it is the conversation's. A model alone keeps the service.
    pub(super) fn side(
        home: &Home,
        options: &RunOptions,
        mut settings: Section,
    ) -> Result<Option<Self>, HomeError> {
        settings.provider.take_if(|name| name.eq_ignore_ascii_case("main"));
        if settings.provider.is_none() && settings.base_url.is_none() && settings.model.is_none() {
            return Ok(None);
        }
        let main = Self::main(home, options)?;
        let is_same_service = settings
            .provider
            .as_deref()
            .is_none_or(|name| canonical(name) == canonical(&main.name));
        if is_same_service && settings.base_url.is_none() {
            let connection = Section {
                provider: Some(main.name),
                model: Some(main.model),
                context_length: None,
                max_tokens: None,
                price: None,
                ..main.settings
            };
            settings = settings.or(connection);
        } else if settings.provider.is_none() {
            settings.model.get_or_insert(main.model);
        }
        Self::named_by(home, settings).map(Some)
    }

    /// What `settings` name by themselves.
    pub(super) fn named_by(home: &Home, mut settings: Section) -> Result<Self, HomeError> {
        let config = home.config();
        let provider = match settings.provider.clone() {
            Some(provider) => provider,
            None => detect(home, &mut settings)?,
        };
        let key = settings.key.clone();
        let (name, mut target, entry) = lookup(home, &provider)?
            .ok_or_else(|| config.invalid(&format!("{key}.provider"), unknown(home, &provider)))?;
        if let Some(entry) = entry {
            // A named server keeps its own address, whatever an earlier choice left behind.
            if target == Target::Custom
                && settings
                    .base_url
                    .as_ref()
                    .is_some_and(|url| Some(url) != entry.base_url.as_ref())
            {
                settings = Section {
                    base_url: None,
                    api_keys: Vec::new(),
                    key_env: None,
                    api_mode: None,
                    extra_headers: None,
                    ..settings
                };
            }
            let model = settings.model.as_ref().or(entry.model.as_ref());
            let for_model = entry.for_model(config, model.map_or("", String::as_str))?;
            settings = settings.or(for_model).or(entry);
        }
        if let Target::Service(service) = target {
            match settings
                .base_url
                .as_deref()
                .and_then(Service::at)
                .filter(|owner| *owner != service)
            {
                Some(owner) if service.is_local() => target = Target::Service(owner),
                // A key beside the address was meant for that address.
                Some(_) if !settings.api_keys.is_empty() || settings.key_env.is_some() => {}
                Some(owner) => {
                    home.warn(format!(
                        "`{key}.base_url` is {}'s address, so it is not used for {}; to use it, set `{key}.api_key` too",
                        owner.title(),
                        service.title()
                    ));
                    (settings.base_url, settings.extra_headers) = (None, None);
                }
                None => {}
            }
            let from_env = || home.env().get(service.base_url_variable()).map(str::to_owned);
            settings.base_url = settings.base_url.or_else(from_env);
        }
        let model = match (settings.model.as_deref(), target) {
            (Some(model), Target::Service(service)) => own_name(service, model),
            (Some(model), _) => model.to_owned(),
            (None, Target::Embedded) => String::new(),
            (None, _) if key == "model" => {
                let message =
                    format!("no model is chosen for {name}; set `model.default` or pass -m");
                return Err(HomeError::new(HomeErrorKind::Config, message));
            }
            (None, _) => return Err(config.invalid(&key, "expected a `model`")),
        };
        Ok(Self { name, target, model, settings })
    }

    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        let (own, theirs) = (&self.settings, &other.settings);
        (self.target, &self.model, &own.base_url) == (other.target, &other.model, &theirs.base_url)
            && (&own.api_keys, &own.key_env, &own.api_mode)
                == (&theirs.api_keys, &theirs.key_env, &theirs.api_mode)
    }
}

/// One spelling for each provider.
fn canonical(name: &str) -> String {
    let name = name.trim().to_lowercase();
    let name = name.strip_prefix("custom:").unwrap_or(&name);
    Service::named(name).map_or(name, |service| service.name()).to_owned()
}

/// The route's name, its target, and its entry in `providers` or `custom_providers`.
fn lookup(
    home: &Home,
    provider: &str,
) -> Result<Option<(String, Target, Option<Section>)>, HomeError> {
    let provider = provider.trim().to_lowercase();
    let entry_name = provider.strip_prefix("custom:").unwrap_or(&provider);
    let entry = Section::named(home.config(), entry_name)?;
    Ok(match (Service::named(&provider), entry) {
        _ if provider == "embedded" => Some((provider, Target::Embedded, None)),
        (_, entry) if provider == "custom" => {
            Some((provider, Target::Custom, entry.filter(|entry| entry.base_url.is_none())))
        }
        (Ok(service), entry) => Some((service.name().into(), Target::Service(service), entry)),
        (Err(_), entry) => {
            entry.map(|entry| (format!("custom:{entry_name}"), Target::Custom, Some(entry)))
        }
    })
}

fn unknown(home: &Home, provider: &str) -> String {
    let own = Section::entries(home.config())
        .unwrap_or_default()
        .into_iter()
        .map(|(_, name)| format!("custom:{name}"));
    let known = ["custom", "embedded"].into_iter().chain(Service::all().map(Service::name));
    let names: Vec<_> = own.chain(known.map(String::from)).collect();
    format!("unknown provider `{provider}`; use one of {}", names.join(", "))
}

/// The provider for settings that name none: by their address, the model's prefix, or a key.
fn detect(home: &Home, settings: &mut Section) -> Result<String, HomeError> {
    if let Some(url) = &settings.base_url {
        return Ok(Service::at(url).map_or("custom", Service::name).into());
    }
    let not_set_up = |message: String| HomeError::new(HomeErrorKind::NotSetUp, message);
    let model = settings
        .model
        .clone()
        .ok_or_else(|| not_set_up("no model is set up; run `hermes setup`".into()))?;
    let has_key = |service: &&Service| {
        !service.is_local()
            && service.key_variables().iter().any(|name| home.env().get(name).is_some())
    };
    let by_key = Service::all().find(has_key);
    if let Some((prefix, rest)) = model.split_once('/') {
        // `anthropic/claude-…` is also OpenRouter's name for that model.
        let is_routed = |service: &Service| {
            !service.is_local() && by_key.is_some_and(|first| first.name() == "openrouter")
        };
        let by_prefix =
            Service::named(prefix).ok().filter(|service| !is_routed(service)).map(Service::name);
        if let Some(name) = by_prefix.or(Some(prefix).filter(|prefix| *prefix == "embedded")) {
            settings.model = Some(rest.into());
            return Ok(name.into());
        }
        if let Some(routed) = model.strip_prefix("openrouter/").filter(|rest| rest.contains('/')) {
            settings.model = Some(routed.into());
        }
    }
    // With keys for several vendors, a well-known model goes to its own.
    let family = FAMILIES.iter().find(|(start, _)| model.starts_with(start));
    let by_family = family.and_then(|(_, vendor)| Service::named(vendor).ok()).filter(has_key);
    by_family.or(by_key).map(|service| service.name().into()).ok_or_else(|| {
        not_set_up(format!("no provider is set up for the model {model}; run `hermes setup`"))
    })
}

/// The vendor's own name for a model that may be written as a router does.
fn own_name(service: &Service, model: &str) -> String {
    let is_vendor = |prefix| {
        VENDORS.contains(&service.name())
            && Service::named(prefix).is_ok_and(|named| named == service)
    };
    let model = model
        .split_once('/')
        .filter(|(prefix, _)| is_vendor(prefix))
        .map_or(model, |(_, rest)| rest);
    if service.name() == "anthropic" && model.starts_with("claude") {
        model.replace('.', "-")
    } else {
        model.into()
    }
}
