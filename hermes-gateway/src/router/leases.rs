//! Deciding which replica does a piece of work.
//!
//! Each replica keeps one expiring record alive. A lease is a record that names its holder, and may
//! be taken once the holder's record has expired. Every write under a lease requires the lease's
//! version, so a replica that was taken over cannot write, however long it had stalled.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::{Batch, GatewayError, GatewayErrorKind, GatewayStore, lock};

pub(super) struct Leases {
    store: Arc<dyn GatewayStore>,
    /// This run of this gateway.
    pub(super) holder: String,
    /// `None` for a gateway that has the store to itself, and so needs no records.
    life: Option<Duration>,
    last_outage: Mutex<Option<Instant>>,
}

/// The key and version that writes depend on, if any.
#[derive(Clone, Debug, Default)]
pub(super) struct Lease(Option<(String, u64)>);

impl Lease {
    /// A batch that fails once the lease has been taken over.
    pub(super) fn batch(&self) -> Batch {
        self.0.iter().fold(Batch::new(), |batch, (key, version)| batch.if_version(key, *version))
    }
}

fn heartbeat(holder: &str) -> String {
    format!("lease/replica/{holder}")
}

impl Leases {
    pub(super) fn new(
        store: Arc<dyn GatewayStore>,
        holder: String,
        life: Option<Duration>,
    ) -> Self {
        Self { store, holder, life, last_outage: Mutex::default() }
    }

    /// How often to look for what other replicas have written.
    pub(super) fn poll_interval(&self) -> Option<Duration> {
        self.life.map(|life| life / 10)
    }

    pub(super) async fn beat(&self) -> Result<(), GatewayError> {
        let Some(life) = self.life else { return Ok(()) };
        let alive = Batch::new().put_for(heartbeat(&self.holder), Value::Null, life);
        let began = Instant::now();
        let beat = self.store.commit(alive).await;
        if beat.is_err() || began.elapsed() > life / 3 {
            *lock(&self.last_outage) = Some(Instant::now());
        }
        beat.map(drop)
    }

    pub(super) async fn keep_alive(&self) {
        let Some(life) = self.life else { return };
        loop {
            sleep(life / 4).await;
            while self.beat().await.is_err() {
                sleep(life / 20).await;
            }
        }
    }

    /// Lets the others take over at once.
    pub(super) async fn leave(&self) -> Result<(), GatewayError> {
        if self.life.is_some() {
            self.store.commit(Batch::new().delete(heartbeat(&self.holder))).await?;
        }
        Ok(())
    }

    pub(super) async fn is_alive(&self, holder: &str) -> Result<bool, GatewayError> {
        Ok(holder == self.holder
            || self.life.is_some() && self.store.get(&heartbeat(holder)).await?.is_some())
    }

    /// Takes the lease, unless a living replica has it. In one process, one task asks at a time.
    pub(super) async fn take(&self, name: &str) -> Result<Option<Lease>, GatewayError> {
        let Some(life) = self.life else { return Ok(Some(Lease::default())) };
        let key = format!("lease/{name}");
        let current = self.store.get(&key).await?;
        let mut claim = Batch::new().if_version(&key, current.as_ref().map(|lease| lease.version));
        let holder = current.map(|lease| lease.parse::<String>()).transpose()?;
        if let Some(other) = holder.filter(|holder| *holder != self.holder) {
            // After an outage of the store everybody looks dead, until they have had time to beat.
            let is_recovering = lock(&self.last_outage).is_some_and(|at| at.elapsed() < life / 2);
            if is_recovering || self.is_alive(&other).await? || !self.looks_alive().await? {
                return Ok(None);
            }
            claim = claim.if_absent(heartbeat(&other));
        }
        match self.store.commit(claim.put(&key, self.holder.as_str().into())).await {
            Err(error) if error.kind() == GatewayErrorKind::Conflict => Ok(None),
            taken => Ok(Some(Lease(Some((key, taken?))))),
        }
    }

    async fn looks_alive(&self) -> Result<bool, GatewayError> {
        Ok(self.store.get(&heartbeat(&self.holder)).await?.is_some())
    }

    /// If this fails the lease stays ours, and our next `take` succeeds.
    pub(super) async fn release(&self, lease: Lease) {
        if let Some((key, _)) = &lease.0
            && let Err(error) = self.store.commit(lease.batch().delete(key)).await
        {
            tracing::debug!(%error, "a lease was not released");
        }
    }

    /// Completes when the lease is seen to have been taken over.
    pub(super) async fn lost(&self, lease: &Lease) {
        let (Some((key, version)), Some(interval)) = (&lease.0, self.poll_interval()) else {
            return std::future::pending().await;
        };
        loop {
            sleep(interval).await;
            let current = self.store.get(key).await;
            if current.is_ok_and(|current| current.is_none_or(|it| it.version != *version)) {
                return;
            }
        }
    }
}
