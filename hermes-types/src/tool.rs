//! The `Tool` trait, and what it takes and returns.

use std::fmt::Display;
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{BoxError, Image, ToolContext};

/// Something that a model can call. [`tool_fn`](crate::tool_fn) makes one from a function.
#[async_trait]
pub trait Tool: Send + Sync {
    /// What the model is told. It is read once per session.
    fn spec(&self) -> ToolSpec;

    /// How the loop may use the tool. By default: alone, in no toolset, for every user.
    fn policy(&self) -> ToolPolicy {
        ToolPolicy::default()
    }

    /// Runs the tool. `arguments` is a JSON object that the model wrote, so it is untrusted.
    /// An error goes to the model as the call's result.
    async fn call(&self, arguments: Value, context: &ToolContext) -> Result<ToolOutput, ToolError>;
}

#[async_trait]
#[deny(clippy::missing_trait_methods)]
impl<T: Tool + ?Sized> Tool for Arc<T> {
    fn spec(&self) -> ToolSpec {
        (**self).spec()
    }

    fn policy(&self) -> ToolPolicy {
        (**self).policy()
    }

    async fn call(&self, arguments: Value, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        (**self).call(arguments, context).await
    }
}

/// A tool as the model sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolSpec {
    /// The name that the model calls.
    pub name: String,
    /// What it does. In a small context only the first sentence is kept.
    pub description: String,
    /// The JSON schema of the arguments. Its root is an object. Sessions and requests share it.
    pub parameters: Arc<Value>,
}

impl ToolSpec {
    /// A spec.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            parameters: Arc::new(parameters),
        }
    }

    /// Whether every provider accepts `name`: a letter or `_`, then letters, digits, `_` and `-`,
    /// 64 characters at most.
    pub fn is_portable_name(name: &str) -> bool {
        name.len() <= 64
            && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
    }
}

/// How the loop may use a tool.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolPolicy {
    /// The named group that turns it on and off, such as `file`.
    pub toolset: Option<String>,
    /// It changes nothing, so it may run beside other such calls.
    pub read_only: bool,
    /// Guests do not get it unless the owner lists it for them.
    pub owner_only: bool,
}

impl ToolPolicy {
    /// Puts the tool in a named group.
    pub fn with_toolset(mut self, name: impl Into<String>) -> Self {
        self.toolset = Some(name.into());
        self
    }

    /// Declares that the tool changes nothing.
    pub fn with_read_only(mut self) -> Self {
        self.read_only = true;
        self
    }

    /// Keeps the tool from guests.
    pub fn with_owner_only(mut self) -> Self {
        self.owner_only = true;
        self
    }
}

/// What a tool returns. A `String` or a JSON value converts into one.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ToolOutput {
    /// What the model reads.
    pub content: String,
    /// Pictures for the model.
    pub images: Vec<Image>,
    /// The call failed, and `content` says how. For a plain message, return a [`ToolError`].
    pub is_error: bool,
}

impl ToolOutput {
    /// A value as JSON text.
    pub fn json(value: &impl Serialize) -> Result<Self, ToolError> {
        Ok(serde_json::to_string(value)?.into())
    }

    /// Adds a picture.
    pub fn with_image(mut self, image: Image) -> Self {
        self.images.push(image);
        self
    }

    /// Marks the call as failed.
    pub fn failed(mut self) -> Self {
        self.is_error = true;
        self
    }
}

impl From<String> for ToolOutput {
    fn from(content: String) -> Self {
        Self { content, ..Self::default() }
    }
}

impl From<&str> for ToolOutput {
    fn from(content: &str) -> Self {
        content.to_owned().into()
    }
}

impl From<Value> for ToolOutput {
    fn from(value: Value) -> Self {
        value.to_string().into()
    }
}

/// Why a tool call failed. The model reads the message, so it should say how to do better.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ToolError {
    kind: ToolErrorKind,
    message: String,
    source: Option<BoxError>,
}

/// The kinds of [`ToolError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ToolErrorKind {
    /// The arguments were missing, of the wrong type or out of range.
    InvalidArguments,
    /// A rule or a person said no.
    Denied,
    /// The tool ran and failed.
    Failed,
}

impl ToolError {
    /// An error of the given kind.
    pub fn new(kind: ToolErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string(), source: None }
    }

    /// The tool ran and failed. Use it as `.map_err(ToolError::failed)?`.
    pub fn failed(message: impl Display) -> Self {
        Self::new(ToolErrorKind::Failed, message)
    }

    /// The arguments were wrong.
    pub fn invalid_arguments(message: impl Display) -> Self {
        Self::new(ToolErrorKind::InvalidArguments, message)
    }

    /// A rule or a person said no.
    pub fn denied(message: impl Display) -> Self {
        Self::new(ToolErrorKind::Denied, message)
    }

    /// Keeps the cause. The model does not see it.
    pub fn with_source(mut self, source: impl Into<BoxError>) -> Self {
        self.source = Some(source.into());
        self
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> ToolErrorKind {
        self.kind
    }
}

impl From<std::io::Error> for ToolError {
    fn from(error: std::io::Error) -> Self {
        Self::failed(error)
    }
}

impl From<serde_json::Error> for ToolError {
    fn from(error: serde_json::Error) -> Self {
        Self::failed(error)
    }
}
