//! JSON over HTTP, with the retries and error messages that all hosted providers share.

use std::time::Duration;

use hermes_http::HttpError;
use hermes_screen::{MASK, mask_secrets};
use hermes_types::Secret;
use hermes_types::text::preview;
use reqwest::header::{HeaderName, HeaderValue};
use reqwest::{Client, Method, RequestBuilder, Url};
use serde_json::Value;

use super::unexpected;
use crate::{MemoryError, MemoryErrorKind};

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_BODY_BYTES: usize = 8 << 20;
const RETRIES: u32 = 2;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// A server that asks for a longer pause is tried again from the outbox instead.
const MAX_PAUSE: Duration = Duration::from_secs(5);

/// Where a memory service is, and how to get in. What is not set has the service's default.
#[derive(Clone, Debug, Default)]
pub struct ServiceAccess {
    url: Option<String>,
    key: Option<Secret>,
    space: Option<String>,
}

impl ServiceAccess {
    /// The service's usual address, with no key.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the base address.
    pub fn with_base_url(mut self, url: impl Into<String>) -> Self {
        self.url = Some(url.into());
        self
    }

    /// Sets the API key.
    pub fn with_key(mut self, key: impl Into<Secret>) -> Self {
        self.key = Some(key.into());
        self
    }

    /// Names the owner's part of the service. Each provider says what that is there. A guest's
    /// part is named after it.
    pub fn with_space(mut self, space: impl Into<String>) -> Self {
        self.space = Some(space.into());
        self
    }

    pub(super) fn space(&self, default: &str) -> String {
        self.space.as_deref().filter(|space| !space.is_empty()).unwrap_or(default).to_owned()
    }
}

#[derive(Clone, Debug)]
pub(super) struct Api {
    name: &'static str,
    base: Url,
    key: Option<Secret>,
    /// The headers that carry the key, each with what goes before it.
    key_headers: &'static [(&'static str, &'static str)],
    client: Client,
}

pub(super) const BEARER: &[(&str, &str)] = &[("authorization", "Bearer ")];

impl Api {
    /// A hosted default address needs a key.
    pub(super) fn new(
        name: &'static str,
        access: &ServiceAccess,
        default_url: &str,
        key_headers: &'static [(&'static str, &'static str)],
    ) -> Result<Self, MemoryError> {
        let invalid = |message: String| MemoryError::new(MemoryErrorKind::Invalid, message);
        let url = access.url.as_deref().unwrap_or(default_url).trim().trim_end_matches('/');
        let base = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = base.ok_or_else(|| {
            invalid(format!("the address of {name} must start with http:// or https://"))
        })?;
        let key = access.key.as_ref().map(|key| key.expose().trim()).filter(|key| !key.is_empty());
        if key.is_none() && url == default_url && !hermes_http::is_loopback(url) {
            return Err(invalid(format!("{name} needs an API key")));
        }
        if key.is_some_and(|key| !key.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(invalid(format!(
                "the API key of {name} holds a space or an odd character"
            )));
        }
        let client = hermes_http::client_for(url).map_err(|error| invalid(error.to_string()))?;
        Ok(Self { name, base, key: key.map(Secret::new), key_headers, client })
    }

    pub(super) fn has_key(&self) -> bool {
        self.key.is_some()
    }

    pub(super) fn get(&self, path: &[&str]) -> Call<'_> {
        self.call(Method::GET, path).repeatable()
    }

    pub(super) fn delete(&self, path: &[&str]) -> Call<'_> {
        self.call(Method::DELETE, path).repeatable()
    }

    pub(super) fn post(&self, path: &[&str], body: Value) -> Call<'_> {
        self.call(Method::POST, path).with(|request| request.json(&body))
    }

    /// Each item of `path` is one segment, whatever it holds.
    fn call(&self, method: Method, path: &[&str]) -> Call<'_> {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        let mut request = self.client.request(method, url).timeout(TIMEOUT);
        for (name, prefix) in self.key_headers {
            let value = self.key.as_ref().map(|key| format!("{prefix}{}", key.expose()));
            if let Some(Ok(mut value)) = value.map(HeaderValue::try_from) {
                value.set_sensitive(true);
                request = request.header(HeaderName::from_static(name), value);
            }
        }
        Call { api: self, request, repeatable: false }
    }

    fn broken(&self, error: impl Into<HttpError>) -> MemoryError {
        MemoryError::new(MemoryErrorKind::Unavailable, format!("{}: {}", self.name, error.into()))
    }

    fn refused(&self, status: u16, body: &[u8]) -> MemoryError {
        let (kind, advice) = match status {
            400 | 413 | 422 => (MemoryErrorKind::Invalid, ""),
            401 | 403 => (MemoryErrorKind::Denied, "; check its API key"),
            404 => (MemoryErrorKind::NotFound, "; check its address"),
            409 => (MemoryErrorKind::Conflict, ""),
            _ => (MemoryErrorKind::Unavailable, ""),
        };
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        let places = ["/error/message", "/error", "/detail/0/msg", "/detail", "/message"];
        let mut detail = match places.iter().find_map(|place| json.pointer(place)?.as_str()) {
            Some(detail) => detail.to_owned(),
            None => String::from_utf8_lossy(body).into_owned(),
        };
        if let Some(key) = &self.key {
            detail = detail.replace(key.expose(), MASK);
        }
        let detail = mask_secrets(&detail).replace(char::is_control, " ");
        let (name, detail) = (self.name, preview(detail.trim(), 200));
        MemoryError::new(kind, format!("{name} answered {status} ({detail}){advice}"))
    }
}

#[must_use]
pub(super) struct Call<'a> {
    api: &'a Api,
    request: RequestBuilder,
    repeatable: bool,
}

impl Call<'_> {
    /// Declares that sending it twice does no harm.
    pub(super) fn repeatable(mut self) -> Self {
        self.repeatable = true;
        self
    }

    pub(super) fn header(self, name: &'static str, value: &str) -> Self {
        self.with(|request| request.header(name, value))
    }

    pub(super) fn query(self, pairs: &[(&str, &str)]) -> Self {
        self.with(|request| request.query(pairs))
    }

    fn with(mut self, change: impl FnOnce(RequestBuilder) -> RequestBuilder) -> Self {
        self.request = change(self.request);
        self
    }

    /// The JSON answer, or `null` for an empty one. A request that the server may have acted on
    /// is sent again only if it is repeatable.
    pub(super) async fn send(self) -> Result<Value, MemoryError> {
        let (api, mut attempt) = (self.api, 0);
        loop {
            let request = self.request.try_clone().ok_or_else(|| {
                let message =
                    format!("the settings of {} hold a character that cannot be sent", api.name);
                MemoryError::new(MemoryErrorKind::Unavailable, message)
            })?;
            let (error, again, pause) = match request.send().await {
                Ok(response) => {
                    let status = response.status().as_u16();
                    let pause = hermes_http::retry_after(response.headers());
                    let body = hermes_http::read_body(response, MAX_BODY_BYTES).await;
                    let body = body.map_err(|error| api.broken(error))?;
                    match status {
                        200..300 if body.is_empty() => return Ok(Value::Null),
                        200..300 => {
                            return serde_json::from_slice(&body).map_err(|_| unexpected(api.name));
                        }
                        _ => {}
                    }
                    let again =
                        status == 429 || (self.repeatable && matches!(status, 500 | 502..=504));
                    (api.refused(status, &body), again, pause)
                }
                Err(error) => {
                    let dropped = !error.is_connect() && !error.is_timeout();
                    (api.broken(error), self.repeatable && dropped, None)
                }
            };
            let pause = pause.unwrap_or(FIRST_PAUSE * 2_u32.pow(attempt));
            if !again || attempt == RETRIES || pause > MAX_PAUSE {
                return Err(error);
            }
            tokio::time::sleep(pause).await;
            attempt += 1;
        }
    }

    /// Like [`send`](Self::send), with `None` where the service has nothing yet for this user.
    pub(super) async fn send_if_found(self) -> Result<Option<Value>, MemoryError> {
        match self.send().await {
            Err(error) if error.kind() == MemoryErrorKind::NotFound => Ok(None),
            other => other.map(Some),
        }
    }
}
