//! Providers in order of preference, some of which are resting after a failure.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use crate::Provider;

/// No rest is longer, whatever a service asks for.
const MAX_REST: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) struct Member {
    pub provider: Box<dyn Provider>,
    rests_until: Mutex<Option<Instant>>,
}

impl Member {
    pub(super) fn rest(&self, time: Duration) {
        let until = Instant::now() + time.min(MAX_REST);
        *self.rests_until.lock().unwrap_or_else(PoisonError::into_inner) = Some(until);
    }

    /// Zero if it is ready.
    pub(super) fn rest_left(&self) -> Duration {
        let until = *self.rests_until.lock().unwrap_or_else(PoisonError::into_inner);
        until.map_or(Duration::ZERO, |until| until.saturating_duration_since(Instant::now()))
    }
}

/// Never empty. Clones share who is resting.
#[derive(Clone)]
pub(super) struct Roster(Vec<Arc<Member>>);

impl Roster {
    pub(super) fn new(first: impl Provider + 'static) -> Self {
        Self(Vec::new()).with(first)
    }

    pub(super) fn with(mut self, provider: impl Provider + 'static) -> Self {
        self.0
            .push(Arc::new(Member { provider: Box::new(provider), rests_until: Mutex::new(None) }));
        self
    }

    pub(super) fn members(&self) -> &[Arc<Member>] {
        &self.0
    }

    /// Those who are ready, in order, and then the others by how soon they will be.
    pub(super) fn lineup(&self) -> Vec<Arc<Member>> {
        let mut members = self.0.clone();
        members.sort_by_cached_key(|member| member.rest_left());
        members
    }

    /// Who would be asked now.
    pub(super) fn current(&self) -> Arc<Member> {
        self.lineup().swap_remove(0)
    }
}
