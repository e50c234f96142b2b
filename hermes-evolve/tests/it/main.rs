//! The optimiser on made-up tasks, and whole evolutions on scripted models.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod cases;
mod evolution;
mod gates;
mod meter;
mod optimiser;
mod peer;
mod support;
