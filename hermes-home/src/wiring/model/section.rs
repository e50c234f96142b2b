//! One block of model settings, wherever in the config it stands and however its keys are spelt.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use hermes_core::providers::Price;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Map, Value};

use crate::{Config, HomeError};

#[derive(Clone, Default)]
pub(super) struct Section {
    /// Where it stands, such as `fallback_providers[0]`.
    pub key: String,
    pub provider: Option<String>,
    pub model: Option<String>,
    pub base_url: Option<String>,
    pub api_keys: Vec<String>,
    pub key_env: Option<String>,
    pub api_mode: Option<String>,
    pub context_length: Option<NonZeroU32>,
    pub max_tokens: Option<NonZeroU32>,
    pub price: Option<Price>,
    pub prompt_cache: Option<bool>,
    pub stale_timeout_seconds: Option<f64>,
    pub extra_body: Option<Map<String, Value>>,
    pub extra_headers: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
struct Prices {
    input: f64,
    output: f64,
    cache_read: Option<f64>,
    cache_write: Option<f64>,
}

/// The value of the first of `names` that the block at `key` has.
fn first<T: DeserializeOwned>(
    config: &Config,
    key: &str,
    names: &[&str],
) -> Result<Option<T>, HomeError> {
    names.iter().find_map(|name| config.get(&format!("{key}.{name}")).transpose()).transpose()
}

/// A name as one step of a dotted key.
pub(super) fn step(name: &str) -> Option<String> {
    (!name.is_empty() && !name.contains(['[', ']', '='])).then(|| name.replace('.', "\\."))
}

impl Section {
    /// The block at `key`, if there is one.
    pub(super) fn read(config: &Config, key: &str) -> Result<Option<Self>, HomeError> {
        if config.get::<IgnoredAny>(key)?.is_none() {
            return Ok(None);
        }
        let text = |names| {
            Ok::<_, HomeError>(
                first::<String>(config, key, names)?.map(|text| text.trim().to_owned()),
            )
        };
        // `api` is the key in the `model` block, and the address everywhere else.
        let (url_names, key_names): (&[_], &[_]) = match key {
            "model" => (&["base_url", "api_base"], &["api_key", "api"]),
            _ => (&["base_url", "url", "api", "baseUrl"], &["api_key", "apiKey"]),
        };
        let mut api_keys = Vec::from_iter(text(key_names)?);
        api_keys.extend(first::<Vec<String>>(config, key, &["api_keys"])?.into_iter().flatten());
        let mut section = Self {
            key: key.into(),
            provider: text(&["provider"])?,
            model: text(if key == "model" {
                &["default", "model", "name"]
            } else {
                &["model", "default_model", "defaultModel"]
            })?,
            base_url: text(url_names)?,
            api_keys,
            key_env: text(&["key_env", "api_key_env", "keyEnv", "apiKeyEnv"])?,
            api_mode: text(&["api_mode", "transport", "apiMode"])?,
            context_length: first(
                config,
                key,
                &["ollama_num_ctx", "context_length", "contextLength"],
            )?,
            max_tokens: first(config, key, &["max_tokens"])?,
            price: price(config, key)?,
            prompt_cache: first(config, key, &["prompt_cache"])?,
            stale_timeout_seconds: first(config, key, &["stale_timeout_seconds"])?,
            extra_body: first(config, key, &["extra_body"])?,
            extra_headers: first(config, key, &["extra_headers"])?,
        };
        section.provider.take_if(|name| name.eq_ignore_ascii_case("auto"));
        Ok(Some(section))
    }

    /// The blocks of the list at `key`. A lone block is a list of one.
    pub(super) fn read_list(config: &Config, key: &str) -> Result<Vec<Self>, HomeError> {
        let keys = match config.get::<Value>(key)? {
            Some(Value::Array(items)) => {
                (0..items.len()).map(|at| format!("{key}[{at}]")).collect()
            }
            _ => vec![key.to_owned()],
        };
        keys.iter().filter_map(|key| Self::read(config, key).transpose()).collect()
    }

    /// The `model` block, with the old top-level spellings of its keys.
    pub(super) fn main(config: &Config) -> Result<Self, HomeError> {
        let old = Self {
            provider: config
                .get::<String>("provider")?
                .filter(|name| !name.eq_ignore_ascii_case("auto")),
            base_url: config.get("base_url")?,
            context_length: config.get("context_length")?,
            ..Self::default()
        };
        Ok(Self { key: "model".into(), ..Self::read(config, "model")?.unwrap_or_default().or(old) })
    }

    /// The entry of `providers` or `custom_providers` with this name.
    pub(super) fn named(config: &Config, name: &str) -> Result<Option<Self>, HomeError> {
        let plain = |name: &str| name.trim().to_lowercase().replace(' ', "-");
        for (key, entry_name) in Self::entries(config)? {
            if plain(&entry_name) == plain(name) {
                return Self::read(config, &key);
            }
        }
        Ok(None)
    }

    /// The key and the name of each entry of `providers` and `custom_providers`.
    pub(super) fn entries(config: &Config) -> Result<Vec<(String, String)>, HomeError> {
        let by_name: BTreeMap<String, IgnoredAny> = config.section("providers")?;
        let keyed = |name: String| Some((format!("providers.{}", step(&name)?), name));
        let mut entries: Vec<_> = by_name.into_keys().filter_map(keyed).collect();
        for Self { key, .. } in Self::read_list(config, "custom_providers")? {
            entries.extend(first(config, &key, &["name"])?.map(|name| (key, name)));
        }
        Ok(entries)
    }

    /// What this entry's `models` map says about one model.
    pub(super) fn for_model(&self, config: &Config, model: &str) -> Result<Self, HomeError> {
        let models = format!("{}.models", self.key);
        let is_map = config.get::<Value>(&models)?.is_some_and(|models| models[model].is_object());
        let section = step(model)
            .filter(|_| is_map)
            .map(|model| Self::read(config, &format!("{models}.{model}")));
        Ok(section.transpose()?.flatten().unwrap_or_default())
    }

    /// These settings, with `other`'s where they are silent.
    pub(super) fn or(self, other: Self) -> Self {
        let has_key = !self.api_keys.is_empty() || self.key_env.is_some();
        let (api_keys, key_env) =
            if has_key { (self.api_keys, self.key_env) } else { (other.api_keys, other.key_env) };
        Self {
            key: self.key,
            provider: self.provider.or(other.provider),
            model: self.model.or(other.model),
            base_url: self.base_url.or(other.base_url),
            api_keys,
            key_env,
            api_mode: self.api_mode.or(other.api_mode),
            context_length: self.context_length.or(other.context_length),
            max_tokens: self.max_tokens.or(other.max_tokens),
            price: self.price.or(other.price),
            prompt_cache: self.prompt_cache.or(other.prompt_cache),
            stale_timeout_seconds: self.stale_timeout_seconds.or(other.stale_timeout_seconds),
            extra_body: self.extra_body.or(other.extra_body),
            extra_headers: self.extra_headers.or(other.extra_headers),
        }
    }
}

fn price(config: &Config, key: &str) -> Result<Option<Price>, HomeError> {
    let Some(Prices { input, output, cache_read, cache_write }) = first(config, key, &["price"])?
    else {
        return Ok(None);
    };
    let (read, write) = (cache_read.unwrap_or(input), cache_write.unwrap_or(input));
    if [input, output, read, write].iter().any(|price| !(price.is_finite() && *price >= 0.0)) {
        let problem = "expected US dollars for a million tokens, zero or more";
        return Err(config.invalid(&format!("{key}.price"), problem));
    }
    Ok(Some(Price::new(input, output).with_cache(read, write)))
}
