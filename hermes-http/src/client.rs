//! Building clients.

use std::net::IpAddr;
use std::time::Duration;

use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder, Url};

use crate::{HttpError, HttpErrorKind, tls};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_REDIRECTS: usize = 10;

/// A builder with the shared TLS configuration, our user agent and a 15 s connect timeout.
///
/// It follows redirects only within one origin, since a key in a custom header or in the body
/// would travel with them. Set another `redirect` policy for requests that hold no secret.
/// There is no read timeout.
pub fn builder() -> Result<ClientBuilder, HttpError> {
    let tls = tls::config().map_err(|error| {
        HttpError::new(HttpErrorKind::Other, format!("TLS cannot be set up: {error}"))
    })?;
    let same_origin = Policy::custom(|attempt| match attempt.previous() {
        hops if hops.len() > MAX_REDIRECTS => attempt.error("too many redirects"),
        [first, ..] if first.origin() == attempt.url().origin() => attempt.follow(),
        _ => attempt.stop(),
    });
    Ok(Client::builder()
        .tls_backend_preconfigured(tls)
        .user_agent(concat!("hermes-rs/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .redirect(same_origin))
}

/// Like [`builder`], for a client that talks to `url` alone. Loopback is never sent to a proxy.
pub fn builder_for(url: &str) -> Result<ClientBuilder, HttpError> {
    if is_loopback(url) { Ok(builder()?.no_proxy()) } else { builder() }
}

/// A client from [`builder`]. Keep it and clone it: it holds the open connections.
pub fn client() -> Result<Client, HttpError> {
    Ok(builder()?.build()?)
}

/// A client from [`builder_for`].
pub fn client_for(url: &str) -> Result<Client, HttpError> {
    Ok(builder_for(url)?.build()?)
}

/// Whether `url` names this machine, by its spelling alone.
pub fn is_loopback(url: &str) -> bool {
    let Ok(url) = Url::parse(url) else { return false };
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    match host.parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_is_told_by_the_host() {
        for url in ["http://LOCALHOST:1/v1", "http://127.0.0.2", "http://[::1]:8", "http://0.0.0.0"]
        {
            assert!(is_loopback(url), "{url}");
        }
        for url in ["https://localhost.example.com", "http://localhost@example.com", "localhost"] {
            assert!(!is_loopback(url), "{url}");
        }
    }
}
