//! A Hermes agent on chat channels, behind an HTTP API, in an editor and on a dashboard.

mod error;
mod store;

pub use error::{GatewayError, GatewayErrorKind};
pub use store::{Batch, Condition, GatewayStore, InMemoryGatewayStore, Record, RecordQuery, Write};

/// Conformance suites, for implementations of this crate's traits.
#[cfg(feature = "testing")]
pub mod testing {
    pub use crate::store::conformance::check_gateway_store;
}

/// Locks a mutex whose data stays valid even if a holder panicked.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
