//! Fakes of the hosted services. Each keeps text by space, and finds it by shared words.
//!
//! `sdks.rs` has the official SDKs vouch for those of Honcho, Mem0, Supermemory and Hindsight.

use hermes_text::keywords;
use serde_json::{Value, json};

use super::server::{Answer, KEY, Request, Server};

const NOW: &str = "2026-01-02T03:04:05Z";

/// Pairs of a space and a text. An item's id is its position.
#[derive(Default)]
pub(super) struct Shelf(Vec<(String, String)>);

impl Shelf {
    fn put(&mut self, space: &str, text: &Value) {
        self.0.push((space.into(), text.as_str().unwrap().into()));
    }

    fn put_each(&mut self, space: &str, list: &Value) {
        list.as_array().unwrap().iter().for_each(|item| self.put(space, &item["content"]));
    }

    /// With no query, everything in the space.
    fn find(
        &self,
        space: &str,
        query: &Value,
        shape: impl Fn(String, &str) -> Value,
    ) -> Vec<Value> {
        let words = query.as_str().map(keywords);
        let matches = |text: &str| {
            words
                .as_ref()
                .is_none_or(|words| keywords(text).iter().any(|word| words.contains(word)))
        };
        let items =
            self.0.iter().enumerate().filter(|(_, item)| item.0 == space && matches(&item.1));
        items.map(|(id, item)| shape(id.to_string(), &item.1)).collect()
    }

    fn has(&self, space: &str) -> bool {
        self.0.iter().any(|item| item.0 == space)
    }

    fn clear(&mut self, prefix: &str) {
        self.0.retain(|item| !item.0.starts_with(prefix));
    }
}

pub(super) type Fake = fn(&mut Shelf, &Request) -> Answer;

pub(super) async fn serve(fake: Fake) -> Server {
    let mut shelf = Shelf::default();
    Server::start(move |request| fake(&mut shelf, request)).await
}

fn refusal(status: u16) -> Answer {
    (status, json!({"detail": "refused"}))
}

fn lacks_key(request: &Request, scheme: &str) -> bool {
    request.header("authorization") != format!("{scheme} {KEY}")
}

pub(super) fn mem0(shelf: &mut Shelf, request: &Request) -> Answer {
    let (body, route) = (&request.body, request.route());
    let hosted = route[1].starts_with('v');
    if if hosted { lacks_key(request, "Token") } else { request.header("x-api-key") != KEY } {
        return refusal(401);
    }
    let answer = match route[..] {
        ["GET", "v1", "ping", ""] => json!({"org_id": "o", "project_id": "p", "user_email": null}),
        ["POST", "v3", "memories", "add", ""] | ["POST", "memories"] => {
            shelf.put_each(body["user_id"].as_str().unwrap(), &body["messages"]);
            json!({"status": "PENDING", "event_id": "1"})
        }
        ["POST", "v3", "memories", "search", ""] | ["POST", "search"] => {
            let shape = |id, text: &str| json!({"id": id, "memory": text, "score": 0.9});
            json!({"results": shelf.find(body["filters"]["user_id"].as_str().unwrap(), &body["query"], shape)})
        }
        ["DELETE", "v1", "memories", ""] | ["DELETE", "memories"] => {
            shelf.clear(&request.query["user_id"]);
            json!({"message": "deleted"})
        }
        _ => return refusal(404),
    };
    (200, answer)
}

pub(super) fn supermemory(shelf: &mut Shelf, request: &Request) -> Answer {
    let body = &request.body;
    let answer = match request.route()[..] {
        _ if lacks_key(request, "Bearer") => return refusal(401),
        ["POST", "ns", space, "document"] => {
            shelf.put(space, &body["content"]);
            json!({"id": "1", "status": "queued"})
        }
        ["POST", "ns", space, "search"] => {
            let shape = |id, text: &str| {
                json!({"id": id, "chunk": text, "similarity": 0.9, "metadata": {}, "isLatest": true,
                    "isInference": false, "system": {"updatedAt": NOW, "createdAt": NOW}})
            };
            json!({"results": shelf.find(space, &body["query"], shape), "searchTime": 1.0})
        }
        ["POST", "ns", space, "profile"] => {
            let facts =
                shelf.find(space, &json!("prefer"), |id, text| json!({"id": id, "memory": text}));
            json!({"profile": {"static": facts, "dynamic": [], "buckets": {}}})
        }
        ["DELETE", "ns", space] if shelf.has(space) => {
            shelf.clear(space);
            json!({"status": "deleted", "namespace": space, "deletedDocumentsCount": 1, "deletedMemoriesCount": 1})
        }
        _ => return refusal(404),
    };
    (200, answer)
}

pub(super) fn hindsight(shelf: &mut Shelf, request: &Request) -> Answer {
    let body = &request.body;
    let answer = match request.route()[..] {
        _ if lacks_key(request, "Bearer") => return refusal(401),
        ["POST", "v1", "default", "banks", bank, "memories"] => {
            shelf.put_each(bank, &body["items"]);
            json!({"success": true, "bank_id": bank, "items_count": 1, "async": true})
        }
        ["POST", "v1", "default", "banks", bank, "memories", "recall"] if shelf.has(bank) => {
            json!({"results": shelf.find(bank, &body["query"], |id, text| json!({"id": id, "text": text}))})
        }
        ["DELETE", "v1", "default", "banks", bank] => {
            shelf.clear(bank);
            json!({"success": true})
        }
        _ => return refusal(404),
    };
    (200, answer)
}

pub(super) fn honcho(shelf: &mut Shelf, request: &Request) -> Answer {
    let (body, route) = (&request.body, request.route());
    let workspace = route.get(3).copied().unwrap_or_default();
    let [said, concluded, sessions] =
        ["said", "concluded", "sessions"].map(|kind| format!("{workspace}/{kind}"));
    let record = |id: &str, fields: Value| {
        let mut record = json!({"id": id, "workspace_id": workspace, "created_at": NOW});
        record.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        record
    };
    let message = |id: String, text: &str| {
        record(
            &id,
            json!({"content": text, "peer_id": "user", "session_id": "s", "metadata": {}, "token_count": 1}),
        )
    };
    let conclusion = |id: String, text: &str| json!({"id": id, "content": text, "observer_id": "hermes", "observed_id": "user", "created_at": NOW});
    let session =
        |id: &str| record(id, json!({"is_active": true, "metadata": {}, "configuration": {}}));
    let id = body["id"].as_str().unwrap_or_default();
    let answer = match (route[0], route.get(4..).unwrap_or_default()) {
        _ if lacks_key(request, "Bearer") => return refusal(401),
        _ if route == ["POST", "v3", "workspaces"] => {
            shelf.put(&format!("{id}/"), &body["id"]);
            json!({"id": id, "metadata": {}, "configuration": {}, "created_at": NOW})
        }
        _ if route[1..3] != ["v3", "workspaces"] || !shelf.has(&format!("{workspace}/")) => {
            return refusal(404);
        }
        ("POST", ["peers"]) => record(id, json!({"metadata": {}, "configuration": {}})),
        ("POST", ["sessions"]) => {
            shelf.put(&sessions, &body["id"]);
            session(id)
        }
        ("POST", ["sessions", "list"]) => {
            let items = shelf.find(&sessions, &Value::Null, |_, id| session(id));
            json!({"total": items.len(), "items": items, "page": 1, "size": 50, "pages": 1})
        }
        ("POST", ["sessions", _, "messages"]) => {
            shelf.put_each(&said, &body["messages"]);
            shelf.find(&said, &Value::Null, message).into()
        }
        ("POST", ["peers", _, "search"]) => shelf.find(&said, &body["query"], message).into(),
        ("GET", ["peers", peer, "context"]) => {
            let lines =
                shelf.find(&said, &json!(request.query["search_query"]), |_, text| text.into());
            let lines: Vec<_> = lines.iter().filter_map(Value::as_str).collect();
            json!({"peer_id": peer, "target_id": request.query["target"], "representation": lines.join("\n"), "peer_card": null})
        }
        ("POST", ["conclusions"]) => {
            shelf.put_each(&concluded, &body["conclusions"]);
            shelf.find(&concluded, &Value::Null, conclusion).into()
        }
        ("POST", ["conclusions", "query"]) => {
            shelf.find(&concluded, &body["query"], conclusion).into()
        }
        ("DELETE", ["sessions", _]) => {
            shelf.clear(&sessions);
            json!({})
        }
        ("DELETE", []) if shelf.has(&sessions) => return refusal(409),
        ("DELETE", []) => {
            shelf.clear(&format!("{workspace}/"));
            json!({})
        }
        _ => return refusal(404),
    };
    (200, answer)
}

/// There is no SDK: this follows the open-source server's documented routes and refusals.
pub(super) fn retaindb(shelf: &mut Shelf, request: &Request) -> Answer {
    let (body, user) = (&request.body, request.body["user_id"].as_str().unwrap_or_default());
    let memory = |id, text: &str| json!({"id": id, "content": text});
    let answer = match request.route()[..] {
        _ if lacks_key(request, "Bearer") || request.header("x-api-key") != KEY => {
            return refusal(401);
        }
        ["POST", ..] if !body["project"].is_string() => return refusal(400),
        ["POST", "v1", "memory", "ingest", "session"] => {
            if !body["messages"][0]["timestamp"].as_str().unwrap().ends_with('Z') {
                return refusal(400);
            } else if body["write_mode"] != "async" {
                return refusal(403);
            }
            shelf.put_each(user, &body["messages"]);
            return (202, json!({"job_id": "1"}));
        }
        ["POST", "v1", "memory"] => {
            shelf.put(user, &body["content"]);
            json!({"success": true, "memory_id": "1"})
        }
        ["POST", "v1", "memory", "search"] => {
            json!({"results": shelf.find(user, &body["query"], |id, text| json!({"memory": memory(id, text)}))})
        }
        ["GET", "v1", "memory", "profile", user] => {
            json!({"memories": shelf.find(user, &Value::Null, memory)})
        }
        ["DELETE", "v1", "memory", id] => {
            shelf.0[id.parse::<usize>().unwrap()].0.clear();
            json!({"success": true})
        }
        _ => return refusal(404),
    };
    (200, answer)
}

/// As on the real server, a session's messages become memories only when it is committed, and go
/// to the user's own folder unless its policy forbids that.
pub(super) fn openviking(shelf: &mut Shelf, request: &Request) -> Answer {
    let body = &request.body;
    let peers = format!("viking://~/peers/{}/memories", request.header("x-openviking-actor-peer"));
    let result = match request.route()[..] {
        _ if lacks_key(request, "Bearer") => return refusal(401),
        ["POST", "api", "v1", "sessions"] => {
            if body["memory_policy"]["self"]["enabled"] == false {
                shelf.put("peer-only", &body["session_id"]);
            }
            json!({})
        }
        ["POST", "api", "v1", "sessions", id, "messages", "batch"] => {
            shelf.put_each(id, &body["messages"]);
            json!({})
        }
        ["POST", "api", "v1", "sessions", id, "commit"] if shelf.has(id) => {
            let peer_only = shelf.0.contains(&("peer-only".into(), id.into()));
            for item in shelf.0.iter_mut().filter(|item| item.0 == id) {
                item.0 = if peer_only { peers.clone() } else { "viking://~/memories".into() };
            }
            json!({})
        }
        ["GET", "api", "v1", "sessions"] => {
            shelf.find("peer-only", &Value::Null, |_, id| json!({"session_id": id})).into()
        }
        ["POST", "api", "v1", "content", "write"]
            if body["uri"].as_str().unwrap().starts_with(&peers) =>
        {
            shelf.put(&peers, &body["content"]);
            json!({})
        }
        ["POST", "api", "v1", "search", "find"] => {
            let find = |target: &Value| {
                shelf.find(
                    target.as_str().unwrap(),
                    &body["query"],
                    |_, text| json!({"abstract": text}),
                )
            };
            json!({"memories": body["target_uri"].as_array().unwrap().iter().flat_map(find).collect::<Vec<_>>()})
        }
        ["DELETE", "api", "v1", "fs"] if request.header("x-openviking-actor-peer").is_empty() => {
            shelf.clear(&request.query["uri"]);
            json!({})
        }
        _ => return refusal(404),
    };
    (200, json!({"status": "ok", "result": result}))
}
