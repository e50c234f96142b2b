//! Keeping within Telegram's rates, so that a 429 is the exception.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::lock;

/// Under 30 a second in all.
const GLOBAL_GAP: Duration = Duration::from_millis(36);

/// One a second in a private chat, and 20 a minute in a group, whose id is negative.
pub(super) fn gap(chat: &str) -> Duration {
    Duration::from_millis(if chat.starts_with('-') { 3050 } else { 1020 })
}

#[derive(Debug, Default)]
pub(super) struct Pace(Mutex<Next>);

/// When the next message may go.
#[derive(Debug, Default)]
struct Next {
    any: Option<Instant>,
    by_chat: HashMap<String, Instant>,
}

impl Pace {
    /// Waits for the chat's turn, and only then joins the queue of all chats.
    pub(super) async fn wait(&self, chat: &str) {
        loop {
            let (until, is_ours) = self.try_book(chat);
            sleep_until(until).await;
            if is_ours {
                return;
            }
        }
    }

    fn try_book(&self, chat: &str) -> (Instant, bool) {
        let (mut next, now) = (lock(&self.0), Instant::now());
        next.by_chat.retain(|_, at| *at > now);
        if let Some(at) = next.by_chat.get(chat) {
            return (*at, false);
        }
        let at = next.any.map_or(now, |any| any.max(now));
        next.any = Some(at + GLOBAL_GAP);
        next.by_chat.insert(chat.to_owned(), at + gap(chat));
        (at, true)
    }

    /// Lets nothing go to the chat for so long from now.
    pub(super) fn hold(&self, chat: &str, wait: Duration) {
        let (mut next, until) = (lock(&self.0), Instant::now() + wait);
        let at = next.by_chat.entry(chat.to_owned()).or_insert(until);
        *at = until.max(*at);
    }
}
