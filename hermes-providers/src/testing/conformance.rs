//! The rules that every provider keeps, whatever its model says.

use std::collections::HashSet;

use futures::StreamExt;
use hermes_types::{Message, Origin, Reasoning, Role, Text, ToolCall, ToolResult, ToolSpec};
use serde_json::{Value, json};

use crate::{
    ChatEvent, ChatRequest, ChatResponse, Provider, ResponseCollector, StopReason, ToolChoice,
};

/// Checks that `provider` keeps the rules of [`Provider`], with about ten short requests.
///
/// It does not judge what the model says, so a real model and a toy both can pass. The provider
/// must answer plain text, tools, results, consecutive user messages and another model's turns;
/// end each stream with one [`ChatEvent::Finish`]; give whole calls and consistent usage; and keep
/// working beside other requests and after an abandoned one.
///
/// Like every suite, it returns the names of the checks that it skipped. None is optional yet.
///
/// # Panics
///
/// At the first rule that is broken, naming it and the request.
pub async fn check_provider(provider: &(impl Provider + ?Sized)) -> Vec<&'static str> {
    assert!(!provider.model().name.is_empty(), "`model()` must name the model");

    let plain = request(["Say hello."]);
    reply(provider, "plain text", &plain).await;
    reply(provider, "a system prompt", &plain.clone().with_system("Be brief.")).await;

    let recalled = Message::user("你好 🙂").with_part(Text::injected("\n[Recalled: likes tea]"));
    reply(provider, "two user messages in a row", &request([recalled, "Greet me.".into()])).await;

    let mut offer = request(["What is the weather in Oslo?"]).with_tool(weather());
    let answer = reply(provider, "a tool on offer", &offer).await.message;
    let results: Vec<_> =
        answer.tool_calls().map(|call| Message::tool(ToolResult::new(call, "Rain"))).collect();
    offer.messages.push(answer);
    offer.messages.extend(if results.is_empty() { vec!["Thanks.".into()] } else { results });
    reply(provider, "its own reply sent back", &offer).await;

    let foreign = foreign_turn();
    reply(provider, "another model's calls, with their results", &foreign).await;
    reply(provider, "tools listed but not allowed", &foreign.with_tool_choice(ToolChoice::None))
        .await;

    drop(provider.stream(&plain).await);
    let twice = || reply(provider, "two requests at once, after an abandoned one", &plain);
    futures::join!(twice(), twice());
    Vec::new()
}

fn request(messages: impl IntoIterator<Item = impl Into<Message>>) -> ChatRequest {
    ChatRequest::new(messages).with_max_tokens(64)
}

fn weather() -> ToolSpec {
    let parameters =
        json!({"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]});
    ToolSpec::new("get_weather", "Get the weather in a city.", parameters)
}

fn foreign_turn() -> ChatRequest {
    let call = |id, city| ToolCall::new(id, "get_weather", json!({"city": city}).to_string());
    let (oslo, nowhere) = (call("call.1", "Oslo"), call("call.2", "Nowhere"));
    let mut thought = Reasoning::new("Two cities.");
    thought.replay = Some(json!({"signature": "c2lnbmVk"}));
    let turn = Message::new(
        Role::Assistant,
        vec![thought.into(), oslo.clone().into(), nowhere.clone().into()],
    );
    let messages = [
        "What is the weather in Oslo and Nowhere?".into(),
        turn.with_origin(Origin::new("another", "https://example.com", "another")),
        Message::tool(ToolResult::new(&oslo, "Rain")),
        Message::tool(ToolResult::error(&nowhere, "No such city")),
    ];
    request(messages).with_tool(weather())
}

async fn reply(
    provider: &(impl Provider + ?Sized),
    case: &str,
    request: &ChatRequest,
) -> ChatResponse {
    let refused = |error| -> ! { panic!("the provider failed on {case}: {error}") };
    let mut stream = provider.stream(request).await.unwrap_or_else(|error| refused(error));
    let mut collector = ResponseCollector::default();
    let mut finished = false;
    while let Some(event) = stream.next().await {
        let event = event.unwrap_or_else(|error| refused(error));
        assert!(!finished, "on {case}: {event:?} came after `ChatEvent::Finish`");
        finished = matches!(event, ChatEvent::Finish(_));
        collector.push(event);
    }
    let Ok(response) = collector.finish() else {
        panic!("on {case}: the stream must end with `ChatEvent::Finish`")
    };
    let ChatResponse { message, stop, usage, .. } = &response;
    if *stop == StopReason::Complete {
        assert!(!message.parts.is_empty(), "on {case}: the reply is complete but holds nothing");
        let mut ids = HashSet::new();
        for call in message.tool_calls() {
            assert!(!call.name.is_empty(), "on {case}: a call has no name");
            assert!(call.id.is_empty() || ids.insert(&call.id), "on {case}: two calls share an id");
            assert!(
                serde_json::from_str::<Value>(&call.arguments).is_ok_and(|json| json.is_object()),
                "on {case}: a call's arguments must be one whole JSON object, not {:?}",
                call.arguments
            );
        }
    }
    assert!(
        usage.cache_read_tokens + usage.cache_write_tokens <= usage.input_tokens
            && usage.reasoning_tokens <= usage.output_tokens,
        "on {case}: cached and reasoning tokens must be counted in the totals too: {usage:?}"
    );
    response
}
