use futures::future::join_all;
use hermes_postgres::Database;
use hermes_postgres::DatabaseErrorKind::{Config, Corrupt, Other};
use hermes_postgres::store::Schema;
use hermes_testkit::Postgres;

use crate::{COUNTER, kind, with};

const NEWER: Schema =
    Schema { name: "counter", steps: &[COUNTER.steps[0], "INSERT INTO counter VALUES (1)"] };

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn replicas_that_start_together_run_each_step_once_and_an_older_one_is_refused() {
    let server = Postgres::start();
    let start =
        async |schema| Database::new(&server.url()).unwrap().connect(schema).await.map(drop);
    for schema in [&COUNTER, &NEWER] {
        join_all((0..8).map(|_| start(schema))).await.into_iter().for_each(Result::unwrap);
    }
    assert_eq!(server.sql("SELECT count(*) FROM hermes_default.counter"), "1");
    let error = start(&COUNTER).await.unwrap_err();
    assert!(error.kind() == Corrupt && error.to_string().contains("newer version"), "{error}");

    let faulty = Schema { name: "faulty", steps: &["CREATE TABLE half ()", "NONSENSE"] };
    assert_eq!(kind(start(&faulty).await), Some(Other));
    assert_eq!(server.sql("SELECT count(*) FROM pg_tables WHERE tablename = 'half'"), "0");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn profiles_share_no_table_and_no_lease() {
    let server = Postgres::start();
    let mut leases = Vec::new();
    for profile in ["a-b".into(), "a_b".into(), "x".repeat(63) + "1", "x".repeat(63) + "2"] {
        let database = with(&server.url(), |options| options.profile = profile);
        let mut db = database.connect(&NEWER).await.unwrap();
        assert_eq!(db.all("SELECT FROM counter", &[]).await.unwrap().len(), 1);
        db.run("INSERT INTO counter VALUES (2)", &[]).await.unwrap();
        leases.push(database.try_lease("one").await.unwrap().unwrap());
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_unfit_database_or_role_is_named() {
    let server = Postgres::start();
    server.sql("CREATE DATABASE postgres1 ENCODING 'LATIN1' TEMPLATE template0");
    server.sql("CREATE ROLE guest LOGIN PASSWORD 's3cr@t/pw'");
    for (url, fix) in
        [(server.url() + "1", "UTF8"), (server.url().replace("hermes:", "guest:"), "CREATE")]
    {
        let error = Database::new(&url).unwrap().connect(&COUNTER).await.map(drop).unwrap_err();
        assert!(error.kind() == Config && error.to_string().contains(fix), "{error}");
    }
    // A schema that an administrator made for the role is enough.
    server.sql("CREATE SCHEMA hermes_default AUTHORIZATION guest");
    Database::new(&server.url().replace("hermes:", "guest:"))
        .unwrap()
        .connect(&COUNTER)
        .await
        .unwrap();
}
