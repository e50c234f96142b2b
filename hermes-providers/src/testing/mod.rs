//! Scripted and recorded models for tests, and the conformance suite for [`Provider`](crate::Provider).

mod conformance;
mod recording;
mod scripted;

pub use conformance::check_provider;
pub use recording::{Record, Replay};
pub use scripted::{ScriptedProvider, ScriptedReply};
