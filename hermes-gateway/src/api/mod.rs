//! The agent behind an HTTP API: OpenAI's routes, and native ones for sessions, notes, skills and jobs.
//!
//! An [`Api`] is a tower service. Mount it in an application of your own, or let it
//! [`serve`](Api::serve) a socket.
//!
//! ```
//! use hermes_core::Agent;
//! use hermes_gateway::api::Api;
//! use hermes_gateway::{GatewayError, InMemoryGatewayStore};
//!
//! fn app(agent: Agent, key: String) -> Result<axum::Router, GatewayError> {
//!     let api = Api::builder(agent, InMemoryGatewayStore::new()).key(key).build()?;
//!     Ok(axum::Router::new().nest_service("/agent", api))
//! }
//! ```
//!
//! Whatever a later request needs is in the stores, so any number of processes that share them
//! serve the same sessions, runs and responses.

mod auth;
mod builder;
mod call;
mod dispatch;
mod erasure;
mod error;
mod idempotency;
mod metrics;
mod native;
mod openai;
mod openapi;
mod records;
mod reply;
mod route;
mod run;
mod service;
mod table;
mod tokens;

pub use builder::ApiBuilder;
pub use erasure::{forget_sessions, forget_user};
pub use service::{Api, Body};
pub use tokens::{Token, Tokens};
#[cfg(feature = "dashboard")]
pub(crate) use {auth::SignedIn, error::ApiError, records::random_id};

type Result<T, E = error::ApiError> = std::result::Result<T, E>;
