//! Skills at a git URL, in a repository on this machine, or in a plain folder.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use async_trait::async_trait;
use tempfile::TempDir;

use super::tree::{Entry, Kind, MAX_ENTRIES, Reader, Tree, too_many_entries};
use super::web::unavailable;
use super::{Offer, Package, SkillSource, blocking};
use crate::files::{check_path, is_generated};
use crate::{SkillError, SkillErrorKind};

const GIT_TIMEOUT: Duration = Duration::from_secs(180);

/// Fetches `LOCATION` or `LOCATION#SKILL`. A repository is read at its last commit.
pub(super) struct Locations;

/// Whether `identifier` begins with a URL or a path, and not with a name.
pub(super) fn is_location(identifier: &str) -> bool {
    let place = split(identifier).0;
    is_url(place)
        || Path::new(place).is_absolute()
        || place.split('/').next().is_some_and(|first| first == "." || first == "..")
}

fn is_url(place: &str) -> bool {
    let is_scp_form =
        place.split_once(':').is_some_and(|(host, _)| host.contains('@') && !host.contains('/'));
    is_scp_form
        || ["https://", "http://", "ssh://", "git://", "file://"]
            .iter()
            .any(|scheme| place.starts_with(scheme))
}

fn split(identifier: &str) -> (&str, &str) {
    identifier
        .rsplit_once('#')
        .filter(|_| !Path::new(identifier).is_dir())
        .unwrap_or((identifier, ""))
}

fn join(place: &str, folder: &str) -> String {
    if folder.is_empty() { place.into() } else { format!("{place}#{folder}") }
}

/// `place` in the form that is stored: a path is absolute, and a URL holds no password.
pub(super) fn normalise(place: &str) -> Result<String, SkillError> {
    if !is_url(place) {
        let path = Path::new(place).canonicalize().ok().filter(|path| path.is_dir());
        return path
            .map(|path| path.display().to_string())
            .ok_or_else(|| SkillError::not_found(format!("there is no folder {place}")));
    }
    match reqwest::Url::parse(place) {
        Ok(url)
            if url.password().is_some()
                || (url.scheme().starts_with("http") && !url.username().is_empty()) =>
        {
            Err(SkillError::invalid(
                "the URL holds credentials, which would be stored with the skill; use a git credential helper or SSH",
            ))
        }
        _ => Ok(place.into()),
    }
}

async fn tree(place: &str) -> Result<Tree, SkillError> {
    let place = normalise(place)?;
    let path = PathBuf::from(&place);
    let is_bare = path.join("HEAD").is_file() && path.join("objects").is_dir();
    if is_url(&place) || path.join(".git").exists() || is_bare {
        return Checkout::tree(place).await;
    }
    blocking(move || {
        Ok(Tree { entries: walk(&path)?, commit: None, reader: Box::new(Folder(path)) })
    })
    .await
}

pub(super) async fn offers(place: &str, folder: &str) -> Result<Vec<Offer>, SkillError> {
    tree(place).await?.offers(folder).await
}

#[async_trait]
impl SkillSource for Locations {
    fn name(&self) -> &str {
        "git"
    }

    async fn fetch(&self, identifier: &str) -> Result<Option<Package>, SkillError> {
        if !is_location(identifier) {
            return Ok(None);
        }
        let (place, folder) = split(identifier);
        let folder = folder.trim_end_matches('/');
        if !folder.is_empty() {
            check_path(folder)?;
        }
        tree(place).await?.package(folder).await.map(Some)
    }
}

/// A bare clone. Nothing is checked out, so no link, hook or filter of the repository takes effect.
struct Checkout {
    place: String,
    dir: TempDir,
}

impl Checkout {
    async fn tree(place: String) -> Result<Tree, SkillError> {
        let dir = tempfile::tempdir()
            .map_err(|error| unavailable(format!("cannot make a temporary folder: {error}")))?;
        let clone = Self { place, dir };
        clone
            .git(&[
                "clone",
                "--quiet",
                "--bare",
                "--no-local",
                "--depth=1",
                "--",
                &clone.place,
                ".",
            ])
            .await?;
        let commit = String::from_utf8_lossy(
            &clone.git(&["--git-dir=.", "rev-parse", "--verify", "HEAD"]).await?,
        )
        .trim()
        .to_owned();
        let listing = clone.git(&["--git-dir=.", "ls-tree", "-r", "-l", "-z", "HEAD"]).await?;
        let entry = |line: &str| {
            let (facts, path) = line.split_once('\t')?;
            let facts: Vec<_> = facts.split_whitespace().collect();
            Some(Entry::from_git(path.into(), facts.first()?, facts.last()?.parse().unwrap_or(0)))
        };
        let entries: Vec<_> =
            String::from_utf8_lossy(&listing).split('\0').filter_map(entry).collect();
        if entries.len() > MAX_ENTRIES {
            return Err(too_many_entries(&clone.place));
        }
        Ok(Tree { entries, commit: Some(commit), reader: Box::new(clone) })
    }

    async fn git(&self, arguments: &[&str]) -> Result<Vec<u8>, SkillError> {
        let mut git = tokio::process::Command::new("git");
        git.args(arguments).current_dir(self.dir.path()).stdin(Stdio::null()).kill_on_drop(true);
        git.env("GIT_TERMINAL_PROMPT", "0").env("GIT_ALLOW_PROTOCOL", "file:git:http:https:ssh");
        git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
        let output = tokio::time::timeout(GIT_TIMEOUT, git.output()).await;
        let output = output.map_err(|_| {
            unavailable(format!(
                "git took over {} seconds on {}",
                GIT_TIMEOUT.as_secs(),
                self.place
            ))
        })?;
        let output = output.map_err(|error| {
            unavailable(format!("cannot run git ({error}); install it to use git repositories"))
        })?;
        let reason = String::from_utf8_lossy(&output.stderr);
        let failed = || {
            unavailable(format!(
                "git cannot read {}: {}",
                self.place,
                hermes_types::text::preview(reason.trim(), 500)
            ))
        };
        output.status.success().then_some(output.stdout).ok_or_else(failed)
    }
}

#[async_trait]
impl Reader for Checkout {
    async fn read(&self, path: &str, _: usize) -> Result<Vec<u8>, SkillError> {
        self.git(&["--git-dir=.", "cat-file", "blob", &format!("HEAD:{path}")]).await
    }

    fn identifier(&self, folder: &str) -> String {
        join(&self.place, folder)
    }
}

struct Folder(PathBuf);

#[async_trait]
impl Reader for Folder {
    async fn read(&self, path: &str, max_bytes: usize) -> Result<Vec<u8>, SkillError> {
        let path = self.0.join(path);
        blocking(move || {
            hermes_files::read_bytes(path, max_bytes as u64).map_err(crate::folder::file_error)
        })
        .await
    }

    fn identifier(&self, folder: &str) -> String {
        join(&self.0.display().to_string(), folder)
    }
}

/// Lists a folder without following links.
fn walk(root: &Path) -> Result<Vec<Entry>, SkillError> {
    let mut entries = Vec::new();
    let mut pending = vec![String::new()];
    while let Some(prefix) = pending.pop() {
        let folder = root.join(&prefix);
        let failed = |error| {
            SkillError::new(
                SkillErrorKind::Unavailable,
                format!("cannot read {}: {error}", folder.display()),
            )
        };
        for item in std::fs::read_dir(&folder).map_err(failed)? {
            let item = item.map_err(failed)?;
            let (name, facts) =
                (item.file_name().to_string_lossy().into_owned(), item.metadata().map_err(failed)?);
            if facts.is_dir() {
                pending.extend((!is_generated(&name)).then(|| format!("{prefix}{name}/")));
            } else {
                let kind = if !facts.is_file() {
                    Kind::Link
                } else if crate::folder::is_executable(&facts) {
                    Kind::Executable
                } else {
                    Kind::File
                };
                entries.push(Entry { path: format!("{prefix}{name}"), kind, size: facts.len() });
            }
        }
        if entries.len() > MAX_ENTRIES {
            return Err(too_many_entries(&root.display().to_string()));
        }
    }
    entries.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(entries)
}
