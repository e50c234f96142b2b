use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use crate::config::MAX_CONFIG_BYTES;
use crate::dir::read;
use crate::env::MAX_ENV_BYTES;
use crate::wiring::Pool;
use crate::{Config, Env, HomeDir, HomeError};

/// A home with its `config.yaml` and `.env` read. Cheap to clone.
///
/// Opening one writes nothing, and a missing file counts as empty.
#[derive(Clone, Debug)]
pub struct Home(Arc<Loaded>);

#[derive(Debug)]
struct Loaded {
    dir: HomeDir,
    env: Env,
    config: Config,
    warnings: Mutex<Vec<String>>,
    pool: Pool,
}

impl Home {
    /// Opens the home in this folder. [`HomeDir::locate`] finds the user's own.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, HomeError> {
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        Self::open_with_env(path, variables)
    }

    /// Opens a home that sees these variables in place of the process's.
    pub fn open_with_env<K: Into<String>, V: Into<String>>(
        path: impl AsRef<Path>,
        variables: impl IntoIterator<Item = (K, V)>,
    ) -> Result<Self, HomeError> {
        Self::load(HomeDir::new(path), variables, Pool::default())
    }

    fn load<K: Into<String>, V: Into<String>>(
        dir: HomeDir,
        variables: impl IntoIterator<Item = (K, V)>,
        pool: Pool,
    ) -> Result<Self, HomeError> {
        let process: BTreeMap<_, _> =
            variables.into_iter().map(|(k, v)| (k.into(), v.into())).collect();
        let (env_file, config_file) = (dir.env_file(), dir.config_file());
        let env_text = read(&env_file, MAX_ENV_BYTES)?;
        let config_text = read(&config_file, MAX_CONFIG_BYTES)?;
        let (env, bad_lines) = Env::parse(env_text.as_str(), process);
        let config = Config::parse(&config_file, config_text.as_str(), &env)?;

        let home = Self(Arc::new(Loaded { dir, env, config, warnings: Mutex::default(), pool }));
        for line in bad_lines.into_iter().take(5) {
            let file = env_file.display();
            home.warn(format!(
                "{file}, line {line}: skipped; expected NAME=value, with any quote closed"
            ));
        }
        home.warn_if_guessed(&env_file, &env_text);
        home.warn_if_guessed(&config_file, &config_text);
        Ok(home)
    }

    /// Reads the same home again.
    pub fn reload(&self) -> Result<Self, HomeError> {
        Self::load(self.dir().clone(), self.env().in_process(), self.pool().clone())
    }

    pub(crate) fn pool(&self) -> &Pool {
        &self.0.pool
    }

    /// The home as it would be with this config and these variables.
    pub(crate) fn with(&self, text: &str, env: Env) -> Result<Self, HomeError> {
        let dir = self.dir().clone();
        let config = Config::parse(&dir.config_file(), text, &env)?;
        Ok(Self(Arc::new(Loaded {
            dir,
            env,
            config,
            warnings: Mutex::default(),
            pool: Pool::default(),
        })))
    }

    /// Where it is, and the ways to change its config and `.env`.
    pub fn dir(&self) -> &HomeDir {
        &self.0.dir
    }

    /// Its folder.
    pub fn path(&self) -> &Path {
        self.dir().path()
    }

    /// Its `config.yaml`.
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// Its variables.
    pub fn env(&self) -> &Env {
        &self.0.env
    }

    /// A path from the config: `~` is the user's folder, and a relative path starts at the home.
    pub fn resolve_path(&self, path: &str) -> PathBuf {
        let user = || self.env().get("HOME").map(PathBuf::from).or_else(std::env::home_dir);
        let below_user = Path::new(path).strip_prefix("~").ok();
        below_user
            .and_then(|rest| Some(user()?.join(rest)))
            .unwrap_or_else(|| self.dir().join(path))
    }

    /// What the user should be told and has not been yet: problems that did not stop the work.
    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.0.warnings.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn warn(&self, warning: impl Into<String>) {
        let warning = warning.into();
        let mut warnings = self.0.warnings.lock().unwrap_or_else(PoisonError::into_inner);
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    pub(crate) fn warn_if_guessed(&self, file: &Path, text: &hermes_files::Text) {
        if text.is_guessed() {
            self.warn(format!(
                "{} is not valid UTF-8; some characters were guessed",
                file.display()
            ));
        }
    }
}
