//! Models behind an HTTP API.
//!
//! A request goes through `history` and `schema`, which make it acceptable to any service, then
//! through one of the `formats`. The response is cut up by `framing`, decoded by the same format,
//! and finished in `reply`. `exchange` drives this, and `repair` mends what a service turns down.

mod catalog;
mod effort;
mod endpoint;
mod exchange;
mod failure;
mod formats;
mod framing;
mod history;
mod listing;
mod ollama_guard;
mod outgoing;
mod provider;
mod repair;
mod reply;
mod schema;
mod service;

pub use effort::ReasoningEffort;
pub use formats::WireFormat;
pub use provider::HttpProvider;
pub use service::Service;
