//! Search terms and tolerant replacement for the Hermes crates.
