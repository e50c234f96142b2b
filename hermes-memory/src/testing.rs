//! Conformance suites, for implementations of this crate's traits.

pub use crate::notes::conformance::check_memory_store;
