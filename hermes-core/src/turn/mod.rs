//! One turn. It runs as a task of its own, so that it can close the history properly when its
//! caller goes away.

mod calls;
mod context;
mod handle;
mod repeats;
mod reply;
mod run;
pub(crate) mod typed;

pub(crate) use calls::invoke;
pub(crate) use context::TurnContext;
pub use handle::Turn;
pub(crate) use handle::{Input, TurnRequest};
