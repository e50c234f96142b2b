//! The running gateway: listeners fill each chat's inbox, turns empty it into the chat's outbox,
//! and that is sent. The store is the only memory, so any step can be taken up after a crash.

mod asking;
mod commands;
mod inbox;
mod input;
pub(crate) mod keys;
mod lane;
mod leases;
mod outbox;
mod retry;
mod seats;
mod turn;
mod workers;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use futures::future::join_all;
use hermes_core::AgentFactory;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

#[cfg(feature = "telegram")]
pub(crate) use commands::COMMANDS;
pub use inbox::Inbox;
pub(crate) use outbox::Letter;
pub(crate) use retry::patiently;
pub(crate) use seats::Route;

use crate::gateway::{Door, Settings};
use crate::{Batch, Gateway, GatewayError, GatewayErrorKind, GatewayStore, RecordQuery};
use leases::{Lease, Leases};
use retry::pause;
use seats::Seats;
use workers::Workers;

/// Any new field in a record raises this, since a rewrite drops those that it does not know.
const FORMAT: u64 = 1;
/// How often a lone gateway looks for idle sessions, and for what a command left in the outbox.
const HOUSEKEEPING: Duration = Duration::from_secs(60);
const CURATOR_CHECK: Duration = Duration::from_secs(60 * 60);
/// What each later step of a stop may take.
const GRACE: Duration = Duration::from_secs(8);

impl Gateway {
    /// Stamps a fresh store with the format of its queues, and refuses a newer one.
    async fn check_format(&self) -> Result<(), GatewayError> {
        let store = &self.0.store;
        match store.get(keys::FORMAT).await?.map(|it| it.parse::<u64>()).transpose()? {
            None => store.commit(Batch::new().put(keys::FORMAT, FORMAT.into())).await.map(drop),
            Some(..=FORMAT) => Ok(()),
            Some(_) => Err(GatewayError::new(
                GatewayErrorKind::Corrupt,
                "the gateway's queues are from a newer version of Hermes; upgrade",
            )),
        }
    }
}

pub(crate) struct Router {
    gateway: Gateway,
    agents: Box<dyn AgentFactory>,
    leases: Leases,
    seats: Seats,
    slots: Arc<Semaphore>,
    turns: Workers,
    posts: Workers,
    /// No new turn starts.
    draining: CancellationToken,
    /// Running turns are cancelled.
    interrupting: CancellationToken,
    /// Every task is dropped.
    halt: CancellationToken,
}

impl Router {
    pub(crate) fn new(
        gateway: Gateway,
        agents: Box<dyn AgentFactory>,
    ) -> Result<Self, GatewayError> {
        let (parts, halt) = (&gateway.0, CancellationToken::new());
        Ok(Self {
            agents,
            leases: Leases::new(
                parts.store.clone(),
                crate::random::id()?,
                parts.settings.lease_life,
            ),
            seats: Seats::default(),
            slots: Arc::new(Semaphore::new(parts.settings.max_turns)),
            turns: Workers::new(halt.clone()),
            posts: Workers::new(halt.clone()),
            draining: halt.child_token(),
            interrupting: halt.child_token(),
            halt,
            gateway,
        })
    }

    pub(crate) fn is_running(&self) -> bool {
        !self.halt.is_cancelled()
    }

    fn store(&self) -> &dyn GatewayStore {
        &*self.gateway.0.store
    }

    fn settings(&self) -> &Settings {
        &self.gateway.0.settings
    }

    /// Commits a batch that may safely be applied twice, however long the store is down.
    async fn commit(&self, batch: Batch) -> Result<u64, GatewayError> {
        patiently(|| self.store().commit(batch.clone())).await
    }

    pub(crate) async fn run(
        self: Arc<Self>,
        stop: impl Future<Output = ()>,
    ) -> Result<(), GatewayError> {
        let _halting = self.halt.clone().drop_guard();
        let outcome = tokio::select! {
            outcome = self.serve() => outcome,
            () = stop => Ok(()),
        };
        self.shut_down().await;
        outcome
    }

    async fn serve(self: &Arc<Self>) -> Result<(), GatewayError> {
        patiently(|| self.gateway.check_format()).await?;
        patiently(|| self.leases.beat()).await?;
        let this = self.clone();
        let beating = async move { this.leases.keep_alive().await };
        tokio::spawn(self.halt.clone().run_until_cancelled_owned(beating));

        let listening = async {
            let ends = join_all(self.gateway.0.doors.values().map(|door| self.listen(door))).await;
            if ends.is_empty() {
                std::future::pending::<()>().await;
            }
            ends.into_iter().collect::<Result<(), _>>()?;
            self.turns.idle().await;
            Ok(())
        };
        tokio::select! {
            biased;
            () = self.keep_house() => Ok(()),
            () = self.curate() => Ok(()),
            outcome = listening => outcome,
        }
    }

    async fn listen(self: &Arc<Self>, door: &Door) -> Result<(), GatewayError> {
        let name = door.channel.name();
        let failures = Arc::new(AtomicU32::new(inbox::NOT_YET_CONNECTED));
        loop {
            let Err(error) = self.listen_once(door, &failures).await else { return Ok(()) };
            let count = match failures.load(Ordering::Relaxed) {
                inbox::NOT_YET_CONNECTED => 1,
                count => count + 1,
            };
            failures.store(count, Ordering::Relaxed);
            (self.settings().on_status)(name, Some(&error));
            if matches!(error.kind(), GatewayErrorKind::Denied | GatewayErrorKind::Invalid) {
                return Err(error);
            }
            if count.is_power_of_two() {
                tracing::warn!(%error, channel = name, failures = count, "cannot receive");
            }
            sleep(pause(count, &error)).await;
        }
    }

    async fn listen_once(
        self: &Arc<Self>,
        door: &Door,
        failures: &Arc<AtomicU32>,
    ) -> Result<(), GatewayError> {
        let name = door.channel.name();
        loop {
            let lease = match door.channel.listens_alone() {
                true => self.leases.take(&format!("listen/{name}")).await?,
                false => Some(Lease::default()),
            };
            let Some(lease) = lease else {
                sleep(self.leases.poll_interval().unwrap_or(HOUSEKEEPING)).await;
                continue;
            };
            let inbox = Inbox::new(self.clone(), name, lease.clone(), failures.clone());
            tokio::select! {
                ended = door.channel.listen(inbox) => return ended,
                () = self.leases.lost(&lease) => tracing::warn!(channel = name, "another replica listens now"),
            }
        }
    }

    async fn keep_house(self: &Arc<Self>) {
        let interval = self.leases.poll_interval().unwrap_or(HOUSEKEEPING);
        loop {
            let _ = patiently(|| self.sweep())
                .await
                .inspect_err(|error| tracing::error!(%error, "the queues cannot be read"));
            self.end_idle_sessions();
            sleep(interval.min(self.settings().idle_after)).await;
        }
    }

    /// Wakes every lane that has something queued for a channel of ours.
    async fn sweep(self: &Arc<Self>) -> Result<(), GatewayError> {
        for queue in [keys::OUTBOX, keys::INBOX] {
            let records = RecordQuery::new(queue).all(self.store()).await?;
            let mut lanes: Vec<_> =
                records.iter().map(|record| keys::lane_of(&record.key)).collect();
            lanes.dedup();
            lanes.retain(|lane| self.gateway.door(keys::platform_of(lane)).is_ok());
            for lane in lanes {
                if queue == keys::INBOX { self.wake_turns(lane) } else { self.wake_posts(lane) }
            }
        }
        Ok(())
    }

    async fn curate(&self) {
        loop {
            if let Ok(Some(lease)) = self.leases.take("curator").await {
                let run = async {
                    let agent = self.agents.agent().await?;
                    if let Err(error) = self.end_forgotten_sessions(&agent).await {
                        tracing::warn!(%error, "sessions that a crash left open were not ended");
                    }
                    agent.curate_if_due().await
                };
                let ran = tokio::select! {
                    ran = run => ran,
                    () = self.leases.lost(&lease) => Ok(None),
                };
                match ran {
                    Ok(Some(report)) => tracing::info!("the curator ran: {}", report.summary()),
                    Ok(None) => {}
                    Err(error) => tracing::warn!(%error, "the curator did not run"),
                }
                self.leases.release(lease).await;
            }
            sleep(CURATOR_CHECK).await;
        }
    }

    async fn shut_down(self: &Arc<Self>) {
        self.draining.cancel();
        if timeout(self.settings().drain_timeout, self.turns.idle()).await.is_err() {
            self.interrupting.cancel();
            let _ = timeout(GRACE, self.turns.idle()).await;
        }
        let (posted, _) = tokio::join!(
            timeout(GRACE, self.posts.idle()),
            timeout(GRACE, self.end_all_sessions())
        );
        if posted.is_err() {
            tracing::warn!("some replies stay in the outbox until the next start");
        }
        self.halt.cancel();
        let _ = timeout(GRACE, self.leases.leave()).await;
    }
}
