//! From Telegram's updates to the gateway's messages.
//!
//! Only the fields in use are read, so a kind of content that Telegram adds later cannot make a
//! message unreadable.

use frankenstein::types::{
    Audio, Chat as TelegramChat, ChatType, Document, PhotoSize, User, Video, Voice,
};
use serde::Deserialize;
use serde_json::Value;

use crate::{Attachment, Chat, Incoming};

pub(super) const PLATFORM: &str = "telegram";

/// Clients cut a paste at 4,096 units, or at a break somewhat before.
const NEAR_THE_LIMIT: usize = 3500;

/// The bot itself.
#[derive(Clone, Debug, Deserialize)]
pub(super) struct Me {
    id: u64,
    #[serde(default)]
    username: String,
}

#[derive(Deserialize)]
pub(super) struct Update {
    update_id: i64,
    message: Option<Message>,
    pub(super) callback_query: Option<Press>,
}

#[derive(Deserialize)]
pub(super) struct Press {
    pub(super) id: String,
    pub(super) from: User,
    pub(super) message: Option<Message>,
    pub(super) data: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Message {
    #[serde(default)]
    message_id: i64,
    #[serde(default)]
    date: u64,
    chat: TelegramChat,
    from: Option<User>,
    sender_chat: Option<Value>,
    message_thread_id: Option<i64>,
    #[serde(default)]
    is_topic_message: bool,
    reply_to_message: Option<Value>,
    forward_origin: Option<Value>,
    media_group_id: Option<String>,
    text: Option<String>,
    caption: Option<String>,
    #[serde(default)]
    photo: Vec<PhotoSize>,
    document: Option<Document>,
    voice: Option<Voice>,
    audio: Option<Audio>,
    video: Option<Video>,
    sticker: Option<Value>,
    location: Option<Value>,
    video_note: Option<Value>,
    contact: Option<Value>,
    poll: Option<Value>,
}

impl Update {
    /// The message, if a person wrote it and it is meant for the bot. In a group for which
    /// `hears_all` holds, every message is.
    pub(super) fn into_incoming(
        self,
        me: &Me,
        hears_all: impl Fn(&Chat) -> bool,
    ) -> Option<Incoming> {
        let message = self.message?;
        // Anonymous admins and channels share one placeholder user.
        let from =
            message.from.as_ref().filter(|from| !from.is_bot && message.sender_chat.is_none())?;
        let (chat, attachments) = (message.chat(), message.attachments());
        let written = message.words()?;
        let (mut text, is_addressed) = address(&written, &me.username)?;
        // Every message of a topic "replies" to the one that created it.
        let replied =
            message.reply_to_message.as_ref().filter(|to| to["forum_topic_created"].is_null());
        let answers_me = replied.is_some_and(|to| to["from"]["id"] == me.id);
        if chat.is_group && !(is_addressed || answers_me || hears_all(&chat)) {
            return None;
        }
        // Somebody else's words are not the sender's command.
        if message.forward_origin.is_some() && text.starts_with('/') {
            text = format!("[Forwarded] {text}");
        }
        let mut incoming = Incoming::new(chat, from.id.to_string(), text);
        incoming.sender_name = Some(from.first_name.clone());
        incoming.delivery_id = Some(format!("{}-{}-{}", me.id, self.update_id, message.date));
        incoming.message_id = Some(message.message_id.to_string());
        incoming.quoted =
            replied.and_then(|to| to["text"].as_str().or(to["caption"].as_str())).map(Into::into);
        incoming.may_continue = written.encode_utf16().count() >= NEAR_THE_LIMIT;
        (incoming.attachments, incoming.album) = (attachments, message.media_group_id);
        Some(incoming)
    }

    /// The album that it is part of, and who sent it.
    pub(super) fn album(&self) -> Option<String> {
        let message = self.message.as_ref()?;
        Some(format!("{}/{}", message.from.as_ref()?.id, message.media_group_id.as_ref()?))
    }
}

impl Message {
    pub(super) fn chat(&self) -> Chat {
        let mut chat = Chat::new(PLATFORM, self.chat.id.to_string());
        chat.chat_name = self.chat.title.clone().or(self.chat.first_name.clone());
        chat.is_group = self.chat.type_field != ChatType::Private;
        // A chain of replies has a thread id too.
        chat.thread_id =
            self.message_thread_id.filter(|_| self.is_topic_message).map(|id| id.to_string());
        chat
    }

    /// `None` for a service message, such as that somebody has joined.
    fn words(&self) -> Option<String> {
        let sticker =
            || Some(self.sticker.as_ref()?["emoji"].as_str().unwrap_or_default().to_owned());
        let place = || {
            let at = self.location.as_ref()?;
            Some(format!("[A location: {}, {}]", at["latitude"], at["longitude"]))
        };
        let has_content = !self.attachments().is_empty()
            || [&self.video_note, &self.contact, &self.poll].iter().any(|it| it.is_some());
        let written = self.text.clone().or(self.caption.clone());
        written.or_else(sticker).or_else(place).or(has_content.then(String::new))
    }

    fn attachments(&self) -> Vec<Attachment> {
        let file = |id: &str, name: &Option<String>, usual: &str, size| Attachment {
            size,
            ..Attachment::new(id, name.as_deref().unwrap_or(usual))
        };
        let speech = |file| Attachment { is_speech: true, ..file };
        let photo =
            self.photo.iter().max_by_key(|size| u64::from(size.width) * u64::from(size.height));
        let files = [
            photo.map(|it| file(&it.file_id, &None, "photo.jpg", it.file_size)),
            self.document
                .as_ref()
                .map(|it| file(&it.file_id, &it.file_name, "document", it.file_size)),
            self.video
                .as_ref()
                .map(|it| file(&it.file_id, &it.file_name, "video.mp4", it.file_size)),
            self.voice
                .as_ref()
                .map(|it| speech(file(&it.file_id, &None, "voice.ogg", it.file_size))),
            self.audio
                .as_ref()
                .map(|it| speech(file(&it.file_id, &it.file_name, "audio.mp3", it.file_size))),
        ];
        files.into_iter().flatten().collect()
    }
}

/// The text without the bot's name in a command or at its start, and whether it mentions the bot or
/// is a command. `None` for another bot's command.
fn address(text: &str, username: &str) -> Option<(String, bool)> {
    let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let (first, rest) = text.split_at(text.find(char::is_whitespace).unwrap_or(text.len()));
    if let Some(command) = first.strip_prefix('/') {
        match command.split_once('@') {
            Some((name, bot)) if bot.eq_ignore_ascii_case(username) => {
                return Some((format!("/{name}{rest}"), true));
            }
            Some((name, _)) if name.chars().all(is_name) => return None,
            None if !command.is_empty() && command.chars().all(is_name) => {
                return Some((text.into(), true));
            }
            _ => {}
        }
    }
    let mentions_me = |at: &usize| {
        let name = text[at + 1..].split(|c| !is_name(c)).next().unwrap_or_default();
        !name.is_empty() && name.eq_ignore_ascii_case(username) && !text[..*at].ends_with(is_name)
    };
    Some(match text.match_indices('@').map(|(at, _)| at).find(mentions_me) {
        Some(0) => match text[1 + username.len()..].trim_start_matches([',', ':', ' ', '\n']) {
            "" => (text.into(), true),
            after => (after.into(), true),
        },
        found => (text.into(), found.is_some()),
    })
}
