//! The `Channel` trait.

use std::time::Duration;

use async_trait::async_trait;

use crate::{Attachment, Chat, GatewayError, GatewayErrorKind, Inbox, Outgoing};

/// A place where people write to the agent. It only carries messages: access, sessions, commands,
/// queues and retries are the [`Gateway`](crate::Gateway)'s.
///
/// The [kind](GatewayErrorKind) of an error decides what happens next. After `Unavailable` the
/// call is made again later. Any other error gives up a `send` or a `download`. `listen` starts
/// again unless the kind is `Denied` or `Invalid`.
#[async_trait]
pub trait Channel: Send + Sync {
    /// The platform, such as `telegram`: up to 32 of `a-z`, `0-9`, `_` and `-`.
    fn name(&self) -> &str;

    /// Hands what arrives to `inbox`, and acknowledges it only once that has succeeded. The future
    /// is dropped when the gateway stops. `Ok` means that nothing more will ever arrive.
    async fn listen(&self, inbox: Inbox) -> Result<(), GatewayError>;

    /// Sends one message.
    async fn send(&self, message: &Outgoing) -> Result<Sent, GatewayError>;

    /// Turns Markdown into the texts of as many messages as it takes. By default it is left as it is.
    fn render(&self, markdown: &str) -> Vec<String> {
        vec![markdown.to_owned()]
    }

    /// How often a message in `chat` may be replaced while a reply streams. By default, never.
    fn edit_interval(&self, _chat: &Chat) -> Option<Duration> {
        None
    }

    /// Shows for a few seconds that the agent is at work.
    async fn show_typing(&self, _chat: &Chat) {}

    /// Fetches a file that came with a message.
    async fn download(&self, _attachment: &Attachment) -> Result<Vec<u8>, GatewayError> {
        Err(GatewayError::new(GatewayErrorKind::Unsupported, "this channel does not carry files"))
    }

    /// Whether only one replica may listen at a time, as is the default.
    fn listens_alone(&self) -> bool {
        true
    }
}

/// What [`Channel::send`] answers. The default is for a message that cannot be replaced.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Sent {
    /// The message's id, if it can be [replaced](Outgoing::replaces).
    pub id: Option<String>,
}

impl Sent {
    /// A message that can be replaced by this id.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: Some(id.into()) }
    }
}

pub(crate) fn check_name(name: &str) -> Result<(), GatewayError> {
    let is_plain = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-');
    if (1..=32).contains(&name.len()) && name.bytes().all(is_plain) {
        return Ok(());
    }
    let message = format!("`{name}` is not a platform's name, such as `telegram`");
    Err(GatewayError::new(GatewayErrorKind::Invalid, message))
}
