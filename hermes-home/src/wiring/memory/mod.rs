//! Notes and external memory.

mod forget;
#[cfg(any(
    feature = "honcho",
    feature = "openviking",
    feature = "mem0",
    feature = "hindsight",
    feature = "retaindb",
    feature = "supermemory"
))]
mod services;

use std::sync::Arc;
use std::time::Duration;

use hermes_core::AgentBuilder;
use hermes_core::memory::{
    ExternalMemory, FileMemory, MemoryProvider, MemoryStore, Notebook, Prefetch,
};
use hermes_types::{Scope, Secret, UserId};

use crate::{Check, Health, Home, HomeError, HomeErrorKind, RunOptions};

pub(super) const KEYS: &[&str] = &[
    "memory.memory_enabled",
    "memory.user_profile_enabled",
    "memory.memory_char_limit",
    "memory.user_char_limit",
    "memory.auto_merge",
    "memory.guests_write_shared",
    "memory.provider",
    "memory.prefetch_timeout",
    "plugins.hermes-memory-store.db_path",
    "plugins.hermes-memory-store.auto_extract",
];

/// The values of `memory.provider`, each with the variables for its key and its address.
const PROVIDERS: &[(&str, Option<(&str, &str)>)] = &[
    ("honcho", Some(("HONCHO_API_KEY", "HONCHO_BASE_URL"))),
    ("openviking", Some(("OPENVIKING_API_KEY", "OPENVIKING_ENDPOINT"))),
    ("mem0", Some(("MEM0_API_KEY", "MEM0_HOST"))),
    ("hindsight", Some(("HINDSIGHT_API_KEY", "HINDSIGHT_API_URL"))),
    ("holographic", None),
    ("retaindb", Some(("RETAINDB_API_KEY", "RETAINDB_BASE_URL"))),
    ("byterover", None),
    ("supermemory", Some(("SUPERMEMORY_API_KEY", "SUPERMEMORY_BASE_URL"))),
];

/// A memory provider that can be chosen.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct MemoryOffer {
    /// Its value for `memory.provider`.
    pub name: String,
    /// Whether it is a service, with a key and an address.
    pub is_service: bool,
}

/// A change of memory provider. Whatever is `None` stays as it is configured.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct MemoryChoice {
    /// The provider, such as `mem0`.
    pub provider: String,
    /// The service's API key.
    pub key: Option<Secret>,
    /// The service's address.
    pub base_url: Option<String>,
}

impl MemoryChoice {
    /// This provider, with the key and the address that it has now.
    pub fn new(provider: impl Into<String>) -> Self {
        Self { provider: provider.into(), key: None, base_url: None }
    }
}

pub(super) async fn apply(
    home: &Home,
    options: &RunOptions,
    mut builder: AgentBuilder,
) -> Result<AgentBuilder, HomeError> {
    if options.ignore_rules {
        return Ok(builder);
    }
    let notebook = home.notebook()?;
    if notebook.limit(&Scope::Shared) > 0 || notebook.limit(&Scope::owner()) > 0 {
        builder = builder.memory(notebook);
    }
    // A provider never fails a turn, so neither does one that cannot be set up.
    match home.external_memory() {
        Ok(Some(memory)) => builder = builder.memory_provider(memory),
        Ok(None) => {}
        Err(error) => home.warn(format!("going on without external memory: {error}")),
    }
    Ok(builder)
}

pub(super) async fn check(home: &Home) -> Vec<Check> {
    let mut checks = Vec::new();
    match home.notebook() {
        Ok(notebook) => {
            let warnings = notebook.prompt(Some(&UserId::owner())).await.warnings;
            checks.extend(warnings.iter().map(|text| Check::new("notes", Health::Warning, text)));
            if warnings.is_empty() {
                checks.push(Check::new("notes", Health::Ok, "readable and within their limits"));
            }
        }
        Err(error) => checks.push(Check::from_result("notes", Err(error))),
    }
    if let Some(tried) = home.try_external_memory().await.transpose() {
        let failed = tried.is_err();
        let check = Check::from_result("memory provider", tried);
        checks.push(if failed { check.with_fix("hermes memory setup") } else { check });
    }
    checks
}

impl Home {
    fn note_store(&self) -> Result<Arc<dyn MemoryStore>, HomeError> {
        super::storage::validate(self)?;
        #[cfg(feature = "postgres")]
        if let Some(database) = self.database()? {
            return Ok(Arc::new(hermes_core::memory::PostgresNotes::new(database)));
        }
        Ok(Arc::new(FileMemory::open(self.dir().join("memories")).map_err(HomeError::other)?))
    }

    /// The notes in `memories/` or the database, under the configured limits.
    pub fn notebook(&self) -> Result<Notebook, HomeError> {
        let config = self.config();
        let limit = |enabled, limit, default| -> Result<usize, HomeError> {
            let limit = config.get(limit)?.unwrap_or(default);
            Ok(if config.get(enabled)?.unwrap_or(true) { limit } else { 0 })
        };
        Ok(Notebook::new(self.note_store()?)
            .with_shared_limit(limit("memory.memory_enabled", "memory.memory_char_limit", 2200)?)
            .with_user_limit(limit("memory.user_profile_enabled", "memory.user_char_limit", 1375)?)
            .with_auto_merge(config.get("memory.auto_merge")?.unwrap_or(true))
            .with_guests_writing_shared(config.get("memory.guests_write_shared")?.unwrap_or(false))
            .with_secrets(self.secret_values().map(Secret::new)))
    }

    /// The provider that `memory.provider` names, with its outbox in `memories/outbox/`.
    pub fn external_memory(&self) -> Result<Option<ExternalMemory>, HomeError> {
        let config = self.config();
        let name =
            config.get::<String>("memory.provider")?.unwrap_or_default().trim().to_lowercase();
        if ["", "none", "off", "false", "builtin", "built-in"].contains(&name.as_str()) {
            return Ok(None);
        }
        variables(&name).map_err(|error| config.invalid("memory.provider", error))?;
        let seconds = config.get::<f64>("memory.prefetch_timeout")?.unwrap_or(8.0);
        if !(0.01..=600.0).contains(&seconds) {
            return Err(config.invalid("memory.prefetch_timeout", "expected 0.01 to 600 seconds"));
        }
        let memory = ExternalMemory::new(provider(self, &name)?)
            .with_prefetch_timeout(Duration::from_secs_f64(seconds))
            .with_outbox(outbox(self, &name));
        Ok(Some(memory.with_secrets(self.secret_values().map(Secret::new))))
    }

    /// Asks the configured memory provider a question, and says in a line that it answered.
    #[doc(hidden)]
    pub async fn try_external_memory(&self) -> Result<Option<String>, HomeError> {
        let Some(memory) = self.external_memory()? else { return Ok(None) };
        let question = Prefetch::new(UserId::owner(), "check", "preferences");
        memory.recall(question).await.map_err(HomeError::other)?;
        let pending = memory.pending().await.map_err(HomeError::other)?;
        Ok(Some(format!("{} answers; {pending} writes are waiting", memory.provider().name())))
    }

    /// The memory providers that can be chosen.
    pub fn memory_providers() -> Vec<MemoryOffer> {
        PROVIDERS
            .iter()
            .map(|&(name, variables)| MemoryOffer {
                name: name.into(),
                is_service: variables.is_some(),
            })
            .collect()
    }

    /// Selects a memory provider, and saves its key and address in `.env`. Nothing is changed
    /// unless the provider can be set up with them.
    pub fn set_memory_provider(&self, choice: &MemoryChoice) -> Result<(), HomeError> {
        let (name, key, url) =
            (choice.provider.as_str(), choice.key.as_ref(), choice.base_url.as_deref());
        let given = match variables(name)? {
            Some((key_name, url_name)) => {
                vec![(key_name, key.map(Secret::expose)), (url_name, url)]
            }
            None if key.is_none() && url.is_none() => Vec::new(),
            None => {
                return Err(HomeError::invalid(format!("{name} takes no key or address")));
            }
        };
        let given: Vec<_> =
            given.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        let trial =
            Self::open_with_env(self.path(), self.env().in_process().chain(given.iter().copied()))?;
        if url.is_some_and(|url| !url.starts_with("http://") && !url.starts_with("https://")) {
            return Err(HomeError::invalid("the address must start with http:// or https://"));
        }
        provider(&trial, name)?;
        given.iter().try_for_each(|(name, value)| self.dir().set_env(name, value))?;
        self.dir().set_config("memory.provider", name)
    }
}

fn outbox(home: &Home, name: &str) -> std::path::PathBuf {
    home.dir().join("memories/outbox").join(name)
}

fn variables(name: &str) -> Result<Option<(&'static str, &'static str)>, HomeError> {
    let found = PROVIDERS.iter().find(|(known, _)| *known == name);
    found.map(|(_, variables)| *variables).ok_or_else(|| {
        let names: Vec<_> = PROVIDERS.iter().map(|(name, _)| *name).collect();
        HomeError::invalid(format!("`{name}` is not a memory provider; use {}", names.join(", ")))
    })
}

#[allow(unused_variables, reason = "a build may have no provider")]
fn provider(home: &Home, name: &str) -> Result<Arc<dyn MemoryProvider>, HomeError> {
    match name {
        #[cfg(feature = "holographic")]
        "holographic" => {
            let section = "plugins.hermes-memory-store";
            let path = home.config().get::<String>(&format!("{section}.db_path"))?;
            let path = path.as_deref().unwrap_or("memory_store.db");
            let inside = ["$HERMES_HOME/", "${HERMES_HOME}/"]
                .iter()
                .find_map(|home| path.strip_prefix(home));
            let store =
                hermes_core::memory::Holographic::new(home.resolve_path(inside.unwrap_or(path)));
            let extract = home.config().get(&format!("{section}.auto_extract"))?.unwrap_or(false);
            Ok(Arc::new(store.with_auto_extract(extract)))
        }
        #[cfg(feature = "byterover")]
        "byterover" => {
            let on_path = std::env::split_paths(home.env().get("PATH").unwrap_or_default());
            let usual = ["~/.brv-cli/bin", "/usr/local/bin", "~/.npm-global/bin"];
            let folders = on_path.filter(|folder| folder.is_absolute());
            let folders = folders.chain(usual.map(|folder| home.resolve_path(folder)));
            let program =
                folders.map(|folder| folder.join("brv")).find(|program| program.is_file());
            let missing = "`brv` is not installed; run `npm install -g byterover-cli`";
            let program = program.ok_or_else(|| HomeError::new(HomeErrorKind::Config, missing))?;
            Ok(Arc::new(
                hermes_core::memory::ByteRover::new(home.dir().join("byterover"))
                    .with_program(program),
            ))
        }
        #[cfg(feature = "honcho")]
        "honcho" => Ok(Arc::new(services::honcho(home)?)),
        #[cfg(feature = "openviking")]
        "openviking" => Ok(Arc::new(services::openviking(home)?)),
        #[cfg(feature = "mem0")]
        "mem0" => Ok(Arc::new(services::mem0(home)?)),
        #[cfg(feature = "hindsight")]
        "hindsight" => Ok(Arc::new(services::hindsight(home)?)),
        #[cfg(feature = "retaindb")]
        "retaindb" => Ok(Arc::new(services::retaindb(home)?)),
        #[cfg(feature = "supermemory")]
        "supermemory" => Ok(Arc::new(services::supermemory(home)?)),
        _ => {
            let message = format!("this build has no {name}; build with the feature `{name}`");
            Err(HomeError::new(HomeErrorKind::Config, message))
        }
    }
}
