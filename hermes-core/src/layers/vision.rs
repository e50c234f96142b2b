//! The `vision_analyze` tool.

use std::sync::Arc;

use async_trait::async_trait;
use hermes_providers::ChatRequest;
use hermes_types::{Image, Message, Tool, ToolContext, ToolError, ToolOutput, ToolPolicy, tool_fn};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::layer::Layer;
use crate::session::SessionContext;
use crate::turn::TurnContext;
use crate::{AgentBuilder, Task};

/// 5 MB, in base64.
const MAX_DATA_URL: usize = 7 << 20;

impl AgentBuilder {
    /// Adds the `vision_analyze` tool. A model that can see gets the picture itself. For one that
    /// cannot, the [auxiliary](Self::auxiliary) model for [`Task::Vision`] answers, and without
    /// that the tool is not offered.
    pub fn vision(self) -> Self {
        self.with_layer(Vision)
    }
}

struct Vision;

fn has_helper(session: &SessionContext) -> bool {
    session.agent.0.auxiliary.contains_key(&Task::Vision)
}

#[async_trait]
impl Layer for Vision {
    async fn tools(&self, session: &Arc<SessionContext>) -> Vec<Arc<dyn Tool>> {
        if session.model().info().vision == Some(false) && !has_helper(session) {
            return Vec::new();
        }
        let tool = tool_fn("vision_analyze", "Answer a question about an image.", analyze);
        vec![Arc::new(
            tool.with_policy(ToolPolicy::default().with_toolset("vision").with_read_only()),
        )]
    }
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// A URL or a file path.
    image_url: String,
    question: String,
}

async fn analyze(
    Arguments { image_url, question }: Arguments,
    context: ToolContext,
) -> Result<ToolOutput, ToolError> {
    let turn = TurnContext::of(&context)?;
    let image = load(image_url.trim(), turn, &context).await?;
    let session = &turn.session;
    if session.model().info().vision == Some(true) || !has_helper(session) {
        let result =
            json!({"success": true, "note": "The image is attached. Answer from what you see."});
        return Ok(ToolOutput::from(result).with_image(image));
    }
    let request = ChatRequest::new([Message::user(question).with_part(image)])
        .with_system("Someone who cannot see this image asks about it. Answer, then describe the rest of it briefly.");
    let model = session.model_for(Task::Vision);
    turn.meter
        .take()
        .map_err(|_| ToolError::failed("The budget leaves no call for the vision model."))?;
    let response = session.agent.ask(&model, &request, &context).await;
    let response =
        response.map_err(|error| ToolError::failed(format!("The vision model failed: {error}")))?;
    turn.meter.record(response.usage);
    session.add_usage(&model, response.usage);
    Ok(json!({"success": true, "analysis": response.message.text()}).into())
}

async fn load(source: &str, turn: &TurnContext, context: &ToolContext) -> Result<Image, ToolError> {
    let not_an_image = || {
        ToolError::invalid_arguments(
            "`image_url` is not a PNG, JPEG, GIF or WebP image of up to 5 MB.",
        )
    };
    match source.split_once(':').map(|(scheme, _)| scheme.to_lowercase()).as_deref() {
        Some("data") => {
            let is_usable = |image: &Image| {
                matches!(
                    image.media_type.as_str(),
                    "image/png" | "image/jpeg" | "image/gif" | "image/webp"
                ) && image
                    .base64
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
                    && (1..=MAX_DATA_URL).contains(&image.base64.len())
            };
            Image::from_data_url(source).filter(is_usable).ok_or_else(not_an_image)
        }
        Some("http" | "https") => {
            #[cfg(feature = "web")]
            if let Some(web) = turn.session.agent.layer::<super::web::Web>() {
                return web.0.image(source, context).await;
            }
            Err(ToolError::failed("This agent cannot download; give a file path."))
        }
        // Through `read_file`, so that it holds on every backend and grants no more than that tool.
        _ => {
            let reader = turn
                .tools
                .get("read_file")
                .ok_or_else(|| ToolError::denied("This session cannot read files; give a URL."))?;
            let path = source.strip_prefix("file://").unwrap_or(source);
            reader
                .tool
                .call(json!({"path": path, "limit": 1}), context)
                .await?
                .images
                .pop()
                .ok_or_else(not_an_image)
        }
    }
}
