//! A session store that keeps nothing on disk.

mod corpus;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use hermes_types::{MessageId, Scope, SessionId};
use serde_json::Value;

use super::rules::{self, no_session};
use super::search::Search;
use super::{
    Change, Deletion, Lease, NewMessage, NewSession, Parent, SearchHit, SearchQuery, SessionInfo,
    SessionQuery, SessionStore, StoredMessage, StoredSession,
};
use crate::MemoryError;

/// Sessions in memory, for tests and for agents that need not remember. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct InMemorySessions(Arc<Mutex<Sessions>>);

#[derive(Debug, Default)]
struct Sessions {
    by_id: HashMap<SessionId, Session>,
    last_message: i64,
}

#[derive(Debug)]
struct Session {
    info: SessionInfo,
    rows: Vec<Row>,
    state: BTreeMap<String, Value>,
    revision: u64,
    turn: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Debug)]
struct Row {
    stored: StoredMessage,
    in_context: bool,
    in_transcript: bool,
}

impl InMemorySessions {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    fn sessions(&self) -> MutexGuard<'_, Sessions> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Sessions {
    fn get(&self, scope: &Scope, id: &SessionId) -> Result<&Session, MemoryError> {
        let session = self.by_id.get(id).filter(|session| scope.covers(&session.info.user));
        session.ok_or_else(|| no_session(id))
    }

    /// The session that has replaced this one.
    fn continuation(&self, of: &SessionInfo) -> Option<&Session> {
        if of.end_reason.as_deref() != Some(rules::ENDED_BY_COMPRESSION) {
            return None;
        }
        let parent = Some(Parent::Continuation(of.id.clone()));
        let children = self.by_id.values().filter(|child| child.info.parent == parent);
        children.filter(|child| child.info.user == of.user).max_by_key(|c| c.info.started_at)
    }

    /// Finds what would make a write fail, so that applying it cannot stop halfway.
    fn check(&self, id: &SessionId, changes: &[Change]) -> Result<(), MemoryError> {
        let session = self.get(&Scope::Shared, id)?;
        let mut context_ends = Some(MessageId::new(i64::MAX));
        for change in changes {
            match change {
                Change::Compact(_) => context_ends = None,
                Change::Rewind(from) => {
                    let stored = session.rows.iter().any(|r| r.stored.id == *from);
                    if !stored || Some(*from) >= context_ends {
                        return Err(rules::not_in_context(*from));
                    }
                    context_ends = Some(*from);
                }
                Change::SetTitle(title) => {
                    let title = rules::clean_title(title)?;
                    let mut others = self.by_id.values().map(|other| &other.info);
                    if others.any(|other| {
                        (other.id != *id && other.user == session.info.user)
                            && (title.is_some() && other.title == title)
                    }) {
                        return Err(rules::title_taken(&title.unwrap_or_default()));
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl Session {
    fn messages(&self, keep: impl Fn(&Row) -> bool) -> Vec<StoredMessage> {
        self.rows.iter().filter(|row| keep(row)).map(|row| row.stored.clone()).collect()
    }

    fn apply(&mut self, change: Change, next_id: &mut impl FnMut() -> MessageId) {
        let mut add = |rows: &mut Vec<Row>, new: NewMessage, in_transcript| {
            let stored = StoredMessage::new(next_id(), new);
            rows.push(Row { stored, in_context: true, in_transcript });
        };
        match change {
            Change::Append(new) => {
                let others = (!self.rows.is_empty()).then_some(self.info.last_active);
                self.info.last_active = others.map_or(new.timestamp, |t| t.max(new.timestamp));
                self.info.end_reason = None;
                self.info.message_count += 1;
                add(&mut self.rows, new, true);
            }
            Change::Compact(messages) => {
                self.rows.iter_mut().for_each(|row| row.in_context = false);
                self.info.message_count = messages.len() as u64;
                for message in messages {
                    add(
                        &mut self.rows,
                        NewMessage::from(message).with_timestamp(self.info.last_active),
                        false,
                    );
                }
            }
            Change::Rewind(from) => {
                self.rows.retain(|row| row.stored.id < from);
                self.info.message_count = self.rows.iter().filter(|r| r.in_context).count() as u64;
            }
            Change::SetState(key, Value::Null) => drop(self.state.remove(&key)),
            Change::SetState(key, value) => drop(self.state.insert(key, value)),
            Change::AddUsage(call) => {
                self.info.model_calls += 1;
                self.info.usage += call.usage;
            }
            Change::SetModel(model) => self.info.model = Some(model),
            Change::SetTitle(title) => self.info.title = rules::clean_title(&title).ok().flatten(),
            Change::End(reason) => drop(self.info.end_reason.get_or_insert(reason)),
        }
    }
}

#[async_trait]
impl SessionStore for InMemorySessions {
    async fn create(&self, session: NewSession) -> Result<(), MemoryError> {
        let mut sessions = self.sessions();
        if sessions.by_id.contains_key(&session.id) {
            return Err(rules::id_taken(&session.id));
        }
        if let Some(parent) = &session.parent {
            sessions.get(&Scope::Shared, parent.id())?;
        }
        if let Some(Parent::Continuation(replaced)) = &session.parent
            && let Some(replaced) = sessions.by_id.get_mut(replaced)
        {
            replaced.info.end_reason = Some(rules::ENDED_BY_COMPRESSION.into());
            replaced.revision += 1;
        }
        let session = Session {
            info: session.into(),
            rows: Vec::new(),
            state: BTreeMap::new(),
            revision: 0,
            turn: Arc::default(),
        };
        sessions.by_id.insert(session.info.id.clone(), session);
        Ok(())
    }

    async fn load(&self, scope: &Scope, id: &SessionId) -> Result<StoredSession, MemoryError> {
        let sessions = self.sessions();
        let mut session = sessions.get(scope, id)?;
        while let Some(next) = sessions.continuation(&session.info) {
            session = next;
        }
        Ok(StoredSession {
            info: session.info.clone(),
            messages: session.messages(|row| row.in_context),
            state: session.state.clone(),
            revision: session.revision,
        })
    }

    async fn transcript(
        &self,
        scope: &Scope,
        id: &SessionId,
    ) -> Result<Vec<StoredMessage>, MemoryError> {
        Ok(self.sessions().get(scope, id)?.messages(|row| row.in_transcript))
    }

    async fn lock(&self, scope: &Scope, id: &SessionId) -> Result<Lease, MemoryError> {
        let turn = self.sessions().get(scope, id)?.turn.clone();
        let guard = turn.lock_owned().await;
        Ok(Lease::new(id.clone(), self.sessions().get(scope, id)?.revision, guard))
    }

    async fn write(
        &self,
        lease: &mut Lease,
        changes: Vec<Change>,
    ) -> Result<Vec<MessageId>, MemoryError> {
        let mut sessions = self.sessions();
        sessions.check(lease.session(), &changes)?;
        let Sessions { by_id, last_message } = &mut *sessions;
        let session = by_id.get_mut(lease.session()).ok_or_else(|| no_session(lease.session()))?;
        let mut added = Vec::new();
        for change in changes {
            session.apply(change, &mut || {
                *last_message += 1;
                added.push(MessageId::new(*last_message));
                MessageId::new(*last_message)
            });
        }
        session.revision += 1;
        lease.set_revision(session.revision);
        Ok(added)
    }

    async fn list(
        &self,
        scope: &Scope,
        query: &SessionQuery,
    ) -> Result<Vec<SessionInfo>, MemoryError> {
        let sessions = self.sessions();
        let all = sessions.by_id.values().map(|session| &session.info);
        let mut found: Vec<_> = all
            .filter(|info| scope.covers(&info.user) && query.matches(info))
            .filter(|info| {
                query.include_hidden
                    || query.title.is_some()
                    || sessions.continuation(info).is_none()
            })
            .collect();
        found.sort_by_key(|info| {
            (
                query.jobs_last && info.source == "cron",
                std::cmp::Reverse((info.last_active, &info.id)),
            )
        });
        Ok(found.into_iter().skip(query.offset).take(query.limit).cloned().collect())
    }

    async fn search(
        &self,
        scope: &Scope,
        query: &SearchQuery,
    ) -> Result<Vec<SearchHit>, MemoryError> {
        let search = Search::new(scope, query)?;
        Ok(search.map(|search| corpus::search(&self.sessions(), scope, search)).unwrap_or_default())
    }

    async fn delete(
        &self,
        scope: &Scope,
        deletion: &Deletion,
    ) -> Result<Vec<SessionInfo>, MemoryError> {
        let doomed = deletion.select(self.list(scope, &SessionQuery::all()).await?)?;
        let ids: HashSet<_> = doomed.iter().map(|session| &session.id).collect();
        self.sessions().by_id.retain(|id, session| {
            session.info.parent.take_if(|parent| ids.contains(parent.id()));
            !ids.contains(id)
        });
        Ok(doomed)
    }
}
