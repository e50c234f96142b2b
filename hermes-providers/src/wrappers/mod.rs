//! Providers that wrap providers.

mod attempts;
mod fallback;
mod key_pool;
mod retry;
mod roster;
mod splice;

pub use fallback::Fallback;
pub use key_pool::KeyPool;
pub use retry::Retry;
