//! Which tools a session gets.

use std::collections::BTreeSet;
use std::sync::Arc;

use hermes_types::{Tool, ToolPolicy, ToolSpec, UserId};

use crate::AgentError;
use crate::compress::results;
use crate::session::SessionContext;

pub(crate) type Names = BTreeSet<String>;

pub(crate) fn names(names: impl IntoIterator<Item = impl Into<String>>) -> Names {
    names.into_iter().map(Into::into).collect()
}

/// The agent's rules on who gets which tool.
#[derive(Default)]
pub(crate) struct ToolRules {
    pub(crate) toolsets: Option<Names>,
    pub(crate) disabled: Names,
    pub(crate) guest_tools: Option<Names>,
    pub(crate) allowed_to_guests: Names,
}

impl ToolRules {
    /// Whether the toolsets and the user's rights let `user` have a tool.
    pub(crate) fn allow(&self, name: &str, policy: &ToolPolicy, user: &UserId) -> bool {
        let enabled = policy.toolset.as_ref().is_none_or(|toolset| {
            !self.disabled.contains(toolset)
                && self.toolsets.as_ref().is_none_or(|on| on.contains(toolset))
        });
        let for_guests =
            self.guest_tools.as_ref().map_or(!policy.owner_only, |list| list.contains(name));
        enabled && (user.is_owner() || for_guests || self.allowed_to_guests.contains(name))
    }
}

/// Refuses tools that a provider would.
pub(crate) fn check_tools(tools: &[Arc<dyn Tool>]) -> Result<(), AgentError> {
    let mut seen = Names::new();
    for ToolSpec { name, parameters, .. } in tools.iter().map(|tool| tool.spec()) {
        let fault = if !ToolSpec::is_portable_name(&name) {
            "needs a name of at most 64 letters, digits, `_` and `-` that starts with a letter"
        } else if parameters["type"] != "object" {
            "must take a JSON object; give it a struct as its argument type"
        } else if !seen.insert(name.clone()) {
            "was added twice; rename one"
        } else {
            continue;
        };
        return Err(AgentError::invalid(format!("the tool `{name}` {fault}")));
    }
    Ok(())
}

/// A tool, with what it said about itself when the session opened.
#[derive(Clone)]
pub(crate) struct Offered {
    pub(crate) tool: Arc<dyn Tool>,
    pub(crate) spec: ToolSpec,
    pub(crate) policy: ToolPolicy,
}

impl From<Arc<dyn Tool>> for Offered {
    fn from(tool: Arc<dyn Tool>) -> Self {
        Self { spec: tool.spec(), policy: tool.policy(), tool }
    }
}

/// The only tools that a session can run.
#[derive(Clone, Default)]
pub(crate) struct Toolbox(Vec<Offered>);

impl Toolbox {
    /// Gathers the application's and the layers' tools, and keeps those that the session may have.
    pub(crate) async fn gather(session: &Arc<SessionContext>) -> Self {
        let (agent, options) = (&session.agent.0, &session.options);
        if let Some(side) = &options.side {
            return Self(side.tools.iter().cloned().map(Offered::from).collect());
        }
        let mut tools = agent.tools.clone();
        for layer in &agent.layers {
            tools.extend(layer.tools(session).await);
        }
        let wanted = |name: &str| {
            options.only_tools.as_ref().is_none_or(|only| only.contains(name))
                && !options.without_tools.contains(name)
        };
        let mut seen = Names::new();
        let mut offered: Vec<_> = tools.into_iter().map(Offered::from).collect();
        offered.retain(|Offered { spec, policy, .. }| {
            seen.insert(spec.name.clone())
                && wanted(&spec.name)
                && agent.tool_rules.allow(&spec.name, policy, &session.user)
        });
        // The layers hold tools back from groups, jobs and sessions with nobody to ask.
        let sees_all = session.is_personal()
            && options.approver.is_some()
            && options.only_tools.is_none()
            && options.ancestors.is_empty();
        if sees_all && !session.user.is_owner() {
            let unknown = agent.tool_rules.allowed_to_guests.difference(&seen);
            for tool in unknown.filter(|tool| *tool != results::TOOL) {
                tracing::warn!(tool, "guests are allowed a tool that is not there; check its name");
            }
        }
        // It reads only the session's own results, so whoever has a tool may have it.
        if !offered.is_empty() && wanted(results::TOOL) && !seen.contains(results::TOOL) {
            offered.push(results::tool().into());
        }
        Self(offered)
    }

    /// The tools that `specs` names. A tool that turned up later waits for the next session.
    pub(crate) fn within(&self, specs: &[ToolSpec]) -> Self {
        Self(
            self.iter()
                .filter(|tool| specs.iter().any(|spec| spec.name == tool.spec.name))
                .cloned()
                .collect(),
        )
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Offered> {
        self.iter().find(|tool| tool.spec.name == name)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Offered> {
        self.0.iter()
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.iter().map(|tool| tool.spec.name.as_str())
    }
}
