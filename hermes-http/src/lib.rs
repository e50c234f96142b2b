//! The HTTP client and model downloads of the Hermes crates.
