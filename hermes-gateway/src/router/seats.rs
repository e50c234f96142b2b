//! A session for each chat, thread and user: stored as a route, and kept open while it is in use.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use futures::future::join_all;
use hermes_core::memory::{Change, MemoryErrorKind};
use hermes_core::types::{BoxError, Scope};
use hermes_core::{Agent, AgentError, AgentErrorKind, Notice, Session, SessionBuilder, SessionId};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::Instant;

use super::asking::{Asker, Slot};
use super::lane::{Setback, Visit};
use super::{Router, keys};
use crate::{Batch, Chat, GatewayError, RecordQuery, lock};

/// Beyond so many open sessions, the longest silent are ended early.
const MAX_SEATS: usize = 512;

/// Which session a user has in a chat.
#[derive(Serialize, Deserialize)]
pub(crate) struct Route {
    pub(crate) chat: Chat,
    /// `None` after `/new`, until the next message.
    pub(super) session: Option<SessionId>,
    last_message_at: SystemTime,
    /// Its session has been seen to have ended since then.
    #[serde(default)]
    is_closed: bool,
}

pub(super) struct Seat {
    pub(super) session: Session,
    pub(super) agent: Agent,
    pub(super) slot: Slot,
    last_used: Mutex<Instant>,
}

impl Seat {
    pub(super) fn touch(&self) {
        *lock(&self.last_used) = Instant::now();
    }

    /// Lets memory providers extract what they want. A later turn reopens the session.
    async fn end(&self, reason: &str) {
        if let Err(error) = self.session.end(reason).await {
            tracing::warn!(%error, session = %self.session.id(), "a session was not ended");
        }
    }
}

#[derive(Default)]
pub(super) struct Seats {
    /// By the key of the route.
    open: Mutex<HashMap<String, Arc<Seat>>>,
    /// The agent of the newest session, which a stop closes even if no session is open.
    agent: Mutex<Option<Agent>>,
}

impl Router {
    pub(super) async fn route(
        &self,
        chat: &Chat,
        sender: &str,
    ) -> Result<Option<Route>, GatewayError> {
        self.store().get(&keys::route(chat, sender)).await?.map(|route| route.parse()).transpose()
    }

    pub(super) fn end_idle_sessions(self: &Arc<Self>) {
        let (mut open, idle_after) = (lock(&self.seats.open), self.settings().idle_after);
        let unused = open.iter().filter(|(_, seat)| Arc::strong_count(seat) == 1);
        let mut unused: Vec<_> =
            unused.map(|(key, it)| (*lock(&it.last_used), key.clone())).collect();
        unused.sort();
        for (last_used, key) in unused {
            if last_used.elapsed() < idle_after && open.len() <= MAX_SEATS {
                break;
            }
            let (Some(seat), router) = (open.remove(&key), self.clone()) else { continue };
            self.turns.spawn(async move {
                // Another replica may have carried it on since, and will end it in its own time.
                let route = router.store().get(&key).await.ok().flatten();
                let is_newer = |route: Route| {
                    let silence = route.last_message_at.elapsed().unwrap_or_default();
                    silence < last_used.elapsed().saturating_sub(idle_after / 10)
                };
                if !route.and_then(|route| route.parse().ok()).is_some_and(is_newer) {
                    seat.end("idle").await;
                }
            });
        }
    }

    /// Ends the idle sessions that a process had open when it died.
    pub(super) async fn end_forgotten_sessions(&self, agent: &Agent) -> Result<(), BoxError> {
        let Some(sessions) = agent.sessions() else { return Ok(()) };
        for record in RecordQuery::new(keys::ROUTES).all(self.store()).await? {
            let route: Route = record.parse()?;
            let is_idle =
                route.last_message_at.elapsed().unwrap_or_default() > self.settings().idle_after;
            let is_forgotten =
                is_idle && !route.is_closed && !lock(&self.seats.open).contains_key(&record.key);
            let Some(id) = route.session.clone().filter(|_| is_forgotten) else { continue };
            let info = match sessions.load(&Scope::Shared, &id).await {
                Err(error) if error.kind() == MemoryErrorKind::Unavailable => {
                    return Err(error.into());
                }
                loaded => loaded.ok().map(|stored| stored.info),
            };
            if let Some(info) = info.filter(|info| info.end_reason.is_none()) {
                let builder = agent.session().user(info.user).source(info.source);
                let builder = if route.chat.is_group { builder.in_group() } else { builder };
                builder.resume(id).await?.end("idle").await?;
            }
            let closed = json!(Route { is_closed: true, ..route });
            let unchanged = Batch::new().if_version(&record.key, record.version);
            // A conflict means that the user is back.
            let _ = self.store().commit(unchanged.put(&record.key, closed)).await;
        }
        Ok(())
    }

    pub(super) async fn end_all_sessions(&self) {
        let seats: Vec<_> = lock(&self.seats.open).drain().map(|(_, seat)| seat).collect();
        join_all(seats.iter().map(|seat| seat.end("agent_close"))).await;
        let newest = lock(&self.seats.agent).take();
        for agent in seats.iter().map(|seat| &seat.agent).chain(&newest) {
            agent.settle().await;
            if let Err(error) = agent.close_env().await {
                tracing::warn!(%error, "the environment did not close cleanly");
            }
        }
    }
}

impl Visit<'_> {
    fn route_key(&self) -> String {
        keys::route(&self.message.chat, &self.message.sender)
    }

    /// The user's session here, carried on or newly started.
    pub(super) async fn seat(&self) -> Result<Arc<Seat>, Setback> {
        let route = self.router.route(&self.message.chat, &self.message.sender).await?;
        let seat = match route {
            Some(Route { session: Some(id), last_message_at, .. }) => match self.resume(&id).await?
            {
                Some(old)
                    if (self.router.settings().is_stale)(&self.message.chat, last_message_at) =>
                {
                    old.end("session_reset").await;
                    None
                }
                resumed => resumed,
            },
            Some(_) => None,
            None => self.take_over_earlier().await?,
        };
        let seat = match seat {
            Some(seat) => seat,
            None => self.open(None).await?,
        };
        self.take(Some(&seat)).await?;
        Ok(seat)
    }

    /// Ends the user's session here, if there is one.
    pub(super) async fn leave(&self, reason: &str) -> Result<(), Setback> {
        let route = self.router.route(&self.message.chat, &self.message.sender).await?;
        let Some(id) = route.and_then(|route| route.session) else { return Ok(()) };
        match self.resume(&id).await {
            Ok(Some(seat)) => seat.end(reason).await,
            Ok(None) => {}
            // Leaving is the way out of a session that is damaged.
            Err(error) => tracing::warn!(%error, session = %id, "a session was not ended"),
        }
        Ok(())
    }

    /// Makes this the user's session here.
    pub(super) async fn take(&self, seat: Option<&Arc<Seat>>) -> Result<(), GatewayError> {
        let (router, key) = (self.router, self.route_key());
        let session = seat.map(|seat| seat.session.id().clone());
        let chat = self.message.chat.clone();
        let route = Route { chat, session, last_message_at: SystemTime::now(), is_closed: false };
        router.commit(self.lease.batch().put(&key, json!(route))).await?;
        let mut open = lock(&router.seats.open);
        match seat {
            Some(seat) => {
                seat.touch();
                open.insert(key, seat.clone())
            }
            None => open.remove(&key),
        };
        if open.len() > MAX_SEATS {
            drop(open);
            router.end_idle_sessions();
        }
        Ok(())
    }

    /// `None` if the session has been deleted, or is not this user's.
    pub(super) async fn resume(&self, id: &SessionId) -> Result<Option<Arc<Seat>>, AgentError> {
        let open = lock(&self.router.seats.open).get(&self.route_key()).cloned();
        if let Some(seat) = open.filter(|seat| seat.session.id() == id) {
            return Ok(Some(seat));
        }
        match self.open(Some(id)).await {
            Err(error) if error.kind() == AgentErrorKind::NotFound => Ok(None),
            opened => opened.map(Some),
        }
    }

    async fn open(&self, id: Option<&SessionId>) -> Result<Arc<Seat>, AgentError> {
        let (agent, slot) = (self.router.agents.agent().await?, Slot::default());
        *lock(&self.router.seats.agent) = Some(agent.clone());
        let builder = self.describe(agent.session(), &slot);
        let session = match id.filter(|_| agent.sessions().is_some()) {
            Some(id) => builder.resume(id.clone()).await?,
            None => builder.start().await?,
        };
        Ok(Arc::new(Seat { session, agent, slot, last_used: Mutex::new(Instant::now()) }))
    }

    fn describe(&self, builder: SessionBuilder, slot: &Slot) -> SessionBuilder {
        let (chat, router) = (&self.message.chat, Arc::downgrade(self.router));
        let mut setting = format!("This is a chat on {}. Keep replies short.", chat.platform);
        if chat.is_group {
            setting += " It is a group, so other people read what you write.";
        }
        if self.user.is_owner() {
            setting += " To send a file, put MEDIA:/its/path on a line of its own.";
        }
        let asker = Asker::new(router.clone(), chat.clone(), &self.message.sender, slot.clone());
        let builder = builder.user(self.user.clone()).source(&chat.platform).instructions(setting);
        let builder = builder.extension(chat.clone()).approver(asker);
        let (is_group, chat) = (chat.is_group, chat.clone());
        let builder = builder.on_notice(move |notice| match (notice, router.upgrade()) {
            (Notice::Learnt(text) | Notice::Remembered(text), Some(router)) if !is_group => {
                let (gateway, chat) = (router.gateway.clone(), chat.clone());
                router.posts.spawn(async move { _ = gateway.send(&chat, &text).await });
            }
            (Notice::Warning(text), _) => tracing::warn!("{text}"),
            _ => {}
        });
        if is_group { builder.in_group() } else { builder }
    }

    /// Carries on the conversation that another program had in this chat.
    async fn take_over_earlier(&self) -> Result<Option<Arc<Seat>>, AgentError> {
        let earlier = self.router.settings().earlier_sessions.get(self.lane);
        let Some(id) = earlier.filter(|_| !self.message.chat.is_group) else { return Ok(None) };
        let agent = self.router.agents.agent().await?;
        let Some(store) = agent.sessions() else { return Ok(None) };
        let as_guest = crate::access::guest(&self.message.chat.platform, &self.message.sender);
        let stored = store.load(&Scope::user(as_guest), id).await.ok();
        let Some(stored) = stored.filter(|stored| stored.info.end_reason.is_none()) else {
            return Ok(None);
        };
        if !self.user.is_owner() {
            return self.resume(id).await;
        }
        // That program knows no owner, and filed the session under their id. They get a copy.
        let seat = self.open(None).await?;
        let mut lease = store.lock(&Scope::owner(), seat.session.id()).await?;
        let context =
            stored.messages.into_iter().map(|stored| Change::Append(stored.message.into()));
        store.write(&mut lease, context.collect()).await?;
        Ok(Some(seat))
    }
}
