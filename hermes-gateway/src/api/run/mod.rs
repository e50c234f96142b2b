//! Runs: every turn that the API starts, whichever route asked for it.

mod asking;
mod event;
mod ledger;
mod plan;
mod room;
mod runner;

use futures::Stream;
use hermes_core::types::CancelToken;
use hermes_core::{Outcome, Session};
use tokio::sync::mpsc;

pub(super) use asking::Waiting;
pub(super) use event::{Ending, Kind, RunEvent, RunUsage};
pub(super) use ledger::{Entry, RunStatus};
pub(super) use plan::{Mark, Place, Plan, SOURCE, chosen_id};

use super::call::Call;
use super::error::ApiError;
use super::reply::OfRun;
use super::{Result, records};
use crate::Batch;
use asking::Asker;
use runner::Runner;

/// What a run's client does meanwhile.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Client {
    /// It waits for the answer, and cannot be asked anything.
    Waits,
    /// It reads the events, and answers approvals and questions.
    Listens,
    /// It goes away. The events are kept in the store, where it may follow them.
    Leaves,
}

pub(super) enum Update {
    Event(RunEvent),
    /// The last event, with the outcome of a turn that was neither cancelled nor failed.
    End(RunEvent, Result<Outcome>),
}

/// The client's end of a run. Dropping it cancels the run, unless the client [leaves](Client::Leaves).
pub(super) struct Running {
    pub(super) id: String,
    pub(super) session: Session,
    updates: mpsc::UnboundedReceiver<Update>,
    stop: Option<CancelToken>,
}

pub(super) async fn start(call: &Call, plan: Plan, client: Client) -> Result<Running> {
    let state = &call.state;
    let permit = room::Room::take(state, &call.user)?;
    let id = records::random_id("run_")?;
    let (events, asked) = mpsc::unbounded_channel();
    let asker = Asker { state: state.clone(), run: id.clone(), events };
    // The answer to a client that leaves is saved at once, so its key needs no guard.
    let guard = (client != Client::Leaves && call.effects.has_key()).then(|| call.effects.clone());
    let (session, message) =
        plan.open(call, (client != Client::Waits).then_some(asker), guard).await?;
    call.effects.session.get_or_init(|| session.id().to_string());

    let entry = Entry {
        id: id.clone(),
        user: call.user.clone(),
        session: session.id().to_string(),
        created_at: records::now(),
        last: None,
    };
    let first = entry.event(1, Kind::Started { input: message.own_text().into() });
    let logged = if client == Client::Leaves { std::slice::from_ref(&first) } else { &[] };
    let version = state.store.commit(entry.save(entry.log(Batch::new(), logged))).await?;

    let (sender, updates) = mpsc::unbounded_channel();
    drop(sender.send(Update::Event(first)));
    let stop = state.closing.child();
    let stays = client != Client::Leaves;
    let runner = Runner::new(call, entry, version, stop.clone(), stays.then_some(sender));
    state.tasks.spawn(runner.run(session.stream(message), asked, permit));
    Ok(Running { id, session, updates, stop: stays.then_some(stop) })
}

impl Running {
    pub(super) async fn next(&mut self) -> Option<Update> {
        self.updates.recv().await
    }

    pub(super) fn into_stream(mut self) -> impl Stream<Item = Update> {
        futures::stream::poll_fn(move |context| Self::poll(&mut self, context))
    }

    fn poll(&mut self, context: &mut std::task::Context<'_>) -> std::task::Poll<Option<Update>> {
        self.updates.poll_recv(context)
    }

    pub(super) async fn outcome(mut self) -> Result<Outcome> {
        while let Some(update) = self.next().await {
            if let Update::End(_, outcome) = update {
                return outcome;
            }
        }
        Err(ApiError::internal("the run ended without a result"))
    }

    /// The reply that `reply` makes of this run, with the headers that name it.
    pub(super) async fn reply<R, F>(self, reply: impl FnOnce(Self) -> F) -> OfRun<R>
    where
        F: Future<Output = Result<R>>,
    {
        OfRun { session: self.session.id().clone(), run: self.id.clone(), reply: reply(self).await }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop.iter().for_each(CancelToken::cancel);
    }
}
