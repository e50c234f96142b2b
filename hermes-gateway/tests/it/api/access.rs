//! Who may reach what.

use hermes_core::providers::testing::ScriptedReply;
use hermes_gateway::api::{Api, Tokens};
use hermes_gateway::{GatewayErrorKind, RecordQuery};
use serde_json::json;

use super::support::*;

/// The method and path of every route in the document.
fn routes() -> Vec<(String, String)> {
    let paths = Api::openapi()["paths"].as_object().unwrap().iter();
    paths
        .flat_map(|(path, item)| {
            item.as_object().unwrap().keys().map(|m| (m.to_uppercase(), path.clone()))
        })
        .collect()
}

#[tokio::test]
async fn every_route_but_health_refuses_a_missing_wrong_or_revoked_token() {
    let world = World::echoing();
    let (owner, revoked) = (world.owner(), world.guest("ana").await);
    revoked.get("/v1/models").await.ok();
    let tokens = Tokens::new(world.store.clone());
    tokens.revoke(&tokens.list().await.unwrap()[0].id).await.unwrap();
    let mut nobody = owner.clone();
    nobody.headers.clear();
    let wrong =
        ["Bearer ", "Bearer sk-hermes-0", KEY, &format!("Bearer {KEY}x"), &format!("Basic {KEY}")];
    let clients = wrong.map(|header| owner.with("authorization", header));

    assert!(routes().len() > 50);
    for (method, path) in routes() {
        for client in clients.iter().chain([&nobody, &revoked]) {
            let answer =
                client.send(&method, &path.replace(['{', '}'], ""), say("hi", false)).await;
            match path.as_str() {
                "/health" | "/v1/health" => assert_eq!(answer.ok()["status"], "ok"),
                _ => assert_eq!(answer.refused(401)["code"], "invalid_api_key"),
            }
        }
    }
    assert_eq!(world.calls(), 0);
}

#[tokio::test]
async fn every_route_keeps_one_users_data_from_another() {
    for victim_is_owner in [false, true] {
        let replies = ["zebra".into(), launch(true), "mine".into()];
        let world =
            World::new(replies.into_iter().chain((0..9).map(|_| ScriptedReply::text("ok"))));
        let victim = if victim_is_owner { world.owner() } else { world.guest("ana").await };
        let made = victim.post("/v1/responses", json!({"input": "zebra"})).await;
        let (response, session) = (text(&made.ok()["id"]), made.header("x-hermes-session-id"));
        let run = text(&victim.post("/v1/runs", json!({"input": "zebra"})).await.ok()["run_id"]);
        victim.run_in(&run, "waiting_for_approval").await;
        let job = json!({"schedule": "every 2h", "prompt": "zebra"});
        let job = text(&victim.post("/api/jobs", job).await.ok()["job"]["id"]);
        let revision = victim.get("/api/notes/user").await.ok()["revision"].take();
        victim
            .send("PUT", "/api/notes/user", json!({"text": "zebra", "revision": revision}))
            .await
            .ok();

        let bob = world.guest("bob").await;
        for (method, path) in routes() {
            let own = |ids: [(&str, &str); 4]| {
                let (_, id) =
                    ids.iter().find(|(kind, _)| path.contains(&format!("{kind}/{{id}}")))?;
                Some(path.replace("{id}", id))
            };
            let named = own([
                ("sessions", session),
                ("runs", &run),
                ("responses", &response),
                ("jobs", &job),
            ]);
            let body = match method.as_str() {
                "PATCH" => json!({}),
                _ => json!({"message": "hi", "choice": "once", "answer": "yes"}),
            };
            if let Some(path) = named {
                bob.send(&method, &path, body).await.refused(404);
                continue;
            }
            let attempt = async |client: &Client, query: &str, body| {
                client
                    .send(&method, &format!("{}{query}", path.replace(['{', '}'], "")), body)
                    .await
            };
            match (method.as_str(), path.as_str()) {
                ("POST", CHAT) => {
                    attempt(&bob.with("x-hermes-session-id", session), "", say("hi", false))
                        .await
                        .refused(403);
                }
                ("POST", "/v1/responses" | "/v1/runs") => {
                    attempt(&bob, "", json!({"input": "hi", "previous_response_id": response}))
                        .await
                        .refused(404);
                    bob.post("/v1/runs", json!({"input": "hi", "session_id": session}))
                        .await
                        .refused(403);
                }
                ("POST", "/api/sessions") => {
                    drop(attempt(&bob, "", json!({"id": session})).await.refused(409))
                }
                ("POST", "/api/jobs") => {
                    let job = json!({"schedule": "every 2h", "prompt": "hi"});
                    assert_eq!(attempt(&bob, "", job).await.ok()["job"]["user"], "bob");
                }
                (_, "/api/notes/user") => {
                    attempt(&bob, "?user=ana", json!({"text": "", "revision": ""}))
                        .await
                        .refused(403);
                    assert_eq!(bob.get(&path).await.ok()["text"], "");
                }
                ("GET", "/api/sessions" | "/api/search" | "/api/jobs" | "/v1/runs") => {
                    let found = async |client| {
                        let answer = attempt(client, "?q=zebra", json!({})).await.ok();
                        answer.get("data").unwrap_or(&answer["jobs"]).as_array().unwrap().len()
                    };
                    assert!(found(&victim).await > 0 && found(&bob).await == 0, "{path}");
                }
                // These hold no user's data.
                (
                    "GET",
                    "/health" | "/v1/health" | "/openapi.json" | "/v1/models" | "/v1/models/{id}",
                )
                | ("GET", "/v1/capabilities" | "/v1/skills" | "/v1/toolsets") => {
                    assert!(!attempt(&bob, "", body).await.text.contains("zebra"));
                }
                _ => drop(attempt(&bob, "", body).await.refused(403)),
            }
        }
        assert_eq!((world.calls(), world.launches()), (2, 0));
        victim.run_in(&run, "waiting_for_approval").await;
        victim.get(&format!("/v1/responses/{response}")).await.ok();
        assert_eq!(victim.get(&format!("/api/jobs/{job}")).await.ok()["job"]["enabled"], true);
        assert_eq!(
            victim.get(&format!("/api/sessions/{session}")).await.ok()["session"]["message_count"],
            2
        );
    }
}

#[tokio::test]
async fn the_owner_reads_a_guests_session_but_does_not_speak_in_it() {
    let world = World::echoing();
    let (owner, ana) = (world.owner(), world.guest("ana").await);
    let session = ana.post(CHAT, say("hi", false)).await.header("x-hermes-session-id").to_owned();
    assert_eq!(
        owner.get(&format!("/api/sessions/{session}")).await.ok()["session"]["user_id"],
        "ana"
    );
    owner
        .post(&format!("/api/sessions/{session}/chat"), json!({"message": "hi"}))
        .await
        .refused(403);
}

#[tokio::test]
async fn a_session_key_narrows_the_owners_key_and_never_widens_a_token() {
    let world = World::echoing();
    let user = async |client: Client| client.get("/v1/capabilities").await.ok()["user"].take();
    assert_eq!(user(world.owner().with("x-hermes-session-key", "ana")).await, "api:ana");
    world
        .guest("bob")
        .await
        .with("x-hermes-session-key", "ana")
        .get("/v1/models")
        .await
        .refused(400);
}

#[tokio::test]
async fn a_token_is_stored_only_as_a_hash_and_masked_in_text() {
    let world = World::echoing();
    let tokens = Tokens::new(world.store.clone());
    let (token, secret) = tokens.create("ana").await.unwrap();
    let stored = format!("{:?}", RecordQuery::new("").all(&world.store).await.unwrap());
    assert!(stored.contains("ana") && !stored.contains(&secret.expose()[10..]));
    assert!(!hermes_screen::mask_secrets(secret.expose()).contains(secret.expose()));
    assert_eq!(tokens.list().await.unwrap(), [token]);
    assert_eq!(tokens.revoke("").await.unwrap_err().kind(), GatewayErrorKind::NotFound);
    assert_eq!(tokens.create(" ").await.unwrap_err().kind(), GatewayErrorKind::Invalid);
    assert!(world.builder().key("short").build().unwrap_err().to_string().contains("16"));
}

#[tokio::test]
async fn other_origins_are_allowed_only_when_listed() {
    let world = World::echoing();
    let allowed = async |client: &Client, origin| {
        let mut client =
            client.with("origin", origin).with("access-control-request-method", "POST");
        client.headers.remove("authorization");
        let answer = client.open("OPTIONS", CHAT, ()).await.finish().await;
        answer.header("access-control-allow-origin") == origin
    };
    let listed = Client::of(world.builder().allow_origin("https://chat.example/"));
    assert!(!allowed(&world.owner(), "https://chat.example").await);
    assert!(allowed(&listed, "https://chat.example").await);
    assert!(!allowed(&listed, "https://chat.example.evil").await);
    assert!(world.builder().allow_origin("chat.example").build().is_err());
}

#[tokio::test]
async fn it_works_below_a_path_of_an_axum_app() {
    let world = World::echoing();
    world.owner().post("/api/sessions", json!({"id": "mine"})).await.ok();
    let mut app = axum::Router::new().nest_service("/tenants/{id}/agent", world.owner().api);
    let request = http::Request::get("/tenants/7/agent/api/sessions/mine")
        .header("authorization", format!("Bearer {KEY}"));
    let response = tower_service::Service::call(&mut app, request.body(String::new()).unwrap());
    assert_eq!(response.await.unwrap().status(), 200);
}

#[tokio::test(start_paused = true)]
async fn deleting_a_session_or_forgetting_a_user_leaves_no_copy() {
    let world = World::echoing();
    let ana = world.guest("ana").await;
    let kept = async |word| {
        format!("{:?}", RecordQuery::new("").all(&world.store).await.unwrap()).contains(word)
    };
    for word in ["zebra", "yak"] {
        let response =
            ana.with("idempotency-key", word).post("/v1/responses", json!({"input": word})).await;
        let session = response.header("x-hermes-session-id");
        let run = ana.post("/v1/runs", json!({"input": word, "session_id": session})).await.ok();
        ana.run_in(&text(&run["run_id"]), "completed").await;
        assert!(kept(word).await);
        if word == "yak" {
            ana.send("DELETE", &format!("/api/sessions/{session}"), json!({})).await.ok();
        }
    }
    assert!(kept("zebra").await && !kept("yak").await);
    assert!(hermes_gateway::api::forget_user(&world.store, &"ana".into()).await.unwrap());
    assert!(!kept("zebra").await);
    ana.get("/v1/models").await.refused(401);
}

#[tokio::test(start_paused = true)]
async fn a_guest_cannot_take_all_the_room_and_is_not_told_why_the_model_failed() {
    let failing = ScriptedReply::error(super::completions::failure());
    let world = World::new([failing, ScriptedReply::text("Hm").then_stall(), "Done".into()]);
    let owner = Client::of(world.builder().max_concurrent_runs(2));
    let ana = Client { headers: world.guest("ana").await.headers, ..owner.clone() };
    assert!(
        !text(&ana.post(CHAT, say("hi", false)).await.refused(502)["message"]).contains("line")
    );
    ana.post("/v1/runs", json!({"input": "hi"})).await.ok();
    eventually(async || world.calls() == 2).await;
    ana.post("/v1/runs", json!({"input": "hi"})).await.refused(429);
    owner.post(CHAT, say("hi", false)).await.ok();
}
