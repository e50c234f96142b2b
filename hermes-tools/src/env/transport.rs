//! What a backend supplies: transport and lifecycle.

use std::sync::Arc;

use async_trait::async_trait;
use hermes_types::Scope;

use crate::EnvError;

/// A place where commands run and files live.
///
/// An implementation only has to start bash there. [`Shells`](crate::Shells) builds the rest on
/// that: sessions, timeouts, killing, terminals and file access. The target needs bash 3.2 or later
/// and the usual POSIX programs.
///
/// A backend that wraps a program needs no [`Process`] of its own. With the feature `local`,
/// `SpawnRequest::start` makes one from a command:
///
/// ```
/// # #[cfg(feature = "local")] {
/// use std::process::Command;
///
/// use hermes_tools::{
///     EnvError, EnvInfo, ExecutionEnv, OpenRequest, Process, Shells, SpawnRequest, Workspace,
/// };
/// use hermes_tools::async_trait;
///
/// /// One running container for all users, so it is not isolated.
/// #[derive(Clone)]
/// struct Podman {
///     container: String,
/// }
///
/// #[async_trait]
/// impl ExecutionEnv for Podman {
///     fn info(&self) -> EnvInfo {
///         EnvInfo::new("podman").with_persistent(true)
///     }
///
///     async fn open(&self, _: &OpenRequest) -> Result<Box<dyn Workspace>, EnvError> {
///         Ok(Box::new(self.clone()))
///     }
/// }
///
/// #[async_trait]
/// impl Workspace for Podman {
///     async fn spawn(&self, request: &SpawnRequest) -> Result<Box<dyn Process>, EnvError> {
///         let mut command = Command::new("podman");
///         command.args(["exec", "--interactive"]).arg(&self.container);
///         command.args(["bash", "--norc", "-c"]).arg(&request.script);
///         request.start(command)
///     }
/// }
///
/// // Nothing is started until a shell is asked for.
/// let shells = Shells::new(Podman { container: "dev".into() });
/// assert_eq!(shells.info().name, "podman");
/// # }
/// ```
#[async_trait]
pub trait ExecutionEnv: Send + Sync {
    /// Describes the backend without contacting it.
    fn info(&self) -> EnvInfo;

    /// Starts, or finds again, the workspace of the request's scope. It is called for each scope
    /// on first use, and again after that workspace was closed or lost. An isolated backend must
    /// give each scope a sandbox of its own; any other may give all the same place.
    async fn open(&self, request: &OpenRequest) -> Result<Box<dyn Workspace>, EnvError>;
}

#[async_trait]
#[deny(clippy::missing_trait_methods)]
impl<T: ExecutionEnv + ?Sized> ExecutionEnv for Arc<T> {
    fn info(&self) -> EnvInfo {
        (**self).info()
    }

    async fn open(&self, request: &OpenRequest) -> Result<Box<dyn Workspace>, EnvError> {
        (**self).open(request).await
    }
}

/// One scope's running machine, container or folder.
#[async_trait]
pub trait Workspace: Send + Sync {
    /// Starts `bash -c` with the request's script, connected by three binary-safe streams.
    async fn spawn(&self, request: &SpawnRequest) -> Result<Box<dyn Process>, EnvError>;

    /// The folder in which new sessions start. `~` and relative paths are resolved on the target.
    /// The default is wherever bash starts.
    fn folder(&self) -> String {
        ".".to_owned()
    }

    /// Releases the workspace. A persistent one keeps its files for the next
    /// [`open`](ExecutionEnv::open). A workspace that is dropped instead should release what it can.
    async fn close(&self) -> Result<(), EnvError> {
        Ok(())
    }
}

/// A running bash. One task may read while another writes.
///
/// Dropping it must close the process's input. That is the signal on which the script kills all
/// that it started, so a backend needs no way to kill; [`Job`](crate::Job) has one.
#[async_trait]
pub trait Process: Send + Sync {
    /// Waits for the next piece of output, or for the end. A piece is at most about 1 MB, and
    /// output that has not been asked for must not pile up in memory. Dropping the future must lose
    /// nothing.
    async fn read(&self) -> Result<ProcessEvent, EnvError>;

    /// Sends bytes to its input.
    async fn write(&self, bytes: &[u8]) -> Result<(), EnvError>;

    /// Ends its input. Calling it again does nothing.
    async fn close_input(&self) -> Result<(), EnvError>;
}

/// What [`Process::read`] returns.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ProcessEvent {
    /// Bytes from standard output.
    Stdout(Vec<u8>),
    /// Bytes from standard error.
    Stderr(Vec<u8>),
    /// The process has ended with this status, and all its output has been delivered.
    Exited(i32),
}

/// What [`ExecutionEnv::open`] is to open.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OpenRequest {
    /// Whose workspace it is.
    pub scope: Scope,
}

impl OpenRequest {
    /// A request for the workspace of `scope`.
    pub fn new(scope: Scope) -> Self {
        Self { scope }
    }
}

/// What [`Workspace::spawn`] is to start.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SpawnRequest {
    /// The argument of `bash -c`. It is short and holds no secrets: those travel on the input.
    pub script: String,
    /// Variables of this program that the process must not inherit.
    pub withheld: Vec<String>,
}

impl SpawnRequest {
    /// A request that withholds nothing.
    pub fn new(script: impl Into<String>) -> Self {
        Self { script: script.into(), withheld: Vec::new() }
    }
}

/// What kind of place an [`ExecutionEnv`] is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EnvInfo {
    /// The backend's name, such as `docker`.
    pub name: String,
    /// The owner's working folder, for people and models to read.
    pub folder: Option<String>,
    /// Commands cannot change anyone's real files, and each scope has a sandbox of its own. The
    /// working folder is then created if it is missing. Approval rules still apply.
    pub isolated: bool,
    /// A path means the same file to commands as to this program.
    pub on_host: bool,
    /// A sandbox keeps commands from some files, so tools must not open files directly either.
    pub confined: bool,
    /// Files outlive [`Workspace::close`].
    pub persistent: bool,
}

impl EnvInfo {
    /// A backend that is somewhere else, is not isolated and keeps nothing.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            folder: None,
            isolated: false,
            on_host: false,
            confined: false,
            persistent: false,
        }
    }

    /// Sets [`folder`](Self::folder).
    pub fn with_folder(self, folder: impl Into<String>) -> Self {
        Self { folder: Some(folder.into()), ..self }
    }

    /// Sets [`isolated`](Self::isolated).
    pub fn with_isolated(self, isolated: bool) -> Self {
        Self { isolated, ..self }
    }

    /// Sets [`on_host`](Self::on_host).
    pub fn with_on_host(self, on_host: bool) -> Self {
        Self { on_host, ..self }
    }

    /// Sets [`confined`](Self::confined).
    pub fn with_confined(self, confined: bool) -> Self {
        Self { confined, ..self }
    }

    /// Sets [`persistent`](Self::persistent).
    pub fn with_persistent(self, persistent: bool) -> Self {
        Self { persistent, ..self }
    }

    /// Whether tools may open the target's files with `std::fs`.
    pub(crate) fn allows_direct_access(&self) -> bool {
        self.on_host && !self.confined
    }
}
