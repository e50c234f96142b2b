//! Leases: one holder to a name, among all replicas.
//!
//! A lease is a row that its process renews. Another may take it when it has run out, as when the
//! holder stalls, or at once when the holder's connection has closed, which an advisory lock shows.
//! Neither proves that the holder has stopped, so every write checks the row in its own transaction.
//! Only the server's clock is used.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::sync::{Mutex as Queue, Notify, OwnedMutexGuard};
use tokio::time::Instant;

use crate::connection::{Connection, Pool};
use crate::schema::Schema;
use crate::{DatabaseError, DatabaseErrorKind, args, held};

pub(crate) const SCHEMA: Schema = Schema {
    name: "leases",
    steps: &["CREATE TABLE leases (
        name text PRIMARY KEY,
        token bigint NOT NULL UNIQUE,
        holder bigint NOT NULL,
        renewed_at timestamptz NOT NULL,
        expires_at timestamptz NOT NULL)"],
};

/// A row with our own `holder` is one that was dropped, since callers queue within the process. A
/// restart of the server ends every advisory lock, and says nothing of the holders.
const TAKE: &str = "
    WITH taken AS (
        UPDATE leases SET token = $2, holder = $3, renewed_at = now(),
            expires_at = now() + make_interval(secs => $4)
        WHERE name = (SELECT name FROM leases WHERE name = $1 AND CASE
                WHEN holder = $3 OR expires_at < now() THEN true
                WHEN renewed_at < pg_postmaster_start_time() THEN false
                ELSE pg_try_advisory_xact_lock(holder) END
            FOR UPDATE SKIP LOCKED)
        RETURNING 1),
    made AS (
        INSERT INTO leases SELECT $1, $2, $3, now(), now() + make_interval(secs => $4)
        WHERE NOT EXISTS (SELECT FROM leases WHERE name = $1)
        ON CONFLICT DO NOTHING RETURNING 1)
    SELECT FROM taken UNION ALL SELECT FROM made";

const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// Takes, renews and gives back this process's leases, on a connection that nothing else can use up.
pub(crate) struct Keeper {
    pool: Pool,
    holder: i64,
    last_token: AtomicI64,
    life: Duration,
    state: Mutex<State>,
    wake: Notify,
}

#[derive(Default)]
struct State {
    /// By token.
    held: HashMap<i64, String>,
    dropped: Vec<i64>,
    queues: HashMap<String, Weak<Queue<()>>>,
    task: Option<tokio::task::JoinHandle<()>>,
}

fn random() -> i64 {
    // The standard hasher's keys come from the operating system.
    RandomState::new().hash_one(()).cast_signed()
}

impl Keeper {
    /// `pool` makes a pool of one connection that runs the given statements first.
    pub(crate) fn new(
        life: Duration,
        pool: impl FnOnce(&str) -> Result<Pool, DatabaseError>,
    ) -> Result<Arc<Self>, DatabaseError> {
        let holder = random() & i64::MAX;
        // A lease that a crash of the server loses only fails its holder's next write.
        let setup =
            format!("SET synchronous_commit = off; SELECT pg_advisory_lock_shared({holder})");
        Ok(Arc::new(Self {
            pool: pool(&setup)?,
            holder,
            last_token: random().into(),
            life,
            state: Mutex::default(),
            wake: Notify::new(),
        }))
    }

    pub(crate) async fn acquire(self: &Arc<Self>, name: &str) -> Result<Lease, DatabaseError> {
        let lease = self.hope(self.queue(name).lock_owned().await);
        let mut pause = Duration::from_millis(5);
        while !self.take(name, &lease).await? {
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        Ok(lease)
    }

    pub(crate) async fn try_acquire(
        self: &Arc<Self>,
        name: &str,
    ) -> Result<Option<Lease>, DatabaseError> {
        let Ok(turn) = self.queue(name).try_lock_owned() else { return Ok(None) };
        let lease = self.hope(turn);
        Ok(self.take(name, &lease).await?.then_some(lease))
    }

    /// A lease exists before its row, so that the row goes also if the caller gives up meanwhile.
    fn hope(self: &Arc<Self>, turn: OwnedMutexGuard<()>) -> Lease {
        let token = self.last_token.fetch_add(1, Ordering::Relaxed);
        Lease { keeper: self.clone(), token, _turn: turn }
    }

    async fn take(self: &Arc<Self>, name: &str, lease: &Lease) -> Result<bool, DatabaseError> {
        let mut db = self.pool.get().await?;
        let life = self.life.as_secs_f64();
        if db.first(TAKE, args![name, lease.token, self.holder, life]).await?.is_none() {
            return Ok(false);
        }
        let mut state = held(&self.state);
        state.held.insert(lease.token, name.into());
        self.keep(&mut state);
        Ok(true)
    }

    fn queue(&self, name: &str) -> Arc<Queue<()>> {
        let queues = &mut held(&self.state).queues;
        if let Some(queue) = queues.get(name).and_then(Weak::upgrade) {
            return queue;
        }
        if queues.len() == queues.capacity() {
            queues.retain(|_, queue| queue.strong_count() > 0);
        }
        let queue = Arc::default();
        queues.insert(name.into(), Arc::downgrade(&queue));
        queue
    }

    /// Makes sure that the background task runs.
    fn keep(self: &Arc<Self>, state: &mut State) {
        if state.task.as_ref().is_none_or(|task| task.is_finished())
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            state.task = Some(runtime.spawn(self.clone().tend()));
        }
    }

    async fn tend(self: Arc<Self>) {
        let mut due = Instant::now() + self.life / 4;
        loop {
            let _ = tokio::time::timeout_at(due, self.wake.notified()).await;
            let dropped = std::mem::take(&mut held(&self.state).dropped);
            // Also what processes that ended left behind.
            let release = "DELETE FROM leases WHERE token IN (SELECT token FROM leases
                WHERE token = ANY($1) OR expires_at < now() - interval '1 day'
                FOR UPDATE SKIP LOCKED)";
            // One that stays runs out.
            if !dropped.is_empty()
                && let Err(error) =
                    async { self.pool.get().await?.run(release, args![&dropped[..]]).await }.await
            {
                tracing::debug!(%error, "leases were not given back");
            }
            if Instant::now() >= due {
                let renewed = self.renew().await;
                let renewed = renewed.inspect_err(|error| tracing::debug!(%error, "no renewal"));
                due = Instant::now() + self.life / if renewed.is_ok() { 4 } else { 20 };
            }
            let mut state = held(&self.state);
            if state.held.is_empty() && state.dropped.is_empty() {
                state.task = None;
                return;
            }
        }
    }

    async fn renew(&self) -> Result<(), DatabaseError> {
        let tokens: Vec<i64> = held(&self.state).held.keys().copied().collect();
        let renew = "
            WITH renewed AS (
                UPDATE leases SET renewed_at = now(), expires_at = now() + make_interval(secs => $2)
                WHERE token = ANY($1) RETURNING token)
            SELECT unnest($1) EXCEPT SELECT token FROM renewed";
        let mut db = self.pool.get().await?;
        for row in db.all(renew, args![&tokens[..], self.life.as_secs_f64()]).await? {
            if let Some(lease) = held(&self.state).held.remove(&row.get::<i64>(0)?) {
                tracing::warn!(lease, "another replica has taken over");
            }
        }
        Ok(())
    }
}

/// The sole right to a name. It is renewed until it is dropped.
pub struct Lease {
    keeper: Arc<Keeper>,
    token: i64,
    _turn: OwnedMutexGuard<()>,
}

impl Lease {
    /// Fails if the lease has been taken over, and otherwise keeps that from happening until the
    /// transaction of `db` ends.
    pub async fn fence(&self, db: &mut Connection) -> Result<(), DatabaseError> {
        let check = "SELECT FROM leases WHERE token = $1 FOR KEY SHARE";
        db.first(check, args![self.token]).await?.map(drop).ok_or_else(|| {
            let message = "another replica has taken this work over, so nothing was written";
            DatabaseError::new(DatabaseErrorKind::LeaseLost, message)
        })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut state = held(&self.keeper.state);
        state.held.remove(&self.token);
        state.dropped.push(self.token);
        self.keeper.keep(&mut state);
        self.keeper.wake.notify_one();
    }
}
