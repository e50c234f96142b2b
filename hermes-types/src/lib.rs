//! Messages, tools and ids shared by the Hermes crates. This crate does no I/O.
//!
//! A tool is a typed async function. Its JSON schema is derived from the argument type:
//!
//! ```
//! use hermes_types::{Tool, ToolContext, ToolError, schemars, tool_fn};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Order {
//!     /// The order number.
//!     id: u32,
//! }
//!
//! async fn order_status(order: Order, context: ToolContext) -> Result<String, ToolError> {
//!     Ok(format!("Order {} of {} has shipped", order.id, context.user()))
//! }
//!
//! let tool = tool_fn("order_status", "Look up an order", order_status);
//! assert_eq!(tool.spec().parameters["required"][0], "id");
//! ```
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `testing` | The module `testing`: the suite for a [`Tool`], and a scripted tool and approver |

mod approval;
mod cancel;
mod context;
mod ids;
mod message;
mod schema;
mod secret;
#[cfg(feature = "testing")]
pub mod testing;
pub mod text;
mod tool;
mod tool_fn;
mod usage;

pub use approval::{Approval, ApprovalRequest, Approver, Question};
pub use async_trait::async_trait;
pub use cancel::CancelToken;
pub use context::{Notice, ToolContext};
pub use ids::{MessageId, Scope, SessionId, UserId};
pub use message::{Image, Message, Origin, Part, Reasoning, Role, Text, ToolCall, ToolResult};
pub use schema::{from_arguments, schema_for};
pub use schemars;
pub use secret::Secret;
pub use tool::{Tool, ToolError, ToolErrorKind, ToolOutput, ToolPolicy, ToolSpec};
pub use tool_fn::{FnTool, tool_fn};
pub use usage::Usage;

/// The cause of an error, of whatever type.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
