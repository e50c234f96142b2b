//! One user's workspace: opened on first use, and again after it was closed or lost.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use hermes_types::Scope;
use tokio::time::{Instant, timeout};

use super::capture::Tail;
use super::{lock, script};
use crate::{
    EnvError, EnvErrorKind, EnvInfo, ExecutionEnv, OpenRequest, Process, ProcessEvent,
    ShellOptions, SpawnRequest, Workspace,
};

/// How long bash may take to answer once its workspace is open.
pub(super) const START_TIMEOUT: Duration = Duration::from_secs(60);
/// How long one of our own scripts may take.
const CALL_TIMEOUT: Duration = Duration::from_secs(120);

/// What all connections of one pool share.
pub(super) struct Backend {
    pub(super) env: Box<dyn ExecutionEnv>,
    pub(super) info: EnvInfo,
    pub(super) options: ShellOptions,
}

/// An open workspace, and what was learnt about it.
pub(super) struct Opened {
    workspace: Box<dyn Workspace>,
    pub(super) home: String,
    pub(super) folder: String,
    /// The version of each folder that has been copied there.
    pub(super) uploads: tokio::sync::Mutex<std::collections::HashMap<String, Vec<u8>>>,
}

pub(super) struct Connection {
    pub(super) backend: Arc<Backend>,
    scope: Scope,
    /// Held while opening and closing, so that the two never overlap.
    opened: tokio::sync::Mutex<Option<Arc<Opened>>>,
    last_used: Mutex<Instant>,
}

/// What one of our own scripts gave back.
pub(super) struct Reply {
    pub(super) status: i32,
    pub(super) stdout: Vec<u8>,
    pub(super) stderr: String,
}

impl Connection {
    pub(super) fn new(backend: Arc<Backend>, scope: Scope) -> Self {
        Self { backend, scope, opened: Default::default(), last_used: Mutex::new(Instant::now()) }
    }

    pub(super) fn touch(&self) {
        *lock(&self.last_used) = Instant::now();
    }

    pub(super) fn idle_for(&self) -> Duration {
        lock(&self.last_used).elapsed()
    }

    pub(super) fn is_closed(&self) -> bool {
        self.opened.try_lock().is_ok_and(|opened| opened.is_none())
    }

    pub(super) async fn open(&self) -> Result<Arc<Opened>, EnvError> {
        self.touch();
        let mut slot = self.opened.lock().await;
        if let Some(opened) = &*slot {
            return Ok(opened.clone());
        }
        let workspace = self.backend.env.open(&OpenRequest::new(self.scope.clone())).await?;
        match self.locate(&*workspace).await {
            Ok((home, folder)) => {
                let opened = Opened { workspace, home, folder, uploads: Default::default() };
                Ok(slot.insert(Arc::new(opened)).clone())
            }
            Err(error) => {
                self.release(&*workspace).await;
                Err(error)
            }
        }
    }

    /// Asks the target for its home folder and for the folder in which sessions start.
    async fn locate(&self, workspace: &dyn Workspace) -> Result<(String, String), EnvError> {
        let (info, folder) = (&self.backend.info, workspace.folder());
        let process = self.greet(workspace).await?;
        let reply =
            exchange(&*process, &script::locate(&folder, info.isolated), &[], 1 << 16).await?;
        match String::from_utf8_lossy(&reply.stdout).split_once('\0') {
            Some((home, folder)) if reply.status == 0 => Ok((home.to_owned(), folder.to_owned())),
            _ => Err(EnvError::new(
                EnvErrorKind::NotFound,
                format!(
                    "cannot enter the working folder `{folder}` of the {} environment ({}); create it or choose another",
                    info.name,
                    reason(&reply.stderr)
                ),
            )),
        }
    }

    /// Starts a bash that is waiting for a script. As nothing has run yet, it is safe to try again
    /// in a workspace that has been opened afresh.
    pub(super) async fn bash(&self) -> Result<Box<dyn Process>, EnvError> {
        let opened = self.open().await?;
        let mut started = self.greet(&*opened.workspace).await;
        // A passing fault must not cost the workspace, with all that runs in it.
        if started.as_ref().is_err_and(|error| error.kind() == EnvErrorKind::Unavailable) {
            tokio::time::sleep(Duration::from_millis(300)).await;
            started = self.greet(&*opened.workspace).await;
        }
        match started {
            Err(error) if error.kind() == EnvErrorKind::Unavailable => {
                tracing::info!(%error, "reopening the workspace");
                let mut slot = self.opened.lock().await;
                if slot.take_if(|current| Arc::ptr_eq(current, &opened)).is_some() {
                    self.release(&*opened.workspace).await;
                }
                drop((slot, opened));
                self.greet(&*self.open().await?.workspace).await
            }
            started => started,
        }
    }

    /// Starts bash and waits for its greeting, passing over whatever login scripts print.
    async fn greet(&self, workspace: &dyn Workspace) -> Result<Box<dyn Process>, EnvError> {
        let Backend { info, options, .. } = &*self.backend;
        let mut request = SpawnRequest::new(script::BOOTSTRAP);
        request.withheld.extend(options.withheld.iter().cloned());
        let greeting = async {
            let process = workspace.spawn(&request).await?;
            let (mut stdout, mut stderr) = (Tail::new(1000), Tail::new(1000));
            while !stdout.bytes().ends_with(script::GREETING.as_bytes()) {
                match process.read().await? {
                    ProcessEvent::Stdout(bytes) => stdout.push(&bytes),
                    ProcessEvent::Stderr(bytes) => stderr.push(&bytes),
                    ProcessEvent::Exited(status) => {
                        return Err(EnvError::unavailable(format!(
                            "the {} environment could not start bash (status {status}): {}",
                            info.name,
                            (stderr.text() + &stdout.text()).trim()
                        )));
                    }
                }
            }
            Ok(process)
        };
        timeout(START_TIMEOUT, greeting).await.map_err(|_| no_answer(START_TIMEOUT))?
    }

    /// Runs one of our own scripts, which prints at most `limit` bytes, to its end.
    pub(super) async fn call(
        &self,
        script: &str,
        input: &[u8],
        limit: usize,
    ) -> Result<Reply, EnvError> {
        exchange(&*self.bash().await?, script, input, limit).await
    }

    /// Closes the workspace, unless `wanted` says no once nobody else can open or close it.
    pub(super) async fn close_if(&self, wanted: impl FnOnce() -> bool) -> Result<(), EnvError> {
        let mut slot = self.opened.lock().await;
        match slot.take_if(|_| wanted()) {
            Some(opened) => opened.workspace.close().await,
            None => Ok(()),
        }
    }

    async fn release(&self, workspace: &dyn Workspace) {
        if let Err(error) = workspace.close().await {
            tracing::debug!(%error, "cannot close a broken workspace");
        }
    }
}

async fn exchange(
    process: &dyn Process,
    script: &str,
    input: &[u8],
    limit: usize,
) -> Result<Reply, EnvError> {
    // A script that refuses its input closes the pipe. Its status says why, and a script that takes
    // input counts it, so a failure to send needs no report of its own.
    let send = async {
        let _ = process.write(&[script.as_bytes(), b"\0", input].concat()).await;
        let _ = process.close_input().await;
        std::future::pending().await
    };
    let receive = async {
        let (mut stdout, mut stderr) = (Vec::new(), Tail::new(2000));
        loop {
            match process.read().await? {
                ProcessEvent::Stdout(bytes) if stdout.len() + bytes.len() > limit => {
                    return Err(EnvError::unavailable(
                        "the environment sent more than was asked for",
                    ));
                }
                ProcessEvent::Stdout(bytes) => stdout.extend(bytes),
                ProcessEvent::Stderr(bytes) => stderr.push(&bytes),
                ProcessEvent::Exited(status) => {
                    return Ok(Reply { status, stdout, stderr: stderr.text() });
                }
            }
        }
    };
    let both = async {
        tokio::select! { reply = send => reply, reply = receive => reply }
    };
    timeout(CALL_TIMEOUT, both).await.map_err(|_| no_answer(CALL_TIMEOUT))?
}

pub(super) fn no_answer(waited: Duration) -> EnvError {
    let message = format!("the environment did not answer within {} s", waited.as_secs());
    EnvError::new(EnvErrorKind::TimedOut, message)
}

/// The cause in a message such as `bash: line 3: /etc/x: Permission denied`.
pub(super) fn reason(stderr: &str) -> &str {
    stderr.trim().rsplit(": ").next().filter(|text| !text.is_empty()).unwrap_or("no reason given")
}
