//! `web_extract` and `web_search`.

mod address;
mod fetch;
mod markdown;
mod search;

use std::fmt;
use std::sync::Arc;

use hermes_types::text::preview;
use hermes_types::{Image, Tool, ToolContext, ToolError, ToolOutput, ToolPolicy, tool_fn};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

pub use address::Resolver;
pub use search::WebSearch;

const MAX_URLS: usize = 5;
const MAX_CHARS: usize = 500_000;

/// The `web_extract` and `web_search` tools. Cheap to clone.
///
/// Pages are fetched from this machine, whatever the execution environment. An address that is not
/// on the public internet is refused, after DNS and again after each redirect.
///
/// ```
/// use hermes_tools::{WebSearch, WebTools};
///
/// let web = WebTools::new()
///     .with_search(WebSearch::searxng("http://localhost:8888"))
///     .with_private_hosts(["wiki.example.com"]);
/// assert_eq!(web.tools().len(), 2);
/// ```
#[derive(Clone)]
pub struct WebTools {
    search: Option<WebSearch>,
    char_limit: usize,
    all_private: bool,
    private_hosts: Vec<String>,
    blocked_hosts: Vec<String>,
    resolver: Option<Arc<dyn Resolver>>,
}

impl Default for WebTools {
    fn default() -> Self {
        Self::new()
    }
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// Up to 5.
    urls: Vec<String>,
    char_limit: Option<usize>,
    /// Start at this character.
    offset: Option<usize>,
}

impl WebTools {
    /// `web_extract` alone, for public addresses.
    pub fn new() -> Self {
        Self {
            search: None,
            char_limit: 15_000,
            all_private: false,
            private_hosts: Vec::new(),
            blocked_hosts: Vec::new(),
            resolver: None,
        }
    }

    /// Adds `web_search`.
    pub fn with_search(mut self, search: WebSearch) -> Self {
        self.search = Some(search);
        self
    }

    /// Sets how much of a page is returned unless the call says otherwise. The default is 15,000.
    pub fn with_max_chars(mut self, chars: usize) -> Self {
        self.char_limit = chars;
        self
    }

    /// With `true`, any host may have a private or loopback address, and guests lose `web_extract`.
    /// Link-local addresses, where clouds hand out credentials, stay refused.
    pub fn with_private_addresses(mut self, allowed: bool) -> Self {
        self.all_private = allowed;
        self
    }

    /// Lets these hosts and their subdomains have any address, for every user.
    pub fn with_private_hosts(mut self, hosts: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.private_hosts.extend(hosts.into_iter().map(|host| address::host_rule(host.as_ref())));
        self
    }

    /// Never fetches from these hosts and their subdomains, and drops them from search results.
    pub fn with_blocked_hosts(mut self, hosts: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.blocked_hosts.extend(hosts.into_iter().map(|host| address::host_rule(host.as_ref())));
        self
    }

    /// Looks names up with `resolver` instead of the system's. No proxy is used then.
    pub fn with_resolver(mut self, resolver: impl Resolver + 'static) -> Self {
        self.resolver = Some(Arc::new(resolver));
        self
    }

    /// The tools, in the toolset `web`.
    pub fn tools(&self) -> Vec<Arc<dyn Tool>> {
        let mut policy = ToolPolicy::default().with_toolset("web").with_read_only();
        let mut tools: Vec<Arc<dyn Tool>> = Vec::new();
        if let Some(search) = self.search.clone() {
            let blocked = self.blocked_hosts.clone();
            let tool = tool_fn("web_search", "Search the web.", move |arguments, _| {
                search.clone().run(arguments, blocked.clone())
            });
            tools.push(Arc::new(tool.with_policy(policy.clone())));
        }
        let web = self.clone();
        let tool =
            tool_fn("web_extract", "Read web pages as Markdown.", move |arguments, context| {
                web.clone().extract(arguments, context)
            });
        policy.owner_only = self.all_private;
        tools.push(Arc::new(tool.with_policy(policy)));
        tools
    }

    /// Downloads a picture of up to 5 MB for the user of `context`, by the same rules as a page.
    #[doc(hidden)]
    pub async fn image(&self, url: &str, context: &ToolContext) -> Result<Image, ToolError> {
        let download = self.fetch(url, context).await?;
        let image = Image::from_bytes(&download.body).filter(|_| !download.is_cut);
        image.ok_or_else(|| {
            ToolError::failed("That is not a PNG, JPEG, GIF or WebP image of up to 5 MB.")
        })
    }

    async fn extract(
        self,
        Arguments { urls, char_limit, offset }: Arguments,
        context: ToolContext,
    ) -> Result<ToolOutput, ToolError> {
        if !(1..=MAX_URLS).contains(&urls.len()) {
            return Err(ToolError::invalid_arguments(format!(
                "`urls` takes 1 to {MAX_URLS} addresses"
            )));
        }
        let limit =
            char_limit.filter(|&limit| limit > 0).unwrap_or(self.char_limit).clamp(1, MAX_CHARS);
        let read = async |url: &String| {
            let page = async { markdown::page(self.fetch(url, &context).await?).await };
            match page.await {
                Ok(page) => json!({
                    "url": page.url, "title": preview(&page.title, 300),
                    "content": window(&page.content, offset.unwrap_or(0), limit), "error": null,
                }),
                Err(error) => {
                    json!({"url": preview(url, 300), "title": "", "content": "", "error": error.to_string()})
                }
            }
        };
        let results: Vec<Value> = futures::future::join_all(urls.iter().map(read)).await;
        let all_failed = results.iter().all(|result| !result["error"].is_null());
        let output = ToolOutput::from(json!({"results": results}));
        Ok(if all_failed { output.failed() } else { output })
    }
}

/// About `limit` characters of `text`: both its ends, or what follows a given `offset`.
fn window(text: &str, offset: usize, limit: usize) -> String {
    let total = text.chars().count();
    let part =
        |from: usize, length: usize| text.chars().skip(from).take(length).collect::<String>();
    if total.saturating_sub(offset) <= limit {
        return part(offset, limit);
    }
    let tail = if offset == 0 { limit / 4 } else { 0 };
    let next = offset + limit - tail;
    format!(
        "{}\n\n[… {} characters left out; call again with offset={next} to read on …]\n\n{}",
        part(offset, limit - tail),
        total - next - tail,
        part(total - tail, tail),
    )
}

impl fmt::Debug for WebTools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WebTools").field("search", &self.search).finish_non_exhaustive()
    }
}
