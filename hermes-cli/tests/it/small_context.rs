//! The whole agent in a context of 8,192 tokens.

use std::fs;
use std::process::Command;
use std::sync::{Arc, Mutex};

use hermes_testkit::{ModelServer, Reply, shared};
use serde_json::{Value, json};

use crate::support::Sandbox;

const CONTEXT: u64 = 8192;
const STEPS: usize = 20;
const TASK: &str = "Work through the twenty steps of the audit.";

/// A token for each 3.5 bytes of the request's JSON, punctuation and all.
fn tokens(request: &Value) -> u64 {
    (request["messages"].to_string().len() + request["tools"].to_string().len()) as u64 * 2 / 7
}

fn step(number: usize) -> Reply {
    let path = format!("step-{}", number / 5);
    match number % 5 {
        0 => Reply::call("write_file", json!({"path": path, "content": "draft\n"})),
        1 => Reply::call("read_file", json!({"path": "ledger.txt", "offset": number * 50})),
        2 => Reply::call("search_files", json!({"pattern": "invoice", "limit": 200})),
        3 => Reply::call(
            "patch",
            json!({"path": path, "old_string": "draft", "new_string": "checked"}),
        ),
        _ => Reply::call(
            "terminal",
            json!({"command": format!("cat ledger.txt; cat {path} >> report")}),
        ),
    }
}

/// Notes that fill `limit` characters to within one entry.
fn full_notes(limit: usize) -> String {
    let entry = |number| {
        format!("Fact {number:02}: the warehouse in district {number:02} ships on weekdays only.")
    };
    (0..(limit + 3) / (entry(0).len() + 3)).map(entry).collect::<Vec<_>>().join("\n§\n")
}

/// Returns how many requests the server refused.
fn run_audit(config: &str) -> usize {
    let (mut done, refused) = (0, Arc::new(Mutex::new(0)));
    let refusals = refused.clone();
    let server = ModelServer::from_fn(move |request| {
        let size = tokens(request);
        let asked = size + request["max_tokens"].as_u64().unwrap_or(0);
        if asked > CONTEXT {
            *refusals.lock().unwrap() += 1;
            let message = format!(
                "This model's maximum context length is {CONTEXT} tokens. However, your messages resulted in {asked} tokens."
            );
            return Reply::error(400, &message);
        }
        let reply = if !request["tools"].to_string().contains("\"terminal\"") {
            Reply::text("The audit is under way.")
        } else if done < STEPS {
            assert!(request["messages"].to_string().contains(TASK), "the task was lost");
            done += 1;
            step(done - 1)
        } else {
            Reply::text("Audit finished.")
        };
        reply.with_usage(size, 30)
    });
    let sandbox = Sandbox::with_model(&server, config);
    sandbox.write(".env", "SEARXNG_URL=http://unused.invalid\n");
    sandbox.write("memories/MEMORY.md", full_notes(2200));
    sandbox.write("memories/USER.md", full_notes(1375));
    let copy = Command::new("cp")
        .arg("-R")
        .arg(shared("fixtures/skills-corpus"))
        .arg(sandbox.home().join("skills"))
        .status();
    let unlock = Command::new("chmod").args(["-R", "u+w"]).arg(sandbox.home()).status();
    assert!(copy.unwrap().success() && unlock.unwrap().success());
    assert!(sandbox.run(&["skills", "list", "--json"]).json().as_array().unwrap().len() > 600);
    let ledger: String = (0..2000)
        .map(|line| format!("invoice {line} was paid in full by the customer\n"))
        .collect();
    fs::write(sandbox.work().join("ledger.txt"), ledger).unwrap();

    assert_eq!(sandbox.run(&["-z", TASK]).ok().trim(), "Audit finished.");
    assert_eq!(
        fs::read_to_string(sandbox.work().join("report")).unwrap(),
        "checked\n".repeat(STEPS / 5)
    );
    let requests = server.requests();
    let last = requests
        .iter()
        .rfind(|request| request["tools"].to_string().contains("\"terminal\""))
        .unwrap()
        .to_string();
    for expected in
        ["web_search", "vision_analyze", "delegate_task", "skill_view", "session_search", "Fact 30"]
    {
        assert!(last.contains(expected), "{expected} is missing");
    }
    *refused.lock().unwrap()
}

#[test]
#[ignore = "needs the skills corpus"]
fn twenty_steps_fit_a_context_that_is_configured() {
    assert_eq!(run_audit("  context_length: 8192\n"), 0);
}

#[test]
#[ignore = "needs the skills corpus"]
fn twenty_steps_fit_a_context_that_is_learnt_from_a_refusal() {
    assert!(run_audit("") <= 1);
}
