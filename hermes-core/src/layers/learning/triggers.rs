//! What makes a turn worth a review. No model is asked.

use hermes_skills::Procedure;
use hermes_types::{Message, ToolCall};
use serde_json::Value;

use super::{FLAG, Flag, Lesson, MEMORY};
use crate::TurnEnd;
use crate::layer::TurnReport;
use crate::layers::skills::{MANAGE, VIEW, carries_skill};

/// Tools that keep the agent's own books. They are not steps of a procedure.
const BOOKKEEPING: [&str; 6] = [FLAG, MEMORY, MANAGE, VIEW, "skills_list", "todo"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Trigger {
    ManyCalls,
    Recovery,
    Correction,
    Workflow,
    Recurring,
}

impl Trigger {
    pub(super) fn reason(self) -> &'static str {
        match self {
            Self::ManyCalls => "the task took many steps",
            Self::Recovery => "a step failed before the right way was found",
            Self::Correction => "the user corrected the agent",
            Self::Workflow => "the workflow was not obvious",
            Self::Recurring => "this procedure has now been done in three sessions",
        }
    }
}

/// What a turn did.
pub(super) struct Observed {
    pub(super) triggers: Vec<Trigger>,
    pub(super) request: String,
    /// The calls that worked, in a turn that finished.
    pub(super) steps: Vec<(String, Value)>,
    /// A skill was followed or written, so the procedure needs no other.
    pub(super) has_skill: bool,
}

impl Observed {
    pub(super) fn new(report: &TurnReport<'_>, min_tool_calls: usize) -> Self {
        let messages = report.messages;
        // Each call has one result, and they come in the order of the calls.
        let results = messages.iter().filter_map(Message::tool_result);
        let calls: Vec<(&ToolCall, bool)> = messages
            .iter()
            .flat_map(Message::tool_calls)
            .zip(results.map(|r| !r.is_error))
            .collect();
        let worked = || calls.iter().filter(|(_, worked)| *worked).map(|(call, _)| *call);
        let flagged = |kind: Lesson| {
            let flags = worked().filter(|call| call.name == FLAG);
            flags
                .filter_map(|call| serde_json::from_str(&call.arguments).ok())
                .any(|flag: Flag| flag.kind == kind)
        };
        let finished = report.outcome.end == TurnEnd::Complete;
        let work = || calls.iter().filter(|(call, _)| !BOOKKEEPING.contains(&call.name.as_str()));
        let recovered = work().skip_while(|(_, worked)| *worked).any(|(_, worked)| *worked);
        let fired = [
            (
                Trigger::ManyCalls,
                calls.iter().filter(|(call, _)| call.name != FLAG).count() >= min_tool_calls,
            ),
            (Trigger::Recovery, finished && recovered),
            (Trigger::Correction, flagged(Lesson::Correction)),
            (Trigger::Workflow, flagged(Lesson::Workflow)),
        ];
        let steps = work().filter(|(_, worked)| *worked && finished).map(|(call, _)| {
            (call.name.clone(), serde_json::from_str(&call.arguments).unwrap_or_default())
        });
        Self {
            triggers: fired
                .into_iter()
                .filter_map(|(trigger, fired)| fired.then_some(trigger))
                .collect(),
            request: messages.first().map(|message| message.own_text().into()).unwrap_or_default(),
            steps: steps.collect(),
            has_skill: worked().any(|call| [VIEW, MANAGE].contains(&call.name.as_str()))
                || messages.iter().any(carries_skill),
        }
    }

    /// Whether there is nothing to review and nothing that could recur.
    pub(super) fn is_plain(&self) -> bool {
        self.triggers.is_empty() && self.steps.len() < Procedure::MIN_STEPS
    }

    pub(super) fn procedure(&self) -> Procedure {
        let mut procedure = Procedure::new(&self.request);
        self.steps.iter().for_each(|(tool, arguments)| procedure.push(tool, arguments));
        procedure
    }
}
