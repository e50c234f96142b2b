//! ByteRover, through its `brv` program.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use hermes_screen::mask_secrets;
use hermes_types::text::preview;
use hermes_types::{Tool, UserId};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

use super::tools::Facts;
use super::{guests_only, texts, unexpected};
use crate::disk::{blocking, file_error, io_error, user_key, with_suffix};
use crate::{FinishedTurn, MemoryError, MemoryErrorKind, MemoryProvider, Prefetch};

const TIMEOUT: Duration = Duration::from_secs(110);
const MAX_OUTPUT_BYTES: u64 = 4 << 20;
const MAX_SIDE_CHARS: usize = 2000;

/// [ByteRover](https://byterover.dev), whose `brv` program curates each turn into a tree of
/// Markdown files with the model that `brv providers connect` set up. Recall needs no model.
#[derive(Clone, Debug)]
pub struct ByteRover {
    dir: PathBuf,
    program: PathBuf,
}

impl ByteRover {
    /// The owner's tree is in `dir`, and the guests' are in `<dir>-guests`: `brv` looks for a
    /// project in parent folders, so theirs must not be inside the owner's.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into().components().collect(), program: "brv".into() }
    }

    /// Sets the program, which is otherwise `brv` on the `PATH`.
    pub fn with_program(mut self, program: impl Into<PathBuf>) -> Self {
        self.program = program.into();
        self
    }

    fn folder(&self, user: &UserId) -> PathBuf {
        let Some(name) = user.name() else { return self.dir.clone() };
        with_suffix(&self.dir, "-guests").join(user_key(name))
    }

    /// The `data` of the last answer. `brv` reports most failures there, and exits with 0.
    async fn run(
        &self,
        user: &UserId,
        arguments: &[&str],
        text: &str,
    ) -> Result<Value, MemoryError> {
        let failed = |why: &str| {
            let why = mask_secrets(why).replace(char::is_control, " ");
            MemoryError::new(
                MemoryErrorKind::Unavailable,
                format!("byterover: {}", preview(why.trim(), 300)),
            )
        };
        let folder = self.folder(user);
        // The marker stops the search for a project here, short of any that holds the home.
        hermes_files::create_private_dir(folder.join(".brv")).map_err(file_error)?;
        let mut command = Command::new(&self.program);
        command.args(arguments).args(["--format", "json", "--", &text.replace('\0', " ")]);
        command.current_dir(folder).kill_on_drop(true);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|error| {
            let program = self.program.display();
            failed(&format!(
                "cannot run {program} ({error}); `npm install -g byterover-cli` installs it"
            ))
        })?;
        let (stdout, stderr) = (read(child.stdout.take()), read(child.stderr.take()));
        let finished =
            tokio::time::timeout(TIMEOUT, async { futures::join!(stdout, stderr, child.wait()) });
        let (stdout, stderr, _) = finished.await.map_err(|_| failed("it took too long"))?;

        let mut answers =
            stdout.lines().rev().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        match answers.find(|answer| answer["success"].is_boolean()) {
            Some(mut answer) if answer["success"] == true => Ok(answer["data"].take()),
            Some(answer) => {
                let why = answer["data"]["error"].as_str().or(answer["data"]["message"].as_str());
                Err(failed(why.unwrap_or("it failed")))
            }
            None if stderr.trim().is_empty() => Err(unexpected(self.name())),
            None => Err(failed(&stderr)),
        }
    }
}

/// An excerpt starts with its file's front matter, of which only the summary says anything.
fn without_bookkeeping(excerpt: &str) -> String {
    let noise = ["---", "title:", "tags:", "related:", "keywords:", "createdAt:", "updatedAt:"];
    let lines = excerpt.lines().filter(|line| !noise.iter().any(|start| line.starts_with(start)));
    lines.collect::<Vec<_>>().join("\n")
}

async fn read(pipe: Option<impl AsyncRead + Unpin>) -> String {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        let _ = pipe.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes).await;
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

#[async_trait]
impl MemoryProvider for ByteRover {
    fn name(&self) -> &str {
        "byterover"
    }

    async fn prefetch(&self, request: &Prefetch) -> Result<Vec<String>, MemoryError> {
        let limit = request.limit.clamp(1, 50).to_string();
        let found = self.run(&request.user, &["search", "--limit", &limit], &request.query).await?;
        let excerpts = texts(self.name(), &found["results"], &["/excerpt", "/title"])?;
        Ok(excerpts.iter().map(|excerpt| without_bookkeeping(excerpt)).collect())
    }

    /// Hands the turn to the daemon, which may take minutes over it.
    async fn sync(&self, turn: &FinishedTurn) -> Result<(), MemoryError> {
        let [message, reply] =
            [&turn.message, &turn.reply].map(|text| preview(text, MAX_SIDE_CHARS));
        let text = format!("User: {message}\nAssistant: {reply}");
        self.run(&turn.user, &["curate", "--detach"], &text).await.map(drop)
    }

    fn tools(&self) -> Vec<Arc<dyn Tool>> {
        self.search_and_store()
    }

    async fn forget(&self, user: &UserId) -> Result<(), MemoryError> {
        guests_only(user)?;
        let folder = self.folder(user);
        blocking(move || match std::fs::remove_dir_all(&folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.map_err(io_error("remove", &folder)),
        })
        .await
    }
}

#[async_trait]
impl Facts for ByteRover {
    const SEARCH_TOOL: &str = "brv_query";
    const STORE_TOOL: &str = "brv_curate";

    /// The prefix keeps a fact such as `view` from being taken for a subcommand.
    async fn store(&self, user: &UserId, fact: &str) -> Result<(), MemoryError> {
        self.run(user, &["curate"], &format!("Remember: {fact}")).await.map(drop)
    }
}
