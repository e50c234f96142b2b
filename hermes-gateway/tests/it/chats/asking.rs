//! Approvals and questions.

use hermes_core::tools::{Approvals, LocalEnv};
use serde_json::json;

use super::*;

const REMOVE: &str = r#"call terminal {"command": "rm -r doomed"}"#;

fn start(world: &World, approvals: Approvals) -> (Running, tempfile::TempDir) {
    let dir = tempfile::tempdir().unwrap();
    std::fs::create_dir(dir.path().join("doomed")).unwrap();
    let agent = world.agent().env(LocalEnv::new(dir.path())).approvals(approvals).clarify();
    (run(world.gateway().max_concurrent_turns(1), agent), dir)
}

async fn toast(world: &World, count: usize) -> String {
    until(|| world.telegram.calls("answerCallbackQuery").len() == count).await;
    world.telegram.calls("answerCallbackQuery").pop().unwrap().0["text"].to_string()
}

#[tokio::test]
async fn only_the_asker_can_press_and_it_takes_effect_at_once() {
    let world = World::new();
    let (running, dir) = start(&world, Approvals::new());
    world.telegram.send(GROUP, OWNER, json!({"text": format!("@hermes_test_bot {REMOVE}")}));
    let question = world.sees(GROUP, "rm -r doomed").await;
    world.chat(GUEST, "a question holds nobody up", "re: a question").await;
    world.telegram.send(GROUP, GUEST, json!({"text": "/approve"}));
    world.telegram.press(GUEST, &question, "Allow once");
    assert!(toast(&world, 1).await.contains("Only the person who asked"));
    assert!(dir.path().join("doomed").exists());

    world.telegram.press(OWNER, &question, "Allow once");
    world.sees(GROUP, "result:").await;
    assert!(!dir.path().join("doomed").exists());
    assert!(world.sees(GROUP, "Answered: Allow once").await.buttons.is_empty());
    running.stop().await;
    world.assert_no_rule_was_broken();
}

#[tokio::test]
async fn approve_and_deny_do_not_queue_behind_the_turn() {
    for (command, is_removed) in [("/approve", true), ("/deny", false)] {
        let world = World::new();
        let (running, dir) = start(&world, Approvals::new());
        world.chat(OWNER, REMOVE, "needs your approval").await;
        world.chat(OWNER, command, "result:").await;
        assert_eq!(dir.path().join("doomed").exists(), !is_removed);
        running.stop().await;
    }
}

#[tokio::test]
async fn a_press_after_the_timeout_runs_nothing_and_says_so() {
    let world = World::new();
    let (running, dir) = start(&world, Approvals::new().with_timeout(Duration::from_secs(8)));
    let question = world.chat(OWNER, REMOVE, "needs your approval").await;
    assert_eq!(world.sees(OWNER, "has expired").await.id, question.id);
    world.telegram.press(OWNER, &question, "Allow once");
    assert!(toast(&world, 1).await.contains("expired"));
    world.chat(OWNER, "/approve", "No request of yours").await;
    running.stop().await;
    assert!(dir.path().join("doomed").exists());
}

#[tokio::test]
async fn clarify_takes_a_button_or_typed_words() {
    let world = World::new();
    let (running, _dir) = start(&world, Approvals::new());
    let ask = |question| {
        format!(r#"call clarify {{"question": "{question}", "choices": ["tea", "mate"]}}"#)
    };
    let question = world.chat(GUEST, &ask("Which?"), "Which?").await;
    world.telegram.press(GUEST, &question, "mate");
    world.sees(GUEST, r#""user_response":"mate""#).await;
    world.chat(GUEST, &ask("And now?"), "And now?").await;
    world.chat(GUEST, "water", r#""user_response":"water""#).await;
    running.stop().await;
    world.assert_no_rule_was_broken();
}
