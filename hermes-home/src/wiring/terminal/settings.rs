//! The `terminal` section, each of whose keys may also be set by a variable.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{Config, Home, HomeError, HomeErrorKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Backend {
    Local,
    Docker,
    Ssh,
    #[serde(alias = "apptainer")]
    Singularity,
    Modal,
    Daytona,
}

#[derive(Clone, Copy)]
pub(super) struct Settings<'a>(pub(super) &'a Home);

impl Settings<'_> {
    pub(super) fn backend(self) -> Result<Backend, HomeError> {
        Ok(self.get("backend")?.unwrap_or(Backend::Local))
    }

    /// `terminal.KEY` from the config, or else the variable `TERMINAL_KEY`.
    pub(super) fn get<T: DeserializeOwned>(self, key: &str) -> Result<Option<T>, HomeError> {
        let Self(home) = self;
        if let Some(value) = home.config().get(&format!("terminal.{key}"))? {
            return Ok(Some(value));
        }
        let name = match key {
            "backend" => "TERMINAL_ENV".to_owned(),
            _ => format!("TERMINAL_{}", key.to_uppercase()),
        };
        let Some(text) = home.env().get(&name) else { return Ok(None) };
        // Lists and maps are JSON there. The config's reader makes sense of the rest.
        let nested = serde_json::from_str(text)
            .ok()
            .filter(|value: &Value| value.is_array() || value.is_object());
        let document = json!({"value": nested.unwrap_or_else(|| text.into())}).to_string();
        let read = Config::parse(&home.dir().env_file(), &document, home.env())
            .and_then(|config| config.get("value"));
        read.map_err(|error| {
            let message = error.to_string();
            let problem =
                message.rsplit_once("`value").and_then(|(_, rest)| rest.split_once("`: "));
            let problem = problem.map_or(message.as_str(), |(_, problem)| problem);
            HomeError::new(HomeErrorKind::Config, format!("the variable {name}: {problem}"))
        })
    }

    pub(super) fn list(self, key: &str) -> Result<Vec<String>, HomeError> {
        self.get(key).map(Option::unwrap_or_default)
    }

    pub(super) fn invalid(self, key: &str, problem: impl std::fmt::Display) -> HomeError {
        self.0.config().invalid(&format!("terminal.{key}"), problem)
    }

    /// The working folder, unless it is left to the backend.
    pub(super) fn cwd(self) -> Result<Option<String>, HomeError> {
        Ok(self
            .get::<String>("cwd")?
            .filter(|cwd| !matches!(cwd.as_str(), "." | "./" | "auto" | "cwd")))
    }
}
