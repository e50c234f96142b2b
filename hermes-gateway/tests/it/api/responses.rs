//! Responses.

use hermes_core::providers::testing::{ScriptedProvider, ScriptedReply};
use hermes_core::types::Role;
use serde_json::{Value, json};

use super::support::*;

const RESPONSES: &str = "/v1/responses";

#[tokio::test]
async fn in_a_chain_of_ten_each_turn_is_stored_once_and_lists_its_own_items() {
    let model = ScriptedProvider::from_fn(|request| match request.messages.last().unwrap().role {
        Role::User => launch(false),
        _ => ScriptedReply::text(format!("after {}", request.messages.len())),
    });
    let world = World::with(model, |agent| agent);
    let mut previous = Value::Null;
    for turn in 0..10 {
        let request = json!({"input": format!("turn {turn}"), "previous_response_id": previous});
        let response = world.owner().post(RESPONSES, request).await.ok();
        assert_eq!(
            column(&response["output"], "/type"),
            ["function_call", "function_call_output", "message"]
        );
        assert_eq!(response["output"][2]["content"][0]["text"], format!("after {}", turn * 4 + 3));
        assert_eq!(
            world.owner().get(&format!("{RESPONSES}/{}", text(&response["id"]))).await.ok(),
            response
        );
        previous = response["id"].clone();
    }
    let sessions = world.owner().get("/api/sessions").await.ok()["data"].take();
    assert_eq!(
        (sessions.as_array().unwrap().len(), &sessions[0]["message_count"]),
        (1, &json!(40))
    );
}

#[tokio::test]
async fn carrying_on_from_an_earlier_response_branches_there() {
    let world = World::echoing();
    let owner = world.owner();
    let first = owner.post(RESPONSES, json!({"input": "one", "instructions": "Rhyme."})).await.ok()
        ["id"]
        .take();
    let second = owner
        .post(RESPONSES, json!({"input": "two", "previous_response_id": first}))
        .await
        .ok()["id"]
        .take();
    owner.post(RESPONSES, json!({"input": "other", "previous_response_id": first})).await.ok();
    assert_eq!(world.last_seen(), ["one", "re: one", "other"]);
    assert!(world.model.requests()[2].system.contains("Rhyme."));
    owner.post(RESPONSES, json!({"input": "three", "previous_response_id": second})).await.ok();
    assert_eq!(world.last_seen(), ["one", "re: one", "two", "re: two", "three"]);
}

#[tokio::test]
async fn a_response_that_is_not_stored_or_is_deleted_is_unknown() {
    let owner = World::echoing().owner();
    let unstored =
        owner.post(RESPONSES, json!({"input": "one", "store": false})).await.ok()["id"].take();
    let deleted = owner.post(RESPONSES, json!({"input": "one"})).await.ok()["id"].take();
    assert_eq!(
        owner.send("DELETE", &format!("{RESPONSES}/{}", text(&deleted)), json!({})).await.ok()["deleted"],
        true
    );
    for id in [unstored, deleted] {
        owner.get(&format!("{RESPONSES}/{}", text(&id))).await.refused(404);
        owner
            .post(RESPONSES, json!({"input": "two", "previous_response_id": id}))
            .await
            .refused(404);
    }
}

#[tokio::test]
async fn a_named_conversation_is_one_users_own() {
    let world = World::echoing();
    world.owner().post(RESPONSES, json!({"input": "one", "conversation": "work"})).await.ok();
    world
        .guest("ana")
        .await
        .post(RESPONSES, json!({"input": "hers", "conversation": "work"}))
        .await
        .ok();
    assert_eq!(world.last_seen(), ["hers"]);
    world
        .owner()
        .post(RESPONSES, json!({"input": "two", "conversation": {"id": "work"}}))
        .await
        .ok();
    assert_eq!(world.last_seen(), ["one", "re: one", "two"]);
}

#[tokio::test]
async fn a_stream_builds_the_response_that_is_stored() {
    let owner = World::new([launch(false), "All done".into()]).owner();
    let events = owner.post(RESPONSES, json!({"input": "go", "stream": true})).await.events();
    let types = texts(&events, "/type").join(" ").replace("response.", "");
    let item = "output_item.added output_item.done";
    assert_eq!(
        types,
        format!(
            "created in_progress {item} {item} output_item.added content_part.added output_text.delta \
             output_text.delta output_text.done content_part.done output_item.done completed"
        )
    );
    assert!(events.iter().enumerate().all(|(index, event)| event["sequence_number"] == index));
    assert_eq!(texts(&events, "/delta").concat(), "All done");
    let response = &events.last().unwrap()["response"];
    assert_eq!(owner.get(&format!("{RESPONSES}/{}", text(&response["id"]))).await.ok(), *response);
}
