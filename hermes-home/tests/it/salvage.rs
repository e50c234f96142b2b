use std::fs;

use hermes_core::memory::{Change, NewSession};
use hermes_core::types::{Message, Scope, UserId};
use hermes_home::{Health, HomeDir};

use crate::{open, scratch};

const MESSAGES: usize = 300;

async fn sound_database() -> Vec<u8> {
    let dir = scratch(&[]);
    let store = open(&dir).unwrap().sessions().await.unwrap();
    let mut session = NewSession::new(UserId::owner(), "cli");
    session.id = "talk".into();
    store.create(session).await.unwrap();
    let mut lease = store.lock(&Scope::owner(), &"talk".into()).await.unwrap();
    let message =
        |n| Change::Append(Message::user(format!("message {n} {}", "word ".repeat(40))).into());
    store.write(&mut lease, (0..MESSAGES).map(message).collect()).await.unwrap();
    let database = rusqlite::Connection::open(dir.path().join("state.db")).unwrap();
    database.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    fs::read(dir.path().join("state.db")).unwrap()
}

#[tokio::test]
async fn doctor_salvages_into_a_copy_and_leaves_the_damaged_file_alone() {
    let sound = sound_database().await;
    let mut holed = sound.clone();
    let holds_middle = |page: &&mut [u8]| page.windows(12).any(|bytes| bytes == b"message 150 ");
    holed.chunks_mut(4096).filter(holds_middle).for_each(|page| page.fill(0xFF));
    let headless = [&[0; 100], &sound[100..]].concat();
    let cut = sound[..sound.len() * 2 / 3].to_vec();

    for (bytes, survivors) in [
        (holed, MESSAGES - 30..MESSAGES),
        (headless, MESSAGES..MESSAGES + 1),
        (cut, 1..MESSAGES + 1),
    ] {
        let (dir, restored) = (scratch(&[]), scratch(&[]));
        fs::write(dir.path().join("state.db"), &bytes).unwrap();
        let checks = HomeDir::new(dir.path()).doctor().await;
        let check = checks.iter().find(|check| check.part == "sessions").unwrap();
        assert!(
            check.health == Health::Failed && check.message.contains("were salvaged"),
            "{check:?}"
        );
        assert!(fs::read(dir.path().join("state.db")).unwrap() == bytes);

        fs::copy(dir.path().join("state.db.salvaged"), restored.path().join("state.db")).unwrap();
        let store = open(&restored).unwrap().sessions().await.unwrap();
        let found = store.load(&Scope::owner(), &"talk".into()).await.unwrap().messages.len();
        assert!(survivors.contains(&found), "{found} is not in {survivors:?}");
    }
}

#[tokio::test]
async fn the_log_of_an_emptied_database_is_salvaged_and_outlives_doctor_and_backup() {
    let (live, dir, elsewhere) = (scratch(&[]), scratch(&[("state.db", "")]), scratch(&[]));
    // While the store is open, all that it has written is in its log.
    let store = open(&live).unwrap().sessions().await.unwrap();
    let mut session = NewSession::new(UserId::owner(), "cli");
    session.id = "talk".into();
    store.create(session).await.unwrap();
    let mut lease = store.lock(&Scope::owner(), &"talk".into()).await.unwrap();
    store.write(&mut lease, vec![Change::Append(Message::user("heron").into())]).await.unwrap();
    let log = fs::read(live.path().join("state.db-wal")).unwrap();
    fs::write(dir.path().join("state.db-wal"), &log).unwrap();

    let home = HomeDir::new(dir.path());
    let checks = home.doctor().await;
    let check = checks.iter().find(|check| check.part == "sessions").unwrap();
    assert!(check.health == Health::Failed && check.message.contains("were salvaged"), "{check:?}");
    let refusal = home.backup(elsewhere.path().join("backup.zip")).unwrap_err();
    assert!(refusal.to_string().contains("cut short"), "{refusal}");
    assert!(fs::read(dir.path().join("state.db-wal")).unwrap() == log);
}
