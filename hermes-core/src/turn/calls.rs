//! The one route from a tool call to its stored result.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::stream::FuturesOrdered;
use futures::{FutureExt, StreamExt};
use hermes_types::{Message, ToolCall, ToolContext, ToolResult};
use serde_json::Value;
use tokio::time::Instant;
use tracing::Instrument;

use super::TurnContext;
use super::reply::Checked;
use super::run::Run;
use crate::compress::results;
use crate::error::panic_message;
use crate::hook::guarded;
use crate::layers::delegate;
use crate::session::history::{NOT_STARTED, OUTCOME_UNKNOWN};
use crate::{AgentError, Event, Limit};

/// How many reading calls run at once.
const MAX_CONCURRENT: usize = 8;

/// How long a cancelled tool has to return before it is dropped.
pub(super) const GRACE: Duration = Duration::from_secs(1);

impl Run {
    /// Runs the calls of the reply that was just appended, and stores one result for each, in order.
    pub(super) async fn run_calls(&mut self, calls: Vec<Checked>) -> Result<(), AgentError> {
        let turn = self.turn.clone();
        self.state.repeats.begin_step();
        let max_tokens = self.journal.window.result_tokens(&turn.session, calls.len());
        turn.result_tokens.store(max_tokens, Ordering::Relaxed);
        let mut waiting = std::collections::VecDeque::from(calls);
        let ids = |calls: &std::collections::VecDeque<Checked>| {
            calls.iter().map(|checked| checked.call.id.clone()).collect()
        };

        while !waiting.is_empty() {
            // Without hooks nothing acts before the start is recorded, and one write does for both.
            if !turn.session.options.hooks.is_empty() {
                self.journal.set_waiting(ids(&waiting));
                self.journal.commit().await?;
            }
            let reads = |checked: &&Checked| {
                turn.tools.get(&checked.call.name).is_some_and(|tool| tool.policy.read_only)
            };
            let size = waiting.iter().take(MAX_CONCURRENT).take_while(reads).count().max(1);
            let mut batch: Vec<_> = waiting.drain(..size).collect();
            for checked in &mut batch {
                admit(&turn, checked).await;
            }
            self.journal.set_waiting(ids(&waiting));
            self.journal.commit().await?;

            let mut running: FuturesOrdered<_> =
                batch.into_iter().map(|checked| execute(&turn, checked)).collect();
            while let Some((call, mut result, elapsed)) = running.next().await {
                let repeating = self.state.repeats.record(&call, &result, &turn.tools);
                let low = if waiting.is_empty() && running.is_empty() {
                    self.budget_warning()
                } else {
                    None
                };
                results::cut(&mut result, max_tokens, &turn.tools);
                for warning in repeating.into_iter().chain(low) {
                    result.uncut.get_or_insert_with(|| result.content.clone());
                    result.content = format!("{}\n\n[{warning}]", result.content);
                }
                self.append(Message::tool(result.clone()), None);
                self.journal.commit().await?;
                turn.events.emit(|| Event::ToolFinished { result, elapsed });
            }
        }
        Ok(())
    }

    fn budget_warning(&mut self) -> Option<String> {
        let limit = self.turn.meter.low().filter(|_| !self.state.warned_of_budget)?;
        self.state.warned_of_budget = true;
        let left = match limit {
            Limit::ModelCalls => format!("{} more steps with tools", self.turn.meter.calls_left()),
            limit => format!("under a fifth of its {limit}"),
        };
        Some(format!(
            "Budget warning: this turn has {left} left. Finish what matters most, then answer."
        ))
    }
}

/// Runs a call that is not part of the conversation, by the same route as one that is.
pub(crate) async fn invoke(
    turn: &Arc<TurnContext>,
    call: ToolCall,
    arguments: Value,
) -> ToolResult {
    let mut checked = Checked { call, arguments: Ok(arguments) };
    admit(turn, &mut checked).await;
    let (_, result, elapsed) = execute(turn, checked).await;
    turn.events.emit(|| Event::ToolFinished { result: result.clone(), elapsed });
    result
}

/// Checks that the tool is on offer, and lets the hooks change or stop the call.
async fn admit(turn: &Arc<TurnContext>, Checked { call, arguments }: &mut Checked) {
    if turn.tools.get(&call.name).is_none() {
        let name = hermes_types::text::preview(&call.name, 80);
        let offered = turn.tools.names().collect::<Vec<_>>().join(", ");
        let instead = if offered.is_empty() {
            "Answer without tools.".into()
        } else {
            format!("The tools are: {offered}.")
        };
        *arguments = Err(format!("Unknown tool `{name}`. {instead}"));
    }
    for hook in &turn.session.options.hooks {
        let Ok(value) = arguments else { return };
        let context = turn.tool_context().with_call_id(&call.id);
        match turn.work.run(guarded(hook.before_tool(call, value, &context))).await {
            Some(Ok(())) => {}
            Some(Err(veto)) => *arguments = Err(format!("The call was refused: {veto}")),
            None => *arguments = Err(NOT_STARTED.into()),
        }
    }
}

async fn execute(
    turn: &Arc<TurnContext>,
    Checked { call, arguments }: Checked,
) -> (ToolCall, ToolResult, Duration) {
    turn.events.emit(|| Event::tool_started(call.clone()));
    let started = Instant::now();
    let span = tracing::info_span!(
        "execute_tool",
        otel.name = format!("execute_tool {}", call.name),
        gen_ai.operation.name = "execute_tool",
        gen_ai.tool.name = call.name,
        gen_ai.tool.call.id = call.id,
        "error.type" = tracing::field::Empty,
    );
    let result = match (arguments, turn.tools.get(&call.name)) {
        (Err(reason), _) => ToolResult::error(&call, reason),
        (Ok(arguments), Some(offered)) if !turn.work.is_cancelled() => {
            let context = turn.tool_context().with_call_id(&call.id);
            let running = async { offered.tool.call(arguments, &context).await };
            let running = AssertUnwindSafe(running).catch_unwind().instrument(span.clone());
            let result = match with_grace(&context, grace(turn, &call), running).await {
                Some(Ok(Ok(output))) => {
                    let mut result = ToolResult::new(&call, output.content);
                    (result.images, result.is_error) = (output.images, output.is_error);
                    result
                }
                Some(Ok(Err(error))) => ToolResult::error(&call, error.to_string()),
                Some(Err(panic)) => ToolResult::error(
                    &call,
                    format!("The tool panicked: {}", panic_message(&*panic)),
                ),
                None => ToolResult::error(&call, OUTCOME_UNKNOWN),
            };
            after_hooks(turn, &call, result, &context).await
        }
        _ => ToolResult::error(&call, NOT_STARTED),
    };
    if result.is_error {
        span.record("error.type", "tool_error");
    }
    (call, result, started.elapsed())
}

async fn after_hooks(
    turn: &TurnContext,
    call: &ToolCall,
    mut result: ToolResult,
    context: &ToolContext,
) -> ToolResult {
    for hook in &turn.session.options.hooks {
        let reason =
            match with_grace(context, GRACE, guarded(hook.after_tool(call, &mut result, context)))
                .await
            {
                Some(Ok(())) => continue,
                Some(Err(veto)) => veto.to_string(),
                None => "the turn was interrupted".into(),
            };
        return ToolResult::error(
            call,
            format!("The call ran, but its result is withheld: {reason}"),
        );
    }
    // A hook cannot part a result from its call.
    (result.call_id, result.name) = (call.id.clone(), call.name.clone());
    result
}

/// Sub-agents need time to stop their own tools and to report, and the more of it the higher up.
fn grace(turn: &TurnContext, call: &ToolCall) -> Duration {
    let depth = turn.session.options.ancestors.len() as u32;
    if call.name == delegate::TOOL { GRACE * (2 + 8 / (depth + 1)) } else { GRACE }
}

/// Runs `work`, and drops it if it is still running a moment after cancellation.
async fn with_grace<T>(
    context: &ToolContext,
    grace: Duration,
    work: impl Future<Output = T>,
) -> Option<T> {
    let overdue = async {
        context.cancel_token().cancelled().await;
        tokio::time::sleep(grace).await;
    };
    tokio::select! {
        biased;
        done = work => Some(done),
        () = overdue => None,
    }
}
