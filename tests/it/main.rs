//! Tests that span crates, over real HTTP and on real files.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod crates;
mod limits;
mod requests;
mod whole_agent;
