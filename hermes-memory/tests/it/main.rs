//! Tests through the public API.
#![allow(clippy::unwrap_used, clippy::expect_used)]

#[cfg(all(feature = "notes", feature = "testing"))]
mod notes;
#[cfg(all(feature = "notes", feature = "sqlite", feature = "testing"))]
mod processes;
#[cfg(all(feature = "sqlite", feature = "testing"))]
mod search;
#[cfg(all(feature = "sqlite", feature = "testing"))]
mod sessions;
