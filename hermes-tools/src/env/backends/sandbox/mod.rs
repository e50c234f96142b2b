//! Commands on this machine, confined by the kernel.

#[cfg(target_os = "linux")]
mod linux;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use hermes_types::Scope;
use tempfile::TempDir;

#[cfg(target_os = "linux")]
use self::linux::confine_thread;
use super::names::scope_key;
use super::{child, local};
use crate::env::lock;
use crate::{
    EnvError, EnvErrorKind, EnvInfo, ExecutionEnv, LocalEnv, OpenRequest, Process, SpawnRequest,
    Workspace,
};

/// Runs commands on this machine, where Landlock lets them write only in the working folder and in
/// a temporary folder of their own. The file tools are held to the same rules.
///
/// It needs Linux 6.2 or later with Landlock turned on. Anywhere else, every command fails.
///
/// ```no_run
/// let env = hermes_tools::SandboxEnv::new("project").with_hidden("/etc/my-app").with_network(false);
/// ```
#[derive(Clone, Debug)]
pub struct SandboxEnv {
    folder: PathBuf,
    guests: Option<PathBuf>,
    rules: Rules,
    /// Holds each user's temporary folder. Made on first use.
    scratch: Arc<Mutex<Option<Arc<TempDir>>>>,
}

#[derive(Clone, Debug, Default)]
struct Rules {
    writable: Vec<PathBuf>,
    readable: Vec<PathBuf>,
    hidden: Vec<PathBuf>,
    offline: bool,
}

impl SandboxEnv {
    /// The owner's sessions start, and may write, in `folder`. Everything may be read.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        let folder = folder.into();
        let folder = std::path::absolute(&folder).unwrap_or(folder);
        Self { folder, guests: None, rules: Rules::default(), scratch: Arc::default() }
    }

    /// Forbids reading and writing a file, or the files in a folder. Their names can still be listed.
    ///
    /// Nothing can be created directly in a folder that leads to a hidden path, so keep such paths
    /// out of the working folder.
    pub fn with_hidden(mut self, path: impl Into<PathBuf>) -> Self {
        self.rules.hidden.push(path.into());
        self
    }

    /// Allows reading a path inside a hidden folder.
    pub fn with_readable(mut self, path: impl Into<PathBuf>) -> Self {
        self.rules.readable.push(path.into());
        self
    }

    /// Lets the owner write in another folder too, such as a build cache.
    pub fn with_writable(mut self, path: impl Into<PathBuf>) -> Self {
        self.rules.writable.push(path.into());
        self
    }

    /// With `false`, commands cannot use any network, not even loopback.
    pub fn with_network(mut self, network: bool) -> Self {
        self.rules.offline = !network;
        self
    }

    /// Keeps guests' working folders under `folder`. Without this they last as long as this value.
    /// A guest can read neither the owner's working folder nor another guest's.
    pub fn with_guest_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.guests = Some(folder.into());
        self
    }

    fn scratch(&self) -> io::Result<Arc<TempDir>> {
        let mut slot = lock(&self.scratch);
        match &*slot {
            Some(scratch) => Ok(scratch.clone()),
            None => Ok(slot.insert(Arc::new(TempDir::with_prefix("hermes-sandbox-")?)).clone()),
        }
    }
}

#[async_trait]
impl ExecutionEnv for SandboxEnv {
    fn info(&self) -> EnvInfo {
        EnvInfo { confined: true, ..LocalEnv::new(&self.folder).info() }
    }

    async fn open(&self, request: &OpenRequest) -> Result<Box<dyn Workspace>, EnvError> {
        let scope = &request.scope;
        let scratch = self.scratch().map_err(cannot_prepare)?;
        let (key, mut rules) = (scope_key(scope), self.rules.clone());
        let temporary = create(&scratch.path().join("tmp").join(&key))?;
        let folder = if *scope == Scope::owner() {
            self.folder.clone()
        } else {
            let guests = self.guests.clone().unwrap_or_else(|| scratch.path().join("guests"));
            rules.hidden.append(&mut rules.writable);
            rules.hidden.extend([self.folder.clone(), scratch.path().into(), guests.clone()]);
            create(&guests.join(&key))?
        };
        rules.writable.extend([folder.clone(), temporary.clone()]);
        Ok(Box::new(Confined { folder, temporary, rules, _scratch: scratch }))
    }
}

fn create(folder: &Path) -> Result<PathBuf, EnvError> {
    hermes_files::create_private_dir(folder).map_err(cannot_prepare)?;
    folder.canonicalize().map_err(cannot_prepare)
}

fn cannot_prepare(cause: impl std::fmt::Display) -> EnvError {
    EnvError::new(EnvErrorKind::Other, format!("cannot set the sandbox up: {cause}"))
}

#[cfg(not(target_os = "linux"))]
fn confine_thread(_: &Rules) -> Result<(), EnvError> {
    Err(EnvError::unavailable("the sandbox needs Linux, so nothing was run; use a container"))
}

struct Confined {
    folder: PathBuf,
    temporary: PathBuf,
    rules: Rules,
    _scratch: Arc<TempDir>,
}

#[async_trait]
impl Workspace for Confined {
    /// The kernel's restrictions hold for one thread and whatever it starts, and cannot be undone.
    /// So each process is started from a thread that exists for nothing else.
    async fn spawn(&self, request: &SpawnRequest) -> Result<Box<dyn Process>, EnvError> {
        let mut command = local::bash(&request.script);
        command.env("TMPDIR", &self.temporary);
        let (rules, request) = (self.rules.clone(), request.clone());
        let runtime = tokio::runtime::Handle::current();
        let (done, started) = tokio::sync::oneshot::channel();
        let start = move || {
            let _runtime = runtime.enter();
            let _ =
                done.send(confine_thread(&rules).and_then(|()| child::spawn(command, &request)));
        };
        std::thread::Builder::new().spawn(start).map_err(cannot_prepare)?;
        started.await.map_err(cannot_prepare)?
    }

    fn folder(&self) -> String {
        self.folder.to_string_lossy().into_owned()
    }

    async fn close(&self) -> Result<(), EnvError> {
        tokio::fs::remove_dir_all(&self.temporary).await.map_err(|error| {
            let message = format!("cannot remove {}: {error}", self.temporary.display());
            EnvError::new(EnvErrorKind::Other, message)
        })
    }
}
