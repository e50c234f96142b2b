//! A project's instruction files, read into the system prompt.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use hermes_types::Notice;
use hermes_types::text::{estimate_tokens, head_and_tail};

use crate::layer::{Layer, PromptContext, Section, Slot};
use crate::{AgentBuilder, AgentError, AgentErrorKind};

/// Matched without regard to case.
const NAMES: [&str; 6] =
    ["context.md", ".hermes.md", "hermes.md", "agents.md", "claude.md", ".cursorrules"];
const MAX_FILE_BYTES: u64 = 8 << 20;
const MAX_FILES: usize = 50;
const DEFAULT_MAX_CHARS: usize = 20_000;

impl AgentBuilder {
    /// Puts a project's instruction files in the prompt: `CONTEXT.md`, `.hermes.md`, `HERMES.md`,
    /// `AGENTS.md`, `CLAUDE.md`, `.cursorrules` and `.cursor/rules/*.mdc`, from `directory` up to
    /// the root of its git repository. They are read when a session starts, and never written.
    /// A guest gets them only along with `read_file`.
    pub fn context_files(mut self, directory: impl Into<PathBuf>) -> Self {
        self.layer_mut::<ContextFiles>().directory = Some(directory.into());
        self
    }

    /// Limits the characters of each context file. The default is 20,000. Together they also stay
    /// within an eighth of the model's context. A longer file is cut in the middle, with a warning.
    pub fn context_file_max_chars(mut self, max_chars: usize) -> Self {
        self.layer_mut::<ContextFiles>().max_chars = Some(max_chars);
        self
    }
}

#[derive(Default)]
struct ContextFiles {
    directory: Option<PathBuf>,
    max_chars: Option<usize>,
}

#[async_trait]
impl Layer for ContextFiles {
    async fn prompt(&self, prompt: &PromptContext<'_>) -> Result<Vec<Section>, AgentError> {
        let may_read = prompt.session.user.is_owner() || prompt.offers("read_file");
        let Some(directory) = self.directory.clone().filter(|_| may_read) else {
            return Ok(Vec::new());
        };
        let reading = tokio::task::spawn_blocking(move || read_all(&directory));
        let Found { mut files, mut warnings } =
            reading.await.map_err(|error| AgentError::wrap(AgentErrorKind::Internal, error))?;

        // The short files are fitted first, so that the long ones share what those leave.
        let mut by_size: Vec<_> = files.iter_mut().collect();
        by_size.sort_by_key(|file| file.text.len());
        let (count, mut tokens_left) = (by_size.len(), prompt.context_length / 8);
        for (index, file) in by_size.into_iter().enumerate() {
            warnings.extend(
                file.fit(
                    self.max_chars.unwrap_or(DEFAULT_MAX_CHARS),
                    tokens_left / (count - index),
                ),
            );
            tokens_left = tokens_left.saturating_sub(estimate_tokens(&file.text));
        }
        if !prompt.session.is_subagent() {
            warnings
                .into_iter()
                .for_each(|warning| prompt.session.notify(Notice::Warning(warning)));
        }
        let section = |file: File| {
            Section::new(Slot::ContextFiles, format!("# Project file {}\n{}", file.name, file.text))
        };
        Ok(files.into_iter().map(section).collect())
    }
}

struct File {
    /// Relative to the repository's root.
    name: String,
    text: String,
}

impl File {
    /// Cuts the text to both limits, and returns a warning if anything was cut.
    fn fit(&mut self, max_chars: usize, max_tokens: usize) -> Option<String> {
        let chars = self.text.chars().count();
        let share = (max_chars as f64 / chars as f64)
            .min(max_tokens as f64 / estimate_tokens(&self.text) as f64);
        let (head, tail) = head_and_tail(&self.text, (self.text.len() as f64 * share) as usize)?;
        let kept = head.chars().count() + tail.chars().count();
        self.text =
            format!("{head}\n[… this file was cut here: it is too long for the prompt …]\n{tail}");
        Some(format!(
            "{} was cut from {chars} to {kept} characters to fit the prompt. Shorten it, so that the model reads all of it.",
            self.name
        ))
    }
}

#[derive(Default)]
struct Found {
    files: Vec<File>,
    warnings: Vec<String>,
}

/// Reads the files from the root down, so that the nearest comes last. A copy is read once.
fn read_all(directory: &Path) -> Found {
    let mut found = Found::default();
    let directory = match directory.canonicalize() {
        Ok(directory) => directory,
        Err(error) => {
            found
                .warnings
                .push(format!("No context files were read from {}: {error}", directory.display()));
            return found;
        }
    };
    let root =
        directory.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&directory);
    let folders: Vec<_> =
        directory.ancestors().take_while(|folder| folder.starts_with(root)).collect();
    let mut seen = HashSet::new();
    for (index, path) in folders.into_iter().rev().flat_map(candidates).enumerate() {
        let name = path.strip_prefix(root).unwrap_or(&path).display().to_string();
        if index == MAX_FILES {
            found.warnings.push(format!(
                "Context files from {name} on were left out, as there are over {MAX_FILES}."
            ));
            break;
        }
        match read(&path, root) {
            Ok(text) if !text.is_empty() && seen.insert(text.clone()) => {
                found.files.push(File { name, text })
            }
            Ok(_) => {}
            Err(reason) => {
                found.warnings.push(format!("{name} was left out of the prompt: {reason}"))
            }
        }
    }
    found
}

fn candidates(folder: &Path) -> Vec<PathBuf> {
    let list = |folder: &Path, rank: &dyn Fn(&str) -> Option<usize>| {
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
        let ranked = entries.filter_map(|entry| {
            Some((rank(&entry.file_name().to_str()?.to_ascii_lowercase())?, entry.path()))
        });
        let mut ranked: Vec<_> = ranked.filter(|(_, path)| !path.is_dir()).collect();
        ranked.sort();
        ranked.into_iter().map(|(_, path)| path).collect::<Vec<_>>()
    };
    let named = list(folder, &|name| NAMES.iter().position(|known| *known == name));
    [named, list(&folder.join(".cursor/rules"), &|name| name.ends_with(".mdc").then_some(0))]
        .concat()
}

fn read(path: &Path, root: &Path) -> Result<String, String> {
    // A cloned repository must not be able to pull the user's other files into the prompt.
    if !path.canonicalize().map_err(|error| error.to_string())?.starts_with(root) {
        return Err("it is a link to a file outside the project".into());
    }
    let text = hermes_files::read_text(path, MAX_FILE_BYTES).map_err(|error| error.to_string())?;
    if text.looks_binary() {
        return Err("it is not a text file".into());
    }
    let text = hermes_screen::strip_hidden(text.as_str().trim());
    match hermes_screen::find_injection(&text) {
        Some(finding) => Err(format!("it holds {finding}")),
        None => Ok(hermes_screen::mask_secrets(&text).into_owned()),
    }
}
