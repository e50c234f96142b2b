//! Putting an agent together. Each layer adds its own methods, in `layers/`.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use hermes_memory::SessionStore;
use hermes_providers::Provider;
use hermes_types::{Approver, Tool};
use jiff::tz::TimeZone;

use crate::agent::Parts;
use crate::layer::Layer;
use crate::layers::recall::Recall;
use crate::model::Model;
use crate::toolbox::{check_tools, names};
use crate::{Agent, AgentError, Budget, Compression, Hook, Task};

/// Builds an [`Agent`]. Everything but the provider is optional, and the order does not matter.
#[must_use]
pub struct AgentBuilder {
    parts: Parts,
    time_zone: Option<String>,
}

impl AgentBuilder {
    pub(crate) fn new(provider: Arc<dyn Provider>) -> Self {
        let parts = Parts {
            model: Model::new(provider),
            auxiliary: Default::default(),
            soul: None,
            instructions: Vec::new(),
            tools: Vec::new(),
            tool_rules: Default::default(),
            hooks: Vec::new(),
            approver: None,
            sessions: None,
            layers: Vec::new(),
            budget: Budget::default(),
            compression: Compression::default(),
            temperature: None,
            max_tokens: None,
            clock: Box::new(SystemTime::now),
            time_zone: TimeZone::UTC,
            background: Default::default(),
        };
        Self { parts, time_zone: None }
    }

    /// Sets who the agent is: the text of a SOUL.md, which opens the system prompt.
    /// If it is blank, the built-in identity stays.
    pub fn soul(mut self, text: impl Into<String>) -> Self {
        self.parts.soul = Some(text.into()).filter(|text| !text.trim().is_empty());
        self
    }

    /// Adds the application's own text to the system prompt.
    pub fn instructions(mut self, text: impl Into<String>) -> Self {
        self.parts.instructions.push(text.into());
        self
    }

    /// Adds a tool. It takes the place of a built-in tool of the same name.
    pub fn tool(mut self, tool: impl Tool + 'static) -> Self {
        self.parts.tools.push(Arc::new(tool));
        self
    }

    /// Offers only the tools of these toolsets, and those that are in no toolset.
    pub fn toolsets(mut self, toolsets: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.parts.tool_rules.toolsets = Some(names(toolsets));
        self
    }

    /// Adds to the list that was given to [`toolsets`](Self::toolsets), if one was.
    #[doc(hidden)]
    pub fn more_toolsets(mut self, toolsets: impl IntoIterator<Item = impl Into<String>>) -> Self {
        if let Some(listed) = &mut self.parts.tool_rules.toolsets {
            listed.extend(names(toolsets));
        }
        self
    }

    /// Never offers the tools of these toolsets.
    pub fn disable_toolsets(
        mut self,
        toolsets: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.parts.tool_rules.disabled.extend(names(toolsets));
        self
    }

    /// Lets guests have these tools, such as `terminal`, although their
    /// [policy](hermes_types::ToolPolicy) is `owner_only`. They keep the others that they have.
    /// A name that no tool has is logged as a warning when a guest opens a private session that
    /// has an approver.
    pub fn allow_guests(mut self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.parts.tool_rules.allowed_to_guests.extend(names(tools));
        self
    }

    /// Lists all the tools that guests get, beside those of [`allow_guests`](Self::allow_guests).
    /// Without a list they get every tool that is not `owner_only`.
    pub fn only_guest_tools(mut self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.parts.tool_rules.guest_tools = Some(names(tools));
        self
    }

    /// Adds a hook.
    pub fn hook(mut self, hook: impl Hook + 'static) -> Self {
        self.parts.hooks.push(Arc::new(hook));
        self
    }

    /// Sets whom tools ask for permission. With nobody to ask, a risky action is refused.
    pub fn approver(mut self, approver: impl Approver + 'static) -> Self {
        self.parts.approver = Some(Arc::new(approver));
        self
    }

    /// Stores every conversation, so that it can be resumed, searched and recalled.
    /// Without a store, a conversation lasts as long as its [`Session`](crate::Session).
    pub fn sessions(mut self, store: impl SessionStore + 'static) -> Self {
        self.parts.sessions = Some(Arc::new(store));
        self.layer_mut::<Recall>();
        self
    }

    /// Sets what one user message may use. The default is 90 model calls.
    pub fn budget(mut self, budget: Budget) -> Self {
        self.parts.budget = budget;
        self
    }

    /// Sets when a long conversation is shortened.
    pub fn compression(mut self, compression: Compression) -> Self {
        self.parts.compression = compression;
        self
    }

    /// Gives a task to another model, such as a cheaper one.
    pub fn auxiliary(mut self, task: Task, provider: impl Provider + 'static) -> Self {
        self.parts.auxiliary.insert(task, Model::new(Arc::new(provider)));
        self
    }

    /// Sets the model's context length in tokens. Without it the agent goes by the provider, or
    /// assumes 128,000 until a context-too-long error shows otherwise.
    pub fn context_length(self, tokens: u32) -> Self {
        self.parts.model.set_context_length(tokens);
        self
    }

    /// Sets the sampling temperature. By default it is left to the provider.
    pub fn temperature(mut self, temperature: f64) -> Self {
        self.parts.temperature = Some(temperature);
        self
    }

    /// Limits the tokens of one reply. By default that is left to the provider.
    pub fn max_tokens(mut self, tokens: u32) -> Self {
        self.parts.max_tokens = Some(tokens);
        self
    }

    /// Sets the IANA time zone, such as `Asia/Tokyo`, of the date in the prompt. The default is UTC.
    pub fn time_zone(mut self, name: impl Into<String>) -> Self {
        self.time_zone = Some(name.into());
        self
    }

    /// Replaces the clock that dates the prompt, messages and what the agent learns.
    pub fn clock(mut self, clock: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        self.parts.clock = Box::new(clock);
        self
    }

    /// Checks the settings and builds the agent. It does no I/O beyond reading the time zone.
    pub fn build(mut self) -> Result<Agent, AgentError> {
        self.parts.budget.check()?;
        self.parts.compression.check()?;
        check_tools(&self.parts.tools)?;
        if self.parts.model.context_length() == 0 || self.parts.max_tokens == Some(0) {
            return Err(AgentError::invalid(
                "the context length and `max_tokens` must be above zero",
            ));
        }
        if self.parts.temperature.is_some_and(|value| !(value >= 0.0 && value.is_finite())) {
            return Err(AgentError::invalid("the temperature must be a number, zero or above"));
        }
        if let Some(name) = &self.time_zone {
            self.parts.time_zone = hermes_files::time_zone(name).ok_or_else(|| {
                AgentError::invalid(format!(
                    "`{name}` is not a known time zone; use an IANA name such as Europe/Paris"
                ))
            })?;
        }
        let agent = Agent(Arc::new(self.parts));
        agent.0.layers.iter().try_for_each(|layer| layer.check(&agent))?;
        Ok(agent)
    }

    /// Adds a layer, in place of an earlier one of its type.
    pub(crate) fn with_layer<L: Layer>(mut self, layer: L) -> Self {
        self.parts.layers.retain(|old| !(&**old as &dyn Any).is::<L>());
        self.parts.layers.push(Box::new(layer));
        self
    }

    /// The layer of type `L`, added first if there is none, for settings that come in any order.
    pub(crate) fn layer_mut<L: Layer + Default>(&mut self) -> &mut L {
        let layers = &mut self.parts.layers;
        let index =
            layers.iter().position(|layer| (&**layer as &dyn Any).is::<L>()).unwrap_or_else(|| {
                layers.push(Box::new(L::default()));
                layers.len() - 1
            });
        let layer: &mut dyn Any = &mut *layers[index];
        layer.downcast_mut().unwrap_or_else(|| unreachable!("the layer was found by its type"))
    }
}

impl fmt::Debug for AgentBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AgentBuilder").finish_non_exhaustive()
    }
}
