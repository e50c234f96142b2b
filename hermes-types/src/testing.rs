//! Test doubles, and the conformance suite for [`Tool`].

use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use serde_json::Value;

use crate::{
    Approval, ApprovalRequest, Approver, Question, Tool, ToolContext, ToolError, ToolErrorKind,
    ToolOutput, ToolSpec, UserId,
};

/// Checks that `tool` keeps the contract of [`Tool`]. It calls the tool as the owner with `sample`,
/// arguments that must succeed, and then with each required argument left out.
///
/// Like every suite, it returns the names of the checks that it skipped. None is optional yet.
///
/// # Panics
///
/// On the first rule that the tool breaks.
pub async fn check_tool(tool: &dyn Tool, sample: Value) -> Vec<&'static str> {
    let spec = tool.spec();
    assert_eq!(spec, tool.spec(), "the spec must not change between calls");
    assert!(
        ToolSpec::is_portable_name(&spec.name),
        "not every provider accepts the name `{}`",
        spec.name
    );
    assert!(!spec.description.trim().is_empty(), "the model needs a description");
    assert_eq!(spec.parameters["type"], "object", "the root of the schema must be an object");

    let context = ToolContext::new(UserId::owner(), "conformance");
    let output = tool.call(sample.clone(), &context).await;
    assert!(matches!(&output, Ok(output) if !output.is_error), "the sample failed: {output:?}");

    for name in
        spec.parameters["required"].as_array().into_iter().flatten().filter_map(Value::as_str)
    {
        assert!(
            spec.parameters["properties"].get(name).is_some(),
            "`{name}` is required but not described"
        );
        let mut partial = sample.as_object().cloned().unwrap_or_default();
        partial.remove(name);
        let refused = tool.call(partial.into(), &context).await;
        assert!(
            matches!(&refused, Err(error) if error.kind() == ToolErrorKind::InvalidArguments && error.to_string().contains(name)),
            "a call without `{name}` must fail with `InvalidArguments` and name it, but gave {refused:?}"
        );
    }
    Vec::new()
}

/// A tool that always gives one answer and keeps the arguments it got. Clones share the record.
#[derive(Clone, Debug)]
pub struct ScriptedTool {
    name: String,
    output: ToolOutput,
    calls: Arc<Mutex<Vec<Value>>>,
}

impl ScriptedTool {
    /// A tool that takes any arguments.
    pub fn new(name: impl Into<String>, output: impl Into<ToolOutput>) -> Self {
        Self { name: name.into(), output: output.into(), calls: Arc::default() }
    }

    /// The arguments of each call so far.
    pub fn calls(&self) -> Vec<Value> {
        self.calls.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

#[async_trait]
impl Tool for ScriptedTool {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new(
            &self.name,
            "A tool for tests.",
            serde_json::json!({"type": "object", "properties": {}}),
        )
    }

    async fn call(&self, arguments: Value, _: &ToolContext) -> Result<ToolOutput, ToolError> {
        self.calls.lock().unwrap_or_else(PoisonError::into_inner).push(arguments);
        Ok(self.output.clone())
    }
}

/// An approver that always gives one answer and keeps the requests. Clones share the record.
#[derive(Clone, Debug)]
pub struct ScriptedApprover {
    approval: Approval,
    reply: Option<String>,
    requests: Arc<Mutex<Vec<ApprovalRequest>>>,
}

impl ScriptedApprover {
    /// An approver that answers every request with `approval`, and no question.
    pub fn new(approval: Approval) -> Self {
        Self { approval, reply: None, requests: Arc::default() }
    }

    /// Answers every question with `reply`.
    pub fn with_reply(mut self, reply: impl Into<String>) -> Self {
        self.reply = Some(reply.into());
        self
    }

    /// The requests so far.
    pub fn requests(&self) -> Vec<ApprovalRequest> {
        self.requests.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

#[async_trait]
impl Approver for ScriptedApprover {
    async fn approve(&self, request: &ApprovalRequest) -> Approval {
        self.requests.lock().unwrap_or_else(PoisonError::into_inner).push(request.clone());
        self.approval
    }

    async fn ask(&self, _: &Question) -> Option<String> {
        self.reply.clone()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Name {
        name: String,
    }

    #[tokio::test]
    async fn our_tools_conform() {
        let greet = crate::tool_fn("greet", "Greets.", async |who: Name, _| Ok(who.name));
        check_tool(&greet, json!({"name": "Ana"})).await;
        let scripted = ScriptedTool::new("noop", "ok");
        check_tool(&scripted, json!({"a": 1})).await;
        assert_eq!(scripted.calls(), [json!({"a": 1})]);
    }

    #[tokio::test]
    #[should_panic(expected = "not every provider accepts")]
    async fn the_suite_catches_a_bad_name() {
        check_tool(&ScriptedTool::new("two words", "ok"), json!({})).await;
    }
}
