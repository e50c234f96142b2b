//! What layers and tools share about a running turn.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use hermes_providers::{ChatRequest, ChatResponse};
use hermes_types::{CancelToken, Notice, ToolContext, ToolError};

use crate::budget::Meter;
use crate::event::Events;
use crate::model::{Exchange, Model};
use crate::session::SessionContext;
use crate::toolbox::Toolbox;
use crate::{AgentError, Event, lock};

pub(crate) struct TurnContext {
    pub(crate) session: Arc<SessionContext>,
    pub(crate) tools: Arc<Toolbox>,
    pub(crate) meter: Meter,
    pub(crate) events: Events,
    /// Cancelled with the turn, and when its time is up.
    pub(crate) work: CancelToken,
    /// How many tokens a tool's result may take in the current step before it is cut.
    pub(crate) result_tokens: AtomicUsize,
    /// `None` once the turn is over.
    notices: Mutex<Option<Vec<Notice>>>,
    warned_of_cap: AtomicBool,
}

impl TurnContext {
    pub(crate) fn new(
        session: Arc<SessionContext>,
        tools: Arc<Toolbox>,
        meter: Meter,
        events: Events,
        work: CancelToken,
    ) -> Arc<Self> {
        let notices = Mutex::new(Some(Vec::new()));
        Arc::new(Self {
            session,
            tools,
            meter,
            events,
            work,
            result_tokens: 0.into(),
            notices,
            warned_of_cap: false.into(),
        })
    }

    /// The turn that a tool was called in.
    pub(crate) fn of(context: &ToolContext) -> Result<&Self, ToolError> {
        context
            .extension()
            .ok_or_else(|| ToolError::failed("this tool works only within an agent's turn"))
    }

    pub(crate) fn tool_context(self: &Arc<Self>) -> ToolContext {
        let turn = self.clone();
        let context = self.session.tool_context().with_cancel(self.work.clone());
        context.with_extension(self.clone()).with_notices(move |notice| turn.notify(notice))
    }

    /// Tells the user something: as an event of this turn or, once it is over, through the session.
    pub(crate) fn notify(&self, notice: Notice) {
        let is_progress = matches!(notice, Notice::Progress { .. });
        let running = lock(&self.notices)
            .as_mut()
            .map(|notices| notices.extend((!is_progress).then(|| notice.clone())));
        if running.is_some() {
            self.events.emit(|| Event::Notice(notice));
        } else if !is_progress {
            self.session.notify(notice);
        }
    }

    /// Ends the turn's notices, and returns them.
    pub(crate) fn take_notices(&self) -> Vec<Notice> {
        lock(&self.notices).take().unwrap_or_default()
    }

    /// Makes a model call that has been taken from the budget, and counts what it used.
    /// `None` means that `cancel` interrupted it.
    pub(crate) async fn exchange(
        self: &Arc<Self>,
        exchange: &mut Exchange,
        model: &Model,
        request: &ChatRequest,
        events: &Events,
        cancel: &CancelToken,
    ) -> Option<Result<ChatResponse, AgentError>> {
        let context = self.tool_context().with_cancel(cancel.clone());
        let response = cancel
            .run(exchange.run(model, request, &self.session.options.hooks, &context, events))
            .await;
        self.session.add_usage(model, exchange.usage());
        if let Some(cap) = self.meter.record(exchange.usage())
            && matches!(response, Some(Ok(_)))
            && !self.warned_of_cap.swap(true, Ordering::Relaxed)
        {
            self.notify(Notice::Warning(format!(
                "The cap on {cap} cannot be applied, as the provider does not report it."
            )));
        }
        response
    }

    /// Makes a model call that is not part of the conversation, within the turn's budget.
    /// `None` means that the budget is spent or the turn was interrupted.
    pub(crate) async fn ask(
        self: &Arc<Self>,
        model: &Model,
        request: &ChatRequest,
    ) -> Option<Result<ChatResponse, AgentError>> {
        if self.work.is_cancelled() {
            return None;
        }
        self.meter.take().ok()?;
        self.exchange(&mut Exchange::default(), model, request, &Events::default(), &self.work)
            .await
    }
}
