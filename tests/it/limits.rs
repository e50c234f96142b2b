//! The budget and the context length, as a server sees them.

use hermes_core::types::Scope;
use hermes_core::{Delegation, Limit, TurnEnd};
use hermes_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use crate::whole_agent::{builder, write};

fn offers(request: &Value, tool: &str) -> bool {
    request["tools"]
        .as_array()
        .into_iter()
        .flatten()
        .any(|offered| offered["function"]["name"] == tool)
}

#[tokio::test]
async fn a_model_that_delegates_and_loops_forever_causes_ninety_requests() {
    let home = tempfile::tempdir().unwrap();
    let server = ModelServer::from_fn(|request| match offers(request, "delegate_task") {
        true => Reply::call(
            "delegate_task",
            json!({"role": "orchestrator", "tasks": [{"goal": "a"}, {"goal": "b"}, {"goal": "c"}]}),
        ),
        false => Reply::call("skills_list", json!({})),
    });
    let agent =
        builder(&server, home.path()).await.delegation(Delegation::default().with_max_depth(2));
    let agent = agent.learning(Default::default()).build().unwrap();
    let outcome = agent.session().start().await.unwrap().send("Go").await.unwrap();
    agent.settle().await;

    let requests = server.requests();
    assert_eq!((outcome.end, requests.len()), (TurnEnd::Budget(Limit::ModelCalls), 90));
    assert_eq!(requests[89]["tool_choice"], "none");
}

/// The agent is not told the context length. The server counts a token for every 3.5 bytes.
#[tokio::test]
async fn five_hundred_turns_fit_an_8k_context_and_all_stay_stored() {
    const TURNS: usize = 500;
    let home = tempfile::tempdir().unwrap();
    write(home.path(), "log.txt", &"a line of the log file\n".repeat(200));
    let server = ModelServer::from_fn(|request| {
        let tokens = request.to_string().len() as u64 * 2 / 7;
        let last = request["messages"].as_array().unwrap().last().unwrap();
        let reply = if tokens > 8192 {
            return Reply::error(
                400,
                &format!("This model's maximum context length is 8192 tokens. You sent {tokens}."),
            );
        } else if !offers(request, "read_file") {
            Reply::text("They have been discussing numbered questions.")
        } else if last["role"] == "user" && last["content"].as_str().unwrap().contains("0: ") {
            Reply::call("read_file", json!({"path": "log.txt"}))
        } else {
            Reply::text("Here_is_a_reply_of_ordinary_length_".repeat(5))
        };
        reply.with_usage(tokens, 40)
    });
    let agent = builder(&server, home.path()).await.build().unwrap();
    let session = agent.session().start().await.unwrap();
    let question =
        |number| format!("Question {number}: {}", "what happened next, and why? ".repeat(6));
    for number in 0..TURNS {
        assert_eq!(session.send(question(number)).await.unwrap().end, TurnEnd::Complete);
    }

    let stored = agent.sessions().unwrap().transcript(&Scope::owner(), session.id()).await.unwrap();
    let asked = stored
        .iter()
        .map(|stored| stored.message.own_text())
        .filter(|text| text.starts_with("Question"));
    assert!(asked.eq((0..TURNS).map(question)));
    assert_eq!(stored.len(), 2 * TURNS + 2 * TURNS / 10);
    let overflows =
        server.requests().iter().filter(|request| request.to_string().len() * 2 / 7 > 8192).count();
    assert_eq!(overflows, 1, "the context length is learnt from the first refusal");
}

#[tokio::test]
async fn no_review_or_merge_follows_a_spent_budget() {
    let home = tempfile::tempdir().unwrap();
    let notes: Vec<_> = (0..40)
        .map(|number| format!("Note {number} is about the build and how it is released"))
        .collect();
    write(home.path(), "memories/MEMORY.md", &notes.join("\n§\n"));
    let server = ModelServer::from_fn(|_| Reply::call("skills_list", json!({})));
    let agent = builder(&server, home.path())
        .await
        .learning(Default::default())
        .budget(hermes_core::Budget::calls(10))
        .build()
        .unwrap();
    agent.session().start().await.unwrap().send("Go").await.unwrap();
    agent.settle().await;
    assert_eq!(server.requests().len(), 10);
}
