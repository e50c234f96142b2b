//! The native routes for sessions, search and figures.

use hermes_core::providers::testing::{ScriptedProvider, ScriptedReply};
use hermes_core::skills::{Author, SkillFiles, compose_skill};
use hermes_core::types::Usage;
use hermes_core::{Agent, Reloading};
use hermes_gateway::InMemoryGatewayStore;
use hermes_gateway::api::Api;
use serde_json::json;

use super::support::*;

#[tokio::test]
async fn a_session_is_made_used_forked_found_and_deleted() {
    let world = World::echoing();
    let owner = world.owner();
    let made = owner
        .post("/api/sessions", json!({"id": "s", "title": "Trip", "system_prompt": "Rhyme."}))
        .await;
    assert_eq!((made.status, &made.ok()["session"]["source"]), (201, &json!("api_server")));
    owner.post("/api/sessions", json!({"title": "Trip"})).await.refused(409);

    let answer =
        owner.post("/api/sessions/s/chat", json!({"message": "Book the ferry"})).await.ok();
    assert_eq!(answer["message"]["content"], "re: Book the ferry");
    assert!(world.model.requests()[0].system.contains("Rhyme."));
    let fork = text(&owner.post("/api/sessions/s/fork", json!({})).await.ok()["session"]["id"]);
    let streamed =
        owner.post(&format!("/api/sessions/{fork}/chat/stream"), json!({"input": "Late"})).await;
    let names: Vec<_> =
        streamed.text.lines().filter_map(|line| line.strip_prefix("event: ")).collect();
    assert_eq!(
        names.join(" "),
        "run.started assistant.delta assistant.delta assistant.completed run.completed done"
    );
    assert_eq!(world.last_seen(), ["Book the ferry", "re: Book the ferry", "Late"]);

    let page = owner.get("/api/sessions?limit=1").await.ok();
    assert_eq!(
        (&page["data"][0]["preview"], &page["has_more"]),
        (&json!("Book the ferry"), &json!(true))
    );
    assert_eq!(owner.get("/api/sessions?offset=1").await.ok()["data"][0]["title"], "Trip");
    let hit = owner.get("/api/search?q=ferry").await.ok()["data"][0].take();
    assert_eq!(hit["pieces"][1], "ferry");

    let changed = owner
        .send("PATCH", "/api/sessions/s", json!({"title": "Sea", "end_reason": "over"}))
        .await
        .ok();
    assert_eq!(
        (&changed["session"]["title"], &changed["session"]["end_reason"]),
        (&json!("Sea"), &json!("over"))
    );
    owner.send("DELETE", "/api/sessions/s", json!({})).await.ok();
    assert_eq!(column(&owner.get("/api/sessions").await.ok()["data"], "/id"), [fork]);
}

#[tokio::test]
async fn a_transcript_has_calls_and_results() {
    let owner = World::new([launch(false), "Done".into()]).owner();
    owner.with("x-hermes-session-id", "s").post(CHAT, say("go", false)).await.ok();
    let said = owner.get("/api/sessions/s/messages").await.ok()["data"].take();
    assert_eq!(column(&said, "/role"), ["user", "assistant", "tool", "assistant"]);
    assert_eq!(said[1]["tool_calls"][0]["id"], said[2]["tool_call_id"]);
    assert_eq!(
        (&said[2]["tool_name"], &said[2]["content"]),
        (&json!("launch"), &json!("launched"))
    );
}

#[tokio::test]
async fn figures_count_tokens_cost_and_what_the_agent_learnt() {
    let usages = [Usage::new(100, 10).with_cost_usd(0.25), Usage::new(5, 1)];
    let world = World::new(usages.map(|usage| ScriptedReply::text("ok").with_usage(usage)));
    for _ in usages {
        world.owner().post(CHAT, say("hi", false)).await.ok();
    }
    let skills = world.agent.skills().unwrap();
    let files = |name, body| SkillFiles::new(compose_skill(name, "Brew.", body));
    skills.create("tea", None, files("tea", "Steep."), &Author::agent()).await.unwrap();
    skills.replace("tea", files("tea", "Steep well."), &Author::agent()).await.unwrap();
    skills.create("coffee", None, files("coffee", "Grind."), &Author::person()).await.unwrap();

    let days =
        world.owner().get("/api/stats?days=7&time_zone=Asia/Tokyo").await.ok()["data"].take();
    let sum =
        |name| days.as_array().unwrap().iter().map(|day| day[name].as_f64().unwrap()).sum::<f64>();
    assert_eq!(column(&days, "/date").len(), 7);
    let names =
        ["input_tokens", "cost_usd", "unpriced_sessions", "skills_learnt", "skills_improved"];
    assert_eq!(names.map(sum), [105.0, 0.25, 1.0, 1.0, 1.0]);
}

#[tokio::test]
async fn an_agent_with_no_stores_chats_and_a_reload_builds_it_anew() {
    let builds = std::sync::atomic::AtomicUsize::new(0);
    let factory = Reloading::new(move || {
        let count = builds.fetch_add(1, std::sync::atomic::Ordering::SeqCst);
        let model = ScriptedProvider::from_fn(move |_| ScriptedReply::text(count.to_string()));
        async move { Agent::builder(model).max_tokens(2 - count as u32).build() }
    });
    let owner = Client::of(Api::builder(factory, InMemoryGatewayStore::new()).key(KEY));
    let said = async || owner.post(CHAT, say("hi", true)).await.streamed().0;
    assert_eq!(said().await, "0");
    owner.post("/api/reload", json!({})).await.ok();
    assert_eq!(owner.post("/api/reload", json!({})).await.refused(409)["code"], "invalid_config");
    assert_eq!(said().await, "1");
    for path in ["/api/sessions", "/api/skills", "/api/notes/user", "/api/jobs"] {
        assert_eq!(owner.get(path).await.refused(404)["code"], "not_configured");
    }
}
