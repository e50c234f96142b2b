//! Asking another model.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::attempts::{self, Plan};
use super::roster::{Member, Roster};
use crate::{ChatRequest, ChatStream, ModelInfo, Provider, ProviderError, ProviderErrorKind};

/// Asks the next provider when one fails, also in mid-reply, with the same care as
/// [`Retry`](crate::Retry) that no text comes twice.
///
/// A prompt that is too long or was refused is the caller's to mend, and is not passed on. A
/// provider that failed is asked last for a while, so that not every step of a turn waits for it.
/// Wrap each provider in a `Retry`, which also notices a stall.
#[derive(Clone)]
pub struct Fallback {
    roster: Roster,
    cooldown: Duration,
}

impl Fallback {
    /// A chain that starts with `primary`.
    pub fn new(primary: impl Provider + 'static) -> Self {
        Self { roster: Roster::new(primary), cooldown: Duration::from_secs(60) }
    }

    /// Adds a provider at the end.
    pub fn or(self, provider: impl Provider + 'static) -> Self {
        Self { roster: self.roster.with(provider), ..self }
    }

    /// How long a provider that failed is asked last, unless it named a longer wait. The default is 60 s.
    pub fn with_cooldown(self, cooldown: Duration) -> Self {
        Self { cooldown, ..self }
    }
}

struct FallingBack {
    lineup: Vec<Arc<Member>>,
    at: usize,
    cooldown: Duration,
    /// The first failure, with the messages of the later ones added.
    failure: Option<ProviderError>,
}

impl Plan for FallingBack {
    fn provider(&self) -> &dyn Provider {
        &*self.lineup[self.at].provider
    }

    fn after(&mut self, error: ProviderError) -> Result<Duration, ProviderError> {
        let member = &self.lineup[self.at];
        match error.kind() {
            ProviderErrorKind::ContextTooLong | ProviderErrorKind::Refused => return Err(error),
            // That says something about this request, and nothing about the next.
            ProviderErrorKind::BadRequest => {}
            _ => member.rest(self.cooldown.max(error.retry_after().unwrap_or_default())),
        }
        let model = member.provider.model().name;
        tracing::warn!(%error, model, "a model of the fallback chain failed");
        let failure = match self.failure.take() {
            None => error,
            Some(first) => {
                let message = format!("{first}; then {model} failed too: {error}");
                first.with_message(message)
            }
        };
        if self.at + 1 == self.lineup.len() {
            return Err(failure);
        }
        (self.at, self.failure) = (self.at + 1, Some(failure));
        Ok(Duration::ZERO)
    }
}

#[async_trait]
#[deny(clippy::missing_trait_methods)]
impl Provider for Fallback {
    async fn stream(&self, request: &ChatRequest) -> Result<ChatStream, ProviderError> {
        let plan = FallingBack {
            lineup: self.roster.lineup(),
            at: 0,
            cooldown: self.cooldown,
            failure: None,
        };
        attempts::run(plan, request).await
    }

    /// The model that would be asked first now.
    fn model(&self) -> ModelInfo {
        self.roster.current().provider.model()
    }

    async fn describe(&self) -> Result<ModelInfo, ProviderError> {
        self.roster.current().provider.describe().await
    }

    /// The primary's models.
    async fn list_models(&self) -> Result<Vec<ModelInfo>, ProviderError> {
        self.roster.members()[0].provider.list_models().await
    }
}

impl fmt::Debug for Fallback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let models = self.roster.members().iter().map(|member| member.provider.model().name);
        f.debug_tuple("Fallback").field(&models.collect::<Vec<_>>()).finish()
    }
}
