//! The index and the embeddings beside `state.db`.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use hermes_memory::{
    Deletion, EmbedRequest, Embedder, Embeddings, InMemorySessions, MemoryError, MemoryErrorKind,
    SearchQuery, SessionStore, SqliteSessions,
};
use hermes_types::{Scope, UserId, async_trait};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::sessions::{converse, fresh, sql, value};

async fn find(store: &dyn SessionStore, text: &str) -> Vec<String> {
    let hits = store.search(&Scope::owner(), &SearchQuery::new(text)).await.unwrap();
    hits.iter().map(|hit| hit.message.message.own_text().into()).collect()
}

/// Adds messages to the session `bulk`, as another program would. `text` may use the number `n`.
fn load(path: &Path, count: usize, text: &str) {
    sql(
        path,
        &format!(
            "INSERT OR IGNORE INTO sessions (id, source, started_at) VALUES ('bulk', 'cli', 1);
             WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers LIMIT {count})
             INSERT INTO messages (session_id, role, content, timestamp)
               SELECT 'bulk', 'user', {text}, 1 FROM numbers"
        ),
    );
}

/// Whether any file under `folder` has these bytes.
fn holds(folder: &Path, bytes: &str) -> bool {
    std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).any(|path| {
        if path.is_dir() {
            return holds(&path, bytes);
        }
        std::fs::read(path).unwrap().windows(bytes.len()).any(|window| window == bytes.as_bytes())
    })
}

#[tokio::test]
async fn messages_are_found_before_the_index_reaches_them() {
    let (_folder, path, store) = fresh().await;
    load(&path, 2500, "'filler about keys, number ' || n");
    load(&path, 1, "'The spare keys are under the flowerpots'");
    load(&path, 1, "'备用钥匙在花盆下面'");
    load(&path, 400, "'spare filler ' || n");
    for (question, word) in
        [("Where is the spare key? A flowerpot?", "flowerpots"), ("钥匙", "花盆")]
    {
        assert!(find(&store, question).await[0].contains(word), "{question}");
    }
    assert!(find(&store, "spare keys").await[0].contains("flowerpots"));
}

#[tokio::test]
async fn what_another_program_changes_is_noticed() {
    let (_folder, path, store) = fresh().await;
    converse(&store, UserId::owner(), ["heron", "stork", "crane", "egret"]).await;
    store.catch_up().await.unwrap();
    sql(
        &path,
        "UPDATE messages SET content = 'ibis' WHERE id = 1; UPDATE messages SET active = 0 WHERE id = 2;
         DELETE FROM messages WHERE id = 3;
         INSERT INTO messages (id, session_id, role, content, timestamp)
           SELECT 3, id, 'user', 'rail', 1 FROM sessions",
    );
    let mut found = find(&store, "heron OR stork OR crane OR egret OR ibis OR rail").await;
    found.sort();
    assert_eq!(found, ["egret", "ibis", "rail"]);
    assert_eq!(find(&store, "heron").await, [""; 0]);
}

#[tokio::test]
async fn a_damaged_or_deleted_index_is_rebuilt() {
    let damages: [fn(&Path); 4] = [
        |file| std::fs::remove_file(file).unwrap(),
        |file| std::fs::write(file, "").unwrap(),
        |file| std::fs::write(file, "junk ".repeat(50)).unwrap(),
        |file| {
            let mut bytes = std::fs::read(file).unwrap();
            let half = bytes.len() / 2;
            bytes[..half].fill(0x55);
            std::fs::write(file, bytes).unwrap();
        },
    ];
    for (damage, kind) in
        damages.iter().flat_map(|d| ["json", "term", "idx", "fast"].map(|k| (d, k)))
    {
        let (_folder, path, store) = fresh().await;
        converse(&store, UserId::owner(), ["a grey heron", "a white stork"]).await;
        store.catch_up().await.unwrap();
        drop(store);
        let files = std::fs::read_dir(path.with_extension("db.index")).unwrap();
        for file in files.map(|file| file.unwrap().path()) {
            if file.extension().is_some_and(|extension| extension == kind) {
                damage(&file);
                let later = std::time::SystemTime::now() + Duration::from_secs(1);
                let _ = std::fs::File::open(file).and_then(|file| file.set_modified(later));
            }
        }
        let tokens =
            || value::<String>(&path, "SELECT value FROM hermes_rs_meta WHERE key = 'index'");
        let (before, store) = (tokens(), SqliteSessions::open(&path).await.unwrap());
        assert_eq!(find(&store, "herons").await, ["a grey heron"], "{kind}");
        store.catch_up().await.unwrap();
        assert_ne!(tokens(), before, "{kind}");
        assert_eq!(find(&store, "herons").await, ["a grey heron"], "{kind}");
    }
}

#[tokio::test]
async fn an_index_is_not_believed_after_the_database_is_restored() {
    let (folder, path, store) = fresh().await;
    converse(&store, UserId::owner(), ["heron"]).await;
    store.catch_up().await.unwrap();
    let backup = folder.path().join("backup");
    sql(&path, &format!("VACUUM INTO '{}'", backup.display()));
    converse(&store, UserId::owner(), ["stork"]).await;
    store.catch_up().await.unwrap();
    drop(store);
    std::fs::rename(backup, &path).unwrap();
    let store = SqliteSessions::open(&path).await.unwrap();
    converse(&store, UserId::owner(), ["crane"]).await;
    assert_eq!(find(&store, "crane").await, ["crane"]);
    assert_eq!(find(&store, "stork").await, [""; 0]);
}

#[tokio::test]
async fn a_forgotten_user_leaves_no_bytes_behind() {
    let (folder, path, store) = fresh().await;
    let store = store.with_embedder(Topics::default());
    converse(&store, UserId::owner(), ["something else"]).await;
    converse(&store, "ana".into(), ["my password is zqxjkvw"]).await;
    store.catch_up().await.unwrap();
    // The index does not spell words out, so its dictionary is asked. It counts deleted messages.
    let indexed = || {
        let index = tantivy::Index::open_in_dir(path.with_extension("db.index")).unwrap();
        let files = std::fs::read_dir(path.with_extension("db.index")).unwrap();
        let names = files.map(|file| file.unwrap().file_name().into_string().unwrap());
        assert_eq!(names.filter(|name| name.ends_with(".term")).count(), 1, "old files are gone");
        let word =
            tantivy::Term::from_field_text(index.schema().get_field("text").unwrap(), "zqxjkvw");
        index.reader().unwrap().searcher().doc_freq(&word).unwrap()
    };
    assert!(indexed() == 1 && holds(folder.path(), "xjkvw"));
    store.delete(&Scope::Shared, &Deletion::user("ana")).await.unwrap();
    assert_eq!(find(&store, "something").await, ["something else"]);
    assert_eq!(indexed(), 0);
    drop(store);
    assert_eq!(value::<i64>(&path, "SELECT count(*) FROM hermes_rs_vectors"), 1);
    assert!(!holds(folder.path(), "xjkvw"));
}

#[tokio::test]
async fn a_deletion_that_was_interrupted_is_finished_by_the_next() {
    let (folder, path, store) = fresh().await;
    converse(&store, "ana".into(), ["my password is zqxjkvw"]).await;
    // The state after the rows have gone, and before the indexes are rewritten.
    sql(
        &path,
        "PRAGMA secure_delete = ON; DELETE FROM messages; DELETE FROM sessions;
         INSERT INTO hermes_rs_meta VALUES ('unscrubbed', '1'); PRAGMA wal_checkpoint(TRUNCATE)",
    );
    assert!(value::<bool>(&path, "SELECT max(instr(block, x'786a6b7677')) FROM messages_fts_data"));
    assert_eq!(store.delete(&Scope::Shared, &Deletion::user("ana")).await.unwrap(), []);
    drop(store);
    assert!(!holds(folder.path(), "xjkvw"));
}

#[tokio::test]
async fn a_refused_text_stops_no_others_and_secrets_are_not_embedded() {
    let (_folder, path, store) = fresh().await;
    let secret = format!("car sk-ant-api03-{}", "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7".repeat(2));
    converse(&store, UserId::owner(), ["soup", "poison", &secret]).await;
    store.with_embedder(Topics::default()).catch_up().await.unwrap();
    let embedded = "SELECT group_concat(message_id) FROM hermes_rs_vectors";
    assert_eq!(value::<String>(&path, embedded), "1,3");
}

/// Knows that cars are vehicles and that soup is food. It counts the texts that it is given.
#[derive(Clone, Default)]
struct Topics(Arc<AtomicUsize>);

#[async_trait]
impl Embedder for Topics {
    fn model(&self) -> &str {
        "topics"
    }

    async fn embed(&self, request: &EmbedRequest) -> Result<Embeddings, MemoryError> {
        assert!(!request.texts.concat().contains("aB3dE6gH9jK2"), "a secret was sent");
        if request.texts.iter().any(|text| text == "poison") {
            return Err(MemoryError::new(MemoryErrorKind::Invalid, "refused"));
        }
        self.0.fetch_add(request.texts.len(), Ordering::Relaxed);
        let vector = |text: &String| {
            let topics = [["car", "vehicle"], ["soup", "food"]];
            let [a, b] = topics.map(|words| words.iter().any(|word| text.contains(word)));
            [a, b, !a && !b].map(f32::from).into()
        };
        Ok(Embeddings::new(request.texts.iter().map(vector).collect()))
    }
}

/// Has the vectors of [`Topics`], and fails or never answers.
struct Broken(bool);

#[async_trait]
impl Embedder for Broken {
    fn model(&self) -> &str {
        "topics"
    }

    async fn embed(&self, _: &EmbedRequest) -> Result<Embeddings, MemoryError> {
        if self.0 {
            std::future::pending::<()>().await;
        }
        Err(MemoryError::new(MemoryErrorKind::Unavailable, "down"))
    }
}

#[tokio::test]
async fn meaning_finds_what_words_miss_and_only_the_users_own() {
    let (_folder, path, store) = fresh().await;
    converse(&store, UserId::owner(), ["I sold the car", "leek soup", "hello"]).await;
    converse(&store, "ana".into(), ["my car is red"]).await;
    load(&path, 40, "'filler'");
    assert_eq!(find(&store, "vehicle").await, [""; 0]);
    let embedder = Topics::default();
    let store = store.with_embedder(embedder.clone());
    store.catch_up().await.unwrap();
    store.catch_up().await.unwrap();
    assert_eq!(embedder.0.load(Ordering::Relaxed), 44, "each message is embedded once");
    assert_eq!(find(&store, "vehicle").await, ["I sold the car"]);

    converse(&store, UserId::owner(), ["a new car"]).await;
    while find(&store, "vehicle").await.len() < 2 {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

#[tokio::test]
async fn a_dead_or_stalled_embedder_holds_nothing_up() {
    for stalls in [false, true] {
        let (_folder, _path, store) = fresh().await;
        converse(&store, UserId::owner(), ["soup"]).await;
        store.clone().with_embedder(Topics::default()).catch_up().await.unwrap();
        let store = store.with_embedder(Broken(stalls));
        converse(&store, UserId::owner(), ["a car"]).await;
        let mut query = SearchQuery::new("cars");
        query.embedder_timeout = Duration::from_millis(10);
        assert_eq!(store.search(&Scope::owner(), &query).await.unwrap().len(), 1);
    }
}

#[cfg(feature = "embeddings-http")]
#[tokio::test]
async fn http_embedders_read_both_formats_and_keep_the_key_out_of_errors() {
    use axum::http::{HeaderMap, StatusCode};
    use axum::routing::post;
    use axum::{Json, Router};
    use hermes_memory::HttpEmbedder;
    use serde_json::{Value, json};

    let openai = async |headers: HeaderMap, Json(body): Json<Value>| {
        let key = headers["authorization"].to_str().unwrap();
        if key != "Bearer right" || body != json!({"model": "m", "input": ["a", "b"]}) {
            return Err((StatusCode::UNAUTHORIZED, format!("bad key: {key}")));
        }
        Ok(Json(json!({"data": [{"index": 1, "embedding": [2]}, {"index": 0, "embedding": [1]}]})))
    };
    let ollama = async || Json(json!({"embeddings": [[1], [2]]}));
    let routes =
        Router::new().route("/v1/embeddings", post(openai)).route("/api/embed", post(ollama));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/v1/", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());

    let request = EmbedRequest::documents(["a", "b"]);
    let with_key = |key| HttpEmbedder::openai(&url, "m").with_key(key);
    for embedder in [with_key("right"), HttpEmbedder::ollama(&url, "m")] {
        assert_eq!(embedder.embed(&request).await.unwrap().vectors, [[1.0], [2.0]]);
    }
    let refused = with_key("wrong").embed(&request).await.unwrap_err();
    assert_eq!(refused.kind(), MemoryErrorKind::Denied);
    let refused = refused.to_string();
    assert!(refused.contains("401") && !refused.contains("wrong"), "{refused}");
    assert!(HttpEmbedder::ollama(&url, "m").embed(&EmbedRequest::query("a")).await.is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..Default::default() })]

    #[test]
    fn any_query_is_searched_and_finds_its_own_text(
        text in r#"(\PC|[ "“”`*'(:?.-]|[a-z]{1,5}|北京|2023|年|月|5|May|yesterday){1,14}"#
    ) {
        prop_assume!(!text.trim().is_empty());
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let store = InMemorySessions::new();
        runtime.block_on(converse(&store, UserId::owner(), [&text]));
        let hits = runtime.block_on(store.search(&Scope::owner(), &SearchQuery::new(&text))).unwrap();
        prop_assert_eq!(hits.len(), 1);
        prop_assert_eq!(hits[0].marked_snippet("", ""), text);
    }
}
