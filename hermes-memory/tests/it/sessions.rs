//! The session stores, and what is particular to `state.db`.

use std::path::{Path, PathBuf};

use hermes_memory::testing::check_session_store;
use hermes_memory::{
    Change, Deletion, InMemorySessions, MemoryErrorKind, NewSession, SearchQuery, SessionQuery,
    SessionStore, SqliteOptions, SqliteSessions,
};
use hermes_types::{Message, Scope, SessionId, UserId};
use rusqlite::Connection;
use tempfile::TempDir;

pub(crate) async fn fresh() -> (TempDir, PathBuf, SqliteSessions) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("new folder/state.db");
    let store = SqliteSessions::open(&path).await.unwrap();
    (folder, path, store)
}

pub(crate) fn say(text: impl Into<String>) -> Change {
    Change::Append(Message::user(text).into())
}

/// Starts a session of `user` with these messages.
pub(crate) async fn converse(
    store: &dyn SessionStore,
    user: UserId,
    texts: impl IntoIterator<Item = impl Into<String>>,
) -> SessionId {
    let new = NewSession::new(user, "cli");
    let id = new.id.clone();
    store.create(new).await.unwrap();
    let mut lease = store.lock(&Scope::Shared, &id).await.unwrap();
    store.write(&mut lease, texts.into_iter().map(say).collect()).await.unwrap();
    id
}

/// Writes as another program would.
pub(crate) fn sql(path: &Path, statements: &str) {
    Connection::open(path).unwrap().execute_batch(statements).unwrap();
}

pub(crate) fn value<T: rusqlite::types::FromSql>(path: &Path, select: &str) -> T {
    Connection::open(path).unwrap().query_row(select, [], |row| row.get(0)).unwrap()
}

#[tokio::test]
async fn the_in_memory_store_conforms() {
    assert_eq!(check_session_store(&InMemorySessions::new()).await, [""; 0]);
}

#[tokio::test]
async fn the_sqlite_store_conforms() {
    let (_folder, path, store) = fresh().await;
    assert_eq!(check_session_store(&store).await, [""; 0]);
    assert_eq!(value::<String>(&path, "PRAGMA integrity_check"), "ok");
    assert_eq!(value::<i64>(&path, "SELECT count(system_prompt) FROM sessions"), 0);
    assert_eq!(value::<i64>(&path, "SELECT count(*) FROM pragma_foreign_key_check"), 0);
    let locks = std::fs::read_dir(path.with_extension("db.locks")).unwrap();
    assert_eq!(locks.map(|file| file.unwrap().file_name()).collect::<Vec<_>>(), ["index"]);
}

#[tokio::test]
async fn rows_of_the_original_are_read_and_belong_to_the_right_user() {
    let (_folder, path, store) = fresh().await;
    sql(
        &path,
        r#"INSERT INTO sessions (id, source, user_id, started_at)
             VALUES ('a', 'cli', 'me', 1), ('b', 'telegram', '7', 2), ('c', 'discord', '7', 3);
           INSERT INTO messages (session_id, role, content, tool_calls, timestamp) VALUES
             ('a', 'session_meta', NULL, NULL, 1),
             ('a', 'user', char(0) || 'json:[{"type":"text","text":"\u9e1f?"},
               {"type":"image_url","image_url":{"url":"data:image/png;base64,aGk="}}]', NULL, 1),
             ('a', 'assistant', NULL, '[{"id":"1","call_id":"1","type":"function",
               "function":{"name":"f","arguments":"{}"}}]', 1e300),
             ('a', 'user', CAST(x'6eefff' AS TEXT), NULL, 'never')"#,
    );
    let messages = store.load(&Scope::owner(), &"a".into()).await.unwrap().messages;
    assert_eq!(messages.len(), 3);
    assert_eq!((&*messages[0].message.text(), messages[0].message.parts.len()), ("鸟?", 2));
    assert_eq!(messages[1].message.tool_calls().next().unwrap().name, "f");
    assert!(store.load(&Scope::user("telegram:7"), &"b".into()).await.is_ok());
    assert!(store.load(&Scope::user("telegram:7"), &"c".into()).await.is_err());
    assert!(store.load(&Scope::owner(), &"b".into()).await.is_err());
}

#[tokio::test]
async fn a_write_by_another_program_makes_a_loaded_copy_stale() {
    let (_folder, path, store) = fresh().await;
    let id = converse(&store, UserId::owner(), ["one"]).await;
    let mut lease = store.lock(&Scope::owner(), &id).await.unwrap();
    sql(
        &path,
        "INSERT INTO messages (session_id, role, timestamp) SELECT id, 'user', 1 FROM sessions",
    );
    store.write(&mut lease, vec![say("two")]).await.unwrap();
    assert_ne!(store.load(&Scope::owner(), &id).await.unwrap().revision, lease.revision());
}

#[tokio::test]
async fn a_newer_or_damaged_database_is_refused_and_left_alone() {
    for newer in
        ["UPDATE schema_version SET version = 23", "UPDATE hermes_rs_meta SET value = 2", ""]
    {
        let (_folder, path, store) = fresh().await;
        drop(store);
        sql(&path, newer);
        if newer.is_empty() {
            std::fs::write(&path, "not a database ".repeat(99)).unwrap();
        }
        let before = std::fs::read(&path).unwrap();
        let error = SqliteSessions::open(&path).await.unwrap_err();
        assert_eq!(error.kind(), MemoryErrorKind::Corrupt);
        assert!(error.to_string().contains("state.db"), "{error}");
        assert!(std::fs::read(&path).unwrap() == before);
    }
}

#[tokio::test]
async fn an_emptied_database_is_refused_and_its_log_is_kept() {
    let folder = TempDir::new().unwrap();
    let (path, log) = (folder.path().join("state.db"), folder.path().join("state.db-wal"));
    std::fs::write(&path, "").unwrap();
    std::fs::write(&log, "the last turns").unwrap();
    let error = SqliteSessions::open(&path).await.unwrap_err();
    assert_eq!(error.kind(), MemoryErrorKind::Corrupt);
    assert!(error.to_string().contains("state.db-wal"), "{error}");
    assert_eq!([&path, &log].map(|file| std::fs::read(file).unwrap().len()), [0, 14]);

    std::fs::write(&log, "").unwrap();
    SqliteSessions::open(&path).await.unwrap();
}

#[tokio::test]
async fn an_older_database_gains_what_it_lacks_and_keeps_its_version() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("state.db");
    sql(
        &path,
        "CREATE TABLE schema_version (version); INSERT INTO schema_version VALUES (6);
         CREATE TABLE sessions (id TEXT PRIMARY KEY, source, started_at);
         CREATE TABLE messages (id INTEGER PRIMARY KEY, timestamp, role, session_id, content);
         INSERT INTO sessions VALUES ('old', 'cli', 1);
         INSERT INTO messages VALUES (1, 1, 'user', 'old', 'heron')",
    );
    let store = SqliteSessions::open(&path).await.unwrap();
    assert_eq!(store.load(&Scope::owner(), &"old".into()).await.unwrap().messages.len(), 1);
    assert_eq!(value::<i64>(&path, "SELECT rowid FROM messages_fts('heron')"), 1);
    assert_eq!(value::<i64>(&path, "SELECT version FROM schema_version"), 6);
}

#[tokio::test]
async fn damaged_full_text_tables_are_rebuilt_and_the_message_is_saved() {
    for damage in [
        "UPDATE messages_fts_data SET block = x'ffffffffffffffffffffffff'",
        "DROP TABLE messages_fts_trigram_config",
        "DROP TABLE messages_fts",
    ] {
        let (_folder, path, store) = fresh().await;
        converse(&store, UserId::owner(), ["heron one"]).await;
        drop(store);
        sql(&path, damage);
        converse(&SqliteSessions::open(&path).await.unwrap(), UserId::owner(), ["heron two"]).await;
        for table in ["messages_fts", "messages_fts_trigram"] {
            assert_eq!(value::<i64>(&path, &format!("SELECT count(*) FROM {table}('heron')")), 2);
        }
        assert_eq!(value::<String>(&path, "PRAGMA integrity_check"), "ok");
    }
}

#[tokio::test]
async fn a_damaged_table_of_messages_stops_writes_and_is_left_alone() {
    let (_folder, path, store) = fresh().await;
    drop(store);
    sql(&path, "INSERT INTO sessions (id, source, started_at) VALUES ('a', 'cli', 1)");
    let size = value::<u32>(&path, "PRAGMA page_size") as usize;
    let root = value::<u32>(&path, "SELECT rootpage FROM sqlite_master WHERE name = 'messages'");
    let mut damaged = std::fs::read(&path).unwrap();
    damaged.chunks_mut(size).nth(root as usize - 1).unwrap().fill(0xFF);
    std::fs::write(&path, &damaged).unwrap();

    let store = SqliteSessions::open(&path).await.unwrap();
    let mut lease = store.lock(&Scope::owner(), &"a".into()).await.unwrap();
    let error = store.write(&mut lease, vec![say("one")]).await.unwrap_err();
    assert_eq!(error.kind(), MemoryErrorKind::Corrupt);
    assert!(error.to_string().contains("state.db is damaged"), "{error}");
    drop((lease, store));
    assert!(std::fs::read(&path).unwrap() == damaged);
}

#[tokio::test]
async fn a_compaction_that_fails_halfway_leaves_a_session_that_goes_on() {
    let (_folder, path, store) = fresh().await;
    let id = converse(&store, UserId::owner(), ["one"]).await;
    // By the time the summary goes in, the messages that it replaces have been retired.
    sql(
        &path,
        "CREATE TRIGGER no BEFORE INSERT ON messages WHEN new.content = 'summary'
         BEGIN SELECT raise(ABORT, 'no room'); END",
    );
    let mut lease = store.lock(&Scope::owner(), &id).await.unwrap();
    let compact = Change::Compact(vec![Message::user("summary")]);
    store.write(&mut lease, vec![compact]).await.unwrap_err();
    store.write(&mut lease, vec![say("two")]).await.unwrap();
    let messages = store.load(&Scope::owner(), &id).await.unwrap().messages;
    let texts: Vec<_> = messages.iter().map(|stored| stored.message.text()).collect();
    assert_eq!(texts, ["one", "two"]);
}

#[tokio::test]
async fn nothing_is_left_of_a_deleted_conversation_that_was_compacted_twice() {
    let (_folder, path, store) = fresh().await;
    let (owner, herons) = (Scope::owner(), SearchQuery::new("heron"));
    let id = converse(&store, UserId::owner(), ["heron one"]).await;
    for next in ["heron two", "heron three"] {
        let mut lease = store.lock(&owner, &id).await.unwrap();
        let compact = Change::Compact(vec![Message::user("a summary")]);
        store.write(&mut lease, vec![compact, say(next)]).await.unwrap();
    }
    store.catch_up().await.unwrap();
    assert_eq!(store.search(&owner, &herons).await.unwrap().len(), 3);

    store.delete(&owner, &Deletion::conversation(id)).await.unwrap();
    assert!(store.search(&owner, &herons).await.unwrap().is_empty());
    assert!(store.list(&owner, &SessionQuery::all()).await.unwrap().is_empty());
    for table in ["messages", "hermes_rs_messages", "messages_fts"] {
        assert_eq!(value::<i64>(&path, &format!("SELECT count(*) FROM {table}")), 0, "{table}");
    }
}

#[tokio::test]
async fn a_write_that_the_database_refuses_is_an_error() {
    let (_folder, path, store) = fresh().await;
    let id = converse(&store, UserId::owner(), ["one"]).await;
    sql(
        &path,
        "CREATE TRIGGER no BEFORE UPDATE ON sessions BEGIN SELECT raise(ABORT, 'no room'); END",
    );
    let mut lease = store.lock(&Scope::owner(), &id).await.unwrap();
    let error = store.write(&mut lease, vec![say("two")]).await.unwrap_err();
    assert!(error.to_string().contains("no room"), "{error}");
    assert_eq!(value::<i64>(&path, "SELECT count(*) FROM messages"), 1);
}

#[tokio::test]
async fn a_rollback_journal_survives_reopening() {
    let (_folder, path, store) = fresh().await;
    drop(store);
    assert_eq!(value::<String>(&path, "PRAGMA journal_mode"), "wal");
    let mut options = SqliteOptions::default();
    options.wal = Some(false);
    drop(SqliteSessions::open_with(&path, options).await.unwrap());
    converse(&SqliteSessions::open(&path).await.unwrap(), UserId::owner(), ["one"]).await;
    assert_eq!(value::<String>(&path, "PRAGMA journal_mode"), "delete");
}
