//! Requests that are malformed, mistyped or too large.

use futures::stream;
use serde_json::json;

use super::support::*;

#[tokio::test]
async fn a_body_that_is_not_a_json_object_gets_400() {
    let owner = World::echoing().owner();
    let deep = "[".repeat(100_000);
    for body in
        [&b"{"[..], b"[]", b"null", b"\"hi\"", b"{} {}", b"{\"a\": \"\xff\"}", deep.as_bytes()]
    {
        for path in [CHAT, "/v1/responses", "/v1/runs", "/api/sessions", "/api/jobs", "/api/skills"]
        {
            let answer = owner.open("POST", path, body.to_vec()).await.finish().await;
            assert_eq!(answer.refused(400)["code"], "invalid_json");
        }
    }
}

#[tokio::test]
async fn a_wrong_field_is_named_and_nothing_is_started() {
    let world = World::echoing();
    let user = |content| json!({"messages": [{"role": "user", "content": content}]});
    let with = |name: &str, value| {
        let mut request = say("hi", false);
        request[name] = value;
        request
    };
    for (body, field) in [
        (json!({}), "messages"),
        (json!({"messages": "hi"}), "messages"),
        (json!({"messages": []}), "messages"),
        (json!({"messages": [["user", "message", "hi"]]}), "messages[0]"),
        (json!({"messages": [{"content": "hi"}]}), "messages[0].role"),
        (json!({"messages": [{"role": "robot", "content": "hi"}]}), "messages[0].role"),
        (json!({"messages": [{"role": "assistant", "content": "hi"}]}), "messages"),
        (user(json!(" ")), "messages"),
        (user(json!(7)), "messages[0].content"),
        (user(json!([{"type": "input_audio"}])), "messages[0].content"),
        (
            user(json!([{"type": "image_url", "image_url": "data:image/png;base64,aGk="}])),
            "messages[0].content",
        ),
        (
            user(json!([{"type": "image_url", "image_url": "file:///etc/passwd"}])),
            "messages[0].content",
        ),
        (with("stream", json!("yes")), "stream"),
        (with("n", json!(2)), "n"),
        (with("tool_choice", json!("required")), "tool_choice"),
    ] {
        assert_eq!(
            world.owner().post(CHAT, body.clone()).await.refused(400)["param"],
            field,
            "{body}"
        );
    }
    let owner = world.owner();
    owner.with("x-hermes-session-id", "../up").post(CHAT, say("hi", false)).await.refused(400);
    for path in [
        "/api/sessions?limit=0",
        "/api/sessions?limit=x",
        "/api/search",
        "/api/stats?time_zone=Mars",
    ] {
        owner.get(path).await.refused(400);
    }
    for path in ["/nowhere", "/api/sessions/%00", "/api/sessions/%ff", "/v1/runs/a%2Fb"] {
        owner.get(path).await.refused(404);
    }
    let wrong_method = owner.get(CHAT).await;
    assert_eq!(
        (&wrong_method.refused(405)["code"], wrong_method.header("allow")),
        (&json!("method_not_allowed"), "POST")
    );
    assert_eq!((world.calls(), &owner.get("/api/sessions").await.ok()["data"]), (0, &json!([])));
}

#[tokio::test]
async fn an_oversized_body_gets_413_whether_or_not_it_gives_its_length() {
    let owner = World::echoing().owner();
    assert_eq!(
        owner.post(CHAT, say(&"a".repeat(10_000_000), false)).await.refused(413)["code"],
        "body_too_large"
    );
    let pieces = stream::iter((0..11).map(|_| std::io::Result::Ok(vec![b' '; 1_000_000])));
    owner
        .open("POST", CHAT, axum::body::Body::from_stream(pieces))
        .await
        .finish()
        .await
        .refused(413);
}

#[tokio::test]
async fn a_body_from_a_saved_file_reads_like_a_clean_one() {
    let world = World::echoing();
    let body = format!("\u{feff}{}\r\n", say("héllo <b>界</b>", false));
    for bytes in
        [body.clone().into_bytes(), body.encode_utf16().flat_map(u16::to_le_bytes).collect()]
    {
        world.owner().open("POST", CHAT, bytes).await.finish().await.ok();
        assert_eq!(world.last_seen(), ["héllo <b>界</b>"]);
    }
}
