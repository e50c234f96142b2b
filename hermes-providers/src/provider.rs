//! The `Provider` trait.

use std::sync::Arc;

use async_trait::async_trait;
use futures::StreamExt;

use crate::{
    ChatRequest, ChatResponse, ChatStream, Price, ProviderError, ProviderErrorKind,
    ResponseCollector,
};

/// A chat model. Only [`stream`](Self::stream) is required.
#[async_trait]
pub trait Provider: Send + Sync {
    /// Streams the model's reply to `request`. Dropping the stream abandons the reply.
    async fn stream(&self, request: &ChatRequest) -> Result<ChatStream, ProviderError>;

    /// What is known about the model without asking the service.
    fn model(&self) -> ModelInfo {
        ModelInfo::new("custom")
    }

    /// What the service says about the model, such as its context length.
    async fn describe(&self) -> Result<ModelInfo, ProviderError> {
        Ok(self.model())
    }

    /// The models that the service offers.
    async fn list_models(&self) -> Result<Vec<ModelInfo>, ProviderError> {
        Err(ProviderError::new(ProviderErrorKind::Unsupported, "this provider cannot list models"))
    }
}

#[async_trait]
#[deny(clippy::missing_trait_methods)]
impl<P: Provider + ?Sized> Provider for Arc<P> {
    async fn stream(&self, request: &ChatRequest) -> Result<ChatStream, ProviderError> {
        (**self).stream(request).await
    }

    fn model(&self) -> ModelInfo {
        (**self).model()
    }

    async fn describe(&self) -> Result<ModelInfo, ProviderError> {
        (**self).describe().await
    }

    async fn list_models(&self) -> Result<Vec<ModelInfo>, ProviderError> {
        (**self).list_models().await
    }
}

/// Short forms that every [`Provider`] has.
#[async_trait]
pub trait ProviderExt: Provider {
    /// Waits for the whole reply.
    async fn complete(&self, request: &ChatRequest) -> Result<ChatResponse, ProviderError> {
        let mut stream = self.stream(request).await?;
        let mut response = ResponseCollector::default();
        while let Some(event) = stream.next().await {
            response.push(event?);
        }
        response.finish()
    }
}

impl<P: Provider + ?Sized> ProviderExt for P {}

/// Facts about a model. `None` means unknown.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ModelInfo {
    /// The name that the service knows it by.
    pub name: String,
    /// How many tokens the prompt and the reply may have together.
    pub context_length: Option<u32>,
    /// How many tokens a reply may have.
    pub max_output_tokens: Option<u32>,
    /// Whether it can look at pictures.
    pub vision: Option<bool>,
    /// What its tokens cost.
    pub price: Option<Price>,
}

impl ModelInfo {
    /// A model of which only the name is known.
    pub fn new(name: impl Into<String>) -> Self {
        let name = name.into();
        Self { name, context_length: None, max_output_tokens: None, vision: None, price: None }
    }

    /// Sets the context length.
    pub fn with_context_length(mut self, tokens: u32) -> Self {
        self.context_length = Some(tokens);
        self
    }

    /// Sets how many tokens a reply may have.
    pub fn with_max_output_tokens(mut self, tokens: u32) -> Self {
        self.max_output_tokens = Some(tokens);
        self
    }

    /// Sets whether it can look at pictures.
    pub fn with_vision(mut self, sees: bool) -> Self {
        self.vision = Some(sees);
        self
    }

    /// Sets what its tokens cost.
    pub fn with_price(mut self, price: Price) -> Self {
        self.price = Some(price);
        self
    }
}
