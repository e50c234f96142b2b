//! Tests that span crates, over real HTTP and on real files.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod crates;
mod limits;
#[cfg(feature = "postgres")]
mod recall;
mod requests;
mod whole_agent;
