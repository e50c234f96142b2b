//! Jobs in PostgreSQL.

use std::time::SystemTime;

use async_trait::async_trait;
use hermes_core::types::{BoxError, Scope, UserId};
use hermes_postgres::store::{Failure, Row, Schema, Side};
use hermes_postgres::{Database, DatabaseError, DatabaseErrorKind, Transfer, args};
use serde::Serialize;
use serde_json::json;

use crate::{Commit, CronError, CronErrorKind, Job, JobStore, Run, RunQuery, StoredJob};

/// `who` is `NULL` for the owner. Runs outlive their job.
const SCHEMA: Schema = Schema {
    name: "jobs",
    steps: &["
        CREATE SEQUENCE job_revisions;
        CREATE TABLE jobs (
            id text PRIMARY KEY,
            who text,
            job text NOT NULL,
            revision bigint NOT NULL DEFAULT nextval('job_revisions'),
            number bigint GENERATED ALWAYS AS IDENTITY);
        CREATE TABLE job_runs (
            job text,
            id text COLLATE \"C\",
            who text,
            started_micros bigint NOT NULL,
            run text NOT NULL,
            output text,
            PRIMARY KEY (job, id));
        CREATE INDEX ON job_runs (started_micros);
        CREATE TABLE job_ticks (only_row boolean PRIMARY KEY, at timestamptz NOT NULL)"],
};

/// Whether a row is within the scope that [`whose`] puts in `$1` and `$2`.
const IN_SCOPE: &str = "($1 OR who IS NOT DISTINCT FROM $2)";

/// A [`JobStore`] in PostgreSQL, which any number of schedulers may share. Cheap to clone.
#[derive(Clone, Debug)]
pub struct PostgresJobs(Database);

impl PostgresJobs {
    /// The jobs in `database`. Their tables are made on first use.
    pub fn new(database: Database) -> Self {
        Self(database)
    }

    /// Copies every job, with its runs and their output, from or to `files`.
    #[doc(hidden)]
    pub async fn transfer(
        &self,
        files: &dyn JobStore,
        transfer: &mut Transfer,
    ) -> Result<(), BoxError> {
        transfer.copy("jobs", &End(files), &End(self)).await
    }
}

impl From<DatabaseError> for CronError {
    fn from(error: DatabaseError) -> Self {
        let kind = match error.kind() {
            DatabaseErrorKind::Corrupt => CronErrorKind::Corrupt,
            DatabaseErrorKind::Invalid => CronErrorKind::Invalid,
            _ => CronErrorKind::Unavailable,
        };
        Self::new(kind, &error).with_source(error)
    }
}

fn whose(scope: &Scope) -> (bool, Option<&str>) {
    (scope.user_id().is_none(), scope.user_id().and_then(UserId::name))
}

fn stored(row: &Row) -> Result<StoredJob, CronError> {
    Ok(StoredJob::new(row.json(0)?, row.get::<i64>(1)?.unsigned_abs()))
}

#[async_trait]
impl JobStore for PostgresJobs {
    async fn list(&self, scope: &Scope) -> Result<Vec<StoredJob>, CronError> {
        let select = format!("SELECT job, revision FROM jobs WHERE {IN_SCOPE} ORDER BY number");
        let ((all, who), mut db) = (whose(scope), self.0.connect(&SCHEMA).await?);
        db.all(&select, args![all, who]).await?.iter().map(stored).collect()
    }

    async fn get(&self, scope: &Scope, id: &str) -> Result<Option<StoredJob>, CronError> {
        let select = format!("SELECT job, revision FROM jobs WHERE {IN_SCOPE} AND id = $3");
        let ((all, who), mut db) = (whose(scope), self.0.connect(&SCHEMA).await?);
        db.first(&select, args![all, who, id]).await?.as_ref().map(stored).transpose()
    }

    async fn commit(&self, commit: Commit) -> Result<bool, CronError> {
        let (id, mut db) = (commit.id.as_str(), self.0.begin(&SCHEMA).await?);
        db.lock(&format!("job {id}")).await?;
        let found = db.first("SELECT revision FROM jobs WHERE id = $1", args![id]).await?;
        if found.map(|row| row.get(0).map(i64::unsigned_abs)).transpose()? != commit.expected {
            return Ok(false);
        }
        if let Some(job) = &commit.job {
            let put = "INSERT INTO jobs (id, who, job) VALUES ($1, $2, $3)
                ON CONFLICT (id) DO UPDATE SET who = $2, job = $3, revision = excluded.revision";
            let text = json!(job).to_string();
            db.run(put, args![id, job.user.name(), &*text]).await?;
        } else {
            db.run("DELETE FROM jobs WHERE id = $1", args![id]).await?;
        }
        for mut run in commit.runs {
            let put = "INSERT INTO job_runs VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (job, id) DO UPDATE
                SET who = $3, started_micros = $4, run = $5, output = coalesce($6, job_runs.output)";
            let (output, started) = (run.output.take(), run.started_at.unix_micros());
            let text = json!(run).to_string();
            db.run(put, args![id, &*run.id, run.user.name(), started, &*text, output.as_deref()])
                .await?;
        }
        if let Some(keep) = commit.keep_runs {
            let trim = "DELETE FROM job_runs WHERE job = $1 AND id IN
                (SELECT id FROM job_runs WHERE job = $1 ORDER BY started_micros DESC, id DESC OFFSET $2)";
            db.run(trim, args![id, i64::try_from(keep).unwrap_or(i64::MAX)]).await?;
        }
        db.commit().await?;
        Ok(true)
    }

    async fn runs(&self, scope: &Scope, query: &RunQuery) -> Result<Vec<Run>, CronError> {
        let job = if query.job.is_some() { "job = $3" } else { "$3::text IS NULL" };
        let select = format!(
            "SELECT run, CASE WHEN $4 THEN output END FROM job_runs WHERE {IN_SCOPE} AND {job}
             ORDER BY started_micros DESC, id DESC LIMIT $5"
        );
        let ((all, who), mut db) = (whose(scope), self.0.connect(&SCHEMA).await?);
        let limit = i64::try_from(query.limit).unwrap_or(i64::MAX);
        let rows = db
            .all(&select, args![all, who, query.job.as_deref(), query.with_output, limit])
            .await?;
        rows.iter().map(|row| Ok(Run { output: row.get(1)?, ..row.json(0)? })).collect()
    }

    async fn note_tick(&self, time: SystemTime) -> Result<(), CronError> {
        let put =
            "INSERT INTO job_ticks VALUES (true, $1) ON CONFLICT (only_row) DO UPDATE SET at = $1";
        Ok(self.0.connect(&SCHEMA).await?.run(put, args![time]).await?)
    }

    async fn last_tick(&self) -> Result<Option<SystemTime>, CronError> {
        Ok(self
            .0
            .connect(&SCHEMA)
            .await?
            .one("SELECT max(at) FROM job_ticks", &[])
            .await?
            .get(0)?)
    }
}

/// Any store, as one end of a transfer.
struct End<'a>(&'a dyn JobStore);

#[derive(Serialize)]
struct WholeJob {
    job: Option<Job>,
    runs: Vec<Run>,
}

#[async_trait]
impl Side<WholeJob> for End<'_> {
    async fn keys(&self) -> Result<Vec<String>, Failure> {
        let jobs = self.0.list(&Scope::Shared).await?.into_iter().map(|stored| stored.job.id);
        let runs = self.0.runs(&Scope::Shared, &RunQuery::default()).await?;
        let mut seen = std::collections::HashSet::new();
        let ids = jobs.chain(runs.into_iter().map(|run| run.job_id));
        Ok(ids.filter(|id| seen.insert(id.clone())).collect())
    }

    async fn read(&self, id: &str) -> Result<Option<WholeJob>, Failure> {
        let job = self.0.get(&Scope::Shared, id).await?.map(|stored| stored.job);
        let runs = self.0.runs(&Scope::Shared, &RunQuery::outputs_of(id)).await?;
        Ok((job.is_some() || !runs.is_empty()).then_some(WholeJob { job, runs }))
    }

    async fn write(&self, id: &str, WholeJob { job, runs }: WholeJob) -> Result<(), Failure> {
        let expected = self.0.get(&Scope::Shared, id).await?.map(|stored| stored.revision);
        let commit = Commit { id: id.into(), expected, job, keep_runs: Some(runs.len()), runs };
        let written = self.0.commit(commit).await?;
        written.then_some(()).ok_or_else(|| "it changed meanwhile; stop the scheduler first".into())
    }
}
