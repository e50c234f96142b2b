//! Choosing a model: what there is to choose from, trying a choice out, and saving it.

use std::time::Duration;

use hermes_core::providers::{ChatRequest, ModelInfo, Provider, ProviderExt, Service};
use hermes_types::Secret;
use serde_json::{Map, Value};

use crate::{ConfigEditor, Home, HomeError, HomeErrorKind, RunOptions};

/// The keys of `model` that belong to one server, and must not reach the next.
const CONNECTION: &[&str] = &[
    "base_url",
    "api_base",
    "api_key",
    "api_keys",
    "api",
    "key_env",
    "api_mode",
    "context_length",
    "ollama_num_ctx",
    "price",
    "extra_body",
    "extra_headers",
];
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
const LIST_TIMEOUT: Duration = Duration::from_secs(20);

/// A change of model. Whatever is `None` stays as it is configured.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ModelChoice {
    /// The provider, such as `anthropic`, `custom` or `embedded`.
    pub provider: Option<String>,
    /// The model.
    pub model: Option<String>,
    /// The server's address.
    pub base_url: Option<String>,
    /// The API key, which is saved in `.env`.
    pub key: Option<Secret>,
}

/// A provider that can be chosen.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Offer {
    /// Its value for `model.provider`.
    pub provider: String,
    /// Its name for people.
    pub title: String,
    /// Why it is ready for use, if it is: the key that was found, or where it is running.
    pub found: Option<String>,
    /// The address at which it was found.
    pub base_url: Option<String>,
    /// Whether it has no address of its own.
    pub needs_address: bool,
    /// Whether it cannot be used without a key.
    pub needs_key: bool,
}

impl Home {
    /// Every provider, those that are ready first. It looks for keys in the environment, and for
    /// Ollama at `OLLAMA_BASE_URL`, `OLLAMA_HOST` or its usual local port.
    pub async fn offers(&self) -> Vec<Offer> {
        let names = ["embedded", "custom"].into_iter().chain(Service::all().map(Service::name));
        let mut offers: Vec<_> = names.filter_map(|name| self.offer(name)).collect();
        if let Some(ollama) = offers.iter_mut().find(|offer| offer.provider == "ollama") {
            ollama.base_url = self.running_ollama().await;
            ollama.found = ollama.base_url.as_ref().map(|url| format!("running at {url}"));
        }
        offers.sort_by_key(|offer| offer.found.is_none());
        offers
    }

    /// What a provider needs, by the environment alone.
    pub fn offer(&self, provider: &str) -> Option<Offer> {
        let offer = |provider: &str, title: &str| Offer {
            provider: provider.into(),
            title: title.into(),
            found: None,
            base_url: None,
            needs_address: provider == "custom",
            needs_key: false,
        };
        match provider {
            "custom" => return Some(offer(provider, "Any OpenAI-compatible server")),
            "embedded" if cfg!(feature = "embedded") => {
                return Some(offer(provider, "A small model inside this program"));
            }
            _ => {}
        }
        let service = Service::named(provider).ok()?;
        let key = service.key_variables().iter().find(|name| self.env().get(name).is_some());
        Some(Offer {
            found: key.map(|name| format!("{name} is set")),
            needs_address: self
                .env()
                .get(service.base_url_variable())
                .or(service.base_url())
                .is_none(),
            needs_key: key.is_none() && !service.is_local(),
            ..offer(service.name(), service.title())
        })
    }

    async fn running_ollama(&self) -> Option<String> {
        let service = Service::named("ollama").ok()?;
        let from_host = self.env().get("OLLAMA_HOST").map(|host| {
            match (host.contains("://"), host.contains(':')) {
                (true, _) => host.into(),
                (false, true) => format!("http://{host}"),
                (false, false) => format!("http://{host}:11434"),
            }
        });
        let named = self.env().get(service.base_url_variable()).map(str::to_owned).or(from_host);
        let base_url =
            named.or(service.base_url().map(str::to_owned))?.replace("//0.0.0.0", "//127.0.0.1");
        let choice = ModelChoice {
            provider: Some("ollama".into()),
            base_url: Some(base_url),
            ..Default::default()
        };
        let models =
            tokio::time::timeout(PROBE_TIMEOUT, self.list_models(&choice)).await.ok()?.ok()?;
        choice.base_url.filter(|_| !models.is_empty())
    }

    /// Asks the chosen provider which models it has. Nothing is saved.
    pub async fn list_models(&self, choice: &ModelChoice) -> Result<Vec<ModelInfo>, HomeError> {
        let mut choice = choice.clone();
        let provider =
            choice.provider.clone().or_else(|| self.provider_name(&RunOptions::default()).ok());
        if provider.as_deref() != Some("embedded") {
            choice.model.get_or_insert_with(|| "any".into());
        }
        let provider = self.provider_alone(&choice)?;
        let listed = tokio::time::timeout(LIST_TIMEOUT, provider.list_models()).await;
        listed
            .map_err(|_| {
                HomeError::new(HomeErrorKind::Other, "the list of models did not arrive in time")
            })?
            .map_err(HomeError::other)
    }

    /// Sends the chosen model one very short message, which tries the address, the key and the
    /// model's name. Nothing is saved.
    pub async fn try_model(&self, choice: &ModelChoice) -> Result<(), HomeError> {
        let request = ChatRequest::new(["Say OK."]).with_max_tokens(16);
        self.provider_alone(choice)?.complete(&request).await.map(drop).map_err(HomeError::other)
    }

    /// Saves a choice: the key in `.env`, and the rest in `config.yaml`.
    ///
    /// If that displaces an address or key that is written nowhere else, it is kept as an entry of
    /// `providers`, and the name to choose it by again is returned.
    pub fn choose_model(&self, choice: &ModelChoice) -> Result<Option<String>, HomeError> {
        self.provider_alone(choice)?;
        self.dir().edit_config(|config| {
            let (variable, kept) = self.apply(choice, config)?;
            if let Some((variable, key)) = variable.zip(choice.key.as_ref()) {
                self.dir().set_env(&variable, key.expose())?;
            }
            Ok(kept)
        })
    }

    /// The chosen provider with no retries or fallbacks, which would hide that it fails.
    fn provider_alone(
        &self,
        choice: &ModelChoice,
    ) -> Result<std::sync::Arc<dyn Provider>, HomeError> {
        let mut config = ConfigEditor::read(self.dir())?;
        let (variable, _) = self.apply(choice, &mut config)?;
        config.set("agent.api_max_retries", 0)?;
        for key in ["fallback_providers", "fallback_model"] {
            config.unset(key)?;
        }
        let mut env = self.env().clone();
        if let Some((variable, key)) = variable.zip(choice.key.as_ref()) {
            env.insert(variable, key.expose());
        }
        let options = RunOptions {
            provider: choice.provider.clone(),
            model: choice.model.clone(),
            ..Default::default()
        };
        self.with(config.text(), env)?.provider(&options)
    }

    /// Returns the variable for the key, and the entry that keeps what was displaced.
    fn apply(
        &self,
        choice: &ModelChoice,
        config: &mut ConfigEditor,
    ) -> Result<(Option<String>, Option<String>), HomeError> {
        let text = |config: &ConfigEditor, key| {
            config.get(key).and_then(|value| value.as_str().map(str::to_owned))
        };
        let old_url = text(config, "model.base_url");
        let old =
            self.provider_name(&RunOptions::default()).ok().or(text(config, "model.provider"));
        let provider = match (&choice.provider, &choice.base_url) {
            (Some(name), _) => Some(
                Service::named(name).map_or(name.to_lowercase(), |service| service.name().into()),
            ),
            (None, Some(url)) => Some(Service::at(url).map_or("custom", Service::name).into()),
            (None, None) => old.clone(),
        };

        let mut kept = None;
        if provider != old || choice.base_url.is_some() && choice.base_url != old_url {
            kept = set_aside(config, old.as_deref())?;
        } else if choice.model.is_some() && choice.model != text(config, "model.default") {
            config.unset("model.price")?;
        }
        let service = provider.as_deref().and_then(|name| Service::named(name).ok());
        let names_provider = choice.provider.is_some() || choice.base_url.is_some();
        for (key, value) in [
            ("model.default", choice.model.clone()),
            ("model.provider", provider.filter(|_| names_provider)),
            ("model.base_url", choice.base_url.clone()),
        ] {
            value.map_or(Ok(()), |value| config.set(key, value))?;
        }
        if choice.key.is_none() {
            return Ok((None, kept));
        }

        for key in ["model.api", "model.api_keys", "model.key_env"] {
            config.unset(key)?;
        }
        let variable = match service.and_then(|service| service.key_variables().first()) {
            Some(variable) => config.unset("model.api_key").map(|_| (*variable).to_owned())?,
            None => {
                let place = text(config, "model.base_url")
                    .or(text(config, "model.provider"))
                    .unwrap_or_default();
                let stem = slug(&place).to_uppercase().replace('-', "_");
                // A server that was set aside may have the same host, and keeps its own key.
                let others = config.get("providers").unwrap_or_default().to_string();
                let names = (1..).map(|number| match number {
                    1 => format!("CUSTOM_{stem}_API_KEY"),
                    number => format!("CUSTOM_{stem}_{number}_API_KEY"),
                });
                let variable =
                    names.into_iter().find(|name| !others.contains(name)).unwrap_or_default();
                config.set("model.api_key", format!("${{{variable}}}")).map(|()| variable)?
            }
        };
        Ok((Some(variable), kept))
    }
}

/// Clears the old model and its connection, which moves to `providers` if it could not be retyped
/// from the provider's name alone.
fn set_aside(config: &mut ConfigEditor, old: Option<&str>) -> Result<Option<String>, HomeError> {
    let mut entry = Map::new();
    let is_address = |key: &str| ["base_url", "api_base"].contains(&key);
    for key in CONNECTION {
        let top_level = ["base_url", "context_length"].contains(key).then(|| (*key).to_owned());
        for place in [format!("model.{key}")].into_iter().chain(top_level) {
            if let Some(value) = config.get(&place).filter(|value| value != "") {
                let name = if is_address(key) {
                    "base_url"
                } else if *key == "api" {
                    "api_key"
                } else {
                    key
                };
                entry.entry(name).or_insert(value);
                config.unset(&place)?;
            }
        }
    }
    let model = config.get("model.default");
    for key in ["model.default", "model.model", "model.name", "provider"] {
        config.unset(key)?;
    }

    let address = entry
        .get("base_url")
        .and_then(Value::as_str)
        .filter(|_| old.is_none_or(|old| old == "custom"));
    let has_key = entry.contains_key("api_key") || entry.contains_key("api_keys");
    let Some(stem) = address.or(old.filter(|_| has_key)).map(slug) else { return Ok(None) };
    entry.extend(model.map(|model| ("model".into(), model)));
    let entry = Value::Object(entry);
    let names = std::iter::once(stem.clone()).chain((2..).map(|n| format!("{stem}-{n}")));
    let name = names
        .into_iter()
        .find(|name| config.get(&format!("providers.{name}")).is_none_or(|other| other == entry));
    name.map(|name| config.set(&format!("providers.{name}"), entry).map(|()| name)).transpose()
}

/// The host and port of an address, in letters, digits and `-`.
fn slug(address: &str) -> String {
    let rest = address.split_once("://").map_or(address, |(_, rest)| rest);
    let host =
        rest.split('/').next().and_then(|authority| authority.rsplit('@').next()).unwrap_or(rest);
    host.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-")
}
