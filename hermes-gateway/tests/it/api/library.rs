//! The native routes for skills, notes and jobs.

use hermes_core::memory::NoteEdit;
use hermes_core::skills::{Author, Observation, Patch, compose_skill};
use hermes_core::types::Scope;
use serde_json::json;

use super::support::*;

const TEA: &str = "/api/skills/tea";

fn tea(body: &str) -> String {
    compose_skill("tea", "Brew green tea.", body)
}

#[tokio::test]
async fn a_skill_is_created_edited_rolled_back_and_seen_by_the_next_session() {
    let world = World::echoing();
    let owner = world.owner();
    let first = owner
        .post(
            "/api/skills",
            json!({"name": "tea", "category": "home", "content": tea("Two minutes.")}),
        )
        .await
        .ok();
    let edit = json!({"content": tea("Ten minutes."), "revision": first["revision"], "reason": "stronger"});
    owner.send("PUT", TEA, edit.clone()).await.ok();
    assert_eq!(owner.send("PUT", TEA, edit).await.refused(409)["code"], "conflict");
    let diff = text(&owner.get(&format!("{TEA}/history/2")).await.ok()["diff"]);
    assert!(diff.contains("-Two minutes.") && diff.contains("+Ten minutes."), "{diff}");

    let rollback = format!("{TEA}/rollback");
    owner.post(&rollback, json!({"version": 1, "revision": first["revision"]})).await.refused(409);
    assert_eq!(
        owner.post(&rollback, json!({"version": 1})).await.ok()["content"],
        first["content"]
    );
    let used = Observation::new("s".into(), std::time::SystemTime::now());
    world.agent.skills().unwrap().record_use("tea", &used).await.unwrap();
    let history = owner.get(&format!("{TEA}/history")).await.ok()["data"].take();
    assert_eq!(column(&history, "/reason"), ["", "stronger", "back to version 1"]);
    assert_eq!(history[2]["evidence"]["uses"], 1);
    assert_eq!(owner.get(&format!("{TEA}/evidence")).await.ok()["data"][0]["version"], 3);

    let file =
        json!({"path": "references/kinds.md", "content": "Sencha", "revision": first["revision"]});
    assert_eq!(
        owner.send("PUT", "/api/skills/home%2Ftea", file).await.ok()["files"][0]["content"],
        "Sencha"
    );
    for (query, found) in [("brewing", 1), ("te", 1), ("coffee", 0)] {
        assert_eq!(
            column(&owner.get(&format!("/api/skills?q={query}")).await.ok()["data"], "/name").len(),
            found
        );
    }
    owner.post(CHAT, say("hi", false)).await.ok();
    assert!(world.model.requests()[0].system.contains("Brew green tea."));
}

#[tokio::test]
async fn validation_saves_nothing_and_a_bad_skill_is_refused() {
    let world = World::echoing();
    let owner = world.owner();
    let check = async |draft| owner.post("/api/skill-validation", draft).await.ok();
    assert_eq!(check(json!({"name": "tea", "content": tea("Steep.")})).await["valid"], true);
    let bad = json!({"name": "tea", "content": "Steep."});
    assert!(text(&check(bad.clone()).await["problems"][0]).contains("front matter"));
    owner.post("/api/skills", bad).await.refused(400);
    owner
        .post("/api/skills", json!({"name": "../tea", "content": tea("Steep.")}))
        .await
        .refused(400);
    owner.get(TEA).await.refused(404);
}

#[tokio::test]
async fn proposals_are_settled_and_an_archived_skill_comes_back() {
    let world = World::echoing();
    let (owner, skills) = (world.owner(), world.agent.skills().unwrap());
    owner.post("/api/skills", json!({"name": "tea", "content": tea("Two minutes.")})).await.ok();
    for (word, verdict) in [("Nine", "reject"), ("Three", "accept")] {
        skills.patch("tea", &Patch::new("Two", word), &Author::agent()).await.unwrap();
        let proposal = owner.get("/api/proposals").await.ok()["data"][0].take();
        assert!(text(&proposal["diff"]).contains(word));
        owner
            .post(&format!("/api/proposals/{}/{verdict}", text(&proposal["id"])), json!({}))
            .await
            .ok();
    }
    owner.send("DELETE", TEA, json!({})).await.ok();
    assert_eq!(column(&owner.get("/api/archive").await.ok()["data"], "/name"), ["tea"]);
    assert_eq!(owner.get("/v1/skills").await.ok()["data"], json!([]));
    assert_eq!(
        owner.post("/api/archive/tea/restore", json!({})).await.ok()["content"],
        tea("Three minutes.")
    );
    assert_eq!(owner.send("PATCH", TEA, json!({"pinned": true})).await.ok()["pinned"], true);
}

#[tokio::test]
async fn an_edit_of_notes_that_collides_with_the_agents_loses_nothing() {
    let world = World::echoing();
    let (owner, path) = (world.owner(), "/api/notes/memory");
    let read = owner.get(path).await.ok();
    world.agent.memory().unwrap().edit(&Scope::Shared, &[NoteEdit::add("Theirs")]).await.unwrap();
    owner
        .send("PUT", path, json!({"text": "Mine", "revision": read["revision"]}))
        .await
        .refused(409);

    let revision = owner.get(path).await.ok()["revision"].take();
    owner
        .send("PUT", path, json!({"text": "x".repeat(2201), "revision": revision}))
        .await
        .refused(400);
    let saved = owner
        .send("PUT", path, json!({"text": "Theirs\n§\nMine", "revision": revision}))
        .await
        .ok();
    assert_eq!(
        [&saved["entries"], &saved["used"], &saved["limit"]],
        [&json!(["Theirs", "Mine"]), &json!(13), &json!(2200)]
    );
}

#[tokio::test]
async fn a_job_is_scheduled_changed_run_and_removed() {
    let world = World::echoing();
    let owner = world.owner();
    owner.post("/api/jobs", json!({"schedule": "61 * * * *", "prompt": "News"})).await.refused(400);
    owner
        .post("/api/jobs", json!({"schedule": "every 2h", "prompt": "News", "script": "a.sh"}))
        .await
        .refused(400);
    let job = json!({"schedule": "0 9 1 1 *", "prompt": "News", "timezone": "Asia/Tokyo"});
    let job = owner.post("/api/jobs", job).await.ok()["job"].take();
    assert_eq!(
        column(&job["next_runs"], "")
            .iter()
            .filter(|time| time.ends_with("T09:00:00+09:00"))
            .count(),
        5
    );
    let path = format!("/api/jobs/{}", text(&job["id"]));

    assert_eq!(
        owner.post(&format!("{path}/pause"), json!({})).await.ok()["job"]["state"],
        "paused"
    );
    assert_eq!(owner.get("/api/jobs").await.ok()["jobs"], json!([]));
    assert_eq!(owner.get("/api/jobs?include_disabled=true").await.ok()["jobs"][0]["id"], job["id"]);
    owner.post(&format!("{path}/resume"), json!({})).await.ok();
    owner.send("PATCH", &path, json!({"prompt": "Weather"})).await.ok();
    owner.post(&format!("{path}/run"), json!({})).await.ok();
    hermes_cron::Scheduler::new(world.jobs.clone(), world.agent.clone()).tick().await.unwrap();
    assert!(text(&owner.get(&path).await.ok()["last_output"]["output"]).contains("re: "));
    assert!(world.last_seen()[0].contains("Weather"));
    owner.send("DELETE", &path, json!({})).await.ok();
    owner.get(&path).await.refused(404);
}
