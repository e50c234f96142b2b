//! Addresses, keys, settings and what each known service needs.

use hermes_providers::{
    ChatRequest, HttpProvider, OutputSchema, Price, Provider, ProviderErrorKind as Kind,
    ProviderExt, ReasoningEffort, Service, ToolChoice, WireFormat,
};
use hermes_types::ToolSpec;
use serde_json::json;

use super::hello;
use super::histories::{begun_by, sent, weather};
use super::server::{Answer, Server, chunk, finish, ok, sse};

fn named(server: &Server, name: &str) -> HttpProvider {
    let lookup = |variable: &str| {
        Some(if variable.ends_with("KEY") { " key\n" } else { &server.url }.into())
    };
    HttpProvider::from_variables(name, lookup).unwrap()
}

#[tokio::test]
async fn one_string_gives_the_route_and_the_key_header_in_one_request() {
    for (name, target, header, value) in [
        ("anthropic/claude-sonnet-4-5", "/v1/messages", "x-api-key", "key"),
        (
            "Gemini/a b/../c?",
            "/v1beta/models/a%20b%2F..%2Fc%3F:streamGenerateContent?alt=sse",
            "x-goog-api-key",
            "key",
        ),
        ("ollama-cloud/qwen3:4b", "/api/chat", "authorization", "Bearer key"),
        ("openrouter/meta/llama", "/chat/completions", "authorization", "Bearer key"),
        ("azure/deployment", "/chat/completions", "api-key", "key"),
    ] {
        let server = Server::start([]).await;
        sent(&server, &named(&server, name), &hello()).await;
        let [seen] = &server.seen()[..] else { panic!("{name} made {:?}", server.seen()) };
        assert_eq!((&*seen.target, seen.headers[header].to_str().unwrap()), (target, value));
    }
    let openai =
        HttpProvider::for_service(Service::named("openai").unwrap(), None, "gpt-5").unwrap();
    assert_eq!(
        (openai.format(), openai.model().context_length),
        (WireFormat::Responses, Some(400_000))
    );
}

#[test]
fn a_bad_string_or_a_missing_key_says_what_to_do() {
    for (name, kind, words) in [
        ("gpt-5", Kind::BadRequest, "service/model"),
        ("anthropic/", Kind::BadRequest, "service/model"),
        ("antropic/claude", Kind::BadRequest, "use one of openrouter, anthropic"),
        ("anthropic/claude", Kind::Auth, "set ANTHROPIC_API_KEY"),
        ("azure/deployment", Kind::BadRequest, "set AZURE_OPENAI_ENDPOINT"),
    ] {
        let error = HttpProvider::from_variables(name, |_| Some(String::new())).unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(words), "{error}");
    }
    assert!(HttpProvider::from_variables("ollama/qwen3", |_| None).is_ok());
}

#[tokio::test]
async fn cost_comes_from_the_set_price_or_the_vendors_list_and_is_otherwise_unknown() {
    let server = Server::start([]).await;
    let claude = named(&server, "anthropic/claude-sonnet-4-5-20250929");
    let resold = HttpProvider::new(claude.format(), &server.url, "claude-sonnet-4-5").unwrap();
    for (provider, millionths) in [
        (claude.clone(), Some(40 * 3 + 18 + 20 * 15)),
        (claude.with_price(Price::new(1.0, 2.0)), Some(140)),
        (named(&server, "anthropic/claude-novel"), None),
        (resold, None),
    ] {
        server.add(ok(provider.format()));
        let cost = provider.complete(&hello()).await.unwrap().usage.cost_usd;
        assert_eq!(cost.map(|cost| (cost * 1e6).round() as u32), millionths);
    }
}

#[tokio::test]
async fn each_service_gets_a_foreign_tool_loop_as_it_needs_it() {
    let server = Server::start([]).await;
    let mut request = begun_by(&server, &server.provider(WireFormat::AnthropicMessages)).await;
    request.session = Some("session".into());
    let body = async |name| {
        sent(&server, &named(&server, name).with_reasoning_effort(ReasoningEffort::High), &request)
            .await
    };

    let deepseek = body("deepseek/m").await;
    assert_eq!(deepseek["messages"][2]["reasoning_content"], "");
    assert!(!deepseek.to_string().contains("image_url"));

    let mistral = body("mistral/m").await;
    let messages = mistral["messages"].as_array().unwrap();
    let roles: Vec<_> = messages.iter().map(|message| message["role"].as_str().unwrap()).collect();
    assert_eq!(roles, ["system", "user", "assistant", "tool", "tool", "assistant", "user"]);
    assert_eq!(messages[3]["tool_call_id"], messages[2]["tool_calls"][0]["id"]);
    assert_eq!(messages[3]["tool_call_id"].as_str().unwrap().len(), 9);
    assert!(mistral["prompt_cache_key"].is_string() && mistral["stream_options"].is_null());

    let router = body("openrouter/anthropic/claude-sonnet-4.5").await;
    assert_eq!(router["reasoning"], json!({"effort": "high"}));
    assert_eq!(router.to_string().matches("cache_control").count(), 2);

    assert_eq!(body("anthropic/claude-sonnet-4-5").await["thinking"], json!(null));
    assert_eq!(body("anthropic/claude-opus-4-8").await["thinking"]["type"], "adaptive");
}

#[tokio::test]
async fn signatures_in_the_chat_format_go_back_where_they_came_from() {
    let detail = |fields: serde_json::Value| chunk(json!({"reasoning_details": [fields]}));
    let signed = |signature| json!({"google": {"thought_signature": signature}});
    let call = |index: u8, signature| json!({"index": index, "function": {"name": "f"}, "extra_content": signed(signature)});
    let server = Server::start([Answer::new(
        200,
        sse([
            detail(json!({"type": "reasoning.text", "index": 0, "text": "Hm", "signature": ""})),
            detail(json!({"type": "reasoning.text", "index": 0, "text": "m."})),
            detail(json!({"type": "reasoning.text", "index": 0, "signature": "s"})),
            chunk(json!({"tool_calls": [call(0, "g"), call(1, "")]})),
            finish("tool_calls"),
        ]),
    )])
    .await;
    let provider = server.provider(WireFormat::ChatCompletions);
    let mut request = hello();
    request.messages.push(provider.complete(&request).await.unwrap().message);
    let back = &sent(&server, &provider, &request).await["messages"][1];
    assert_eq!(
        back["reasoning_details"],
        json!([{"type": "reasoning.text", "index": 0, "text": "Hmm.", "signature": "s"}])
    );
    assert_eq!(back["tool_calls"][0]["extra_content"], signed("g"));
    assert!(
        back["tool_calls"][1].get("extra_content").is_none()
            && back.get("reasoning_content").is_none()
    );
}

#[tokio::test]
async fn a_name_that_services_refuse_is_changed_there_and_back() {
    let server = Server::start([]).await;
    let provider = server.provider(WireFormat::ChatCompletions);
    let request = hello().with_tool(ToolSpec::new("files.read/ü", "", json!({})));
    let name = sent(&server, &provider, &request).await["tools"][0]["function"]["name"].clone();
    assert!(ToolSpec::is_portable_name(name.as_str().unwrap()));
    server.add(Answer::new(
        200,
        sse([chunk(json!({"tool_calls": [{"function": {"name": name}}]})), finish("stop")]),
    ));
    let reply = provider.complete(&request).await.unwrap().message;
    assert_eq!(reply.tool_calls().next().unwrap().name, "files.read/ü");
}

#[tokio::test]
async fn ollama_which_has_no_tool_choice_is_offered_only_what_may_be_called() {
    let server = Server::start([]).await;
    let request = hello().with_tool(ToolSpec::new("other", "", json!({}))).with_tool(weather());
    for (choice, offered) in
        [(ToolChoice::None, 0), (ToolChoice::Tool("weather".into()), 1), (ToolChoice::Required, 2)]
    {
        let body = sent(
            &server,
            &server.provider(WireFormat::Ollama),
            &request.clone().with_tool_choice(choice),
        )
        .await;
        assert_eq!(body["tools"].as_array().map_or(0, Vec::len), offered);
    }
}

#[tokio::test]
async fn a_service_without_output_schemas_is_told_the_schema() {
    let server = Server::start([]).await;
    let request =
        hello().with_output_schema(OutputSchema::new("a", (*weather().parameters).clone()));
    let body = sent(&server, &named(&server, "deepseek/m"), &request).await;
    assert_eq!(body["response_format"], json!({"type": "json_object"}));
    assert!(body["messages"][0]["content"].as_str().unwrap().contains("\"city\""));
}

#[tokio::test]
async fn extra_fields_are_merged_into_the_body() {
    let server = Server::start([]).await;
    let provider = server.provider(WireFormat::Ollama).with_context_length(4096);
    let provider = provider
        .with_body_field("options", json!({"seed": 1}))
        .with_body_field("shift", json!(null));
    let body = sent(&server, &provider, &hello()).await;
    assert_eq!((&body["options"], body.get("shift")), (&json!({"num_ctx": 4096, "seed": 1}), None));
}

#[tokio::test]
async fn an_impossible_request_is_refused_unsent() {
    let server = Server::start([]).await;
    let unknown_tool =
        hello().with_tool(weather()).with_tool_choice(ToolChoice::Tool("wether".into()));
    for request in
        [ChatRequest::new([" "]), hello().with_tool_choice(ToolChoice::Required), unknown_tool]
    {
        let error = server.provider(WireFormat::Gemini).complete(&request).await.unwrap_err();
        assert_eq!(error.kind(), Kind::BadRequest);
    }
    assert!(server.seen().is_empty());
}
