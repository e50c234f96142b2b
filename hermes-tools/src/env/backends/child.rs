//! A child of this program as a [`Process`]: bash itself, or a client such as `ssh`.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use async_trait::async_trait;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::Mutex;

use crate::{EnvError, Process, ProcessEvent, SpawnRequest};

const CHUNK: usize = 64 * 1024;
/// How long a pipe may stay silent after the child's exit before it counts as held by another.
const DRAIN: Duration = Duration::from_millis(250);
/// How long a dropped child has to stop what it started.
const GRACE: Duration = Duration::from_secs(5);

impl SpawnRequest {
    /// Starts `command` on this machine as the [`Process`] of this request, for a backend that
    /// wraps a program such as `podman exec`, `kubectl exec` or `chroot`.
    ///
    /// The command must run `bash -c` with [`script`](Self::script) on the target, and pass its
    /// three streams and its exit status on unchanged, so without a terminal. Its streams are
    /// replaced by pipes, and the [`withheld`](Self::withheld) variables are removed from its
    /// environment. On Unix it gets a session of its own, so it cannot prompt for a password and
    /// must not be given a process group. When the process is dropped its input is closed, and it
    /// is killed if it still runs a few seconds later.
    ///
    /// A program that cannot be started is [`Unavailable`](crate::EnvErrorKind::Unavailable).
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime that has I/O enabled.
    pub fn start(&self, command: std::process::Command) -> Result<Box<dyn Process>, EnvError> {
        spawn(command.into(), self)
    }
}

/// Starts `command` with three pipes.
pub(super) fn spawn(
    mut command: Command,
    request: &SpawnRequest,
) -> Result<Box<dyn Process>, EnvError> {
    for name in &request.withheld {
        command.env_remove(name);
    }
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = start(&mut command)?;
    Ok(Box::new(ChildProcess {
        input: Mutex::new(child.stdin.take()),
        output: Mutex::new(Output {
            stdout: child.stdout.take(),
            stderr: child.stderr.take(),
            child: Some(child),
            status: None,
        }),
    }))
}

/// Starts `command` in a session of its own, where it can neither prompt on the user's terminal nor
/// be hit by their Ctrl-C.
pub(super) fn start(command: &mut Command) -> Result<Child, EnvError> {
    #[cfg(unix)]
    #[allow(unsafe_code)]
    // SAFETY: the closure makes one async-signal-safe system call and does not allocate.
    unsafe {
        command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?));
    }
    command.spawn().map_err(|error| {
        let program = command.as_std().get_program().display();
        let message = match error.kind() {
            io::ErrorKind::NotFound => {
                format!("`{program}` was not found; install it or put it on PATH")
            }
            _ => format!("cannot start `{program}`: {error}"),
        };
        EnvError::unavailable(message).with_source(error)
    })
}

struct ChildProcess {
    input: Mutex<Option<ChildStdin>>,
    output: Mutex<Output>,
}

struct Output {
    stdout: Option<ChildStdout>,
    stderr: Option<ChildStderr>,
    child: Option<Child>,
    status: Option<i32>,
}

#[async_trait]
impl Process for ChildProcess {
    async fn read(&self) -> Result<ProcessEvent, EnvError> {
        let Output { stdout, stderr, child, status } = &mut *self.output.lock().await;
        loop {
            if let (None, None, Some(status)) = (&stdout, &stderr, *status) {
                return Ok(ProcessEvent::Exited(status));
            }
            tokio::select! {
                biased;
                bytes = read_some(stderr), if stderr.is_some() => match bytes {
                    Some(bytes) => return Ok(ProcessEvent::Stderr(bytes)),
                    None => *stderr = None,
                },
                bytes = read_some(stdout), if stdout.is_some() => match bytes {
                    Some(bytes) => return Ok(ProcessEvent::Stdout(bytes)),
                    None => *stdout = None,
                },
                code = wait(child), if status.is_none() => *status = Some(code),
                () = tokio::time::sleep(DRAIN), if status.is_some() => {
                    (*stdout, *stderr) = (None, None);
                }
            }
        }
    }

    async fn write(&self, bytes: &[u8]) -> Result<(), EnvError> {
        let written = match &mut *self.input.lock().await {
            Some(input) => input.write_all(bytes).await,
            None => Err(io::ErrorKind::BrokenPipe.into()),
        };
        written.map_err(|error| {
            EnvError::unavailable("the process no longer takes input").with_source(error)
        })
    }

    async fn close_input(&self) -> Result<(), EnvError> {
        self.input.lock().await.take();
        Ok(())
    }
}

impl Drop for ChildProcess {
    /// The pipes close with the fields. A client that lingers after that is killed.
    fn drop(&mut self) {
        let Some(mut child) = self.output.get_mut().child.take() else { return };
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move {
                if tokio::time::timeout(GRACE, child.wait()).await.is_err() {
                    let _ = child.kill().await;
                }
            });
        }
    }
}

async fn read_some(pipe: &mut Option<impl AsyncRead + Unpin>) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(CHUNK);
    pipe.as_mut()?.read_buf(&mut bytes).await.is_ok_and(|count| count > 0).then_some(bytes)
}

async fn wait(child: &mut Option<Child>) -> i32 {
    match child {
        Some(child) => child.wait().await.map_or(-1, exit_code),
        None => -1,
    }
}

/// The status as a shell reports it.
fn exit_code(status: ExitStatus) -> i32 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return 128 + signal;
    }
    status.code().unwrap_or(-1)
}
