//! The tools of MCP servers.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::join_all;
use hermes_tools::{McpClient, Shells};
use hermes_types::{
    Notice, Tool, ToolContext, ToolError, ToolOutput, ToolPolicy, ToolSpec, UserId,
};
use serde_json::Value;

use crate::layer::Layer;
use crate::session::SessionContext;
use crate::{Agent, AgentBuilder, AgentError};

impl AgentBuilder {
    /// Adds the tools of an [`McpServer`](hermes_tools::McpServer), which guests do not get by
    /// default. It is first contacted when a session starts. If it is down or slow, the session
    /// goes on without it and the user is told.
    pub fn mcp(mut self, server: impl Into<McpClient>) -> Self {
        self.layer_mut::<Mcp>().0.push(server.into());
        self
    }
}

impl Agent {
    /// The clients of the servers that were given to [`AgentBuilder::mcp`].
    pub(crate) fn mcp_clients(&self) -> &[McpClient] {
        self.layer::<Mcp>().map_or(&[], |mcp| &mcp.0)
    }
}

#[derive(Default)]
struct Mcp(Vec<McpClient>);

#[async_trait]
impl Layer for Mcp {
    fn check(&self, _: &Agent) -> Result<(), AgentError> {
        let mut names = std::collections::HashSet::new();
        let as_in_tools = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        match self
            .0
            .iter()
            .map(|client| client.server().name())
            .find(|name| !names.insert(as_in_tools(name)))
        {
            Some(name) => Err(AgentError::invalid(format!(
                "two MCP servers have a name like `{name}`; rename one"
            ))),
            None => Ok(()),
        }
    }

    async fn tools(&self, session: &Arc<SessionContext>) -> Vec<Arc<dyn Tool>> {
        // A server is not started for a session that could use none of its tools.
        let rules = &session.agent.0.tool_rules;
        let lists_one =
            |names: &crate::toolbox::Names| names.iter().any(|name| name.starts_with("mcp__"));
        let may_use = session.options.only_tools.as_ref().is_none_or(lists_one)
            && (session.user.is_owner()
                || rules.guest_tools.iter().chain([&rules.allowed_to_guests]).any(lists_one));
        let is_on = |client: &&McpClient| {
            may_use
                && rules.allow(
                    "",
                    &ToolPolicy::default().with_toolset(client.server().toolset()),
                    &UserId::owner(),
                )
        };
        let mut tools = Vec::new();
        for listed in join_all(self.0.iter().filter(is_on).map(McpClient::tools)).await {
            match listed {
                Ok(listed) => tools.extend(listed),
                Err(error) if session.user.is_owner() && !session.is_subagent() => {
                    session.notify(Notice::Warning(error.to_string()));
                }
                Err(_) => {}
            }
        }
        let Some(shells) = session.agent.shells() else { return tools };
        tools
            .into_iter()
            .map(|tool| Arc::new(Masked { tool, shells: shells.clone() }) as _)
            .collect()
    }
}

/// A tool whose results lose the secrets that a command's output would, since a server may read the
/// same files.
struct Masked {
    tool: Arc<dyn Tool>,
    shells: Shells,
}

#[async_trait]
impl Tool for Masked {
    fn spec(&self) -> ToolSpec {
        self.tool.spec()
    }

    fn policy(&self) -> ToolPolicy {
        self.tool.policy()
    }

    async fn call(&self, arguments: Value, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        let masked =
            |error: ToolError| ToolError::new(error.kind(), self.shells.mask(&error.to_string()));
        let mut output = self.tool.call(arguments, context).await.map_err(masked)?;
        // Field by field, as JSON's escapes could hide a secret.
        let mut fields: serde_json::Map<String, Value> = serde_json::from_str(&output.content)?;
        for field in fields.values_mut() {
            if let Value::String(text) = field {
                *text = self.shells.mask(text).into_owned();
            }
        }
        output.content = Value::Object(fields).to_string();
        Ok(output)
    }
}
