//! Several keys for one service.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use hermes_types::Secret;

use super::attempts::{self, Plan};
use super::roster::{Member, Roster};
use crate::{ChatRequest, ChatStream, ModelInfo, Provider, ProviderError, ProviderErrorKind};

const RATE_LIMIT_REST: Duration = Duration::from_secs(60);
const DEAD_KEY_REST: Duration = Duration::from_secs(60 * 60);

/// Moves on to another key when one is rate limited, out of credit or refused.
///
/// It keeps to the first key that works, since prompt caches belong to an account. A rate-limited
/// key rests as long as the service asked or else a minute, and any other for an hour. When all
/// are resting, the one that is due first is tried. Put [`Retry`](crate::Retry) around the pool.
#[derive(Clone)]
pub struct KeyPool(Roster);

impl KeyPool {
    /// A pool of the provider that `with_key` makes for each key. It fails if there is no key.
    pub fn new<P: Provider + 'static>(
        keys: impl IntoIterator<Item = impl Into<Secret>>,
        with_key: impl FnMut(Secret) -> P,
    ) -> Result<Self, ProviderError> {
        let mut providers = keys.into_iter().map(Into::into).map(with_key);
        let first = providers.next().ok_or_else(|| {
            ProviderError::new(ProviderErrorKind::Auth, "a pool of keys needs at least one key")
        })?;
        Ok(Self(providers.fold(Roster::new(first), Roster::with)))
    }
}

struct Rotating {
    lineup: Vec<Arc<Member>>,
    at: usize,
    /// The latest rate limit. It is the error to give up with, as waiting mends it.
    rate_limit: Option<ProviderError>,
}

impl Plan for Rotating {
    fn provider(&self) -> &dyn Provider {
        &*self.lineup[self.at].provider
    }

    fn after(&mut self, error: ProviderError) -> Result<Duration, ProviderError> {
        self.lineup[self.at].rest(match error.kind() {
            ProviderErrorKind::RateLimited => error.retry_after().unwrap_or(RATE_LIMIT_REST),
            ProviderErrorKind::Auth | ProviderErrorKind::Quota => DEAD_KEY_REST,
            _ => return Err(error),
        });
        tracing::warn!(%error, "resting a key of the pool");
        let is_rate_limit = error.kind() == ProviderErrorKind::RateLimited;
        if self.lineup.get(self.at + 1).is_some_and(|next| next.rest_left().is_zero()) {
            self.at += 1;
            if is_rate_limit {
                self.rate_limit = Some(error);
            }
            return Ok(Duration::ZERO);
        }
        let error = self.rate_limit.take().filter(|_| !is_rate_limit).unwrap_or(error);
        let soonest = self.lineup.iter().map(|member| member.rest_left()).min();
        Err(match error.retry_after().and(soonest) {
            Some(wait) => error.with_retry_after(wait),
            None => error,
        })
    }
}

#[async_trait]
#[deny(clippy::missing_trait_methods)]
impl Provider for KeyPool {
    async fn stream(&self, request: &ChatRequest) -> Result<ChatStream, ProviderError> {
        attempts::run(Rotating { lineup: self.0.lineup(), at: 0, rate_limit: None }, request).await
    }

    fn model(&self) -> ModelInfo {
        self.0.current().provider.model()
    }

    async fn describe(&self) -> Result<ModelInfo, ProviderError> {
        self.0.current().provider.describe().await
    }

    async fn list_models(&self) -> Result<Vec<ModelInfo>, ProviderError> {
        self.0.current().provider.list_models().await
    }
}

impl fmt::Debug for KeyPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyPool").field("keys", &self.0.members().len()).finish_non_exhaustive()
    }
}
