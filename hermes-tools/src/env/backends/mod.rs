//! The built-in backends.

#[cfg(feature = "local")]
mod child;
#[cfg(feature = "local")]
mod local;

#[cfg(feature = "local")]
pub use local::LocalEnv;
