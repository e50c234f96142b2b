//! Versioned migrations.

use std::time::Duration;

use crate::connection::Connection;
use crate::{DatabaseError, DatabaseErrorKind, args};

/// A step may rewrite a large table, and other replicas wait for it.
const PATIENCE: Duration = Duration::from_secs(3600);

/// The tables of one store.
#[derive(Debug)]
#[allow(clippy::exhaustive_structs, reason = "hidden, and written as a constant by each store")]
pub struct Schema {
    /// Its row in the table `migrations`.
    pub name: &'static str,
    /// Step N leads to version N + 1. A step that has been released never changes.
    pub steps: &'static [&'static str],
}

impl Schema {
    /// Brings the tables in the PostgreSQL schema `namespace` up to date, all or nothing.
    pub(crate) async fn migrate(
        &self,
        db: &mut Connection,
        namespace: &str,
    ) -> Result<(), DatabaseError> {
        if self.version(db, namespace).await? == self.steps.len() {
            return Ok(());
        }
        let encoding: String = db.one("SHOW server_encoding", &[]).await?.get(0)?;
        if encoding != "UTF8" {
            let fix = "create one with `createdb --encoding=UTF8 --template=template0`";
            return Err(DatabaseError::config(format!("the database is in {encoding}; {fix}")));
        }
        db.begin().await?;
        // `IF NOT EXISTS` fails when two race, so even the first table is made under the lock.
        let lock = format!("SELECT pg_advisory_xact_lock(hashtextextended('{namespace}', 0))");
        db.script(&lock, PATIENCE).await?;
        let exists = "SELECT FROM pg_namespace WHERE nspname = $1::text";
        if db.first(exists, args![namespace]).await?.is_none() {
            db.script(&format!("CREATE SCHEMA \"{namespace}\""), PATIENCE).await?;
        }
        let versions = "CREATE TABLE IF NOT EXISTS migrations (
            store text PRIMARY KEY, version bigint NOT NULL, at timestamptz NOT NULL)";
        db.script(versions, PATIENCE).await?;
        for step in &self.steps[self.version(db, namespace).await?..] {
            db.script(step, PATIENCE).await?;
        }
        let record = "INSERT INTO migrations VALUES ($1, $2, now())
            ON CONFLICT (store) DO UPDATE SET version = $2, at = now()";
        db.run(record, args![self.name, self.steps.len() as i64]).await?;
        db.commit().await
    }

    async fn version(&self, db: &mut Connection, namespace: &str) -> Result<usize, DatabaseError> {
        let exists =
            "SELECT FROM pg_tables WHERE schemaname = $1::text AND tablename = 'migrations'";
        if db.first(exists, args![namespace]).await?.is_none() {
            return Ok(0);
        }
        let row =
            db.first("SELECT version FROM migrations WHERE store = $1", args![self.name]).await?;
        let version: i64 = row.map(|row| row.get(0)).transpose()?.unwrap_or(0);
        usize::try_from(version).ok().filter(|known| *known <= self.steps.len()).ok_or_else(|| {
            let (name, known) = (self.name, self.steps.len());
            let message = format!(
                "the tables for {name} in {namespace} are from a newer version of Hermes (version \
                 {version}; this one knows {known}); upgrade"
            );
            DatabaseError::new(DatabaseErrorKind::Corrupt, message)
        })
    }
}
