//! The original's `cron/` folder.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use async_trait::async_trait;
use hermes_core::types::Scope;
use hermes_files::{FileErrorKind, FileLock, read_text_if_exists, write_atomic};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::document::Document;
use super::history::History;
use crate::job::is_id;
use crate::record::{STAND_IN, fingerprint, stand_in_id};
use crate::{Commit, CronError, CronErrorKind, Job, JobStore, LocalTime, Run, RunQuery, StoredJob};

const SHARED: &str = "jobs.json";
const OURS: &str = "jobs-extended.json";
/// How long a claim waits for the original's scheduler to finish its tick.
const TICK_PATIENCE: Duration = Duration::from_secs(2);

/// Jobs in a folder that the original Hermes Agent can share, even while both run.
///
/// | File | Holds |
/// |---|---|
/// | `jobs.json` | The jobs that the original runs as we do |
/// | `jobs-extended.json` | The others: a guest's or a group's, in another zone, with limits of their own |
/// | `output/<id>/*.md` | The output of each run |
/// | `history/<id>.json` | How each run went |
#[derive(Clone, Debug)]
pub struct JobFiles {
    dir: PathBuf,
    zone: TimeZone,
}

/// A job, with the file and the place in it where its record is.
struct Found {
    stored: StoredJob,
    file: usize,
    index: usize,
}

impl JobFiles {
    /// The jobs in `dir`, such as `~/.hermes/cron`. Nothing is read or made yet.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into(), zone: TimeZone::UTC }
    }

    /// Sets the IANA zone in which the original runs these jobs. The default is UTC.
    pub fn with_time_zone(self, name: &str) -> Result<Self, CronError> {
        Ok(Self { zone: crate::time::zone(name)?, ..self })
    }

    fn read(&self) -> Result<[Document; 2], CronError> {
        let shared = Document::read(self.dir.join(SHARED), "jobs")?;
        Ok([shared, Document::read(self.dir.join(OURS), "jobs")?.versioned()?])
    }

    fn lock(&self) -> Result<FileLock, hermes_files::FileError> {
        FileLock::acquire(self.dir.join(".jobs.lock"))
    }

    /// Whether the original would run `job` as we do.
    fn suits_the_original(&self, job: &Job) -> bool {
        let is_home = |name: &str| TimeZone::get(name).is_ok_and(|zone| zone == self.zone);
        job.user.is_owner()
            && job.timezone.as_deref().is_none_or(is_home)
            && job.max_turns.or(job.timeout_seconds).is_none()
            && !job.origin.as_ref().is_some_and(|chat| chat.is_group)
            && job.problem.is_none()
    }

    fn read_consistently(&self) -> Result<[Document; 2], CronError> {
        // Only with two files can a reader catch a job on its way from one to the other.
        let _lock = match self.dir.join(OURS).exists().then(|| self.lock()) {
            Some(Err(error)) if error.kind() == FileErrorKind::Denied => None,
            lock => lock.transpose().map_err(CronError::file)?,
        };
        self.read()
    }

    fn commit_blocking(&self, commit: Commit) -> Result<bool, CronError> {
        if !is_id(&commit.id) {
            return Err(CronError::invalid("a job's id is up to 64 letters, digits, `-` and `_`"));
        }
        let is_start = commit.runs.iter().any(|run| run.status == crate::RunStatus::Running)
            && commit.job.as_ref().is_some_and(|job| job.tracking.claim.is_some());
        // The original picks its due jobs and then advances them, all under this lock.
        let is_claim =
            is_start && commit.job.as_ref().is_some_and(|job| self.suits_the_original(job));
        let tick = || FileLock::acquire_within(self.dir.join(".tick.lock"), TICK_PATIENCE);
        let _tick = is_claim.then(tick).transpose().map_err(CronError::file)?;
        let _lock = self.lock().map_err(CronError::file)?;
        let mut files = self.read()?;
        let old = find(&files, &commit.id);
        if old.as_ref().map(|old| old.stored.revision) != commit.expected {
            return Ok(false);
        }
        let changes_runs = !commit.runs.is_empty() || commit.keep_runs.is_some();
        let history = changes_runs.then(|| History::read(&self.dir, &commit.id, &self.zone));
        let history = history.transpose()?;

        let home = commit.job.as_ref().map(|job| {
            // An expression that the original wrote stays in its file, whatever it is.
            let is_theirs = |old: &Found| old.file == 0 && old.stored.job.schedule == job.schedule;
            let is_portable = job.schedule.is_portable() || old.as_ref().is_some_and(is_theirs);
            usize::from(!(is_portable && self.suits_the_original(job)))
        });
        let mut changed = [false; 2];
        for (file, document) in files.iter_mut().enumerate() {
            let record = commit.job.as_ref().filter(|_| home == Some(file)).map(|job| json!(job));
            let index = match &old {
                Some(old) if old.file == file => Some(old.index),
                // What a crash left of a move.
                _ => document.items.iter().position(|record| record["id"] == *commit.id),
            };
            changed[file] = index.is_some() || record.is_some();
            let end = document.items.len();
            document.items.splice(index.map_or(end..end, |index| index..index + 1), record);
        }
        // The job's new file goes first, so that a crash cannot leave it in neither.
        let mut files: Vec<_> = files.into_iter().enumerate().collect();
        files.sort_by_key(|(file, _)| Some(*file) != home);
        for (_, mut document) in files.into_iter().filter(|(file, _)| changed[*file]) {
            let now = LocalTime::new(Timestamp::now(), &self.zone);
            document.rest.entry("jobs").or_insert(Value::Null);
            document.rest.insert("updated_at".into(), json!(now));
            document.save()?;
        }
        match history.map_or(Ok(()), |history| history.update(commit.runs, commit.keep_runs)) {
            // The claim is saved, so to fail now would use up a run that never starts.
            Err(error) if is_start => tracing::warn!(%error, "a run's start was not recorded"),
            recorded => recorded?,
        }
        Ok(true)
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, CronError> + Send + 'static,
    ) -> Result<T, CronError> {
        let this = self.clone();
        let done = tokio::task::spawn_blocking(move || work(&this)).await;
        done.map_err(|error| CronError::new(CronErrorKind::Unavailable, error))?
    }
}

/// What [`find_all`] has under `id`, without reading every record where that can be helped.
fn find(files: &[Document; 2], id: &str) -> Option<Found> {
    if id.starts_with(STAND_IN) || !is_id(id) {
        return find_all(files).into_iter().find(|found| found.stored.job.id == id);
    }
    files.iter().enumerate().rev().find_map(|(file, document)| {
        let (index, record) = document.items.iter().enumerate().find(|(_, own)| own["id"] == id)?;
        let stored = StoredJob::new(Job::from_json(record), fingerprint(record));
        Some(Found { stored, file, index })
    })
}

/// Every record as a job with an id of its own. Of one that is in both files, ours counts.
fn find_all(files: &[Document; 2]) -> Vec<Found> {
    let ours: BTreeSet<_> =
        files[1].items.iter().filter_map(|record| record["id"].as_str()).collect();
    let (mut ids, mut all) = (BTreeSet::new(), Vec::new());
    for (file, document) in files.iter().enumerate() {
        for (index, record) in document.items.iter().enumerate() {
            let mut job = Job::from_json(record);
            if file == 0 && ours.contains(job.id.as_str()) {
                continue;
            }
            let (own_id, mut attempt) = (job.id.clone(), 0);
            while !ids.insert(job.id.clone()) {
                (job.id, attempt) = (stand_in_id(record, attempt), attempt + 1);
            }
            if job.id != own_id {
                let problem = job.problem.take();
                job.set_damaged(
                    problem.unwrap_or_else(|| format!("another job has its id, {own_id}")),
                    record.as_object().cloned().unwrap_or_default(),
                );
            }
            all.push(Found { stored: StoredJob::new(job, fingerprint(record)), file, index });
        }
    }
    all
}

#[async_trait]
impl JobStore for JobFiles {
    async fn list(&self, scope: &Scope) -> Result<Vec<StoredJob>, CronError> {
        let all = self.blocking(|this| Ok(find_all(&this.read_consistently()?))).await?;
        let all = all.into_iter().map(|found| found.stored);
        Ok(all.filter(|stored| scope.covers(&stored.job.user)).collect())
    }

    async fn get(&self, scope: &Scope, id: &str) -> Result<Option<StoredJob>, CronError> {
        let id = id.to_owned();
        let found = self.blocking(move |this| Ok(find(&this.read_consistently()?, &id))).await?;
        Ok(found.map(|found| found.stored).filter(|stored| scope.covers(&stored.job.user)))
    }

    async fn commit(&self, commit: Commit) -> Result<bool, CronError> {
        self.blocking(|this| this.commit_blocking(commit)).await
    }

    async fn runs(&self, scope: &Scope, query: &RunQuery) -> Result<Vec<Run>, CronError> {
        let (scope, query) = (scope.clone(), query.clone());
        self.blocking(move |this| History::search(&this.dir, &this.zone, &scope, &query)).await
    }

    async fn note_tick(&self, time: SystemTime) -> Result<(), CronError> {
        let seconds = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs().to_string();
        self.blocking(move |this| {
            let write = |name| write_atomic(this.dir.join(name), &seconds);
            write("ticker_heartbeat").and(write("ticker_last_success")).map_err(CronError::file)
        })
        .await
    }

    async fn last_tick(&self) -> Result<Option<SystemTime>, CronError> {
        let read = |this: &Self| {
            read_text_if_exists(this.dir.join("ticker_heartbeat"), 1024).map_err(CronError::file)
        };
        let seconds = self.blocking(read).await?.and_then(|text| text.as_str().trim().parse().ok());
        let since = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        Ok(since.and_then(|since| UNIX_EPOCH.checked_add(since)))
    }
}
