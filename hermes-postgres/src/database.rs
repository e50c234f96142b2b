//! The handle that every store is made from.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::address::Address;
use crate::connection::{Connection, Pool};
use crate::lease::{self, Keeper, Lease};
use crate::schema::Schema;
use crate::{DatabaseError, held};

/// A replica that keeps running through an upgrade notices the newer tables within this time.
const RECHECK: Duration = Duration::from_secs(30);

/// One profile's part of a PostgreSQL database, 13 or later. Clones share a pool.
///
/// Nothing connects until a store is used, and a lost connection is made again by the next call.
#[derive(Clone)]
pub struct Database(Arc<Shared>);

struct Shared {
    pool: Pool,
    keeper: Arc<Keeper>,
    place: String,
    namespace: String,
    checked: Mutex<HashMap<&'static str, Instant>>,
}

/// How to use a [`Database`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DatabaseOptions {
    /// Whose data it is: up to 64 lower-case letters, digits, `-` and `_`. Each profile has a
    /// PostgreSQL schema of its own, `hermes_PROFILE`. The default is `default`.
    pub profile: String,
    /// The most connections, apart from one for leases. The default is 8.
    pub pool_size: usize,
    /// How long a replica may stall before its work is taken over: 1 second to 1 hour. The default
    /// is 20 seconds.
    pub lease: Duration,
}

impl Default for DatabaseOptions {
    fn default() -> Self {
        Self { profile: "default".into(), pool_size: 8, lease: Duration::from_secs(20) }
    }
}

/// What [`Database::status`] finds.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct DatabaseStatus {
    /// The server's version.
    pub version: String,
    /// Whether the connection is encrypted.
    pub tls: bool,
    /// Whether pgvector is installed on the server.
    pub pgvector: bool,
    /// The size of this profile's tables and indexes.
    pub bytes: u64,
}

impl Database {
    /// The database at a URL such as `postgres://hermes:secret@db/hermes?sslmode=verify-full`.
    pub fn new(url: &str) -> Result<Self, DatabaseError> {
        Self::with_options(url, DatabaseOptions::default())
    }

    /// Like [`new`](Self::new), with options.
    pub fn with_options(url: &str, options: DatabaseOptions) -> Result<Self, DatabaseError> {
        let (address, namespace) = (Address::parse(url)?, namespace(&options.profile)?);
        if !(1..=1000).contains(&options.pool_size) {
            return Err(DatabaseError::config("the pool must have 1 to 1,000 connections"));
        } else if !(1..=3600).contains(&options.lease.as_secs()) {
            return Err(DatabaseError::config("a lease must last from 1 second to 1 hour"));
        }
        // The server ends the transaction of a replica that stalls, and so frees what it locked.
        let setup = format!(
            "SET search_path = \"{namespace}\"; SET idle_in_transaction_session_timeout = {};
             SET default_transaction_isolation = 'read committed'; SET jit = off;
             SET client_min_messages = error;",
            options.lease.as_millis()
        );
        let tls = address.tls.connector()?;
        let pool = |size, more: &str| Pool::new(&address, tls.clone(), size, setup.clone() + more);
        Ok(Self(Arc::new(Shared {
            pool: pool(options.pool_size, "")?,
            keeper: Keeper::new(options.lease, |more| pool(1, more))?,
            place: address.place.clone(),
            namespace,
            checked: Mutex::default(),
        })))
    }

    /// Asks the server about itself. It changes nothing.
    pub async fn status(&self) -> Result<DatabaseStatus, DatabaseError> {
        let ask = "SELECT current_setting('server_version'),
            EXISTS (SELECT FROM pg_stat_ssl WHERE pid = pg_backend_pid() AND ssl),
            EXISTS (SELECT FROM pg_available_extensions WHERE name = 'vector'),
            (SELECT coalesce(sum(pg_total_relation_size(c.oid)), 0)::bigint
             FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
             WHERE nspname = current_schema() AND relkind = 'r')";
        let row = self.0.pool.get().await?.one(ask, &[]).await?;
        Ok(DatabaseStatus {
            version: row.get(0)?,
            tls: row.get(1)?,
            pgvector: row.get(2)?,
            bytes: row.get::<i64>(3)?.unsigned_abs(),
        })
    }

    fn is_checked(&self, schema: &Schema) -> bool {
        held(&self.0.checked).get(schema.name).is_some_and(|at| at.elapsed() < RECHECK)
    }

    /// For stores: a connection on which the tables of `schema` are up to date.
    #[doc(hidden)]
    pub async fn connect(&self, schema: &Schema) -> Result<Connection, DatabaseError> {
        let mut db = self.0.pool.get().await?;
        if !self.is_checked(schema) {
            schema.migrate(&mut db, &self.0.namespace).await?;
            held(&self.0.checked).insert(schema.name, Instant::now());
        }
        Ok(db)
    }

    /// For stores: a [connection](Self::connect) with a transaction begun.
    #[doc(hidden)]
    pub async fn begin(&self, schema: &Schema) -> Result<Connection, DatabaseError> {
        let mut db = self.connect(schema).await?;
        db.begin().await?;
        Ok(db)
    }

    /// For stores: waits until nobody holds `name`, and takes it.
    #[doc(hidden)]
    pub async fn lease(&self, name: &str) -> Result<Lease, DatabaseError> {
        self.keeper().await?.acquire(name).await
    }

    /// For stores: takes `name` unless somebody holds it.
    #[doc(hidden)]
    pub async fn try_lease(&self, name: &str) -> Result<Option<Lease>, DatabaseError> {
        self.keeper().await?.try_acquire(name).await
    }

    async fn keeper(&self) -> Result<&Arc<Keeper>, DatabaseError> {
        if !self.is_checked(&lease::SCHEMA) {
            self.connect(&lease::SCHEMA).await?;
        }
        Ok(&self.0.keeper)
    }
}

/// Shows the host, the port, the database and the schema.
impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (schema {})", self.0.place, self.0.namespace)
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Database({self})")
    }
}

/// The server would cut a name of over 63 bytes short, and two profiles might then meet.
fn namespace(profile: &str) -> Result<String, DatabaseError> {
    let allowed = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '-' | '_');
    match profile.len() {
        1..=56 if profile.chars().all(allowed) => Ok(format!("hermes_{profile}")),
        57..=64 if profile.chars().all(allowed) => {
            Ok(format!("hermes_{}~{}", &profile[..39], &crate::sha256(profile)[..16]))
        }
        _ => Err(DatabaseError::config(
            "a profile's name is up to 64 lower-case letters, digits, `-` and `_`",
        )),
    }
}
