//! Conformance suites, for implementations of this crate's traits.

pub use crate::external::conformance::check_memory_provider;
pub use crate::notes::conformance::check_memory_store;
pub use crate::sessions::conformance::check_session_store;
