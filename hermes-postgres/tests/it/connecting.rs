use hermes_postgres::DatabaseErrorKind::{Config, Unavailable};
use hermes_postgres::{Database, args};
use hermes_testkit::Postgres;

use crate::{COUNTER, kind, with};

#[test]
fn a_bad_url_is_refused_without_being_quoted() {
    for (url, cause) in [
        ("mysql://ana:hunter2@db/app", "postgres://"),
        ("postgres://ana:hun@ter2@db/app", "%40"),
        ("postgres://ana:hunter2@/app", "no host"),
        ("postgres://ana:hunter2@db:port/app", "port"),
        ("postgres://ana:hunter2@db/app?sslmode=always", "verify-full"),
        ("postgres://ana:hunter2@db/app?sslrootcert=/missing.pem", "/missing.pem"),
        ("postgres://ana:hunter2@db/app?colour=red", "colour"),
    ] {
        let error = Database::new(url).unwrap_err();
        let shown = format!("{error} {error:?}");
        assert!(
            error.kind() == Config && shown.contains(cause) && !shown.contains("ter2"),
            "{shown}"
        );
    }
    let shown = format!("{:?}", Database::new("postgres://ana:hunter2@db/app").unwrap());
    assert_eq!(shown, "Database(db:5432/app (schema hermes_default))");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn each_sslmode_checks_what_it_should() {
    let server = Postgres::start();
    let [ca, stranger] =
        ["ca.crt", "stranger.crt"].map(|name| server.file(name).display().to_string());
    let tls = async |host: &str, query: &str| {
        let url = format!("{}?{query}", server.url().replace("127.0.0.1", host));
        Database::new(&url).unwrap().status().await.map(|status| status.tls).map_err(|e| e.kind())
    };
    for (host, query, expected) in [
        ("127.0.0.1", "sslmode=disable".into(), Ok(false)),
        ("127.0.0.1", String::new(), Ok(true)),
        ("127.0.0.1", "sslmode=require&channel_binding=require".into(), Ok(true)),
        ("127.0.0.1", format!("sslmode=require&sslrootcert={stranger}"), Err(Config)),
        ("127.0.0.1", format!("sslmode=verify-ca&sslrootcert={ca}"), Ok(true)),
        ("127.0.0.1", format!("sslmode=verify-full&sslrootcert={ca}"), Err(Config)),
        ("localhost", format!("sslmode=verify-full&sslrootcert={ca}"), Ok(true)),
        ("localhost", format!("sslmode=verify-full&sslrootcert={stranger}"), Err(Config)),
        ("localhost", "sslmode=verify-full".into(), Err(Config)),
        ("localhost", "sslrootcert=system".into(), Err(Config)),
    ] {
        assert_eq!(tls(host, &query).await, expected, "{host} {query}");
    }

    let [certificate, key] =
        ["server.crt", "server.key"].map(|name| server.file(name).display().to_string());
    server.sql("CREATE ROLE localhost LOGIN");
    server.sql("ALTER SYSTEM SET ssl_ca_file = 'ca.crt'");
    let rules =
        "hostssl all localhost 127.0.0.1/32 cert\nhost all all 127.0.0.1/32 scram-sha-256\n";
    std::fs::write(server.file("pg_hba.conf"), rules).unwrap();
    server.crash();
    server.resume();
    let url = server.url().replace(&format!("hermes:{}", Postgres::PASSWORD), "localhost");
    assert_eq!(kind(Database::new(&url).unwrap().status().await), Some(Config));
    let url = format!("{url}?sslcert={certificate}&sslkey={key}");
    assert!(Database::new(&url).unwrap().status().await.unwrap().tls);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_refusal_is_told_from_an_outage_and_an_outage_passes() {
    let server = Postgres::start();
    for (url, cause) in [
        (server.url().replace(Postgres::PASSWORD, "hunter2"), "password authentication failed"),
        (server.url().replace(&format!(":{}", Postgres::PASSWORD), ""), "password missing"),
        (server.url() + "2", "create it"),
    ] {
        let error = Database::new(&url).unwrap().status().await.unwrap_err();
        let shown = format!("{error:?}");
        assert!(
            error.kind() == Config && shown.contains(cause) && !shown.contains("hunter"),
            "{shown}"
        );
    }

    let database = with(&server.url(), |options| options.pool_size = 1);
    let add = async |n: i64| {
        let mut db = database.begin(&COUNTER).await?;
        db.run("INSERT INTO counter VALUES ($1)", args![n]).await.map(|()| db)
    };
    drop(add(1).await.unwrap());
    add(2).await.unwrap().commit().await.unwrap();
    let mut cut_off = add(3).await.unwrap();
    server.crash();
    assert_eq!(kind(cut_off.commit().await), Some(Unavailable));
    drop(cut_off);
    assert_eq!(kind(add(4).await), Some(Unavailable));
    server.resume();
    add(5).await.unwrap().commit().await.unwrap();
    assert_eq!(server.sql("SELECT n FROM hermes_default.counter ORDER BY n"), "2\n5");
}
