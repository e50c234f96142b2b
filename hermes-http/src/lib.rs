//! The HTTP client and model downloads of the Hermes crates.
//!
//! Only [`ModelHub`] and [`DownloadProgress`] are stable. The rest is hidden: it serves the other
//! Hermes crates, and may change in any release. Every client of theirs is built here, on one TLS
//! configuration whose roots are read at the first handshake.
//!
//! ```
//! let hub = hermes_http::ModelHub::new("models").with_key("hf_example");
//! ```

mod client;
mod error;
mod hub;
mod response;
mod tls;

#[doc(hidden)]
pub use client::{builder, builder_for, client, client_for, is_loopback};
#[doc(hidden)]
pub use error::{HttpError, HttpErrorKind};
pub use hub::{DownloadProgress, ModelHub};
#[doc(hidden)]
pub use response::{read_body, read_prefix, retry_after};
#[doc(hidden)]
pub use tls::config as tls_config;
