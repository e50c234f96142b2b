//! Models from Hugging Face, kept in a folder.

mod file;
mod listing;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use hermes_files::FileLock;
use hermes_types::Secret;
use reqwest::redirect::Policy;
use reqwest::{Client, RequestBuilder, Response, StatusCode};

use self::listing::{Entry, Listing};
use crate::{HttpError, HttpErrorKind};

const STALL_TIMEOUT: Duration = Duration::from_secs(120);

/// Downloads models from Hugging Face into a folder, once.
///
/// A download that was cut off resumes, a file gets its name only after its size and hash have
/// been checked, and processes that want the same model take turns. A model that is complete is
/// used without any network access.
#[derive(Clone)]
pub struct ModelHub {
    cache: PathBuf,
    endpoint: String,
    token: Option<Secret>,
    progress: Arc<dyn Fn(&DownloadProgress) + Send + Sync>,
}

/// How far the download of one model is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DownloadProgress {
    /// The model's name.
    pub model: String,
    /// The bytes that are on disk.
    pub done: u64,
    /// The bytes of all its files.
    pub total: u64,
}

impl ModelHub {
    /// A hub that keeps the model `owner/name` in `cache/owner/name`.
    pub fn new(cache: impl Into<PathBuf>) -> Self {
        Self {
            cache: cache.into(),
            endpoint: "https://huggingface.co".into(),
            token: None,
            progress: Arc::new(|_| {}),
        }
    }

    /// Downloads from a mirror.
    pub fn with_base_url(mut self, url: impl AsRef<str>) -> Self {
        self.endpoint = url.as_ref().trim_end_matches('/').into();
        self
    }

    /// Sets the access token that gated and private models need.
    pub fn with_key(mut self, token: impl Into<Secret>) -> Self {
        self.token = Some(token.into());
        self
    }

    /// Calls `report` at each whole percent of a download. It is not called for a cached model.
    pub fn with_progress(
        mut self,
        report: impl Fn(&DownloadProgress) + Send + Sync + 'static,
    ) -> Self {
        self.progress = Arc::new(report);
        self
    }

    /// The folder of `model`, holding those of its top-level files that `wanted` accepts by name.
    #[doc(hidden)]
    pub async fn fetch(
        &self,
        model: &str,
        wanted: impl Fn(&str) -> bool + Send + Sync,
    ) -> Result<PathBuf, HttpError> {
        let folder = self.folder_of(model)?;
        if Listing::is_complete(&folder, &wanted).await? {
            return Ok(folder);
        }
        let in_context = |error: HttpError| {
            HttpError::new(error.kind(), format!("cannot download {model}: {error}"))
        };
        self.download(model, &folder, &wanted).await.map_err(in_context)?;
        Ok(folder)
    }

    fn folder_of(&self, model: &str) -> Result<PathBuf, HttpError> {
        match model.split_once('/') {
            Some((owner, name)) if is_plain_name(owner) && is_plain_name(name) => {
                Ok(self.cache.join(owner).join(name))
            }
            _ => Err(HttpError::new(
                HttpErrorKind::InvalidRequest,
                format!("{model:?} is not a Hugging Face model name of the form owner/name"),
            )),
        }
    }

    async fn download(
        &self,
        model: &str,
        folder: &Path,
        wanted: &(impl Fn(&str) -> bool + Sync),
    ) -> Result<(), HttpError> {
        // Files are served from another host. reqwest does not send the token there.
        let client = crate::builder_for(&self.endpoint)?
            .redirect(Policy::limited(10))
            .read_timeout(STALL_TIMEOUT)
            .build()?;
        let response = self.get(&client, &format!("api/models/{model}/tree/main")).send().await?;
        let listing = Listing::from_response(successful(response)?).await?;

        let _lock = lock(folder).await?;
        if Listing::is_complete(folder, wanted).await? {
            return Ok(());
        }
        let entries: Vec<&Entry> = listing.entries(wanted).collect();
        let total = entries.iter().fold(0, |sum: u64, entry| sum.saturating_add(entry.size));
        let (mut finished, mut reported) = (0, None);
        for entry in entries {
            let request = || self.get(&client, &format!("{model}/resolve/main/{}", entry.path));
            let report = |bytes: u64| {
                let done = finished + bytes;
                let percent = done.saturating_mul(100).checked_div(total);
                if std::mem::replace(&mut reported, percent) != percent {
                    (self.progress)(&DownloadProgress { model: model.into(), done, total });
                }
            };
            file::download(entry, folder, request, report).await?;
            finished += entry.size;
        }
        listing.save(folder).await
    }

    fn get(&self, client: &Client, path: &str) -> RequestBuilder {
        let request = client.get(format!("{}/{path}", self.endpoint));
        match &self.token {
            Some(token) => request.bearer_auth(token.expose()),
            None => request,
        }
    }
}

impl fmt::Debug for ModelHub {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ModelHub").field("cache", &self.cache).finish_non_exhaustive()
    }
}

/// Whether `name` is safe as one step of both a path and a URL.
fn is_plain_name(name: &str) -> bool {
    (1..=128).contains(&name.len())
        && !name.starts_with('.')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// Waits for as long as another download of the model takes. Dropping the future gives up.
async fn lock(folder: &Path) -> Result<FileLock, HttpError> {
    loop {
        if let Some(lock) = FileLock::try_acquire(folder.join(".lock")).map_err(failure)? {
            return Ok(lock);
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

fn successful(response: Response) -> Result<Response, HttpError> {
    match response.status() {
        status if status.is_success() => Ok(response),
        status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND) => {
            let hint = "check the name; a gated or private model needs an access token";
            let message = format!("the hub answered {status} ({hint})");
            Err(HttpError::new(HttpErrorKind::InvalidRequest, message))
        }
        status => Err(failure(format!("the hub answered {status}"))),
    }
}

fn failure(cause: impl fmt::Display) -> HttpError {
    HttpError::new(HttpErrorKind::Other, cause.to_string())
}
