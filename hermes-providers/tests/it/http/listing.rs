//! Lists of models, in the shapes of the vendors' SDK types.

use hermes_providers::{ModelInfo, Provider, WireFormat};
use serde_json::json;

use super::server::{Answer, Server};

fn facts(models: Vec<ModelInfo>) -> Vec<String> {
    let fact = |m: ModelInfo| {
        format!("{} {:?} {:?} {:?}", m.name, m.context_length, m.max_output_tokens, m.vision)
    };
    models.into_iter().map(fact).collect()
}

#[tokio::test]
async fn pages_are_followed() {
    let anthropic = [
        json!({"data": [{"id": "a", "max_input_tokens": 9, "max_tokens": 3, "capabilities": {"image_input": {"supported": true}}}], "has_more": true, "last_id": "a"}),
        json!({"data": [{"id": "b", "max_input_tokens": null}], "has_more": false, "last_id": "b"}),
    ];
    let chats = json!(["generateContent"]);
    let gemini = [
        json!({"models": [{"name": "models/a", "inputTokenLimit": 9, "outputTokenLimit": 3, "supportedGenerationMethods": chats}], "nextPageToken": "x&y"}),
        json!({"models": [{"name": "models/b"}, {"name": "models/embedder", "supportedGenerationMethods": ["embedContent"]}]}),
    ];
    for (format, pages, vision, target) in [
        (
            WireFormat::AnthropicMessages,
            anthropic,
            "Some(true)",
            "/v1/models?limit=1000&after_id=a",
        ),
        (WireFormat::Gemini, gemini, "None", "/v1beta/models?pageSize=1000&pageToken=x%26y"),
    ] {
        let server = Server::start(pages.map(|page| Answer::json(200, page))).await;
        let models = facts(server.provider(format).list_models().await.unwrap());
        assert_eq!(models, [format!("a Some(9) Some(3) {vision}"), "b None None None".into()]);
        assert_eq!(server.seen()[1].target, target);
    }
}

#[tokio::test]
async fn the_context_length_is_found_under_each_servers_name_for_it() {
    for field in ["context_length", "context_window", "max_model_len", "max_context_length"] {
        let list = Answer::json(
            200,
            json!({"data": [{"id": "other", field: 1}, {"id": "model", field: 4096}]}),
        );
        let server = Server::start([list.clone(), list]).await;
        let provider = server.provider(WireFormat::ChatCompletions);
        assert_eq!(provider.describe().await.unwrap().context_length, Some(4096));
        assert_eq!(
            provider.with_context_length(7).describe().await.unwrap().context_length,
            Some(7)
        );
    }
}

#[tokio::test]
async fn a_list_without_end_or_without_models_is_an_error() {
    let page = Answer::json(200, json!({"data": [], "has_more": true, "last_id": "a"}));
    for (answers, words) in
        [(vec![page; 30], "over 20 pages"), (vec![Answer::json(200, json!({}))], "no list")]
    {
        let server = Server::start(answers).await;
        let error = server.provider(WireFormat::AnthropicMessages).list_models().await.unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}
