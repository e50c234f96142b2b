//! Driving a program such as `docker` or `ssh`.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use tokio::process::{Child, Command};
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::child;
use crate::env::Tail;
use crate::{EnvError, EnvErrorKind, Process, ProcessEvent, SpawnRequest};

/// Long enough to download a large image.
const RUN_TIMEOUT: Duration = Duration::from_secs(900);
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(60);

/// A program, and the arguments that it always gets.
#[derive(Clone, Debug)]
pub(super) struct Client {
    pub(super) program: PathBuf,
    pub(super) leading: Vec<String>,
}

impl Client {
    /// The program that the user chose, else the first of `names` that is on `PATH`.
    pub(super) fn find(chosen: Option<&PathBuf>, names: &[&str]) -> Result<Self, EnvError> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let on_path = |name: &&str| {
            std::env::split_paths(&path).map(|folder| folder.join(name)).find(|file| file.is_file())
        };
        let program =
            chosen.cloned().or_else(|| names.iter().find_map(on_path)).ok_or_else(|| {
                let names = names.join("` or `");
                EnvError::unavailable(format!(
                    "`{names}` was not found; install it or put it on PATH"
                ))
            })?;
        Ok(Self { program, leading: Vec::new() })
    }

    pub(super) fn spawn(
        &self,
        arguments: &[impl AsRef<OsStr>],
        request: &SpawnRequest,
    ) -> Result<Box<dyn Process>, EnvError> {
        let mut command = Command::new(&self.program);
        command.args(&self.leading).args(arguments);
        child::spawn(command, request)
    }

    /// Runs it to its end and returns its output. A failure carries the end of what it printed.
    pub(super) async fn run(&self, arguments: &[impl AsRef<OsStr>]) -> Result<String, EnvError> {
        let name = self.program.file_name().unwrap_or_default().display();
        let process = self.spawn(arguments, &SpawnRequest::new(""))?;
        process.close_input().await?;
        let (mut stdout, mut stderr) = (Tail::new(1 << 16), Tail::new(1500));
        let finished = async {
            loop {
                match process.read().await? {
                    ProcessEvent::Stdout(bytes) => stdout.push(&bytes),
                    ProcessEvent::Stderr(bytes) => stderr.push(&bytes),
                    ProcessEvent::Exited(0) => return Ok(stdout.text().trim().to_owned()),
                    ProcessEvent::Exited(status) => {
                        return Err(EnvError::unavailable(format!(
                            "`{name}` failed with status {status}: {}",
                            stderr.text().trim()
                        )));
                    }
                }
            }
        };
        timeout(RUN_TIMEOUT, finished).await.map_err(|_| {
            EnvError::new(EnvErrorKind::TimedOut, format!("`{name}` did not finish in 15 minutes"))
        })?
    }

    /// Arranges for it to be run when the result is finished or dropped, or this program dies.
    pub(super) fn afterwards(&self, arguments: &[&str]) -> Result<Cleanup, EnvError> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", r#"read -r _; exec "$@""#, "sh"]);
        command.arg(&self.program).args(&self.leading).args(arguments);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Cleanup(Mutex::new(child::start(&mut command)?)))
    }
}

/// A shell that waits for its input to end, and then runs a command.
pub(super) struct Cleanup(Mutex<Child>);

impl Cleanup {
    /// Has the command run now. It may well fail, if what it cleans up is already gone.
    pub(super) async fn finish(&self) -> Result<(), EnvError> {
        // Waiting closes the input.
        timeout(CLEANUP_TIMEOUT, self.0.lock().await.wait()).await.map(drop).map_err(|_| {
            EnvError::new(EnvErrorKind::TimedOut, "the workspace did not close within a minute")
        })
    }
}
