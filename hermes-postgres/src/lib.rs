//! The PostgreSQL pool, migrations and leases that the Hermes stores share.
//!
//! An application makes one [`Database`], and gives a clone to each store: `PostgresNotes`,
//! `PostgresSessions`, `PostgresSkills`, `PostgresJobs` and `PostgresGatewayStore`, which the feature
//! `postgres` adds to their own crates. Any number of processes may use one database.
//!
//! ```no_run
//! # async fn run() -> Result<(), hermes_postgres::DatabaseError> {
//! let database = hermes_postgres::Database::new("postgres://hermes:secret@db/hermes")?;
//! assert!(database.status().await?.pgvector);
//! # Ok(()) }
//! ```

#![allow(missing_debug_implementations, reason = "the types of `store` are not API")]

mod address;
mod connection;
mod database;
mod error;
mod lease;
mod schema;
mod tls;
mod transfer;
mod value;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use database::{Database, DatabaseOptions, DatabaseStatus};
pub use error::{DatabaseError, DatabaseErrorKind};
pub use transfer::{Direction, Tally, Transfer};

/// What the stores in the other Hermes crates are built from. It may change in any release.
#[doc(hidden)]
pub mod store {
    pub use crate::connection::Connection;
    pub use crate::lease::Lease;
    pub use crate::schema::Schema;
    pub use crate::transfer::{Failure, Side};
    pub use crate::value::{Arg, Column, Row};
}

fn held<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn sha256(text: impl AsRef<[u8]>) -> String {
    use sha2::Digest;
    sha2::Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect()
}
