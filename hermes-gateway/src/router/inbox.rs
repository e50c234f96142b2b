//! Taking messages in: admission, repeats, floods, and what cannot wait for a running turn.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use hermes_core::UserId;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::leases::Lease;
use super::{Letter, Router, commands, keys};
use crate::error::invalid;
use crate::{Batch, Chat, GatewayError, GatewayErrorKind, Incoming, Record, RecordQuery};

/// In place of a count of failures.
pub(super) const NOT_YET_CONNECTED: u32 = u32::MAX;

const MAX_TEXT_BYTES: usize = 1 << 20;
/// Of one sender in one chat.
const MAX_WAITING: usize = 100;
const REPEAT_WINDOW: Duration = Duration::from_secs(2 * 24 * 3600);
const FLOOD_NOTICE_INTERVAL: Duration = Duration::from_secs(60);

/// A message in a lane's inbox.
#[derive(Serialize, Deserialize)]
pub(super) struct Waiting {
    pub(super) message: Incoming,
    pub(super) received_at: jiff::Timestamp,
    /// Set before its turn begins. A turn is never begun twice.
    pub(super) started: bool,
}

/// Where a [`Channel`](crate::Channel) puts what arrives. Cheap to clone.
#[derive(Clone)]
pub struct Inbox {
    router: Arc<Router>,
    channel: Arc<str>,
    lease: Lease,
    failures: Arc<AtomicU32>,
}

impl Inbox {
    pub(super) fn new(
        router: Arc<Router>,
        channel: &str,
        lease: Lease,
        failures: Arc<AtomicU32>,
    ) -> Self {
        Self { router, channel: channel.into(), lease, failures }
    }

    /// Says that the connection works, which resets the wait before the next retry.
    pub fn connected(&self) {
        if self.failures.swap(0, Ordering::Relaxed) != 0 {
            tracing::info!(channel = &*self.channel, "connected");
            (self.router.settings().on_status)(&self.channel, None);
        }
    }

    /// Takes a message, without waiting for its turn. After `Ok` it is safely stored, or was
    /// turned away, and may be acknowledged. After `Invalid` it never will be; otherwise try again.
    pub async fn receive(&self, message: Incoming) -> Result<(), GatewayError> {
        self.check(&message.chat, [&message.sender].into_iter().chain(&message.delivery_id))?;
        if message.text.len() > MAX_TEXT_BYTES {
            return Err(invalid("a message may have at most 1 MiB of text"));
        }
        let (router, chat) = (&self.router, &message.chat);
        let Some(user) = router.gateway.identify(chat, &message.sender).await? else {
            return self.turn_away(&message).await;
        };
        let mut batch = self.lease.batch();
        if let Some(key) = message.delivery_id.as_ref().map(|id| keys::received(chat, id)) {
            if router.store().get(&key).await?.is_some() {
                // The first try may have been stored without our hearing of it.
                router.wake_turns(&keys::lane(chat));
                return Ok(());
            }
            batch = batch.if_absent(&key).put_for(key, Value::Null, REPEAT_WINDOW);
        }
        let Some((mut batch, reply)) = self.sort(&message, &user, batch).await? else {
            return Ok(());
        };
        if let Some(reply) = &reply {
            batch = router
                .gateway
                .stage_unless_backed_up(Letter::answer(&message, reply), batch)
                .await?;
        }
        router.store().commit(batch).await?;
        router.wake_turns(&keys::lane(chat));
        if reply.is_some() {
            router.wake_posts(&keys::lane(chat));
        }
        Ok(())
    }

    /// Takes the press of a [`Button`](crate::Button), and returns a line to show to `sender` alone.
    pub async fn press(
        &self,
        chat: &Chat,
        sender: &str,
        data: &str,
    ) -> Result<String, GatewayError> {
        self.check(chat, [])?;
        self.router.press(chat, sender, data, self.lease.batch()).await.map(str::to_owned)
    }

    fn check<'a>(
        &self,
        chat: &'a Chat,
        ids: impl IntoIterator<Item = &'a String>,
    ) -> Result<(), GatewayError> {
        if chat.platform != *self.channel {
            return Err(invalid(format!(
                "a chat of this channel has the platform `{}`",
                self.channel
            )));
        }
        keys::check(chat, ids)
    }

    /// Adds what the message does to `batch`, with any reply that is due at once. `None` drops it.
    async fn sort(
        &self,
        message: &Incoming,
        user: &UserId,
        batch: Batch,
    ) -> Result<Option<(Batch, Option<String>)>, GatewayError> {
        let router = &self.router;
        let lane = keys::lane(&message.chat);
        let records = router.inbox(&lane).await?;
        let waiting: Vec<Waiting> = records.iter().flat_map(Record::parse).collect();
        let say = |batch, text: &str| Ok(Some((batch, Some(text.to_owned()))));
        let command = message.command();
        match command.as_ref().map(|(name, rest)| (name.as_str(), *rest)) {
            Some(("start" | "help" | "commands", _)) => return say(batch, &commands::help(user)),
            Some(("status" | "whoami", _)) => {
                return say(batch, &router.status(message, user, &waiting).await?);
            }
            Some(("stop", _)) => {
                let may_stop =
                    |it: &Waiting| it.message.sender == message.sender || user.is_owner();
                return match records.first().zip(waiting.first().filter(|it| may_stop(it))) {
                    Some((first, _)) => Ok(Some((
                        batch.put_for(keys::stop(&first.key), Value::Null, REPEAT_WINDOW),
                        None,
                    ))),
                    None => say(batch, "Nothing of yours is running."),
                };
            }
            Some((verdict @ ("approve" | "deny"), how)) => {
                let (batch, reply) =
                    router.decide(message, verdict == "approve", how, batch).await?;
                return Ok(Some((batch, reply.map(str::to_owned))));
            }
            Some(_) => {}
            None => {
                if let Some(batch) = router.answer_by_text(message, &batch).await? {
                    return Ok(Some((batch, None)));
                }
            }
        }
        if waiting.iter().filter(|it| it.message.sender == message.sender).count() >= MAX_WAITING {
            let key = keys::flood_notice(&message.chat, &message.sender);
            if router.store().get(&key).await?.is_some() {
                return Ok(None);
            }
            tracing::warn!(chat = lane, sender = message.sender, "dropping a flood of messages");
            let notice = "Too many of your messages are waiting, so I am ignoring this one and any \
                          more until I have caught up.";
            return say(batch.put_for(key, Value::Null, FLOOD_NOTICE_INTERVAL), notice);
        }
        let key = router.gateway.next_key(keys::INBOX, &lane, records.last());
        let received_at = jiff::Timestamp::now();
        let entry = Waiting { message: message.clone(), received_at, started: false };
        Ok(Some((batch.put(key, json!(entry)), None)))
    }

    async fn turn_away(&self, message: &Incoming) -> Result<(), GatewayError> {
        let (gateway, Incoming { chat, sender, .. }) = (&self.router.gateway, message);
        tracing::info!(channel = chat.platform, sender, chat = chat.chat_id, "ignored a stranger");
        let access = &gateway.door(&chat.platform)?.access;
        if chat.is_group || !access.offer_pairing || !access.covers(chat) {
            return Ok(());
        }
        let name = message.sender_name.as_deref().unwrap_or_default();
        match gateway.0.pairings.request(&chat.platform, sender, name).await {
            Ok(Some(code)) => {
                let text = format!(
                    "I do not know you yet. Your pairing code is `{code}`, and it lasts an hour.\n\n\
                     Ask my owner to run `hermes pairing approve {} {code}`",
                    chat.platform
                );
                gateway.post(Letter::new(chat, &text), None).await.map(drop)
            }
            Err(error) if error.kind() == GatewayErrorKind::Corrupt => {
                tracing::error!(%error, "no pairing code can be given");
                Ok(())
            }
            other => other.map(drop),
        }
    }
}

impl Router {
    pub(super) async fn inbox(&self, lane: &str) -> Result<Vec<Record>, GatewayError> {
        RecordQuery::new(keys::queue(keys::INBOX, lane)).all(self.store()).await
    }
}

impl fmt::Debug for Inbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inbox").field("channel", &self.channel).finish_non_exhaustive()
    }
}
