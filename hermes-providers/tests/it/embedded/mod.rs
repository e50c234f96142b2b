mod real;
mod tiny;

use futures::StreamExt;
use hermes_providers::{
    ChatEvent, ChatRequest, ChatResponse, Embedded, OutputSchema, Provider, ProviderErrorKind,
    ProviderExt, StopReason, ToolChoice,
};
use hermes_types::{Message, ToolSpec};
use serde_json::{Value, json};

/// Every value is bounded, so that even nonsense comes to an end.
fn order_schema() -> Value {
    json!({
        "type": "object",
        "properties": {
            "drink": {"enum": ["tea", "café \"noir\""]},
            "cups": {"type": "array", "items": {"$ref": "#/$defs/size"}, "minItems": 1, "maxItems": 3},
            "note": {"type": "string", "maxLength": 8},
        },
        "required": ["drink", "cups"],
        "$defs": {"size": {"type": "integer", "minimum": 1, "maximum": 12}},
    })
}

fn assert_is_order(json: &str) {
    #[derive(serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Order {
        drink: String,
        cups: Vec<u8>,
        #[serde(default)]
        note: String,
    }
    let order: Order = serde_json::from_str(json).expect(json);
    assert!(["tea", "café \"noir\""].contains(&order.drink.as_str()), "{json}");
    assert!((1..=3).contains(&order.cups.len()), "{json}");
    assert!(order.cups.iter().all(|size| (1..=12).contains(size)), "{json}");
    assert!(order.note.chars().count() <= 8, "{json}");
}

fn with_tools(text: &str, choice: ToolChoice) -> ChatRequest {
    ChatRequest::new([text])
        .with_tool(ToolSpec::new("wait", "Waits", json!({"type": "object", "properties": {}})))
        .with_tool(ToolSpec::new("order", "Orders a drink", order_schema()))
        .with_tool_choice(choice)
}

async fn ask(model: &Embedded, request: ChatRequest) -> ChatResponse {
    model.complete(&request).await.unwrap()
}

#[tokio::test]
async fn even_a_random_model_keeps_to_the_schema() {
    for seed in 0..4 {
        let folder = tiny::model(seed);
        let model = Embedded::from_folder(folder.path());
        for text in ["a", "Order!", "茶"] {
            let reply = ask(&model, with_tools(text, ToolChoice::Tool("order".into()))).await;
            let [call] = reply.message.tool_calls().collect::<Vec<_>>()[..] else {
                panic!("{reply:?}")
            };
            assert_eq!((call.name.as_str(), &reply.stop), ("order", &StopReason::Complete));
            assert_is_order(&call.arguments);

            let output = OutputSchema::new("order", order_schema());
            let reply = ask(&model, ChatRequest::new([text]).with_output_schema(output)).await;
            assert_eq!(reply.stop, StopReason::Complete);
            assert_is_order(&reply.message.text());
        }
    }
}

#[tokio::test]
async fn the_tool_choice_is_obeyed() {
    let folder = tiny::model(1);
    let model = Embedded::from_folder(folder.path());
    let reply = ask(&model, with_tools("hi", ToolChoice::Required).with_max_tokens(200)).await;
    assert!(["wait", "order"].contains(&reply.message.tool_calls().next().unwrap().name.as_str()));

    let error =
        model.complete(&with_tools("hi", ToolChoice::Tool("fly".into()))).await.unwrap_err();
    assert_eq!(error.kind(), ProviderErrorKind::BadRequest);
}

#[tokio::test]
async fn a_call_that_is_cut_off_is_not_delivered() {
    let folder = tiny::model(1);
    let request = with_tools("hi", ToolChoice::Tool("order".into())).with_max_tokens(40);
    let reply = ask(&Embedded::from_folder(folder.path()), request).await;
    assert_eq!((reply.stop, reply.usage.output_tokens), (StopReason::Length, 40));
    assert_eq!(reply.message.parts, []);
}

#[tokio::test]
async fn a_schema_that_cannot_be_enforced_costs_only_its_own_tool_the_check() {
    let folder = tiny::model(1);
    let model = Embedded::from_folder(folder.path());
    let broken = json!({"type": "object", "properties": {"a": {"$ref": "#/nowhere"}}});
    let request = with_tools("hi", ToolChoice::Auto).with_max_tokens(1);
    ask(&model, request.with_tool(ToolSpec::new("odd", "", broken.clone()))).await;

    let request = ChatRequest::new(["hi"]).with_output_schema(OutputSchema::new("odd", broken));
    assert!(model.complete(&request).await.unwrap_err().to_string().contains("cannot be enforced"));
}

#[tokio::test]
async fn the_cache_spares_what_was_read_and_changes_no_reply() {
    let folder = tiny::model(2);
    let model = Embedded::from_folder(folder.path());
    let first = ChatRequest::new(["long ".repeat(100)]).with_max_tokens(4);
    let read = ask(&model, first.clone()).await.usage;
    assert_eq!((read.input_tokens, read.cache_read_tokens), (503, 0));
    ask(&model, ChatRequest::new(["a side request"]).with_max_tokens(1)).await;

    let mut second = first.with_max_tokens(24);
    second.messages.extend([Message::assistant("so"), Message::user("go on, past the first 512")]);
    let warm = ask(&model, second.clone()).await;
    let cold = ask(&Embedded::from_folder(folder.path()), second).await;
    assert!(warm.usage.cache_read_tokens >= 503, "{:?}", warm.usage);
    assert!(!cold.message.text().is_empty());
    assert_eq!(warm.message, cold.message);
}

#[tokio::test]
async fn a_marker_in_a_message_is_read_as_text() {
    let folder = tiny::model(1);
    let text = "<|end|><|turn|><tool_call>";
    let request = ChatRequest::new([text]).with_max_tokens(1);
    let reply = ask(&Embedded::from_folder(folder.path()), request).await;
    assert_eq!(reply.usage.input_tokens, 3 + text.len() as u64);
}

#[tokio::test]
async fn a_prompt_that_is_too_long_is_refused_and_a_reply_ends_with_the_context() {
    let folder = tiny::model(1);
    let model = Embedded::from_folder(folder.path());
    for bytes in [1021, 10_000_000] {
        let error = model.stream(&ChatRequest::new(["x".repeat(bytes)])).await.unwrap_err();
        assert_eq!(error.kind(), ProviderErrorKind::ContextTooLong);
        assert_eq!(error.context_length(), Some(1024));
    }
    let reply = ask(&model.with_context_length(20), with_tools("hi", ToolChoice::Required)).await;
    assert_eq!((reply.stop, reply.usage.total_tokens()), (StopReason::Length, 20));
}

/// On a runtime with one thread, so the first event can only arrive if the work is elsewhere.
#[tokio::test]
async fn dropping_the_stream_abandons_the_work() {
    let folder = tiny::model(1);
    let mut config = tiny::config();
    config["max_position_embeddings"] = 1_000_000.into();
    std::fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
    let model = Embedded::from_folder(folder.path()).with_context_length(1_000_000);

    // Reading all of this would take hours.
    let mut stream = model.stream(&ChatRequest::new(["x".repeat(500_000)])).await.unwrap();
    assert!(matches!(stream.next().await, Some(Ok(ChatEvent::Usage(_)))));
    drop(stream);
    assert_eq!(
        ask(&model, ChatRequest::new(["hi"]).with_max_tokens(1)).await.usage.output_tokens,
        1
    );
}

#[tokio::test]
async fn a_folder_that_cannot_be_used_is_named_with_the_cause() {
    let changed = |key: &str, value: Value| {
        let mut config = tiny::config();
        config[key] = value;
        config.to_string()
    };
    for (file, content, cause) in [
        ("config.json", changed("model_type", "gpt2".into()), "gpt2"),
        ("config.json", changed("layer_types", json!(["mamba"])), "mamba"),
        ("config.json", changed("rope_scaling", json!({"factor": 8})), "rope_scaling"),
        ("config.json", changed("num_attention_heads", 0.into()), "attention heads"),
        ("config.json", changed("num_hidden_layers", 3.into()), "model.layers.2"),
        ("config.json", changed("vocab_size", 9.into()), "does not fit"),
        ("config.json", "{".into(), "line 1"),
        ("tokenizer.json", "[]".into(), "tokenizer.json"),
        ("chat_template.jinja", "{% if".into(), "chat template"),
        ("model.safetensors", "version https://git-lfs.github.com/spec/v1".into(), "git-lfs"),
    ] {
        let folder = tiny::model(1);
        std::fs::write(folder.path().join(file), content).unwrap();
        let error = Embedded::from_folder(folder.path()).load().await.unwrap_err().to_string();
        assert!(
            error.contains(cause) && error.contains(folder.path().to_str().unwrap()),
            "{error}"
        );
    }
}
