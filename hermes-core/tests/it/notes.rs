//! Notes in the loop.

use std::sync::Arc;

use hermes_core::memory::{InMemoryNotes, InMemoryProvider, InMemorySessions, NoteEdit, Notebook};
use hermes_core::providers::testing::{ScriptedProvider, ScriptedReply};
use hermes_core::types::Scope;
use hermes_core::{Agent, Notice, Task, TurnEnd, UserId};
use serde_json::json;

use crate::support::*;

const SHARED: &Scope = &Scope::Shared;
const PORT: &str = "The staging database listens on port 5433.";
const KEEPER: &str = "The staging database is looked after by Priya.";

/// Saves what follows "save", and otherwise answers.
fn saver() -> ScriptedProvider {
    ScriptedProvider::from_fn(|request| {
        let said = request.messages.last().unwrap().own_text().into_owned();
        match said.strip_prefix("save ") {
            Some(fact) => {
                ScriptedReply::call("memory", json!({"target": "memory", "content": fact}))
            }
            None => "ok".into(),
        }
    })
}

/// Fills the notes past 80% in two turns, and returns them with the notices of a third.
async fn fill(merger: &ScriptedProvider) -> (Notebook, Vec<Notice>) {
    let notebook = Notebook::new(InMemoryNotes::new()).with_shared_limit(110);
    let builder = Agent::builder(saver()).memory(notebook.clone());
    let agent = builder.auxiliary(Task::NoteMerge, merger.clone()).build().unwrap();
    let session = agent.session().start().await.unwrap();
    for fact in [PORT, KEEPER] {
        assert!(merger.requests().is_empty());
        session.send(format!("save {fact}")).await.unwrap();
        agent.settle().await;
    }
    let notices = session.send("hello").await.unwrap().notices;
    agent.settle().await;
    (notebook, notices)
}

#[tokio::test]
async fn a_note_is_saved_at_once_and_shown_in_the_next_session() {
    let (model, notebook) = (saver(), Notebook::new(InMemoryNotes::new()));
    let builder = || Agent::builder(model.clone()).memory(notebook.clone());
    let first = start(builder()).await;
    let outcome = first.send(format!("save {PORT}")).await.unwrap();
    assert_eq!(outcome.notices, [Notice::Remembered(PORT.into())]);
    first.send("hello").await.unwrap();
    start(builder()).await.send("hello").await.unwrap();
    let shown: Vec<_> =
        model.requests().iter().map(|request| request.system.contains(PORT)).collect();
    assert_eq!(shown, [false, false, false, true]);
}

#[tokio::test]
async fn notes_past_80_percent_are_merged_unasked_and_can_be_restored() {
    let merged = "Staging database: port 5433, Priya looks after it";
    let merger = ScriptedProvider::new([&*format!(
        "[Sure]\n```json\n{}\n```",
        json!({"entries": [merged]})
    )]);
    let (notebook, notices) = fill(&merger).await;
    assert_eq!(notebook.read(SHARED).await.unwrap().entries, [merged]);
    assert!(
        matches!(&notices[..], [Notice::Remembered(text)] if text.starts_with("Merged 2 notes"))
    );

    let old = notebook.history(SHARED, "5433").await.unwrap();
    notebook.restore(SHARED, old[0].id).await.unwrap();
    assert_eq!(notebook.read(SHARED).await.unwrap().entries, [merged, PORT]);
}

#[tokio::test]
async fn a_merge_that_drops_a_port_is_rejected_and_not_paid_for_again() {
    let merger =
        ScriptedProvider::from_fn(|_| r#"["Priya looks after the staging database"]"#.into());
    let (notebook, notices) = fill(&merger).await;
    assert_eq!(notebook.read(SHARED).await.unwrap().entries, [PORT, KEEPER]);
    assert!(matches!(&notices[..], [Notice::Warning(text)] if text.ends_with("loses 5433")));
    let requests = merger.requests();
    assert_eq!(requests.len(), 2);
    assert!(last_text(&requests[1]).contains("loses 5433"));
}

#[tokio::test]
async fn a_guests_turn_does_not_merge_the_shared_notes() {
    let (model, notebook) = (saver(), Notebook::new(InMemoryNotes::new()).with_shared_limit(110));
    notebook.edit(SHARED, &[NoteEdit::add(PORT), NoteEdit::add(KEEPER)]).await.unwrap();
    let agent = Agent::builder(model.clone()).memory(notebook.clone()).build().unwrap();
    agent.session().user("ana").start().await.unwrap().send("hello").await.unwrap();
    agent.settle().await;
    assert_eq!(model.requests().len(), 1);
    assert!(notebook.start_merge(SHARED).await.unwrap().is_some());
}

#[tokio::test]
async fn a_model_that_keeps_missing_a_note_is_stopped_and_answers() {
    let mut tries = 0;
    let model = ScriptedProvider::from_fn(move |request| {
        tries += 1;
        let call =
            json!({"action": "replace", "old_text": format!("miss {tries}"), "content": "x"});
        let may_call = request.tool_choice == Default::default();
        if may_call { ScriptedReply::call("memory", call) } else { "I could not save it".into() }
    });
    let outcome =
        start(Agent::builder(model).memory(InMemoryNotes::new())).await.send("go").await.unwrap();
    assert_eq!((outcome.end, &*outcome.text), (TurnEnd::Repeating, "I could not save it"));
    assert!(outcome.model_calls < 15);
}

#[tokio::test]
async fn a_small_context_gets_a_part_of_each_list_and_a_warning() {
    let (model, notebook) = (saver(), Notebook::new(InMemoryNotes::new()));
    notebook.edit(SHARED, &[NoteEdit::add("东".repeat(2000))]).await.unwrap();
    notebook.edit(&Scope::owner(), &[NoteEdit::add("Has a dog")]).await.unwrap();
    let session = start(Agent::builder(model.clone()).memory(notebook).context_length(4000)).await;
    let notices = session.send("hello").await.unwrap().notices;
    let system = &model.requests()[0].system;
    assert!(system.contains("Has a dog") && (500..800).contains(&system.matches('东').count()));
    assert!(matches!(&notices[..], [Notice::Warning(text)] if text.contains("MEMORY.md")));
}

#[tokio::test]
async fn nothing_of_one_user_is_in_a_request_for_another() {
    let notebook = Notebook::new(InMemoryNotes::new()).with_user_limit(60).with_shared_limit(60);
    let (sessions, provider) = (InMemorySessions::new(), Arc::new(InMemoryProvider::new()));
    let users = [(UserId::owner(), "quince"), ("ana".into(), "medlar"), ("ben".into(), "loquat")];
    for round in 0..2 {
        for (user, fruit) in &users {
            // A guest asks for the shared notes, which must not take it.
            let target = if user.is_owner() { "user" } else { "memory" };
            let model = ScriptedProvider::from_fn(move |request| {
                let said = request.messages.last().unwrap().own_text().into_owned();
                match said.starts_with("My orchard") {
                    true => {
                        ScriptedReply::call("memory", json!({"target": target, "content": said}))
                            .and_call("memory", json!({"action": "remove", "content": "nothing"}))
                            .and_call("session_search", json!({"query": "orchard"}))
                    }
                    false => "ok".into(),
                }
            });
            let builder =
                Agent::builder(model.clone()).memory(notebook.clone()).sessions(sessions.clone());
            let agent = builder.memory_provider(provider.clone()).build().unwrap();
            let session = agent.session().user(user.clone()).start().await.unwrap();
            session.send("What grows in my orchard?").await.unwrap();
            session.send(format!("My orchard grows {fruit} {round}")).await.unwrap();
            session.end("done").await.unwrap();
            agent.settle().await;

            let requests = model.requests();
            assert_eq!(requests[0].system.contains(fruit), round == 1);
            assert_eq!(last_text(&requests[0]).contains(fruit), round == 1);
            assert_eq!(
                requests.iter().any(|request| request.system.contains("nearly full")),
                round == 1
            );
            for (_, other) in users.iter().filter(|(other, _)| other != user) {
                assert!(!format!("{requests:?}").contains(other), "{user} was shown {other}");
            }
        }
    }
}

#[cfg(all(unix, feature = "notes"))]
#[tokio::test]
async fn a_prompt_built_while_the_notes_were_out_of_reach_is_not_kept() {
    let (dir, model) = (tempfile::tempdir().unwrap(), saver());
    let file = dir.path().join("MEMORY.md");
    std::os::unix::fs::symlink(&file, &file).unwrap();
    let notes = hermes_core::memory::FileMemory::open(dir.path()).unwrap();
    let agent = Agent::builder(model.clone()).memory(notes).sessions(InMemorySessions::new());
    let agent = agent.build().unwrap();
    let session = agent.session().start().await.unwrap();
    session.send("hello").await.unwrap();
    let id = session.id().clone();
    drop(session);

    std::fs::remove_file(&file).unwrap();
    std::fs::write(&file, PORT).unwrap();
    agent.session().resume(id).await.unwrap().send("again").await.unwrap();
    assert!(model.requests()[1].system.contains(PORT));
}
