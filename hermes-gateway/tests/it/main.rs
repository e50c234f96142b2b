//! Tests of the gateway's public API.
#![allow(clippy::unwrap_used, clippy::expect_used)]

#[cfg(feature = "api")]
mod api;
#[cfg(feature = "telegram")]
mod chats;
#[cfg(feature = "dashboard")]
mod dashboard;
mod pairing;
#[cfg(all(feature = "postgres", feature = "testing"))]
mod postgres;
#[cfg(feature = "testing")]
mod store;
