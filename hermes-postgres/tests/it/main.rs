//! Tests against a real server, which `.ci/setup/postgres.sh` installs.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod connecting;
mod leases;
mod migrations;

use hermes_postgres::store::Schema;
use hermes_postgres::{Database, DatabaseError, DatabaseErrorKind, DatabaseOptions};

const COUNTER: Schema = Schema { name: "counter", steps: &["CREATE TABLE counter (n bigint)"] };

fn with(url: &str, change: impl FnOnce(&mut DatabaseOptions)) -> Database {
    let mut options = DatabaseOptions::default();
    change(&mut options);
    Database::with_options(url, options).unwrap()
}

fn kind<T>(result: Result<T, DatabaseError>) -> Option<DatabaseErrorKind> {
    result.err().map(|error| error.kind())
}
