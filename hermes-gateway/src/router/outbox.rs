//! Replies, from when they are stored until the platform has taken every part.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hermes_core::{SessionId, UserId};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::leases::Lease;
use super::retry::patiently;
use super::{Router, keys};
use crate::error::invalid;
use crate::{
    Batch, Chat, File, Gateway, GatewayError, GatewayErrorKind, Incoming, Outgoing, Record,
    RecordQuery, random,
};

/// A line that starts so names a file to attach.
pub(super) const MEDIA: &str = "MEDIA:";
const MAX_FILES: usize = 10;
/// Of one message's files together.
const MAX_FILE_BYTES: usize = 50_000_000;
/// With so many unsent, a chat gets no further replies to commands.
const BACKED_UP: usize = 20;
const REPORT_WINDOW: Duration = Duration::from_secs(7 * 24 * 3600);
/// For how long a gateway that is not running tries to send one message.
const DIRECT_PATIENCE: Duration = Duration::from_secs(45);
const CONFIRM_PATIENCE: Duration = Duration::from_secs(10);

/// A reply, before it is rendered.
#[derive(Clone)]
pub(crate) struct Letter {
    chat: Chat,
    pub(super) markdown: String,
    files: Vec<File>,
    reply_to: Option<String>,
    pub(super) draft: Option<Draft>,
}

/// The message that shows a reply while it is written.
#[derive(Clone)]
pub(super) struct Draft {
    pub(super) id: String,
    pub(super) shown: String,
}

impl Letter {
    pub(crate) fn new(chat: &Chat, markdown: &str) -> Self {
        let (chat, markdown) = (chat.clone(), markdown.to_owned());
        Self { chat, markdown, files: Vec::new(), reply_to: None, draft: None }
    }

    pub(super) fn answer(message: &Incoming, markdown: &str) -> Self {
        Self { reply_to: reply_to(message), ..Self::new(&message.chat, markdown) }
    }
}

/// Only in a group is it unclear who is being answered.
pub(super) fn reply_to(message: &Incoming) -> Option<String> {
    message.message_id.clone().filter(|_| message.chat.is_group)
}

/// What is still to be sent of one reply.
#[derive(Serialize, Deserialize)]
struct Post {
    chat: Chat,
    parts: VecDeque<Part>,
    /// These two apply to the first part.
    replaces: Option<String>,
    reply_to: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Part {
    Text(String),
    /// The content is a record of its own, so that listing a queue stays cheap.
    File {
        name: String,
        key: String,
    },
}

impl Post {
    fn advance(&mut self) -> Option<Part> {
        (self.replaces, self.reply_to) = (None, None);
        self.parts.pop_front()
    }
}

impl Gateway {
    /// A key that sorts after `last` in a lane's queue, whatever the clocks of other replicas say.
    pub(super) fn next_key(&self, queue: &str, lane: &str, last: Option<&Record>) -> String {
        let position = |key: &str| key.rsplit('/').next()?.split('-').next()?.parse::<u64>().ok();
        let after_last = last.and_then(|last| position(&last.key)).map_or(0, |last| last + 1);
        let position = self.next_position(after_last);
        format!("{}{position:020}-{}", keys::queue(queue, lane), self.0.id)
    }

    /// The time in microseconds, or more: it never repeats in this process.
    pub(super) fn next_position(&self, at_least: u64) -> u64 {
        let now = jiff::Timestamp::now().as_microsecond().unsigned_abs();
        self.0.position.fetch_max(now.max(at_least), Ordering::Relaxed);
        self.0.position.fetch_add(1, Ordering::Relaxed)
    }

    pub(super) async fn outbox(&self, lane: &str) -> Result<Vec<Record>, GatewayError> {
        RecordQuery::new(keys::queue(keys::OUTBOX, lane)).all(&self.0.store).await
    }

    /// Turns the `MEDIA:` lines into files, read with the rights of `user`.
    pub(crate) async fn with_files(
        &self,
        mut letter: Letter,
        user: &UserId,
        session: &SessionId,
    ) -> Letter {
        let Some(router) = self.router().filter(|_| letter.markdown.contains(MEDIA)) else {
            return letter;
        };
        let Ok(agent) = router.agents.agent().await else { return letter };
        let (mut text, mut room, mut in_code) = (String::new(), MAX_FILE_BYTES, false);
        for line in letter.markdown.split_inclusive('\n') {
            in_code ^= line.trim_start().starts_with("```");
            let path = line.trim().trim_matches('`').strip_prefix(MEDIA);
            let Some(path) = path.filter(|_| !in_code && letter.files.len() < MAX_FILES) else {
                text.push_str(line);
                continue;
            };
            let path = path.trim().trim_matches(['`', '"', '\'']);
            let name = path.rsplit('/').next().unwrap_or(path);
            match agent.read_file(user, session, path, room).await {
                Ok(bytes) => {
                    room -= bytes.len();
                    letter.files.push(File::new(name, bytes));
                }
                Err(error) => text.push_str(&format!("`{name}` could not be sent. {error}\n")),
            }
        }
        letter.markdown = text.trim_end().to_owned();
        letter
    }

    /// Renders a letter, and adds its files to `batch`.
    fn render(&self, letter: Letter, mut batch: Batch) -> Result<(Post, Batch), GatewayError> {
        let Letter { chat, markdown, files, reply_to, draft } = letter;
        let mut texts = self.door(&chat.platform)?.channel.render(&markdown);
        texts.retain(|text| !text.trim().is_empty());
        let is_shown = draft.as_ref().is_some_and(|draft| texts.first() == Some(&draft.shown));
        let replaces = draft.map(|draft| draft.id).filter(|_| !texts.is_empty());
        let parts = texts.into_iter().map(Part::Text).collect();
        let mut post = Post { chat, parts, replaces, reply_to };
        if is_shown {
            post.advance();
        }
        for File { name, bytes } in files {
            let key = keys::file(&random::id()?);
            batch = batch.put(&key, STANDARD.encode(bytes).into());
            post.parts.push_back(Part::File { name, key });
        }
        Ok((post, batch))
    }

    async fn enqueue(&self, post: &Post, batch: Batch) -> Result<Batch, GatewayError> {
        if post.parts.is_empty() {
            return Ok(batch);
        }
        let lane = keys::lane(&post.chat);
        let key = self.next_key(keys::OUTBOX, &lane, self.outbox(&lane).await?.last());
        Ok(batch.put(key, json!(post)))
    }

    /// Adds the letter to `batch`, at the end of its chat's outbox.
    pub(super) async fn stage(&self, letter: Letter, batch: Batch) -> Result<Batch, GatewayError> {
        let (post, batch) = self.render(letter, batch)?;
        patiently(|| self.enqueue(&post, batch.clone())).await
    }

    pub(super) async fn stage_unless_backed_up(
        &self,
        letter: Letter,
        batch: Batch,
    ) -> Result<Batch, GatewayError> {
        if self.outbox(&keys::lane(&letter.chat)).await?.len() >= BACKED_UP {
            return Ok(batch);
        }
        let (post, batch) = self.render(letter, batch)?;
        self.enqueue(&post, batch).await
    }

    /// Sends a letter that answers no message, unless the key `once` shows that it was sent before.
    /// Returns its key if it was queued.
    pub(crate) async fn post(
        &self,
        letter: Letter,
        once: Option<String>,
    ) -> Result<Option<String>, GatewayError> {
        keys::check(&letter.chat, [])?;
        if self.router().is_none() {
            self.check_format().await?;
        }
        let (store, mut batch) = (&self.0.store, Batch::new());
        if let Some(key) = once {
            if store.get(&key).await?.is_some() {
                return Ok(None);
            }
            batch = batch.if_absent(&key).put_for(key, Value::Null, REPORT_WINDOW);
        }
        let (mut post, batch) = self.render(letter, batch)?;
        if post.parts.is_empty() {
            return Err(invalid("the message is empty"));
        }
        let (router, mut outcome) = (self.router(), Ok(()));
        while router.is_none() && matches!(post.parts.front(), Some(Part::Text(_))) {
            let sending = patiently(|| self.send_first(&post));
            let Ok(sent) = tokio::time::timeout(DIRECT_PATIENCE, sending).await else {
                let message = format!(
                    "{} cannot be reached; the message waits for a running gateway",
                    post.chat.platform
                );
                outcome = Err(GatewayError::new(GatewayErrorKind::Unavailable, message));
                break;
            };
            sent?;
            post.advance();
        }
        let batch = self.enqueue(&post, batch).await?;
        let key = batch.keys().find(|key| key.starts_with(keys::OUTBOX)).map(str::to_owned);
        match store.commit(batch).await {
            Err(error) if error.kind() != GatewayErrorKind::Conflict => return Err(error),
            _ => router.iter().for_each(|router| router.wake_posts(&keys::lane(&post.chat))),
        }
        outcome.map(|()| key)
    }

    async fn send_one_part(&self, record: &Record, lease: &Lease) -> Result<(), GatewayError> {
        let mut post: Post = record.parse()?;
        let refusal = match self.send_first(&post).await {
            Err(error) if error.kind() == GatewayErrorKind::Unavailable => return Err(error),
            sent => sent.err(),
        };
        let mut batch = lease.batch();
        if let Some(error) = &refusal {
            batch = batch.put_for(
                keys::refusal(&record.key),
                error.to_string().into(),
                CONFIRM_PATIENCE * 6,
            );
            tracing::warn!(%error, chat = keys::lane(&post.chat), "a message was refused");
        }
        if let Some(Part::File { name, key }) = post.advance() {
            batch = batch.delete(key);
            if let Some(error) = refusal {
                let channel = &self.door(&post.chat.platform)?.channel;
                let notice = channel.render(&format!("`{name}` could not be sent: {error}"));
                post.parts.extend(notice.into_iter().map(Part::Text));
            }
        }
        batch = match post.parts.is_empty() {
            true => batch.delete(&record.key),
            false => batch.put(&record.key, json!(post)),
        };
        patiently(|| self.0.store.commit(batch.clone())).await.map(drop)
    }

    /// Sends what waits in the outbox, for a program that sends without [running](Self::run) the
    /// gateway. No gateway may be running on the store. A chat that cannot be reached keeps its messages.
    pub async fn flush(&self) -> Result<(), GatewayError> {
        self.check_format().await?;
        let (mut outcome, mut stuck) = (Ok(()), String::new());
        for queued in RecordQuery::new(keys::OUTBOX).all(&self.0.store).await? {
            let lane = keys::lane_of(&queued.key);
            while lane != stuck
                && self.door(keys::platform_of(lane)).is_ok()
                && let Some(record) = self.0.store.get(&queued.key).await?
            {
                if let Err(error) = self.send_one_part(&record, &Lease::default()).await {
                    (outcome, stuck) = (Err(error), lane.to_owned());
                }
            }
        }
        outcome
    }

    /// Like [`post`](Self::post), and waits a little to see whether the platform refuses it.
    pub(crate) async fn post_and_confirm(
        &self,
        letter: Letter,
        once: Option<String>,
    ) -> Result<(), GatewayError> {
        let Some(key) = self.post(letter, once).await? else { return Ok(()) };
        let sent = async {
            while self.0.store.get(&key).await.is_ok_and(|waiting| waiting.is_some()) {
                tokio::time::sleep(CONFIRM_PATIENCE / 100).await;
            }
        };
        let _ = tokio::time::timeout(CONFIRM_PATIENCE, sent).await;
        match self.0.store.get(&keys::refusal(&key)).await {
            Ok(Some(why)) => {
                Err(GatewayError::new(GatewayErrorKind::Denied, why.parse::<String>()?))
            }
            _ => Ok(()),
        }
    }

    async fn send_first(&self, post: &Post) -> Result<(), GatewayError> {
        let mut message = match post.parts.front() {
            None => return Ok(()),
            Some(Part::Text(text)) => Outgoing::new(post.chat.clone(), text),
            Some(Part::File { name, key }) => {
                let content = self.0.store.get(key).await?;
                let bytes = content.and_then(|it| STANDARD.decode(it.value.as_str()?).ok());
                let file = File::new(name, bytes.ok_or_else(|| invalid("its content is lost"))?);
                Outgoing { file: Some(file), ..Outgoing::new(post.chat.clone(), name) }
            }
        };
        (message.replaces, message.reply_to) = (post.replaces.clone(), post.reply_to.clone());
        let channel = &self.door(&post.chat.platform)?.channel;
        match channel.send(&message).await {
            // The user may have deleted the draft.
            Err(error)
                if message.replaces.is_some() && error.kind() != GatewayErrorKind::Unavailable =>
            {
                channel.send(&Outgoing { replaces: None, ..message }).await.map(drop)
            }
            sent => sent.map(drop),
        }
    }
}

impl Router {
    pub(super) fn wake_posts(self: &Arc<Self>, lane: &str) {
        let (router, name) = (self.clone(), lane.to_owned());
        self.posts.wake(lane, move || router.clone().empty_outbox(name.clone()));
    }

    async fn empty_outbox(self: Arc<Self>, lane: String) -> Result<(), GatewayError> {
        let Some(lease) = self.leases.take(&format!("outbox/{lane}")).await? else { return Ok(()) };
        let first = RecordQuery::new(keys::queue(keys::OUTBOX, &lane)).with_limit(1);
        let sending = async {
            while let Some(record) = self.store().list(&first).await?.pop() {
                self.gateway.send_one_part(&record, &lease).await?;
            }
            Ok(())
        };
        let outcome = tokio::select! {
            outcome = sending => outcome,
            () = self.leases.lost(&lease) => Ok(()),
        };
        self.leases.release(lease).await;
        outcome
    }
}
