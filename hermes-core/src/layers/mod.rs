//! The optional parts of an agent. Each module holds a [`Layer`](crate::layer::Layer) and the
//! builder methods that add it.

mod checkpoints;
mod clarify;
mod context_files;
pub(crate) mod curator;
pub(crate) mod delegate;
mod env;
mod external;
pub(crate) mod learning;
#[cfg(feature = "mcp")]
mod mcp;
pub(crate) mod notes;
pub(crate) mod recall;
mod skills;
mod todo;
mod vision;
#[cfg(feature = "web")]
mod web;
