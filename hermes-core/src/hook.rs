//! Hooks around model calls and tool calls.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use async_trait::async_trait;
use futures::FutureExt;
use hermes_providers::{ChatRequest, ChatResponse};
use hermes_types::{ToolCall, ToolContext, ToolResult};
use serde_json::Value;

use crate::error::panic_message;

/// Watches, changes or stops what an agent does. Every method is optional.
///
/// Hooks run in the order they were added, for the agent, its sub-agents and its background work.
/// The first veto decides, and a hook that panics has vetoed.
#[async_trait]
#[allow(unused_variables)]
pub trait Hook: Send + Sync {
    /// Runs before each model call. Changes apply to this request alone and are not stored.
    /// A veto ends the turn with [`AgentErrorKind::Vetoed`](crate::AgentErrorKind::Vetoed).
    /// In work beside the conversation, such as a summary, only that work fails.
    async fn before_model(
        &self,
        request: &mut ChatRequest,
        context: &ToolContext,
    ) -> Result<(), Veto> {
        Ok(())
    }

    /// Runs after each reply, also an interrupted one, before it is stored or acted on.
    /// A veto discards the reply and
    /// ends the turn. The text has been streamed by now, so a change or a veto is followed by
    /// [`Event::Restart`](crate::Event::Restart).
    async fn after_model(
        &self,
        response: &mut ChatResponse,
        context: &ToolContext,
    ) -> Result<(), Veto> {
        Ok(())
    }

    /// Runs before each tool call, and may change the arguments that the tool gets.
    /// After a veto the tool does not run, and the model reads the reason.
    async fn before_tool(
        &self,
        call: &ToolCall,
        arguments: &mut Value,
        context: &ToolContext,
    ) -> Result<(), Veto> {
        Ok(())
    }

    /// Runs after each tool call, before its result is stored.
    /// After a veto the model reads the reason in place of the result.
    async fn after_tool(
        &self,
        call: &ToolCall,
        result: &mut ToolResult,
        context: &ToolContext,
    ) -> Result<(), Veto> {
        Ok(())
    }
}

#[async_trait]
#[deny(clippy::missing_trait_methods)]
impl<T: Hook + ?Sized> Hook for Arc<T> {
    async fn before_model(
        &self,
        request: &mut ChatRequest,
        context: &ToolContext,
    ) -> Result<(), Veto> {
        (**self).before_model(request, context).await
    }

    async fn after_model(
        &self,
        response: &mut ChatResponse,
        context: &ToolContext,
    ) -> Result<(), Veto> {
        (**self).after_model(response, context).await
    }

    async fn before_tool(
        &self,
        call: &ToolCall,
        arguments: &mut Value,
        context: &ToolContext,
    ) -> Result<(), Veto> {
        (**self).before_tool(call, arguments, context).await
    }

    async fn after_tool(
        &self,
        call: &ToolCall,
        result: &mut ToolResult,
        context: &ToolContext,
    ) -> Result<(), Veto> {
        (**self).after_tool(call, result, context).await
    }
}

/// A [`Hook`]'s refusal.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Veto(String);

impl Veto {
    /// A refusal, with its reason.
    pub fn new(reason: impl Into<String>) -> Self {
        Self(reason.into())
    }
}

/// Awaits one hook, and turns its panic into a veto.
pub(crate) async fn guarded(hook: impl Future<Output = Result<(), Veto>>) -> Result<(), Veto> {
    let verdict = AssertUnwindSafe(hook).catch_unwind().await;
    verdict
        .unwrap_or_else(|panic| Err(Veto(format!("a hook panicked: {}", panic_message(&*panic)))))
}
