//! The real binary, each test in a scratch home of its own.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod chat;
mod config;
mod crash;
mod drop_in;
#[cfg(feature = "full")]
mod editors;
#[cfg(feature = "full")]
mod hub;
mod mcp;
mod memory;
mod oneshot;
mod profiles;
mod sessions;
mod setup;
mod skills;
mod small_context;
mod storage;
mod support;
mod terminal;
mod tools;
mod window;
