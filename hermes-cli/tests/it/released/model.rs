//! A model that makes the calls which the user's message spells out.

use hermes_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use crate::evolve;
use crate::support::said;

pub(super) const SUMMARY: &str = "They went through the tide tables.";
/// The model for `hermes evolve`, which acts as in that command's own tests.
pub(super) const PUPIL: &str = "pupil";

/// The message that brings these calls, in one reply. The answer is their results, one a line.
pub(super) fn calls(calls: &[(&str, Value)]) -> String {
    format!("call {}", json!(calls))
}

pub(super) fn call(tool: &str, arguments: Value) -> String {
    calls(&[(tool, arguments)])
}

pub(super) fn start() -> ModelServer {
    ModelServer::from_fn(|request| match request["model"] == PUPIL {
        true => evolve::answer(request),
        false => answer(request).with_usage(100, 10),
    })
}

fn answer(request: &Value) -> Reply {
    let messages = request["messages"].as_array().unwrap();
    let results = messages.iter().rev().take_while(|message| message["role"] == "tool").count();
    if results > 0 {
        let all = said(request, "tool");
        return Reply::text(all[all.len() - results..].join("\n"));
    } else if said(request, "system").concat().starts_with("You summarise") {
        return Reply::text(SUMMARY);
    }
    let message = said(request, "user").pop().unwrap_or_default();
    match message.lines().next().unwrap_or_default().split_once(' ') {
        Some(("call", calls)) => {
            let calls: Vec<(String, Value)> = serde_json::from_str(calls).unwrap();
            let add =
                |reply: Reply, (tool, arguments): (String, _)| reply.and_call(&tool, arguments);
            calls.into_iter().fold(Reply::default(), add)
        }
        Some(("say", text)) => Reply::text(text),
        Some(("refuse", why)) => Reply::error(400, why),
        _ => Reply::text("Noted."),
    }
}
