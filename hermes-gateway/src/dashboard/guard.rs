//! What keeps other sites out: the checks of `Host` and `Origin`, and the content policy.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::uri::Authority;
use http::{HeaderValue, StatusCode, Uri, header};

use crate::api::ApiError;
use crate::{GatewayError, GatewayErrorKind};

const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("cache-control", "no-store"),
];

/// The names that the dashboard was told are its own.
pub(super) struct Hosts(Vec<Authority>);

impl Hosts {
    pub(super) fn new(hosts: &[String]) -> Result<Self, GatewayError> {
        let parse = |host: &String| {
            authority(host).filter(|host| !host.as_str().contains('*')).ok_or_else(|| {
                let message = format!("{host:?} is not a host; use the form hermes.example.com");
                GatewayError::new(GatewayErrorKind::Invalid, message)
            })
        };
        hosts.iter().map(parse).collect::<Result<_, _>>().map(Self)
    }

    /// Another site can point a name of its own at this server, but not an address or `localhost`.
    fn is_ours(&self, host: &Authority) -> bool {
        let name = host.host();
        name.eq_ignore_ascii_case("localhost")
            || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || self.0.iter().any(|allowed| allowed.host().eq_ignore_ascii_case(name))
    }

    fn admit(&self, request: &Request) -> Result<(), ApiError> {
        let named = |value: &HeaderValue| authority(value.to_str().ok()?);
        let host = match request.headers().get(header::HOST) {
            Some(value) => named(value),
            None => request.uri().authority().cloned(),
        };
        let Some(host) = host.filter(|host| self.is_ours(host)) else {
            let message = "the dashboard does not answer at this name; add it to the allowed \
                           hosts (`dashboard.allowed_hosts` in config.yaml)";
            return Err(ApiError::new(StatusCode::FORBIDDEN, "wrong_host", message));
        };
        // A proxy in front may have put its own name for us in `Host`.
        match request.headers().get(header::ORIGIN).map(named) {
            None => Ok(()),
            Some(Some(origin)) if origin == host || self.0.contains(&origin) => Ok(()),
            Some(_) => {
                let message = "the request comes from a page of another site";
                Err(ApiError::new(StatusCode::FORBIDDEN, "wrong_origin", message))
            }
        }
    }
}

/// The host and port of a URL, or of a bare `host:port`.
fn authority(text: &str) -> Option<Authority> {
    let uri: Uri = text.parse().ok()?;
    uri.authority().filter(|authority| !authority.as_str().contains('@')).cloned()
}

pub(super) async fn check(
    State(hosts): State<Arc<Hosts>>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match hosts.admit(&request) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
