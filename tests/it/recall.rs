//! PostgreSQL finds as much of LoCoMo's evidence as SQLite does.

#![allow(clippy::print_stdout)]

#[path = "../../benches/locomo/mod.rs"]
mod locomo;

use std::sync::Arc;

use hermes_home::storage::{Database, DatabaseOptions};
use hermes_memory::{Embedder, PostgresSessions, SqliteSessions};
use hermes_testkit::Postgres;

async fn compare(prefix: bool, embedder: Option<Arc<dyn Embedder>>) {
    let (server, folder) = (Postgres::start(), tempfile::tempdir().unwrap());
    let sqlite = async |number: usize| {
        let store = SqliteSessions::open(folder.path().join(format!("{number}.db"))).await?;
        Ok(embedder.clone().into_iter().fold(store, SqliteSessions::with_embedder))
    };
    let postgres = async |number: usize| {
        let mut options = DatabaseOptions::default();
        options.profile = number.to_string();
        let store = PostgresSessions::new(Database::with_options(&server.url(), options)?);
        Ok(embedder.clone().into_iter().fold(store, PostgresSessions::with_embedder))
    };
    let (sqlite, questions) = locomo::recall(prefix, sqlite).await.unwrap();
    let (postgres, _) = locomo::recall(prefix, postgres).await.unwrap();
    println!("recall@10 on {questions} questions: SQLite {sqlite:.1}%, PostgreSQL {postgres:.1}%");
    assert!(sqlite > 70.0 && postgres > sqlite - 3.0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL and the test data"]
async fn recall_on_postgres_is_within_three_points() {
    compare(false, None).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL and the test data"]
async fn full_recall_on_postgres_with_names_in_the_text() {
    compare(true, None).await;
}

#[cfg(feature = "embeddings")]
#[tokio::test]
#[ignore = "needs PostgreSQL, the test data and a model"]
async fn full_recall_on_postgres_with_embeddings() {
    let cache =
        std::env::var_os("HERMES_MODEL_CACHE").unwrap_or(env!("CARGO_TARGET_TMPDIR").into());
    let model = hermes_memory::MiniLm::from_hub(hermes_memory::ModelHub::new(cache));
    compare(false, Some(Arc::new(model))).await;
}
