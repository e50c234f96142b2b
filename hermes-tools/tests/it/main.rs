//! Tests of the crate through its public interface.

#![allow(clippy::unwrap_used, clippy::expect_used)]

#[cfg(all(feature = "local", feature = "testing"))]
mod envs;
#[cfg(all(feature = "local", feature = "testing"))]
mod files;
#[cfg(all(feature = "mcp", feature = "testing"))]
mod mcp;
#[cfg(all(feature = "web", feature = "testing"))]
mod web;
