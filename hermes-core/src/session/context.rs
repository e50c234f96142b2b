//! What turns, layers and tools share about a session.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use hermes_memory::{Change, ModelCall, SessionStore};
use hermes_types::{
    Approver, CancelToken, Message, Notice, Scope, SessionId, ToolContext, Usage, UserId,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::layer::Layer;
use crate::model::Model;
use crate::side::SideRun;
use crate::toolbox::Names;
use crate::{Agent, Budget, Task, lock};

/// How many notices wait for the next turn. Older ones are dropped.
const MAX_WAITING_NOTICES: usize = 100;

/// The settings of one session. A branch or a sub-agent starts from a copy.
#[derive(Clone)]
pub(crate) struct Options {
    pub(crate) source: String,
    pub(crate) cwd: Option<String>,
    pub(crate) author: Option<String>,
    pub(crate) in_group: bool,
    pub(crate) instructions: Vec<String>,
    pub(crate) only_tools: Option<Names>,
    pub(crate) without_tools: Names,
    pub(crate) budget: Budget,
    pub(crate) approver: Option<Arc<dyn Approver>>,
    pub(crate) hooks: Vec<Arc<dyn crate::Hook>>,
    pub(crate) on_notice: Option<Arc<dyn Fn(Notice) + Send + Sync>>,
    pub(crate) extensions: Vec<Arc<dyn Any + Send + Sync>>,
    /// The sessions that delegated to this one, the user's own first.
    pub(crate) ancestors: Vec<SessionId>,
    pub(crate) side: Option<Arc<SideRun>>,
}

pub(crate) struct SessionContext {
    pub(crate) agent: Agent,
    pub(crate) id: SessionId,
    pub(crate) user: UserId,
    pub(crate) options: Options,
    /// The agent's store, or a private one in memory.
    pub(crate) store: Arc<dyn SessionStore>,
    pub(crate) model: Mutex<Model>,
    pub(crate) control: Mutex<Control>,
    pub(crate) values: Mutex<Values>,
}

/// What reaches a turn from outside.
#[derive(Default)]
pub(crate) struct Control {
    /// The parent of each turn's token.
    pub(crate) cancel: CancelToken,
    /// Turns that run or wait.
    pub(crate) turns: usize,
    pub(crate) steering: Vec<Message>,
    pub(crate) notices: Vec<Notice>,
}

/// What is stored beside the messages.
#[derive(Default)]
pub(crate) struct Values {
    pub(crate) state: BTreeMap<String, Value>,
    pub(crate) usage: Usage,
    /// Goes to the store with the next write.
    pub(crate) staged: Vec<Change>,
}

impl SessionContext {
    pub(crate) fn scope(&self) -> Scope {
        Scope::User(self.user.clone())
    }

    pub(crate) fn is_subagent(&self) -> bool {
        !self.options.ancestors.is_empty()
    }

    /// Whether what is remembered of the user may be read and added to.
    pub(crate) fn is_personal(&self) -> bool {
        !self.is_subagent() && !self.options.in_group
    }

    pub(crate) fn model(&self) -> Model {
        lock(&self.model).clone()
    }

    /// The model that was set for `task`, or else the session's own.
    pub(crate) fn model_for(&self, task: Task) -> Model {
        self.agent.0.auxiliary.get(&task).cloned().unwrap_or_else(|| self.model())
    }

    pub(crate) fn layers(&self) -> &[Box<dyn Layer>] {
        if self.options.side.is_some() { &[] } else { &self.agent.0.layers }
    }

    /// A context with the session's user, approver and extensions.
    pub(crate) fn tool_context(&self) -> ToolContext {
        let context = ToolContext::new(self.user.clone(), self.id.clone());
        let context =
            self.options.extensions.iter().cloned().fold(context, ToolContext::with_extension);
        self.options.approver.iter().cloned().fold(context, ToolContext::with_approver)
    }

    /// Tells the user something outside a turn: at once if they listen, else with the next turn.
    pub(crate) fn notify(&self, notice: Notice) {
        tracing::debug!(session = %self.id, "a notice outside a turn");
        if let Some(on_notice) = &self.options.on_notice {
            return on_notice(notice);
        }
        let notices = &mut lock(&self.control).notices;
        if notices.len() == MAX_WAITING_NOTICES {
            notices.remove(0);
        }
        notices.push(notice);
    }

    /// A value that a layer keeps with the session. One that does not parse reads as absent, and is
    /// then overwritten. So a value's shape never changes; a new shape gets a new key.
    pub(crate) fn state<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        T::deserialize(lock(&self.values).state.get(key)?).ok()
    }

    /// Keeps a value with the session. It is stored with the next message. `None` removes it.
    pub(crate) fn set_state(&self, key: &str, value: impl Serialize) {
        let value = serde_json::to_value(value).unwrap_or_default();
        let mut values = lock(&self.values);
        if values.state.get(key).unwrap_or(&Value::Null) != &value {
            values.state.insert(key.into(), value.clone());
            values.staged.push(Change::SetState(key.into(), value));
        }
    }

    /// Changes such a value in one step, as tools that run side by side must. A value that is
    /// unchanged is not stored.
    pub(crate) fn update_state<T, R>(&self, key: &str, change: impl FnOnce(&mut T) -> R) -> R
    where
        T: Default + Serialize + DeserializeOwned,
    {
        let mut values = lock(&self.values);
        let stored = values.state.get(key).and_then(|value| T::deserialize(value).ok());
        let mut state = stored.unwrap_or_default();
        let before = serde_json::to_value(&state).unwrap_or_default();
        let result = change(&mut state);
        let after = serde_json::to_value(&state).unwrap_or_default();
        if after != before {
            values.state.insert(key.into(), after.clone());
            values.staged.push(Change::SetState(key.into(), after));
        }
        result
    }

    /// Counts a model call towards the session's usage.
    pub(crate) fn add_usage(&self, model: &Model, usage: Usage) {
        lock(&self.values).usage += usage;
        self.stage(Change::AddUsage(ModelCall::new(model.info().name, usage)));
    }

    pub(crate) fn stage(&self, change: Change) {
        lock(&self.values).staged.push(change);
    }
}
