//! Chat models behind one streaming trait.
//!
//! A [`Provider`] streams a reply to a [`ChatRequest`]. `HttpProvider` speaks to Claude, GPT, Gemini,
//! Ollama and compatible services, and takes a history that any of them wrote. [`Retry`],
//! [`Fallback`] and [`KeyPool`] are providers that wrap others.
//!
//! ```no_run
//! # #[cfg(feature = "http")]
//! # async fn ask() -> Result<(), hermes_providers::ProviderError> {
//! use hermes_providers::{ChatRequest, Fallback, HttpProvider, ProviderExt, Retry};
//!
//! let claude = Retry::new(HttpProvider::from_env("anthropic/claude-sonnet-4-5")?);
//! let local = Retry::new(HttpProvider::from_env("ollama/qwen3:4b")?);
//! let reply = Fallback::new(claude).or(local).complete(&ChatRequest::new(["Hello"])).await?;
//! println!("{} (cost: {:?})", reply.message.text(), reply.usage.cost_usd);
//! # Ok(()) }
//! ```
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `http` (default) | `HttpProvider` |
//! | `embedded` | `Embedded`, a small model that runs in the process |
//! | `testing` | The module `testing`: the suite, a scripted provider, and recording and replay |

#[cfg(feature = "embedded")]
mod embedded;
mod error;
#[cfg(feature = "http")]
mod http;
mod price;
mod provider;
mod request;
mod response;
#[cfg(feature = "testing")]
pub mod testing;
mod wrappers;

#[cfg(feature = "embedded")]
pub use embedded::Embedded;
pub use error::{ProviderError, ProviderErrorKind};
#[cfg(feature = "embedded")]
pub use hermes_http::{DownloadProgress, ModelHub};
pub use hermes_types::{self as types, async_trait};
#[cfg(feature = "http")]
pub use http::{HttpProvider, ReasoningEffort, Service, WireFormat};
pub use price::Price;
pub use provider::{ModelInfo, Provider, ProviderExt};
pub use request::{ChatRequest, OutputSchema, ToolChoice};
pub use response::{ChatEvent, ChatResponse, ChatStream, ResponseCollector, StopReason};
pub use wrappers::{Fallback, KeyPool, Retry};
