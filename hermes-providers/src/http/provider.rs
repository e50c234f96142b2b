//! The provider for every HTTP format, and its settings.

use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use async_trait::async_trait;
use hermes_types::Secret;
use serde_json::{Map, Value};

use super::catalog::Known;
use super::endpoint::Endpoint;
use super::ollama_guard::OllamaGuard;
use super::repair::Rejected;
use super::service::Quirks;
use super::{ReasoningEffort, Service, WireFormat};
use crate::{
    ChatRequest, ChatStream, ModelInfo, Price, Provider, ProviderError, ProviderErrorKind,
};

/// The context that Ollama is asked for, unless one is set. Its own default is as small as 4096.
const OLLAMA_CONTEXT: u32 = 32_768;

/// A model behind an HTTP API, in any of the [`WireFormat`]s.
///
/// Making one sends nothing, and a reply takes one request. It does not retry a failure: wrap it in
/// [`Retry`](crate::Retry) for that. Clones share their connections.
///
/// ```no_run
/// use hermes_providers::{HttpProvider, WireFormat};
///
/// let claude = HttpProvider::from_env("anthropic/claude-sonnet-4-5")?;
/// let local = HttpProvider::new(WireFormat::ChatCompletions, "http://localhost:8080/v1", "granite")?
///     .with_temperature(0.0);
/// # Ok::<(), hermes_providers::ProviderError>(())
/// ```
#[derive(Clone)]
pub struct HttpProvider {
    pub(super) service: Option<&'static Service>,
    pub(super) format: WireFormat,
    pub(super) endpoint: Endpoint,
    pub(super) model: String,
    pub(super) known: Option<&'static Known>,
    pub(super) key: Option<Secret>,
    pub(super) headers: Vec<(String, Secret)>,
    pub(super) extra_body: Map<String, Value>,
    pub(super) context_length: Option<u32>,
    pub(super) max_tokens: Option<u32>,
    pub(super) temperature: Option<f64>,
    pub(super) effort: Option<ReasoningEffort>,
    pub(super) price: Option<Price>,
    pub(super) prompt_cache: bool,
    pub(super) shared: Arc<Shared>,
}

/// What clones share: the connections, and what has been learnt about the server.
#[derive(Default)]
pub(super) struct Shared {
    pub client: OnceLock<reqwest::Client>,
    /// A response has come, so a later request may find its connection closed.
    pub has_connected: AtomicBool,
    pub ollama: OllamaGuard,
    learnt: Mutex<Learnt>,
}

#[derive(Default)]
pub(super) struct Learnt {
    pub quirks: Option<Quirks>,
    pub rejected: Rejected,
}

impl Shared {
    pub(super) fn learnt(&self) -> MutexGuard<'_, Learnt> {
        self.learnt.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl HttpProvider {
    /// A model on any server that speaks `format` at `base_url`.
    pub fn new(
        format: WireFormat,
        base_url: &str,
        model: impl Into<String>,
    ) -> Result<Self, ProviderError> {
        let model = model.into().trim().to_owned();
        Ok(Self {
            service: Service::at(base_url),
            format,
            endpoint: Endpoint::parse(base_url)?,
            known: Known::find(&model),
            model,
            key: None,
            headers: Vec::new(),
            extra_body: Map::new(),
            context_length: None,
            max_tokens: None,
            temperature: None,
            effort: None,
            price: None,
            prompt_cache: true,
            shared: Arc::default(),
        })
    }

    /// A model of a known service, at its usual address or else at `base_url`.
    pub fn for_service(
        service: &'static Service,
        base_url: Option<&str>,
        model: impl Into<String>,
    ) -> Result<Self, ProviderError> {
        let base_url = base_url.or(service.base_url()).ok_or_else(|| {
            let (title, variable) = (service.title(), service.base_url_variable());
            ProviderError::bad_request(format!("{title} needs your own base URL; set {variable}"))
        })?;
        let mut provider = Self::new(service.format(), base_url, model)?;
        // Stand-ins for OpenAI, and Gemini's compatible route, are sure to speak only this format.
        let is_compatible = match service.format() {
            WireFormat::Responses => provider.service != Some(service),
            WireFormat::Gemini => provider.endpoint.path().ends_with("/openai"),
            _ => false,
        };
        if is_compatible {
            provider.format = WireFormat::ChatCompletions;
        } else {
            provider.service = Some(service);
        }
        Ok(provider)
    }

    /// The model that `service/model` names, such as `anthropic/claude-sonnet-4-5` or
    /// `ollama/qwen3:4b`. The key, and any other address, come from the [`Service`]'s variables.
    pub fn from_env(name: &str) -> Result<Self, ProviderError> {
        Self::from_variables(name, |variable| std::env::var(variable).ok())
    }

    /// Like [`from_env`](Self::from_env), with `lookup` in place of the process's environment.
    pub fn from_variables(
        name: &str,
        lookup: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, ProviderError> {
        let Some((service, model)) =
            name.split_once('/').filter(|(_, model)| !model.trim().is_empty())
        else {
            return Err(ProviderError::bad_request(format!(
                "{name:?} is not of the form service/model, such as anthropic/claude-sonnet-4-5"
            )));
        };
        let service = Service::named(service)?;
        let lookup = |variable: &str| lookup(variable).filter(|value| !value.trim().is_empty());
        let base_url = lookup(service.base_url_variable());
        let provider = Self::for_service(service, base_url.as_deref(), model)?;
        match service.key_variables().iter().find_map(|variable| lookup(variable)) {
            Some(key) => Ok(provider.with_key(key)),
            None => provider.check_key().map(|()| provider),
        }
    }

    /// Sets the API key. Space around it is dropped, and an empty key is no key.
    pub fn with_key(mut self, key: impl Into<Secret>) -> Self {
        let key = key.into();
        self.key = Some(key.expose().trim()).filter(|key| !key.is_empty()).map(Secret::new);
        self
    }

    /// Speaks another format at the same address.
    pub fn with_format(self, format: WireFormat) -> Self {
        Self { format, shared: Arc::default(), ..self }
    }

    /// Sends a header with each request, in place of any of ours by that name.
    pub fn with_header(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Adds a field to each request's body. An object is merged with ours, and `null` removes ours.
    pub fn with_body_field(mut self, name: impl Into<String>, value: Value) -> Self {
        self.extra_body.insert(name.into(), value);
        self
    }

    /// States the model's context length. Ollama is asked for a context of this size.
    pub fn with_context_length(self, tokens: u32) -> Self {
        Self { context_length: Some(tokens), ..self }
    }

    /// Limits the replies to requests that set no limit themselves.
    pub fn with_max_tokens(self, tokens: u32) -> Self {
        Self { max_tokens: Some(tokens), ..self }
    }

    /// Sets the temperature of requests that set none themselves.
    pub fn with_temperature(self, temperature: f64) -> Self {
        Self { temperature: Some(temperature), ..self }
    }

    /// Sets how hard the model thinks. Without this, it does as it does by default.
    pub fn with_reasoning_effort(self, effort: ReasoningEffort) -> Self {
        Self { effort: Some(effort), ..self }
    }

    /// The catalog's entry, if its prices are this service's.
    pub(super) fn listed(&self) -> Option<&'static Known> {
        self.known
            .filter(|known| self.service.is_some_and(|service| service.name() == known.vendor))
    }

    /// Sets the price from which the cost of a reply is worked out.
    pub fn with_price(self, price: Price) -> Self {
        Self { price: Some(price), ..self }
    }

    /// Whether to ask the service to cache the prompt. This is on by default.
    pub fn with_prompt_cache(self, on: bool) -> Self {
        Self { prompt_cache: on, ..self }
    }

    /// The format that it speaks.
    pub fn format(&self) -> WireFormat {
        self.format
    }

    /// Its address, without credentials.
    pub fn base_url(&self) -> String {
        self.endpoint.public(self.format)
    }

    /// Fails with [`Auth`](ProviderErrorKind::Auth) if the address is a hosted service's own and
    /// there is no key. Nothing is sent.
    pub fn check_key(&self) -> Result<(), ProviderError> {
        if self.key.is_some() || !self.headers.is_empty() {
            return Ok(());
        }
        Service::at(&self.base_url()).map_or(Ok(()), |service| {
            let variables = service.key_variables().join(" or ");
            let message = format!("{} needs an API key; set {variables}", service.title());
            Err(ProviderError::new(ProviderErrorKind::Auth, message))
        })
    }

    pub(super) fn quirks(&self) -> Quirks {
        let stated = self.service.map_or(Quirks::NONE, |service| service.quirks);
        self.shared.learnt().quirks.unwrap_or(stated)
    }

    /// The context to ask of Ollama. Its hosted models have a fixed one.
    pub(super) fn ollama_context(&self) -> Option<u32> {
        let is_hosted = self.service.is_some_and(|service| !service.is_local());
        let default = Some(OLLAMA_CONTEXT).filter(|_| !is_hosted);
        self.context_length.or(default).filter(|_| self.format == WireFormat::Ollama)
    }
}

#[async_trait]
impl Provider for HttpProvider {
    async fn stream(&self, request: &ChatRequest) -> Result<ChatStream, ProviderError> {
        self.check_key()?;
        self.exchange(request).await.map_err(|error| self.reporter().report(error))
    }

    fn model(&self) -> ModelInfo {
        let quirks = self.quirks();
        let stated = self.context_length.or(self.ollama_context());
        let context_length = match (stated, self.shared.ollama.context_length()) {
            (Some(stated), Some(loaded)) => Some(stated.min(loaded)),
            (stated, loaded) => stated.or(loaded).or(self.known.map(|known| known.context_length)),
        };
        ModelInfo {
            context_length,
            max_output_tokens: self.max_tokens.into_iter().chain(quirks.output_cap).min(),
            vision: quirks.no_images.then_some(false),
            price: self.price.or_else(|| self.listed()?.price()),
            ..ModelInfo::new(&self.model)
        }
    }

    async fn describe(&self) -> Result<ModelInfo, ProviderError> {
        self.check_key()?;
        self.ask_about_model().await.map_err(|error| self.reporter().report(error))
    }

    async fn list_models(&self) -> Result<Vec<ModelInfo>, ProviderError> {
        self.check_key()?;
        self.ask_for_models().await.map_err(|error| self.reporter().report(error))
    }
}

impl fmt::Debug for HttpProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpProvider")
            .field("format", &self.format)
            .field("base_url", &self.base_url())
            .field("model", &self.model)
            .finish_non_exhaustive()
    }
}
