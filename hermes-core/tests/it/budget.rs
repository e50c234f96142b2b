//! The one budget.

use std::sync::atomic::Ordering;
use std::time::Duration;

use hermes_core::providers::ToolChoice;
use hermes_core::providers::testing::{ScriptedProvider, ScriptedReply};
use hermes_core::types::Usage;
use hermes_core::types::testing::ScriptedTool;
use hermes_core::{Agent, Budget, Limit, Notice, TurnEnd};

use crate::support::*;

/// A model that calls `echo` until it is told not to.
fn tireless(usage: Usage) -> ScriptedProvider {
    ScriptedProvider::from_fn(move |request| match request.tool_choice {
        ToolChoice::None => "Summary".into(),
        _ => echo_call("more").with_usage(usage),
    })
}

#[tokio::test]
async fn the_ninetieth_call_is_a_summary_and_a_warning_comes_before() {
    let model = tireless(Usage::default());
    let session = start(Agent::builder(model.clone()).tool(echo())).await;
    let outcome = session.send("Go").await.unwrap();
    assert_eq!(
        (outcome.text.as_str(), outcome.end, outcome.model_calls),
        ("Summary", TurnEnd::Budget(Limit::ModelCalls), 90)
    );

    let requests = model.requests();
    assert_eq!(requests.len(), 90);
    assert!(requests[..89].iter().all(|request| request.tool_choice == ToolChoice::Auto));
    let warned: Vec<_> =
        (0..90).filter(|&index| last_text(&requests[index]).contains("Budget warning")).collect();
    assert_eq!(warned, [71]);

    // The next message has a budget of its own.
    assert_eq!(session.send("Again").await.unwrap().model_calls, 90);
}

#[tokio::test]
async fn a_call_in_the_closing_summary_is_neither_run_nor_shown() {
    let tool = ScriptedTool::new("act", "ok");
    let agent = Agent::builder(ScriptedProvider::from_fn(|_| call("act"))).tool(tool.clone());
    let session = start(agent.budget(Budget::calls(3))).await;
    let outcome = session.send("Go").await.unwrap();
    assert_eq!(tool.calls().len(), 2);
    assert!(outcome.text.contains("budget of model calls"), "{}", outcome.text);
    assert_valid(&session.messages().await);
}

#[tokio::test]
async fn caps_on_tokens_and_cost_end_the_turn_the_same_way() {
    for (budget, limit) in [
        (Budget::default().with_tokens(1000), Limit::Tokens),
        (Budget::default().with_cost_usd(2.5), Limit::Cost),
    ] {
        let model = tireless(Usage::new(90, 10).with_cost_usd(0.25));
        let outcome = start(Agent::builder(model.clone()).tool(echo()).budget(budget))
            .await
            .send("Go")
            .await
            .unwrap();
        assert_eq!(
            (outcome.text.as_str(), outcome.end, outcome.model_calls),
            ("Summary", TurnEnd::Budget(limit), 11)
        );
        assert!(last_text(&model.requests()[8]).contains("Budget warning"));
    }
}

#[tokio::test]
async fn a_cap_that_cannot_be_applied_is_reported_once() {
    let agent = Agent::builder(tireless(Usage::new(1, 1)))
        .tool(echo())
        .budget(Budget::calls(4).with_cost_usd(1.0));
    let notices = start(agent).await.send("Go").await.unwrap().notices;
    assert!(
        matches!(&notices[..], [Notice::Warning(text)] if text.contains("cap on cost")),
        "{notices:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn the_time_cap_interrupts_a_tool_or_a_reply_and_still_gets_a_summary() {
    for first in [call("hang"), ScriptedReply::text("Thinking").then_stall()] {
        let (hang, alive) = hanging();
        let agent = Agent::builder(ScriptedProvider::new([first, "Summary".into()])).tool(hang);
        let session =
            start(agent.budget(Budget::default().with_time(Duration::from_secs(30)))).await;
        let outcome = session.send("Go").await.unwrap();
        assert_eq!((outcome.text.as_str(), outcome.end), ("Summary", TurnEnd::Budget(Limit::Time)));
        assert_eq!(alive.load(Ordering::SeqCst), 0);
        assert_valid(&session.messages().await);
    }
}
