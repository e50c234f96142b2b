//! The tests of hermes-cron.

#![allow(clippy::unwrap_used, reason = "tests fail by panicking")]

mod files;
mod jobs;
#[cfg(all(feature = "postgres", feature = "testing"))]
mod postgres;
mod replicas;
mod runs;
mod schedules;
mod support;
mod timing;
mod tool;
