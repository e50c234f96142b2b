//! One exchange with a service: encode, send, mend and resend if it can be mended, then read.

use std::borrow::Cow;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use hermes_http::{HttpError, HttpErrorKind};
use hermes_types::{Message, Origin, Secret};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, LOCATION};
use reqwest::{Client, Response, Url};
use serde_json::Value;

use super::failure::{self, Reporter};
use super::history::wire_name;
use super::outgoing::Outgoing;
use super::repair::Adjustments;
use super::reply::{Pricing, Reader, Reply};
use super::{HttpProvider, WireFormat};
use crate::{ChatRequest, ChatStream, ProviderError, ProviderErrorKind};

/// A last resort against a dead connection. `Retry` has the idle timeout that users set.
const READ_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_JSON_BYTES: usize = 32 << 20;
const MAX_REPAIRS: usize = 4;
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(30);

/// A request as it is sent.
#[derive(PartialEq)]
pub(super) struct Encoded {
    pub body: Bytes,
    max_tokens: Option<u32>,
}

impl HttpProvider {
    pub(super) async fn exchange(
        &self,
        request: &ChatRequest,
    ) -> Result<ChatStream, ProviderError> {
        if self.model.is_empty() && self.format == WireFormat::Gemini {
            return Err(ProviderError::bad_request("no model is named"));
        }
        let origin = Origin::new(self.format.as_str(), self.base_url(), &self.model);
        self.learn_of_vision(request).await;
        let mut adjustments = Adjustments { quirks: self.quirks(), unsigned: false };
        let mut encoded = self.encode(request, &origin, adjustments)?;
        let mut repairs = 0;
        let (response, first) = loop {
            let error = match self.open_uncut(request, &encoded).await {
                Ok(opened) => break opened,
                Err(error) => error,
            };
            let mended = adjustments.after(&error, encoded.max_tokens);
            let Some(mended) = mended.filter(|_| repairs < MAX_REPAIRS) else { return Err(error) };
            let again = self.encode(request, &origin, mended)?;
            if again == encoded {
                return Err(error);
            }
            let error = self.reporter().report(error);
            tracing::warn!(%error, "sending the request again without what the service refused");
            (adjustments, encoded, repairs) = (mended, again, repairs + 1);
        };
        if repairs > 0 {
            let mut learnt = self.shared.learnt();
            learnt.quirks = Some(adjustments.quirks);
            if adjustments.unsigned {
                learnt.rejected.add(&request.messages);
            }
        }
        let renamed = request.tools.iter().filter_map(|tool| match wire_name(&tool.name) {
            Cow::Owned(sent) => Some((sent, tool.name.clone())),
            Cow::Borrowed(_) => None,
        });
        let reader = Reader {
            response,
            decoder: self.format.decoder(),
            reply: Reply::new(origin, renamed.collect(), encoded.max_tokens),
            pricing: Pricing { configured: self.price, listed: self.listed() },
            reporter: self.reporter(),
        };
        Ok(reader.into_stream(first))
    }

    fn encode(
        &self,
        request: &ChatRequest,
        origin: &Origin,
        Adjustments { quirks, unsigned }: Adjustments,
    ) -> Result<Encoded, ProviderError> {
        let is_own = |message: &Message| {
            !unsigned
                && message.origin.as_ref() == Some(origin)
                && !self.shared.learnt().rejected.contains(message)
        };
        let outgoing = Outgoing::new(self, self.format, request, quirks, &is_own)?;
        let mut body = self.format.encode(&outgoing)?;
        if !self.extra_body.is_empty() {
            let mut merged: Value = serde_json::from_slice(&body).map_err(unencodable)?;
            merge(&mut merged, &self.extra_body.clone().into());
            body = merged.to_string().into_bytes();
        }
        Ok(Encoded { body: body.into(), max_tokens: outgoing.max_tokens })
    }

    /// Sends a chat request, and waits for the first bytes of its reply.
    pub(super) async fn open(&self, encoded: &Encoded) -> Result<(Response, Bytes), ProviderError> {
        let url = self.format.chat_url(&self.endpoint, &self.model);
        let mut response = self.send(url, Some(encoded.body.clone())).await?;
        let first = response.chunk().await.map_err(|error| {
            ProviderError::transport(format!("the reply broke off: {}", HttpError::from(error)))
        })?;
        Ok((response, first.unwrap_or_default()))
    }

    /// Gets a JSON document, by POST if there is a `body`.
    pub(super) async fn look_up(
        &self,
        url: Url,
        body: Option<Value>,
    ) -> Result<Value, ProviderError> {
        let fetch = async {
            let response = self.send(url, body.map(|body| body.to_string().into())).await?;
            hermes_http::read_body(response, MAX_JSON_BYTES).await.map_err(failed)
        };
        let body = tokio::time::timeout(LOOKUP_TIMEOUT, fetch).await.map_err(|_| {
            ProviderError::transport(format!("no answer in {} s", LOOKUP_TIMEOUT.as_secs()))
        })??;
        serde_json::from_slice(&body).map_err(|_| {
            let start = &body[..body.len().min(MAX_ERROR_BYTES)];
            ProviderError::transport(format!("expected JSON, but got {}", failure::readable(start)))
        })
    }

    /// Sends a request, by POST if there is a `body`. A failure status is an error.
    pub(super) async fn send(
        &self,
        url: Url,
        body: Option<Bytes>,
    ) -> Result<Response, ProviderError> {
        let (client, headers) = (self.client()?, self.request_headers()?);
        let attempt = || {
            let request = match &body {
                Some(body) => client.post(url.clone()).body(body.clone()),
                None => client.get(url.clone()),
            };
            request.headers(headers.clone()).send()
        };
        let was_connected = self.shared.has_connected.load(Ordering::Relaxed);
        let response = match attempt().await.map_err(HttpError::from) {
            // A server may close a kept connection just as it is used, which llama.cpp often does.
            Err(error) if was_connected && error.kind() == HttpErrorKind::Other => {
                attempt().await.map_err(HttpError::from)
            }
            sent => sent,
        };
        let response = response.map_err(failed)?;
        self.shared.has_connected.store(true, Ordering::Relaxed);
        if response.status().is_success() {
            Ok(response)
        } else {
            Err(self.refusal(response).await)
        }
    }

    async fn refusal(&self, response: Response) -> ProviderError {
        let (status, headers) = (response.status(), response.headers().clone());
        let body = hermes_http::read_prefix(response, MAX_ERROR_BYTES).await.unwrap_or_default().0;
        let mut error = failure::from_body(status.as_u16(), &body);
        if let Some(wait) = hermes_http::retry_after(&headers) {
            error = error.with_retry_after(wait);
        }
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
        if let Some(retry) = header("x-should-retry").and_then(|value| value.parse().ok()) {
            error = error.with_transient(retry);
        }
        let hint = match (error.kind(), status.as_u16()) {
            (ProviderErrorKind::Auth, _) if self.key.is_none() => "no API key is set".into(),
            (ProviderErrorKind::Auth, _) => "check the API key".into(),
            (_, 404 | 405) => "check the model's name and the base URL".into(),
            (_, 300..400) => {
                let target = header(LOCATION.as_str()).and_then(|url| url.split('?').next());
                format!(
                    "it redirects to {}; correct the base URL",
                    target.unwrap_or("another host")
                )
            }
            _ => return error,
        };
        let message = format!("{error} ({hint})");
        error.with_message(message)
    }

    fn client(&self) -> Result<&Client, ProviderError> {
        if let Some(client) = self.shared.client.get() {
            return Ok(client);
        }
        let builder = hermes_http::builder_for(&self.base_url()).map_err(failed)?;
        let client = builder.read_timeout(READ_TIMEOUT).build().map_err(|e| failed(e.into()))?;
        Ok(self.shared.client.get_or_init(|| client))
    }

    fn request_headers(&self) -> Result<HeaderMap, ProviderError> {
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if self.format == WireFormat::AnthropicMessages {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        let hidden = |value: &str| {
            let mut value = HeaderValue::from_str(value).ok().filter(|_| value.is_ascii())?;
            value.set_sensitive(true);
            Some(value)
        };
        if let Some(key) = self.key.as_ref().map(Secret::expose) {
            let stated = self.service.and_then(|service| service.quirks.key_header);
            let name = stated.unwrap_or(self.format.key_header(key));
            let value = if name == "authorization" {
                hidden(&format!("Bearer {key}"))
            } else {
                hidden(key)
            };
            let message = "the API key holds a line break or another character that no key has";
            headers.insert(
                name,
                value.ok_or_else(|| ProviderError::new(ProviderErrorKind::Auth, message))?,
            );
        }
        for (name, value) in &self.headers {
            let (name, value) =
                HeaderName::try_from(name).ok().zip(hidden(value.expose())).ok_or_else(|| {
                    ProviderError::bad_request(format!(
                        "the header {name:?} has an invalid name or value"
                    ))
                })?;
            headers.insert(name, value);
        }
        Ok(headers)
    }

    pub(super) fn reporter(&self) -> Reporter {
        let headers = self.headers.iter().map(|(_, value)| value);
        let secrets = self.key.iter().chain(headers).cloned();
        let secrets = secrets.chain(self.endpoint.secrets().map(Secret::from));
        Reporter { endpoint: self.base_url(), secrets: secrets.collect() }
    }
}

fn failed(error: HttpError) -> ProviderError {
    match error.kind() {
        HttpErrorKind::InvalidRequest => ProviderError::bad_request(error.to_string()),
        HttpErrorKind::Connect => {
            ProviderError::transport(format!("{error} (is the server running at that address?)"))
        }
        _ => ProviderError::transport(error.to_string()),
    }
}

pub(super) fn unencodable(error: serde_json::Error) -> ProviderError {
    ProviderError::bad_request(format!("the request cannot be encoded: {error}"))
}

/// A JSON merge patch.
fn merge(target: &mut Value, patch: &Value) {
    let (Value::Object(fields), Value::Object(changes)) = (&mut *target, patch) else {
        return target.clone_from(patch);
    };
    for (name, change) in changes {
        if change.is_null() {
            fields.shift_remove(name);
        } else {
            merge(fields.entry(name).or_insert(Value::Null), change);
        }
    }
}
