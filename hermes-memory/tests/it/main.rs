//! Tests through the public API.
#![allow(clippy::unwrap_used, clippy::expect_used)]

#[cfg(all(feature = "notes", feature = "testing"))]
mod notes;
#[cfg(all(feature = "postgres", feature = "sqlite", feature = "testing"))]
mod postgres;
#[cfg(all(feature = "notes", feature = "sqlite", feature = "testing"))]
mod processes;
#[cfg(all(feature = "sqlite", feature = "testing"))]
mod search;
#[cfg(all(feature = "sqlite", feature = "testing"))]
mod sessions;

#[cfg(all(
    feature = "honcho",
    feature = "openviking",
    feature = "mem0",
    feature = "hindsight",
    feature = "holographic",
    feature = "retaindb",
    feature = "byterover",
    feature = "supermemory",
    feature = "testing"
))]
mod external;
