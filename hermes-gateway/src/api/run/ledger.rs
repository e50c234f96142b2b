//! A run as the store knows it, which is all that another process needs to watch and steer it.
//!
//! | Key | Written by | Holds |
//! |---|---|---|
//! | `api/run/RUN` | the runner | its state, at the start and at the end |
//! | `lease/api/run/RUN` | the runner | the same, for as long as the runner lives |
//! | `api/event/RUN/SEQ` | the runner | the events up to `SEQ` |
//! | `api/ask/RUN/REQUEST` | the runner, then anyone | an approval or question, then its answer |
//! | `api/stop/RUN` | anyone | the wish to cancel it |

use std::sync::Arc;

use futures::{Stream, StreamExt, stream};
use hermes_core::UserId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Ending, Kind, RunEvent};
use crate::api::builder::State;
use crate::api::call::Call;
use crate::api::error::ApiError;
use crate::api::records::{self, DAY, LEASE, POLL, encode};
use crate::api::{Result, erasure};
use crate::{Batch, GatewayError, GatewayErrorKind, GatewayStore, RecordQuery};

const LEASES: &str = "lease/api/run/";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(in crate::api) enum RunStatus {
    Started,
    Running,
    WaitingForApproval,
    WaitingForAnswer,
    Stopping,
    Completed,
    Failed,
    Cancelled,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::api) struct Entry {
    pub(in crate::api) id: String,
    pub(in crate::api) user: UserId,
    pub(in crate::api) session: String,
    pub(in crate::api) created_at: f64,
    /// Its last event, once it has ended.
    pub(in crate::api) last: Option<RunEvent>,
}

fn key(run: &str) -> String {
    format!("api/run/{run}")
}

fn lease(run: &str) -> String {
    format!("{LEASES}{run}")
}

fn stop_key(run: &str) -> String {
    format!("api/stop/{run}")
}

fn event_key(run: &str, seq: u32) -> String {
    format!("api/event/{run}/{seq:010}")
}

impl Entry {
    /// The caller's run with the id in the path.
    pub(in crate::api) async fn find(call: &Call) -> Result<Self> {
        let entry = match records::is_id(call.id()) {
            true => Self::read(call.store(), call.id()).await?,
            false => None,
        };
        let entry = entry.filter(|entry| call.scope().covers(&entry.user));
        entry.ok_or_else(|| ApiError::not_found("there is no such run; runs are kept for a day"))
    }

    async fn read(store: &dyn GatewayStore, id: &str) -> Result<Option<Self>, GatewayError> {
        loop {
            if let Some(live) = records::read(store, &lease(id)).await? {
                return Ok(Some(live));
            }
            let Some(record) = store.get(&key(id)).await? else { return Ok(None) };
            let mut entry: Self = records::decode(&record)?;
            if entry.last.is_some() {
                return Ok(Some(entry));
            }
            // The verdict is stored, so a runner that was only stalled finds it, and stops.
            let error =
                Some("the server that ran it stopped; its session can be carried on".into());
            let ending = Ending { error, code: Some("interrupted".into()), ..Ending::default() };
            entry.last = Some(entry.event(u32::MAX, Kind::Failed(ending)));
            match store
                .commit(entry.save(entry.unchanged(record.version).if_absent(lease(id))))
                .await
            {
                Err(error) if error.kind() == GatewayErrorKind::Conflict => {}
                saved => return saved.map(|_| Some(entry)),
            }
        }
    }

    /// If `key` is a run's: the prefixes of its other records that hold what was said.
    pub(in crate::api) fn parts_of(key: &str) -> Vec<String> {
        let parts = |run| vec![lease(run), format!("api/event/{run}/"), format!("api/ask/{run}/")];
        key.strip_prefix("api/run/").map(parts).unwrap_or_default()
    }

    /// A batch that applies only while the stored entry is at `version`.
    pub(super) fn unchanged(&self, version: u64) -> Batch {
        Batch::new().if_version(key(&self.id), version)
    }

    /// The caller's runs that have not ended, in any process, oldest first.
    pub(in crate::api) async fn live(call: &Call, session: Option<&str>) -> Result<Vec<Self>> {
        let records = RecordQuery::new(LEASES).all(call.store()).await?;
        let mut live = records.iter().map(records::decode).collect::<Result<Vec<Self>, _>>()?;
        live.retain(|run| {
            call.scope().covers(&run.user) && session.is_none_or(|s| s == run.session)
        });
        live.sort_by(|a, b| a.created_at.total_cmp(&b.created_at));
        Ok(live)
    }

    pub(in crate::api) async fn stop(&self, state: &State) -> Result<()> {
        state.store.commit(Batch::new().put_for(stop_key(&self.id), encode(&true), DAY)).await?;
        state.signalled.notify_waiters();
        Ok(())
    }

    pub(in crate::api) async fn is_stopping(
        &self,
        store: &dyn GatewayStore,
    ) -> Result<bool, GatewayError> {
        Ok(store.get(&stop_key(&self.id)).await?.is_some())
    }

    pub(super) fn event(&self, seq: u32, kind: Kind) -> RunEvent {
        let (run_id, session_id) = (self.id.clone(), self.session.clone());
        RunEvent { kind, run_id, session_id, seq, timestamp: records::now() }
    }

    /// Saves `events`, if there are any.
    pub(super) fn log(&self, batch: Batch, events: &[RunEvent]) -> Batch {
        match events.last() {
            Some(last) => batch.put_for(event_key(&self.id, last.seq), encode(&events), DAY),
            None => batch,
        }
    }

    /// Adds the sign that it is still running.
    pub(super) fn renew(&self, batch: Batch) -> Batch {
        let batch = batch.renew(key(&self.id), DAY);
        batch.put_for(lease(&self.id), encode(self), LEASE)
    }

    /// Adds the entry itself, at the run's start or end.
    pub(super) fn save(&self, batch: Batch) -> Batch {
        let batch = batch.put_for(key(&self.id), encode(self), DAY);
        let batch = erasure::index(batch, &self.user, &self.session, &key(&self.id), DAY * 2);
        match self.last {
            Some(_) => batch.delete(lease(&self.id)),
            None => self.renew(batch),
        }
    }

    /// Its logged events after `seq` as they come, up to its last. An outage is sat out.
    pub(in crate::api) fn follow(
        self,
        state: Arc<State>,
        seq: u32,
    ) -> impl Stream<Item = RunEvent> {
        let pages = stream::unfold(Some((state, self.id, seq)), async |place| {
            let (state, id, seq) = place?;
            loop {
                match next_page(&*state.store, &id, seq).await {
                    Ok(None) => return None,
                    Ok(Some(page)) => {
                        if let Some(last) = page.last() {
                            let next = (!last.kind.is_last()).then_some((state, id, last.seq));
                            return Some((page, next));
                        }
                    }
                    Err(error) => tracing::debug!(%error, "a run's events cannot be read"),
                }
                if state.closing.is_cancelled() && state.tasks.is_empty() {
                    return None;
                }
                tokio::time::sleep(POLL).await;
            }
        });
        pages.flat_map(stream::iter)
    }
}

async fn next_page(
    store: &dyn GatewayStore,
    id: &str,
    seq: u32,
) -> Result<Option<Vec<RunEvent>>, GatewayError> {
    let Some(entry) = Entry::read(store, id).await? else { return Ok(None) };
    if entry.last.as_ref().is_some_and(|last| last.seq <= seq) {
        return Ok(None);
    }
    let query =
        RecordQuery::new(format!("api/event/{id}/")).with_after(event_key(id, seq)).with_limit(100);
    let mut page: Vec<RunEvent> = Vec::new();
    for record in store.list(&query).await? {
        // A write that seemed to fail was made again, so two records may hold one event.
        let seen = page.last().map_or(seq, |last| last.seq);
        let events: Vec<RunEvent> = records::decode(&record)?;
        page.extend(events.into_iter().filter(|event| event.seq > seen));
    }
    Ok(Some(if page.is_empty() { entry.last.into_iter().collect() } else { page }))
}
