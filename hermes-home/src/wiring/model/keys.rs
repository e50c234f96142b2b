//! Finds the API keys of a route.

use hermes_core::providers::Service;
use hermes_types::Secret;
use serde_json::Value;

use super::route::{Route, Target};
use crate::{Home, HomeError};

const MAX_AUTH_BYTES: u64 = 4 << 20;

/// The keys to use, best first: the settings' own or else the service's variable, then its pool.
pub(super) fn find(home: &Home, route: &Route) -> Result<Vec<Secret>, HomeError> {
    let settings = &route.settings;
    let unset = |variable: &str| {
        home.warn(format!("{variable} is not set, though config.yaml names it as an API key"))
    };
    let mut keys = Vec::new();
    for key in &settings.api_keys {
        match key.split_once("${").and_then(|(_, rest)| rest.split_once('}')) {
            Some((variable, _)) => unset(variable),
            None => keys.push(Secret::new(key)),
        }
    }
    if let Some(variable) = &settings.key_env {
        match home.env().secret(variable) {
            Some(key) => keys.push(key),
            // A key that was pasted here by mistake must not be shown.
            None if variable.contains(char::is_lowercase) => unset("the variable in `key_env`"),
            None => unset(variable),
        }
    }
    // A variable such as OPENAI_API_KEY goes to a custom address only if that is the service's own.
    let service = match route.target {
        Target::Service(service) => Some(service),
        _ => settings.base_url.as_deref().and_then(Service::at),
    };
    if keys.is_empty() {
        let variables = service.map(Service::key_variables).unwrap_or_default();
        keys.extend(variables.iter().find_map(|variable| home.env().secret(variable)));
    }
    let base_url = settings.base_url.as_deref().or(service.and_then(Service::base_url));
    for key in pooled(home, &route.name, base_url.unwrap_or_default())? {
        if !keys.contains(&key) {
            keys.push(key);
        }
    }
    Ok(keys)
}

/// The API keys that were added by hand to the provider's pool in `auth.json`, which is only read.
fn pooled(home: &Home, provider: &str, base_url: &str) -> Result<Vec<Secret>, HomeError> {
    let file = home.dir().join("auth.json");
    let text = crate::dir::read(&file, MAX_AUTH_BYTES)?;
    if text.as_str().trim().is_empty() {
        return Ok(Vec::new());
    }
    let auth: Value = serde_json::from_str(text.as_str()).unwrap_or_else(|error| {
        home.warn(format!(
            "{} is not valid JSON, so its keys are not used: {error}",
            file.display()
        ));
        Value::Null
    });
    let is_usable = |entry: &&Value| {
        let is_here = |url: &str| {
            url.is_empty() || url.trim_end_matches('/') == base_url.trim_end_matches('/')
        };
        entry["auth_type"] == "api_key"
            && entry["source"] == "manual"
            && entry["base_url"].as_str().is_none_or(is_here)
    };
    let pool = auth["credential_pool"][provider].as_array().into_iter().flatten();
    let mut entries: Vec<_> = pool.filter(is_usable).collect();
    entries.sort_by_key(|entry| entry["priority"].as_i64());
    let keys = entries.iter().filter_map(|entry| entry["access_token"].as_str());
    Ok(keys.filter(|key| !key.is_empty()).map(Secret::new).collect())
}
