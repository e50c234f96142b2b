//! Broken and odd replies, in every format.

use hermes_providers::{
    HttpProvider, Provider, ProviderErrorKind as Kind, ProviderExt, StopReason, WireFormat,
};
use serde_json::json;

use super::server::{Answer, End, Server, full_reply, ok, sse};
use super::{FORMATS, gather, hello};

const TEXT: &str = "你好 🙂 \"quoted\" {braces}\n";

#[tokio::test]
async fn a_reply_is_the_same_however_it_is_framed_and_split() {
    for format in FORMATS {
        let clean = full_reply(format, TEXT);
        let noise = ": keep-alive\n\nevent: ping\ndata: ping\n\nevent: novel\ndata: {\"choices\": 1}\n\ndata: {\"type\":\"novel\"}\n\n";
        let tight = clean.replace("data: ", "data:");
        let bodies = [
            tight.replace('\n', "\r\n"),
            tight.replace('\n', "\r"),
            clean.replace("\n\n", &format!("\n\n{noise}")),
            format!("\u{feff}\n{}", clean.trim_end()),
        ];
        let server = Server::start([Answer::new(200, clean.clone())]).await;
        let provider = server.provider(format);
        let whole = provider.complete(&hello()).await.unwrap();
        assert_eq!((&*whole.message.text(), &*whole.message.reasoning()), (TEXT, "Two cities."));
        let arguments: Vec<_> = whole.message.tool_calls().map(|call| &call.arguments).collect();
        assert_eq!(arguments, [r#"{"city":"Oslo"}"#, r#"{"city":"Rome"}"#], "{format}");
        assert_eq!((whole.usage.total_tokens(), &whole.stop), (120, &StopReason::Complete));
        for body in bodies {
            server.add(Answer::new(200, body).split(|| 1));
            assert_eq!(provider.complete(&hello()).await.unwrap(), whole, "{format}");
        }
    }
}

#[tokio::test]
async fn a_reply_cut_anywhere_before_its_end_is_an_error() {
    for format in FORMATS {
        let body = full_reply(format, TEXT).into_bytes();
        let marks =
            ["finish_reason", "response.completed", "message_stop", "finishReason", "done_reason"];
        let end = marks.iter().find_map(|mark| String::from_utf8_lossy(&body).find(mark)).unwrap();
        let server = Server::start([]).await;
        let provider = server.provider(format);
        for cut in (0..end).step_by(13) {
            server.add(Answer::new(200, body[..cut].to_vec()));
            let error = provider.complete(&hello()).await.unwrap_err();
            assert!(
                error.kind() == Kind::Transport && error.is_transient(),
                "{format} at {cut}: {error}"
            );
        }
    }
}

#[tokio::test]
async fn arguments_that_stop_short_mean_length_whatever_the_server_says() {
    for format in
        [WireFormat::ChatCompletions, WireFormat::Responses, WireFormat::AnthropicMessages]
    {
        let body = full_reply(format, "").replace(r#"Rome\"}"#, "Ro");
        let server = Server::start([Answer::new(200, body)]).await;
        let reply = server.provider(format).complete(&hello()).await.unwrap();
        assert_eq!(reply.stop, StopReason::Length, "{format}");
        assert_eq!(reply.message.tool_calls().last().unwrap().arguments, r#"{"city":"Ro"#);
    }
}

#[tokio::test]
async fn pages_and_empty_bodies_are_typed_errors() {
    let page =
        "<!DOCTYPE html>\n<html><title>Sign in to the Wi-Fi</title><style>p {}</style></html>";
    for format in FORMATS {
        for (answer, kind, words) in [
            (Answer::new(200, page), Kind::Transport, "an HTML page: Sign in to the Wi-Fi"),
            (Answer::new(502, page), Kind::Overloaded, "status 502: an HTML page: Sign in"),
            (Answer::new(200, ""), Kind::Transport, "the reply is empty"),
            (Answer::new(200, "data: [DONE]\n\n"), Kind::Transport, "broke off"),
            (Answer::new(200, "data: {oops}\n\n"), Kind::Transport, "cannot be read"),
            (Answer::new(200, r#"{"detail": "loading"}"#), Kind::Transport, "loading"),
            (
                Answer::json(200, json!({"error": "rate limit hit"})),
                Kind::RateLimited,
                "rate limit hit",
            ),
            (Answer::new(404, ""), Kind::BadRequest, "check the model's name and the base URL"),
            (Answer::new(500, vec![0xff; 200_000]), Kind::Overloaded, "status 500"),
        ] {
            let server = Server::start([answer]).await;
            let error = server.provider(format).complete(&hello()).await.unwrap_err();
            let message = error.to_string();
            assert!(error.kind() == kind && message.contains(words), "{format}: {error:?}");
            assert!(message.starts_with(&server.url) && message.chars().count() < 1100);
        }
    }
}

#[tokio::test]
async fn an_error_inside_a_stream_follows_the_text_before_it() {
    let body = sse([
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "So far"}}),
        json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}),
    ]);
    let server = Server::start([Answer::new(200, body).header("retry-after", "9")]).await;
    let (message, outcome) = gather(&server.provider(WireFormat::AnthropicMessages)).await;
    let error = outcome.unwrap_err();
    assert_eq!(
        (&*message.text(), error.kind(), error.retry_after()),
        ("So far", Kind::Overloaded, None)
    );

    let failed = json!({"type": "response.failed", "response": {"status": "failed", "error": {"code": "context_length_exceeded", "message": "Too long"}}});
    server.add(Answer::new(200, sse([failed])));
    let error = server.provider(WireFormat::Responses).complete(&hello()).await.unwrap_err();
    assert_eq!(error.kind(), Kind::ContextTooLong);
}

#[tokio::test]
async fn an_endless_line_stops_at_the_limit_and_is_not_retried() {
    for start in ["data: {\"a\": \"", "{\"a\": \""] {
        let server = Server::start([Answer::new(200, start).then(End::Repeat)]).await;
        let error = server.provider(WireFormat::Ollama).complete(&hello()).await.unwrap_err();
        assert!(error.to_string().contains("limit of 16 MiB") && !error.is_transient(), "{error}");
    }
}

#[tokio::test]
async fn a_reply_ends_at_its_marker_though_the_connection_stays_open() {
    let server = Server::start([ok(WireFormat::ChatCompletions).then(End::Stall)]).await;
    let reply = server.provider(WireFormat::ChatCompletions).complete(&hello()).await.unwrap();
    assert_eq!(reply.usage.cache_read_tokens, 60);
}

#[tokio::test]
async fn keys_stay_out_of_errors_and_debug_output() {
    let secrets =
        ["sk-test-0123456789abcdef", "header-secret-value", "query-secret-value", "hunter2"];
    let [key, header, query, password] = secrets;
    let echo = format!(
        "Incorrect API key provided: {key}, {}***, {header}, {query} and {password}",
        &key[..12]
    );
    for format in FORMATS {
        let in_stream = Answer::new(200, sse([json!({"error": {"message": echo}})]));
        let server =
            Server::start([Answer::error(401, &echo), in_stream, Answer::error(401, &echo)]).await;
        let url =
            format!("{}?token={query}", server.url.replace("//", &format!("//me:{password}@")));
        let provider = HttpProvider::new(format, &url, "m")
            .unwrap()
            .with_key(key)
            .with_header("x-extra", header);
        let errors = [
            provider.complete(&hello()).await.unwrap_err(),
            provider.complete(&hello()).await.unwrap_err(),
            provider.list_models().await.unwrap_err(),
            provider.clone().with_key(format!("{key}\nmore")).complete(&hello()).await.unwrap_err(),
        ];
        assert!(errors.iter().all(|error| error.kind() == Kind::Auth), "{errors:?}");
        let shown = format!("{errors:?} {provider:?}");
        assert!(shown.contains("Incorrect API key provided"));
        assert!(secrets.iter().all(|secret| !shown.contains(&secret[..7])), "{shown}");
    }
}

#[tokio::test]
async fn a_key_does_not_follow_a_redirect_to_another_server() {
    let other = Server::start([]).await;
    let server = Server::start([Answer::new(307, "").header("location", &other.url)]).await;
    let provider = server.provider(WireFormat::AnthropicMessages).with_key("secret-key");
    let error = provider.complete(&hello()).await.unwrap_err();
    assert!(error.to_string().contains("correct the base URL"), "{error}");
    assert!(other.seen().is_empty());
}

#[tokio::test]
async fn a_server_that_is_not_listening_is_named() {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}/v1", socket.local_addr().unwrap());
    let provider = HttpProvider::new(WireFormat::ChatCompletions, &url, "m").unwrap();
    let error = provider.complete(&hello()).await.unwrap_err();
    assert_eq!(error.kind(), Kind::Transport);
    assert!(error.to_string().starts_with(&format!("{url}: cannot connect")), "{error}");
}
