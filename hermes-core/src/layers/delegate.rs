//! Sub-agents, through the `delegate_task` tool.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{self, StreamExt};
use hermes_memory::Parent;
use hermes_types::{Message, Tool, ToolContext, ToolError, ToolOutput, ToolPolicy, tool_fn};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::event::Events;
use crate::layer::{Layer, PromptContext, Section, Slot};
use crate::session::SessionContext;
use crate::turn::{Input, TurnContext, TurnRequest};
use crate::{Agent, AgentBuilder, AgentError, Budget, Event, Outcome, Task, TurnEnd};

pub(crate) const TOOL: &str = "delegate_task";
const MAX_TASKS: usize = 20;

/// Tools that speak for the agent as a whole, or to the user. A sub-agent reports to its parent.
const WITHHELD: [&str; 4] = ["clarify", "memory", "send_message", "cronjob"];

const BRIEFING: &str = "You are a sub-agent with one task. Nobody can answer questions. \
Your final reply is all that the agent who sent you will see, so put your findings in it.";

/// How far an agent may hand work to sub-agents. They all draw on the turn's one budget.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Delegation {
    /// How many levels of sub-agents there may be. The default, 1, lets none of them delegate.
    pub max_depth: usize,
    /// How many sub-agents of one agent run at once; further ones wait. The default is 3.
    pub max_parallel: usize,
    /// The most model calls that one sub-agent, with its own, may take. The default is 50.
    pub max_model_calls: u32,
    /// How long one sub-agent may work before it is interrupted and asked for a summary. By
    /// default, only the turn's own limit applies.
    pub max_time: Option<Duration>,
}

impl Default for Delegation {
    fn default() -> Self {
        Self { max_depth: 1, max_parallel: 3, max_model_calls: 50, max_time: None }
    }
}

impl Delegation {
    /// Sets [`max_depth`](Self::max_depth).
    pub fn with_max_depth(self, max_depth: usize) -> Self {
        Self { max_depth, ..self }
    }

    /// Sets [`max_parallel`](Self::max_parallel).
    pub fn with_max_parallel(self, max_parallel: usize) -> Self {
        Self { max_parallel, ..self }
    }

    /// Sets [`max_model_calls`](Self::max_model_calls).
    pub fn with_max_model_calls(self, max_model_calls: u32) -> Self {
        Self { max_model_calls, ..self }
    }

    /// Sets [`max_time`](Self::max_time).
    pub fn with_max_time(self, max_time: Duration) -> Self {
        Self { max_time: Some(max_time), ..self }
    }
}

impl AgentBuilder {
    /// Adds the `delegate_task` tool. A sub-agent has a fresh context, its parent's user, approver
    /// and hooks, and no tool that its parent lacks.
    pub fn delegation(self, delegation: Delegation) -> Self {
        self.with_layer(delegation)
    }
}

#[async_trait]
impl Layer for Delegation {
    fn check(&self, _: &Agent) -> Result<(), AgentError> {
        let positive = self.max_parallel > 0
            && self.max_model_calls > 0
            && self.max_time != Some(Duration::ZERO);
        positive.then_some(()).ok_or_else(|| {
            AgentError::invalid(
                "delegation needs at least one sub-agent at a time, and one model call and some time for each",
            )
        })
    }

    async fn tools(&self, session: &Arc<SessionContext>) -> Vec<Arc<dyn Tool>> {
        if session.options.ancestors.len() >= self.max_depth {
            return Vec::new();
        }
        let settings = self.clone();
        let description = "Hand work to sub-agents, who see none of this conversation and return a summary. Give one `goal`, or `tasks` to run in parallel.";
        let tool = tool_fn(TOOL, description, move |arguments, context| {
            delegate(settings.clone(), arguments, context)
        });
        vec![Arc::new(tool.with_policy(ToolPolicy::default().with_toolset("delegation")))]
    }

    async fn prompt(&self, prompt: &PromptContext<'_>) -> Result<Vec<Section>, AgentError> {
        Ok(prompt
            .session
            .is_subagent()
            .then(|| Section::new(Slot::Instructions, BRIEFING))
            .into_iter()
            .collect())
    }
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    goal: Option<String>,
    /// What the sub-agent needs to know.
    context: Option<String>,
    tasks: Option<Vec<Job>>,
    /// Give it only these of your tools.
    tools: Option<Vec<String>>,
    role: Option<JobRole>,
}

#[derive(Deserialize, JsonSchema)]
struct Job {
    goal: String,
    context: Option<String>,
    role: Option<JobRole>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum JobRole {
    Leaf,
    Orchestrator,
}

async fn delegate(
    settings: Delegation,
    arguments: Arguments,
    context: ToolContext,
) -> Result<ToolOutput, ToolError> {
    let parent = TurnContext::of(&context)?;
    let Arguments { goal, context: shared, tasks, tools, role } = arguments;
    let mut jobs = tasks.unwrap_or_default();
    if jobs.is_empty() {
        jobs.extend(goal.map(|goal| Job { goal, context: None, role }));
    }
    if jobs.is_empty()
        || jobs.len() > MAX_TASKS
        || jobs.iter().any(|job| job.goal.trim().is_empty())
    {
        return Err(ToolError::invalid_arguments(format!(
            "Give a `goal`, or up to {MAX_TASKS} `tasks` that each have one."
        )));
    }
    let mut inherited: Vec<_> =
        parent.tools.names().filter(|name| !WITHHELD.contains(name)).map(String::from).collect();
    if let Some(wanted) = tools.filter(|wanted| !wanted.is_empty()) {
        if let Some(missing) = wanted.iter().find(|name| !inherited.contains(name)) {
            return Err(ToolError::invalid_arguments(format!(
                "You cannot give `{missing}`. You can give: {}.",
                inherited.join(", ")
            )));
        }
        inherited.retain(|name| wanted.contains(name) || name == crate::compress::results::TOOL);
    }

    let budget = Budget { time: settings.max_time, ..Budget::calls(settings.max_model_calls) };
    let runs = jobs.into_iter().enumerate().map(|(index, job)| {
        let may_delegate = job.role.or(role) == Some(JobRole::Orchestrator);
        let tools =
            inherited.iter().filter(|name| may_delegate || *name != TOOL).cloned().collect();
        let task = [Some(job.goal), shared.clone(), job.context]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join("\n\n");
        async move { (index, run_child(budget, parent, task, tools).await) }
    });
    let runs: Vec<_> = runs.collect();
    let mut outcomes: Vec<_> =
        stream::iter(runs).buffer_unordered(settings.max_parallel).collect().await;
    outcomes.sort_by_key(|(index, _)| *index);
    let all_failed = outcomes.iter().all(|(_, outcome)| outcome.is_err());
    let output =
        ToolOutput::from(json!({"results": outcomes.into_iter().map(report).collect::<Vec<_>>()}));
    Ok(if all_failed { output.failed() } else { output })
}

async fn run_child(
    budget: Budget,
    parent: &TurnContext,
    task: String,
    tools: Vec<String>,
) -> Result<Outcome, AgentError> {
    let not_started =
        |end: TurnEnd| AgentError::invalid(format!("the sub-agent was not started, as {end}"));
    if parent.work.is_cancelled() {
        return Err(not_started(TurnEnd::Cancelled));
    }
    let meter = parent.meter.child(budget).map_err(|limit| not_started(TurnEnd::Budget(limit)))?;
    let from = &parent.session;
    let mut builder = from.agent.session().user(from.user.clone());
    builder.model = from.model_for(Task::Delegation);
    builder.parent = Some(Parent::Delegation(from.id.clone()));
    builder.options = from.options.clone();
    builder.options.author = None;
    builder.options.ancestors.push(from.id.clone());
    let session = builder.source("subagent").only_tools(tools).start().await?;

    let (id, upward) = (session.id().clone(), parent.events.clone());
    let events = Events::to(move |event| {
        upward.emit(|| Event::Subagent { session: id.clone(), event: Box::new(event) })
    });
    let request = TurnRequest::new(&session, Input::Message(Message::user(task)));
    let outcome =
        TurnRequest { meter, cancel: parent.work.child(), events: events.clone(), ..request }
            .run()
            .await;
    if let Ok(outcome) = &outcome {
        events.emit(|| Event::Done(outcome.clone()));
    }
    let ended = session.end("agent_close").await;
    outcome.and_then(|outcome| ended.map(|()| outcome))
}

fn report((index, outcome): (usize, Result<Outcome, AgentError>)) -> Value {
    match outcome {
        Ok(Outcome { text, end, model_calls, usage, .. }) => {
            let status = if end == TurnEnd::Complete {
                "completed".into()
            } else {
                format!("stopped: {end}")
            };
            json!({"task_index": index, "status": status, "summary": text, "model_calls": model_calls, "tokens": usage.total_tokens()})
        }
        Err(error) => json!({"task_index": index, "status": "failed", "error": error.to_string()}),
    }
}
