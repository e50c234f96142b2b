//! Approvals and `clarify` questions. Each is a record, so the answer may reach any replica.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use async_trait::async_trait;
use hermes_core::types::{Approval, ApprovalRequest, Approver, Question};
use hermes_screen::mask_secrets;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::OwnedSemaphorePermit;

use super::retry::patiently;
use super::{Router, keys};
use crate::{Batch, Button, Chat, GatewayError, Incoming, Outgoing, Record, RecordQuery, lock};

/// Only so that a crash leaves nothing behind for ever.
const RECORD_LIFE: Duration = Duration::from_secs(7 * 24 * 3600);
/// The rest of a group waits behind a question.
const PATIENCE_IN_A_GROUP: Duration = Duration::from_secs(120);
const EXPIRED: &str = "This request has expired, and nothing was done.";

/// Each answer's word, button and meaning.
const VERDICTS: [(&str, &str, Approval); 4] = [
    ("once", "Allow once", Approval::Once),
    ("session", "Allow for this session", Approval::Session),
    ("always", "Always allow", Approval::Always),
    ("deny", "Deny", Approval::Deny),
];

pub(super) type Slot = Arc<Mutex<Share>>;

/// A running turn's share of the limit on turns. It is given up while the turn waits for a person.
#[derive(Default)]
pub(super) struct Share {
    pub(super) permit: Option<OwnedSemaphorePermit>,
    pub(super) open_questions: usize,
}

#[derive(Serialize, Deserialize)]
struct Open {
    lane: String,
    /// The only one who may answer.
    asker: String,
    /// The run of the gateway whose turn is waiting.
    holder: String,
    /// `None` for an approval.
    choices: Option<Vec<String>>,
    answer: Option<String>,
}

impl Open {
    fn answered(self, record: &Record, answer: &str, batch: Batch) -> Batch {
        let answered = Self { answer: Some(answer.to_owned()), ..self };
        batch.if_version(&record.key, record.version).put_for(
            &record.key,
            json!(answered),
            RECORD_LIFE,
        )
    }
}

impl Router {
    /// The question in `record`, if a turn is still waiting for its answer.
    async fn still_open(&self, record: &Record) -> Result<Option<Open>, GatewayError> {
        let Ok(open) = record.parse::<Open>() else { return Ok(None) };
        Ok((open.answer.is_none() && self.leases.is_alive(&open.holder).await?).then_some(open))
    }

    /// The oldest approval, or other question, that the writer of `message` has been asked there.
    async fn asked_of(
        &self,
        message: &Incoming,
        approval: bool,
    ) -> Result<Option<(Record, Open)>, GatewayError> {
        let lane = keys::lane(&message.chat);
        for record in RecordQuery::new(keys::questions(&message.chat)).all(self.store()).await? {
            if let Some(open) = self.still_open(&record).await?
                && (open.lane == lane && open.asker == message.sender)
                && open.choices.is_none() == approval
            {
                return Ok(Some((record, open)));
            }
        }
        Ok(None)
    }

    /// `/approve [session|always]` and `/deny`.
    pub(super) async fn decide(
        &self,
        message: &Incoming,
        approves: bool,
        how: &str,
        batch: Batch,
    ) -> Result<(Batch, Option<&'static str>), GatewayError> {
        let verdict = match how.to_lowercase().as_str() {
            _ if !approves => "deny",
            "" | "once" => "once",
            "session" => "session",
            "always" => "always",
            _ => return Ok((batch, Some("Send /approve, /approve session or /approve always."))),
        };
        Ok(match self.asked_of(message, true).await? {
            Some((record, open)) => (open.answered(&record, verdict, batch), None),
            None => {
                (batch, Some("No request of yours is waiting. If there was one, it has expired."))
            }
        })
    }

    /// If a question is open, the message is its answer. A number stands for that choice.
    pub(super) async fn answer_by_text(
        &self,
        message: &Incoming,
        batch: &Batch,
    ) -> Result<Option<Batch>, GatewayError> {
        let text = message.text.trim();
        if text.is_empty() || !message.attachments.is_empty() {
            return Ok(None);
        }
        let Some((record, open)) = self.asked_of(message, false).await? else { return Ok(None) };
        let choices = open.choices.clone().unwrap_or_default();
        let numbered = || choices.get(text.parse::<usize>().ok()?.checked_sub(1)?);
        let choice = choices.iter().find(|choice| *choice == text).or_else(numbered);
        Ok(Some(open.answered(&record, choice.map_or(text, String::as_str), batch.clone())))
    }

    pub(super) async fn press(
        self: &Arc<Self>,
        chat: &Chat,
        sender: &str,
        data: &str,
        batch: Batch,
    ) -> Result<&'static str, GatewayError> {
        let (id, word) = match data.split(':').collect::<Vec<_>>()[..] {
            ["ea", word, id] | ["cl", id, word] if id.parse::<u64>().is_ok() => (id, word),
            _ => return Ok(EXPIRED),
        };
        let Some(record) = self.store().get(&format!("{}{id}", keys::questions(chat))).await?
        else {
            return Ok(EXPIRED);
        };
        let Some(open) = self.still_open(&record).await? else { return Ok(EXPIRED) };
        if open.asker != sender {
            return Ok("Only the person who asked can answer this.");
        }
        let answer = match &open.choices {
            Some(choices) => word.parse().ok().and_then(|at: usize| choices.get(at).cloned()),
            None => VERDICTS.iter().any(|(known, ..)| *known == word).then(|| word.to_owned()),
        };
        let (Some(answer), lane) = (answer, open.lane.clone()) else { return Ok(EXPIRED) };
        self.store().commit(open.answered(&record, &answer, batch)).await?;
        self.wake_turns(&lane);
        Ok("Noted.")
    }
}

/// Asks one user in one chat.
pub(super) struct Asker {
    router: Weak<Router>,
    chat: Chat,
    sender: String,
    slot: Slot,
}

/// A question that is up. However the wait ends, dropping this withdraws it and says so.
struct Posted {
    router: Arc<Router>,
    key: String,
    markdown: String,
    /// The message with the buttons.
    message: Option<Outgoing>,
    closing_words: String,
    slot: Slot,
}

impl Drop for Posted {
    fn drop(&mut self) {
        lock(&self.slot).open_questions -= 1;
        let (router, key, message) = (self.router.clone(), self.key.clone(), self.message.take());
        let closed = format!("{}\n\n{}", self.markdown, self.closing_words);
        self.router.posts.spawn(async move {
            let _ = router.commit(Batch::new().delete(key)).await;
            let Some(mut message) = message else { return };
            let Ok(door) = router.gateway.door(&message.chat.platform) else { return };
            message.text = door.channel.render(&closed).pop().unwrap_or_default();
            let _ = patiently(|| door.channel.send(&message)).await;
        });
    }
}

impl Asker {
    pub(super) fn new(router: Weak<Router>, chat: Chat, sender: &str, slot: Slot) -> Self {
        Self { router, chat, sender: sender.to_owned(), slot }
    }

    /// Puts the question up and waits. `buttons` is given its id.
    async fn put(
        &self,
        markdown: String,
        hint: &str,
        choices: Option<Vec<String>>,
        buttons: impl FnOnce(u64) -> Vec<Button>,
    ) -> Option<String> {
        let (router, lane) = (self.router.upgrade()?, keys::lane(&self.chat));
        let mut bell = router.turns.bell(&lane)?;
        let channel = &router.gateway.door(&self.chat.platform).ok()?.channel;
        let id = router.gateway.next_position(0);
        let key = format!("{}{id}", keys::questions(&self.chat));
        let mut texts = channel.render(&format!("{markdown}\n\n{hint}"));
        let closing_words = EXPIRED.to_owned();
        let slot = self.slot.clone();
        lock(&slot).open_questions += 1;
        let mut posted =
            Posted { router: router.clone(), key, markdown, message: None, closing_words, slot };

        let (asker, holder) = (self.sender.clone(), router.leases.holder.clone());
        let open = Open { lane, asker, holder, choices, answer: None };
        router.commit(Batch::new().put_for(&posted.key, json!(open), RECORD_LIFE)).await.ok()?;
        lock(&self.slot).permit = None;
        let mut last = Outgoing::new(self.chat.clone(), texts.pop()?);
        for text in texts {
            let message = Outgoing::new(self.chat.clone(), text);
            patiently(|| channel.send(&message)).await.ok()?;
        }
        last.buttons = buttons(id);
        let sent = patiently(|| channel.send(&last)).await.ok()?;
        posted.message =
            sent.id.map(|id| Outgoing { replaces: Some(id), buttons: Vec::new(), ..last });

        let answer = loop {
            let record = patiently(|| router.store().get(&posted.key)).await.ok()??;
            match record.parse::<Open>().ok()?.answer {
                Some(answer) => break answer,
                None => bell.changed().await.ok()?,
            }
        };
        let verdict = VERDICTS.iter().find(|(word, ..)| open.choices.is_none() && *word == answer);
        let shown = hermes_core::types::text::preview(verdict.map_or(&answer, |it| it.1), 200);
        posted.closing_words = format!("Answered: {shown}");
        Some(answer)
    }
}

#[async_trait]
impl Approver for Asker {
    async fn approve(&self, request: &ApprovalRequest) -> Approval {
        let action = mask_secrets(&request.action);
        let longest_run = action.split(|c| c != '`').map(str::len).max().unwrap_or(0);
        let fence = "`".repeat(longest_run.max(2) + 1);
        let text =
            format!("This needs your approval: {}\n\n{fence}\n{action}\n{fence}", request.reason);
        let offered =
            VERDICTS.iter().filter(|it| it.2 != Approval::Always || request.user.is_owner());
        let buttons = |id| {
            offered.map(|(word, label, _)| Button::new(*label, format!("ea:{word}:{id}"))).collect()
        };
        let answer = self.put(text, "Send /approve or /deny.", None, buttons).await;
        let verdict = VERDICTS.iter().find(|(word, ..)| Some(*word) == answer.as_deref());
        verdict.map_or(Approval::Deny, |verdict| verdict.2)
    }

    async fn ask(&self, question: &Question) -> Option<String> {
        let choices = || question.choices.iter().enumerate();
        let list: String =
            choices().map(|(at, choice)| format!("\n{}. {choice}", at + 1)).collect();
        let buttons = |id| {
            choices().map(|(at, choice)| Button::new(choice, format!("cl:{id}:{at}"))).collect()
        };
        let text = format!("{}\n{list}", question.text);
        let asking =
            self.put(text, "Reply with your answer.", Some(question.choices.clone()), buttons);
        let mut patience = self.router.upgrade()?.settings().question_timeout;
        if self.chat.is_group {
            patience = patience.min(PATIENCE_IN_A_GROUP);
        }
        tokio::time::timeout(patience, asking).await.ok()?
    }
}
