//! The agent: settings and layers that many sessions share.

use std::any::Any;
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use hermes_memory::SessionStore;
use hermes_providers::{ModelInfo, Provider};
use hermes_types::{Approver, Tool};

use crate::background::Background;
use crate::layer::Layer;
use crate::model::Model;
use crate::toolbox::ToolRules;
use crate::{AgentBuilder, Budget, Compression, Hook, SessionBuilder, Task};

/// A model with its tools, memory and skills. Cheap to clone, and serves many sessions at once.
#[derive(Clone)]
pub struct Agent(pub(crate) Arc<Parts>);

/// Everything that an [`AgentBuilder`] collects.
pub(crate) struct Parts {
    pub(crate) model: Model,
    pub(crate) auxiliary: HashMap<Task, Model>,
    pub(crate) soul: Option<String>,
    pub(crate) instructions: Vec<String>,
    pub(crate) tools: Vec<Arc<dyn Tool>>,
    pub(crate) tool_rules: ToolRules,
    pub(crate) hooks: Vec<Arc<dyn Hook>>,
    pub(crate) approver: Option<Arc<dyn Approver>>,
    pub(crate) sessions: Option<Arc<dyn SessionStore>>,
    pub(crate) layers: Vec<Box<dyn Layer>>,
    pub(crate) budget: Budget,
    pub(crate) compression: Compression,
    pub(crate) temperature: Option<f64>,
    pub(crate) max_tokens: Option<u32>,
    pub(crate) clock: Box<dyn Fn() -> SystemTime + Send + Sync>,
    pub(crate) time_zone: jiff::tz::TimeZone,
    pub(crate) background: Background,
}

impl Agent {
    /// Starts to build an agent on `provider`.
    pub fn builder(provider: impl Provider + 'static) -> AgentBuilder {
        AgentBuilder::new(Arc::new(provider))
    }

    /// Prepares a new session, or the resumption of a stored one.
    pub fn session(&self) -> SessionBuilder {
        SessionBuilder::new(self.clone())
    }

    /// What the provider says about the model that new sessions run on.
    pub fn model(&self) -> ModelInfo {
        self.0.model.info()
    }

    /// What one user message may use, unless its session has a budget of its own.
    pub fn budget(&self) -> Budget {
        self.0.budget
    }

    /// The store that was given to [`AgentBuilder::sessions`].
    pub fn sessions(&self) -> Option<&Arc<dyn SessionStore>> {
        self.0.sessions.as_ref()
    }

    /// Waits until no turn is running and all background work, such as learning, is done.
    /// Call it before the program exits.
    pub async fn settle(&self) {
        self.0.background.idle().await;
    }

    /// The layer of type `L`, if the agent has one.
    pub(crate) fn layer<L: Layer>(&self) -> Option<&L> {
        self.0.layers.iter().find_map(|layer| (&**layer as &dyn Any).downcast_ref())
    }

    /// Runs `work` in the background, where [`settle`](Self::settle) waits for it.
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.0.background.spawn(work);
    }

    /// The time by the agent's clock.
    pub(crate) fn now(&self) -> SystemTime {
        (self.0.clock)()
    }

    /// The model that was set for `task`, or else the agent's own.
    pub(crate) fn model_for(&self, task: Task) -> Model {
        self.0.auxiliary.get(&task).unwrap_or(&self.0.model).clone()
    }
}

/// An agent equals its clones, and no other.
impl PartialEq for Agent {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agent").field("model", &self.model().name).finish_non_exhaustive()
    }
}
