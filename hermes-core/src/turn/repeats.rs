//! Noticing a model that keeps making a call that fails.

use std::collections::HashMap;

use hermes_types::{ToolCall, ToolResult};

use crate::toolbox::Toolbox;

/// After this many failures the model is warned, and after this many the turn is stopped.
struct Patience(u32, u32);

/// For the same tool with the same arguments.
const SAME_CALL: Patience = Patience(3, 5);
/// For the same tool with any arguments, with no success of it between.
const SAME_TOOL: Patience = Patience(8, 12);

#[derive(Default)]
pub(super) struct Repeats {
    by_call: HashMap<(String, String), u32>,
    by_tool: HashMap<String, u32>,
    warned: bool,
    /// Whether the model had read a warning when it made the calls of this step.
    knew: bool,
    stuck: bool,
}

impl Repeats {
    pub(super) fn begin_step(&mut self) {
        self.knew = self.warned;
    }

    /// Takes note of a result, and returns a warning for the model if one is due.
    pub(super) fn record(
        &mut self,
        call: &ToolCall,
        result: &ToolResult,
        tools: &Toolbox,
    ) -> Option<String> {
        let key = (call.name.clone(), call.arguments.clone());
        if !result.is_error {
            self.by_tool.remove(&call.name);
            self.by_call.remove(&key);
            // Something changed, so a call that failed before may fairly be tried again.
            if tools.get(&call.name).is_some_and(|tool| !tool.policy.read_only) {
                self.by_call.clear();
            }
            return None;
        }
        let same_call = *self.by_call.entry(key).and_modify(|count| *count += 1).or_insert(1);
        let same_tool =
            *self.by_tool.entry(call.name.clone()).and_modify(|count| *count += 1).or_insert(1);
        self.stuck |= self.knew && (same_call >= SAME_CALL.1 || same_tool >= SAME_TOOL.1);
        let count = if same_call >= SAME_CALL.0 {
            same_call
        } else {
            (same_tool >= SAME_TOOL.0).then_some(same_tool)?
        };
        self.warned = true;
        Some(format!(
            "This has now failed {count} times. Try another way, or tell the user what stands in the way."
        ))
    }

    pub(super) fn is_stuck(&self) -> bool {
        self.stuck
    }
}
