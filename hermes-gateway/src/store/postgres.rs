//! A store in PostgreSQL.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use async_trait::async_trait;
use hermes_postgres::store::{Row, Schema};
use hermes_postgres::{Database, DatabaseError, DatabaseErrorKind, args};

use super::{Batch, GatewayStore, Record, RecordQuery, Write};
use crate::{GatewayError, GatewayErrorKind, lock};

/// The queues leave many dead rows, so the table is vacuumed early.
const SCHEMA: Schema = Schema {
    name: "gateway",
    steps: &["
        CREATE SEQUENCE gateway_versions;
        CREATE TABLE gateway_records (
            key text COLLATE \"C\" PRIMARY KEY,
            value text NOT NULL,
            version bigint NOT NULL,
            expires_at timestamptz)
        WITH (autovacuum_vacuum_scale_factor = 0.02);
        CREATE INDEX ON gateway_records (expires_at) WHERE expires_at IS NOT NULL"],
};

const SELECT: &str = "SELECT key, value, version, extract(epoch FROM expires_at - now())::float8
    FROM gateway_records WHERE coalesce(expires_at > now(), true)";

const PURGE_INTERVAL: Duration = Duration::from_secs(60);

/// A [`GatewayStore`] in PostgreSQL, which any number of gateways may share. Cheap to clone.
///
/// Expiry follows the server's clock, so the replicas' clocks need not agree.
#[derive(Clone, Debug)]
pub struct PostgresGatewayStore {
    database: Database,
    purged: Arc<Mutex<Option<Instant>>>,
}

impl PostgresGatewayStore {
    /// The records in `database`. Their table is made on first use.
    pub fn new(database: Database) -> Self {
        Self { database, purged: Arc::default() }
    }

    fn purge_is_due(&self) -> bool {
        let mut purged = lock(&self.purged);
        let is_due = purged.is_none_or(|last| last.elapsed() > PURGE_INTERVAL);
        if is_due {
            *purged = Some(Instant::now());
        }
        is_due
    }
}

impl From<DatabaseError> for GatewayError {
    fn from(error: DatabaseError) -> Self {
        let kind = match error.kind() {
            DatabaseErrorKind::Corrupt => GatewayErrorKind::Corrupt,
            DatabaseErrorKind::Invalid => GatewayErrorKind::Invalid,
            _ => GatewayErrorKind::Unavailable,
        };
        Self::new(kind, error.to_string()).with_source(error)
    }
}

fn record(row: &Row) -> Result<Record, GatewayError> {
    let left = row.get::<Option<f64>>(3)?.map(Duration::try_from_secs_f64);
    let version = row.get::<i64>(2)?.unsigned_abs();
    Ok(Record::new(row.get(0)?, row.json(1)?, version, left.map(Result::unwrap_or_default)))
}

/// The first text after all that start with `prefix`, or one after every key.
fn end_of(prefix: &str) -> String {
    let mut end = prefix.trim_end_matches(char::MAX).to_owned();
    match end.pop().and_then(|last| (last..=char::MAX).nth(1)) {
        Some(next) => format!("{end}{next}"),
        None => char::MAX.to_string().repeat(257),
    }
}

#[async_trait]
impl GatewayStore for PostgresGatewayStore {
    async fn get(&self, key: &str) -> Result<Option<Record>, GatewayError> {
        let (select, mut db) =
            (format!("{SELECT} AND key = $1"), self.database.connect(&SCHEMA).await?);
        db.first(&select, args![key]).await?.as_ref().map(record).transpose()
    }

    async fn list(&self, query: &RecordQuery) -> Result<Vec<Record>, GatewayError> {
        let select =
            format!("{SELECT} AND key >= $1 AND key < $2 AND key > $3 ORDER BY key LIMIT $4");
        let (end, after) = (end_of(&query.prefix), query.after.as_deref().unwrap_or_default());
        let limit = i64::try_from(query.limit).unwrap_or(i64::MAX);
        let mut db = self.database.connect(&SCHEMA).await?;
        db.all(&select, args![&*query.prefix, &*end, after, limit])
            .await?
            .iter()
            .map(record)
            .collect()
    }

    async fn commit(&self, batch: Batch) -> Result<u64, GatewayError> {
        batch.validate()?;
        let mut db = self.database.connect(&SCHEMA).await?;
        if self.purge_is_due() {
            // Only what no batch in progress can have seen alive.
            let purge = "DELETE FROM gateway_records WHERE key IN (SELECT key FROM gateway_records
                WHERE expires_at < now() - interval '1 hour' LIMIT 50000 FOR UPDATE SKIP LOCKED)";
            db.run(purge, &[]).await?;
        }
        db.begin().await?;
        // A key that has no row cannot be locked by its row. One order for all rules out deadlock.
        let lock_keys = "SELECT pg_advisory_xact_lock(hash) FROM (
            SELECT DISTINCT hashtextextended(current_schema() || ' record ' || key, 0) AS hash
            FROM unnest($1::text[]) key ORDER BY hash) sorted";
        let keys: Vec<String> = batch.keys().map(String::from).collect();
        db.run(lock_keys, args![&keys[..]]).await?;
        let read = "SELECT nextval('gateway_versions'), statement_timestamp(), ARRAY(
            SELECT coalesce((SELECT version FROM gateway_records r WHERE r.key = k.key
                AND coalesce(expires_at > statement_timestamp(), true)), 0)
            FROM unnest($1::text[]) WITH ORDINALITY k(key, number) ORDER BY number)";
        let row = db.one(read, args![&keys[..batch.conditions.len()]]).await?;
        let (version, now): (i64, SystemTime) = (row.get(0)?, row.get(1)?);
        for (condition, found) in batch.conditions.iter().zip(row.get::<Vec<i64>>(2)?) {
            condition.check((found > 0).then_some(found.unsigned_abs()))?;
        }
        for write in &batch.writes {
            match write {
                Write::Put { key, value, life } => {
                    let put = "INSERT INTO gateway_records VALUES ($1, $2, $3, $4)
                        ON CONFLICT (key) DO UPDATE SET value = $2, version = $3, expires_at = $4";
                    let (value, end) = (value.to_string(), life.map(|life| now + life));
                    db.run(put, args![&**key, &*value, version, end]).await?;
                }
                Write::Renew { key, life } => {
                    let renew = "UPDATE gateway_records SET expires_at = $2
                        WHERE key = $1 AND coalesce(expires_at > $3, true)";
                    db.run(renew, args![&**key, now + *life, now]).await?;
                }
                Write::Delete { key } => {
                    db.run("DELETE FROM gateway_records WHERE key = $1", args![&**key]).await?;
                }
            }
        }
        db.commit().await?;
        Ok(version.unsigned_abs())
    }
}
