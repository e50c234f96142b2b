//! The task that sees a turn through, and keeps the store abreast of it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use hermes_core::types::{CancelToken, Usage};
use hermes_core::{Event, Outcome, Turn, TurnEnd};
use http::StatusCode;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::time::Instant;

use super::room::Room;
use super::{Ending, Entry, Kind, RunEvent, Update};
use crate::api::Result;
use crate::api::builder::State;
use crate::api::call::Call;
use crate::api::error::ApiError;
use crate::api::idempotency::Effects;
use crate::api::records::{self, HEARTBEAT, POLL};
use crate::{GatewayErrorKind, lock};

/// After this many events, a tool's progress is no longer reported.
const MAX_EVENTS_WITH_PROGRESS: u32 = 50_000;

pub(super) struct Runner {
    state: Arc<State>,
    effects: Effects,
    entry: Entry,
    /// The version of the stored entry, which changes if the run is given up for dead or erased.
    version: u64,
    stop: CancelToken,
    /// Where events go. With no client they go to the store.
    client: Option<UnboundedSender<Update>>,
    unsaved: Mutex<Vec<RunEvent>>,
}

/// How far a turn has come.
struct Progress {
    seq: u32,
    usage: Usage,
}

impl Runner {
    pub(super) fn new(
        call: &Call,
        entry: Entry,
        version: u64,
        stop: CancelToken,
        client: Option<UnboundedSender<Update>>,
    ) -> Self {
        let (state, effects) = (call.state.clone(), call.effects.clone());
        Self { state, effects, entry, version, stop, client, unsaved: Mutex::default() }
    }

    pub(super) async fn run(mut self, turn: Turn, asked: UnboundedReceiver<Kind>, permit: Room) {
        let (started, ended) = (Instant::now(), CancelToken::new());
        let mut progress = Progress { seq: 1, usage: Usage::default() };
        self.state.metrics.active_runs.inc();
        let pumping = async {
            let result = self.pump(turn, asked, &mut progress).await;
            ended.cancel();
            result
        };
        let (result, ()) = tokio::join!(pumping, self.keep(&ended));
        let usage = result.as_ref().map_or(progress.usage, |outcome| outcome.usage);
        let (status, kind, result) = self.judge(result, usage);
        self.state.metrics.active_runs.dec();
        self.state.metrics.ran(status, &usage, started.elapsed());

        let last = self.entry.event(progress.seq + 1, kind);
        self.entry.last = Some(last.clone());
        let batch = self
            .entry
            .save(self.entry.log(self.entry.unchanged(self.version), &lock(&self.unsaved)));
        // A client that learns of the end finds room for its next turn, and the end in the store.
        drop(permit);
        let saved = self.state.store.commit(batch.clone()).await;
        if let Some(client) = self.client.take() {
            drop(client.send(Update::End(last, result)));
        }
        let patience = Duration::from_secs(300);
        if saved.is_err()
            && let Err(error) = records::commit_patiently(&*self.state.store, batch, patience).await
        {
            tracing::warn!(%error, run = self.entry.id, "the end of a run was not saved");
        }
    }

    async fn pump(
        &self,
        mut turn: Turn,
        mut asked: UnboundedReceiver<Kind>,
        progress: &mut Progress,
    ) -> Result<Outcome> {
        let mut stopping = false;
        loop {
            let kind = tokio::select! {
                biased;
                () = self.stop.cancelled(), if !stopping => {
                    turn.cancel();
                    stopping = true;
                    None
                }
                () = self.effects.superseded.cancelled(), if !stopping => {
                    self.stop.cancel();
                    None
                }
                event = turn.next() => match event {
                    Some(Ok(Event::Done(outcome))) => return Ok(outcome),
                    Some(Ok(Event::Replied { usage, .. })) => {
                        progress.usage += usage;
                        None
                    }
                    Some(Ok(event)) => Kind::of(event),
                    Some(Err(error)) => return Err(error.into()),
                    None => return Err(ApiError::internal("the turn ended without a result")),
                },
                Some(kind) = asked.recv() => Some(kind),
            };
            // A call's request comes after the call's start, and before its end.
            if matches!(kind, Some(Kind::ToolCompleted { .. })) {
                while let Ok(earlier) = asked.try_recv() {
                    self.report(earlier, progress);
                }
            }
            kind.into_iter().for_each(|kind| self.report(kind, progress));
        }
    }

    fn report(&self, kind: Kind, progress: &mut Progress) {
        match kind {
            Kind::ToolStarted { .. } => self.effects.note_action(),
            Kind::ToolCompleted { error, .. } => self.state.metrics.called_tool(error),
            Kind::ToolProgress { .. } if progress.seq > MAX_EVENTS_WITH_PROGRESS => return,
            _ => {}
        }
        progress.seq += 1;
        let event = self.entry.event(progress.seq, kind);
        match &self.client {
            Some(client) => drop(client.send(Update::Event(event))),
            None => lock(&self.unsaved).push(event),
        }
    }

    /// Until the turn ends: saves its events, renews its lease, and looks for a wish to stop it.
    async fn keep(&self, ended: &CancelToken) {
        let (store, mut renewed) = (&*self.state.store, Instant::now());
        while ended.run(tokio::time::timeout(POLL, self.state.signalled.notified())).await.is_some()
        {
            if let Some(Ok(true)) = ended.run(self.entry.is_stopping(store)).await {
                self.stop.cancel();
            }
            let events = lock(&self.unsaved).clone();
            if events.is_empty() && renewed.elapsed() < HEARTBEAT {
                continue;
            }
            let batch = self.entry.log(self.entry.unchanged(self.version), &events);
            match store.commit(self.entry.renew(batch)).await {
                Ok(_) => {
                    lock(&self.unsaved).drain(..events.len());
                    renewed = Instant::now();
                }
                Err(error) if error.kind() == GatewayErrorKind::Conflict => {
                    self.effects.superseded.cancel()
                }
                Err(error) => tracing::debug!(%error, "a run's progress was not saved yet"),
            }
        }
    }

    /// The status that the run ends in, its last event, and what its client gets.
    fn judge(
        &self,
        result: Result<Outcome>,
        usage: Usage,
    ) -> (&'static str, Kind, Result<Outcome>) {
        let output = result.as_ref().ok().map(|outcome| outcome.text.clone());
        let mut ending = Ending { output, usage: Some(usage.into()), error: None, code: None };
        let cancelled = result.as_ref().is_ok_and(|outcome| outcome.end == TurnEnd::Cancelled);
        let error = match result {
            Ok(outcome) if outcome.end == TurnEnd::Complete => {
                return ("completed", Kind::Completed(ending), Ok(outcome));
            }
            Ok(_) if cancelled && self.state.closing.is_cancelled() => ApiError::shutting_down(),
            Ok(_) if cancelled && self.effects.superseded.is_cancelled() => {
                ApiError::unavailable("a run lost its lease")
            }
            Ok(outcome) if cancelled => {
                ApiError::new(StatusCode::CONFLICT, "cancelled", outcome.end).without_retry()
            }
            Ok(outcome) => {
                (ending.error, ending.code) =
                    (Some(outcome.end.to_string()), Some("incomplete".into()));
                return ("incomplete", Kind::Failed(ending), Ok(outcome));
            }
            // The session's lease was lost, as when the database restarts.
            Err(error) if error.is_conflict() => ApiError::unavailable(error.detail.message),
            Err(error) => error,
        };
        let error = self.effects.failed(error).shown_to(&self.entry.user);
        ending.error = Some(error.detail.message.clone());
        ending.code = Some(error.detail.code.into());
        match cancelled {
            true => ("cancelled", Kind::Cancelled(ending), Err(error)),
            false => ("failed", Kind::Failed(ending), Err(error)),
        }
    }
}
