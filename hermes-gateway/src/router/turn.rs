//! Following a running turn: typing, the reply as it grows, and `/stop`.

use std::future::pending;
use std::time::Duration;

use hermes_core::{AgentError, Event, Notice, Outcome, Turn, TurnEnd};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::asking::Share;
use super::lane::{Visit, interrupted};
use super::outbox::{Draft, MEDIA, reply_to};
use super::seats::Seat;
use super::{Letter, keys};
use crate::{GatewayError, GatewayErrorKind, Outgoing, lock};

const TYPING_INTERVAL: Duration = Duration::from_secs(4);
/// A reply that is complete sooner after its first word is sent whole.
const FIRST_DRAFT: Duration = Duration::from_millis(600);

/// The text of the model's present reply, and how much of it the chat has seen.
struct Stream {
    text: String,
    draft: Option<Draft>,
    /// `None` if the channel, the settings or a refusal rule drafts out.
    interval: Option<Duration>,
    /// When the text, which has changed, is next shown.
    due: Option<Instant>,
    not_before: Instant,
}

impl Visit<'_> {
    /// Runs the turn to its end, and gives the reply.
    pub(super) async fn follow(
        &self,
        seat: &Seat,
        turn: Turn,
        slot: OwnedSemaphorePermit,
    ) -> Letter {
        lock(&seat.slot).permit = Some(slot);
        let interval = self.door.channel.edit_interval(&self.message.chat);
        let interval = interval.filter(|_| self.router.settings().streaming);
        let (text, not_before) = (String::new(), Instant::now());
        let mut stream = Stream { text, draft: None, interval, due: None, not_before };
        let stopping = async {
            self.stop_requested().await;
            seat.session.cancel();
            pending().await
        };
        let outcome = tokio::select! {
            outcome = self.read_events(turn, &mut stream) => outcome,
            never = stopping => never,
            never = self.keep_typing(seat) => never,
            never = self.keep_slot(seat) => never,
        };
        lock(&seat.slot).permit = None;
        seat.touch();

        let mut letter = match outcome {
            Ok(outcome) => {
                let (end, calls) = (outcome.end, outcome.model_calls);
                tracing::info!(session = %seat.session.id(), chat = self.lane, ?end, calls, "turn");
                let letter = self.say(&self.word(outcome));
                self.router.gateway.with_files(letter, &self.user, seat.session.id()).await
            }
            Err(error) if error.kind() == hermes_core::AgentErrorKind::Store => {
                self.say(&format!("{}\n\n{}", interrupted(self.message), self.explain(&error)))
            }
            Err(error) => self.say(&self.explain(&error)),
        };
        letter.draft = stream.draft;
        letter
    }

    fn word(&self, outcome: Outcome) -> String {
        let remark = match outcome.end {
            TurnEnd::Complete if outcome.text.trim().is_empty() => "I have nothing to add.".into(),
            TurnEnd::Complete => return outcome.text,
            TurnEnd::Cancelled if self.router.interrupting.is_cancelled() => {
                interrupted(self.message)
            }
            TurnEnd::Cancelled => "Stopped.".into(),
            other => format!("I stopped here, because {other}."),
        };
        format!("{}\n\n{remark}", outcome.text).trim_start().to_owned()
    }

    async fn stop_requested(&self) {
        let (router, key) = (self.router, keys::stop(self.key));
        let by_user = async {
            let Some(mut bell) = router.turns.bell(self.lane) else { return pending().await };
            while !router.store().get(&key).await.is_ok_and(|stop| stop.is_some()) {
                if bell.changed().await.is_err() {
                    return;
                }
            }
        };
        tokio::select! {
            () = by_user => {}
            () = router.interrupting.cancelled() => {}
            () = router.leases.lost(self.lease) => {}
        }
    }

    /// After a question the turn goes on at once, and counts against the limit again when it can.
    async fn keep_slot<T>(&self, seat: &Seat) -> T {
        let needs_one = |share: &Share| share.permit.is_none() && share.open_questions == 0;
        loop {
            sleep(FIRST_DRAFT).await;
            if needs_one(&lock(&seat.slot)) {
                let permit = self.router.slots.clone().acquire_owned().await.ok();
                let mut share = lock(&seat.slot);
                if needs_one(&share) {
                    share.permit = permit;
                }
            }
        }
    }

    async fn keep_typing<T>(&self, seat: &Seat) -> T {
        loop {
            if lock(&seat.slot).open_questions == 0 {
                let _ = timeout(TYPING_INTERVAL, self.door.channel.show_typing(&self.message.chat))
                    .await;
            }
            sleep(TYPING_INTERVAL).await;
        }
    }

    async fn read_events(
        &self,
        mut turn: Turn,
        stream: &mut Stream,
    ) -> Result<Outcome, AgentError> {
        loop {
            let event = tokio::select! {
                biased;
                event = turn.next() => event,
                () = sleep_until(stream.due.unwrap_or(stream.not_before)), if stream.due.is_some() => {
                    self.show(stream).await;
                    continue;
                }
            };
            let Some(event) = event else { return turn.outcome().await };
            match event? {
                Event::Done(outcome) => return Ok(outcome),
                Event::Text(more) if stream.interval.is_some() => {
                    stream.text.push_str(&more);
                    let soonest = stream.not_before.max(Instant::now() + FIRST_DRAFT);
                    stream.due.get_or_insert(soonest);
                }
                Event::Restart => stream.text.clear(),
                // What was said before the call stays, and the answer comes below any questions.
                Event::ToolStarted { .. } => {
                    let is_held_up =
                        stream.not_before > Instant::now() + stream.interval.unwrap_or_default();
                    if stream.draft.is_some() && stream.due.is_some() && !is_held_up {
                        self.show(stream).await;
                    }
                    (stream.text, stream.draft, stream.due) = Default::default();
                }
                Event::ToolFinished { result, .. } => {
                    tracing::info!(
                        chat = self.lane,
                        tool = result.name,
                        failed = result.is_error,
                        "tool call"
                    );
                }
                Event::Notice(Notice::Warning(text)) => tracing::warn!(chat = self.lane, "{text}"),
                _ => {}
            }
        }
    }

    /// Shows as much of the text as one message holds. The rest comes with the finished reply.
    async fn show(&self, stream: &mut Stream) {
        stream.due = None;
        let Some(interval) = stream.interval else { return };
        let lines = stream.text.split_inclusive('\n');
        let prose: String = lines.filter(|line| !line.trim_start().starts_with(MEDIA)).collect();
        let first = self.door.channel.render(&prose).into_iter().next();
        let is_news = |text: &String| {
            !text.trim().is_empty()
                && stream.draft.as_ref().is_none_or(|draft| draft.shown != *text)
        };
        let Some(text) = first.filter(is_news) else { return };
        let shown = self.send_draft(text, &mut stream.draft).await;
        stream.not_before = Instant::now() + interval;
        match shown {
            Ok(()) => {}
            Err(error) if error.kind() == GatewayErrorKind::Unavailable => {
                stream.not_before += error.retry_after().unwrap_or_default();
                stream.due = Some(stream.not_before);
            }
            Err(_) => stream.interval = None,
        }
    }

    async fn send_draft(
        &self,
        text: String,
        draft: &mut Option<Draft>,
    ) -> Result<(), GatewayError> {
        let mut message = Outgoing::new(self.message.chat.clone(), text);
        if let Some(draft) = draft {
            message.replaces = Some(draft.id.clone());
            // If the answer is lost, it is unknown what the message shows.
            draft.shown.clear();
            self.door.channel.send(&message).await?;
            draft.shown = message.text;
            return Ok(());
        }
        if !self.router.gateway.outbox(self.lane).await?.is_empty() {
            return Err(GatewayError::new(
                GatewayErrorKind::Unavailable,
                "earlier replies go first",
            ));
        }
        message.reply_to = reply_to(self.message);
        let Some(id) = self.door.channel.send(&message).await?.id else {
            return Err(GatewayError::new(GatewayErrorKind::Unsupported, "the message has no id"));
        };
        let remember = self.lease.batch().put(keys::draft(self.lane), id.as_str().into());
        *draft = Some(Draft { id, shown: message.text });
        self.router.store().commit(remember).await.map(drop)
    }
}
