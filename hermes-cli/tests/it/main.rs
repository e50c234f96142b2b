//! The real binary, each test in a scratch home of its own.
#![allow(clippy::unwrap_used, clippy::expect_used, dead_code)]

mod crash;
#[cfg(feature = "full")]
mod hub;
mod skills;
mod support;
mod terminal;
