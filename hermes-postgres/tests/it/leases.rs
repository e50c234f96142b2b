use std::time::Duration;

use futures::future::join_all;
use hermes_postgres::DatabaseErrorKind::LeaseLost;
use hermes_postgres::store::Lease;
use hermes_postgres::{Database, DatabaseError, args};
use hermes_testkit::Postgres;
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;

use crate::{COUNTER, kind, with};

const PATIENCE: Duration = Duration::from_secs(120);

fn replica(server: &Postgres, lease_seconds: u64) -> Database {
    with(&server.url(), |options| options.lease = Duration::from_secs(lease_seconds))
}

/// It does nothing outside `block_on`, like a process that has been stopped.
fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

async fn write(database: &Database, lease: &Lease) -> Result<(), DatabaseError> {
    let mut db = database.begin(&COUNTER).await?;
    lease.fence(&mut db).await?;
    db.run("INSERT INTO counter VALUES (1)", &[]).await?;
    db.commit().await
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn holders_never_overlap() {
    let server = Postgres::start();
    let replicas = [(); 3].map(|()| replica(&server, 3600));
    let count = async |database: &Database| {
        let _lease = timeout(PATIENCE, database.lease("count")).await.unwrap().unwrap();
        let mut db = database.connect(&COUNTER).await.unwrap();
        let n: i64 = db.one("SELECT count(*) FROM counter", &[]).await.unwrap().get(0).unwrap();
        db.run("INSERT INTO counter VALUES ($1)", args![n]).await.unwrap();
    };
    join_all(replicas.iter().cycle().take(60).map(count)).await;
    assert_eq!(server.sql("SELECT count(DISTINCT n) FROM hermes_default.counter"), "60");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_replica_that_stalls_is_taken_over_and_cannot_write() {
    let server = Postgres::start();
    let (stalling, other) = (runtime(), runtime());
    let (first, second) = (replica(&server, 3), replica(&server, 3600));
    let [idle, writing] =
        ["idle", "writing"].map(|name| stalling.block_on(first.lease(name)).unwrap());
    let mut unfinished = stalling.block_on(async {
        let mut db = first.begin(&COUNTER).await.unwrap();
        writing.fence(&mut db).await.unwrap();
        db.run("INSERT INTO counter VALUES (1)", &[]).await.unwrap();
        db
    });
    let _taken = ["idle", "writing"].map(|name| {
        other.block_on(async { timeout(PATIENCE, second.lease(name)).await }).unwrap().unwrap()
    });
    stalling.block_on(async {
        assert!(unfinished.commit().await.is_err());
        assert_eq!(kind(write(&first, &idle).await), Some(LeaseLost));
        drop((idle, writing));
        assert!(first.try_lease("idle").await.unwrap().is_none(), "it freed another's lease");
    });
    assert_eq!(server.sql("SELECT count(*) FROM hermes_default.counter"), "0");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_replica_that_dies_is_taken_over_before_its_lease_runs_out() {
    let (server, dying) = (Postgres::start(), runtime());
    std::mem::forget(dying.block_on(replica(&server, 3600).lease("one")).unwrap());
    drop(dying);
    let second = replica(&server, 3600);
    runtime().block_on(async { timeout(PATIENCE, second.lease("one")).await }).unwrap().unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_lease_is_renewed_and_outlasts_a_restart_of_the_server() {
    let server = Postgres::start();
    let (first, second) = (replica(&server, 60), replica(&server, 60));
    let lease = first.lease("one").await.unwrap();
    write(&first, &lease).await.unwrap();
    server.crash();
    server.resume();
    assert!(second.try_lease("one").await.unwrap().is_none());
    let renewed = "SELECT renewed_at > pg_postmaster_start_time() FROM hermes_default.leases";
    let renewal = async {
        while server.sql(renewed) != "t" {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    };
    timeout(PATIENCE, renewal).await.unwrap();
    assert!(second.try_lease("one").await.unwrap().is_none());
    write(&first, &lease).await.unwrap();
}
