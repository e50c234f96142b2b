//! Copies of files from before the file tools changed them.

mod disk;
mod snapshot;

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use hermes_types::text::preview;
use hermes_types::{SessionId, UserId};

use crate::env::lock;
use crate::{EnvError, EnvErrorKind, Shell, Shells};
pub(crate) use snapshot::{MAX_FILE, Snapshot};

const SESSION_PREFIX: &str = "session-";

/// Keeps, for each turn, the files that the file tools changed in it, as they were before.
/// Cheap to clone.
///
/// The copies are in a folder of this machine, whatever the backend. Git is not involved, and what
/// a command changes is not covered. A session's checkpoints go after 30 days without a new one.
#[derive(Clone)]
pub struct Checkpoints {
    folder: PathBuf,
    keep: usize,
    turns: Arc<Mutex<Turns>>,
}

type Turns = HashMap<(UserId, SessionId), Arc<Turn>>;

/// A turn that is running. Nothing is written until it changes a file.
struct Turn {
    session_folder: PathBuf,
    label: String,
    folder: tokio::sync::Mutex<Option<PathBuf>>,
}

/// A turn that can be rolled back.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Checkpoint {
    /// The start of the user's message, or `rollback`.
    pub label: String,
    /// When it first changed a file.
    pub time: SystemTime,
    /// The files that it changed, created or removed.
    pub files: Vec<String>,
}

impl Checkpoints {
    /// Checkpoints in `folder`, which is made when it is first needed.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), keep: 20, turns: Arc::default() }
    }

    /// Sets how many checkpoints a session keeps. The default is 20, and the least is 1.
    pub fn with_limit(mut self, checkpoints: usize) -> Self {
        self.keep = checkpoints;
        self
    }

    /// Starts a turn: the session's changes from here on are rolled back together. A change outside
    /// any turn gets a checkpoint of its own.
    pub fn begin_turn(&self, user: &UserId, session: &SessionId, label: &str) {
        lock(&self.turns).insert((user.clone(), session.clone()), self.turn(user, session, label));
    }

    /// Counts the changes of `helper`, such as a sub-agent's session, towards the running turn of
    /// `session`.
    pub fn join_turn(&self, user: &UserId, helper: &SessionId, session: &SessionId) {
        let turn = self.running(user, session);
        lock(&self.turns).insert((user.clone(), helper.clone()), turn);
    }

    /// Ends the session's turn.
    pub fn end_turn(&self, user: &UserId, session: &SessionId) {
        lock(&self.turns).remove(&(user.clone(), session.clone()));
    }

    /// The session's checkpoints, the newest first.
    pub async fn list(
        &self,
        user: &UserId,
        session: &SessionId,
    ) -> Result<Vec<Checkpoint>, EnvError> {
        let folder = self.session_folder(user, session);
        let describe = |(_, manifest): (_, disk::Manifest)| Checkpoint {
            label: manifest.label,
            time: manifest.time,
            files: manifest.files.into_iter().map(|entry| entry.snapshot.path).collect(),
        };
        Ok(blocking(move || disk::list(&folder)).await?.into_iter().map(describe).collect())
    }

    /// Undoes the newest `count` checkpoints, and returns the paths that were put back or removed.
    ///
    /// The rollback is saved as a checkpoint itself, so it loses nothing, not even a later edit by
    /// hand: rolling back one more undoes it.
    pub async fn rollback(
        &self,
        shells: &Shells,
        user: &UserId,
        session: &SessionId,
        count: usize,
    ) -> Result<Vec<String>, EnvError> {
        let (folder, backend) = (self.session_folder(user, session), shells.info().name.clone());
        let wanted = blocking(move || earliest_states(&folder, count, &backend)).await?;
        let shell = shells.shell(user, session).await?;
        let mut changes = Vec::new();
        for then in wanted {
            let in_the_way = |why: String| {
                EnvError::new(EnvErrorKind::Other, format!("nothing was rolled back: {why}"))
            };
            if shell.canonical(&then.path).await? != then.path {
                return Err(in_the_way(format!(
                    "`{}` now leads through a symbolic link",
                    then.path
                )));
            }
            let now = Snapshot::take(&shell, &then.path)
                .await
                .map_err(|error| in_the_way(error.to_string()))?;
            if (&now.content, now.mode) != (&then.content, then.mode) {
                changes.push((now, then));
            }
        }
        let turn = self.turn(user, session, "rollback");
        // The checkpoints being undone must outlast a rollback that fails half way.
        let keeping_all = Self { keep: usize::MAX, ..self.clone() };
        for (now, _) in &changes {
            keeping_all.save_in(&turn, &shell, now).await?;
        }
        for (_, then) in changes.iter().rev() {
            then.restore(&shell).await?;
        }
        Ok(changes.into_iter().map(|(now, _)| now.path).collect())
    }

    /// Keeps files that are about to change.
    pub(crate) async fn save(
        &self,
        user: &UserId,
        session: &SessionId,
        shell: &Shell,
        snapshots: &[&Snapshot],
    ) -> Result<(), EnvError> {
        let turn = self.running(user, session);
        for snapshot in snapshots {
            self.save_in(&turn, shell, snapshot).await?;
        }
        Ok(())
    }

    async fn save_in(
        &self,
        turn: &Arc<Turn>,
        shell: &Shell,
        snapshot: &Snapshot,
    ) -> Result<(), EnvError> {
        let mut opened = turn.folder.lock().await;
        let folder = match opened.clone() {
            Some(folder) => folder,
            None => {
                let (turn, backend, keep) = (turn.clone(), shell.info().name.clone(), self.keep);
                let created = blocking(move || {
                    disk::create(&turn.session_folder, &turn.label, &backend, keep)
                });
                opened.insert(created.await?).clone()
            }
        };
        let snapshot = snapshot.clone();
        blocking(move || disk::add(&folder, snapshot)).await
    }

    fn running(&self, user: &UserId, session: &SessionId) -> Arc<Turn> {
        let running = lock(&self.turns).get(&(user.clone(), session.clone())).cloned();
        running.unwrap_or_else(|| self.turn(user, session, ""))
    }

    fn turn(&self, user: &UserId, session: &SessionId, label: &str) -> Arc<Turn> {
        let label = preview(label.trim().lines().next().unwrap_or_default(), 80).into_owned();
        Arc::new(Turn {
            session_folder: self.session_folder(user, session),
            label,
            folder: None.into(),
        })
    }

    /// Ids are arbitrary text, so the name is a hash of them.
    fn session_folder(&self, user: &UserId, session: &SessionId) -> PathBuf {
        let hex =
            crate::digest::hex(&serde_json::json!([user.name(), session.as_str()]).to_string(), 16);
        self.folder.join(format!("{SESSION_PREFIX}{hex}"))
    }
}

/// Each file of the newest `count` checkpoints as it was before the oldest of them, in the order in
/// which they were first changed.
fn earliest_states(
    session: &std::path::Path,
    count: usize,
    backend: &str,
) -> Result<Vec<Snapshot>, EnvError> {
    let mut checkpoints = disk::list(session)?;
    match checkpoints.len() {
        0 => {
            return Err(EnvError::new(EnvErrorKind::NotFound, "this session has changed no files"));
        }
        all if count == 0 || count > all => {
            return Err(EnvError::invalid(format!("choose a checkpoint from 1 to {all}")));
        }
        _ => checkpoints.truncate(count),
    }
    let mut states: Vec<Snapshot> = Vec::new();
    for (folder, manifest) in checkpoints.into_iter().rev() {
        if manifest.backend != backend {
            let theirs = &manifest.backend;
            return Err(EnvError::invalid(format!(
                "those files are in the `{theirs}` backend, and this is `{backend}`"
            )));
        }
        let mut files = disk::load(&folder, manifest)?;
        files.retain(|file| states.iter().all(|earlier| earlier.path != file.path));
        states.append(&mut files);
    }
    Ok(states)
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, EnvError> + Send + 'static,
) -> Result<T, EnvError> {
    let finished = tokio::task::spawn_blocking(work).await;
    finished.map_err(|error| EnvError::new(EnvErrorKind::Other, error.to_string()))?
}

impl fmt::Debug for Checkpoints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checkpoints").field("folder", &self.folder).finish_non_exhaustive()
    }
}
