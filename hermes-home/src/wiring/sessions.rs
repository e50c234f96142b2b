//! Stored conversations and their search.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use hermes_core::memory::{
    Deletion, EmbedRequest, Embedder, MemoryErrorKind, SessionStore, SqliteOptions, SqliteSessions,
};
use hermes_core::{AgentBuilder, Recall};
use hermes_types::Scope;

use crate::{Check, Home, HomeError, HomeErrorKind, RunOptions};

pub(super) const KEYS: &[&str] = &[
    "sessions.auto_prune",
    "sessions.retention_days",
    "sessions.journal_mode",
    "sessions.recall",
    "sessions.recall_tokens",
    "sessions.embeddings.provider",
    "sessions.embeddings.model",
    "sessions.embeddings.base_url",
    "sessions.embeddings.api_key",
];

const DAY: Duration = Duration::from_secs(86_400);

pub(super) async fn apply(
    home: &Home,
    options: &RunOptions,
    builder: AgentBuilder,
) -> Result<AgentBuilder, HomeError> {
    let config = home.config();
    let mut recall = Recall::default();
    if let Some(tokens) = config.get("sessions.recall_tokens")? {
        recall = recall.with_tokens(tokens);
    }
    if !config.get("sessions.recall")?.unwrap_or(true) || options.ignore_rules {
        recall = Recall::off();
    }
    let store = home.sessions().await?;
    if let Some(days) = retention_days(home)?
        && let Err(error) = prune_daily(home, &*store, days).await
    {
        home.warn(format!("old sessions were not pruned: {error}"));
    }
    Ok(builder.sessions(store).recall(recall))
}

pub(super) async fn check(home: &Home) -> Vec<Check> {
    let embedder = match embedder(home) {
        Ok(None) => return Vec::new(),
        Ok(Some(embedder)) => embedder,
        Err(error) => return vec![Check::from_result("embeddings", Err(error))],
    };
    let answer = embedder.embed(&EmbedRequest::query("check")).await.map_err(HomeError::other);
    vec![Check::from_result("embeddings", answer.map(|_| format!("{} answers", embedder.model())))]
}

impl Home {
    pub(super) fn sqlite_options(&self) -> Result<SqliteOptions, HomeError> {
        let (key, mut options) = ("sessions.journal_mode", SqliteOptions::default());
        options.wal = match self.config().get::<String>(key)?.map(|m| m.to_lowercase()).as_deref() {
            None => None,
            Some("wal") => Some(true),
            Some("delete") => Some(false),
            Some(_) => return Err(self.config().invalid(key, "expected wal or delete")),
        };
        Ok(options)
    }

    /// The conversations in `state.db` or the database, with the embedder that the config names.
    pub async fn sessions(&self) -> Result<Arc<dyn SessionStore>, HomeError> {
        super::storage::validate(self)?;
        let (options, embedder) = (self.sqlite_options()?, embedder(self)?);
        #[cfg(feature = "postgres")]
        if let Some(database) = self.database()? {
            use hermes_core::memory::PostgresSessions;
            let store = PostgresSessions::new(database);
            return Ok(Arc::new(embedder.into_iter().fold(store, PostgresSessions::with_embedder)));
        }
        let store = SqliteSessions::open_with(self.dir().join("state.db"), options).await;
        let store = store.map_err(|error| match error.kind() {
            MemoryErrorKind::Corrupt => {
                let message = format!("{error}, or let `hermes doctor` salvage it");
                HomeError::new(HomeErrorKind::Corrupt, message).with_source(error)
            }
            _ => HomeError::other(error),
        })?;
        Ok(Arc::new(embedder.into_iter().fold(store, SqliteSessions::with_embedder)))
    }
}

fn retention_days(home: &Home) -> Result<Option<u32>, HomeError> {
    if !home.config().get("sessions.auto_prune")?.unwrap_or(false) {
        return Ok(None);
    }
    match home.config().get("sessions.retention_days")?.unwrap_or(90) {
        0 => Err(home.config().invalid("sessions.retention_days", "expected at least 1")),
        days => Ok(Some(days)),
    }
}

async fn prune_daily(home: &Home, store: &dyn SessionStore, days: u32) -> Result<(), HomeError> {
    let stamp = home.dir().join("state.db.pruned");
    let last = std::fs::metadata(&stamp).and_then(|file| file.modified());
    if last.is_ok_and(|last| last.elapsed().is_ok_and(|since| since < DAY)) {
        return Ok(());
    }
    if let Some(since) = SystemTime::now().checked_sub(DAY * days) {
        let old = Deletion::idle_since(since, None);
        let deleted = store.delete(&Scope::Shared, &old).await.map_err(HomeError::other)?;
        home.forget_sessions(&deleted).await?;
    }
    hermes_files::write_atomic(stamp, "").map_err(HomeError::file)
}

pub(super) fn embedder(home: &Home) -> Result<Option<Arc<dyn Embedder>>, HomeError> {
    let key = "sessions.embeddings.provider";
    let provider = home.config().get::<String>(key)?.unwrap_or_default().trim().to_lowercase();
    match provider.as_str() {
        "" | "none" | "off" | "false" => Ok(None),
        #[cfg(feature = "embeddings")]
        "local" | "embedded" => {
            use hermes_core::memory::MiniLm;
            let folder = home.config().get::<String>("sessions.embeddings.model")?;
            let folder = folder.filter(|model| {
                !model.ends_with("all-MiniLM-L6-v2") || home.resolve_path(model).is_dir()
            });
            Ok(Some(Arc::new(match folder {
                Some(folder) => MiniLm::from_folder(home.resolve_path(&folder)),
                None => MiniLm::from_hub(home.model_hub()),
            })))
        }
        #[cfg(feature = "embeddings-http")]
        "openai" | "ollama" => Ok(Some(Arc::new(http_embedder(home, provider == "ollama")?))),
        _ => Err(home.config().invalid(
            key,
            "expected none, local (with the feature `embeddings`), openai or ollama (with \
             `embeddings-http`)",
        )),
    }
}

#[cfg(feature = "embeddings-http")]
fn http_embedder(
    home: &Home,
    ollama: bool,
) -> Result<hermes_core::memory::HttpEmbedder, HomeError> {
    use hermes_core::memory::HttpEmbedder;

    let setting = |name| home.config().get::<String>(&format!("sessions.embeddings.{name}"));
    let (model, url, mut key) = (setting("model")?, setting("base_url")?, setting("api_key")?);
    if url.as_ref().is_some_and(|url| !url.starts_with("http://") && !url.starts_with("https://")) {
        let problem = "the address must start with http:// or https://";
        return Err(home.config().invalid("sessions.embeddings.base_url", problem));
    }
    let embedder = if ollama {
        let url = url.as_deref().unwrap_or("http://localhost:11434");
        HttpEmbedder::ollama(url, model.as_deref().unwrap_or("nomic-embed-text"))
    } else {
        // OpenAI's key goes to OpenAI alone.
        key = key.or(home.env().get("OPENAI_API_KEY").filter(|_| url.is_none()).map(String::from));
        let url = url.as_deref().unwrap_or("https://api.openai.com/v1");
        HttpEmbedder::openai(url, model.as_deref().unwrap_or("text-embedding-3-small"))
    };
    Ok(key.into_iter().fold(embedder, HttpEmbedder::with_key))
}
