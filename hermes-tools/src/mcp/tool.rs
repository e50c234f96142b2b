//! A server's tool as one of ours.

use async_trait::async_trait;
use hermes_screen::strip_hidden;
use hermes_types::text::preview;
use hermes_types::{Image, Tool, ToolContext, ToolError, ToolOutput, ToolPolicy, ToolSpec};
use serde_json::{Value, json};

use super::McpClient;

const MAX_NAME: usize = 64;
const MAX_DESCRIPTION: usize = 2000;

pub(super) struct McpTool {
    client: McpClient,
    /// What the server calls it.
    name: String,
    spec: ToolSpec,
}

impl McpTool {
    /// `taken` holds the names of the server's other tools, as the model sees them.
    pub(super) fn new(client: &McpClient, listed: &ToolSpec, taken: &mut Vec<String>) -> Self {
        let exact = format!("mcp__{}__{}", client.server().name, listed.name);
        let mut name = exact.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        if name.len() > MAX_NAME || taken.contains(&name) {
            name.truncate(MAX_NAME - 9);
            name = format!("{name}_{}", crate::digest::hex(&exact, 4));
        }
        taken.push(name.clone());
        let description = strip_hidden(if listed.description.trim().is_empty() {
            &listed.name
        } else {
            &listed.description
        });
        let mut parameters = listed.parameters.as_object().cloned().unwrap_or_default();
        parameters.shift_remove("$schema");
        parameters.insert("type".into(), json!("object"));
        parameters.entry("properties").or_insert(json!({}));
        let spec =
            ToolSpec::new(name, preview(description.trim(), MAX_DESCRIPTION), parameters.into());
        Self { client: client.clone(), name: listed.name.clone(), spec }
    }
}

#[async_trait]
impl Tool for McpTool {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    fn policy(&self) -> ToolPolicy {
        let mut policy =
            ToolPolicy::default().with_toolset(self.client.server().toolset()).with_owner_only();
        policy.read_only = self.client.server().parallel_calls;
        policy
    }

    async fn call(&self, arguments: Value, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        let required = self.spec.parameters["required"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str);
        let arguments = arguments.as_object().cloned().unwrap_or_default();
        if let Some(missing) = required.into_iter().find(|name| !arguments.contains_key(*name)) {
            return Err(ToolError::invalid_arguments(format!("`{missing}` is missing")));
        }
        let calling = context.cancel_token().run(self.client.call(&self.name, arguments));
        let result = calling
            .await
            .ok_or_else(|| ToolError::failed("interrupted; the call may have taken effect"))??;
        Ok(output(&result, |text| self.client.mask(text)))
    }
}

fn output(result: &Value, mask: impl Fn(&str) -> String) -> ToolOutput {
    let (mut texts, mut images) = (Vec::new(), Vec::new());
    for block in result["content"].as_array().into_iter().flatten() {
        let block = block.get("resource").unwrap_or(block);
        let field = |name: &str| block[name].as_str();
        match (field("text"), field("mimeType"), field("data").or(field("blob"))) {
            (Some(text), ..) => texts.push(text.to_owned()),
            (
                _,
                Some(kind @ ("image/png" | "image/jpeg" | "image/gif" | "image/webp")),
                Some(data),
            ) => {
                images.push(Image::from_base64(kind, data));
            }
            (_, kind, _) => texts.push(format!(
                "[{}]",
                field("uri").or(kind).unwrap_or("content of an unknown kind")
            )),
        }
    }
    if texts.is_empty() {
        texts.extend(result.get("structuredContent").map(Value::to_string));
    }
    let text = mask(&texts.join("\n"));
    let output = match result["isError"] == true {
        true => ToolOutput::from(json!({"error": text})).failed(),
        false => json!({"result": text}).into(),
    };
    images.into_iter().fold(output, ToolOutput::with_image)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::McpServer;

    #[test]
    fn names_are_portable_and_distinct() {
        let client = McpClient::new(McpServer::http("my-notes", "http://localhost"));
        let mut taken = Vec::new();
        for name in ["get.note", "get-note", "界", &"long".repeat(30), &"long".repeat(31)] {
            let tool = McpTool::new(&client, &ToolSpec::new(name, "", Value::Null), &mut taken);
            assert!(ToolSpec::is_portable_name(&tool.spec.name), "{}", tool.spec.name);
            assert_eq!(*tool.spec.parameters, json!({"type": "object", "properties": {}}));
        }
        assert_eq!(taken[0], "mcp__my_notes__get_note");
        assert_eq!(taken.iter().collect::<std::collections::HashSet<_>>().len(), 5);
    }

    #[test]
    fn every_kind_of_content_reaches_the_model() {
        let mixed = json!({"content": [
            {"type": "text", "text": "a"},
            {"type": "resource", "resource": {"uri": "note://1", "text": "b"}},
            {"type": "resource_link", "uri": "note://2"},
            {"type": "audio", "mimeType": "audio/wav", "data": "AA=="},
            {"type": "image", "mimeType": "image/png", "data": "AA=="},
        ]});
        let shown = output(&mixed, str::to_owned);
        assert_eq!(shown.content, json!({"result": "a\nb\n[note://2]\n[audio/wav]"}).to_string());
        assert_eq!(shown.images.len(), 1);
        let structured =
            output(&json!({"content": [], "structuredContent": {"n": 1}}), str::to_owned);
        assert_eq!(structured.content, json!({"result": "{\"n\":1}"}).to_string());
    }
}
