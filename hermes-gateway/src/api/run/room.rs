//! The limit on turns at once.

use std::sync::Arc;

use hermes_core::UserId;
use tokio::sync::{OwnedSemaphorePermit, TryAcquireError};

use crate::api::Result;
use crate::api::builder::State;
use crate::api::error::ApiError;
use crate::lock;

/// Room for one turn. A guest gets at most half of all there is, and so cannot shut others out.
pub(super) struct Room {
    state: Arc<State>,
    user: UserId,
    _permit: OwnedSemaphorePermit,
}

impl Room {
    pub(super) fn take(state: &Arc<State>, user: &UserId) -> Result<Self> {
        let full = |most| {
            ApiError::busy(format!(
                "the limit of {most} turns at once is reached; try again shortly"
            ))
        };
        let permit = state.runs.clone().try_acquire_owned().map_err(|error| match error {
            TryAcquireError::Closed => ApiError::shutting_down(),
            TryAcquireError::NoPermits => full(state.max_runs),
        })?;
        let (mut running, share) = (lock(&state.running), state.max_runs.div_ceil(2));
        if !user.is_owner() && running.iter().filter(|other| *other == user).count() >= share {
            return Err(full(share));
        }
        running.push(user.clone());
        Ok(Self { state: state.clone(), user: user.clone(), _permit: permit })
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        let mut running = lock(&self.state.running);
        if let Some(own) = running.iter().position(|user| *user == self.user) {
            running.swap_remove(own);
        }
    }
}
