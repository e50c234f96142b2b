//! Sorts the keys of a config into those acted on, those only kept, and misspellings.

use serde_json::Value;

use crate::{Check, Health, Home, HomeError, wiring};

/// Keys of the original that hold the agent back when set like this. Where one is not acted on
/// here, its owner must hear of it at every start.
const RESTRICTIONS: &[(&str, When)] = &[
    ("hooks", When::On),
    ("agent.disabled_toolsets", When::On),
    ("approvals.deny", When::On),
    ("delegation.inherit_mcp_toolsets", When::Off),
    ("memory.write_approval", When::On),
    ("privacy.redact_pii", When::On),
    ("security.tirith_enabled", When::On),
    ("security.tirith_fail_open", When::Off),
    ("security.website_blocklist.enabled", When::On),
    ("skills.guard_agent_created", When::On),
    ("skills.platform_disabled", When::On),
    ("skills.write_approval", When::On),
    ("terminal.docker_extra_args", When::On),
    ("terminal.docker_network", When::Off),
    ("terminal.docker_run_as_host_user", When::On),
];

/// Names of the original's that merely look like misspellings of ours.
const NOT_MISSPELT: &[&str] = &["tools", "models", "api_keys"];

#[derive(Clone, Copy, PartialEq)]
enum When {
    On,
    Off,
}

/// What this program does with a config key.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub enum KeyUse {
    /// It acts on it, or on keys below it.
    Used,
    /// Nothing, but it acts on this similar key.
    Misspelt(String),
    /// It only keeps it.
    Kept,
}

impl KeyUse {
    /// Looks up a dotted key.
    pub fn of(key: &str) -> Result<Self, HomeError> {
        let names = crate::config::key_names(key)?;
        Ok(Self::of_path(&names.iter().map(String::as_str).collect::<Vec<_>>()))
    }

    fn of_path(path: &[&str]) -> Self {
        let Some(depth) = (0..path.len()).find(|&depth| reach(&path[..=depth]).is_none()) else {
            return Self::Used;
        };
        let (above, name) = (&path[..depth], path[depth]);
        let typed = name.to_lowercase().replace(['-', ' '], "_");
        let tolerance = if typed.len() < 8 { usize::from(typed.len() >= 4) } else { 2 };
        let siblings = patterns()
            .filter(|pattern| agrees(pattern, above))
            .filter_map(|pattern| pattern.split('.').nth(depth));
        let nearest = siblings
            .filter(|known| known.len().abs_diff(typed.len()) <= tolerance)
            .map(|known| (strsim::osa_distance(known, &typed), known))
            .min();
        match nearest {
            Some((distance, known)) if distance <= tolerance && !NOT_MISSPELT.contains(&name) => {
                let mended = [above, &[known], &path[depth + 1..]].concat();
                match Self::of_path(&mended) {
                    Self::Misspelt(further) => Self::Misspelt(further),
                    _ => Self::Misspelt(mended.join(".")),
                }
            }
            _ => Self::Kept,
        }
    }
}

fn patterns() -> impl Iterator<Item = &'static str> {
    wiring::KEYS.iter().flat_map(|keys| keys.iter().copied()).chain(["_config_version"])
}

fn agrees(pattern: &str, path: &[&str]) -> bool {
    pattern.split('.').zip(path).all(|(wanted, name)| wanted == "*" || wanted == *name)
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    SomeBelow,
    AllBelow,
}

fn reach(path: &[&str]) -> Option<Reach> {
    let reach = |pattern: &str| {
        if pattern.split('.').count() <= path.len() { Reach::AllBelow } else { Reach::SomeBelow }
    };
    patterns().filter(|pattern| agrees(pattern, path)).map(reach).max()
}

/// The highest keys below `path` that nothing acts on.
fn unused<'a>(value: &'a Value, path: &mut Vec<&'a str>, found: &mut Vec<Vec<&'a str>>) {
    for (name, value) in value.as_object().into_iter().flatten() {
        path.push(name);
        match reach(path) {
            Some(Reach::AllBelow) => {}
            Some(Reach::SomeBelow) => unused(value, path, found),
            None => found.push(path.clone()),
        }
        path.pop();
    }
}

fn is_on(value: &Value) -> bool {
    match value {
        Value::Bool(on) => *on,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => hermes_types::text::yes_or_no(text).unwrap_or(!text.is_empty()),
        Value::Array(items) => !items.is_empty(),
        Value::Object(entries) => entries.values().any(is_on),
        Value::Null => false,
    }
}

impl Home {
    /// Reports misspelt keys, keys that have no effect here, and `${VAR}` references that are not set.
    pub fn check_config(&self) -> Vec<Check> {
        let (config, all) = (self.config(), self.config().to_json());
        let warning = |key: &str, problem: &str| {
            Check::new("config", Health::Warning, config.invalid(key, problem).to_string())
        };
        let (mut checks, mut kept, mut found) = (Vec::new(), Vec::new(), Vec::new());

        unused(&all, &mut Vec::new(), &mut found);
        for path in found {
            match KeyUse::of_path(&path) {
                KeyUse::Misspelt(meant) => checks.push(warning(
                    &path.join("."),
                    &format!("unknown key; did you mean `{meant}`?"),
                )),
                _ => kept.push(path.join(".")),
            }
        }
        for &(key, when) in RESTRICTIONS {
            let path: Vec<_> = key.split('.').collect();
            let value = path.iter().fold(&all, |value, name| &value[name]);
            if !value.is_null() && is_on(value) == (when == When::On) && reach(&path).is_none() {
                let problem =
                    "this restricts the Python Hermes Agent, but is NOT enforced by this one";
                checks.push(
                    warning(key, problem)
                        .with_fix(format!("if you can do without it: hermes config unset {key}")),
                );
            }
        }
        for name in self.unset_references(&all) {
            let check = Check::new(
                "config",
                Health::Note,
                format!("config.yaml uses ${{{name}}}, which is not set"),
            );
            checks.push(check.with_fix(format!("hermes config set {name}")));
        }
        if !kept.is_empty() {
            checks.push(Check::new(
                "config",
                Health::Note,
                format!("kept, but not acted on: {}", kept.join(", ")),
            ));
        }
        checks
    }

    fn unset_references(&self, config: &Value) -> std::collections::BTreeSet<String> {
        let text = config.to_string();
        let names = text.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
        names
            .filter(|name| crate::env::is_name(name) && self.env().get(name).is_none())
            .map(str::to_owned)
            .collect()
    }
}
