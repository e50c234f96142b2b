//! Keeping a long conversation within the model's context.
//!
//! Old tool output is trimmed first. If that frees too little, the middle of the conversation is
//! replaced by a summary. Either way the store keeps every original message.

mod plan;
pub(crate) mod results;
mod summary;
mod window;

use std::sync::Arc;

use hermes_types::Message;

pub use window::ContextUse;
pub(crate) use window::Window;

use self::plan::Plan;
use self::window::tokens_of;
use crate::budget::Meter;
use crate::event::Events;
use crate::session::Journal;
use crate::turn::TurnContext;
use crate::{AgentError, AgentErrorKind, Event, Session, lock};

/// When a long conversation is shortened.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Compression {
    /// Whether it happens by itself. If not, a conversation that outgrows the context fails until
    /// [`Session::compress`] is called.
    pub enabled: bool,
    /// The share of the context, less the room for a reply, at which it starts. The default is 0.8.
    pub threshold: f64,
}

impl Default for Compression {
    fn default() -> Self {
        Self { enabled: true, threshold: 0.8 }
    }
}

impl Compression {
    /// Compression on request only.
    pub fn off() -> Self {
        Self { enabled: false, ..Self::default() }
    }

    /// Sets the threshold, from 0.1 to 1.
    pub fn with_threshold(self, threshold: f64) -> Self {
        Self { threshold, ..self }
    }

    pub(crate) fn check(&self) -> Result<(), AgentError> {
        let fault = || {
            AgentError::invalid(format!(
                "the compression threshold is {}; it must be from 0.1 to 1",
                self.threshold
            ))
        };
        (0.1..=1.0).contains(&self.threshold).then_some(()).ok_or_else(fault)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Urgency {
    /// Only if the context is near its limit.
    NearLimit,
    /// The provider has refused the context as too long.
    Overflow,
    /// The user asked for it.
    Requested,
}

#[derive(Default)]
pub(crate) struct Attempt {
    pub(crate) shortened: bool,
    /// Why a summary that was needed could not be made.
    pub(crate) failure: Option<AgentError>,
}

pub(crate) async fn on_request(session: &Session) -> Result<bool, AgentError> {
    let context = &session.context;
    let cancel = lock(&context.control).cancel.child();
    let mut journal = Journal::open(session).await?;
    let meter = Meter::new(context.options.budget);
    let turn =
        TurnContext::new(context.clone(), journal.tools.clone(), meter, Events::default(), cancel);
    let attempt = attempt(&turn, &mut journal, Urgency::Requested).await?;
    turn.take_notices().into_iter().for_each(|notice| context.notify(notice));
    attempt.failure.map_or(Ok(attempt.shortened), Err)
}

/// Shortens the context if `urgency` calls for it. An error is the store's or a layer's.
pub(crate) async fn attempt(
    turn: &Arc<TurnContext>,
    journal: &mut Journal,
    urgency: Urgency,
) -> Result<Attempt, AgentError> {
    let session = &turn.session;
    if urgency == Urgency::NearLimit && journal.window.is_near_limit(session) {
        turn.work.run(session.model().confirm_context_length()).await;
    }
    let due = urgency == Urgency::Overflow || journal.window.is_near_limit(session);
    if urgency != Urgency::Requested && !(due && session.agent.0.compression.enabled) {
        return Ok(Attempt::default());
    }
    let before = journal.window.context_use(session).tokens;
    let mut attempt = Attempt { shortened: refit_prompt(turn, journal).await?, failure: None };

    let size = tokens_of(journal.messages());
    let room = journal.window.room(session);
    let room = if urgency == Urgency::Requested { room.min(size) } else { room };
    if !(attempt.shortened && size <= room) {
        let plan = Plan::new(journal.messages(), room, &turn.tools);
        let trimmed = plan.trimmed();
        let mut shorter = None;
        // Only a trim that frees a good part is worth the provider's cache, which it loses.
        let trim_is_enough =
            urgency != Urgency::Requested && tokens_of(&trimmed) <= room.min(size) * 2 / 3;
        if !trim_is_enough && plan.is_worth_a_summary() {
            match summary::write(turn, plan.middle(), room / 5).await {
                Ok(summary) => shorter = summary.map(|summary| plan.summarised(summary)),
                Err(error) => attempt.failure = Some(error),
            }
        }
        let may_trim = attempt.failure.is_none() || urgency == Urgency::Overflow;
        let is_progress = |messages: &Vec<Message>| tokens_of(messages) < size - size / 20;
        if shorter.as_ref().is_some_and(|messages| !is_progress(messages)) {
            attempt.failure = Some(AgentError::new(
                AgentErrorKind::BadReply,
                "the summary was no shorter than what it stood for",
            ));
        }
        if let Some(messages) =
            shorter.filter(is_progress).or(may_trim.then_some(trimmed).filter(is_progress))
        {
            journal.compact(messages);
            attempt.shortened = true;
        }
    }
    journal.commit().await?;
    if attempt.shortened {
        turn.events.emit(|| Event::Compressed {
            before,
            after: journal.window.context_use(session).tokens,
        });
    }
    Ok(attempt)
}

/// Freezes the prompt anew if it was made for a larger context and crowds this one.
async fn refit_prompt(turn: &TurnContext, journal: &mut Journal) -> Result<bool, AgentError> {
    let (length, before) = (journal.window.length(&turn.session), journal.window.prompt_tokens());
    if length < journal.fitted_to && before > length / 3 {
        journal.freeze(&turn.session, length).await?;
    }
    Ok(journal.window.prompt_tokens() < before)
}
