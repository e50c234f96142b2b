//! Finds and uses what `write.rs` put in a home, whichever release it was that wrote it.

use serde_json::{Value, json};

use super::model::{SUMMARY, call};
use super::service::THOUGHT;
use super::world::{GROUP, GUEST, OWNER, World};
use super::write::{PAIRED, evolving, procedure, skill};
use crate::api::{Gateway, KEY};
use crate::evolve::RULE;
use crate::support::{said, wait_until};

/// Whether what expires must still be there.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Age {
    Fresh,
    Unknown,
}

pub(super) fn check(world: &World, age: Age) {
    for part in [sessions, notes, jobs, external_memory, hub, evolve, rest] {
        part(world);
    }
    gateway(world, age);
    // Last, as it ends by going back to a snapshot.
    skills(world);
}

#[track_caller]
fn has(text: impl ToString, wanted: &[&str]) {
    let text = text.to_string();
    for wanted in wanted {
        assert!(text.contains(wanted), "`{wanted}` is not in:\n{text}");
    }
}

#[track_caller]
fn named(rows: &Value, name: &str) -> Value {
    let row = rows.as_array().unwrap().iter().find(|row| row["name"] == name);
    row.unwrap_or_else(|| panic!("`{name}` is not in {rows:#}")).clone()
}

fn sessions(world: &World) {
    let found = |query| world.json(&format!("sessions search {query}"));
    has(&found("herons")[0], &["The heron nests by the weir"]);
    // Compression took this out of the context, and not out of the record.
    has(&found("Ushant")[0], &["Spring tides"]);
    has(world.ok("sessions export --session-id Thought"), &[THOUGHT]);
    has(world.json("sessions list --all --limit 99"), &["subagent"]);

    world.ok("memory add 'Added since'");
    let resumed = |title: &str, more: &[&str]| {
        let message = format!("Back in {title}");
        let shown = world.chat(&["--resume", title], &[&[&*message], more].concat());
        (world.request_for(&message), shown)
    };
    let (request, shown) = resumed("Voyage", &[&call("todo", json!({})), "/rollback 3"]);
    let prompt = &said(&request, "system")[0];
    has(prompt, &["The ferry leaves at nine", "Warm the pot."]);
    assert!(!prompt.contains("Added since"), "the prompt is not the frozen one");
    has(&request, &["The heron nests", "write_file", "Stormy.", "has rolled back changes"]);
    assert!(!request.to_string().contains("Never mind"), "an undone message is back");
    has(shown, &["Paint the hull"]);
    assert_eq!(world.get("log.txt"), "Calm.");

    has(resumed("Fork", &[]).0, &["data:image/gif;base64,R0lGODlh", "The anchor holds"]);
    has(resumed("Thought", &[]).0, &["At noon."]);
    let compressed = resumed("Tables", &[]).0;
    has(&compressed, &[SUMMARY, "Done."]);
    assert!(!compressed.to_string().contains("Ushant"), "the summarised messages are back");

    world.ok("config set sessions.embeddings.provider openai");
    has(found("bird"), &["The heron nests by the weir"]);
    world.ok("config unset sessions.embeddings.provider");
}

fn notes(world: &World) {
    for (target, user, kept, removed) in [
        ("memory", "", "The ferry leaves at nine", "The ferry leaves at eight"),
        ("user", "", "Keeps bees", "Keeps goats"),
        ("user", "--user ana", "Plays the oboe", "Plays the flute"),
    ] {
        let history = world.json(&format!("memory history --target {target} {user}"));
        assert_eq!(history[0]["text"], removed);
        world.ok(&format!("memory restore {} {user}", history[0]["id"]));
        has(world.json(&format!("memory show --target {target} {user}")), &[kept, removed]);
    }
    has(world.json("memory status"), &["Runs a café", "Collects shells", "tg:7"]);
}

fn jobs(world: &World) {
    let jobs = world.json("cron list");
    let (zoned, guests) = (named(&jobs, "zoned"), named(&jobs, "stretch"));
    has(zoned, &["0 8 * * 1-5", "Asia/Kolkata", r#""max_turns":7"#, "paused"]);
    has(guests, &["Stretch", &format!("telegram:{GUEST}")]);
    for (job, answer) in [("plain", "All is well"), ("zoned", "Namaste")] {
        let runs = world.json(&format!("cron history {job}"));
        assert_eq!(runs[0]["status"], "ok");
        has(&runs[0]["output"], &[answer]);
        assert_eq!(world.ok(&format!("cron run {job}")).trim(), answer);
    }
}

fn external_memory(world: &World) {
    has(world.ask(&call("fact_store", json!({"action": "list"}))), &["called Petrel"]);
    world.ok("config set memory.provider mem0");
    assert_eq!(world.ok("memory sync"), "0 writes are waiting.\n");
    has(world.service.received(), &["I prefer oolong tea"]);
    world.ok("config set memory.provider holographic");
}

fn hub(world: &World) {
    assert_eq!(world.json("skills tap list")[0]["repo"], "acme/kit");
    // It is replaced only if it still has the hash that was recorded.
    for step in ["Cast on.", "Cast off."] {
        world.github.put("acme/kit", "skills/knit/SKILL.md", skill("knit", step));
    }
    assert_eq!(world.ok("skills update"), "Updated `knit`.\n");
    has(world.ok("skills view knit"), &["Cast off."]);
}

fn evolve(world: &World) {
    let before = world.model.requests().len();
    let spent = world.json(&evolving("echo"))["report"]["spent"]["calls"].take();
    assert_eq!(spent, world.model.requests().len() - before + 4, "the checkpoint was not used");

    let run = world.sandbox.home().join("evolve/soul-md").read_dir().unwrap().next().unwrap();
    std::fs::copy(run.unwrap().path().join("cases.jsonl"), world.in_work("kept.jsonl")).unwrap();
    world.ok("evolve echo --eval kept.jsonl --metric exact --dry-run");
    world.ok("skills proposals accept SOUL.md");
    has(world.sandbox.read("SOUL.md"), &[RULE]);
}

fn rest(world: &World) {
    assert_eq!(world.json("profile show work")["description"], "For the office");
    has(world.ok("dashboard --status"), &["not running"]);
    has(world.ask(&call("mcp__tides__next", json!({}))), &["Ebb at six."]);
    // The config allows it by the name of its risk.
    let risky = call("terminal", json!({"command": "mkdir spare && rm -rf spare"}));
    has(world.ask(&risky), &[r#""exit_code":0"#]);
}

fn gateway(world: &World, age: Age) {
    let (telegram, gateway) = (&world.telegram, Gateway::start(&world.sandbox));
    telegram.write(OWNER, "Where is it?");
    telegram.write(GUEST, &call("fact_store", json!({"action": "list"})));
    telegram.send(GROUP, OWNER, json!({"text": "@hermes_test_bot When is it?"}));
    api(world, &gateway, age);

    let file = || telegram.messages(OWNER).into_iter().find_map(|message| message.file);
    wait_until(|| file().is_some());
    assert_eq!(file().unwrap(), ("log.txt".into(), b"Windy.".into()));
    world.hear(PAIRED, "interrupted");
    world.hear(PAIRED, "Next in line");
    world.hear(GUEST, "Rows on Sundays");
    for (chat, message, earlier) in
        [(OWNER, "Where is it?", "under the buoy"), (GROUP, "When is it?", "in June")]
    {
        world.hear(chat, "Noted.");
        let sent = said(&world.request_for(message), "user");
        has(sent[0].lines().next().unwrap(), &[earlier]);
    }
    world.ok("send -t telegram 'For the home chat'");
    world.hear(GROUP, "For the home chat");

    let pairings = world.json("pairing list");
    assert_eq!(pairings["approved"][0]["user_id"], PAIRED.to_string());
    assert!(age != Age::Fresh || pairings["pending"][0]["user_id"] == "44", "{pairings}");
}

fn api(world: &World, gateway: &Gateway, age: Age) {
    let ids: Value = serde_json::from_str(&world.get("api.json")).unwrap();
    let [token, response, run] = ["token", "response", "run"].map(|id| ids[id].as_str().unwrap());
    let get = |token, path: &str| gateway.send(token, &format!("GET {path}"), json!({}));
    has(get(token, "/api/notes/user").1, &["Plays the oboe"]);
    has(get(KEY, "/api/sessions/chosen/messages").1, &[r"zero\u0000byte"]);
    for (token, path, text) in [
        (token, format!("/v1/responses/{response}"), "Stored"),
        (KEY, format!("/v1/runs/{run}"), "Ran"),
    ] {
        match get(token, &path) {
            (404, _) if age != Age::Fresh => {}
            (_, found) => has(found, &[text, "completed"]),
        }
    }
}

fn skills(world: &World) {
    let history = world.json("skills history moor");
    assert_eq!(history[0]["evidence"]["uses"], 1, "{history:#}");
    has(&history[1], &["it went wrong"]);
    assert_eq!(named(&world.json("skills list"), "moor")["pinned"], true);
    world.ok("skills rollback moor");
    has(world.ok("skills view moor"), &["Use a bowline."]);
    world.ok("skills proposals accept brew");
    has(world.ok("skills view brew"), &["Scald the pot."]);
    world.ok("curator restore fax");
    has(world.ok("skills view fax"), &["Dial first."]);

    let proposals = || world.json("skills proposals").as_array().unwrap().len();
    let before = proposals();
    world.ask(&procedure());
    assert_eq!(proposals(), before + 1, "the third session did not make it a procedure");

    has(world.ok("curator status"), &["paused", "run 1"]);
    world.ok("curator rollback");
    has(world.ok("skills view moor"), &["Use a cleat hitch."]);
}
