//! GET requests with a size limit, and patience for rate limits.

use std::time::{Duration, SystemTime};

use hermes_types::Secret;
use reqwest::header::HeaderMap;
use reqwest::{Client, StatusCode, Url};

use crate::{SkillError, SkillErrorKind};

const TRIES: u32 = 3;
const MAX_WAIT: Duration = Duration::from_secs(60);
const TIMEOUT: Duration = Duration::from_secs(120);

pub(super) fn unavailable(message: impl Into<String>) -> SkillError {
    SkillError::new(SkillErrorKind::Unavailable, message)
}

/// One service.
#[derive(Clone)]
pub(super) struct Site {
    base: Url,
    client: Client,
    token: Option<Secret>,
}

pub(super) struct Page {
    pub(super) body: Vec<u8>,
    /// The following page, if the service names one of its own.
    pub(super) next: Option<Url>,
}

impl Page {
    pub(super) fn json<T: serde::de::DeserializeOwned>(&self) -> Result<T, SkillError> {
        serde_json::from_slice(&self.body).map_err(|error| {
            unavailable(format!("the source's answer is not what was expected: {error}"))
        })
    }
}

impl Site {
    pub(super) fn new(base: &str, token: Option<Secret>) -> Result<Self, SkillError> {
        let client =
            hermes_http::client_for(base).map_err(|error| unavailable(error.to_string()))?;
        let url = Url::parse(base).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = url.ok_or_else(|| {
            SkillError::invalid("the address of a skill source must be an http or https URL")
        })?;
        Ok(Self { base, client, token })
    }

    /// The address of `path`, each part of which is escaped.
    pub(super) fn url(&self, path: &str) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut parts) = url.path_segments_mut() {
            parts.pop_if_empty().extend(path.split('/'));
        }
        url
    }

    pub(super) async fn get(
        &self,
        url: Url,
        accept: &str,
        max_bytes: usize,
    ) -> Result<Page, SkillError> {
        let place = format!("{}{}", url.host_str().unwrap_or_default(), url.path());
        let mut attempt = 0;
        loop {
            attempt += 1;
            let mut request = self
                .client
                .get(url.clone())
                .timeout(TIMEOUT)
                .header("accept", accept)
                .header("user-agent", "hermes-rs");
            if let Some(token) = &self.token {
                request = request.bearer_auth(token.expose());
            }
            let (error, wait) = match request.send().await {
                Ok(response) if response.status().is_success() => {
                    let next = next_page(response.headers())
                        .filter(|next| next.origin() == self.base.origin());
                    let body = hermes_http::read_body(response, max_bytes).await;
                    return Ok(Page {
                        body: body.map_err(|error| {
                            unavailable(format!("cannot read {place}: {error}"))
                        })?,
                        next,
                    });
                }
                Ok(response) => self.refusal(&place, response.status(), response.headers())?,
                Err(error) => (
                    unavailable(format!("cannot reach {place}")).with_source(error.without_url()),
                    None,
                ),
            };
            let wait = wait.unwrap_or(Duration::from_millis(250 << attempt));
            if attempt == TRIES || wait > MAX_WAIT {
                return Err(error);
            }
            tokio::time::sleep(wait).await;
        }
    }

    /// A failure that is worth another try, with the wait that was asked for. Any other is `Err`.
    fn refusal(
        &self,
        place: &str,
        status: StatusCode,
        headers: &HeaderMap,
    ) -> Result<(SkillError, Option<Duration>), SkillError> {
        let wait = hermes_http::retry_after(headers).or_else(|| quota_reset(headers));
        match status.as_u16() {
            429 | 403 if status == 429 || wait.is_some() => {
                let when = wait.map_or("later".into(), |wait| {
                    format!("in {} minutes", wait.as_secs().div_ceil(60))
                });
                let hint = if self.token.is_none() {
                    " (on GitHub, set GITHUB_TOKEN for a higher limit)"
                } else {
                    ""
                };
                Ok((
                    unavailable(format!(
                        "the rate limit for {place} is reached; try again {when}{hint}"
                    )),
                    wait,
                ))
            }
            500.. => Ok((unavailable(format!("{place} answered {status}")), wait)),
            401 | 403 => {
                Err(SkillError::denied(format!("{place} answered {status}; check the token")))
            }
            404 | 422 => Err(SkillError::not_found(format!(
                "{place} was not found; a private repository on GitHub needs GITHUB_TOKEN"
            ))),
            _ => Err(unavailable(format!("{place} answered {status}"))),
        }
    }
}

/// The time until GitHub's hourly quota is refilled, if it is used up.
fn quota_reset(headers: &HeaderMap) -> Option<Duration> {
    let number = |name: &str| headers.get(name)?.to_str().ok()?.parse::<u64>().ok();
    number("x-ratelimit-remaining").filter(|left| *left == 0)?;
    let now = SystemTime::UNIX_EPOCH.elapsed().ok()?.as_secs();
    Some(Duration::from_secs(number("x-ratelimit-reset")?.saturating_sub(now).max(1)))
}

fn next_page(headers: &HeaderMap) -> Option<Url> {
    let link = headers
        .get("link")?
        .to_str()
        .ok()?
        .split(',')
        .find(|link| link.contains(r#"rel="next""#))?;
    link.split_once('<')?.1.split_once('>')?.0.parse().ok()
}
