//! What goes over the wire.

use hermes_testkit::{ModelServer, Reply};
use serde_json::json;

use crate::whole_agent::{builder, write};

fn home() -> tempfile::TempDir {
    let home = tempfile::tempdir().unwrap();
    let dir = home.path();
    write(
        dir,
        "memories/MEMORY.md",
        "The project builds with cargo.\n§\nReleases are on Thursdays.",
    );
    write(dir, "memories/USER.md", "Prefers short answers.");
    write(
        dir,
        "skills/ops/rotate-logs/SKILL.md",
        "---\nname: rotate-logs\ndescription: Rotate the service logs.\n---\nRun logrotate.\n",
    );
    write(dir, "CONTEXT.md", "Use tabs.");
    write(dir, "notes.txt", "The release is on 14 March.\n");
    home
}

#[tokio::test]
async fn the_system_prompt_and_the_request_body_are_pinned() {
    let home = home();
    let server = ModelServer::new([
        Reply::call("read_file", json!({"path": "notes.txt"})),
        Reply::text("14 March"),
    ]);
    let agent = builder(&server, home.path())
        .await
        .soul("You are Ada.")
        .instructions("Answer in English.")
        .context_files(home.path());
    let session = agent.build().unwrap().session().id("pinned").start().await.unwrap();
    session.send("What date is in notes.txt?").await.unwrap();

    let neutral = |text: String| {
        let dir = home.path().canonicalize().unwrap();
        text.replace(dir.to_str().unwrap(), "[dir]").replace(std::env::consts::OS, "[os]")
    };
    let mut body = server.requests().remove(1);
    let system = std::mem::replace(&mut body["messages"][0]["content"], json!("[system prompt]"));
    insta::assert_snapshot!("system_prompt", neutral(system.as_str().unwrap().into()));
    insta::assert_snapshot!("request_body", neutral(serde_json::to_string_pretty(&body).unwrap()));
}

#[tokio::test]
async fn each_request_begins_with_the_one_before_it_and_a_new_note_waits_for_the_next_session() {
    let home = home();
    let server = ModelServer::new([
        Reply::call(
            "memory",
            json!({"target": "user", "action": "add", "content": "Has a cat named Miso."}),
        ),
        Reply::call("skill_view", json!({"name": "rotate-logs"}))
            .and_call("terminal", json!({"command": "echo hi"})),
        Reply::text("Done"),
        Reply::text("Still here"),
        Reply::text("Back again"),
        Reply::text("Miso"),
    ]);
    let agent = || async { builder(&server, home.path()).await.build().unwrap() };
    let session = agent().await.session().start().await.unwrap();
    session.send("Remember my cat, then rotate the logs").await.unwrap();
    session.send("Are you there?").await.unwrap();
    agent()
        .await
        .session()
        .resume_latest()
        .await
        .unwrap()
        .send("And after a restart?")
        .await
        .unwrap();
    agent().await.session().start().await.unwrap().send("Hello").await.unwrap();

    let requests = server.requests();
    for pair in requests[..5].windows(2) {
        assert_eq!(pair[0]["tools"].to_string(), pair[1]["tools"].to_string());
        let (before, after) = (pair[0]["messages"].to_string(), pair[1]["messages"].to_string());
        assert!(after.starts_with(before.strip_suffix(']').unwrap()), "{before}\n{after}");
    }
    let knows_the_cat = |index: usize| requests[index]["messages"][0].to_string().contains("Miso");
    assert_eq!((knows_the_cat(4), knows_the_cat(5)), (false, true));
}
