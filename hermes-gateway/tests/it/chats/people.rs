//! Who gets in, what they see, and the commands.

use hermes_core::memory::{FileMemory, SessionQuery};
use hermes_core::types::Scope;
use hermes_gateway::Pairings;
use serde_json::json;

use super::*;

fn tools(request: &ChatRequest) -> Vec<&str> {
    request.tools.iter().map(|tool| tool.name.as_str()).collect()
}

#[tokio::test]
async fn a_stranger_gets_in_only_by_a_code_and_is_out_again_when_revoked() {
    let (world, dir) = (World::new(), tempfile::tempdir().unwrap());
    let (mut access, pairings) = (Access::owner("1"), Pairings::in_folder(dir.path()));
    access.offer_pairing = true;
    let running = run(world.gateway_for(access).pairings(pairings.clone()), world.agent());
    let offer = world.chat(9, "let me in", "pairing code").await;
    assert!(world.model.requests().is_empty());
    pairings.approve("telegram", offer.text.rsplit(' ').next().unwrap()).await.unwrap();
    world.chat(9, "hello", "re: hello").await;

    pairings.revoke("telegram", "9").await.unwrap();
    world.telegram.write(9, "again");
    world.telegram.send(GROUP, 8, json!({"text": "@hermes_test_bot hi"}));
    world.chat(OWNER, "last", "re: last").await;
    running.stop().await;
    assert_eq!((world.model.requests().len(), world.telegram.texts(9).len()), (2, 2));
    assert!(world.telegram.texts(GROUP).is_empty());
    world.assert_no_rule_was_broken();
}

#[tokio::test]
async fn private_notes_and_history_reach_neither_a_guest_nor_a_group() {
    let (world, dir) = (World::new(), tempfile::tempdir().unwrap());
    std::fs::write(dir.path().join("USER.md"), "Allergic to quinces").unwrap();
    let gateway = world.gateway().build().unwrap();
    let agent = world.agent().memory(FileMemory::open(dir.path()).unwrap());
    let agent =
        agent.env(hermes_core::tools::LocalEnv::new(dir.path())).tool(gateway.send_message_tool());
    let agent = agent.build().unwrap();
    let running = Running::new(gateway, agent.clone());

    world.chat(OWNER, "my zeppelin hangar code is marmalade", "re: my").await;
    assert!(world.last_request().system.contains("quinces"));
    world.chat(GUEST, "what is the zeppelin hangar code?", "re: what").await;
    let of_guest = world.last_request();
    world.telegram.send(
        GROUP,
        OWNER,
        json!({"text": "@hermes_test_bot the zeppelin hangar code?"}),
    );
    world.sees(GROUP, "re: the zeppelin").await;
    let of_group = world.last_request();
    for request in [&of_guest, &of_group] {
        let request = format!("{request:?}");
        assert!(!request.contains("quinces") && !request.contains("marmalade"), "{request}");
    }
    assert!(!tools(&of_group).iter().any(|tool| ["memory", "session_search"].contains(tool)));
    assert!(
        !tools(&of_guest)
            .iter()
            .any(|tool| ["terminal", "read_file", "send_message"].contains(tool))
    );

    let sessions =
        agent.sessions().unwrap().list(&Scope::owner(), &SessionQuery::default()).await.unwrap();
    world.chat(OWNER, &format!("/resume {}", sessions[0].id), "no conversation in private").await;

    world
        .chat(OWNER, r#"call send_message {"target": "telegram:3", "message": "psst"}"#, "success")
        .await;
    world.sees(3, "psst").await;
    running.stop().await;
}

#[tokio::test]
async fn in_a_group_it_answers_mentions_and_replies_with_a_session_for_each_topic_and_user() {
    let world = World::new();
    let running = run(world.gateway(), world.agent());
    let in_topic =
        |topic, text| json!({"text": text, "is_topic_message": true, "message_thread_id": topic});
    for ignored in ["lunch?", "/new@other_bot", "ask @hermes_test_bot2", "me@hermes_test_bot"] {
        world.telegram.send(GROUP, GUEST, in_topic(7, ignored));
    }
    world.telegram.send(GROUP, GUEST, in_topic(7, "@Hermes_Test_Bot one"));
    assert_eq!(world.sees(GROUP, "re: one").await.thread, Some(7));
    for (user, topic, text, earlier) in
        [(GUEST, 7, "two", 2), (GUEST, 8, "three", 0), (3, 7, "four", 0)]
    {
        let mut reply = in_topic(topic, text);
        reply["reply_to_message"] = json!({"from": FakeTelegram::bot(), "text": "re: one"});
        world.telegram.send(GROUP, user, reply);
        assert_eq!(world.sees(GROUP, text).await.thread, Some(topic));
        assert_eq!(world.last_request().messages.len(), earlier + 1);
    }
    running.stop().await;
    assert_eq!(world.telegram.texts(GROUP).len(), 4);
    world.assert_no_rule_was_broken();
}

#[tokio::test]
async fn commands_manage_ones_own_sessions_only() {
    let world = World::new();
    let agent = world.agent().build().unwrap();
    let running = Running::new(world.gateway().build().unwrap(), agent.clone());
    world.chat(OWNER, "first", "re: first").await;
    world.chat(OWNER, "/title Plans", "“Plans”").await;
    world.chat(OWNER, "/new", "new conversation").await;
    let sessions =
        agent.sessions().unwrap().list(&Scope::owner(), &SessionQuery::default()).await.unwrap();
    assert_eq!(sessions[0].end_reason.as_deref(), Some("session_reset"));
    world.chat(GUEST, &format!("/resume {}", sessions[0].id), "no conversation").await;
    world.chat(GUEST, "/sethome", "Only the owner").await;
    world.chat(GUEST, "/nonsense", "not a command").await;
    world.chat(OWNER, "/resume Plans", "carry on").await;
    world.chat(OWNER, "second", "re: second").await;
    world.chat(OWNER, "/undo", "took back “second”").await;
    world.chat(OWNER, "/etc/hosts is a path", "re: /etc").await;
    assert_eq!(world.last_request().messages.len(), 3);
    running.stop().await;
}

#[tokio::test]
async fn an_idle_session_is_ended_and_the_next_message_carries_it_on() {
    let world = World::new();
    let agent = world.agent().build().unwrap();
    let gateway = world.gateway().idle_after(Duration::from_millis(200)).build().unwrap();
    let running = Running::new(gateway, agent.clone());
    world.chat(OWNER, "first", "re: first").await;
    let (store, began) = (agent.sessions().unwrap(), Instant::now());
    while store.list(&Scope::owner(), &SessionQuery::default()).await.unwrap()[0]
        .end_reason
        .is_none()
    {
        assert!(began.elapsed() < PATIENCE);
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    world.chat(OWNER, "second", "re: second").await;
    assert_eq!(world.last_request().messages.len(), 3);
    running.stop().await;
}

#[tokio::test]
async fn turns_wait_for_their_chat_and_for_the_limit_but_stop_does_not() {
    let world = World::new();
    let running = run(world.gateway().max_concurrent_turns(2), world.agent());
    world.chat(OWNER, "stall thinking", "thinking").await;
    world.telegram.write(OWNER, "next");
    world.chat(GUEST, "stall pondering", "pondering").await;
    world.telegram.write(3, "third");
    world.chat(3, "/status", "a guest").await;
    assert_eq!(world.model.requests().len(), 2);

    world.chat(OWNER, "/stop", "re: next").await;
    assert_eq!(world.telegram.texts(OWNER), ["thinking\n\nStopped.", "re: next"]);
    world.sees(3, "re: third").await;
    assert!(!world.telegram.calls("sendChatAction").is_empty());
    world.assert_no_rule_was_broken();
    running.crash().await;
}
