//! The Telegram channel.

mod bot;
mod markup;
mod pace;
mod receive;
mod send;
mod updates;

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use hermes_core::types::Secret;
use serde_json::json;
use tokio::sync::OnceCell;

use crate::error::invalid;
use crate::{Attachment, Channel, Chat, GatewayError, GatewayErrorKind, Inbox, Outgoing, Sent};
use bot::{Bot, MAX_DOWNLOAD_BYTES};
use receive::Webhook;

/// A Telegram bot. It polls unless it is given a webhook, and keeps within Telegram's rates.
#[derive(Clone, Debug)]
pub struct Telegram {
    bot: Arc<Bot>,
    webhook: Option<Webhook>,
    needs_mention: bool,
    free_groups: Vec<String>,
    state: Arc<State>,
}

#[derive(Debug, Default)]
struct State {
    me: OnceCell<updates::Me>,
    pace: pace::Pace,
    /// The latest albums that were meant for the bot.
    albums: Mutex<VecDeque<String>>,
    /// The last poll was ended by another program's.
    contested: AtomicBool,
}

/// Builds a [`Telegram`].
#[derive(Clone, Debug)]
#[must_use]
pub struct TelegramBuilder {
    token: Secret,
    base_url: String,
    file_url: Option<String>,
    proxy: Option<Secret>,
    webhook: Option<Webhook>,
    needs_mention: bool,
    free_groups: Vec<String>,
}

impl Telegram {
    /// Starts to build the bot that has this token from @BotFather.
    pub fn builder(token: impl Into<Secret>) -> TelegramBuilder {
        TelegramBuilder {
            token: token.into(),
            base_url: frankenstein::BASE_API_URL.into(),
            file_url: None,
            proxy: None,
            webhook: None,
            needs_mention: true,
            free_groups: Vec::new(),
        }
    }

    /// Asks Telegram for the bot's user name, which shows that the token works.
    pub async fn username(&self) -> Result<String, GatewayError> {
        let me = self.bot.call("getMe", &json!({})).await?;
        Ok(me["username"].as_str().unwrap_or_default().to_owned())
    }
}

impl TelegramBuilder {
    /// Uses another Bot API server, such as `http://127.0.0.1:8081/bot`. The `/bot` may be left out.
    pub fn base_url(mut self, url: impl Into<String>) -> Self {
        self.base_url = url.into();
        self
    }

    /// Sets what precedes the token in a file's URL. By default it is `/file/bot` on the server.
    pub fn file_url(mut self, url: impl Into<String>) -> Self {
        self.file_url = Some(url.into());
        self
    }

    /// Connects through an HTTP proxy.
    pub fn proxy(mut self, url: impl Into<Secret>) -> Self {
        self.proxy = Some(url.into());
        self
    }

    /// Has Telegram post updates to `url`, which a proxy with TLS must pass on to `listen_on`.
    /// A request without `secret` is refused.
    pub fn webhook(
        mut self,
        url: impl Into<String>,
        listen_on: SocketAddr,
        secret: impl Into<Secret>,
    ) -> Self {
        self.webhook = Some(Webhook { url: url.into(), address: listen_on, secret: secret.into() });
        self
    }

    /// Sets whether, in a group, it takes only commands, mentions and replies to it. On by default.
    pub fn require_mention(mut self, required: bool) -> Self {
        self.needs_mention = required;
        self
    }

    /// Names groups in which it needs no mention.
    pub fn free_groups(mut self, ids: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.free_groups.extend(ids.into_iter().map(Into::into));
        self
    }

    /// Checks the settings. It does not contact Telegram.
    pub fn build(self) -> Result<Telegram, GatewayError> {
        let Self { token, base_url, file_url, proxy, webhook, needs_mention, free_groups } = self;
        webhook.as_ref().map(Webhook::path).transpose()?;
        let bot = Arc::new(Bot::new(&token, &base_url, file_url.as_deref(), proxy.as_ref())?);
        Ok(Telegram { bot, webhook, needs_mention, free_groups, state: Arc::default() })
    }
}

#[async_trait]
impl Channel for Telegram {
    fn name(&self) -> &str {
        updates::PLATFORM
    }

    async fn listen(&self, inbox: Inbox) -> Result<(), GatewayError> {
        let ended = self.receive(inbox).await;
        if ended.as_ref().is_err_and(|error| error.kind() == GatewayErrorKind::Conflict) {
            self.state.contested.store(true, Ordering::Relaxed);
        }
        ended
    }

    async fn send(&self, message: &Outgoing) -> Result<Sent, GatewayError> {
        Ok(Sent { id: self.deliver(message).await? })
    }

    fn render(&self, markdown: &str) -> Vec<String> {
        markup::render(markdown)
    }

    fn edit_interval(&self, chat: &Chat) -> Option<Duration> {
        Some(pace::gap(&chat.chat_id))
    }

    async fn show_typing(&self, chat: &Chat) {
        let mut action = json!({"chat_id": send::chat_id(chat), "action": "typing"});
        if let Some(thread) = send::thread(chat) {
            action["message_thread_id"] = thread.into();
        }
        let _ = self.bot.call("sendChatAction", &action).await;
    }

    async fn download(&self, attachment: &Attachment) -> Result<Vec<u8>, GatewayError> {
        if attachment.size.is_some_and(|size| size > MAX_DOWNLOAD_BYTES as u64) {
            return Err(invalid("it is too large, as Telegram lets a bot download at most 20 MB"));
        }
        let file = self.bot.call("getFile", &json!({"file_id": attachment.id})).await?;
        let path =
            file["file_path"].as_str().ok_or_else(|| invalid("Telegram does not have it"))?;
        Ok(self.bot.download(path).await?)
    }

    fn listens_alone(&self) -> bool {
        self.webhook.is_none()
    }
}
