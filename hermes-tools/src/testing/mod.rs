//! The conformance suite for [`ExecutionEnv`](crate::ExecutionEnv), and an environment for tests.

mod commands;
mod files;
mod processes;
mod scripted;
mod suite;

pub use scripted::ScriptedEnv;
pub use suite::check_env;
