//! Model work beside the conversation. Hooks apply to it, layers do not, and nothing is stored.

use std::any::Any;
use std::sync::Arc;

use hermes_providers::{ChatRequest, ChatResponse};
use hermes_types::{Message, Tool, ToolContext, UserId};

use crate::event::Events;
use crate::model::{Exchange, Model};
use crate::{Agent, AgentError, Budget, Outcome};

/// A run of the loop with its own prompt, tools and budget, and with nobody to ask.
pub(crate) struct SideRun {
    pub(crate) model: Model,
    pub(crate) user: UserId,
    pub(crate) system: String,
    /// The only tools that it can run. Toolsets and guests' rights do not filter them.
    pub(crate) tools: Vec<Arc<dyn Tool>>,
    /// The last of these is made with tool calls turned off.
    pub(crate) model_calls: u32,
    /// Values for the tools' [`ToolContext`].
    pub(crate) extensions: Vec<Arc<dyn Any + Send + Sync>>,
}

impl Agent {
    /// Runs one turn of `run` on `message`. What its tools report is in [`Outcome::notices`].
    pub(crate) async fn side_run(
        &self,
        run: SideRun,
        message: Message,
    ) -> Result<Outcome, AgentError> {
        let mut builder =
            self.session().user(run.user.clone()).budget(Budget::calls(run.model_calls));
        builder.model = run.model.clone();
        builder.options.approver = None;
        builder.options.extensions = run.extensions.clone();
        builder.options.side = Some(Arc::new(run));
        builder.start().await?.send(message).await
    }

    /// Makes one model call, outside any turn's budget.
    pub(crate) async fn ask(
        &self,
        model: &Model,
        request: &ChatRequest,
        context: &ToolContext,
    ) -> Result<ChatResponse, AgentError> {
        Exchange::default().run(model, request, &self.0.hooks, context, &Events::default()).await
    }
}
