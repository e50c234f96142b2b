//! One session's shell.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::OnceCell;
use tokio::time::{Instant, timeout};

use super::capture::Capture;
use super::connection::Connection;
use super::script::{self, Ending, Launch};
use super::{lock, random_id};
use crate::{CommandEnd, CommandOutput, EnvError, EnvInfo, Job, JobEvent, ShellCommand};

const MAX_COMMAND: usize = 8 << 20;
const INIT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long to wait for word that a killed command is gone.
const KILL_TIMEOUT: Duration = Duration::from_secs(10);

/// What is remembered of a session between its commands.
pub(super) struct Session {
    /// `None` until a command has ended, which means the workspace's own folder.
    folder: Mutex<Option<String>>,
    /// The bash that restores variables, functions and aliases. Set before the first command.
    state: OnceCell<Mutex<Arc<[u8]>>>,
    pub(super) last_used: Mutex<Instant>,
}

impl Session {
    pub(super) fn new() -> Self {
        Self {
            folder: Mutex::default(),
            state: OnceCell::new(),
            last_used: Mutex::new(Instant::now()),
        }
    }
}

/// A session's commands and files, inside its user's workspace. Get it from
/// [`Shells`](crate::Shells). The workspace stays open while a clone of it exists.
///
/// The folder, exported variables, functions and aliases carry over from one command to the next,
/// unless the command calls `exit` or `exec`, or is killed.
#[derive(Clone)]
pub struct Shell {
    pub(super) connection: Arc<Connection>,
    pub(super) session: Arc<Session>,
    pub(super) home: String,
    pub(super) start: String,
}

impl Shell {
    /// What kind of place this is.
    pub fn info(&self) -> &EnvInfo {
        &self.connection.backend.info
    }

    /// The home folder on the target.
    pub fn home(&self) -> &str {
        &self.home
    }

    /// The folder in which sessions start.
    pub fn start_folder(&self) -> &str {
        &self.start
    }

    /// The session's current folder.
    pub fn cwd(&self) -> String {
        lock(&self.session.folder).clone().unwrap_or_else(|| self.start.clone())
    }

    /// The absolute form of `path`: `~` is the target's home, and a relative path starts at the
    /// current folder. `.` and `..` are removed without looking at the disk.
    pub fn resolve(&self, path: &str) -> String {
        let full = match path.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => {
                format!("{}{rest}", self.home)
            }
            _ if path.starts_with('/') => path.to_owned(),
            _ => format!("{}/{path}", self.cwd()),
        };
        let mut parts = Vec::new();
        for part in full.split('/') {
            match part {
                "" | "." => {}
                ".." => drop(parts.pop()),
                _ => parts.push(part),
            }
        }
        format!("/{}", parts.join("/"))
    }

    /// `text` as one word of a command.
    pub fn quote(text: &str) -> String {
        script::quote(text)
    }

    /// Runs a command to its end. A status other than 0, a timeout and cancellation are results,
    /// not errors. Dropping the future kills the command and its children.
    ///
    /// Children that the command leaves running in the background are not waited for.
    pub async fn run(&self, command: impl Into<ShellCommand>) -> Result<CommandOutput, EnvError> {
        let command = command.into();
        let ending = if command.plain { Ending::Exit } else { Ending::Save };
        let start = async {
            let state = self.state(&command).await?;
            self.launch(&command, &state, command.input.is_some(), ending).await
        };
        let Some(job) = command.cancel.run(start).await.transpose()? else {
            return Ok(output(Capture::new(0), CommandEnd::Cancelled, 0));
        };
        let output = self.finish(&job, &command).await?;
        if let (Some(saved), Some(state)) = (job.saved().await, self.session.state.get()) {
            *lock(state) = script::restore(&saved.script).into();
            if command.folder.is_none() && saved.folder.starts_with('/') {
                *lock(&self.session.folder) = Some(saved.folder);
            }
        }
        Ok(output)
    }

    /// Starts a command that runs until it ends or is killed, and that can be written to. It sees
    /// the session's state but does not change it. Of the command's settings, only the folder, the
    /// terminal and `plain` apply.
    pub async fn spawn(&self, command: impl Into<ShellCommand>) -> Result<Job, EnvError> {
        let command = command.into();
        self.launch(&command, &self.state(&command).await?, true, Ending::Wait).await
    }

    async fn state(&self, command: &ShellCommand) -> Result<Arc<[u8]>, EnvError> {
        if command.plain {
            return Ok(Arc::default());
        }
        let state = self.session.state.get_or_try_init(|| self.first_state()).await?;
        Ok(lock(state).clone())
    }

    /// Sources the init files as a command of their own, so that one that exits, hangs or starts
    /// another shell costs only its settings.
    async fn first_state(&self) -> Result<Mutex<Arc<[u8]>>, EnvError> {
        let options = &self.connection.backend.options;
        let mut state = Vec::new();
        if let Some(init) = script::init(options) {
            let init = ShellCommand::new(init).with_timeout(INIT_TIMEOUT);
            let job = self.launch(&init, &[], false, Ending::Save).await?;
            self.finish(&job, &init).await?;
            match job.saved().await {
                Some(saved) => state = script::restore(&saved.script),
                None => tracing::warn!("the shell's init files did not run to their end"),
            }
        }
        state.extend(script::exports(options).bytes());
        Ok(Mutex::new(state.into()))
    }

    async fn launch(
        &self,
        command: &ShellCommand,
        state: &[u8],
        input: bool,
        ending: Ending,
    ) -> Result<Job, EnvError> {
        if command.text.len() > MAX_COMMAND {
            return Err(EnvError::invalid("the command is over 8 MB; put the data in a file"));
        }
        if command.text.contains('\0') {
            return Err(EnvError::invalid("a command cannot hold a NUL character"));
        }
        let workdir = command.folder.as_deref().map(|folder| self.checked(folder)).transpose()?;
        let launch = Launch {
            id: &random_id(),
            command: &command.text,
            state,
            folders: [&self.cwd(), &self.start],
            workdir: workdir.as_deref(),
            input,
            pty: command.pty,
            ending,
        };
        Job::start(self.connection.clone(), &launch).await
    }

    /// Feeds and reads `job` until it ends, runs out of time or is cancelled.
    async fn finish(&self, job: &Job, command: &ShellCommand) -> Result<CommandOutput, EnvError> {
        let mut capture = Capture::new(command.max_output);
        let feed = async {
            // A command is free to ignore its input.
            if let Some(input) = &command.input {
                let _ = job.feed(input).await;
                let _ = job.close_input().await;
            }
            std::future::pending().await
        };
        let limit = command.timeout.unwrap_or(self.connection.backend.options.timeout);
        let end = tokio::select! {
            status = collect(job, command, &mut capture) => {
                return Ok(output(capture, CommandEnd::Exited, status?));
            }
            end = feed => end,
            () = tokio::time::sleep(limit) => CommandEnd::TimedOut,
            () = command.cancel.cancelled() => CommandEnd::Cancelled,
        };
        let stop = async {
            job.kill().await?;
            collect(job, command, &mut capture).await
        };
        if !matches!(timeout(KILL_TIMEOUT, stop).await, Ok(Ok(_))) {
            tracing::warn!(pid = job.pid(), "no word that a killed command has ended");
        }
        Ok(output(capture, end, 0))
    }
}

async fn collect(
    job: &Job,
    command: &ShellCommand,
    capture: &mut Capture,
) -> Result<i32, EnvError> {
    loop {
        match job.read().await? {
            JobEvent::Exited(status) => return Ok(status),
            JobEvent::Output(bytes) => {
                capture.push(&bytes);
                command.listener.iter().for_each(|listener| listener(&bytes));
            }
        }
    }
}

fn output(capture: Capture, end: CommandEnd, status: i32) -> CommandOutput {
    let (text, omitted) = capture.finish();
    let exit_code = match end {
        CommandEnd::Exited => status,
        CommandEnd::TimedOut => 124,
        CommandEnd::Cancelled => 130,
    };
    CommandOutput { text, omitted, exit_code, end }
}

impl fmt::Debug for Shell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shell = f.debug_struct("Shell");
        shell.field("backend", &self.info().name).field("cwd", &self.cwd()).finish_non_exhaustive()
    }
}
