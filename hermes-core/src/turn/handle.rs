//! Starting a turn's task, and the caller's end of it.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, ready};

use futures::{FutureExt, Stream, StreamExt};
use hermes_types::{CancelToken, Message, Notice};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tracing::Instrument;
use tracing::field::Empty;

use super::run;
use super::typed::Shape;
use crate::budget::Meter;
use crate::error::panic_message;
use crate::event::Events;
use crate::session::SessionContext;
use crate::{AgentError, AgentErrorKind, Event, Outcome, Session, lock};

/// With this many events unread, progress notices are left out.
const MAX_BACKLOG: usize = 256;

pub(crate) enum Input {
    Message(Message),
    /// The user's last message once more.
    Retry,
}

/// A turn that is about to start.
pub(crate) struct TurnRequest {
    pub(crate) session: Session,
    pub(crate) input: Input,
    pub(crate) shape: Option<Shape>,
    pub(crate) meter: Meter,
    pub(crate) cancel: CancelToken,
    pub(crate) events: Events,
}

impl TurnRequest {
    pub(crate) fn new(session: &Session, input: Input) -> Self {
        Self {
            session: session.clone(),
            input,
            shape: None,
            meter: Meter::new(session.context.options.budget),
            cancel: lock(&session.context.control).cancel.child(),
            events: Events::default(),
        }
    }

    pub(crate) async fn run(self) -> Result<Outcome, AgentError> {
        self.spawn().await
    }

    pub(crate) fn stream(mut self) -> Turn {
        let (sender, events) = mpsc::unbounded_channel();
        let backlog = Arc::new(AtomicUsize::new(0));
        let unread = backlog.clone();
        self.events = Events::to(move |event| {
            if !event.is_progress() || unread.load(Ordering::Relaxed) < MAX_BACKLOG {
                unread.fetch_add(1, Ordering::Relaxed);
                // Fails only when the `Turn` is gone, which cancels the task.
                drop(sender.send(event));
            }
        });
        Turn { task: Some(self.spawn()), events, backlog, last: None }
    }

    fn spawn(self) -> Running {
        let (session, cancel) = (self.session.context.clone(), self.cancel.clone());
        let span = tracing::info_span!(
            "invoke_agent",
            otel.name = "invoke_agent hermes",
            gen_ai.operation.name = "invoke_agent",
            gen_ai.agent.name = "hermes",
            gen_ai.conversation.id = session.id.as_str(),
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            "error.type" = Empty,
        );
        let listening = Listening::new(session.clone());
        let work = async move {
            let outcome = run::turn(self, listening).instrument(span.clone()).await;
            match &outcome {
                Ok(outcome) => span
                    .record("gen_ai.usage.input_tokens", outcome.usage.input_tokens)
                    .record("gen_ai.usage.output_tokens", outcome.usage.output_tokens),
                Err(error) => span.record("error.type", tracing::field::debug(error.kind())),
            };
            outcome
        };
        Running { task: session.agent.0.background.spawn(Box::pin(work)), cancel }
    }
}

/// Counts a turn as one that takes steering, from its request until it has given its answer.
pub(super) struct Listening(Option<Arc<SessionContext>>);

impl Listening {
    fn new(session: Arc<SessionContext>) -> Self {
        lock(&session.control).turns += 1;
        Self(Some(session))
    }

    /// Takes the messages that have come.
    pub(super) fn take(&self) -> Vec<Message> {
        self.0
            .as_ref()
            .map(|session| std::mem::take(&mut lock(&session.control).steering))
            .unwrap_or_default()
    }

    /// Stops listening, unless a message is waiting.
    pub(super) fn try_stop(&mut self) -> bool {
        let Some(session) = self.0.clone() else { return true };
        let mut control = lock(&session.control);
        if control.steering.is_empty() {
            control.turns -= 1;
            self.0 = None;
        }
        self.0.is_none()
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        let Some(session) = &self.0 else { return };
        let mut control = lock(&session.control);
        control.turns -= 1;
        // The turn never began, and no other waits that could take its messages.
        let unsent =
            if control.turns == 0 { std::mem::take(&mut control.steering) } else { Vec::new() };
        drop(control);
        for message in unsent {
            session.notify(Notice::Warning(format!(
                "The turn ended before this was sent: {}",
                message.own_text()
            )));
        }
    }
}

/// A turn's task. Dropping it before the end cancels the turn.
struct Running {
    task: JoinHandle<Result<Outcome, AgentError>>,
    cancel: CancelToken,
}

impl Future for Running {
    type Output = Result<Outcome, AgentError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let ended = ready!(self.task.poll_unpin(cx));
        // What the turn left running on purpose, such as a background process, is not cancelled.
        self.cancel = CancelToken::new();
        Poll::Ready(ended.unwrap_or_else(|error| {
            let message = match error.try_into_panic() {
                Ok(panic) => format!("the turn panicked: {}", panic_message(&*panic)),
                Err(_) => "the runtime shut down during the turn".into(),
            };
            Err(AgentError::new(AgentErrorKind::Internal, message))
        }))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}

/// A running turn, as a [`Stream`] of events that ends with [`Event::Done`] or an error.
///
/// The turn goes on whether or not its events are read. Dropping this cancels it: the reply's
/// stream closes, tools are stopped, and the session stays valid.
#[must_use = "dropping a turn cancels it"]
pub struct Turn {
    task: Option<Running>,
    events: mpsc::UnboundedReceiver<Event>,
    backlog: Arc<AtomicUsize>,
    last: Option<Result<Event, AgentError>>,
}

impl Turn {
    /// The next event, or `None` after the last. Safe to use in `select!`.
    pub async fn next(&mut self) -> Option<Result<Event, AgentError>> {
        StreamExt::next(self).await
    }

    /// Skips the remaining events and gives the outcome.
    pub async fn outcome(mut self) -> Result<Outcome, AgentError> {
        while let Some(event) = self.next().await {
            if let Event::Done(outcome) = event? {
                return Ok(outcome);
            }
        }
        Err(AgentError::invalid("the turn's last event has already been read"))
    }

    /// Cancels the turn. Its remaining events, and its outcome, can still be read.
    pub fn cancel(&self) {
        self.task.iter().for_each(|running| running.cancel.cancel());
    }
}

impl Stream for Turn {
    type Item = Result<Event, AgentError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if let Some(Poll::Ready(outcome)) = self.task.as_mut().map(|task| task.poll_unpin(cx)) {
            self.task = None;
            self.last = Some(outcome.map(Event::Done));
            self.events.close();
        }
        match ready!(self.events.poll_recv(cx)) {
            Some(event) => {
                self.backlog.fetch_sub(1, Ordering::Relaxed);
                Poll::Ready(Some(Ok(event)))
            }
            None if self.task.is_some() => Poll::Pending,
            None => Poll::Ready(self.last.take()),
        }
    }
}

impl fmt::Debug for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Turn").finish_non_exhaustive()
    }
}
