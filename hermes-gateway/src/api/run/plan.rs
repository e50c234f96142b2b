//! Which session a turn runs in.

use hermes_core::memory::StoredMessage;
use hermes_core::types::{Scope, Text};
use hermes_core::{AgentErrorKind, Message, Session, SessionId};
use serde::{Deserialize, Serialize};

use super::asking::Asker;
use crate::api::Result;
use crate::api::call::Call;
use crate::api::error::ApiError;
use crate::api::idempotency::Effects;
use crate::api::records::{self, LEASE};
use crate::random::sha256;
use crate::{Batch, GatewayErrorKind};

/// The source of the API's sessions, as in the original.
pub(in crate::api) const SOURCE: &str = "api_server";

/// A turn that is to be run.
pub(in crate::api) struct Plan {
    pub(in crate::api) place: Place,
    /// What was said before, for a session that is new.
    pub(in crate::api) history: Vec<Message>,
    pub(in crate::api) instructions: Option<String>,
    pub(in crate::api) message: Message,
}

pub(in crate::api) enum Place {
    New,
    Stored(SessionId),
    /// The stored session with this id, or else a new one that gets it.
    Named(SessionId),
    /// The session of the mark, if nothing follows that yet, or else a new one with all up to it.
    After(Mark),
}

/// A point in a session. It holds no message's id, as those change when a store is copied.
#[derive(Serialize, Deserialize)]
pub(in crate::api) struct Mark {
    session: SessionId,
    /// How many messages the context had, and the digest of the last.
    length: usize,
    last: String,
}

fn digest(message: &Message) -> String {
    sha256(format!("{}\n{}", message.role.as_str(), message.text()))
}

impl Mark {
    /// The end of the last turn that was run through this handle.
    pub(in crate::api) async fn after_turn_of(session: &Session) -> Option<Self> {
        let messages = session.messages().await;
        Some(Self {
            session: session.id().clone(),
            length: messages.len(),
            last: digest(messages.last()?),
        })
    }

    /// The messages up to the mark, or `None` if the caller has won the right to add to them in place.
    async fn copy(&self, call: &Call, must_copy: bool) -> Result<Option<Vec<Message>>> {
        let (store, scope) = (call.sessions().await?, Scope::User(call.user.clone()));
        let mut messages = store.load(&scope, &self.session).await?.messages;
        let is_last = |stored: &StoredMessage| digest(&stored.message) == self.last;
        let mut length = self.length;
        if !messages.get(length.saturating_sub(1)).is_some_and(is_last) {
            // The context has been shortened since.
            messages = store.transcript(&scope, &self.session).await?;
            let undone = || ApiError::not_found("that response's turn is no longer in its session");
            length = messages.iter().rposition(is_last).ok_or_else(undone)? + 1;
        } else if !must_copy && messages.len() == length {
            // The claim need only last until the winner's message is stored.
            let key = format!("lease/api/after/{}/{length}/{}", self.session, self.last);
            let claim =
                Batch::new().if_absent(&key).put_for(&key, records::encode(&true), LEASE * 3);
            match call.store().commit(claim).await {
                Err(error) if error.kind() == GatewayErrorKind::Conflict => {}
                claimed => return Ok(claimed.map(|_| None)?),
            }
        }
        Ok(Some(messages.into_iter().take(length).map(|stored| stored.message).collect()))
    }
}

/// An id that a client has chosen for a session.
pub(in crate::api) fn chosen_id(field: &str, id: &str) -> Result<SessionId> {
    let rule = "use up to 128 letters, digits and `_-.:@`, starting with a letter or digit";
    records::is_id(id).then(|| id.into()).ok_or_else(|| ApiError::field(field, rule))
}

impl Plan {
    /// Opens the session, and gives the message to send in it.
    pub(super) async fn open(
        self,
        call: &Call,
        asker: Option<Asker>,
        guard: Option<Effects>,
    ) -> Result<(Session, Message)> {
        let Self { place, history, instructions, mut message } = self;
        let instructions = instructions.filter(|text| !text.trim().is_empty());
        let agent = call.agent().await?;
        if agent.sessions().is_none() && !matches!(place, Place::New) {
            return Err(ApiError::not_configured("session store"));
        }
        let builder = || {
            let mut builder = agent.session().user(call.user.clone()).source(SOURCE);
            if let Some(asker) = asker.clone() {
                builder = builder.approver(asker);
            }
            if let Some(guard) = guard.clone() {
                builder = builder.hook(guard);
            }
            instructions.iter().fold(builder, |builder, text| builder.instructions(text))
        };
        let session = match place {
            Place::New => builder().history(history).start().await,
            Place::Stored(id) => builder().resume(id).await,
            Place::After(mark) => match mark.copy(call, !history.is_empty()).await? {
                Some(before) => builder().history(before.into_iter().chain(history)).start().await,
                None => builder().resume(mark.session).await,
            },
            Place::Named(id) => match builder().resume(id.clone()).await {
                Err(error) if error.kind() == AgentErrorKind::NotFound => {
                    match builder().id(id.clone()).history(history).start().await {
                        // Another request was quicker, or the session is somebody else's.
                        Err(error) if error.kind() == AgentErrorKind::AlreadyExists => {
                            match builder().resume(id).await {
                                Err(error) if error.kind() == AgentErrorKind::NotFound => {
                                    return Err(ApiError::forbidden(
                                        "another user has this session id; choose another",
                                    ));
                                }
                                resumed => resumed,
                            }
                        }
                        started => started,
                    }
                }
                resumed => resumed,
            },
        }?;
        // A stored session's prompt is frozen, so instructions that it lacks go with the message.
        if let Some(text) = instructions
            && !session.system_prompt().await.contains(text.trim())
        {
            let note = format!("\n\n[Instructions from the application: {text}]");
            message.parts.push(Text::injected(note).into());
        }
        Ok((session, message))
    }
}
