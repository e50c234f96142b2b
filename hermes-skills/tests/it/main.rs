//! The skill library, through its public API.
#![cfg(all(feature = "folder", feature = "testing"))]
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod corpus;
mod folder;
mod front_matter;
#[cfg(all(feature = "hub", unix))]
mod hub;
#[cfg(all(feature = "postgres", feature = "testing"))]
mod postgres;
mod rules;
mod support;
mod tools;
