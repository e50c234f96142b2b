//! A fake of the four routes of GitHub's REST API that the skill hub uses.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::lock;
use crate::loopback::Loopback;

/// Each file's mode and bytes, by its path.
type Files = BTreeMap<String, (&'static str, Vec<u8>)>;

#[derive(Default)]
struct Data {
    url: String,
    repositories: HashMap<String, Files>,
    token: Option<String>,
    truncates: bool,
    pages: bool,
    requests: usize,
    limited: (Range<usize>, u64),
}

/// GitHub on loopback. Each repository has one branch, `main`.
pub struct FakeGitHub {
    data: Arc<Mutex<Data>>,
    server: Loopback,
}

impl FakeGitHub {
    /// A server with no repositories.
    pub fn start() -> Self {
        let data = Arc::<Mutex<Data>>::default();
        let routes = Router::new().route("/repos/{*path}", axum::routing::get(answer));
        let server = Loopback::serve(routes.with_state(data.clone()));
        lock(&data).url = server.url.clone();
        Self { data, server }
    }

    /// The address of the API.
    pub fn url(&self) -> &str {
        &self.server.url
    }

    /// Commits a file to `OWNER/REPO`.
    pub fn put(&self, repository: &str, path: &str, content: impl Into<Vec<u8>>) {
        self.put_with_mode(repository, path, content, "100644");
    }

    /// Commits an entry with a git mode, such as `120000` for a link.
    pub fn put_with_mode(
        &self,
        repository: &str,
        path: &str,
        content: impl Into<Vec<u8>>,
        mode: &'static str,
    ) {
        lock(&self.data)
            .repositories
            .entry(repository.into())
            .or_default()
            .insert(path.into(), (mode, content.into()));
    }

    /// The id of the last commit.
    pub fn head(&self, repository: &str) -> String {
        sha(&lock(&self.data).repositories[repository])
    }

    /// Makes every repository private.
    pub fn require_token(&self, token: &str) {
        lock(&self.data).token = Some(token.into());
    }

    /// Cuts every recursive listing of over three entries short.
    pub fn truncate_trees(&self) {
        lock(&self.data).truncates = true;
    }

    /// Sends listings two entries at a time, with a `Link` to the next page.
    pub fn page_trees(&self) {
        lock(&self.data).pages = true;
    }

    /// Refuses these requests, counted from now, with a quota that is refilled in `seconds`.
    pub fn rate_limit(&self, requests: Range<usize>, seconds: u64) {
        let mut data = lock(&self.data);
        data.limited =
            (data.requests + requests.start..data.requests.saturating_add(requests.end), seconds);
    }

    /// How many requests have come.
    pub fn request_count(&self) -> usize {
        lock(&self.data).requests
    }
}

fn sha(value: &(impl Hash + ?Sized)) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:040x}", hasher.finish())
}

async fn answer(
    State(data): State<Arc<Mutex<Data>>>,
    Path(path): Path<String>,
    Query(query): Query<HashMap<String, String>>,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    let mut data = lock(&data);
    data.requests += 1;
    let header =
        |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    if header("user-agent").is_empty() {
        return StatusCode::FORBIDDEN.into_response();
    }
    if data.limited.0.contains(&(data.requests - 1)) {
        let reset = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() + data.limited.1;
        let quota =
            [("x-ratelimit-remaining", "0".to_owned()), ("x-ratelimit-reset", reset.to_string())];
        return (StatusCode::FORBIDDEN, quota).into_response();
    }
    let parts: Vec<_> = path.split('/').collect();
    let may_see = data
        .token
        .as_ref()
        .is_none_or(|token| header("authorization").split(' ').nth(1) == Some(token));
    let found =
        parts.get(..2).and_then(|name| data.repositories.get(&name.join("/"))).filter(|_| may_see);
    let reply = found.and_then(|files| match &parts[2..] {
        [] => Some(Json(json!({"default_branch": "main"})).into_response()),
        ["commits", "main"] => Some(Json(json!({"sha": sha(files)})).into_response()),
        ["git", "trees", id] => tree(&data, files, id, &query, &uri),
        ["contents", file @ ..]
            if query.get("ref") == Some(&sha(files)) && header("accept").ends_with("raw") =>
        {
            Some(files.get(&file.join("/"))?.1.clone().into_response())
        }
        _ => None,
    });
    reply.unwrap_or_else(|| {
        (StatusCode::NOT_FOUND, Json(json!({"message": "Not Found"}))).into_response()
    })
}

fn tree(
    data: &Data,
    files: &Files,
    id: &str,
    query: &HashMap<String, String>,
    uri: &Uri,
) -> Option<Response> {
    let mut all = BTreeMap::<&str, Value>::new();
    for (path, (mode, bytes)) in files {
        all.insert(
            path,
            json!({"type": "blob", "mode": mode, "size": bytes.len(), "sha": sha(bytes)}),
        );
        for folder in path.match_indices('/').map(|(end, _)| &path[..end]) {
            all.insert(folder, json!({"type": "tree", "mode": "040000", "sha": sha(folder)}));
        }
    }
    let prefix = if id == sha(files) {
        String::new()
    } else {
        format!("{}/", all.keys().find(|path| sha(**path) == id)?)
    };
    let recursive = query.contains_key("recursive");
    let mut entries = Vec::new();
    for (path, mut entry) in all {
        if let Some(rest) =
            path.strip_prefix(&prefix).filter(|rest| recursive || !rest.contains('/'))
        {
            entry["path"] = json!(rest);
            entries.push(entry);
        }
    }
    let truncated = data.truncates && recursive && entries.len() > 3;
    let page: usize = query.get("page").map_or(Some(0), |page| page.parse().ok())?;
    let size = if truncated || data.pages { 2 } else { entries.len().max(1) };
    let body =
        Json(json!({"sha": id, "truncated": truncated, "tree": entries.chunks(size).nth(page)?}));
    let next = format!("<{}{}?recursive=1&page={}>; rel=\"next\"", data.url, uri.path(), page + 1);
    let link = (data.pages && (page + 1) * size < entries.len()).then_some([("link", next)]);
    Some((link, body).into_response())
}
