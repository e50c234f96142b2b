//! The stores in PostgreSQL.

use async_trait::async_trait;
use hermes_memory::testing::{check_memory_store, check_session_store};
use hermes_memory::{
    Change, Deletion, EmbedRequest, Embedder, Embeddings, MemoryError, MemoryErrorKind,
    MemoryStore, ModelCall, NewSession, NotesUpdate, Parent, PostgresNotes, PostgresSessions,
    SearchQuery, SessionQuery, SessionStore, SqliteSessions,
};
use hermes_postgres::{Database, Direction, Tally, Transfer};
use hermes_testkit::Postgres;
use hermes_types::{Message, Scope, SessionId, Usage, UserId};

fn sessions(server: &Postgres) -> PostgresSessions {
    PostgresSessions::new(Database::new(&server.url()).unwrap())
}

fn say(text: &str) -> Change {
    Change::Append(Message::user(text).into())
}

async fn start(store: &dyn SessionStore, new: NewSession, changes: Vec<Change>) -> SessionId {
    store.create(new.clone()).await.unwrap();
    store.write(&mut store.lock(&Scope::Shared, &new.id).await.unwrap(), changes).await.unwrap();
    new.id
}

async fn converse(store: &dyn SessionStore, user: UserId, texts: &[&str]) -> SessionId {
    start(store, NewSession::new(user, "cli"), texts.iter().copied().map(say).collect()).await
}

async fn find(store: &dyn SessionStore, text: &str) -> Vec<String> {
    let hits = store.search(&Scope::owner(), &SearchQuery::new(text)).await.unwrap();
    hits.iter().map(|hit| hit.message.message.own_text().into()).collect()
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn notes_conform_and_one_replica_gets_to_merge() {
    let server = Postgres::start();
    let [one, other] = [(); 2].map(|()| PostgresNotes::new(Database::new(&server.url()).unwrap()));
    check_memory_store(&one).await;
    let scope = Scope::user("a\0b");
    one.write(&scope, NotesUpdate::new("", vec!["\0".into()])).await.unwrap();
    let notes = other.read(&scope).await.unwrap();
    assert!(notes.entries == ["\0"] && other.scopes().await.unwrap().contains(&scope));
    assert!(one.claim_merge(&scope, &notes.revision).await.unwrap());
    assert!(!other.claim_merge(&scope, &notes.revision).await.unwrap());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn sessions_conform() {
    assert_eq!(check_session_store(&sessions(&Postgres::start())).await, [""; 0]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_write_after_a_takeover_is_refused() {
    let server = Postgres::start();
    let (first, second) = (sessions(&server), sessions(&server));
    let id = converse(&first, UserId::owner(), &["one"]).await;
    let mut old = first.lock(&Scope::Shared, &id).await.unwrap();
    let mut taking = std::pin::pin!(second.lock(&Scope::Shared, &id));
    let mut new = loop {
        server.sql("UPDATE hermes_default.leases SET expires_at = now()");
        if let Ok(lease) =
            tokio::time::timeout(std::time::Duration::from_secs(1), &mut taking).await
        {
            break lease.unwrap();
        }
    };
    let refused = first.write(&mut old, vec![say("late")]).await.unwrap_err();
    assert_eq!(refused.kind(), MemoryErrorKind::Conflict);
    second.write(&mut new, vec![say("two")]).await.unwrap();
    assert_eq!(first.transcript(&Scope::Shared, &id).await.unwrap().len(), 2);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn text_beyond_the_limits_of_a_tsvector_is_stored_and_found() {
    let server = Postgres::start();
    let store = sessions(&server);
    let repeats = format!("{}the last straw", "the wait ".repeat(20_000));
    let han = |n: u32| char::from_u32(0x20000 + (n.wrapping_mul(n) / 7 + n) % 40_000).unwrap();
    let varied = format!("needle {}", (0..200_000).map(han).collect::<String>());
    converse(&store, UserId::owner(), &[&repeats, &varied, "straw, the last one"]).await;
    assert!(find(&store, "\"the last straw\"").await == [repeats]);
    assert!(find(&store, "needle").await == [varied]);
}

struct Topics;

#[async_trait]
impl Embedder for Topics {
    fn model(&self) -> &str {
        "topics"
    }

    async fn embed(&self, request: &EmbedRequest) -> Result<Embeddings, MemoryError> {
        if request.texts.iter().any(|text| text == "poison") {
            return Err(MemoryError::new(MemoryErrorKind::Invalid, "refused"));
        }
        let vector = |text: &String| {
            let is_car = text.contains("car") || text.contains("vehicle");
            [is_car, !is_car].map(f32::from).into()
        };
        Ok(Embeddings::new(request.texts.iter().map(vector).collect()))
    }
}

async fn by_meaning(server: &Postgres) -> PostgresSessions {
    let store = sessions(server).with_embedder(Topics);
    converse(&store, UserId::owner(), &["I sold the car", "poison", "leek soup"]).await;
    converse(&store, UserId::owner(), &["filler"; 40]).await;
    converse(&store, "ana".into(), &["my car is red"]).await;
    store.catch_up().await.unwrap();
    store
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn meaning_finds_what_words_miss_and_a_deletion_takes_the_vectors() {
    let server = Postgres::start();
    let store = by_meaning(&server).await;
    assert_eq!(find(&store, "vehicle").await, ["I sold the car"]);
    let count = "SELECT count(embedding) FROM hermes_default.message_vectors";
    assert_eq!(server.sql(count), "43");
    store.delete(&Scope::Shared, &Deletion::user("ana")).await.unwrap();
    assert_eq!(server.sql(count), "42");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn without_pgvector_search_goes_by_words() {
    let server = Postgres::start_without_pgvector();
    let store = by_meaning(&server).await;
    assert_eq!(find(&store, "vehicle").await, [""; 0]);
    assert_eq!(find(&store, "cars").await, ["I sold the car"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn sessions_of_every_shape_go_out_and_in_again() {
    let (server, folder) = (Postgres::start(), tempfile::tempdir().unwrap());
    let (store, files) =
        (sessions(&server), SqliteSessions::open(folder.path().join("state.db")).await.unwrap());
    // The suite leaves compacted, undone, continued and delegated sessions behind.
    check_session_store(&store).await;
    let copy = async |store: &PostgresSessions, direction, overwrite| -> Tally {
        let mut transfer = Transfer::new(direction).with_overwrite(overwrite);
        store.transfer(&files, &mut transfer).await.unwrap();
        transfer.tallies()[0].clone()
    };
    let out = copy(&store, Direction::IntoFiles, false).await;
    assert!(out.is_verified() && out.copied > 50, "{out:?}");

    let second = Postgres::start();
    let back = sessions(&second);
    let again = copy(&back, Direction::IntoDatabase, false).await;
    assert!(again.is_verified() && again.target_hash == out.source_hash, "{again:?}");
    for info in store.list(&Scope::Shared, &SessionQuery::all()).await.unwrap() {
        let seen = async |store: &dyn SessionStore| {
            let context = store.load(&Scope::Shared, &info.id).await.unwrap();
            let said = store.transcript(&Scope::Shared, &info.id).await.unwrap();
            let messages = [context.messages, said]
                .map(|all| all.into_iter().map(|m| m.message).collect::<Vec<_>>());
            (context.info, context.state, messages)
        };
        let expected = seen(&store).await;
        assert_eq!(seen(&files).await, expected);
        assert_eq!(seen(&back).await, expected);
    }

    let id = back.list(&Scope::user("details"), &SessionQuery::all()).await.unwrap().remove(0).id;
    let more = vec![say("later"), Change::AddUsage(ModelCall::new("m", Usage::new(5, 5)))];
    back.write(&mut back.lock(&Scope::Shared, &id).await.unwrap(), more).await.unwrap();
    let mut branch = NewSession::new("details", "cli");
    branch.parent = Some(Parent::Branch(id.clone()));
    start(&back, branch, vec![say("aside")]).await;
    let careful = copy(&back, Direction::IntoFiles, false).await;
    assert!(!careful.is_verified() && careful.copied == 1 && careful.conflicts == [id.as_str()]);
    let forced = copy(&back, Direction::IntoFiles, true).await;
    assert!(forced.is_verified() && forced.copied == 1, "{forced:?}");
}
