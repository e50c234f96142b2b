//! Tests against loopback servers.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod client;
mod hub;
