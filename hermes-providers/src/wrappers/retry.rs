//! Trying again.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::attempts::{self, Plan};
use crate::{ChatRequest, ChatStream, ModelInfo, Provider, ProviderError};

const MAX_BACKOFF: Duration = Duration::from_secs(30);

/// Tries again after a [transient](ProviderError::is_transient) failure, also in mid-reply.
///
/// It waits as long as the service asked, or else backs off with jitter. Text that the caller has
/// seen is not sent twice: a new attempt that repeats it goes on where the old one stopped, and
/// one that says something else begins with [`ChatEvent::Restart`](crate::ChatEvent::Restart).
#[derive(Clone)]
pub struct Retry {
    inner: Arc<dyn Provider>,
    max_retries: u32,
    backoff: Duration,
    max_wait: Duration,
    idle_timeout: Duration,
}

impl Retry {
    /// Wraps a provider, with the defaults that the other methods state.
    pub fn new(provider: impl Provider + 'static) -> Self {
        Self {
            inner: Arc::new(provider),
            max_retries: 3,
            backoff: Duration::from_millis(500),
            max_wait: Duration::from_secs(120),
            idle_timeout: Duration::from_secs(300),
        }
    }

    /// How many more attempts may follow the first. The default is 3.
    pub fn with_max_retries(self, max_retries: u32) -> Self {
        Self { max_retries, ..self }
    }

    /// The first wait, 0.5 s by default. It doubles up to 30 s, and jitter takes off up to a quarter.
    pub fn with_backoff(self, backoff: Duration) -> Self {
        Self { backoff, ..self }
    }

    /// Gives up at once if the service asks for a longer wait than this. The default is 120 s.
    pub fn with_max_wait(self, max_wait: Duration) -> Self {
        Self { max_wait, ..self }
    }

    /// How long the model may send nothing. Keep-alives do not count. The default is 300 s.
    pub fn with_idle_timeout(self, idle_timeout: Duration) -> Self {
        Self { idle_timeout, ..self }
    }
}

struct Retrying {
    settings: Retry,
    retries: u32,
}

impl Plan for Retrying {
    fn provider(&self) -> &dyn Provider {
        &*self.settings.inner
    }

    fn idle_timeout(&self) -> Option<Duration> {
        Some(self.settings.idle_timeout)
    }

    fn after(&mut self, error: ProviderError) -> Result<Duration, ProviderError> {
        let Retry { max_retries, backoff, max_wait, .. } = self.settings;
        if !error.is_transient() || self.retries >= max_retries {
            return Err(error);
        }
        let wait = match error.retry_after() {
            Some(wait) if wait > max_wait => {
                let message = format!("{error} (it asks for a wait of {} s)", wait.as_secs());
                return Err(error.with_message(message));
            }
            Some(wait) => wait,
            None => {
                let doubled = backoff.saturating_mul(2u32.saturating_pow(self.retries));
                doubled.min(MAX_BACKOFF).mul_f64(1.0 - fastrand::f64() / 4.0)
            }
        };
        self.retries += 1;
        tracing::warn!(%error, ?wait, retry = self.retries, "trying the model again");
        Ok(wait)
    }
}

#[async_trait]
#[deny(clippy::missing_trait_methods)]
impl Provider for Retry {
    async fn stream(&self, request: &ChatRequest) -> Result<ChatStream, ProviderError> {
        attempts::run(Retrying { settings: self.clone(), retries: 0 }, request).await
    }

    fn model(&self) -> ModelInfo {
        self.inner.model()
    }

    async fn describe(&self) -> Result<ModelInfo, ProviderError> {
        self.inner.describe().await
    }

    async fn list_models(&self) -> Result<Vec<ModelInfo>, ProviderError> {
        self.inner.list_models().await
    }
}

impl fmt::Debug for Retry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Retry")
            .field("model", &self.inner.model().name)
            .field("max_retries", &self.max_retries)
            .finish_non_exhaustive()
    }
}
