//! The `clarify` tool: the model asks the user.

use std::sync::Arc;

use async_trait::async_trait;
use hermes_types::{Question, Tool, ToolContext, ToolError, ToolPolicy, tool_fn};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::AgentBuilder;
use crate::layer::Layer;
use crate::session::SessionContext;

const MAX_CHOICES: usize = 4;

impl AgentBuilder {
    /// Adds the `clarify` tool, which puts a question to the user through
    /// [`Approver::ask`](hermes_types::Approver::ask). A session with no approver does not get it.
    pub fn clarify(self) -> Self {
        self.with_layer(Clarify)
    }
}

struct Clarify;

#[async_trait]
impl Layer for Clarify {
    async fn tools(&self, session: &Arc<SessionContext>) -> Vec<Arc<dyn Tool>> {
        if session.options.approver.is_none() {
            return Vec::new();
        }
        let tool = tool_fn(
            "clarify",
            "Ask the user a question, when you cannot go on without the answer.",
            clarify,
        );
        vec![Arc::new(tool.with_policy(ToolPolicy::default().with_toolset("clarify")))]
    }
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    question: String,
    /// Up to 4 suggested answers.
    choices: Option<Vec<String>>,
}

async fn clarify(
    Arguments { question, choices }: Arguments,
    context: ToolContext,
) -> Result<Value, ToolError> {
    let choices = choices.unwrap_or_default();
    if question.trim().is_empty() || choices.len() > MAX_CHOICES {
        return Err(ToolError::invalid_arguments(format!(
            "Give a `question`, and at most {MAX_CHOICES} `choices`."
        )));
    }
    let answer = context.ask(Question::new(&question, choices.clone())).await;
    let answer = answer.ok_or_else(|| {
        ToolError::failed(
            "The user did not answer. Use your own judgement, and say what you assumed.",
        )
    })?;
    Ok(json!({"question": question, "choices_offered": choices, "user_response": answer}))
}
