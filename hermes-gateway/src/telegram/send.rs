//! Sending, and mending what Telegram refuses.

use frankenstein::ParseMode;
use frankenstein::methods::{EditMessageTextParams, SendMessageParams};
use frankenstein::types::{ChatId, InlineKeyboardButton, InlineKeyboardMarkup, LinkPreviewOptions};
use hermes_core::types::Image;
use hermes_core::types::text::preview;
use serde_json::{Value, json};

use super::bot::Refusal;
use super::{Telegram, markup, pace};
use crate::error::invalid;
use crate::{Button, Chat, GatewayError, GatewayErrorKind, Outgoing};

const MAX_PHOTO_BYTES: usize = 10_000_000;
/// A forum's General topic, which messages must not name.
const GENERAL: i64 = 1;
/// One for each way of mending a message.
const MAX_MENDS: usize = 4;

pub(super) fn chat_id(chat: &Chat) -> ChatId {
    chat.chat_id.parse().map_or_else(|_| ChatId::String(chat.chat_id.clone()), ChatId::Integer)
}

pub(super) fn thread(chat: &Chat) -> Option<i64> {
    chat.thread_id.as_ref()?.parse().ok()
}

fn keyboard(buttons: &[Button]) -> InlineKeyboardMarkup {
    let button = |button: &Button| {
        let label = preview(&button.label, 60);
        let label = if label.trim().is_empty() { "…".into() } else { label };
        InlineKeyboardButton::builder().text(label).callback_data(&button.data).build()
    };
    let rows = buttons.chunks(2).map(|row| row.iter().map(button).collect());
    InlineKeyboardMarkup::builder().inline_keyboard(rows.collect()).build()
}

/// The method and its parameters.
fn request(message: &Outgoing) -> Result<(&'static str, Value), GatewayError> {
    let chat = chat_id(&message.chat);
    // Telegram would fetch a link to preview it, and a link can carry the conversation away.
    let no_preview = LinkPreviewOptions::builder().is_disabled(true).build();
    let (method, mut parameters) = match (&message.file, &message.replaces) {
        (Some(file), _) => {
            let is_photo = file.bytes.len() <= MAX_PHOTO_BYTES
                && !file.bytes.starts_with(b"GIF")
                && Image::from_bytes(&file.bytes).is_some();
            (if is_photo { "sendPhoto" } else { "sendDocument" }, json!({"chat_id": chat}))
        }
        (None, Some(id)) => {
            let id = id.parse().map_err(|_| invalid("a Telegram message's id is a number"))?;
            let edit =
                EditMessageTextParams::builder().chat_id(chat).message_id(id).text(&message.text);
            let edit = edit.parse_mode(ParseMode::Html).link_preview_options(no_preview);
            ("editMessageText", json!(edit.build()))
        }
        (None, None) => {
            let send = SendMessageParams::builder().chat_id(chat).text(&message.text);
            let send = send.parse_mode(ParseMode::Html).link_preview_options(no_preview);
            ("sendMessage", json!(send.build()))
        }
    };
    if !message.buttons.is_empty() {
        parameters["reply_markup"] = json!(keyboard(&message.buttons));
    }
    if message.replaces.is_none() {
        if let Some(thread) = thread(&message.chat).filter(|thread| *thread != GENERAL) {
            parameters["message_thread_id"] = thread.into();
        }
        if let Some(id) = message.reply_to.as_ref().and_then(|id| id.parse::<i64>().ok()) {
            parameters["reply_parameters"] =
                json!({"message_id": id, "allow_sending_without_reply": true});
        }
    }
    Ok((method, parameters))
}

/// Changes the request so that it may pass. Returns whether there was anything to change.
fn mend(refusal: &Refusal, method: &mut &str, parameters: &mut Value) -> bool {
    let Some(parameters) = parameters.as_object_mut() else { return false };
    if let Some(id) = refusal.new_chat_id {
        parameters.insert("chat_id".into(), id.into());
    } else if refusal.says("thread not found") || refusal.says("topic_") {
        return parameters.shift_remove("message_thread_id").is_some();
    } else if refusal.says("replied not found") {
        return parameters.shift_remove("reply_parameters").is_some();
    } else if refusal.code != 400 || refusal.says("not found") {
        return false;
    } else if *method == "sendPhoto" {
        *method = "sendDocument";
    } else if parameters.shift_remove("parse_mode").is_some() {
        parameters["text"] = markup::plain(parameters["text"].as_str().unwrap_or_default()).into();
    } else {
        return false;
    }
    true
}

impl Telegram {
    pub(super) async fn deliver(&self, message: &Outgoing) -> Result<Option<String>, GatewayError> {
        let ((mut method, mut parameters), chat) = (request(message)?, &message.chat.chat_id);
        let mut mends = 0;
        loop {
            self.state.pace.wait(chat).await;
            let field = if method == "sendPhoto" { "photo" } else { "document" };
            let sent = match &message.file {
                Some(file) => self.bot.upload(method, &parameters, field, file).await,
                None => self.bot.call(method, &parameters).await,
            };
            let asked_wait = sent.as_ref().err().and_then(|refusal| refusal.retry_after);
            self.state.pace.hold(chat, asked_wait.unwrap_or_default().max(pace::gap(chat)));
            match sent {
                Ok(sent) => return Ok(sent["message_id"].as_i64().map(|id| id.to_string())),
                Err(refusal) if refusal.says("not modified") => {
                    return Ok(message.replaces.clone());
                }
                Err(refusal)
                    if mends < MAX_MENDS && mend(&refusal, &mut method, &mut parameters) =>
                {
                    mends += 1
                }
                // The message is not at fault, so it is kept for when the token has been mended.
                Err(refusal) if matches!(refusal.code, 401 | 404 | 409) => {
                    let reason = GatewayError::from(refusal).to_string();
                    return Err(GatewayError::new(GatewayErrorKind::Unavailable, reason));
                }
                Err(refusal) => return Err(refusal.into()),
            }
        }
    }
}
