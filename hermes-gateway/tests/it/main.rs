//! Tests of the gateway's public API.
#![allow(clippy::unwrap_used, clippy::expect_used)]

#[cfg(feature = "testing")]
mod store;
