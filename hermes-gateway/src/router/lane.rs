//! Answering a chat's messages in order, each at most once.

use std::sync::Arc;
use std::time::Duration;

use hermes_core::memory::MemoryErrorKind;
use hermes_core::types::text::preview;
use hermes_core::{AgentError, AgentErrorKind, UserId};
use serde_json::json;
use tokio::sync::OwnedSemaphorePermit;

use super::inbox::Waiting;
use super::leases::Lease;
use super::outbox::Draft;
use super::{Letter, Router, keys};
use crate::gateway::Door;
use crate::{GatewayError, GatewayErrorKind, Incoming, Record};

/// How long the rest of an album or of a long paste is waited for.
const GATHERING: Duration = Duration::from_secs(1);
/// Pieces that arrived further apart are separate messages.
const MAX_GAP: jiff::SignedDuration = jiff::SignedDuration::from_secs(3);

/// One message on its way through a turn or a command.
pub(super) struct Visit<'a> {
    pub(super) router: &'a Arc<Router>,
    pub(super) door: &'a Door,
    pub(super) lane: &'a str,
    pub(super) lease: &'a Lease,
    /// Where the message is in the inbox.
    pub(super) key: &'a str,
    pub(super) message: &'a Incoming,
    pub(super) user: UserId,
}

/// Why a visit did not get its answer.
pub(super) enum Setback {
    /// The message stays in the inbox.
    Retry(GatewayError),
    /// The user is told this.
    Refusal(String),
    Agent(AgentError),
}

impl From<GatewayError> for Setback {
    fn from(error: GatewayError) -> Self {
        Self::Retry(error)
    }
}

impl From<AgentError> for Setback {
    fn from(error: AgentError) -> Self {
        match error.memory_error().map(|error| error.kind()) {
            Some(MemoryErrorKind::Unavailable) => {
                Self::Retry(GatewayError::new(GatewayErrorKind::Unavailable, error.to_string()))
            }
            _ => Self::Agent(error),
        }
    }
}

impl Visit<'_> {
    /// What the chat is told. Details, which may name paths and services, are the owner's alone.
    pub(super) fn explain(&self, error: &AgentError) -> String {
        let is_about_input = matches!(
            error.kind(),
            AgentErrorKind::NotFound | AgentErrorKind::AlreadyExists | AgentErrorKind::Vetoed
        ) || error.memory_error().is_some_and(|error| {
            matches!(error.kind(), MemoryErrorKind::Invalid | MemoryErrorKind::Conflict)
        });
        if !is_about_input {
            tracing::warn!(%error, chat = self.lane, "a turn failed");
        }
        match is_about_input || self.is_owner_in_private() {
            true => format!("That failed: {}", hermes_screen::mask_secrets(&error.to_string())),
            false => "That failed on my side. Please try again in a while.".into(),
        }
    }

    pub(super) fn is_owner_in_private(&self) -> bool {
        self.user.is_owner() && !self.message.chat.is_group
    }

    pub(super) fn say(&self, markdown: &str) -> Letter {
        Letter::answer(self.message, markdown)
    }

    /// Does all that may safely be repeated, then awaits `begin`, then does the rest.
    async fn answer(
        &self,
        slot: OwnedSemaphorePermit,
        begin: impl Future<Output = Result<(), GatewayError>>,
    ) -> Result<Letter, Setback> {
        let Some((name, rest)) = self.message.command() else {
            let seat = self.seat().await?;
            let input = self.input(&seat, &self.message.text).await?;
            begin.await?;
            return Ok(self.follow(&seat, seat.session.stream(input), slot).await);
        };
        begin.await?;
        self.command(&name, rest, slot).await
    }
}

pub(super) fn interrupted(message: &Incoming) -> String {
    let words = message.text.split_whitespace().collect::<Vec<_>>().join(" ");
    let what = if words.is_empty() {
        "your file".into()
    } else {
        format!("“{}”", preview(&words, 80))
    };
    format!(
        "I was interrupted while working on {what}. Some of it may have been done, so I have not \
         started over. Send it again if you still want it."
    )
}

/// How many messages at the front of a queue are pieces of one.
fn pieces(queue: &[Waiting]) -> usize {
    let joins = |pair: &&[Waiting]| {
        let (before, after) = (&pair[0].message, &pair[1].message);
        let goes_on = before.may_continue
            && after.command().is_none()
            && pair[1].received_at.duration_since(pair[0].received_at) <= MAX_GAP;
        !pair[0].started
            && before.sender == after.sender
            && (goes_on || before.album.is_some() && before.album == after.album)
    };
    queue.len().min(1 + queue.windows(2).take_while(joins).count())
}

fn join(mut whole: Waiting, piece: Waiting) -> Waiting {
    let text = &mut whole.message.text;
    if !text.is_empty() && !piece.message.text.is_empty() {
        text.push('\n');
    }
    text.push_str(&piece.message.text);
    whole.message.attachments.extend(piece.message.attachments);
    whole
}

fn parse(records: &[Record]) -> Result<Vec<Waiting>, GatewayError> {
    records.iter().map(Record::parse).collect()
}

impl Router {
    pub(super) fn wake_turns(self: &Arc<Self>, lane: &str) {
        let (router, name) = (self.clone(), lane.to_owned());
        self.turns.wake(lane, move || router.clone().empty_inbox(name.clone()));
    }

    async fn empty_inbox(self: Arc<Self>, lane: String) -> Result<(), GatewayError> {
        while !self.draining.is_cancelled() && self.gather(&lane).await? {
            // The slot comes first, so that a busy replica leaves the lane to the others.
            let slot = self.draining.run_until_cancelled(self.slots.clone().acquire_owned()).await;
            let Some(Ok(slot)) = slot else { break };
            let Some(lease) = self.leases.take(&format!("inbox/{lane}")).await? else { break };
            let outcome = self.answer_first(&lane, &lease, slot).await;
            self.leases.release(lease).await;
            self.wake_posts(&lane);
            outcome?;
        }
        Ok(())
    }

    /// Waits until the lane's first message is complete. Returns whether there is one.
    async fn gather(&self, lane: &str) -> Result<bool, GatewayError> {
        let mut seen = 0;
        loop {
            let queue = parse(&self.inbox(lane).await?)?;
            let Some(Waiting { message, started, .. }) = queue.last() else { return Ok(false) };
            let may_grow = !started && (message.may_continue || message.album.is_some());
            if !may_grow || pieces(&queue) < queue.len() || queue.len() == seen {
                return Ok(true);
            }
            seen = queue.len();
            tokio::time::sleep(GATHERING).await;
        }
    }

    async fn answer_first(
        self: &Arc<Self>,
        lane: &str,
        lease: &Lease,
        slot: OwnedSemaphorePermit,
    ) -> Result<(), GatewayError> {
        let records = self.inbox(lane).await?;
        let queue = parse(&records)?;
        let count = pieces(&queue);
        let Some(first) = queue.into_iter().take(count).reduce(join) else { return Ok(()) };
        let (key, message, mut version) = (&records[0].key, &first.message, records[0].version);
        let joined =
            records[1..count].iter().fold(lease.batch(), |batch, it| batch.delete(&it.key));

        let letter = if first.started {
            let mut letter = Letter::answer(message, &interrupted(message));
            let draft = self.store().get(&keys::draft(lane)).await?;
            let id = draft.map(|draft| draft.parse()).transpose()?;
            letter.draft = id.map(|id| Draft { id, shown: String::new() });
            Some(letter)
        } else if self.store().get(&keys::stop(key)).await?.is_some() {
            Some(Letter::answer(message, "Stopped."))
        } else if let Some(user) = self.gateway.identify(&message.chat, &message.sender).await? {
            let door = self.gateway.door(&message.chat.platform)?;
            let visit = Visit { router: self, door, lane, lease, key, message, user };
            let begin = async {
                let started = Waiting { message: message.clone(), started: true, ..first };
                version = self.commit(joined.clone().put(key, json!(started))).await?;
                Ok(())
            };
            Some(match visit.answer(slot, begin).await {
                Ok(letter) => letter,
                Err(Setback::Retry(error)) => return Err(error),
                Err(Setback::Refusal(reason)) => visit.say(&reason),
                Err(Setback::Agent(error)) => visit.say(&visit.explain(&error)),
            })
        } else {
            None
        };

        // With the version, a retry of a commit that did arrive cannot queue the reply again.
        let mut done = joined.if_version(key, version).delete(key);
        done = done.delete(keys::stop(key)).delete(keys::draft(lane));
        if let Some(letter) = letter {
            done = self.gateway.stage(letter, done).await?;
        }
        self.commit(done).await.map(drop)
    }
}
