//! A history that one format wrote, sent to each format.

use std::io::Write;
use std::process::{Command, Stdio};

use hermes_providers::{
    ChatRequest, HttpProvider, OutputSchema, ProviderExt, ReasoningEffort, ToolChoice, WireFormat,
};
use hermes_types::{Image, Message, Reasoning, Role, Text, ToolCall, ToolResult, ToolSpec};
use serde_json::{Value, json};

use super::FORMATS;
use super::server::{Answer, SIGNED, Server, ok, sse};

fn picture() -> Image {
    Image::from_bytes(b"\x89PNG\r\n\x1a\n").unwrap()
}

pub(super) fn weather() -> ToolSpec {
    let parameters =
        json!({"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]});
    ToolSpec::new("weather", "Get the weather.", parameters)
}

/// A conversation in the middle of a tool loop that `provider` began, as read back from storage.
pub(super) async fn begun_by(server: &Server, provider: &HttpProvider) -> ChatRequest {
    let question = Message::user("Where is this?")
        .with_part(Text::injected(" [recalled]"))
        .with_part(picture());
    let mut request = ChatRequest::new([question]).with_system("Be brief.").with_tool(weather());
    server.add(ok(provider.format()));
    let reply = provider.complete(&request).await.unwrap().message;
    let calls: Vec<_> = reply.tool_calls().cloned().collect();
    let mut rain = ToolResult::new(&calls[0], "Rain");
    (rain.uncut, rain.images) = (Some("UNCUT".into()), vec![picture()]);
    let failure = ToolResult::error(&calls[1], "No data");
    request.messages.extend([reply, Message::tool(failure), Message::tool(rain)]);
    serde_json::from_str(&serde_json::to_string(&request).unwrap()).unwrap()
}

pub(super) async fn sent(server: &Server, provider: &HttpProvider, request: &ChatRequest) -> Value {
    server.add(ok(provider.format()));
    provider.complete(request).await.unwrap();
    server.last_body()
}

/// Everything that a stored history may hold and some service refuses.
fn untidy() -> ChatRequest {
    let said = |parts| Message::new(Role::Assistant, parts);
    let long = "x".repeat(70);
    let calls = [
        ToolCall::new(format!("{long}1"), "mcp.files/read", "{\"cut\": "),
        ToolCall::new(format!("{long}2"), "weather", "null"),
        ToolCall::new("call_0", "weather", "[1]"),
    ];
    let schema = json!({"$schema": "x", "anyOf": [{"properties": {"paths": {"type": "array"}}}]});
    ChatRequest::new([
        Message::assistant("I speak first."),
        Message::tool(ToolResult::new(&ToolCall::new("gone", "weather", "{}"), "ORPHAN")),
        Message::user("One."),
        Message::assistant(" "),
        Message::user("Two."),
        said(calls.iter().cloned().map(Into::into).collect()),
        Message::user("Between a call and its result."),
        Message::tool(ToolResult::new(&calls[1], "")),
        Message::tool(ToolResult::new(&calls[2], "First")),
        said(vec![calls[2].clone().into()]),
        Message::tool(ToolResult::new(&calls[2], "Second")),
        said(vec![Reasoning::new("Only a thought.").into()]),
        Message::assistant("Done."),
        Message::assistant("Really."),
    ])
    .with_tool(ToolSpec::new("mcp.files/read", "Read.", schema))
    .with_tool(weather())
}

#[tokio::test]
async fn request_bodies_are_pinned() {
    for format in FORMATS {
        let server = Server::start([]).await;
        let provider = server.provider(format).with_reasoning_effort(ReasoningEffort::Low);
        let request = begun_by(&server, &provider).await;
        insta::assert_json_snapshot!(format.as_str(), sent(&server, &provider, &request).await);
    }
}

#[tokio::test]
async fn an_untidy_history_is_put_in_order() {
    let server = Server::start([]).await;
    let body = sent(&server, &server.provider(WireFormat::ChatCompletions), &untidy()).await;
    let lines: Vec<_> = body["messages"].as_array().unwrap().iter().map(Value::to_string).collect();
    insta::assert_snapshot!(format!("{}\n{}", lines.join("\n"), body["tools"][0]));
}

#[tokio::test]
async fn reasoning_goes_back_to_its_own_model_and_to_no_other() {
    for from in FORMATS {
        let (server, elsewhere) = (Server::start([]).await, Server::start([]).await);
        let request = begun_by(&server, &server.provider(from)).await;
        let other_model = HttpProvider::new(from, &server.url, "other").unwrap();
        let targets = FORMATS.map(|to| (&server, server.provider(to), to == from));
        let lookalikes =
            [(&server, other_model, false), (&elsewhere, elsewhere.provider(from), false)];
        for (server, provider, is_own) in targets.into_iter().chain(lookalikes) {
            let body = sent(server, &provider, &request).await.to_string();
            let has_reasoning = body.contains(SIGNED) || body.contains("Two cities.");
            assert_eq!(has_reasoning, is_own, "{from} to {provider:?}: {body}");
            for kept in ["Where is this? [recalled]", "Looking.", "Oslo", "Rome", "Rain", "No data"]
            {
                assert!(body.contains(kept), "{from} to {provider:?} lost {kept}");
            }
            assert_eq!(body.matches(&picture().base64).count(), 2);
            assert!(!body.contains("UNCUT"));
        }
    }
}

#[tokio::test]
async fn thinking_between_calls_goes_back_unchanged_and_in_order() {
    let thinking = |text: &str, signature: &str| json!({"type": "thinking", "thinking": text, "signature": signature});
    let call = |id: &str, city: &str| json!({"type": "tool_use", "id": id, "name": "weather", "input": {"city": city}});
    let blocks = [
        thinking("Oslo first.\n", "b25l"),
        call("toolu_0", "Oslo"),
        json!({"type": "redacted_thinking", "data": "aGlkZGVu"}),
        thinking(" Then Rome.", "dHdv"),
        thinking("", "dGhyZWU="),
        json!({"type": "text", "text": "One more."}),
        call("toolu_1", "Rome"),
    ];
    let events = blocks.iter().enumerate().flat_map(|(index, block)| {
        [
            json!({"type": "content_block_start", "index": index, "content_block": block}),
            json!({"type": "content_block_stop", "index": index}),
        ]
    });
    let stream = sse(events.chain([json!({"type": "message_stop"})]));
    let server = Server::start([Answer::new(200, stream)]).await;
    let provider = server.provider(WireFormat::AnthropicMessages);

    // The scripted answer is ahead of the usual one, which the second request gets.
    let resumed = begun_by(&server, &provider).await;
    provider.complete(&resumed).await.unwrap();
    assert_eq!(server.last_body()["messages"][1]["content"], json!(blocks));
}

#[tokio::test]
async fn a_later_request_begins_as_the_earlier_one_did() {
    for format in FORMATS {
        let server = Server::start([]).await;
        let provider = server.provider(format).with_prompt_cache(false);
        let mut request = untidy();
        request.messages.push("And now?".into());
        let turns = |body: Value| {
            ["messages", "input", "contents"]
                .iter()
                .find_map(|name| body[name].as_array().cloned())
                .unwrap()
        };
        let before = turns(sent(&server, &provider, &request).await);
        request.messages.extend(untidy().messages);
        assert!(turns(sent(&server, &provider, &request).await).starts_with(&before), "{format}");
    }
}

#[tokio::test]
#[ignore = "needs the vendors' Python SDKs"]
async fn every_switch_gives_a_body_that_the_vendors_sdk_accepts() {
    let server = Server::start([]).await;
    let mut cases = Vec::new();
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer", "minimum": 0}}, "required": ["n"]});
    for to in FORMATS {
        let provider = server.provider(to).with_reasoning_effort(ReasoningEffort::Medium);
        let mut requests = vec![("untidy".to_owned(), untidy())];
        for from in FORMATS {
            let mut request = begun_by(&server, &server.provider(from)).await;
            requests.push((format!("from {from}"), request.clone()));
            request.messages.push("And tomorrow?".into());
            requests.push((format!("from {from}, steered"), request));
        }
        for choice in
            [ToolChoice::None, ToolChoice::Required, ToolChoice::Tool("mcp.files/read".into())]
        {
            requests.push((format!("{choice:?}"), untidy().with_tool_choice(choice)));
        }
        let output = OutputSchema::new("count", schema.clone());
        requests.push(("output".into(), untidy().with_output_schema(output).with_max_tokens(4096)));
        for (name, request) in requests {
            cases.push(json!({"format": to.as_str(), "name": name, "body": sent(&server, &provider, &request).await}));
        }
    }
    for (format, model) in
        [(WireFormat::AnthropicMessages, "claude-opus-4-8"), (WireFormat::Gemini, "gemini-2.5-pro")]
    {
        let provider = HttpProvider::new(format, &server.url, model)
            .unwrap()
            .with_reasoning_effort(ReasoningEffort::High);
        cases.push(json!({"format": format.as_str(), "name": model, "body": sent(&server, &provider, &untidy()).await}));
    }

    let python = std::env::var("PROVIDER_SDKS_PYTHON").expect("PROVIDER_SDKS_PYTHON is not set");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sdk/validate.py");
    let mut child = Command::new(python)
        .arg(script)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(json!(cases).to_string().as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        format!("{} bodies are valid\n", cases.len())
    );
    assert!(output.status.success());
}

#[tokio::test]
async fn an_ollama_model_that_cannot_see_is_told_of_a_picture_in_its_place() {
    let server = Server::start([]).await;
    let blind = HttpProvider::new(WireFormat::Ollama, &server.url, "blind").unwrap();
    let request = ChatRequest::new([Message::user("Look.").with_part(picture())]);
    let body = sent(&server, &blind, &request).await;
    assert!(!body.to_string().contains(&picture().base64));
    assert_ne!(body["messages"][0]["content"], "Look.");
}
