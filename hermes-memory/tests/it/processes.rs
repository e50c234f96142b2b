//! Several processes on one database. The test binary starts itself as each of them.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use hermes_memory::{
    FileMemory, MemoryErrorKind, MemoryStore, NewSession, NotesUpdate, SearchQuery, SessionStore,
    SqliteSessions,
};
use hermes_types::{Scope, UserId};
use tempfile::TempDir;

use crate::sessions::{converse, fresh, say, value};

const PROCESSES: usize = 8;
const MESSAGES: usize = 1000;
const NOTES: usize = 10;

/// Runs `test` in a new process, in which [`part`] gives these arguments.
fn spawn(test: &str, place: &Path, part: &str) -> Child {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([&format!("processes::{test}"), "--exact", "--nocapture"]);
    command.env("TEST_PLACE", place).env("TEST_PART", part).stdout(Stdio::piped()).spawn().unwrap()
}

fn part() -> Option<(PathBuf, String)> {
    Some((std::env::var_os("TEST_PLACE")?.into(), std::env::var("TEST_PART").ok()?))
}

async fn count(store: &SqliteSessions, word: String) -> usize {
    store.search(&Scope::owner(), &SearchQuery::new(word).with_limit(1000)).await.unwrap().len()
}

async fn add_note(notes: &FileMemory, note: String) {
    loop {
        let mut now = notes.read(&Scope::Shared).await.unwrap();
        now.entries.push(note.clone());
        match notes.write(&Scope::Shared, NotesUpdate::new(now.revision, now.entries)).await {
            Err(error) if error.kind() == MemoryErrorKind::Conflict => {}
            written => return written.unwrap(),
        }
    }
}

async fn append_search_and_take_notes(folder: &Path, me: usize) {
    let store = SqliteSessions::open(folder.join("state.db")).await.unwrap();
    let notes = FileMemory::open(folder.join("memories")).unwrap();
    let new = NewSession::new(UserId::owner(), "cli");
    store.create(new.clone()).await.unwrap();
    for number in 0..MESSAGES {
        let mut lease = store.lock(&Scope::owner(), &new.id).await.unwrap();
        store.write(&mut lease, vec![say(format!("writer{me} w{me}n{number}"))]).await.unwrap();
        if number % (MESSAGES / NOTES) == 0 {
            assert_eq!(count(&store, format!("\"w{me}n{number}\"")).await, 1);
            add_note(&notes, format!("note {me} {number}")).await;
        }
    }
    for other in 0..PROCESSES {
        let last = format!("w{other}n{}", MESSAGES - 1);
        for waited in 0.. {
            if count(&store, last.clone()).await == 1 {
                break;
            }
            assert!(waited < 3000, "{me} never found {last}");
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
}

#[tokio::test]
async fn eight_processes_lose_nothing_and_find_each_others_messages() {
    if let Some((folder, me)) = part() {
        return append_search_and_take_notes(&folder, me.parse().unwrap()).await;
    }
    let folder = TempDir::new().unwrap();
    let test = "eight_processes_lose_nothing_and_find_each_others_messages";
    let children: Vec<_> =
        (0..PROCESSES).map(|n| spawn(test, folder.path(), &n.to_string())).collect();
    let outputs: Vec<_> = children.into_iter().map(|c| c.wait_with_output().unwrap()).collect();
    assert!(outputs.iter().all(|output| output.status.success()));

    let path = folder.path().join("state.db");
    let total = (PROCESSES * MESSAGES) as i64;
    assert_eq!(value::<i64>(&path, "SELECT count(DISTINCT content) FROM messages"), total);
    assert_eq!(value::<i64>(&path, "SELECT sum(message_count) FROM sessions"), total);
    assert_eq!(value::<String>(&path, "PRAGMA integrity_check"), "ok");
    let store = SqliteSessions::open(&path).await.unwrap();
    store.catch_up().await.unwrap();
    for writer in 0..PROCESSES {
        assert_eq!(count(&store, format!("writer{writer}")).await, MESSAGES);
    }
    let notes = FileMemory::open(folder.path().join("memories")).unwrap();
    assert_eq!(notes.read(&Scope::Shared).await.unwrap().entries.len(), PROCESSES * NOTES);
}

#[tokio::test]
async fn a_lease_excludes_other_processes_until_its_holder_is_killed() {
    if let Some((path, id)) = part() {
        let store = SqliteSessions::open(path).await.unwrap();
        let mut lease = store.lock(&Scope::owner(), &id.into()).await.unwrap();
        store.write(&mut lease, vec![say("written before the kill")]).await.unwrap();
        println!("holding");
        return tokio::time::sleep(Duration::from_secs(600)).await;
    }
    let (_folder, path, store) = fresh().await;
    let (id, scope) = (converse(&store, UserId::owner(), ["first"]).await, Scope::owner());
    let test = "a_lease_excludes_other_processes_until_its_holder_is_killed";
    let mut child = spawn(test, &path, id.as_str());
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().ends_with("holding")));
    let early = tokio::time::timeout(Duration::from_millis(200), store.lock(&scope, &id)).await;
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(early.is_err());
    store.lock(&scope, &id).await.unwrap();
    assert_eq!(store.load(&scope, &id).await.unwrap().messages.len(), 2);
}
