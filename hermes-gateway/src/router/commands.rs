//! The slash commands that wait their turn. Those that cannot wait are in `inbox`.

use std::fmt::Write;

use hermes_core::memory::{SessionInfo, SessionQuery};
use hermes_core::types::Scope;
use hermes_core::types::text::preview;
use hermes_core::{AgentError, AgentErrorKind, Message, UserId};
use serde_json::json;
use tokio::sync::OwnedSemaphorePermit;

use super::inbox::Waiting;
use super::lane::{Setback, Visit};
use super::{Letter, Router, keys};
use crate::{GatewayError, Incoming};

/// Names and descriptions.
pub(crate) const COMMANDS: &[(&str, &str)] = &[
    ("new", "Start a new conversation"),
    ("stop", "Stop what is running"),
    ("retry", "Answer the last message again"),
    ("undo", "Take back the last message"),
    ("approve", "Allow what is being asked; add session or always"),
    ("deny", "Refuse what is being asked"),
    ("title", "Name this conversation"),
    ("sessions", "List your conversations"),
    ("resume", "Carry on a conversation, by id or title"),
    ("compress", "Summarise the conversation to free context"),
    ("memory", "Show what I remember about you"),
    ("skills", "List the skills; /NAME runs one"),
    ("usage", "Show the model, tokens and cost"),
    ("status", "Show who you are here, and what is running"),
    ("help", "Show the commands"),
];

const FOR_THE_OWNER: &[(&str, &str)] = &[
    ("sethome", "Send reports to this chat"),
    ("reload", "Read the agent's settings again, for new conversations"),
];

const MAX_UNDO: u32 = 100;

pub(super) fn help(user: &UserId) -> String {
    let more = if user.is_owner() { FOR_THE_OWNER } else { &[] };
    let lines = COMMANDS.iter().chain(more).map(|(name, about)| format!("\n/{name}: {about}"));
    format!(
        "Write to me as you would to a person. There are also these commands:\n{}",
        String::from_iter(lines)
    )
}

fn refusal(text: &str) -> Setback {
    Setback::Refusal(text.to_owned())
}

impl Router {
    pub(super) async fn status(
        &self,
        message: &Incoming,
        user: &UserId,
        queue: &[Waiting],
    ) -> Result<String, GatewayError> {
        let role = if user.is_owner() { "the owner" } else { "a guest" };
        let session = self
            .route(&message.chat, &message.sender)
            .await
            .ok()
            .flatten()
            .and_then(|route| route.session);
        let session = session.map_or_else(|| "none yet".into(), |id| format!("`{id}`"));
        let work = match queue.len() {
            0 => "Nothing is running.".into(),
            count => format!("I am working on a message, and {} more are waiting.", count - 1),
        };
        let (id, chat) = (&message.sender, keys::lane(&message.chat));
        Ok(format!("You are {role}, with the id `{id}`, in `{chat}`.\nSession: {session}\n{work}"))
    }
}

impl Visit<'_> {
    pub(super) async fn command(
        &self,
        name: &str,
        rest: &str,
        slot: OwnedSemaphorePermit,
    ) -> Result<Letter, Setback> {
        let reply = match name {
            "sethome" | "reload" if !self.user.is_owner() => "Only the owner can do that.".into(),
            "sessions" | "resume" | "memory" | "skills" if self.message.chat.is_group => {
                "That is private, so ask me in a direct chat.".into()
            }
            "new" | "reset" => self.start_afresh(rest).await?,
            "undo" => self.undo(rest).await?,
            "title" if rest.is_empty() => "Send /title and the name.".into(),
            "title" => {
                self.seat().await?.session.set_title(rest).await?;
                format!("This conversation is now “{rest}”.")
            }
            "resume" if !rest.is_empty() => self.switch(rest).await?,
            "sessions" | "resume" => self.list_sessions().await?,
            "compress" | "compact" => match self.seat().await?.session.compress().await? {
                true => "I have summarised the conversation.".into(),
                false => "There is too little to shorten.".into(),
            },
            "memory" => self.notes().await?,
            "skills" => self.skills().await?,
            "usage" | "model" => self.usage().await?,
            "sethome" => {
                let (chat, batch) = (&self.message.chat, self.lease.batch());
                self.router.commit(batch.put(keys::home(&chat.platform), json!(chat))).await?;
                "Reports now come to this chat.".into()
            }
            "reload" => {
                self.router.agents.reload().await?;
                "I have read the settings again. They apply from the next /new.".into()
            }
            _ => {
                let seat = self.seat().await?;
                let turn = match name {
                    "retry" => seat.session.retry(),
                    "queue" | "q" => seat.session.stream(self.input(&seat, rest).await?),
                    _ => seat.session.stream(self.with_skill(&seat, name, rest).await?),
                };
                return Ok(self.follow(&seat, turn, slot).await);
            }
        };
        Ok(self.say(&reply))
    }

    async fn with_skill(
        &self,
        seat: &super::seats::Seat,
        name: &str,
        rest: &str,
    ) -> Result<Message, Setback> {
        let request = match rest.is_empty() && self.message.attachments.is_empty() {
            true => Message::user(""),
            false => self.input(seat, rest).await?,
        };
        // Telegram ends a command at a hyphen, so there a skill's name is written with `_`.
        for name in [name.to_owned(), name.replace('_', "-")] {
            match seat.session.attach_skill(&name, request.clone()).await {
                Err(error) if crate::error::is_no_skill(&error) => {}
                found => return Ok(found?),
            }
        }
        Err(refusal(&format!(
            "/{} is not a command or a skill here. /help lists them.",
            preview(name, 64)
        )))
    }

    async fn start_afresh(&self, title: &str) -> Result<String, Setback> {
        self.leave("session_reset").await?;
        self.take(None).await?;
        if !title.is_empty() {
            self.seat().await?.session.set_title(title).await?;
        }
        Ok("This is a new conversation.".into())
    }

    async fn undo(&self, count: &str) -> Result<String, Setback> {
        let count = if count.is_empty() { Some(1) } else { count.parse().ok() };
        let count = count.filter(|count| (1..=MAX_UNDO).contains(count));
        let count = count.ok_or_else(|| refusal("Send /undo, or /undo and a number up to 100."))?;
        let seat = self.seat().await?;
        let mut oldest = seat.session.undo().await?;
        for _ in 1..count {
            match seat.session.undo().await {
                Err(error) if error.kind() == AgentErrorKind::NotFound => break,
                undone => oldest = undone?,
            }
        }
        Ok(format!("I took back “{}” and all after it.", preview(&oldest.own_text(), 200)))
    }

    async fn sessions(&self, title: Option<&str>) -> Result<Vec<SessionInfo>, AgentError> {
        let agent = self.router.agents.agent().await?;
        let Some(store) = agent.sessions() else { return Ok(Vec::new()) };
        let mut query = SessionQuery::default();
        (query.title, query.jobs_last) = (title.map(str::to_owned), true);
        Ok(store.list(&Scope::user(self.user.clone()), &query).await?)
    }

    async fn list_sessions(&self) -> Result<String, Setback> {
        let mut text = String::new();
        for info in self.sessions(None).await?.iter().filter(|info| info.message_count > 0) {
            let name = info.title.as_deref().unwrap_or(&info.source);
            let _ = writeln!(text, "- `{}` {name} ({} messages)", info.id, info.message_count);
        }
        Ok(if text.is_empty() { "You have no conversations yet.".into() } else { text })
    }

    async fn switch(&self, reference: &str) -> Result<String, Setback> {
        let titled = self.sessions(Some(reference)).await?.pop();
        let id = titled.map_or_else(|| reference.into(), |info| info.id);
        let unknown = || {
            refusal(
                "You have no conversation in private with that id or title. /sessions lists them.",
            )
        };
        // An agent that stores no sessions starts a new one in place of resuming.
        let seat = self.resume(&id).await?.filter(|seat| seat.agent.sessions().is_some());
        let seat = seat.ok_or_else(unknown)?;
        self.leave("session_switch").await?;
        self.take(Some(&seat)).await?;
        Ok(format!("We carry on `{}`.", seat.session.id()))
    }

    async fn notes(&self) -> Result<String, Setback> {
        let agent = self.router.agents.agent().await?;
        let notebook = agent.memory().ok_or_else(|| refusal("I keep no notes."))?;
        let notes =
            notebook.read(&Scope::user(self.user.clone())).await.map_err(AgentError::from)?;
        let text: String = notes.entries.iter().map(|entry| format!("- {entry}\n")).collect();
        Ok(if text.is_empty() { "I have no notes about you.".into() } else { text })
    }

    async fn skills(&self) -> Result<String, Setback> {
        let skills = self
            .router
            .agents
            .agent()
            .await?
            .skills()
            .ok_or_else(|| refusal("I have no skills."))?;
        let listing = skills.for_user(&self.user).list().await.map_err(AgentError::from)?;
        let usable = listing.skills.iter().filter(|skill| skill.unavailable.is_none());
        let usable = usable.map(|skill| format!("/{}", skill.id.replace('-', "_")));
        let text = usable.collect::<Vec<_>>().join("\n");
        Ok(if text.is_empty() { "I have no skills.".into() } else { text })
    }

    async fn usage(&self) -> Result<String, Setback> {
        let seat = self.seat().await?;
        let (usage, context) = (seat.session.usage(), seat.session.context_use().await);
        let cost = usage.cost_usd.map_or_else(|| "unknown".into(), |usd| format!("${usd:.4}"));
        Ok(format!(
            "Model: `{}`\nContext: {} of {} tokens\nUsed: {} tokens in, {} out\nCost: {cost}",
            seat.session.model().name,
            context.tokens,
            context.limit,
            usage.input_tokens,
            usage.output_tokens,
        ))
    }
}
