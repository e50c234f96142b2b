//! Tier 3: memory that another system keeps.

#[cfg(feature = "testing")]
pub(crate) mod conformance;
mod driver;
mod in_memory;
mod masked_tool;
mod outbox;
#[cfg(feature = "notes")]
mod outbox_dir;
mod provider;
#[cfg(feature = "_services")]
pub(crate) mod services;

pub use driver::ExternalMemory;
pub use in_memory::InMemoryProvider;
pub use provider::{EndedSession, FinishedTurn, MemoryProvider, Prefetch};
