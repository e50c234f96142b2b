//! Keeps known secrets out of what a provider's tool sends and returns.

use std::sync::Arc;

use async_trait::async_trait;
use hermes_screen::Masker;
use hermes_types::{Tool, ToolContext, ToolError, ToolOutput, ToolPolicy, ToolSpec};
use serde_json::Value;

pub(super) struct MaskedTool {
    pub(super) tool: Arc<dyn Tool>,
    pub(super) masker: Arc<Masker>,
}

impl MaskedTool {
    fn mask(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.masker.mask(text).into_owned(),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.mask(field)),
            _ => {}
        }
    }
}

#[async_trait]
#[deny(clippy::missing_trait_methods)]
impl Tool for MaskedTool {
    fn spec(&self) -> ToolSpec {
        self.tool.spec()
    }

    fn policy(&self) -> ToolPolicy {
        self.tool.policy()
    }

    async fn call(
        &self,
        mut arguments: Value,
        context: &ToolContext,
    ) -> Result<ToolOutput, ToolError> {
        self.mask(&mut arguments);
        let mut output = self.tool.call(arguments, context).await?;
        output.content = self.masker.mask(&output.content).into_owned();
        Ok(output)
    }
}
