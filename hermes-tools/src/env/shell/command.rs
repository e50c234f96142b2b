//! A command, and what came of it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use hermes_types::CancelToken;

type Listener = Arc<dyn Fn(&[u8]) + Send + Sync>;

/// A bash command line for [`Shell::run`](crate::Shell::run). A string converts into one.
#[derive(Clone)]
pub struct ShellCommand {
    pub(super) text: String,
    pub(super) folder: Option<String>,
    pub(super) timeout: Option<Duration>,
    pub(super) input: Option<Vec<u8>>,
    pub(super) pty: bool,
    pub(super) plain: bool,
    pub(super) max_output: usize,
    pub(super) cancel: CancelToken,
    pub(super) listener: Option<Listener>,
}

impl ShellCommand {
    /// A command of up to 8 MB. It reads from the null device.
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            folder: None,
            timeout: None,
            input: None,
            pty: false,
            plain: false,
            max_output: 50_000,
            cancel: CancelToken::new(),
            listener: None,
        }
    }

    /// Runs it in another folder, and leaves the session's folder as it is.
    pub fn with_folder(mut self, folder: impl Into<String>) -> Self {
        self.folder = Some(folder.into());
        self
    }

    /// Replaces [`ShellOptions::timeout`](crate::ShellOptions::timeout).
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Sets what it reads.
    pub fn with_input(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = Some(input.into());
        self
    }

    /// Gives it a terminal. The target needs `script` or `python3` for that.
    pub fn with_pty(mut self, pty: bool) -> Self {
        self.pty = pty;
        self
    }

    /// Runs it in the session's folder, but without the session's variables, functions and aliases,
    /// and changes none of them. Use this for commands that a tool writes for itself.
    pub fn with_plain(mut self, plain: bool) -> Self {
        self.plain = plain;
        self
    }

    /// Keeps this many bytes of output, from both ends. The default is 50,000.
    pub fn with_max_output(mut self, bytes: usize) -> Self {
        self.max_output = bytes;
        self
    }

    /// Kills it when `cancel` is cancelled.
    pub fn with_cancel(mut self, cancel: CancelToken) -> Self {
        self.cancel = cancel;
        self
    }

    /// Passes on each piece of output as it arrives. The function must not block.
    pub fn with_progress(mut self, listener: impl Fn(&[u8]) + Send + Sync + 'static) -> Self {
        self.listener = Some(Arc::new(listener));
        self
    }
}

impl From<&str> for ShellCommand {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<String> for ShellCommand {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

impl fmt::Debug for ShellCommand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShellCommand").field("text", &self.text).finish_non_exhaustive()
    }
}

/// What a command printed, and how it ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CommandOutput {
    /// Standard output and standard error together, with invalid UTF-8 replaced. If bytes were left
    /// out, a line in the middle says how many.
    pub text: String,
    /// How many bytes were left out.
    pub omitted: u64,
    /// The exit status: 124 after a timeout, and 130 after cancellation.
    pub exit_code: i32,
    /// Why it ended.
    pub end: CommandEnd,
}

/// Why a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CommandEnd {
    /// By itself.
    Exited,
    /// It ran out of time, and was killed with its children.
    TimedOut,
    /// It was cancelled, and killed with its children.
    Cancelled,
}
