//! Chat models behind one streaming trait.

mod error;
mod provider;
mod request;
mod response;
#[cfg(feature = "testing")]
pub mod testing;

pub use error::{ProviderError, ProviderErrorKind};
pub use provider::{ModelInfo, Provider, ProviderExt};
pub use request::{ChatRequest, OutputSchema, ToolChoice};
pub use response::{ChatEvent, ChatResponse, ChatStream, ResponseBuilder, StopReason};
