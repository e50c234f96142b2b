//! Integration tests.

#![allow(clippy::unwrap_used, clippy::expect_used)]

#[cfg(feature = "testing")]
mod conformance;
#[cfg(feature = "embedded")]
mod embedded;
#[cfg(all(feature = "http", feature = "testing"))]
mod http;
#[cfg(feature = "testing")]
mod recording;
#[cfg(feature = "testing")]
mod wrappers;
