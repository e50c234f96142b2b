//! Chat models behind one streaming trait.

#[cfg(feature = "embedded")]
mod embedded;
mod error;
mod provider;
mod request;
mod response;
#[cfg(feature = "testing")]
pub mod testing;

#[cfg(feature = "embedded")]
pub use embedded::Embedded;
pub use error::{ProviderError, ProviderErrorKind};
#[cfg(feature = "embedded")]
pub use hermes_http::{DownloadProgress, ModelHub};
pub use provider::{ModelInfo, Provider, ProviderExt};
pub use request::{ChatRequest, OutputSchema, ToolChoice};
pub use response::{ChatEvent, ChatResponse, ChatStream, ResponseBuilder, StopReason};
