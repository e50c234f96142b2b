//! The ways in which servers bend Chat Completions.

use hermes_providers::{ChatResponse, ProviderExt, StopReason, WireFormat};
use serde_json::{Value, json};

use super::hello;
use super::server::{Answer, Server, chunk, finish, sse};

async fn decode(events: impl IntoIterator<Item = Value>) -> ChatResponse {
    let server = Server::start([Answer::new(200, sse(events))]).await;
    server.provider(WireFormat::ChatCompletions).complete(&hello()).await.unwrap()
}

/// The calls that fragments of `[index, id, name, arguments]` make, as `id name arguments`.
async fn calls(fragments: Value) -> Vec<String> {
    let fragment = |f: &Value| {
        chunk(
            json!({"tool_calls": [{"index": f[0], "id": f[1], "function": {"name": f[2], "arguments": f[3]}}]}),
        )
    };
    let reply =
        decode(fragments.as_array().unwrap().iter().map(fragment).chain([finish("stop")])).await;
    assert_eq!(reply.stop, StopReason::Complete);
    reply
        .message
        .tool_calls()
        .map(|call| format!("{} {} {}", call.id, call.name, call.arguments))
        .collect()
}

#[tokio::test]
async fn calls_at_one_index_or_none_are_told_apart_by_id() {
    for at in [json!(0), json!(null)] {
        let fragments = json!([[at, "a", "f", "{\"n\":"], [at, null, null, "1}"], [at, "b", "f", ""], [at, "c", "g", {"n": 3}]]);
        assert_eq!(calls(fragments).await, ["a f {\"n\":1}", "b f {}", "c g {\"n\":3}"]);
    }
    let same_id = json!([[0, "a", "f", "{}"], [0, "a", "f", "{\"n\":2}"]]);
    assert_eq!(calls(same_id).await, ["a f {}", "a f {\"n\":2}"]);
}

#[tokio::test]
async fn repeated_names_and_fresh_ids_still_make_one_call() {
    for fragments in [
        json!([[0, "a", "read", "{\"n\":"], [0, "a", "read", "{}"], [0, "", "read", "}"]]),
        json!([[0, "a", "read", null], [0, "b", null, "{\"n\":{}"], [0, "c", "", "}"]]),
        json!([[0, "a", "re", ""], [0, null, "ad", ""], [0, null, null, "{\"n\":{}}"]]),
        json!([[0, "a", "read", "{}"], [0, null, null, "{\"n\":{}}"]]),
        json!([[0, "a", "read", "{\"n\":"], [0, "b", "read", "{}}"]]),
    ] {
        assert_eq!(calls(fragments.clone()).await, ["a read {\"n\":{}}"], "{fragments}");
    }
}

#[tokio::test]
async fn interleaved_calls_keep_their_own_arguments() {
    let fragments = json!([
        [0, "a", "f", "{"],
        [1, "b", "g", "{\"n\""],
        [0, null, null, "}"],
        [1, null, null, ":1}"]
    ]);
    assert_eq!(calls(fragments).await, ["a f {}", "b g {\"n\":1}"]);
}

#[tokio::test]
async fn no_arguments_in_any_spelling_are_an_empty_object() {
    let fragments = json!([[0, "a", "f", null], [1, "b", "f", ""], [2, "c", "f", "null"]]);
    assert_eq!(calls(fragments).await, ["a f {}", "b f {}", "c f {}"]);
}

#[tokio::test]
async fn either_end_marker_is_enough() {
    for end in [finish("stop"), json!("[DONE]")] {
        let reply = decode([
            json!({"choices": []}),
            chunk(json!({"content": "Hi", "tool_calls": null})),
            end,
        ])
        .await;
        assert_eq!((&*reply.message.text(), reply.stop), ("Hi", StopReason::Complete));
    }
    assert!(decode([finish("stop")]).await.message.parts.is_empty());
}

#[tokio::test]
async fn leading_think_tags_are_reasoning_wherever_they_are_split() {
    for (content, reasoning, text) in [
        ("\n<think>a < b</think>\n\nUse <think> tags", "a < b", "Use <think> tags"),
        ("<thin ice", "", "<thin ice"),
        ("<think>cut </thi", "cut </thi", ""),
        (" <", "", " <"),
    ] {
        let letters = content.chars().map(|letter| chunk(json!({"content": letter})));
        for events in [letters.collect(), vec![chunk(json!({"content": content}))]] {
            let message = decode(events.into_iter().chain([finish("stop")])).await.message;
            assert_eq!((&*message.reasoning(), &*message.text()), (reasoning, text));
        }
    }
}

#[tokio::test]
async fn reasoning_counts_as_output_also_where_the_server_leaves_it_out() {
    for (completion, total) in [(5, 45), (35, 45)] {
        let usage = json!({"prompt_tokens": 10, "completion_tokens": completion, "total_tokens": total,
            "cost": 0.25, "completion_tokens_details": {"reasoning_tokens": 30}});
        let usage = decode([finish("stop"), json!({"usage": usage})]).await.usage;
        assert_eq!((usage.output_tokens, usage.cost_usd), (35, Some(0.25)));
    }
}
