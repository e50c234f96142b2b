//! Finds secrets and injected instructions in text for the Hermes crates.
