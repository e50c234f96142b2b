//! From a call to its result.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use hermes_core::providers::testing::{ScriptedProvider, ScriptedReply};
use hermes_core::providers::{ChatEvent, StopReason};
use hermes_core::types::testing::{ScriptedApprover, ScriptedTool};
use hermes_core::types::{Approval, ToolCall, ToolPolicy};
use hermes_core::{Agent, ToolContext, ToolError, TurnEnd, tool_fn};
use serde_json::{Value, json};

use crate::support::*;

fn raw_call(id: &str, name: &str, arguments: &str) -> ChatEvent {
    ChatEvent::ToolCall(ToolCall::new(id, name, arguments))
}

#[tokio::test]
async fn every_bad_call_becomes_a_result_that_the_model_can_correct() {
    let calls = [
        ("nope", "{}", "The tools are: echo"),
        ("", "{}", "Unknown tool"),
        ("echo", "{text: hi}", "not valid JSON"),
        ("echo", r#"{"text": "cut"#, "cut off"),
        ("echo", r#"["hi"]"#, "not a JSON object"),
        ("echo", r#"{"text": 5}"#, "invalid argument `text`"),
        ("echo", "null", "missing field `text`"),
        ("fail", "", "disk on fire"),
        ("panic", "{}", "panicked: oops"),
    ];
    let reply =
        ScriptedReply::events(calls.map(|(name, arguments, _)| raw_call("same", name, arguments)));
    let model = ScriptedProvider::new([reply, "Sorry".into()]);
    let fail = tool_fn("fail", "Fails.", async |_: Nothing, _| {
        Err::<String, _>(ToolError::failed("disk on fire"))
    });
    let panics = tool_fn("panic", "Panics.", async |_: Nothing, _| -> Result<String, ToolError> {
        panic!("oops")
    });
    let session = start(Agent::builder(model.clone()).tool(echo()).tool(fail).tool(panics)).await;

    assert_eq!(session.send("Go").await.unwrap().text, "Sorry");
    let sent = &model.requests()[1].messages;
    assert_valid(sent);
    for (result, (_, _, expected)) in results(sent).into_iter().zip(calls) {
        assert!(result.is_error && result.content.contains(expected), "{result:?}");
    }
}

#[tokio::test]
async fn the_last_call_of_a_cut_reply_does_not_run_even_if_it_parses() {
    let tool = ScriptedTool::new("write", "ok");
    let reply =
        ScriptedReply::events([raw_call("a", "write", r#"{"n":1}"#), raw_call("b", "write", "")]);
    let model = ScriptedProvider::new([reply.then_stop(StopReason::Length), "Done".into()]);
    let session = start(Agent::builder(model).tool(tool.clone())).await;
    session.send("Go").await.unwrap();
    assert_eq!(tool.calls(), [json!({"n": 1})]);
    assert!(results(&session.messages().await)[1].content.contains("cut off"));
}

#[tokio::test(start_paused = true)]
async fn reading_calls_run_side_by_side_and_a_writing_call_runs_alone() {
    let log = Arc::new(Mutex::new(Vec::new()));
    let slow = |name: &str| {
        let log = log.clone();
        tool_fn(name, "Waits.", move |words: Words, _| {
            let log = log.clone();
            async move {
                log.lock().unwrap().push(format!("+{}", words.text));
                tokio::time::sleep(Duration::from_secs(words.text.parse().unwrap())).await;
                log.lock().unwrap().push(format!("-{}", words.text));
                Ok(words.text)
            }
        })
    };
    let calls = [("read", "3"), ("read", "1"), ("write", "4"), ("read", "2")];
    let reply = calls.iter().fold(ScriptedReply::text(""), |reply, (name, text)| {
        reply.and_call(name, json!({"text": text}))
    });
    let agent = Agent::builder(ScriptedProvider::new([reply, "Done".into()]));
    let session = start(
        agent
            .tool(slow("read").with_policy(ToolPolicy::default().with_read_only()))
            .tool(slow("write")),
    )
    .await;
    session.send("Go").await.unwrap();

    assert_eq!(*log.lock().unwrap(), ["+3", "+1", "-1", "-3", "+4", "-4", "+2", "-2"]);
    let messages = session.messages().await;
    assert_eq!(
        results(&messages).iter().map(|result| &result.content).collect::<Vec<_>>(),
        ["3", "1", "4", "2"]
    );
}

#[tokio::test]
async fn a_tool_learns_who_is_asking() {
    struct Tenant(&'static str);
    let whoami =
        tool_fn("whoami", "Names the caller.", async |_: Nothing, context: ToolContext| {
            Ok(format!(
                "{} {} {}",
                context.user(),
                context.session(),
                context.extension::<Tenant>().unwrap().0
            ))
        });
    let agent = Agent::builder(ScriptedProvider::new([call("whoami"), "Done".into()]))
        .tool(whoami)
        .build()
        .unwrap();
    let session =
        agent.session().user("ana").id("s1").extension(Tenant("acme")).start().await.unwrap();
    session.send("Who?").await.unwrap();
    assert_eq!(results(&session.messages().await)[0].content, "ana s1 acme");
}

#[tokio::test]
async fn toolsets_and_guests_rights_decide_what_is_offered_and_what_can_run() {
    let tool = |name: &str, policy| {
        tool_fn(name, "A tool.", async |_: Nothing, _| Ok("ran")).with_policy(policy)
    };
    let builder = || {
        Agent::builder(ScriptedProvider::new([call("shell"), "Done".into()]))
            .tool(tool("plain", ToolPolicy::default()))
            .tool(tool("shell", ToolPolicy::default().with_toolset("terminal").with_owner_only()))
            .tool(tool("fetch", ToolPolicy::default().with_toolset("web")))
    };
    let owner = hermes_core::UserId::owner;
    for (builder, user, expected) in [
        (builder(), owner(), vec!["plain", "shell", "fetch"]),
        (builder(), "ana".into(), vec!["plain", "fetch"]),
        (builder().only_guest_tools(["shell"]), "ana".into(), vec!["shell"]),
        (builder().allow_guests(["shell"]), "ana".into(), vec!["plain", "shell", "fetch"]),
        (builder().toolsets(["web"]), owner(), vec!["plain", "fetch"]),
        (
            builder().disable_toolsets(["terminal"]).only_guest_tools(["shell", "plain"]),
            "ana".into(),
            vec!["plain"],
        ),
    ] {
        let session = builder.build().unwrap().session().user(user).start().await.unwrap();
        let offered: Vec<_> = session.tools().await.into_iter().map(|tool| tool.name).collect();
        assert_eq!(offered, [&expected[..], &["read_tool_result"]].concat());
        session.send("Go").await.unwrap();
        assert_eq!(
            results(&session.messages().await)[0].content == "ran",
            expected.contains(&"shell")
        );
    }
}

#[tokio::test]
async fn the_same_failing_call_is_warned_about_and_then_stopped() {
    let model = ScriptedProvider::from_fn(|_| call("echo"));
    let session = start(Agent::builder(model.clone()).tool(echo())).await;
    let outcome = session.send("Go").await.unwrap();
    assert_eq!((outcome.end, model.requests().len()), (TurnEnd::Repeating, 6));
    assert!(last_text(&model.requests()[3]).contains("failed 3 times"));
    assert!(!outcome.text.is_empty());
}

#[tokio::test]
async fn a_tool_that_fails_on_ever_new_arguments_is_stopped_too() {
    let model = ScriptedProvider::from_fn(|request| {
        ScriptedReply::call("echo", json!({"text": request.messages.len()}))
    });
    let outcome = start(Agent::builder(model).tool(echo())).await.send("Go").await.unwrap();
    assert_eq!((outcome.end, outcome.model_calls), (TurnEnd::Repeating, 13));
}

#[tokio::test]
async fn a_failing_call_may_be_repeated_after_each_change() {
    let replies = (0..7).flat_map(|_| [call("test"), call("edit")]).chain(["Done".into()]);
    let test = ScriptedTool::new("test", hermes_core::types::ToolOutput::from("1 failed").failed());
    let agent = Agent::builder(ScriptedProvider::new(replies))
        .tool(test)
        .tool(ScriptedTool::new("edit", "ok"));
    assert_eq!(start(agent).await.send("Fix it").await.unwrap().end, TurnEnd::Complete);
}

#[tokio::test]
async fn a_huge_result_is_cut_to_its_ends_and_can_be_read_in_full() {
    let whole: String = (0..3000).map(|line| format!("{line} 界🙂\n")).collect();
    let pages = Arc::new(Mutex::new(String::new()));
    let read = pages.clone();
    let model = ScriptedProvider::from_fn(move |request| {
        let last = last_text(request);
        let page = |offset: usize| {
            ScriptedReply::call("read_tool_result", json!({"id": "call_1_0", "offset": offset}))
        };
        if last == "Go" {
            return call("dump");
        } else if last.contains("bytes left out") {
            assert!(last.starts_with("0 界") && last.ends_with("2999 界🙂\n") && last.len() < 9000);
            assert!(last.contains(r#"read_tool_result {"id":"call_1_0""#));
            return page(0);
        }
        let (text, footer) = last.rsplit_once("\n[Bytes").unwrap();
        read.lock().unwrap().push_str(text);
        if footer.contains("the end") { "Done".into() } else { page(read.lock().unwrap().len()) }
    });
    let agent =
        Agent::builder(model).tool(ScriptedTool::new("dump", whole.clone())).context_length(8000);
    start(agent.auxiliary(
        hermes_core::Task::Compression,
        ScriptedProvider::from_fn(|_| "Read a dump.".into()),
    ))
    .await
    .send("Go")
    .await
    .unwrap();
    assert_eq!(*pages.lock().unwrap(), whole);
}

#[tokio::test]
async fn the_todo_list_is_replaced_merged_and_read() {
    let todo = |arguments| ScriptedReply::call("todo", arguments);
    let model = ScriptedProvider::new([
        todo(json!({"todos": [{"id": "1", "content": "Build"}, {"id": "2", "content": "Ship"}]})),
        todo(json!({"merge": true, "todos": [{"id": "1", "status": "completed"}]})),
        todo(json!({"merge": true, "todos": [{"id": "2", "status": "completed"}, {"id": "3"}]})),
        todo(json!({})),
        "Done".into(),
    ]);
    let session = start(Agent::builder(model).todo()).await;
    session.send("Plan").await.unwrap();
    let messages = session.messages().await;
    assert!(results(&messages)[2].is_error);
    let list: Value = serde_json::from_str(&results(&messages)[3].content).unwrap();
    assert_eq!(
        list["todos"],
        json!([{"id": "1", "content": "Build", "status": "completed"}, {"id": "2", "content": "Ship", "status": "pending"}])
    );
}

#[tokio::test]
async fn clarify_is_offered_only_with_someone_to_ask() {
    let model = ScriptedProvider::new([
        ScriptedReply::call("clarify", json!({"question": "Tea?", "choices": ["yes"]})),
        "Done".into(),
    ]);
    let agent = Agent::builder(model).clarify().build().unwrap();
    assert!(agent.session().start().await.unwrap().tools().await.is_empty());
    let session = agent
        .session()
        .approver(ScriptedApprover::new(Approval::Deny).with_reply("coffee"))
        .start()
        .await
        .unwrap();
    session.send("Drink").await.unwrap();
    assert!(results(&session.messages().await)[0].content.contains(r#""user_response":"coffee""#));
}

#[tokio::test]
async fn many_failures_in_one_step_do_not_end_the_turn_before_the_model_has_seen_them() {
    let reply = (0..15).fold(call("echo"), |reply, _| reply.and_call("echo", json!({})));
    let (session, _) = scripted([reply, echo_call("right"), "Done".into()]).await;
    assert_eq!(session.send("Go").await.unwrap().end, TurnEnd::Complete);
}
