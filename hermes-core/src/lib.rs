//! An agent loop that uses tools, remembers and learns.
//!
//! An [`Agent`] needs only a [`Provider`]. Each layer that is added to its [`AgentBuilder`] brings
//! its own tools and its own part of the prompt. A [`Session`] is one conversation with it.
//!
//! ```
//! use hermes_core::{Agent, AgentError, Provider, ToolContext, ToolError, schemars, tool_fn};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Order {
//!     id: u32,
//! }
//!
//! async fn order_status(order: Order, _: ToolContext) -> Result<String, ToolError> {
//!     Ok(format!("Order {} has shipped", order.id))
//! }
//!
//! async fn support(model: impl Provider + 'static) -> Result<String, AgentError> {
//!     let agent = Agent::builder(model)
//!         .tool(tool_fn("order_status", "Look up an order", order_status))
//!         .build()?;
//!     let session = agent.session().user("ana").start().await?;
//!     Ok(session.send("Where is order 17?").await?.text)
//! }
//! ```
//!
//! Everything here runs on a tokio runtime with its timer enabled.
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `http` (default) | Models over HTTP |
//! | `notes`, `sqlite`, `folder` (default) | Notes in files, sessions in SQLite, skills in a folder |
//! | `local` (default) | Commands on this machine |
//! | `embedded` | A small model that runs in the process |
//! | `embeddings`, `embeddings-http` | Search by meaning, with a model in the process or over HTTP |
//! | `honcho`, `openviking`, `mem0`, `hindsight`, `holographic`, `retaindb`, `byterover`, `supermemory` | That memory provider |
//! | `postgres` | Notes, sessions and skills in PostgreSQL |
//! | `docker`, `ssh`, `singularity`, `modal`, `daytona`, `sandbox` | That execution environment |
//! | `web`, `mcp`, `hub` | The web tools, the tools of MCP servers, installing skills |
//! | `testing` | The suites and doubles, in the module `testing` of each crate below this one |

mod agent;
mod background;
mod budget;
mod builder;
mod compress;
mod error;
mod event;
mod factory;
mod hook;
mod layer;
mod layers;
mod model;
mod prompt;
mod session;
mod side;
mod toolbox;
mod turn;

pub use agent::Agent;
pub use budget::{Budget, Limit};
pub use builder::AgentBuilder;
pub use compress::{Compression, ContextUse};
pub use error::{AgentError, AgentErrorKind};
pub use event::{Event, Outcome, TurnEnd};
pub use factory::{AgentFactory, Reloading};
pub use hook::{Hook, Veto};
pub use layers::curator::{Curator, CuratorReport};
pub use layers::delegate::Delegation;
pub use layers::learning::Learning;
pub use layers::recall::Recall;
pub use model::Task;
pub use session::{Session, SessionBuilder};
pub use turn::Turn;

pub use hermes_providers::Provider;
pub use hermes_types::{
    Message, Notice, SessionId, Tool, ToolContext, ToolError, UserId, async_trait, schemars,
    tool_fn,
};
pub use {
    hermes_memory as memory, hermes_providers as providers, hermes_skills as skills,
    hermes_tools as tools, hermes_types as types,
};

/// Locks a mutex whose data stays valid even if a holder panicked.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
