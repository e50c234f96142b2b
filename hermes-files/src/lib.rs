//! Tolerant reads and locked, atomic writes for the Hermes crates.
