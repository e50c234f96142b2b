//! Integration tests.

#![allow(clippy::unwrap_used, clippy::expect_used)]

#[cfg(feature = "embedded")]
mod embedded;
