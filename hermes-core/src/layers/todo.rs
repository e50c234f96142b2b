//! The `todo` tool: a plan that is stored with the session and outlives compression.

use std::sync::Arc;

use async_trait::async_trait;
use hermes_types::{Tool, ToolContext, ToolError, ToolPolicy, tool_fn};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::AgentBuilder;
use crate::layer::Layer;
use crate::session::SessionContext;
use crate::turn::TurnContext;

const KEY: &str = "todo";
const MAX_ITEMS: usize = 100;
const MAX_CHARS: usize = 500;

impl AgentBuilder {
    /// Adds the `todo` tool, with which the model keeps a plan for the session.
    pub fn todo(self) -> Self {
        self.with_layer(Todo)
    }
}

struct Todo;

#[async_trait]
impl Layer for Todo {
    async fn tools(&self, _: &Arc<SessionContext>) -> Vec<Arc<dyn Tool>> {
        let tool = tool_fn(
            "todo",
            "Keep a task list for work of several steps. With no arguments, read it.",
            todo,
        );
        vec![Arc::new(tool.with_policy(ToolPolicy::default().with_toolset("todo")))]
    }

    fn carry_over(&self, session: &SessionContext) -> Option<String> {
        let mut items: Vec<Item> = session.state(KEY)?;
        items.retain(|item| matches!(item.status, Some(Status::Pending | Status::InProgress)));
        (!items.is_empty()).then(|| format!("Still open on your todo list: {}", json!(items)))
    }
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct Item {
    id: String,
    content: Option<String>,
    status: Option<Status>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Status {
    Pending,
    InProgress,
    Completed,
    Cancelled,
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    todos: Option<Vec<Item>>,
    /// Update items by id instead of replacing the list.
    merge: Option<bool>,
}

async fn todo(
    Arguments { todos, merge }: Arguments,
    context: ToolContext,
) -> Result<Value, ToolError> {
    let session = &TurnContext::of(&context)?.session;
    let mut items: Vec<Item> = session.state(KEY).unwrap_or_default();
    if let Some(changes) = todos {
        if merge != Some(true) {
            items.clear();
        }
        changes.into_iter().try_for_each(|change| apply(&mut items, change))?;
        session.set_state(KEY, &items);
    }
    let count = |status| items.iter().filter(|item| item.status == Some(status)).count();
    Ok(json!({"todos": items, "summary": {
        "total": items.len(),
        "pending": count(Status::Pending),
        "in_progress": count(Status::InProgress),
        "completed": count(Status::Completed),
        "cancelled": count(Status::Cancelled),
    }}))
}

fn apply(items: &mut Vec<Item>, Item { id, content, status }: Item) -> Result<(), ToolError> {
    let content = content.filter(|content| !content.trim().is_empty());
    if content.iter().chain([&id]).any(|text| text.chars().count() > MAX_CHARS) {
        return Err(ToolError::invalid_arguments(format!(
            "An item may have {MAX_CHARS} characters at most."
        )));
    }
    if let Some(item) = items.iter_mut().find(|item| item.id == id) {
        item.content = content.or(item.content.take());
        item.status = status.or(item.status);
    } else if content.is_none() {
        return Err(ToolError::invalid_arguments(format!("The new item `{id}` needs `content`.")));
    } else if items.len() == MAX_ITEMS {
        return Err(ToolError::invalid_arguments(format!(
            "The list may have {MAX_ITEMS} items at most."
        )));
    } else {
        items.push(Item { id, content, status: status.or(Some(Status::Pending)) });
    }
    Ok(())
}
