//! Notes, conversations and skills for other agents, over the Model Context Protocol.

mod handler;

use std::sync::Arc;
use std::{fmt, io};

use hermes_core::memory::{Notebook, SessionStore};
use hermes_core::skills::{Author, Skills};
use hermes_core::types::{FnTool, ToolPolicy};
use hermes_core::{Recall, Tool, ToolContext, ToolError, UserId, tool_fn};
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;

use self::handler::Handler;
use crate::GatewayError;

/// Offers what an agent has learnt to another agent that has started this process, as the tools of
/// an [MCP](https://modelcontextprotocol.io) server. It needs no model.
///
/// ```no_run
/// use hermes_core::memory::FileMemory;
/// use hermes_core::skills::SkillFolder;
/// use hermes_gateway::McpService;
///
/// # async fn run() -> Result<(), Box<dyn std::error::Error>> {
/// let service = McpService::new()
///     .with_memory(FileMemory::open("data/memories")?)
///     .with_skills(SkillFolder::open("data/skills")?);
/// service.serve_stdio(std::future::pending()).await?;
/// # Ok(())
/// # }
/// ```
#[must_use]
pub struct McpService {
    tools: Vec<Arc<dyn Tool>>,
    user: UserId,
    allows_writes: bool,
}

impl Default for McpService {
    fn default() -> Self {
        Self { tools: Vec::new(), user: UserId::owner(), allows_writes: false }
    }
}

impl McpService {
    /// A service for the owner that offers nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Offers `memory_read`, and for writing, `memory`.
    pub fn with_memory(self, notes: impl Into<Notebook>) -> Self {
        let notes = notes.into();
        self.with_tool(read_notes(notes.clone())).with_tool(notes.tool())
    }

    /// Offers `session_search`.
    pub fn with_sessions(self, store: impl SessionStore + 'static) -> Self {
        self.with_tool(Recall::tool(store))
    }

    /// Offers `skills_list` and `skill_view`, and for writing, `skill_manage`, whose every change
    /// is a proposal.
    pub fn with_skills(self, skills: impl Into<Skills>) -> Self {
        let skills = skills.into();
        let manage = skills.manage_tool(Author::agent().proposing());
        self.with_tool(skills.list_tool()).with_tool(skills.view_tool()).with_tool(manage)
    }

    /// Offers a tool of your own, in place of any other of its name. Nobody can approve for it.
    pub fn with_tool(mut self, tool: impl Tool + 'static) -> Self {
        let name = tool.spec().name;
        self.tools.retain(|other| other.spec().name != name);
        self.tools.push(Arc::new(tool));
        self
    }

    /// Acts for this user, who sees only their own notes and conversations besides what is shared.
    pub fn with_user(mut self, user: impl Into<UserId>) -> Self {
        self.user = user.into();
        self
    }

    /// With `true`, also offers the tools that are not [read-only](ToolPolicy::read_only).
    pub fn with_writes(mut self, allowed: bool) -> Self {
        self.allows_writes = allowed;
        self
    }

    /// Speaks on the standard streams until the client closes them or `stop` completes.
    pub async fn serve_stdio(mut self, stop: impl Future<Output = ()>) -> Result<(), GatewayError> {
        self.tools.retain(|tool| {
            let policy = tool.policy();
            (policy.read_only || self.allows_writes) && (!policy.owner_only || self.user.is_owner())
        });
        let serving = async {
            match Handler::new(self.tools, self.user).serve(rmcp::transport::stdio()).await {
                Ok(running) => running.waiting().await.map(drop).map_err(io::Error::other),
                Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
                Err(error) => Err(io::Error::other(error.to_string())),
            }
        };
        tokio::select! {
            served = Box::pin(serving) => served.map_err(GatewayError::from),
            () = stop => Ok(()),
        }
    }
}

impl fmt::Debug for McpService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpService").field("user", &self.user).finish_non_exhaustive()
    }
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct NoArguments {}

/// What Hermes has in its own prompt, screened in the same way.
fn read_notes(notes: Notebook) -> FnTool {
    let read = move |_: NoArguments, context: ToolContext| {
        let notes = notes.clone();
        async move {
            let prompt = notes.prompt(Some(context.user())).await;
            // The warnings name the owner's files.
            let warnings = prompt.warnings.iter().filter(|_| context.user().is_owner());
            let text = if prompt.text.is_empty() { "There are no notes." } else { &prompt.text };
            let add = |text: String, warning| format!("{text}\n\nWarning: {warning}");
            Ok::<_, ToolError>(warnings.fold(text.to_owned(), add))
        }
    };
    let description = "Read the lasting notes about the user, their preferences and their setup.";
    tool_fn("memory_read", description, read).with_policy(ToolPolicy::default().with_read_only())
}
