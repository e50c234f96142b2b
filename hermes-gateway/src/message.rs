//! What passes between a channel and the gateway.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Chat;

/// A message to the agent. In a group, a channel passes on only those that are meant for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Incoming {
    /// Where it was written.
    pub chat: Chat,
    /// The writer's id on the platform, which decides what they may do.
    pub sender: String,
    /// The text, or a caption.
    pub text: String,
    /// The name that the writer goes by.
    pub sender_name: Option<String>,
    /// Set it if the platform may deliver a message twice: within two days, a repeat is ignored.
    pub delivery_id: Option<String>,
    /// What an answer gives as [`Outgoing::reply_to`].
    pub message_id: Option<String>,
    /// The text of the message that this one replies to.
    pub quoted: Option<String>,
    /// Its files.
    #[serde(default)]
    pub attachments: Vec<Attachment>,
    /// Messages in a row with the same album become one turn.
    pub album: Option<String>,
    /// The platform may have cut the text here. If more follows at once, it joins the same turn.
    #[serde(default)]
    pub may_continue: bool,
}

impl Incoming {
    /// A message of text. Ids have at most 96 bytes, and a text at most 1 MiB.
    pub fn new(chat: Chat, sender: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            chat,
            sender: sender.into(),
            text: text.into(),
            sender_name: None,
            delivery_id: None,
            message_id: None,
            quoted: None,
            attachments: Vec::new(),
            album: None,
            may_continue: false,
        }
    }

    /// The name, in lower case, and the rest of a slash command. A path is not one.
    pub(crate) fn command(&self) -> Option<(String, &str)> {
        let text = self.text.trim().strip_prefix('/')?;
        let (name, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        let is_name = name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
        (is_name && !name.is_empty()).then(|| (name.to_lowercase(), rest.trim()))
    }
}

/// A file that stays on the platform until its turn [downloads](crate::Channel::download) it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Attachment {
    /// Whatever the channel needs to fetch it.
    pub id: String,
    /// Its name. Untrusted text.
    pub name: String,
    /// Its bytes, if known.
    pub size: Option<u64>,
    /// It is a voice note, to be transcribed.
    #[serde(default)]
    pub is_speech: bool,
}

impl Attachment {
    /// A picture or a document.
    pub fn new(id: impl Into<String>, name: impl Into<String>) -> Self {
        Self { id: id.into(), name: name.into(), size: None, is_speech: false }
    }
}

/// A message from the agent: either text or a file.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Outgoing {
    /// Where it goes.
    pub chat: Chat,
    /// One of the texts that [`Channel::render`](crate::Channel::render) gave. With a file, its name.
    pub text: String,
    /// The file.
    pub file: Option<File>,
    /// The id of an earlier message, whose text and buttons these replace.
    pub replaces: Option<String>,
    /// The [message](Incoming::message_id) that it answers.
    pub reply_to: Option<String>,
    /// Buttons. A channel may leave them out, as the text also says how to answer by typing.
    pub buttons: Vec<Button>,
}

impl Outgoing {
    /// A new message of text.
    pub fn new(chat: Chat, text: impl Into<String>) -> Self {
        let text = text.into();
        Self { chat, text, file: None, replaces: None, reply_to: None, buttons: Vec::new() }
    }
}

/// A button. A press goes to [`Inbox::press`](crate::Inbox::press).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Button {
    /// What it shows.
    pub label: String,
    /// What a press hands back: at most 64 bytes of ASCII.
    pub data: String,
}

impl Button {
    /// A button.
    pub fn new(label: impl Into<String>, data: impl Into<String>) -> Self {
        Self { label: label.into(), data: data.into() }
    }
}

/// A file's name and content.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct File {
    /// The name, without a folder.
    pub name: String,
    /// The content.
    pub bytes: Vec<u8>,
}

impl File {
    /// A file.
    pub fn new(name: impl Into<String>, bytes: Vec<u8>) -> Self {
        Self { name: name.into(), bytes }
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("File").field("name", &self.name).field("size", &self.bytes.len()).finish()
    }
}
