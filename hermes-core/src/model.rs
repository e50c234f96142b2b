//! One model call: hooks, the stream, its events and its span.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures::StreamExt;
use hermes_providers::{
    ChatEvent, ChatRequest, ChatResponse, ModelInfo, Provider, ResponseCollector, StopReason,
};
use hermes_types::{ToolContext, Usage};
use tracing::Instrument;
use tracing::field::Empty;

use crate::event::Events;
use crate::hook::guarded;
use crate::{AgentError, AgentErrorKind, Event, Hook, lock};

/// Work beside the conversation, which [`AgentBuilder::auxiliary`](crate::AgentBuilder::auxiliary)
/// can give to another model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Task {
    /// Summarising a long conversation.
    Compression,
    /// Running a sub-agent.
    Delegation,
    /// Describing a picture.
    Vision,
    /// Merging notes.
    NoteMerge,
    /// Reviewing a turn for something to learn.
    Review,
    /// Tending the skill library.
    Curator,
}

/// Assumed until a setting, the provider or a context-too-long error says otherwise.
const DEFAULT_CONTEXT_LENGTH: u32 = 128_000;

/// A provider, and what has been learnt about its model.
#[derive(Clone)]
pub(crate) struct Model {
    pub(crate) provider: Arc<dyn Provider>,
    /// By the model's name, since a fallback chain answers with one model and then another.
    context_lengths: Arc<Mutex<HashMap<String, u32>>>,
}

impl Model {
    pub(crate) fn new(provider: Arc<dyn Provider>) -> Self {
        Self { provider, context_lengths: Arc::default() }
    }

    pub(crate) fn info(&self) -> ModelInfo {
        self.provider.model()
    }

    fn known_context_length(&self) -> Option<u32> {
        let info = self.info();
        lock(&self.context_lengths)
            .get(&info.name)
            .copied()
            .or(info.context_length.filter(|&tokens| tokens > 0))
    }

    pub(crate) fn context_length(&self) -> usize {
        self.known_context_length().unwrap_or(DEFAULT_CONTEXT_LENGTH) as usize
    }

    /// Sets the context length for every session on this model.
    pub(crate) fn set_context_length(&self, tokens: u32) {
        let name = self.info().name;
        lock(&self.context_lengths).insert(name, tokens);
    }

    /// Asks the service, once, if the context length is only assumed.
    pub(crate) async fn confirm_context_length(&self) {
        if self.known_context_length().is_none() {
            let told = self.provider.describe().await.ok().and_then(|model| model.context_length);
            self.set_context_length(
                told.filter(|&tokens| tokens > 0).unwrap_or(DEFAULT_CONTEXT_LENGTH),
            );
        }
    }
}

/// One request and its reply. It keeps what has arrived when the call fails or is dropped.
#[derive(Default)]
pub(crate) struct Exchange {
    reply: ResponseCollector,
    usage: Option<Usage>,
}

impl Exchange {
    pub(crate) fn usage(&self) -> Usage {
        self.usage.unwrap_or_else(|| self.reply.usage())
    }

    /// The text of an unfinished reply, as the hooks leave it.
    pub(crate) async fn partial(
        &mut self,
        hooks: &[Arc<dyn Hook>],
        context: &ToolContext,
    ) -> Option<String> {
        self.reply.push(ChatEvent::Finish(StopReason::Other("interrupted".into())));
        let mut response = self
            .reply
            .finish()
            .ok()
            .filter(|response| !response.message.text().trim().is_empty())?;
        for hook in hooks {
            guarded(hook.after_model(&mut response, context)).await.ok()?;
        }
        Some(response.message.text().into_owned()).filter(|text| !text.trim().is_empty())
    }

    pub(crate) async fn run(
        &mut self,
        model: &Model,
        request: &ChatRequest,
        hooks: &[Arc<dyn Hook>],
        context: &ToolContext,
        events: &Events,
    ) -> Result<ChatResponse, AgentError> {
        let vetoed = |veto| {
            AgentError::new(
                AgentErrorKind::Vetoed,
                format!("a hook stopped the model call: {veto}"),
            )
        };
        let mut request = Cow::Borrowed(request);
        for hook in hooks {
            guarded(hook.before_model(request.to_mut(), context)).await.map_err(vetoed)?;
        }

        let span = tracing::info_span!(
            "chat",
            otel.name = format!("chat {}", model.info().name),
            otel.kind = "client",
            gen_ai.operation.name = "chat",
            gen_ai.request.model = model.info().name,
            gen_ai.conversation.id = context.session().as_str(),
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            "error.type" = Empty,
        );
        let received = self.receive(model, &request, events).instrument(span.clone()).await;
        let mut response = received.inspect_err(|error| {
            span.record("error.type", tracing::field::debug(error.kind()));
        })?;
        self.usage = Some(response.usage);
        span.record("gen_ai.usage.input_tokens", response.usage.input_tokens);
        span.record("gen_ai.usage.output_tokens", response.usage.output_tokens);

        let streamed = (!hooks.is_empty()).then(|| response.message.text().into_owned());
        for hook in hooks {
            let verdict = guarded(hook.after_model(&mut response, context)).await;
            verdict.inspect_err(|_| events.emit(|| Event::Restart)).map_err(vetoed)?;
        }
        if streamed.is_some_and(|streamed| streamed != response.message.text()) {
            events.emit(|| Event::Restart);
            events.emit(|| Event::Text(response.message.text().into_owned()));
        }
        events.emit(|| Event::replied(response.usage));
        Ok(response)
    }

    async fn receive(
        &mut self,
        model: &Model,
        request: &ChatRequest,
        events: &Events,
    ) -> Result<ChatResponse, hermes_providers::ProviderError> {
        let mut stream = model.provider.stream(request).await?;
        while let Some(event) = stream.next().await.transpose()? {
            match &event {
                ChatEvent::Text(text) if !text.is_empty() => {
                    events.emit(|| Event::Text(text.clone()))
                }
                ChatEvent::Reasoning(text) if !text.is_empty() => {
                    events.emit(|| Event::Reasoning(text.clone()))
                }
                ChatEvent::Restart => events.emit(|| Event::Restart),
                _ => {}
            }
            self.reply.push(event);
        }
        self.reply.finish()
    }
}
