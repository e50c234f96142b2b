//! The real models, which are downloaded into `$HERMES_MODEL_CACHE`.

use hermes_providers::{ChatRequest, Embedded, ModelHub, OutputSchema, StopReason, ToolChoice};
use hermes_types::{Message, ToolResult, ToolSpec};
use serde_json::{Value, json};

use super::{ask, assert_is_order, order_schema};

fn from_hub(name: &str) -> Embedded {
    let cache = std::env::var_os("HERMES_MODEL_CACHE").expect("HERMES_MODEL_CACHE is not set");
    Embedded::from_hub(ModelHub::new(cache), name)
}

async fn uses_a_tool_and_follows_a_schema(model: &Embedded) {
    let path =
        json!({"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]});
    let mut request = ChatRequest::new(["Read notes.txt and tell me the release date."])
        .with_tool(ToolSpec::new("read_file", "Read a text file", path))
        .with_temperature(0.0)
        .with_max_tokens(80);

    let first = ask(model, request.clone()).await;
    let call = first.message.tool_calls().next().unwrap_or_else(|| panic!("{first:?}")).clone();
    assert_eq!(
        serde_json::from_str::<Value>(&call.arguments).unwrap(),
        json!({"path": "notes.txt"})
    );

    let forbidden = request.clone().with_tool_choice(ToolChoice::None).with_max_tokens(30);
    let result = ToolResult::new(&call, "The release date is 14 March.");
    request.messages.extend([first.message, Message::tool(result)]);
    let second = ask(model, request).await;
    assert!(second.message.text().contains("March"), "{second:?}");
    assert_eq!(second.stop, StopReason::Complete);
    assert!(second.usage.cache_read_tokens >= first.usage.input_tokens, "{second:?}");

    assert_eq!(ask(model, forbidden).await.message.tool_calls().count(), 0);

    let output = OutputSchema::new("order", order_schema());
    let request = ChatRequest::new(["Order one tea of size 4."]).with_output_schema(output);
    assert_is_order(&ask(model, request).await.message.text());
}

#[tokio::test]
#[ignore = "needs the default model (700 MB)"]
async fn the_default_model_works() {
    let model = from_hub(Embedded::DEFAULT_MODEL);
    uses_a_tool_and_follows_a_schema(&model).await;
    #[cfg(feature = "testing")]
    hermes_providers::testing::check_provider(&model).await;
}

/// An independent implementation of the template, the tokenizer and the arithmetic.
#[cfg(feature = "http")]
#[tokio::test]
#[ignore = "needs the default model, and llama.cpp serving it"]
async fn the_default_model_answers_as_it_does_in_llama_cpp() {
    use hermes_providers::{HttpProvider, ProviderExt, WireFormat};

    let url = std::env::var("REAL_LLAMACPP_URL").expect("REAL_LLAMACPP_URL is not set") + "/v1";
    let server = HttpProvider::new(WireFormat::ChatCompletions, &url, "granite").unwrap();
    let request =
        ChatRequest::new(["Repeat exactly: Zoë paid 4,217 € for 3 rusty anchors in Oslo."])
            .with_temperature(0.0)
            .with_max_tokens(30);
    let expected = server.complete(&request).await.unwrap();
    let found = ask(&from_hub(Embedded::DEFAULT_MODEL), request).await;
    assert_eq!(found.usage.input_tokens, expected.usage.input_tokens);
    assert_eq!(found.message.text(), expected.message.text());
}

#[tokio::test]
#[ignore = "needs SmolLM3 (6 GB)"]
async fn full_smollm3_works() {
    uses_a_tool_and_follows_a_schema(&from_hub("HuggingFaceTB/SmolLM3-3B")).await;
}
