//! The loop: ask the model, run its calls, and repeat until it answers or something ends the turn.

use std::sync::Arc;

use futures::future::join_all;
use hermes_providers::{ChatResponse, ProviderErrorKind, StopReason, ToolChoice};
use hermes_types::{CancelToken, Message, Notice, Part, Role, Text, Usage};

use super::calls::GRACE;
use super::handle::Listening;
use super::repeats::Repeats;
use super::typed::Shape;
use super::{Input, TurnContext, TurnRequest, reply};
use crate::compress::{self, Urgency};
use crate::layer::TurnReport;
use crate::model::Exchange;
use crate::session::Journal;
use crate::session::history::{self, note};
use crate::{AgentError, AgentErrorKind, Limit, Outcome, TurnEnd, lock};

/// How often in a row an empty reply, a cut-off answer or a context overflow is tried again.
const MAX_RETRIES: u8 = 3;

/// How long the closing summary may take once the turn's time is up.
const CLOSING_TIME: std::time::Duration = std::time::Duration::from_secs(60);

const INTERRUPTED: &str = "[This reply was interrupted.]";

pub(super) async fn turn(
    request: TurnRequest,
    listening: Listening,
) -> Result<Outcome, AgentError> {
    let TurnRequest { session, input, shape, meter, cancel, events } = request;
    if let Input::Message(message) = &input {
        history::check_input(message)?;
    }
    let Some(journal) = cancel.run(Journal::open(&session)).await else {
        let (text, notices) = Default::default();
        return Ok(Outcome {
            text,
            end: TurnEnd::Cancelled,
            usage: Usage::default(),
            model_calls: 0,
            notices,
        });
    };
    let mut journal = journal?;
    let message = match input {
        Input::Message(message) => message,
        Input::Retry => journal.rewind().await?,
    };
    let deadline = meter.start();
    let turn = TurnContext::new(
        session.context.clone(),
        journal.tools.clone(),
        meter,
        events,
        cancel.child(),
    );
    let timer = deadline.map(|deadline| {
        let work = turn.work.clone();
        tokio::spawn(async move {
            tokio::time::sleep_until(deadline).await;
            work.cancel();
        })
    });
    let mut run = Run { turn, journal, cancel, listening, shape, state: State::default() };
    let outcome = run.all(message).await;
    timer.iter().for_each(|timer| timer.abort());
    run.turn.meter.finish();
    let notices = run.turn.take_notices();
    Ok(Outcome { notices, ..outcome? })
}

pub(super) struct Run {
    pub(super) turn: Arc<TurnContext>,
    pub(super) journal: Journal,
    cancel: CancelToken,
    listening: Listening,
    shape: Option<Shape>,
    pub(super) state: State,
}

#[derive(Default)]
pub(super) struct State {
    /// The answer so far.
    text: String,
    /// The messages that the turn added, kept only if a layer will read them.
    added: Vec<Message>,
    empty_replies: u8,
    continuations: u8,
    overflows: u8,
    repairing: bool,
    compression_failed: bool,
    pub(super) warned_of_budget: bool,
    pub(super) repeats: Repeats,
}

impl Run {
    async fn all(&mut self, message: Message) -> Result<Outcome, AgentError> {
        self.begin(message).await;
        let end = self.steps().await;
        // A message that came too late to be answered is still kept.
        while !self.listening.try_stop() {
            self.take_steering();
        }
        let stored = self.journal.commit().await;
        let end = end?;
        stored?;

        let (model_calls, usage) = self.turn.meter.spent();
        let text = std::mem::take(&mut self.state.text);
        let outcome = Outcome { text, end, usage, model_calls, notices: Vec::new() };
        let report = TurnReport {
            outcome: &outcome,
            messages: &self.state.added,
            context: self.journal.messages(),
        };
        for layer in self.turn.session.layers() {
            layer.after_turn(&self.turn, &report).await;
        }
        self.journal.commit().await?;
        Ok(outcome)
    }

    async fn begin(&mut self, mut message: Message) {
        let waiting = std::mem::take(&mut lock(&self.turn.session.control).notices);
        waiting.into_iter().for_each(|notice| self.turn.notify(notice));
        // Strict providers want the model's turn between two of the user's.
        if self.journal.messages().last().is_some_and(|last| last.role != Role::Assistant) {
            self.journal.append(note(Role::Assistant, INTERRUPTED), Some("interrupted"));
        }
        let layers = self.turn.session.layers().iter();
        let recalled = join_all(layers.map(|layer| layer.before_turn(&self.turn, &message)));
        let recalled = self.turn.work.run(recalled).await.unwrap_or_default();
        for text in
            recalled.into_iter().flatten().chain(self.shape.as_ref().map(Shape::instruction))
        {
            message.parts.push(Text::injected(format!("\n\n{text}")).into());
        }
        self.append_from_user(message);
    }

    pub(super) fn append(&mut self, message: Message, finish_reason: Option<&str>) {
        if !self.turn.session.layers().is_empty() {
            self.state.added.push(message.clone());
        }
        self.journal.append(message, finish_reason);
    }

    fn append_from_user(&mut self, mut message: Message) {
        message.author = message.author.or_else(|| self.turn.session.options.author.clone());
        self.append(message, None);
    }

    fn take_steering(&mut self) {
        self.listening.take().into_iter().for_each(|message| self.append_from_user(message));
    }

    async fn steps(&mut self) -> Result<TurnEnd, AgentError> {
        loop {
            self.take_steering();
            self.journal.commit().await?;
            if !self.state.compression_failed && !self.turn.work.is_cancelled() {
                self.make_room(Urgency::NearLimit).await?;
            }
            if self.cancel.is_cancelled() {
                return Ok(TurnEnd::Cancelled);
            }
            if self.state.repeats.is_stuck() {
                return self.close(TurnEnd::Repeating).await;
            }
            let in_time = if self.turn.work.is_cancelled() { Err(Limit::Time) } else { Ok(()) };
            if let Err(limit) = in_time.and_then(|()| self.turn.meter.take()) {
                return self.close(TurnEnd::Budget(limit)).await;
            }
            let end = match self.ask(self.state.repairing, self.turn.work.clone()).await {
                Some(Ok(response)) => self.act_on(response).await?,
                Some(Err(error)) => self.recover(error).await.map(|()| None)?,
                None => None,
            };
            // A message that arrived during the answer is answered in the same turn.
            if let Some(end) = end
                && self.listening.try_stop()
            {
                return Ok(end);
            }
        }
    }

    /// Returns whether the context got shorter. A summary that fails is reported, not an error.
    async fn make_room(&mut self, urgency: Urgency) -> Result<bool, AgentError> {
        let attempt = compress::attempt(&self.turn, &mut self.journal, urgency).await?;
        if let Some(failure) = attempt.failure {
            self.state.compression_failed = true;
            self.turn.notify(Notice::Warning(format!("The conversation could not be summarised, so all of its messages were kept: {failure}")));
        }
        Ok(attempt.shortened)
    }

    /// Makes one call with the conversation. If it does not finish, the text that came is kept.
    async fn ask(
        &mut self,
        tools_off: bool,
        cancel: CancelToken,
    ) -> Option<Result<ChatResponse, AgentError>> {
        let request = &mut self.journal.request;
        let has_tools = !request.tools.is_empty();
        request.tool_choice =
            if tools_off && has_tools { ToolChoice::None } else { ToolChoice::Auto };
        // Several servers cannot follow a schema and call tools in one reply.
        request.output_schema =
            self.shape.as_ref().filter(|_| tools_off || !has_tools).map(Shape::schema);

        let mut exchange = Exchange::default();
        let model = self.turn.session.model();
        let response =
            self.turn.exchange(&mut exchange, &model, request, &self.turn.events, &cancel).await;
        if let Some(Ok(response)) = &response {
            self.state.overflows = 0;
            self.journal.window.observe(response.usage.input_tokens);
        } else if let Ok(Some(partial)) = tokio::time::timeout(
            GRACE,
            exchange.partial(&self.turn.session.options.hooks, &self.turn.tool_context()),
        )
        .await
        {
            if self.state.continuations == 0 {
                self.state.text.clear();
            }
            self.state.text.push_str(&partial);
            let marked =
                Message::assistant(partial).with_part(Text::injected(format!("\n{INTERRUPTED}")));
            self.append(marked, Some("interrupted"));
        }
        response
    }

    /// Shortens the context after an overflow. Any other error ends the turn.
    async fn recover(&mut self, error: AgentError) -> Result<(), AgentError> {
        let overflow = error
            .provider_error()
            .filter(|error| error.kind() == ProviderErrorKind::ContextTooLong);
        let Some(overflow) = overflow.filter(|_| self.state.overflows < MAX_RETRIES) else {
            return Err(error);
        };
        self.state.overflows += 1;
        self.journal.window.overflowed(&self.turn.session, overflow.context_length());
        self.journal.commit().await?;
        let shortened = self.make_room(Urgency::Overflow).await?;
        // With the budget spent or the turn cancelled, the next step ends the turn for that reason.
        let ending = self.turn.work.is_cancelled() || self.turn.meter.calls_left() == 0;
        if shortened || ending { Ok(()) } else { Err(error) }
    }

    /// Stores a reply and runs its calls. Returns why the turn ends, if it does.
    async fn act_on(&mut self, response: ChatResponse) -> Result<Option<TurnEnd>, AgentError> {
        let ChatResponse { mut message, stop, .. } = response;
        if stop == StopReason::Refused || self.state.repairing {
            message.parts.retain(|part| !matches!(part, Part::ToolCall(_)));
        }
        let calls = reply::check_calls(&mut message, &stop, self.journal.messages());
        let text = message.text().into_owned();
        if calls.is_empty() && text.trim().is_empty() {
            return if stop == StopReason::Refused {
                Ok(Some(TurnEnd::Refused))
            } else {
                self.after_empty_reply(&stop)
            };
        }
        self.state.empty_replies = 0;
        self.append(message, Some(reply::finish_reason(&stop, !calls.is_empty())));
        if self.state.continuations == 0 || !calls.is_empty() {
            self.state.text.clear();
        }
        if !calls.is_empty() {
            self.state.continuations = 0;
            self.run_calls(calls).await?;
            return Ok(None);
        }
        self.state.text.push_str(&text);
        if stop == StopReason::Length && self.state.continuations < MAX_RETRIES {
            self.state.continuations += 1;
            self.append(
                note(
                    Role::User,
                    "[Your reply reached the output limit. Go on from exactly where it stopped.]",
                ),
                None,
            );
            return Ok(None);
        }
        self.state.continuations = 0;
        Ok(match stop {
            StopReason::Length => Some(TurnEnd::Length),
            StopReason::Refused => Some(TurnEnd::Refused),
            _ => self.check_shape(),
        })
    }

    fn after_empty_reply(&mut self, stop: &StopReason) -> Result<Option<TurnEnd>, AgentError> {
        self.state.empty_replies += 1;
        if self.state.empty_replies == MAX_RETRIES {
            let hint = if *stop == StopReason::Length {
                "; it reached its output limit first, so raise `max_tokens`"
            } else {
                ""
            };
            return Err(AgentError::new(
                AgentErrorKind::BadReply,
                format!("the model gave {MAX_RETRIES} empty replies in a row{hint}"),
            ));
        }
        // The first retry sends the same request. The second says what is wrong.
        if self.state.empty_replies > 1 {
            self.append(
                note(Role::User, "[Your reply was empty. Give your answer, or call a tool.]"),
                None,
            );
        }
        Ok(None)
    }

    /// Asks once for a typed answer to be repaired.
    fn check_shape(&mut self) -> Option<TurnEnd> {
        let repair = self
            .shape
            .as_ref()
            .filter(|_| !self.state.repairing)
            .and_then(|shape| shape.repair(&self.state.text));
        let Some(repair) = repair else { return Some(TurnEnd::Complete) };
        self.state.repairing = true;
        self.append(note(Role::User, repair), None);
        None
    }

    /// Ends the turn early, with a summary from the call that the budget held back.
    async fn close(&mut self, end: TurnEnd) -> Result<TurnEnd, AgentError> {
        let request = format!(
            "[Stop here: {end}. Do not call tools. Tell the user what is done, what is not, and what you found.]"
        );
        self.append(note(Role::User, request), None);
        self.journal.commit().await?;
        self.turn.meter.take_closing();
        self.state.text.clear();

        let cancel = self.cancel.clone();
        let time = if end == TurnEnd::Budget(Limit::Time) {
            CLOSING_TIME
        } else {
            std::time::Duration::MAX
        };
        match tokio::time::timeout(time, self.ask(true, cancel)).await {
            Ok(Some(Ok(ChatResponse { mut message, stop, .. })))
                if !message.text().trim().is_empty() =>
            {
                message.parts.retain(|part| !matches!(part, Part::ToolCall(_)));
                self.state.text = message.text().into_owned();
                self.append(message, Some(reply::finish_reason(&stop, false)));
            }
            Ok(None) => return Ok(TurnEnd::Cancelled),
            Ok(Some(Err(error))) => {
                self.turn.notify(Notice::Warning(format!("The closing summary failed: {error}")))
            }
            Ok(Some(Ok(_))) | Err(_) => {}
        }
        if self.state.text.is_empty() {
            self.state.text = format!("I stopped before finishing: {end}.");
            self.append(Message::assistant(&self.state.text), Some("stop"));
        }
        Ok(end)
    }
}
