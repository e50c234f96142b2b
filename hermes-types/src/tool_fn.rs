//! A tool from a typed async function.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    Tool, ToolContext, ToolError, ToolOutput, ToolPolicy, ToolSpec, from_arguments, schema_for,
};

type Running = Pin<Box<dyn Future<Output = Result<ToolOutput, ToolError>> + Send>>;
type Start = dyn Fn(Value, &ToolContext) -> Result<Running, ToolError> + Send + Sync;

/// Makes a tool from an async function of its arguments and a [`ToolContext`].
///
/// The schema comes from `A`, whose fields' doc comments become their descriptions. Arguments that
/// do not fit `A` never reach the function: the model gets an error that names the field.
pub fn tool_fn<A, O, F, Fut>(
    name: impl Into<String>,
    description: impl Into<String>,
    run: F,
) -> FnTool
where
    A: DeserializeOwned + JsonSchema + 'static,
    O: Into<ToolOutput>,
    F: Fn(A, ToolContext) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<O, ToolError>> + Send + 'static,
{
    FnTool {
        spec: ToolSpec {
            name: name.into(),
            description: description.into(),
            parameters: shared_schema(TypeId::of::<A>(), schema_for::<A>),
        },
        policy: ToolPolicy::default(),
        start: Box::new(move |arguments, context| {
            let running = run(from_arguments(arguments)?, context.clone());
            Ok(Box::pin(async move { running.await.map(Into::into) }))
        }),
    }
}

/// Each session makes its own tools, and a type's schema is always the same.
fn shared_schema(of: TypeId, make: fn() -> Value) -> Arc<Value> {
    static MADE: Mutex<BTreeMap<TypeId, Arc<Value>>> = Mutex::new(BTreeMap::new());
    let mut made = MADE.lock().unwrap_or_else(PoisonError::into_inner);
    made.entry(of).or_insert_with(|| Arc::new(make())).clone()
}

/// The tool that [`tool_fn`] returns.
pub struct FnTool {
    spec: ToolSpec,
    policy: ToolPolicy,
    start: Box<Start>,
}

impl FnTool {
    /// Sets how the loop may use the tool.
    pub fn with_policy(mut self, policy: ToolPolicy) -> Self {
        self.policy = policy;
        self
    }
}

#[async_trait]
impl Tool for FnTool {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    fn policy(&self) -> ToolPolicy {
        self.policy.clone()
    }

    async fn call(&self, arguments: Value, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        let running = (self.start)(arguments, context)?;
        running.await
    }
}

impl fmt::Debug for FnTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FnTool").field("name", &self.spec.name).finish_non_exhaustive()
    }
}
