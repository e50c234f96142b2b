//! Calls to the Bot API. The token is in every URL, so no error keeps one.

use std::time::Duration;

use hermes_core::types::Secret;
use hermes_core::types::text::preview;
use hermes_http::{HttpError, HttpErrorKind};
use reqwest::multipart::{Form, Part};
use reqwest::{Client, RequestBuilder};
use serde::Serialize;
use serde_json::Value;

use crate::error::invalid;
use crate::{File, GatewayError, GatewayErrorKind};

/// Longer than a long poll.
const TIMEOUT: Duration = Duration::from_secs(45);
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_ANSWER_BYTES: usize = 32 << 20;
const LONGEST_WAIT_SECONDS: u64 = 24 * 3600;
pub(super) const MAX_DOWNLOAD_BYTES: usize = 20 << 20;

#[derive(Debug)]
pub(super) struct Bot {
    client: Client,
    token: Secret,
    /// Each of these is followed by the token.
    api_url: String,
    file_url: String,
}

/// Why a call failed.
#[derive(Debug, Default)]
pub(super) struct Refusal {
    /// As in HTTP, or 0 if no answer came.
    pub(super) code: u64,
    description: String,
    pub(super) retry_after: Option<Duration>,
    pub(super) new_chat_id: Option<i64>,
}

impl Refusal {
    pub(super) fn says(&self, words: &str) -> bool {
        self.code == 400 && self.description.to_lowercase().contains(words)
    }
}

impl From<HttpError> for Refusal {
    fn from(error: HttpError) -> Self {
        let code = if error.kind() == HttpErrorKind::TooLarge { 413 } else { 0 };
        Self { code, description: error.to_string(), ..Self::default() }
    }
}

impl From<Refusal> for GatewayError {
    fn from(Refusal { code, description, retry_after, .. }: Refusal) -> Self {
        use GatewayErrorKind::{Conflict, Denied, Invalid, Unavailable};
        let (kind, message) = match code {
            0 => (Unavailable, description),
            401 | 404 => (
                Denied,
                format!(
                    "Telegram does not accept the bot token ({description}); check it with @BotFather"
                ),
            ),
            409 => (
                Conflict,
                format!(
                    "another program is receiving this bot's messages ({description}); stop it, or give each its own bot"
                ),
            ),
            403 => (Denied, format!("Telegram refused: {description}")),
            400 | 413 => (Invalid, format!("Telegram refused: {description}")),
            _ => (Unavailable, format!("Telegram answered {code}: {description}")),
        };
        retry_after.into_iter().fold(Self::new(kind, message), Self::with_retry_after)
    }
}

impl Bot {
    pub(super) fn new(
        token: &Secret,
        base_url: &str,
        file_url: Option<&str>,
        proxy: Option<&Secret>,
    ) -> Result<Self, GatewayError> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || ":_-".contains(c);
        if token.expose().is_empty() || !token.expose().chars().all(is_plain) {
            return Err(invalid("the Telegram token is malformed; copy it again from @BotFather"));
        }
        let root = base_url.trim_end_matches('/');
        let root = root.strip_suffix("/bot").unwrap_or(root);
        let (api_url, usual) = (format!("{root}/bot"), format!("{root}/file/bot"));
        let file_url = file_url.map_or(usual, str::to_owned);
        let is_http =
            |url: &str| reqwest::Url::parse(url).is_ok_and(|url| url.scheme().starts_with("http"));
        if !is_http(&api_url) || !is_http(&file_url) {
            return Err(invalid(
                "the Bot API's address must be a URL such as https://api.telegram.org/bot",
            ));
        }
        let mut client = hermes_http::builder_for(&api_url).map_err(|e| invalid(e.to_string()))?;
        if let Some(proxy) = proxy {
            let proxy = Some(proxy.expose()).filter(|url| is_http(url));
            let proxy = proxy.and_then(|url| reqwest::Proxy::all(url).ok());
            client = client.proxy(
                proxy.ok_or_else(|| invalid("the Telegram proxy must be an http or https URL"))?,
            );
        }
        let client = client.build().map_err(|error| invalid(HttpError::from(error).to_string()))?;
        Ok(Self { client, token: token.clone(), api_url, file_url })
    }

    fn post(&self, method: &str) -> RequestBuilder {
        self.client.post(format!("{}{}/{method}", self.api_url, self.token.expose()))
    }

    pub(super) async fn call(
        &self,
        method: &str,
        parameters: &impl Serialize,
    ) -> Result<Value, Refusal> {
        self.exchange(self.post(method).json(parameters).timeout(TIMEOUT)).await
    }

    /// Like [`call`](Self::call), with `file` as the parameter `field`.
    pub(super) async fn upload(
        &self,
        method: &str,
        parameters: &Value,
        field: &'static str,
        file: &File,
    ) -> Result<Value, Refusal> {
        let mut form = Form::new();
        for (name, value) in parameters.as_object().into_iter().flatten() {
            form = form.text(
                name.clone(),
                value.as_str().map_or_else(|| value.to_string(), str::to_owned),
            );
        }
        let form = form.part(field, Part::bytes(file.bytes.clone()).file_name(file.name.clone()));
        self.exchange(self.post(method).multipart(form).timeout(TRANSFER_TIMEOUT)).await
    }

    pub(super) async fn download(&self, path: &str) -> Result<Vec<u8>, Refusal> {
        let url =
            format!("{}{}/{}", self.file_url, self.token.expose(), path.trim_start_matches('/'));
        let request = self.client.get(url).timeout(TRANSFER_TIMEOUT);
        let response = request.send().await.map_err(HttpError::from)?;
        let status = response.status();
        if !status.is_success() {
            let is_final = status.is_client_error() && status.as_u16() != 429;
            let description = format!("the download failed with status {}", status.as_u16());
            return Err(Refusal {
                code: if is_final { 400 } else { 0 },
                description,
                ..Refusal::default()
            });
        }
        Ok(hermes_http::read_body(response, MAX_DOWNLOAD_BYTES).await?)
    }

    async fn exchange(&self, request: RequestBuilder) -> Result<Value, Refusal> {
        let response = request.send().await.map_err(HttpError::from)?;
        let (status, asked_wait) =
            (response.status(), hermes_http::retry_after(response.headers()));
        let body = hermes_http::read_body(response, MAX_ANSWER_BYTES).await?;
        let mut body: Value = serde_json::from_slice(&body).unwrap_or_default();
        if body["ok"] == true {
            return Ok(body["result"].take());
        }
        // A proxy's error page may quote the URL.
        let description = body["description"].as_str().unwrap_or("not an answer of the Bot API");
        let description = description.replace(self.token.expose(), hermes_screen::MASK);
        let wait = body["parameters"]["retry_after"].as_u64().or(asked_wait.map(|it| it.as_secs()));
        Err(Refusal {
            code: body["error_code"].as_u64().unwrap_or(status.as_u16().into()),
            description: preview(&description, 300).into_owned(),
            retry_after: wait.map(|seconds| Duration::from_secs(seconds.min(LONGEST_WAIT_SECONDS))),
            new_chat_id: body["parameters"]["migrate_to_chat_id"].as_i64(),
        })
    }
}
