//! How time and memory grow with the size of each thing that an agent gathers.

use std::path::Path;

use hermes_core::memory::{
    EmbedRequest, Embedder, Embeddings, MemoryError, SearchQuery, SessionStore, SqliteSessions,
};
use hermes_core::tools::{LocalEnv, Shells};
use hermes_core::types::Scope;
use hermes_core::{ToolContext, async_trait};
use hermes_cron::{JobFiles, JobSpec, Jobs, Scheduler};

use crate::Outcome;
use crate::corpus::{self, Texts};
use crate::measure::{Figures, reset_peak_memory};
use crate::server::Server;
use crate::streams::full_agent;

pub(crate) const KINDS: [&str; 6] =
    ["session", "history", "embeddings", "skills", "jobs", "output"];
const ROUNDS: usize = 7;

pub(crate) async fn run(kind: &str, size: usize, figures: &mut Figures) -> Outcome {
    let folder = tempfile::tempdir()?;
    let home = folder.path();
    match kind {
        "session" => session(home, size, figures).await?,
        "history" | "embeddings" => history(home, size, kind == "embeddings", figures).await?,
        "skills" => skills(home, size, figures).await?,
        "jobs" => jobs(home, size, figures).await?,
        "output" => output(home, size, figures).await?,
        _ => return Err(format!("the kinds are {}", KINDS.join(", ")).into()),
    }
    figures.peak_memory()
}

/// One more turn in a session of `size` messages.
async fn session(home: &Path, size: usize, figures: &mut Figures) -> Outcome {
    let (server, mut texts) = (Server::start()?, Texts::new(4));
    let session = full_agent(&server, home).await?.session().user("ana").start().await?;
    for _ in 0..size / 2 {
        session.send(texts.message()).await?;
    }
    reset_peak_memory()?;
    for _ in 0..ROUNDS {
        figures.cpu("cpu", session.send(texts.message())).await?;
    }
    Ok(())
}

/// A question put to `size` stored messages.
async fn history(home: &Path, size: usize, embed: bool, figures: &mut Figures) -> Outcome {
    corpus::write_history(home, size).await?;
    let store = SqliteSessions::open(home.join("state.db")).await?;
    let store = if embed { store.with_embedder(WordCounts) } else { store };
    store.catch_up().await?;
    reset_peak_memory()?;
    let query = SearchQuery::new("Which invoice of the garden project is still open?");
    for _ in 0..ROUNDS {
        if figures.cpu("cpu", store.search(&Scope::owner(), &query)).await?.is_empty() {
            return Err("the search found nothing".into());
        }
    }
    Ok(())
}

/// A new session and its first turn, with `size` skills.
async fn skills(home: &Path, size: usize, figures: &mut Figures) -> Outcome {
    corpus::write_skills(home, size)?;
    // The library trusts what it has cached only for files that have stopped changing.
    tokio::time::sleep(std::time::Duration::from_secs(3)).await;
    let (server, mut texts) = (Server::start()?, Texts::new(5));
    let agent = full_agent(&server, home).await?;
    for _ in 0..ROUNDS {
        let turn = async { agent.session().start().await?.send(texts.message()).await };
        figures.cpu("cpu", turn).await?;
    }
    Ok(())
}

/// A tick that runs one of `size` jobs.
async fn jobs(home: &Path, size: usize, figures: &mut Figures) -> Outcome {
    let (server, jobs) = (Server::start()?, Jobs::new(JobFiles::new(home.join("cron"))));
    let (mut ids, mut texts) = (Vec::new(), Texts::new(7));
    for _ in 0..size {
        ids.push(jobs.create(JobSpec::new("every 24h", texts.message())).await?.id);
    }
    let scheduler = Scheduler::new(jobs.clone(), full_agent(&server, home).await?);
    for id in ids.iter().take(ROUNDS) {
        jobs.trigger(id).await?;
        if figures.cpu("cpu", scheduler.tick()).await?.len() != 1 {
            return Err("the tick did not run the job".into());
        }
    }
    Ok(())
}

/// A command that prints `size` MiB.
async fn output(home: &Path, size: usize, figures: &mut Figures) -> Outcome {
    let shell = Shells::new(LocalEnv::new(home)).of(&ToolContext::new("ana", "growth")).await?;
    for _ in 0..ROUNDS {
        let command = format!("yes 'a line of output' | head -c {}", size << 20);
        if !figures.cpu("cpu", shell.run(command)).await?.text.starts_with("a line of output") {
            return Err("the command's output was lost".into());
        }
    }
    Ok(())
}

/// Vectors of MiniLM's length at almost no cost, so that what is measured is the store.
struct WordCounts;

#[async_trait]
impl Embedder for WordCounts {
    fn model(&self) -> &str {
        "word-counts"
    }

    async fn embed(&self, request: &EmbedRequest) -> Result<Embeddings, MemoryError> {
        let vector = |text: &String| {
            let mut counts = vec![-0.1; 384];
            for word in text.split_whitespace() {
                counts[word.bytes().fold(7, |hash, b| (hash * 31 + usize::from(b)) % 384)] += 1.0;
            }
            counts
        };
        Ok(Embeddings::new(request.texts.iter().map(vector).collect()))
    }
}
