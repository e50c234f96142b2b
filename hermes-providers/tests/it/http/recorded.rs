//! Replies that real services sent, against what the vendors' own SDKs make of them.

use std::path::Path;

use hermes_providers::{ChatResponse, ProviderError, StopReason, WireFormat};
use hermes_types::{Message, Part};
use serde_json::{Value, json};

use super::server::{Answer, Server};
use super::{FORMATS, gather};

#[tokio::test]
#[ignore = "needs the recorded responses"]
async fn every_recorded_response_decodes_whole_and_split() {
    let folders = ["openai-chat", "openai-responses", "anthropic", "gemini", "ollama"];
    let mut cases = 0;
    for (format, folder) in FORMATS.into_iter().zip(folders) {
        let folder = hermes_testkit::shared("fixtures/recorded").join(folder);
        for entry in folder.read_dir().unwrap() {
            let path = entry.unwrap().path();
            if path.to_string_lossy().ends_with(".expected.json") {
                check_case(format, &path).await;
                cases += 1;
            }
        }
    }
    assert!(cases >= 60, "only {cases} cases were found");
}

async fn check_case(format: WireFormat, path: &Path) {
    let expected: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let body = std::fs::read(path.with_file_name(expected["body"].as_str().unwrap())).unwrap();
    let status = expected["http"]["status"].as_u64().unwrap().try_into().unwrap();
    let headers = expected["http"]["headers"].as_object().unwrap().iter();
    let answer = headers.fold(Answer::new(status, body), |answer, (name, value)| {
        answer.header(name, value.as_str().unwrap())
    });

    let mut random = fastrand::Rng::with_seed(1);
    let splits = [7, 60, 900].map(|longest| answer.clone().split(|| random.usize(1..=longest)));
    let server = Server::start([answer].into_iter().chain(splits)).await;
    for round in 0..4 {
        let (message, outcome) = gather(&server.provider(format)).await;
        compare(&format!("{} round {round}", path.display()), &expected, &message, outcome);
    }
}

fn compare(
    case: &str,
    expected: &Value,
    message: &Message,
    outcome: Result<ChatResponse, ProviderError>,
) {
    let text = |field: &str| expected[field].as_str().unwrap_or_default();
    assert_eq!(message.text(), text("text").to_owned() + text("refusal"), "{case}");
    assert_eq!(message.reasoning(), text("reasoning"), "{case}");
    if let Some(said) = expected["error"]["message"].as_str() {
        let error = outcome.expect_err(case).to_string();
        return assert!(error.contains(said), "{case}: {error}");
    }
    let response = outcome.expect(case);
    assert_eq!(response.served_by.as_deref(), expected["model"].as_str(), "{case}");

    let stop = match text("stop_reason") {
        _ if expected["refusal"].is_string() => StopReason::Refused,
        "end_turn" | "tool_use" | "stop" | "tool_calls" | "completed" | "STOP" => {
            StopReason::Complete
        }
        "max_tokens" | "length" | "MAX_TOKENS" | "incomplete:max_output_tokens" => {
            StopReason::Length
        }
        reason if reason == "SAFETY" || reason.starts_with("blocked:") => StopReason::Refused,
        reason => panic!("{case}: no mapping for {reason}"),
    };
    assert_eq!(response.stop, stop, "{case}");

    let usage = response.usage;
    let counts = [
        usage.input_tokens,
        usage.output_tokens,
        usage.cache_read_tokens,
        usage.cache_write_tokens,
        usage.reasoning_tokens,
    ];
    let fields = ["input", "output", "cache_read", "cache_write", "reasoning"];
    assert_eq!(
        counts,
        fields.map(|field| expected["usage"][field].as_u64().unwrap_or(0)),
        "{case}"
    );

    let wanted = expected["tool_calls"].as_array().unwrap();
    assert_eq!(message.tool_calls().count(), wanted.len(), "{case}");
    for (call, wanted) in message.tool_calls().zip(wanted) {
        assert_eq!(wanted["name"], call.name, "{case}");
        match wanted["id"].as_str().filter(|id| !id.is_empty()) {
            Some(id) => assert_eq!(call.id, id, "{case}"),
            None => assert!(!call.id.is_empty(), "{case}"),
        }
        let arguments = serde_json::from_str::<Value>(&call.arguments).ok();
        match &wanted["arguments"] {
            Value::Null if stop == StopReason::Length => {
                assert_eq!(wanted["arguments_text"], call.arguments, "{case}")
            }
            Value::Null => assert_eq!(arguments, Some(json!({})), "{case}"),
            whole => assert_eq!(arguments.as_ref(), Some(whole), "{case}"),
        }
    }

    let replays = message.parts.iter().filter_map(|part| match part {
        Part::Text(text) => text.replay.as_ref(),
        Part::Reasoning(reasoning) => reasoning.replay.as_ref(),
        Part::ToolCall(call) => call.replay.as_ref(),
        _ => None,
    });
    let kept: String = replays.map(Value::to_string).collect();
    let mut rest = kept.as_str();
    for opaque in expected["opaque"].as_array().unwrap() {
        let value = opaque.get("value_in_item_done").unwrap_or(&opaque["value"]).to_string();
        rest = rest.split_once(&value).unwrap_or_else(|| panic!("{case}: {value} was not kept")).1;
    }
}
