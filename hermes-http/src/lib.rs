//! The HTTP client and model downloads of the Hermes crates.
//!
//! Every client is built here, on one TLS configuration whose roots are read at the first
//! handshake. This crate serves the other Hermes crates, and its signatures name `reqwest` types.
//!
//! ```no_run
//! # async fn fetch() -> Result<(), hermes_http::HttpError> {
//! let response = hermes_http::client()?.get("https://example.com").send().await?;
//! let body = hermes_http::read_body(response, 1 << 20).await?;
//! # Ok(()) }
//! ```

mod client;
mod error;
mod hub;
mod response;
mod tls;

pub use client::{builder, builder_for, client, client_for, is_loopback};
pub use error::{HttpError, HttpErrorKind};
pub use hub::{DownloadProgress, ModelHub};
pub use response::{read_body, read_prefix, retry_after};
pub use tls::config as tls_config;
