//! The background processes that the tools track. Each user sees only their own.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hermes_types::{SessionId, ToolContext, ToolError, UserId};
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::{Instant, timeout};

use crate::env::{Tail, lock, random_id, without_cut_start};
use crate::{Job, JobEvent};

const MAX_RUNNING: usize = 32;
const MAX_FINISHED: usize = 32;
const KEEP_FINISHED: Duration = Duration::from_secs(3600);
const MAX_LOG: usize = 200_000;
/// How many matching lines of one process wait to be told. Later ones are only in the log.
const MAX_NEWS: usize = 5;
const MAX_WATCHED_LINE: usize = 4096;
const KILL_TIMEOUT: Duration = Duration::from_secs(15);

/// What the model asked for.
pub(super) struct Plan {
    pub(super) command: String,
    pub(super) folder: String,
    pub(super) notify: bool,
    pub(super) patterns: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Status {
    Running,
    Exited(i32),
    /// The connection broke. The process is killed on the target when that happens.
    Lost(String),
}

pub(super) struct Tracked {
    pub(super) id: String,
    pub(super) pid: u32,
    pub(super) plan: Plan,
    pub(super) started: Instant,
    /// The line that has been sent to a shell and not yet ended.
    pub(super) typed: Mutex<String>,
    session: SessionId,
    status: watch::Sender<Status>,
    live: Mutex<Live>,
}

struct Live {
    /// Released at the end, so that the workspace can go idle.
    job: Option<Arc<Job>>,
    ended: Option<Instant>,
    log: Tail,
    line: Vec<u8>,
    news: Vec<String>,
}

impl Tracked {
    pub(super) fn status(&self) -> Status {
        self.status.borrow().clone()
    }

    pub(super) fn job(&self) -> Option<Arc<Job>> {
        lock(&self.live).job.clone()
    }

    /// The output that is still held, and how many bytes came before it.
    pub(super) fn log(&self) -> (String, u64) {
        let log = &lock(&self.live).log;
        let bytes = if log.dropped() == 0 { log.bytes() } else { without_cut_start(log.bytes()) };
        (String::from_utf8_lossy(bytes).into_owned(), log.dropped())
    }

    pub(super) async fn ended(&self) {
        let _ = self.status.subscribe().wait_for(|status| *status != Status::Running).await;
    }

    pub(super) async fn kill(&self) {
        if let Some(job) = self.job() {
            let _ = timeout(KILL_TIMEOUT, async { tokio::join!(job.kill(), self.ended()) }).await;
        }
    }

    async fn follow(&self, job: Arc<Job>) {
        let status = loop {
            match job.read().await {
                Ok(JobEvent::Output(bytes)) => self.record(&bytes),
                Ok(JobEvent::Exited(code)) => break Status::Exited(code),
                Err(error) => break Status::Lost(error.to_string()),
            }
        };
        let mut live = lock(&self.live);
        self.watch(&mut live, b"\n");
        (live.job, live.ended) = (None, Some(Instant::now()));
        if self.plan.notify {
            live.news.push(match &status {
                Status::Exited(code) => format!("{} exited with status {code}", self.id),
                _ => format!("{} was lost", self.id),
            });
        }
        self.status.send_replace(status);
    }

    fn record(&self, bytes: &[u8]) {
        let mut live = lock(&self.live);
        live.log.push(bytes);
        self.watch(&mut live, bytes);
    }

    fn watch(&self, live: &mut Live, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            if self.plan.patterns.is_empty() || live.news.len() >= MAX_NEWS {
                return live.line.clear();
            }
            live.line.extend(piece.iter().take(MAX_WATCHED_LINE - live.line.len()));
            if piece.ends_with(b"\n") {
                let line = String::from_utf8_lossy(&live.line);
                if self.plan.patterns.iter().any(|pattern| line.contains(pattern)) {
                    live.news.push(format!("{} printed: {}", self.id, line.trim_end()));
                }
                live.line.clear();
            }
        }
    }
}

/// Dropping an entry stops the task that holds the job, which kills the process.
struct Entry(Arc<Tracked>, AbortHandle);

impl Drop for Entry {
    fn drop(&mut self) {
        self.1.abort();
    }
}

#[derive(Default)]
pub(super) struct Registry(Mutex<HashMap<UserId, Vec<Entry>>>);

impl Registry {
    /// Forgets old processes, and fails if `user` may not start another.
    pub(super) fn make_room(&self, user: &UserId) -> Result<(), ToolError> {
        lock(&self.0).retain(|_, entries| {
            let ended = |entry: &Entry| lock(&entry.0.live).ended;
            let mut finished = entries.iter().filter_map(ended).count();
            entries.retain(|entry| {
                let stale = ended(entry)
                    .is_some_and(|at| finished > MAX_FINISHED || at.elapsed() > KEEP_FINISHED);
                finished = finished.saturating_sub(stale.into());
                !stale
            });
            !entries.is_empty()
        });
        if self.list(user).iter().filter(|process| process.job().is_some()).count() >= MAX_RUNNING {
            return Err(ToolError::failed(format!(
                "{MAX_RUNNING} background processes are running; kill one with `process` first"
            )));
        }
        Ok(())
    }

    /// Starts to collect the job's output, and returns its id.
    pub(super) fn track(&self, job: Job, plan: Plan, context: &ToolContext) -> String {
        let (id, job) = (format!("proc_{}", random_id()), Arc::new(job));
        let tracked = Arc::new(Tracked {
            id: id.clone(),
            pid: job.pid(),
            plan,
            started: Instant::now(),
            typed: Mutex::default(),
            session: context.session().clone(),
            status: watch::Sender::new(Status::Running),
            live: Mutex::new(Live {
                job: Some(job.clone()),
                ended: None,
                log: Tail::new(MAX_LOG),
                line: Vec::new(),
                news: Vec::new(),
            }),
        });
        let followed = tracked.clone();
        let task = tokio::spawn(async move { followed.follow(job).await });
        lock(&self.0)
            .entry(context.user().clone())
            .or_default()
            .push(Entry(tracked, task.abort_handle()));
        id
    }

    pub(super) fn list(&self, user: &UserId) -> Vec<Arc<Tracked>> {
        lock(&self.0).get(user).into_iter().flatten().map(|entry| entry.0.clone()).collect()
    }

    pub(super) fn take_news(&self, user: &UserId, session: &SessionId) -> Vec<String> {
        let own = self.list(user).into_iter().filter(|process| process.session == *session);
        own.flat_map(|process| std::mem::take(&mut lock(&process.live).news)).collect()
    }

    pub(super) async fn kill_all(&self) {
        let entries: Vec<_> = lock(&self.0).drain().flat_map(|(_, entries)| entries).collect();
        futures::future::join_all(entries.iter().map(|entry| entry.0.kill())).await;
    }
}
