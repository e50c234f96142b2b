//! The search services.

use std::time::Duration;

use hermes_http::HttpError;
use hermes_screen::{Masker, strip_hidden};
use hermes_types::text::preview;
use hermes_types::{Secret, ToolError};
use reqwest::header::ACCEPT;
use reqwest::{RequestBuilder, Url};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::address::is_listed;

const MAX_QUERY: usize = 2000;
const MAX_RESULTS: usize = 20;
const TIME_LIMIT: Duration = Duration::from_secs(30);

/// The service behind `web_search`. Its address is the application's choice, so it may be private.
#[derive(Clone, Debug)]
pub struct WebSearch {
    service: Service,
    base_url: Secret,
    key: Secret,
}

#[derive(Clone, Copy, Debug)]
enum Service {
    Searxng,
    Brave,
    Tavily,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Arguments {
    query: String,
    limit: Option<usize>,
}

impl WebSearch {
    /// A SearXNG instance, which must have `json` among its `search.formats`.
    pub fn searxng(base_url: impl AsRef<str>) -> Self {
        Self { service: Service::Searxng, base_url: Secret::new(base_url), key: "".into() }
    }

    /// The Brave Search API.
    pub fn brave(key: impl Into<Secret>) -> Self {
        Self {
            service: Service::Brave,
            base_url: "https://api.search.brave.com".into(),
            key: key.into(),
        }
    }

    /// Tavily.
    pub fn tavily(key: impl Into<Secret>) -> Self {
        Self {
            service: Service::Tavily,
            base_url: "https://api.tavily.com".into(),
            key: key.into(),
        }
    }

    /// Reaches the service at another address, such as a proxy's.
    pub fn with_base_url(mut self, base_url: impl AsRef<str>) -> Self {
        self.base_url = Secret::new(base_url);
        self
    }

    /// The service's name, such as `Brave`.
    pub fn name(&self) -> &str {
        match self.service {
            Service::Searxng => "SearXNG",
            Service::Brave => "Brave",
            Service::Tavily => "Tavily",
        }
    }

    pub(super) async fn run(
        self,
        Arguments { query, limit }: Arguments,
        blocked: Vec<String>,
    ) -> Result<Value, ToolError> {
        if query.trim().is_empty() || query.len() > MAX_QUERY {
            return Err(ToolError::invalid_arguments(format!(
                "`query` takes 1 to {MAX_QUERY} bytes of text"
            )));
        }
        let limit = limit.filter(|&limit| limit > 0).unwrap_or(5).min(MAX_RESULTS);
        let reply = self.ask(&query, limit).await.map_err(|cause| {
            let message = format!("The search with {} failed: {cause}", self.name());
            ToolError::failed(preview(
                &Masker::new().with_value(self.key.expose()).mask(&message),
                500,
            ))
        })?;
        let (results, summary) = match self.service {
            Service::Brave => (&reply["web"]["results"], "description"),
            Service::Searxng | Service::Tavily => (&reply["results"], "content"),
        };
        let entry = |result: &Value| {
            let url = Url::parse(result["url"].as_str()?).ok()?;
            let text = |field: &str| {
                preview(&strip_hidden(result[field].as_str().unwrap_or_default()), 500).into_owned()
            };
            (!is_listed(url.host_str()?, &blocked))
                .then(|| json!({"url": url.as_str(), "title": text("title"), "description": text(summary)}))
        };
        let web: Vec<_> =
            results.as_array().into_iter().flatten().filter_map(entry).take(limit).collect();
        Ok(json!({"success": true, "data": {"web": web}}))
    }

    fn request(&self, query: &str, limit: usize) -> Result<RequestBuilder, HttpError> {
        let base = self.base_url.expose().trim_end_matches('/');
        let client = hermes_http::client_for(base)?;
        Ok(match self.service {
            Service::Searxng => {
                let url = format!("{}/search", base.trim_end_matches("/search"));
                client.get(url).query(&[("q", query), ("format", "json")])
            }
            Service::Brave => (client.get(format!("{base}/res/v1/web/search")))
                .query(&[
                    ("q", query),
                    ("count", &limit.to_string()),
                    ("text_decorations", "false"),
                ])
                .header("X-Subscription-Token", self.key.expose()),
            Service::Tavily => (client.post(format!("{base}/search")))
                .bearer_auth(self.key.expose())
                .json(&json!({"query": query, "max_results": limit})),
        })
    }

    async fn ask(&self, query: &str, limit: usize) -> Result<Value, String> {
        let exchange = async {
            let request = self.request(query, limit)?.header(ACCEPT, "application/json");
            let response = request.timeout(TIME_LIMIT).send().await?;
            Ok::<_, HttpError>((
                response.status(),
                hermes_http::read_body(response, 5 << 20).await?,
            ))
        };
        let (status, body) = exchange.await.map_err(|error| error.to_string())?;
        match (status.as_u16(), self.service) {
            (200..300, _) => serde_json::from_slice(&body)
                .map_err(|_| "its answer is not JSON; check its address".into()),
            (403, Service::Searxng) => {
                Err("it refuses JSON; add `json` to `search.formats` in its settings".into())
            }
            (401 | 403, _) => Err("it refused the API key".into()),
            _ => Err(format!("it answered {status}: {}", String::from_utf8_lossy(&body))),
        }
    }
}
