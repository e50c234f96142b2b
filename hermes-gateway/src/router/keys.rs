//! The layout of the router's records. A *lane* is one chat or thread, with a queue each way.

use std::fmt::Write;

use crate::error::invalid;
use crate::{Chat, GatewayError, random};

const MAX_ID_BYTES: usize = 96;

/// The version of this layout, and of the values in it.
pub(super) const FORMAT: &str = "router/format";
pub(super) const INBOX: &str = "inbox/";
pub(super) const OUTBOX: &str = "outbox/";
pub(crate) const ROUTES: &str = "route/";

/// Refuses ids that would not fit in a key.
pub(crate) fn check<'a>(
    chat: &'a Chat,
    more: impl IntoIterator<Item = &'a String>,
) -> Result<(), GatewayError> {
    let mut ids = [&chat.chat_id].into_iter().chain(&chat.thread_id).chain(more);
    match ids.all(|id| (1..=MAX_ID_BYTES).contains(&id.len())) {
        true => Ok(()),
        false => Err(invalid(format!("an id must have from 1 to {MAX_ID_BYTES} bytes"))),
    }
}

fn escape(id: &str) -> String {
    id.chars().fold(String::new(), |mut text, c| {
        match c {
            '/' | ':' | '%' | '\0' => _ = write!(text, "%{:02x}", u32::from(c)),
            _ => text.push(c),
        }
        text
    })
}

fn whole_chat(chat: &Chat) -> String {
    format!("{}:{}", chat.platform, escape(&chat.chat_id))
}

pub(crate) fn lane(chat: &Chat) -> String {
    match &chat.thread_id {
        Some(thread) => format!("{}:{}", whole_chat(chat), escape(thread)),
        None => whole_chat(chat),
    }
}

pub(super) fn platform_of(lane: &str) -> &str {
    lane.split(':').next().unwrap_or_default()
}

/// What the keys of a lane's inbox or outbox start with.
pub(super) fn queue(queue: &str, lane: &str) -> String {
    format!("{queue}{lane}/")
}

pub(super) fn lane_of(queue_key: &str) -> &str {
    queue_key.split('/').nth(1).unwrap_or_default()
}

/// Present if `/stop` was sent for the message at this key.
pub(super) fn stop(inbox_key: &str) -> String {
    format!("stop/{inbox_key}")
}

/// The id of the message that shows the lane's unfinished reply.
pub(super) fn draft(lane: &str) -> String {
    format!("draft/{lane}")
}

pub(super) fn route(chat: &Chat, sender: &str) -> String {
    format!("{ROUTES}{}/{}", lane(chat), escape(sender))
}

/// Not by lane, since a press on an old message may not say which thread that is in.
pub(super) fn questions(chat: &Chat) -> String {
    format!("question/{}/", whole_chat(chat))
}

pub(crate) fn home(platform: &str) -> String {
    format!("home/{platform}")
}

pub(super) fn received(chat: &Chat, delivery_id: &str) -> String {
    format!("received/{}/{}", whole_chat(chat), escape(delivery_id))
}

pub(crate) fn reported(chat: &Chat, report: &str) -> String {
    format!("reported/{}/{}", lane(chat), random::sha256(report))
}

pub(super) fn flood_notice(chat: &Chat, sender: &str) -> String {
    format!("flood/{}/{}", lane(chat), escape(sender))
}

/// Why the platform refused the message that was at this key.
pub(super) fn refusal(outbox_key: &str) -> String {
    format!("refusal/{outbox_key}")
}

pub(super) fn file(id: &str) -> String {
    format!("file/{id}")
}
