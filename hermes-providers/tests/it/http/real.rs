//! Real Ollama and llama.cpp servers, on every route that they have.

use std::time::Duration;

use futures::StreamExt;
use hermes_providers::WireFormat::{self, AnthropicMessages, ChatCompletions, Ollama, Responses};
use hermes_providers::testing::check_provider;
use hermes_providers::{
    ChatEvent, ChatRequest, HttpProvider, OutputSchema, Provider, ProviderErrorKind, ProviderExt,
    ResponseCollector, StopReason,
};
use hermes_types::{Message, ToolResult, ToolSpec};
use serde_json::{Value, json};

const OLLAMA: &str = "REAL_OLLAMA_URL";
const LLAMACPP: &str = "REAL_LLAMACPP_URL";
const CONTEXT: u32 = 8192;
const ROUTES: [(&str, WireFormat); 7] = [
    (OLLAMA, Ollama),
    (OLLAMA, ChatCompletions),
    (OLLAMA, Responses),
    (OLLAMA, AnthropicMessages),
    (LLAMACPP, ChatCompletions),
    (LLAMACPP, Responses),
    (LLAMACPP, AnthropicMessages),
];

fn route((server, format): (&str, WireFormat)) -> HttpProvider {
    let variable = |name| std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set"));
    let provider =
        HttpProvider::new(format, &(variable(server) + "/v1"), variable("REAL_MODEL")).unwrap();
    let provider = provider.with_temperature(0.0).with_max_tokens(48);
    // Any other size would have Ollama load the model again.
    if format == Ollama { provider.with_context_length(CONTEXT) } else { provider }
}

fn question() -> ChatRequest {
    let parameters =
        json!({"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]});
    ChatRequest::new(["Read notes.txt and tell me the release date."]).with_tool(ToolSpec::new(
        "read_file",
        "Read a file.",
        parameters,
    ))
}

async fn call_the_tool(provider: &HttpProvider, request: &mut ChatRequest) {
    let reply = provider.complete(request).await.unwrap();
    let call =
        reply.message.tool_calls().next().unwrap_or_else(|| panic!("{provider:?}: {reply:?}"));
    assert_eq!((&*call.name, &reply.stop), ("read_file", &StopReason::Complete), "{provider:?}");
    assert_eq!(
        serde_json::from_str::<Value>(&call.arguments).unwrap(),
        json!({"path": "notes.txt"})
    );
    assert!(
        reply.usage.input_tokens > 50 && reply.usage.output_tokens > 5,
        "{provider:?}: {reply:?}"
    );
    let result = Message::tool(ToolResult::new(call, "The release date is 14 March 2031."));
    request.messages.extend([reply.message, result]);
}

async fn stream_the_answer(provider: &HttpProvider, request: &mut ChatRequest) {
    let mut events = provider.stream(request).await.unwrap();
    let (mut collector, mut pieces) = (ResponseCollector::default(), 0);
    while let Some(event) = events.next().await.transpose().unwrap() {
        pieces += usize::from(matches!(event, ChatEvent::Text(_)));
        collector.push(event);
    }
    let reply = collector.finish().unwrap().message;
    assert!(pieces > 2 && reply.text().contains("2031"), "{provider:?}: {reply:?}");
    request.messages.push(reply);
}

#[tokio::test]
#[ignore = "needs the real model servers"]
async fn all_seven_routes_complete_a_streamed_turn_with_a_tool() {
    for provider in ROUTES.map(route) {
        let mut request = question();
        call_the_tool(&provider, &mut request).await;
        stream_the_answer(&provider, &mut request).await;
    }
}

#[tokio::test]
#[ignore = "needs the real model servers"]
async fn one_conversation_moves_across_four_formats() {
    let mut request = question();
    call_the_tool(&route((LLAMACPP, AnthropicMessages)), &mut request).await;
    stream_the_answer(&route((OLLAMA, Ollama)), &mut request).await;
    // So small a model would read the file again.
    request.tools.clear();
    for next in [(LLAMACPP, Responses), (OLLAMA, ChatCompletions)] {
        request.messages.push("What is the release date?".into());
        stream_the_answer(&route(next), &mut request).await;
    }
}

#[tokio::test]
#[ignore = "needs the real model servers"]
async fn no_route_cuts_a_prompt_silently() {
    let request = ChatRequest::new([
        Message::user("word ".repeat(9000)),
        Message::assistant("OK"),
        Message::user("Hi"),
    ]);
    for provider in ROUTES.map(route) {
        let error = provider.complete(&request).await.expect_err(&format!("{provider:?}"));
        let found = (error.kind(), error.context_length());
        assert_eq!(
            found,
            (ProviderErrorKind::ContextTooLong, Some(CONTEXT)),
            "{provider:?}: {error}"
        );
    }
}

#[tokio::test]
#[ignore = "needs the real model servers"]
async fn both_servers_list_their_model_and_follow_a_schema() {
    let schema = json!({"type": "object", "properties": {"city": {"enum": ["Rome", "Paris"]}}, "required": ["city"]});
    let request = ChatRequest::new(["What is the capital of France? Answer in JSON."])
        .with_output_schema(OutputSchema::new("answer", schema));
    for provider in [(OLLAMA, Ollama), (LLAMACPP, ChatCompletions)].map(route) {
        let models = provider.list_models().await.unwrap();
        assert!(
            models.iter().any(|model| model.name.starts_with(&provider.model().name)),
            "{models:?}"
        );
        assert_eq!(provider.describe().await.unwrap().context_length, Some(CONTEXT));
        let reply = provider.complete(&request).await.unwrap().message;
        assert_eq!(serde_json::from_str::<Value>(&reply.text()).unwrap(), json!({"city": "Paris"}));
    }
}

#[tokio::test]
#[ignore = "needs the real model servers"]
async fn a_real_model_passes_the_conformance_suite() {
    check_provider(&route((OLLAMA, ChatCompletions))).await;
}

#[tokio::test]
#[ignore = "needs the real model servers, and minutes"]
async fn full_every_route_passes_the_conformance_suite() {
    for provider in ROUTES.map(route) {
        tokio::time::timeout(Duration::from_secs(900), check_provider(&provider)).await.unwrap();
    }
}
