//! A scripted model for tests, and the conformance suite for [`Provider`](crate::Provider).

mod scripted;

pub use scripted::{ScriptedProvider, ScriptedReply};
