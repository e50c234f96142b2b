//! The real models, which are downloaded into `$HERMES_MODEL_CACHE`.

use hermes_providers::{ChatRequest, Embedded, ModelHub, OutputSchema, StopReason, ToolChoice};
use hermes_types::{Message, ToolResult, ToolSpec};
use serde_json::{Value, json};

use super::{ask, assert_is_order, order_schema};

async fn uses_a_tool_and_follows_a_schema(name: &str) {
    let cache = std::env::var_os("HERMES_MODEL_CACHE").expect("HERMES_MODEL_CACHE is not set");
    let model = Embedded::from_hub(ModelHub::new(cache), name);
    let path =
        json!({"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]});
    let mut request = ChatRequest::new(["Read notes.txt and tell me the release date."])
        .with_tool(ToolSpec::new("read_file", "Read a text file", path))
        .with_temperature(0.0)
        .with_max_tokens(80);

    let first = ask(&model, request.clone()).await;
    let call = first.message.tool_calls().next().unwrap_or_else(|| panic!("{first:?}")).clone();
    assert_eq!(
        serde_json::from_str::<Value>(&call.arguments).unwrap(),
        json!({"path": "notes.txt"})
    );

    let forbidden = request.clone().with_tool_choice(ToolChoice::None).with_max_tokens(30);
    let result = ToolResult::new(&call, "The release date is 14 March.");
    request.messages.extend([first.message, Message::tool(result)]);
    let second = ask(&model, request).await;
    assert!(second.message.text().contains("March"), "{second:?}");
    assert_eq!(second.stop, StopReason::Complete);
    assert!(second.usage.cache_read_tokens >= first.usage.input_tokens, "{second:?}");

    assert_eq!(ask(&model, forbidden).await.message.tool_calls().count(), 0);

    let output = OutputSchema::new("order", order_schema());
    let request = ChatRequest::new(["Order one tea of size 4."]).with_output_schema(output);
    assert_is_order(&ask(&model, request).await.message.text());
}

#[tokio::test]
#[ignore = "needs the default model (700 MB)"]
async fn the_default_model_works() {
    uses_a_tool_and_follows_a_schema(Embedded::DEFAULT_MODEL).await;
}

#[tokio::test]
#[ignore = "needs SmolLM3 (6 GB)"]
async fn full_smollm3_works() {
    uses_a_tool_and_follows_a_schema("HuggingFaceTB/SmolLM3-3B").await;
}
