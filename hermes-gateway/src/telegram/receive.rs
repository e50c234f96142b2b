//! Long polling, and the webhook.

use std::net::SocketAddr;
use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use frankenstein::methods::{
    AnswerCallbackQueryParams, GetUpdatesParams, SetMyCommandsParams, SetWebhookParams,
};
use frankenstein::types::{AllowedUpdate, BotCommand};
use hermes_core::types::Secret;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until, timeout};

use super::Telegram;
use super::updates::{Me, Press, Update};
use crate::error::invalid;
use crate::{GatewayError, GatewayErrorKind, Inbox, lock};

const POLL_SECONDS: u32 = 30;
/// Some servers answer a long poll at once.
const LEAST_BETWEEN_EMPTY_POLLS: Duration = Duration::from_millis(400);
const MAX_UPDATE_BYTES: usize = 1 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const REMEMBERED_ALBUMS: usize = 64;
const SECRET_HEADER: &str = "x-telegram-bot-api-secret-token";

/// Where Telegram posts updates.
#[derive(Clone, Debug)]
pub(super) struct Webhook {
    pub(super) url: String,
    pub(super) address: SocketAddr,
    pub(super) secret: Secret,
}

impl Webhook {
    /// The path of its URL, if the settings are usable.
    pub(super) fn path(&self) -> Result<String, GatewayError> {
        let secret = self.secret.expose();
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
        if !(1..=256).contains(&secret.len()) || !secret.chars().all(is_plain) {
            return Err(invalid(
                "the webhook's secret must have 1 to 256 letters, digits, `_` and `-`",
            ));
        }
        let url = reqwest::Url::parse(&self.url)
            .map_err(|_| invalid("the webhook's address is not a URL"))?;
        Ok(url.path().to_owned())
    }

    fn is_secret(&self, given: &[u8]) -> bool {
        // Digests are compared, so the time taken says nothing about the secret.
        let digest = |bytes| ring::digest::digest(&ring::digest::SHA256, bytes);
        digest(given).as_ref() == digest(self.secret.expose().as_bytes()).as_ref()
    }
}

fn wanted() -> Vec<AllowedUpdate> {
    vec![AllowedUpdate::Message, AllowedUpdate::CallbackQuery]
}

impl Telegram {
    pub(super) async fn receive(&self, inbox: Inbox) -> Result<(), GatewayError> {
        let me = self.state.me.get_or_try_init(|| self.introduce()).await?;
        match &self.webhook {
            Some(webhook) => self.serve(webhook, me, inbox).await,
            None => self.poll(me, &inbox).await,
        }
    }

    async fn introduce(&self) -> Result<Me, GatewayError> {
        let me = Me::deserialize(self.bot.call("getMe", &json!({})).await?);
        let me =
            me.map_err(|error| invalid(format!("the Bot API's `getMe` makes no sense: {error}")))?;
        let commands = crate::router::COMMANDS.iter();
        let commands = commands
            .map(|(name, about)| BotCommand::builder().command(*name).description(*about).build());
        let menu = SetMyCommandsParams::builder().commands(commands.collect()).build();
        if let Err(refusal) = self.bot.call("setMyCommands", &menu).await {
            tracing::debug!(?refusal, "the menu of commands was not set");
        }
        Ok(me)
    }

    /// An update is confirmed by the offset of the next poll, and so only after it is stored.
    async fn poll(&self, me: &Me, inbox: &Inbox) -> Result<(), GatewayError> {
        self.bot.call("deleteWebhook", &json!({"drop_pending_updates": false})).await?;
        // The first poll does not wait, so that the status is known at once. But Telegram ends the
        // older of two polls, so after a conflict only a poll that lasts shows that it is over.
        let is_contested = self.state.contested.load(Ordering::Relaxed);
        let (mut offset, mut seconds) = (None, if is_contested { POLL_SECONDS } else { 0 });
        loop {
            let began = Instant::now();
            let poll = GetUpdatesParams::builder().maybe_offset(offset).timeout(seconds);
            let updates =
                self.bot.call("getUpdates", &poll.allowed_updates(wanted()).build()).await?;
            let updates = updates.as_array().map(Vec::as_slice).unwrap_or_default();
            self.state.contested.store(false, Ordering::Relaxed);
            inbox.connected();
            // After a quiet week ids start anew, perhaps lower, so an offset is used only once.
            (offset, seconds) = (None, POLL_SECONDS);
            for update in updates {
                self.take(update, me, inbox).await?;
                offset = update["update_id"].as_i64().map(|id| id.saturating_add(1)).or(offset);
            }
            if offset.is_none() {
                sleep_until(began + LEAST_BETWEEN_EMPTY_POLLS).await;
            }
        }
    }

    async fn serve(&self, webhook: &Webhook, me: &Me, inbox: Inbox) -> Result<(), GatewayError> {
        let listener = tokio::net::TcpListener::bind(webhook.address).await.map_err(|error| {
            let message = format!("the webhook cannot listen on {}: {error}", webhook.address);
            GatewayError::new(GatewayErrorKind::Unavailable, message)
        })?;
        let register = SetWebhookParams::builder().url(&webhook.url).allowed_updates(wanted());
        let register = register.secret_token(webhook.secret.expose()).build();
        let state = (self.clone(), webhook.clone(), webhook.path()?, me.clone(), inbox.clone());
        let routes = Router::new().fallback(move |request: Request| async move {
            let (telegram, webhook, path, me, inbox) = state;
            if request.uri().path() != path || request.method() != "POST" {
                return StatusCode::NOT_FOUND;
            }
            let given = request.headers().get(SECRET_HEADER);
            if !given.is_some_and(|given| webhook.is_secret(given.as_bytes())) {
                return StatusCode::FORBIDDEN;
            }
            telegram.take_posted(request, &me, &inbox).await
        });
        let registering = async {
            self.bot.call("setWebhook", &register).await?;
            inbox.connected();
            std::future::pending().await
        };
        tokio::select! {
            served = axum::serve(listener, routes).into_future() => Ok(served?),
            failed = registering => failed,
        }
    }

    async fn take_posted(&self, request: Request, me: &Me, inbox: &Inbox) -> StatusCode {
        let reading = axum::body::to_bytes(request.into_body(), MAX_UPDATE_BYTES);
        let body = match timeout(BODY_TIMEOUT, reading).await {
            Ok(Ok(body)) => body,
            Ok(Err(_)) => return StatusCode::PAYLOAD_TOO_LARGE,
            Err(_) => return StatusCode::REQUEST_TIMEOUT,
        };
        let Ok(update) = serde_json::from_slice(&body) else { return StatusCode::BAD_REQUEST };
        match self.take(&update, me, inbox).await {
            Ok(()) => StatusCode::OK,
            Err(error) => {
                tracing::warn!(%error, "an update was not stored, and Telegram will send it again");
                StatusCode::SERVICE_UNAVAILABLE
            }
        }
    }

    /// `Ok` means that the update may be confirmed, even if it was of no use.
    async fn take(&self, update: &Value, me: &Me, inbox: &Inbox) -> Result<(), GatewayError> {
        let taken = match Update::deserialize(update) {
            Ok(Update { callback_query: Some(press), .. }) => self.press(press, inbox).await,
            Ok(update) => self.message(update, me, inbox).await,
            Err(error) => Err(invalid(error.to_string())),
        };
        match taken {
            Err(error) if error.kind() == GatewayErrorKind::Invalid => {
                tracing::warn!(%error, id = %update["update_id"], "an update was skipped");
                Ok(())
            }
            other => other,
        }
    }

    async fn message(&self, update: Update, me: &Me, inbox: &Inbox) -> Result<(), GatewayError> {
        // In a group, only the item of an album that has the caption can mention the bot.
        let album = update.album();
        let is_known = album.as_ref().is_some_and(|album| lock(&self.state.albums).contains(album));
        let hears_all = |chat: &crate::Chat| {
            is_known || !self.needs_mention || self.free_groups.contains(&chat.chat_id)
        };
        let Some(message) = update.into_incoming(me, hears_all) else { return Ok(()) };
        if let Some(album) = album.filter(|_| !is_known) {
            let mut albums = lock(&self.state.albums);
            albums.push_front(album);
            albums.truncate(REMEMBERED_ALBUMS);
        }
        inbox.receive(message).await
    }

    async fn press(&self, press: Press, inbox: &Inbox) -> Result<(), GatewayError> {
        let mut text = None;
        if let Some((message, data)) = press.message.zip(press.data) {
            text = Some(inbox.press(&message.chat(), &press.from.id.to_string(), &data).await?);
        }
        let answer = AnswerCallbackQueryParams::builder()
            .callback_query_id(press.id)
            .maybe_text(text)
            .build();
        let bot = self.bot.clone();
        tokio::spawn(async move { bot.call("answerCallbackQuery", &answer).await });
        Ok(())
    }
}
