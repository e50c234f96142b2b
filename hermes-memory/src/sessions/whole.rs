//! All that is stored of one session, on its way from one store to another.

#![cfg_attr(not(feature = "sqlite"), allow(dead_code, reason = "there is nowhere to copy to"))]

use std::collections::{BTreeMap, HashMap};

use hermes_types::SessionId;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::search::Facts;
use super::{NewMessage, Parent, SessionInfo};

/// Columns of `state.db` that mean nothing to us, and are put back on the way out.
pub(crate) type Kept = Map<String, Value>;

pub(crate) struct WholeSession {
    pub(crate) info: SessionInfo,
    pub(crate) archived: bool,
    pub(crate) state: BTreeMap<String, Value>,
    pub(crate) messages: Vec<WholeMessage>,
    pub(crate) kept: Kept,
}

pub(crate) struct WholeMessage {
    pub(crate) new: NewMessage,
    /// It has been neither undone nor compacted away.
    pub(crate) active: bool,
    pub(crate) undone: bool,
    /// A compaction put it in.
    pub(crate) copy: bool,
    /// It has a role that we neither send nor show, such as the original's `session_meta`.
    pub(crate) foreign: bool,
    pub(crate) kept: Kept,
}

/// What must be the same after a copy. Each store numbers its own messages.
impl Serialize for WholeSession {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let message = |m: &WholeMessage| {
            let (new, flags) = (&m.new, [m.active, m.undone, m.copy, m.foreign]);
            json!([new.message, Facts::time_key(new.timestamp), new.finish_reason, flags])
        };
        let info = &self.info;
        json!({
            "who": [info.user, info.source, info.parent.as_ref().map(Parent::id)],
            "about": [info.model, info.cwd, info.title, info.end_reason, self.archived],
            "started": Facts::time_key(info.started_at),
            "counts": [info.message_count, info.model_calls, info.usage],
            "state": self.state,
            "messages": self.messages.iter().map(message).collect::<Vec<_>>(),
        })
        .serialize(serializer)
    }
}

/// The ids, oldest first, but each after that of its parent.
pub(crate) fn parents_first(mut sessions: Vec<SessionInfo>) -> Vec<String> {
    sessions.sort_by(|a, b| (a.started_at, &a.id).cmp(&(b.started_at, &b.id)));
    let mut waiting: HashMap<&SessionId, _> =
        sessions.iter().map(|info| (&info.id, info.parent.as_ref().map(Parent::id))).collect();
    let mut ids = Vec::new();
    for info in &sessions {
        let (start, mut next) = (ids.len(), Some(&info.id));
        while let Some((id, parent)) = next.and_then(|id| waiting.remove_entry(id)) {
            ids.push(id.as_str().to_owned());
            next = parent;
        }
        ids[start..].reverse();
    }
    ids
}
