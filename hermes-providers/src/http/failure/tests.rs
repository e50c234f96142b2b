use serde_json::json;

use super::*;

fn said(status: u16, message: &str) -> ProviderError {
    from_json(Some(status), &json!({"error": {"message": message}}))
}

#[test]
fn an_overflow_is_known_in_each_services_words_with_its_limit() {
    for (message, limit) in [
        ("prompt is too long: 210000 tokens > 200000 maximum", Some(200_000)),
        ("input length and `max_tokens` exceed context limit: 190 + 20 > 200", Some(200)),
        ("This model's Maximum Context Length is 128,000 tokens. You sent 9", Some(128_000)),
        ("input token count (9) exceeds the maximum number of tokens allowed (8)", Some(8)),
        ("Prompt contains 9 tokens, too large for model with 8 maximum context length", Some(8)),
        ("This model's maximum prompt length is 131072 but you sent 9", Some(131_072)),
        ("the input length exceeds the context length", None),
        ("Please reduce the length of the messages", None),
    ] {
        let error = said(400, message);
        assert_eq!(
            (error.kind(), error.context_length()),
            (Kind::ContextTooLong, limit),
            "{message}"
        );
    }
}

#[test]
fn kinds_follow_the_words_where_the_status_misleads() {
    for (status, body, kind) in [
        (429, json!({"error": "slow down"}), Kind::RateLimited),
        (429, json!({"error": {"code": "insufficient_quota"}}), Kind::Quota),
        (400, json!({"error": {"message": "Your credit balance is too low"}}), Kind::Quota),
        (
            413,
            json!({"error": "tokens per minute: reduce the length of the messages"}),
            Kind::RateLimited,
        ),
        (400, json!([{"error": {"details": [{"reason": "API_KEY_INVALID"}]}}]), Kind::Auth),
        (400, json!({"error": {"code": "content_filter"}}), Kind::Refused),
        (400, json!({"error": "max_tokens: 99999 > 32768, the maximum"}), Kind::BadRequest),
        (422, json!({"detail": [{"msg": "extra field"}]}), Kind::BadRequest),
        (500, json!({"error": "image input is not supported"}), Kind::BadRequest),
        (529, json!({"error": {"type": "overloaded_error"}}), Kind::Overloaded),
        (503, json!(null), Kind::Overloaded),
    ] {
        assert_eq!(from_json(Some(status), &body).kind(), kind, "{body}");
    }
}

#[test]
fn a_wait_in_the_body_is_kept() {
    let body = json!({"error": {"code": 429, "details": [{}, {"retryDelay": "37s"}]}});
    let error = from_json(None, &body);
    assert_eq!(
        (error.kind(), error.retry_after()),
        (Kind::RateLimited, Some(Duration::from_secs(37)))
    );
}

#[test]
fn a_page_is_reduced_to_its_words() {
    let page = b"<html><head><title>502 Bad\n Gateway</title></head><body>nginx</body></html>";
    assert_eq!(from_body(502, page).to_string(), "status 502: an HTML page: 502 Bad Gateway");
    assert_eq!(readable(b"<h1>Blocked</h1><p>by policy"), "an HTML page: Blocked by policy");
}

#[test]
fn a_key_is_hidden_whole_and_in_part() {
    let key = "sk-live.A1b2C3d4E5f6";
    assert_eq!(mask(&format!("bad key '{key}', sorry"), key), "bad key '[hidden]', sorry");
    assert_eq!(mask("bad key sk-live.A1****E5f6!", key), "bad key [hidden]!");
    assert_eq!(mask("key abc is not abcd", "abc"), "key [hidden] is not abcd");
    assert_eq!(mask("nothing to hide", ""), "nothing to hide");
}
