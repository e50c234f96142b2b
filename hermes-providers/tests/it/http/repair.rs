//! Requests that a service turns down for something that can be changed.

use hermes_providers::{ChatRequest, Provider, ProviderErrorKind as Kind, ProviderExt, WireFormat};
use hermes_types::{Image, Message};
use serde_json::json;

use super::hello;
use super::histories::{begun_by, sent};
use super::server::{Answer, SIGNED, Server, chunk, finish, ok, sse};

const CHAT: WireFormat = WireFormat::ChatCompletions;

#[tokio::test]
async fn a_rejected_signature_is_dropped_and_the_request_tried_once_more() {
    for (format, complaint) in [
        (
            WireFormat::AnthropicMessages,
            "messages.1.content.0: Invalid `signature` in `thinking` block",
        ),
        (WireFormat::AnthropicMessages, "The thinking block is bound to a different conversation"),
        (WireFormat::Responses, "The encrypted content gAAA...Q== could not be verified."),
        (WireFormat::Gemini, "Corrupted thought signature."),
    ] {
        let server = Server::start([]).await;
        let provider = server.provider(format);
        let request = begun_by(&server, &provider).await;
        let signed = || {
            server
                .seen()
                .iter()
                .skip(1)
                .map(|seen| seen.body.to_string().contains(SIGNED))
                .collect::<Vec<_>>()
        };

        server.add(Answer::error(400, complaint));
        server.add(Answer::error(400, complaint));
        assert_eq!(provider.complete(&request).await.unwrap_err().kind(), Kind::BadRequest);
        assert_eq!(signed(), [true, false], "{complaint}");

        server.add(Answer::error(400, complaint));
        sent(&server, &provider, &request).await;
        sent(&server, &provider, &request).await;
        assert_eq!(signed()[2..], [true, false, false], "a rejected signature is not sent again");
    }
}

#[tokio::test]
async fn an_output_limit_that_is_too_high_is_lowered_for_good() {
    for (complaint, limit) in [
        ("max_tokens: 100000 > 32768, which is the maximum for claude-4-20250514", 32_768),
        (
            "max_tokens is too large: 100000. This model supports at most 32,768 completion tokens",
            32_768,
        ),
        ("Invalid max_tokens value, the valid range of max_tokens is [1,8192]", 8192),
        ("maxOutputTokens must be from 1 (inclusive) to 65537 (exclusive)", 65_536),
        (
            "'max_tokens' is too large: 100000. This model's maximum context length is 32768 tokens",
            8192,
        ),
    ] {
        let server = Server::start([Answer::error(400, complaint)]).await;
        let provider = server.provider(CHAT).with_max_tokens(100_000).with_context_length(200_000);
        sent(&server, &provider, &hello()).await;
        sent(&server, &provider, &hello()).await;
        let limits: Vec<_> =
            server.seen().iter().map(|seen| seen.body["max_tokens"].clone()).collect();
        assert_eq!(limits, [100_000, limit, limit], "{complaint}");
        assert_eq!(provider.model().context_length, Some(200_000));
    }
}

#[tokio::test]
async fn a_setting_that_the_model_lacks_is_left_out() {
    let picture = Message::user("Look").with_part(Image::from_base64("image/png", "AAAA"));
    let request = ChatRequest::new([picture]).with_temperature(0.0).with_max_tokens(9);
    for (status, complaint, field) in [
        (400, "Unsupported value: 'temperature' does not support 0 with this model", "temperature"),
        (
            400,
            "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
            "max_tokens",
        ),
        (422, "Extra inputs are not permitted: stream_options", "stream_options"),
        (500, "image input is not supported - hint: provide the mmproj", "image_url"),
    ] {
        let server = Server::start([Answer::error(status, complaint)]).await;
        let body = sent(&server, &server.provider(CHAT), &request).await.to_string();
        assert!(
            server.seen()[0].body.to_string().contains(field) && !body.contains(field),
            "{body}"
        );
    }
}

#[tokio::test]
async fn other_complaints_reach_the_caller_after_one_request() {
    for (complaint, kind) in [
        ("Invalid `signature` in `thinking` block", Kind::BadRequest),
        ("'temperature' is not supported", Kind::BadRequest),
        ("messages[301].content is malformed", Kind::BadRequest),
        (
            "maximum context length is 8192 tokens (9000 in the messages, 512 in the completion)",
            Kind::ContextTooLong,
        ),
    ] {
        let server = Server::start([Answer::error(400, complaint)]).await;
        let error =
            server.provider(CHAT).complete(&hello().with_max_tokens(512)).await.unwrap_err();
        assert_eq!((error.kind(), server.seen().len()), (kind, 1), "{error}");
        assert!(error.to_string().contains(complaint));
    }
}

#[tokio::test]
async fn ollama_behind_a_compatible_route_is_asked_whether_a_long_prompt_fits() {
    let mut marked = chunk(json!({"content": "From a cut prompt"}));
    marked["system_fingerprint"] = "fp_ollama".into();
    let reply = || Answer::new(200, sse([marked.clone(), finish("stop")]));
    let running =
        Answer::json(200, json!({"models": [{"name": "model:latest", "context_length": 4096}]}));
    let too_long =
        Answer::json(400, json!({"error": "the input length exceeds the context length"}));
    let server = Server::start([
        reply(),
        reply(),
        running,
        too_long,
        ok(WireFormat::Ollama),
        reply(),
        reply(),
    ])
    .await;
    let provider = server.provider(CHAT);
    let long = ChatRequest::new(["word ".repeat(3000)]);

    provider.complete(&hello()).await.unwrap();
    let error = provider.complete(&long).await.unwrap_err();
    assert_eq!((error.kind(), error.context_length()), (Kind::ContextTooLong, Some(4096)));
    provider.complete(&long).await.unwrap();
    provider.complete(&hello()).await.unwrap();

    let (chat, check) = ("/chat/completions", "/api/chat");
    let targets: Vec<_> = server.seen().into_iter().map(|seen| seen.target).collect();
    assert_eq!(targets, [chat, chat, "/api/ps", check, check, chat, chat]);
    assert_eq!(server.seen()[3].body["options"], json!({"num_predict": 1}));
}
