//! A Hermes agent on chat channels, behind an HTTP API, in an editor and on a dashboard.
//!
//! A [`Gateway`] connects any number of [`Channel`]s to one agent. Nobody gets in who is not named
//! in a channel's [`Access`] or [paired](Pairings).
//!
//! ```no_run
//! # #[cfg(all(feature = "telegram", feature = "sqlite"))]
//! # async fn serve(agent: hermes_core::Agent, token: String) -> Result<(), hermes_gateway::GatewayError> {
//! use hermes_gateway::{Access, Gateway, SqliteGatewayStore, Telegram};
//!
//! let gateway = Gateway::builder()
//!     .store(SqliteGatewayStore::open("gateway.db").await?)
//!     .channel(Telegram::builder(token).build()?, Access::owner("1001").with_users(["1002"]))
//!     .build()?;
//! gateway.run(agent, std::future::pending()).await
//! # }
//! ```
//!
//! # Features
//!
//! None is on by default. The example needs `telegram` and `sqlite`.
//!
//! | Feature | Adds |
//! |---|---|
//! | `telegram` | `Telegram`, and `HttpTranscriber` |
//! | `sqlite`, `postgres` | `SqliteGatewayStore`, `PostgresGatewayStore` |
//! | `api` | The module `api`: the HTTP API |
//! | `dashboard` | `Dashboard`, on top of the API |
//! | `acp` | `AcpServer`: an agent in an editor |
//! | `mcp-server` | `McpService`: notes, conversations and skills for other agents |
//! | `testing` | The module `testing`: the suite for a [`GatewayStore`] |

mod access;
#[cfg(feature = "acp")]
mod acp;
#[cfg(feature = "api")]
pub mod api;
mod channel;
#[cfg(feature = "dashboard")]
mod dashboard;
mod error;
mod gateway;
#[cfg(feature = "mcp-server")]
mod mcp;
mod message;
mod pairing;
mod random;
mod router;
mod sending;
mod store;
#[cfg(feature = "telegram")]
mod telegram;
mod transcribe;

pub use access::Access;
#[cfg(feature = "acp")]
pub use acp::AcpServer;
pub use channel::{Channel, Sent};
#[cfg(feature = "dashboard")]
pub use dashboard::{Dashboard, DashboardBuilder};
pub use error::{GatewayError, GatewayErrorKind};
pub use gateway::{Gateway, GatewayBuilder};
pub use hermes_cron::Chat;
#[cfg(feature = "mcp-server")]
pub use mcp::McpService;
pub use message::{Attachment, Button, File, Incoming, Outgoing};
pub use pairing::{Pairing, Pairings};
pub use router::Inbox;
#[cfg(feature = "postgres")]
pub use store::PostgresGatewayStore;
pub use store::{Batch, Condition, GatewayStore, InMemoryGatewayStore, Record, RecordQuery, Write};
#[cfg(feature = "sqlite")]
pub use store::{SqliteGatewayOptions, SqliteGatewayStore};
#[cfg(feature = "telegram")]
pub use telegram::{Telegram, TelegramBuilder};
#[cfg(feature = "telegram")]
pub use transcribe::HttpTranscriber;
pub use transcribe::{Recording, Transcriber};

/// Conformance suites, for implementations of this crate's traits.
#[cfg(feature = "testing")]
pub mod testing {
    pub use crate::store::conformance::check_gateway_store;
}

/// Does work on files off the async threads.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, GatewayError> + Send + 'static,
) -> Result<T, GatewayError> {
    tokio::task::spawn_blocking(work).await.map_err(|error| {
        GatewayError::new(GatewayErrorKind::Unavailable, "the work was cut off").with_source(error)
    })?
}

/// Locks a mutex whose data stays valid even if a holder panicked.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
