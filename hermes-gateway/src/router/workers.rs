//! One task for each lane that has work, and none for the rest.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};

use futures::FutureExt;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::retry::pause;
use crate::{GatewayError, GatewayErrorKind, lock};

#[derive(Clone)]
pub(super) struct Workers {
    lanes: Arc<Mutex<HashMap<String, watch::Sender<()>>>>,
    tasks: TaskTracker,
    halt: CancellationToken,
}

impl Workers {
    pub(super) fn new(halt: CancellationToken) -> Self {
        let tasks = TaskTracker::new();
        tasks.close();
        Self { lanes: Arc::default(), tasks, halt }
    }

    /// Sees to it that `work` runs for `lane` after this call, and is repeated until it succeeds.
    pub(super) fn wake<F>(&self, lane: &str, work: impl Fn() -> F + Send + 'static)
    where
        F: Future<Output = Result<(), GatewayError>> + Send,
    {
        let mut lanes = lock(&self.lanes);
        if let Some(bell) = lanes.get(lane) {
            return bell.send_replace(());
        }
        let (bell, mut rung) = watch::channel(());
        lanes.insert(lane.to_owned(), bell);
        drop(lanes);
        let (lanes, lane) = (self.lanes.clone(), lane.to_owned());
        self.spawn(async move {
            let mut failures = 0_u32;
            loop {
                rung.mark_unchanged();
                let panicked = |_| Err(GatewayError::new(GatewayErrorKind::Unavailable, "a panic"));
                if let Err(error) =
                    AssertUnwindSafe(work()).catch_unwind().await.unwrap_or_else(panicked)
                {
                    failures = failures.saturating_add(1);
                    if failures.is_power_of_two() {
                        tracing::warn!(%error, chat = lane, failures, "a chat's queue is held up");
                    }
                    tokio::time::sleep(pause(failures, &error)).await;
                    continue;
                }
                failures = 0;
                let mut lanes = lock(&lanes);
                if !rung.has_changed().unwrap_or(false) {
                    lanes.remove(&lane);
                    return;
                }
            }
        });
    }

    /// Runs a task that [`idle`](Self::idle) waits for, and that a halt drops.
    pub(super) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.halt.clone().run_until_cancelled_owned(task));
    }

    /// Changes whenever the lane is woken, for as long as its task runs.
    pub(super) fn bell(&self, lane: &str) -> Option<watch::Receiver<()>> {
        lock(&self.lanes).get(lane).map(watch::Sender::subscribe)
    }

    pub(super) async fn idle(&self) {
        self.tasks.wait().await;
    }
}
