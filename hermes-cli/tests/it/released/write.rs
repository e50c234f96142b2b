//! Fills a home as its users would. `read.rs` looks for the same values, part by part.

use std::sync::OnceLock;

use hermes_testkit::Fault;
use serde_json::json;

use super::model::{PUPIL, call, calls};
use super::world::{GROUP, GUEST, OWNER, World};
use crate::api::{Gateway, KEY};
use crate::dashboard::Running;
use crate::evolve::{WEAK, cases};
use crate::gateway::chat;
use crate::support::wait_until;

/// Let in by a pairing code.
pub(super) const PAIRED: i64 = 33;
/// One white pixel.
const GIF: &[u8] =
    b"GIF89a\x01\0\x01\0\x80\0\0\xff\xff\xff\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";

/// The archive of a home that the present binary has written.
pub(super) fn fresh() -> &'static [u8] {
    static HOME: OnceLock<Vec<u8>> = OnceLock::new();
    HOME.get_or_init(|| {
        let world = World::new();
        // The gateway is killed, so it is not last: later commands fold in SQLite's logs.
        for part in [notes, skills, hub, evolve, sessions, gateway, jobs, external_memory, rest] {
            part(&world);
        }
        for file in ["gateway.pid", "gateway_state.json"] {
            let text = world.sandbox.read(file).replace(env!("CARGO_BIN_EXE_hermes"), "hermes");
            world.sandbox.write(file, text);
        }
        world.pack()
    })
}

pub(super) fn skill(name: &str, body: &str) -> String {
    format!("---\nname: {name}\ndescription: How to {name}.\n---\n{body}\n")
}

pub(super) fn evolving(subject: &str) -> String {
    let models = ["task", "reflection", "judge"].map(|role| format!("--{role}-model {PUPIL}"));
    let rest = "--eval set.jsonl --metric exact -t none --concurrency 1 --no-pr --yes";
    format!("evolve {subject} {} {rest}", models.join(" "))
}

fn notes(world: &World) {
    // Not UTF-8, so the first change leaves a copy of the bytes.
    world.sandbox.write("memories/USER.md", b"Runs a caf\xe9");
    for (list, kept, removed) in [
        ("--target memory", "The ferry leaves at nine", "The ferry leaves at eight"),
        ("--target user", "Keeps bees", "Keeps goats"),
        ("--user ana", "Plays the oboe", "Plays the flute"),
    ] {
        world.ok(&format!("memory add {list} '{removed}'"));
        world.ok(&format!("memory add {list} '{kept}'"));
        world.ok(&format!("memory remove {list} '{removed}'"));
    }
    // A name that cannot be a folder's is kept in a file.
    world.ok("memory add --user tg:7 'Collects shells'");
}

fn skills(world: &World) {
    world.sandbox.write("skills/brew/SKILL.md", skill("brew", "Warm the pot."));
    let create = |name| {
        let content = skill(name, "Use a bowline.");
        call("skill_manage", json!({"action": "create", "name": name, "content": content}))
    };
    let patch = |name, old, new| {
        let patch = json!({"action": "patch", "name": name, "old_string": old, "new_string": new, "reason": "it went wrong"});
        call("skill_manage", patch)
    };
    let view = call("skill_view", json!({"name": "moor"}));
    let (knot, pot) = (patch("moor", "bowline", "cleat hitch"), patch("brew", "Warm", "Scald"));
    world.chat(&[], &[&create("moor"), &view, &knot, &pot]);
    world.sandbox.write("skills/fax/SKILL.md", skill("fax", "Dial first."));
    world.ok("curator pin moor");
    world.ok("curator run");
    world.ok("curator archive fax");
    // Otherwise it would set to work when a kept home is opened, months later.
    world.ok("curator pause");
    // One more session would make it a recurring procedure.
    for _ in 0..2 {
        world.ask(&procedure());
    }
}

pub(super) fn procedure() -> String {
    calls(&["pwd", "true", "echo swept"].map(|command| ("terminal", json!({"command": command}))))
}

fn hub(world: &World) {
    world.github.put("acme/kit", "skills/knit/SKILL.md", skill("knit", "Cast on."));
    world.ok("skills tap add acme/kit");
    world.ok("skills browse");
    world.ok("skills install acme/kit/knit");
}

fn evolve(world: &World) {
    world.put("set.jsonl", cases(10));
    world.sandbox.write("SOUL.md", "Repeat the user's word.\n");
    world.ok(&evolving("SOUL.md"));
    // A run that meets its cap keeps its checkpoint.
    world.sandbox.write("skills/echo/SKILL.md", WEAK);
    world.ok(&format!("{} --max-calls 4", evolving("echo")));
}

fn sessions(world: &World) {
    world.put("log.txt", "Calm.");
    world.put("pixel.gif", GIF);
    let plan = call("todo", json!({"todos": [{"id": "1", "content": "Paint the hull"}]}));
    let write = |text| call("write_file", json!({"path": "log.txt", "content": text}));
    let opening = ["The heron nests by the weir", "/title Voyage", &plan, "Never mind", "/undo"];
    let files = [&write("Windy."), &write("Stormy."), "/rollback 1"];
    world.chat(&["--skills", "brew"], &[&opening[..], &files].concat());

    let delegate = call("delegate_task", json!({"goal": "say The anchor holds"}));
    world.chat(&[], &["/image pixel.gif", "Our flag", "/title Flag", &delegate, "/branch Fork"]);
    world.chat(&["--provider", "custom:thinker"], &["When is high water?", "/title Thought"]);

    let tables = format!("Spring tides at Ushant: {}", "ebb and flow, ".repeat(200));
    world.chat(&[], &["Tides", "/title Tables", &tables, "say Read.", "say Done.", "/compress"]);

    // Only this once, or every later turn would recall by meaning.
    world.ok("config set sessions.embeddings.provider openai");
    world.ok("sessions search bird");
    world.ok("config unset sessions.embeddings.provider");
}

fn gateway(world: &World) {
    let (telegram, gateway) = (&world.telegram, Gateway::start(&world.sandbox));
    let job =
        json!({"action": "create", "name": "stretch", "schedule": "every 2h", "prompt": "Stretch"});
    let fact = json!({"action": "add", "content": "Rows on Sundays"});
    telegram.write(GUEST, &calls(&[("cronjob", job), ("fact_store", fact)]));
    telegram.write(OWNER, "The spare key is under the buoy");
    telegram.send(GROUP, OWNER, json!({"text": "/sethome@hermes_test_bot"}));
    telegram.send(GROUP, OWNER, json!({"text": "@hermes_test_bot The regatta is in June"}));
    let offer = chat(telegram, PAIRED, "Hello");
    world.ok(&format!("pairing approve telegram {}", offer.rsplit(' ').next().unwrap()));
    chat(telegram, 44, "Let me in too");
    api(world, &gateway);
    for (chat, answer) in [(GUEST, "fact_id"), (OWNER, "Noted."), (GROUP, "Noted.")] {
        world.hear(chat, answer);
    }

    // What a crash leaves: an open question, a message behind it, and a reply with a file unsent.
    telegram.intercept(|method, _| (method == "sendDocument").then_some(Fault::RetryAfter(600)));
    telegram.write(OWNER, "say MEDIA:log.txt");
    telegram.write(PAIRED, &call("clarify", json!({"question": "Which berth?"})));
    world.hear(PAIRED, "Which berth?");
    telegram.write(PAIRED, "/title Next in line");
    wait_until(|| !telegram.calls("sendDocument").is_empty() && telegram.unconfirmed() == 0);
}

fn api(world: &World, gateway: &Gateway) {
    let token = world.ok("api token create ana").trim().to_owned();
    let made = |token, request, body, id| {
        let (status, answer) = gateway.send(token, request, body);
        answer[id].as_str().unwrap_or_else(|| panic!("{status} {answer}")).to_owned()
    };
    let response = made(&token, "POST /v1/responses", json!({"input": "say Stored"}), "id");
    // PostgreSQL's text cannot hold U+0000, so there it is stored in an escape of ours.
    let input = json!({"input": "say Ran\nzero\0byte", "session_id": "chosen"});
    let run = made(KEY, "POST /v1/runs", input, "run_id");
    let status = || gateway.send(KEY, &format!("GET /v1/runs/{run}"), json!({})).1["status"].take();
    wait_until(|| status() == "completed");
    world.put("api.json", json!({"token": token, "response": response, "run": run}).to_string());
}

fn jobs(world: &World) {
    world.ok("cron create @yearly 'say All is well' --name plain");
    // The original would run these wrongly, so they go in the other file.
    world
        .ok("cron create '0 8 * * 1-5' 'say Namaste' --name zoned --tz Asia/Kolkata --max-turns 7");
    world.ok("cron run plain");
    world.ok("cron run zoned");
    world.ok("cron pause zoned");
    world.ok("cron pause stretch");
}

fn external_memory(world: &World) {
    world
        .ask(&call("fact_store", json!({"action": "add", "content": "The boat is called Petrel"})));
    world.ok("config set memory.provider mem0");
    for (status, message) in [(422, "This is refused for good"), (401, "I prefer oolong tea")] {
        world.service.answer_memory_with(status);
        world.ask(message);
        world.run("memory sync");
    }
    world.ok("config set memory.provider holographic");
}

fn rest(world: &World) {
    world.ok("profile create work --description 'For the office'");
    drop(Running::start(&world.sandbox));
    world.ok("api token list");
}
