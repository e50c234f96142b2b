//! Downloading what a model points at.
//!
//! Redirects are followed here, not by the client. Each hop's name is looked up once, judged, and
//! pinned, so that a second answer from DNS cannot lead somewhere else.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use hermes_http::HttpError;
use hermes_types::{ToolContext, ToolError};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName, LOCATION};
use reqwest::redirect::Policy;
use reqwest::{Response, Url};

use super::WebTools;
use super::address::{Reach, bare, is_listed, reach};

const MAX_BODY: usize = 5 << 20;
const MAX_URL: usize = 8192;
const MAX_REDIRECTS: usize = 10;
const TIME_LIMIT: Duration = Duration::from_secs(30);

pub(super) struct Download {
    /// Where the last redirect led.
    pub(super) url: Url,
    pub(super) content_type: String,
    pub(super) body: Vec<u8>,
    /// The body is only the start of what was sent.
    pub(super) is_cut: bool,
}

impl WebTools {
    pub(super) async fn fetch(
        &self,
        url: &str,
        context: &ToolContext,
    ) -> Result<Download, ToolError> {
        let url = url.trim();
        if url.len() > MAX_URL {
            return Err(ToolError::invalid_arguments(format!(
                "a URL is at most {MAX_URL} bytes long"
            )));
        }
        let full = if url.contains("://") { url.to_owned() } else { format!("https://{url}") };
        let url = Url::parse(&full)
            .map_err(|error| ToolError::invalid_arguments(format!("not a URL: {error}")))?;
        let following =
            tokio::time::timeout(TIME_LIMIT, self.follow(url, context.user().is_owner()));
        let finished = context
            .cancel_token()
            .run(following)
            .await
            .ok_or_else(|| ToolError::failed("interrupted"))?;
        finished.map_err(|_| ToolError::failed("the page did not arrive within 30 seconds"))?
    }

    async fn follow(&self, mut url: Url, is_owner: bool) -> Result<Download, ToolError> {
        for _ in 0..=MAX_REDIRECTS {
            let response = self.request(&url, is_owner).await?;
            let header = |name: HeaderName| {
                response
                    .headers()
                    .get(name)
                    .map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
            };
            if let Some(location) = header(LOCATION).filter(|_| response.status().is_redirection())
            {
                url = url
                    .join(&location)
                    .map_err(|error| ToolError::failed(format!("a bad redirect: {error}")))?;
                continue;
            }
            if !response.status().is_success() {
                return Err(ToolError::failed(format!(
                    "the server answered {}",
                    response.status()
                )));
            }
            let content_type = header(CONTENT_TYPE).unwrap_or_default().to_lowercase();
            let (body, is_cut) =
                hermes_http::read_prefix(response, MAX_BODY).await.map_err(ToolError::failed)?;
            return Ok(Download { url, content_type, body, is_cut });
        }
        Err(ToolError::failed(format!("more than {MAX_REDIRECTS} redirects")))
    }

    async fn request(&self, url: &Url, is_owner: bool) -> Result<Response, ToolError> {
        let host = url.host_str().filter(|_| matches!(url.scheme(), "http" | "https"));
        let host =
            host.ok_or_else(|| ToolError::denied("only http and https addresses can be read"))?;
        if is_listed(host, &self.blocked_hosts) {
            return Err(ToolError::denied(format!("{host} is on the list of blocked websites")));
        }
        let addresses = self.addresses(host).await?;
        let reach = addresses.iter().copied().map(reach).max().unwrap_or(Reach::Private);
        let allowed = if self.all_private && is_owner { Reach::Private } else { Reach::Public };
        if reach > allowed && !is_listed(host, &self.private_hosts) {
            return Err(ToolError::denied(format!(
                "{host} has a private or link-local address, which only the user's settings can allow"
            )));
        }
        // Port 0 stands for the URL's own.
        let pinned: Vec<_> =
            addresses.into_iter().map(|address| SocketAddr::new(address, 0)).collect();
        let mut client = hermes_http::builder().map_err(ToolError::failed)?;
        client = client.redirect(Policy::none()).resolve_to_addrs(host, &pinned);
        if self.resolver.is_some() || reach != Reach::Public {
            client = client.no_proxy();
        }
        let failed = |error| ToolError::failed(HttpError::from(error));
        let request = client.build().map_err(failed)?.get(url.clone());
        request
            .header(ACCEPT, "text/markdown, text/html;q=0.9, */*;q=0.5")
            .send()
            .await
            .map_err(failed)
    }

    async fn addresses(&self, host: &str) -> Result<Vec<IpAddr>, ToolError> {
        // Parsing the URL has already turned other spellings, such as `0x7f.1`, into the usual one.
        if let Ok(address) = bare(host).parse() {
            return Ok(vec![address]);
        }
        let found = match &self.resolver {
            Some(resolver) => resolver.resolve(host).await,
            None => tokio::net::lookup_host((host, 0))
                .await
                .map(|found| found.map(|socket| socket.ip()).collect()),
        };
        match found {
            Ok(addresses) if addresses.is_empty() => {
                Err(ToolError::failed(format!("{host} has no address")))
            }
            found => {
                found.map_err(|error| ToolError::failed(format!("cannot find {host}: {error}")))
            }
        }
    }
}
