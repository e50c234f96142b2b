//! Which variables commands see, and which values are masked in their output.

use std::collections::BTreeMap;

use hermes_core::tools::ShellOptions;
use serde_json::Value;

use super::settings::{Backend, Settings};
use crate::HomeError;
use crate::env::is_name;
use crate::redact::is_secret_name;

pub(super) fn apply(
    settings: Settings<'_>,
    backend: Backend,
    options: &mut ShellOptions,
) -> Result<(), HomeError> {
    let Settings(home) = settings;
    let env = home.env();
    let (mut names, mut values) = (Vec::new(), Vec::new());
    find_in_config("", &home.config().to_json(), &mut names, &mut values);
    names.push(crate::wiring::storage::VARIABLE.into());
    values.extend(home.storage_url()?);

    // A key that the config takes from the process is the agent's own, whatever its name.
    let referenced = env.in_process().filter(|(_, value)| values.iter().any(|own| own == value));
    let stored = env.in_file().filter(|(name, value)| {
        is_secret_name(name)
            || name.ends_with("_BASE_URL")
            || hermes_screen::find_secret(&format!("{name}={value}")).is_some()
    });
    options.withheld.extend(referenced.chain(stored).map(|(name, _)| name.to_owned()).chain(names));
    let logins = ["HERMES_DASHBOARD_PASSWORD", "HERMES_DASHBOARD_BASIC_AUTH_PASSWORD"];
    options.withheld.extend(logins.map(str::to_owned));
    let keys = options.withheld.iter().filter(|name| !name.ends_with("_URL"));
    options.secrets = keys
        .filter_map(|name| env.secret(name))
        .chain(values.into_iter().map(Into::into))
        .collect();

    let mut passed = settings.list("env_passthrough")?;
    if backend == Backend::Local {
        let ordinary =
            env.in_file().map(|(name, _)| name).filter(|name| !options.withheld.contains(*name));
        passed.extend(ordinary.filter(|name| !name.starts_with("TERMINAL_")).map(str::to_owned));
        options.variables.insert("HERMES_HOME".into(), home.path().display().to_string().into());
    }
    if backend == Backend::Docker {
        passed.extend(settings.list("docker_forward_env")?);
        for (name, value) in
            settings.get::<BTreeMap<String, String>>("docker_env")?.unwrap_or_default()
        {
            if !is_name(&name) {
                return Err(
                    settings.invalid("docker_env", format!("`{name}` cannot name a variable"))
                );
            }
            options.variables.insert(name, value.into());
        }
    }
    for name in passed {
        if let Some(value) = env.get(&name).filter(|_| is_name(&name)) {
            options.variables.entry(name).or_insert_with(|| value.into());
        }
    }
    Ok(())
}

/// Collects the keys that the config holds, and the names of variables that it says hold one.
fn find_in_config(key: &str, value: &Value, names: &mut Vec<String>, values: &mut Vec<String>) {
    match value {
        Value::String(name) if key.ends_with("key_env") && is_name(name) => {
            names.push(name.clone())
        }
        Value::String(text) if is_secret_name(key) && key != "ssh_key" && text.len() >= 8 => {
            values.push(text.clone());
        }
        Value::Array(items) => {
            items.iter().for_each(|item| find_in_config(key, item, names, values))
        }
        Value::Object(entries) => {
            entries.iter().for_each(|(key, value)| find_in_config(key, value, names, values));
        }
        _ => {}
    }
}
