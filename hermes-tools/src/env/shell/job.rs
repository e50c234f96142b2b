//! A running command.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::timeout;

use super::connection::{Connection, START_TIMEOUT, no_answer};
use super::records::{Records, Saved, StatusScanner};
use super::script::{Launch, quote};
use crate::{EnvError, EnvErrorKind, Process, ProcessEvent};

/// How long a command may take to accept a piece of input.
const WRITE_TIMEOUT: Duration = Duration::from_secs(20);

/// A command that is running, from [`Shell::spawn`](crate::Shell::spawn). One task may read while
/// others write or kill.
///
/// Dropping it kills the command and its children. So does the end of this program, however abrupt.
pub struct Job {
    connection: Arc<Connection>,
    process: Box<dyn Process>,
    pid: u32,
    /// The named pipe that the command reads, until its input is closed.
    fifo: Mutex<Option<String>>,
    reader: Mutex<Reader>,
}

/// What [`Job::read`] returns.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum JobEvent {
    /// Bytes from standard output or standard error.
    Output(Vec<u8>),
    /// The command has ended with this status.
    Exited(i32),
}

struct Reader {
    stdout: StatusScanner,
    records: Records,
    /// Output that has not been handed out yet.
    unread: Vec<u8>,
}

impl Reader {
    async fn advance(&mut self, process: &dyn Process) -> Result<(), EnvError> {
        match process.read().await? {
            ProcessEvent::Stdout(bytes) if self.unread.is_empty() => {
                self.unread = self.stdout.push(bytes);
            }
            ProcessEvent::Stdout(bytes) => self.unread.extend(self.stdout.push(bytes)),
            ProcessEvent::Stderr(bytes) => self.records.push(&bytes),
            ProcessEvent::Exited(status) => {
                return Err(EnvError::unavailable(match self.records.noise().as_str() {
                    "" => format!("the shell was lost while the command ran (status {status})"),
                    noise => format!("the shell ended with status {status}: {noise}"),
                }));
            }
        }
        Ok(())
    }
}

impl Job {
    pub(super) async fn start(
        connection: Arc<Connection>,
        launch: &Launch<'_>,
    ) -> Result<Self, EnvError> {
        let process = connection.bash().await?;
        let mut reader = Reader {
            stdout: StatusScanner::new(launch.id),
            records: Records::new(launch.id),
            unread: Vec::new(),
        };
        let started = async {
            process.write(&launch.encode()).await?;
            loop {
                match reader.records.started.take() {
                    Some(started) => return Ok::<_, EnvError>(started),
                    None => reader.advance(&*process).await?,
                }
            }
        };
        let (pid, fifo) =
            timeout(START_TIMEOUT, started).await.map_err(|_| no_answer(START_TIMEOUT))??;
        let fifo = Mutex::new(launch.input.then_some(fifo));
        Ok(Self { connection, process, pid, fifo, reader: Mutex::new(reader) })
    }

    /// The id of its process, on the target.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Waits for more output, or for the end. Dropping the future loses nothing. A command whose
    /// output nobody reads is held up once the pipe is full.
    pub async fn read(&self) -> Result<JobEvent, EnvError> {
        let mut reader = self.reader.lock().await;
        loop {
            if !reader.unread.is_empty() {
                return Ok(JobEvent::Output(std::mem::take(&mut reader.unread)));
            }
            if let (Some(status), true) = (reader.stdout.status(), reader.records.ended) {
                return Ok(JobEvent::Exited(status));
            }
            reader.advance(&*self.process).await?;
        }
    }

    /// Waits for the exit status, and discards the output until then.
    pub async fn wait(&self) -> Result<i32, EnvError> {
        loop {
            if let JobEvent::Exited(status) = self.read().await? {
                return Ok(status);
            }
        }
    }

    /// Sends bytes to its input. Fails if it has not taken them after 20 seconds.
    pub async fn write(&self, bytes: &[u8]) -> Result<(), EnvError> {
        timeout(WRITE_TIMEOUT, self.feed(bytes)).await.map_err(|_| {
            EnvError::new(EnvErrorKind::TimedOut, "the process is not reading its input")
        })?
    }

    pub(super) async fn feed(&self, bytes: &[u8]) -> Result<(), EnvError> {
        let closed = || EnvError::new(EnvErrorKind::Other, "the process no longer takes input");
        let fifo = self.fifo.lock().await;
        let fifo = quote(fifo.as_deref().ok_or_else(closed)?);
        // Opening it for reading first keeps the second open from waiting for a reader.
        let script = format!("[ -p {fifo} ] && exec 3<>{fifo} >{fifo} 3<&- cat");
        let reply = self.connection.call(&script, bytes, 0).await?;
        if reply.status == 0 { Ok(()) } else { Err(closed()) }
    }

    /// Ends its input.
    pub async fn close_input(&self) -> Result<(), EnvError> {
        match self.fifo.lock().await.take() {
            Some(_) => self.process.write(b"\n").await,
            None => Ok(()),
        }
    }

    /// Has it killed with all its children: `SIGTERM`, then `SIGKILL` a second later.
    /// [`wait`](Self::wait) returns once they are gone.
    pub async fn kill(&self) -> Result<(), EnvError> {
        self.process.close_input().await
    }

    /// The session's state as the command left it, if it got that far.
    pub(super) async fn saved(&self) -> Option<Saved> {
        self.reader.lock().await.records.saved.take()
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.connection.touch();
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("pid", &self.pid).finish_non_exhaustive()
    }
}
