//! Repositories on GitHub, through its REST API.

use async_trait::async_trait;
use hermes_types::Secret;
use serde::Deserialize;

use super::tree::{Entry, MAX_ENTRIES, Reader, Tree, too_many_entries, within};
use super::web::{Site, unavailable};
use super::{Offer, Package, SkillSource, Trust};
use crate::SkillError;
use crate::files::check_path;

const JSON: &str = "application/vnd.github+json";
const MAX_REPLY_BYTES: usize = 32 << 20;
/// The most requests spent on listing a repository that is too large for one reply.
const MAX_LISTINGS: usize = 200;

const TRUSTED: [&str; 5] = [
    "nousresearch/hermes-agent",
    "anthropics/skills",
    "openai/skills",
    "huggingface/skills",
    "nvidia/skills",
];

/// Fetches `OWNER/REPO/SKILL` from any repository on GitHub.
///
/// `SKILL` is the skill's folder, or just the end of that path. `@REF` may follow, and a
/// `https://github.com/OWNER/REPO/tree/REF/SKILL` address works too.
#[derive(Clone, Debug)]
pub struct GitHub {
    api_url: String,
    /// Serves files without drawing on the API's quota.
    raw_url: Option<String>,
    token: Option<Secret>,
}

impl Default for GitHub {
    fn default() -> Self {
        Self {
            api_url: "https://api.github.com".into(),
            raw_url: Some("https://raw.githubusercontent.com".into()),
            token: None,
        }
    }
}

impl GitHub {
    /// github.com, with no token.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sends this token, for private repositories and a higher rate limit.
    pub fn with_key(self, token: impl Into<Secret>) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// Talks to another server, such as GitHub Enterprise, and to that alone.
    pub fn with_base_url(self, url: impl Into<String>) -> Self {
        let api_url: String = url.into();
        let raw_url = self.raw_url.filter(|_| api_url.trim_end_matches('/') == self.api_url);
        Self { api_url, raw_url, ..self }
    }

    /// The repository's tree at one commit. If it is too large, only the part around `folder`.
    async fn tree(&self, name: &Name, folder: &str) -> Result<Tree, SkillError> {
        let api = Site::new(&self.api_url, self.token.clone())?;
        let get = |path: String| api.get(api.url(&path), JSON, MAX_REPLY_BYTES);
        let repository = &name.repository;
        let reference = match &name.reference {
            Some(reference) => reference.clone(),
            None => get(format!("repos/{repository}")).await?.json::<Repository>()?.default_branch,
        };
        let commit =
            get(format!("repos/{repository}/commits/{reference}")).await?.json::<Commit>()?.sha;
        let entries = list_all(&api, repository, &commit, folder).await?;
        let raw =
            self.raw_url.as_ref().map(|url| Site::new(url, self.token.clone())).transpose()?;
        Ok(Tree {
            entries,
            commit: Some(commit.clone()),
            reader: Box::new(Files { api, raw, name: name.clone(), commit }),
        })
    }

    pub(super) async fn offers(
        &self,
        repository: &str,
        folder: &str,
    ) -> Result<Vec<Offer>, SkillError> {
        let name = Name::parse(repository)
            .ok_or_else(|| SkillError::invalid(format!("`{repository}` is not OWNER/REPO")))?;
        self.tree(&name, folder).await?.offers(folder).await
    }
}

#[async_trait]
impl SkillSource for GitHub {
    fn name(&self) -> &str {
        "github"
    }

    async fn fetch(&self, identifier: &str) -> Result<Option<Package>, SkillError> {
        let Some(name) = Name::parse(identifier) else { return Ok(None) };
        for part in
            [&name.folder].into_iter().filter(|folder| !folder.is_empty()).chain(&name.reference)
        {
            check_path(part)?;
        }
        let mut package = self.tree(&name, &name.folder).await?.package(&name.folder).await?;
        // Any fork's commit can be reached through the repository, so a named one is not vouched for.
        if name.reference.is_none() && TRUSTED.contains(&name.repository.to_lowercase().as_str()) {
            package.trust = Trust::Trusted;
        }
        Ok(Some(package))
    }
}

#[derive(Clone)]
pub(super) struct Name {
    pub(super) repository: String,
    pub(super) folder: String,
    pub(super) reference: Option<String>,
}

impl Name {
    pub(super) fn parse(identifier: &str) -> Option<Self> {
        let page =
            identifier.strip_prefix("https://github.com/").filter(|rest| !rest.contains('#'));
        let identifier = page.unwrap_or(identifier).trim_end_matches('/');
        let (identifier, mut reference) =
            identifier.rsplit_once('@').map_or((identifier, None), |(rest, at)| (rest, Some(at)));
        let mut parts = identifier.splitn(3, '/');
        let (owner, repository) = (parts.next()?, parts.next()?);
        let is_name = |name: &str| {
            !matches!(name, "" | "." | "..")
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        if !is_name(owner) || !is_name(repository) || repository.ends_with(".git") {
            return None;
        }
        let mut folder = parts.next().unwrap_or_default();
        if let Some(rest) = page.and(folder.strip_prefix("tree/").or(folder.strip_prefix("blob/")))
        {
            let (at, path) = rest.split_once('/').unwrap_or((rest, ""));
            (reference, folder) =
                (Some(at), path.trim_end_matches("SKILL.md").trim_end_matches('/'));
        }
        Some(Self {
            repository: format!("{owner}/{repository}"),
            folder: folder.into(),
            reference: reference.map(Into::into),
        })
    }
}

#[derive(Deserialize)]
struct Repository {
    default_branch: String,
}

#[derive(Deserialize)]
struct Commit {
    sha: String,
}

#[derive(Default, Deserialize)]
struct Listing {
    tree: Vec<Item>,
    #[serde(default)]
    truncated: bool,
}

#[derive(Deserialize)]
struct Item {
    path: String,
    mode: String,
    #[serde(rename = "type")]
    kind: String,
    sha: String,
    size: Option<u64>,
}

/// Lists a tree in one request or, where GitHub cuts that short, level by level towards `folder`.
async fn list_all(
    api: &Site,
    repository: &str,
    commit: &str,
    folder: &str,
) -> Result<Vec<Entry>, SkillError> {
    let mut requests = 0;
    let mut entries = Vec::new();
    let mut pending = vec![(String::new(), commit.to_owned())];
    while let Some((prefix, sha)) = pending.pop() {
        let path = format!("repos/{repository}/git/trees/{sha}");
        let mut listing = list(api, &path, true, &mut requests).await?;
        let descend = listing.truncated;
        if descend {
            listing = list(api, &path, false, &mut requests).await?;
        }
        if listing.truncated || entries.len() + listing.tree.len() > MAX_ENTRIES {
            return Err(too_many_entries(repository));
        }
        for item in listing.tree {
            let path = format!("{prefix}{}", item.path);
            if item.kind != "tree" {
                entries.push(Entry::from_git(path, &item.mode, item.size.unwrap_or(0)));
            } else if descend
                && (path == folder || within(&path, folder).or(within(folder, &path)).is_some())
            {
                pending.push((path + "/", item.sha));
            }
        }
    }
    Ok(entries)
}

async fn list(
    api: &Site,
    path: &str,
    recursive: bool,
    requests: &mut usize,
) -> Result<Listing, SkillError> {
    let mut url = api.url(path);
    url.set_query(recursive.then_some("recursive=1"));
    let (mut all, mut next) = (Listing::default(), Some(url));
    while let Some(url) = next {
        *requests += 1;
        if *requests > MAX_LISTINGS {
            return Err(unavailable(
                "the repository is too large to list; name the folder that holds the skill",
            ));
        }
        let page = api.get(url, JSON, MAX_REPLY_BYTES).await?;
        let listing: Listing = page.json()?;
        all.tree.extend(listing.tree);
        all.truncated |= listing.truncated || all.tree.len() > MAX_ENTRIES;
        next = page.next.filter(|_| !all.truncated);
    }
    Ok(all)
}

struct Files {
    api: Site,
    raw: Option<Site>,
    name: Name,
    commit: String,
}

#[async_trait]
impl Reader for Files {
    async fn read(&self, path: &str, max_bytes: usize) -> Result<Vec<u8>, SkillError> {
        let Self { api, raw, name: Name { repository, .. }, commit } = self;
        let page = match raw {
            Some(raw) => {
                raw.get(raw.url(&format!("{repository}/{commit}/{path}")), "*/*", max_bytes).await
            }
            None => {
                let mut url = api.url(&format!("repos/{repository}/contents/{path}"));
                url.query_pairs_mut().append_pair("ref", commit);
                api.get(url, "application/vnd.github.v3.raw", max_bytes).await
            }
        };
        Ok(page?.body)
    }

    fn identifier(&self, folder: &str) -> String {
        let at = self
            .name
            .reference
            .as_ref()
            .map(|reference| format!("@{reference}"))
            .unwrap_or_default();
        format!("{}{at}", format!("{}/{folder}", self.name.repository).trim_end_matches('/'))
    }
}
