//! The real binary, each test in a scratch home of its own.
#![allow(clippy::unwrap_used, clippy::expect_used)]

#[cfg(feature = "full")]
mod api;
mod chat;
mod config;
mod crash;
#[cfg(feature = "full")]
mod cron;
#[cfg(feature = "full")]
mod dashboard;
mod drop_in;
#[cfg(feature = "full")]
mod editors;
#[cfg(all(unix, feature = "full"))]
mod evolve;
#[cfg(all(target_os = "linux", feature = "full"))]
mod faults;
#[cfg(feature = "full")]
mod gateway;
#[cfg(feature = "full")]
mod hub;
mod mcp;
mod memory;
mod oneshot;
#[cfg(feature = "full")]
mod postgres;
mod profiles;
#[cfg(all(unix, feature = "full"))]
mod released;
#[cfg(feature = "full")]
mod replicas;
mod request_size;
mod sessions;
mod setup;
mod skills;
mod small_context;
mod support;
mod terminal;
mod tools;
mod window;
