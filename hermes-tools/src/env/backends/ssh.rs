//! Commands on another machine, over SSH.

use std::path::PathBuf;

use async_trait::async_trait;
use hermes_types::Scope;
use tempfile::TempDir;

use super::client::{Cleanup, Client};
use super::names::scope_key;
use crate::{
    EnvError, EnvInfo, ExecutionEnv, OpenRequest, Process, Shell, SpawnRequest, Workspace,
};

/// `ssh` takes the first value that it is given for an option, so the user's own come before these.
const DEFAULTS: &str = "BatchMode=yes StrictHostKeyChecking=accept-new ConnectTimeout=10 \
    ServerAliveInterval=15 ControlMaster=auto ControlPersist=300 ClearAllForwardings=yes \
    RemoteCommand=none LogLevel=ERROR";

/// Runs commands on another machine through the `ssh` program, so the user's SSH configuration,
/// agent and known hosts apply. It never asks for a password.
///
/// All users share the remote account. Each guest has a connection and a starting folder of their
/// own, which keeps work apart but is no protection.
#[derive(Clone, Debug)]
pub struct SshEnv {
    destination: String,
    folder: String,
    arguments: Vec<String>,
    program: Option<PathBuf>,
}

impl SshEnv {
    /// Connects to `host` or `user@host`. Sessions start in the remote home.
    pub fn new(destination: impl Into<String>) -> Self {
        Self {
            destination: destination.into(),
            folder: "~".to_owned(),
            arguments: Vec::new(),
            program: None,
        }
    }

    /// Sets the remote folder in which the owner's sessions start. It must exist.
    pub fn with_folder(mut self, folder: impl Into<String>) -> Self {
        self.folder = folder.into();
        self
    }

    /// Sets the port.
    pub fn with_port(self, port: u16) -> Self {
        self.with_option(format!("Port={port}"))
    }

    /// Sets the file of the private key.
    pub fn with_key(mut self, file: impl Into<PathBuf>) -> Self {
        self.arguments.extend(["-i".to_owned(), file.into().display().to_string()]);
        self
    }

    /// Adds an option of `ssh_config`, such as `ProxyJump=gate`.
    pub fn with_option(mut self, option: impl Into<String>) -> Self {
        self.arguments.extend(["-o".to_owned(), option.into()]);
        self
    }

    /// Uses this program, in place of the `ssh` on `PATH`.
    pub fn with_program(mut self, program: impl Into<PathBuf>) -> Self {
        self.program = Some(program.into());
        self
    }
}

#[async_trait]
impl ExecutionEnv for SshEnv {
    fn info(&self) -> EnvInfo {
        EnvInfo { folder: Some(self.folder.clone()), persistent: true, ..EnvInfo::new("ssh") }
    }

    async fn open(&self, request: &OpenRequest) -> Result<Box<dyn Workspace>, EnvError> {
        let scope = &request.scope;
        let destination = self.destination.clone();
        if destination.is_empty()
            || destination.starts_with('-')
            || destination.contains(char::is_whitespace)
        {
            return Err(EnvError::invalid(format!("{destination:?} is not `host` or `user@host`")));
        }
        let sockets = socket_folder().map_err(|error| {
            EnvError::unavailable(format!("cannot make a folder for ssh's socket: {error}"))
        })?;
        let mut client = Client::find(self.program.as_ref(), &["ssh"])?;
        // The socket is always our own, as closing it ends every session that goes through it.
        let socket = sockets.path().join("s").display().to_string().replace('%', "%%");
        client.leading = vec!["-T".to_owned(), "-S".to_owned(), socket];
        client.leading.extend(self.arguments.iter().cloned());
        client.leading.extend(DEFAULTS.split_whitespace().map(|option| format!("-o{option}")));

        let cleanup = client.afterwards(&["-O", "exit", "--", &destination])?;
        let mut folder = self.folder.clone();
        if *scope != Scope::owner() {
            folder = format!("~/.hermes/workspaces/{}", scope_key(scope));
            client.run(&["--", &destination, &format!("mkdir -p {folder}")]).await?;
        }
        Ok(Box::new(SshWorkspace { client, destination, folder, cleanup, _sockets: sockets }))
    }
}

/// A private folder whose path leaves room in a socket's address, which holds about 100 bytes.
fn socket_folder() -> std::io::Result<TempDir> {
    let parent = Some(std::env::temp_dir()).filter(|folder| folder.as_os_str().len() <= 55);
    let mut folder = tempfile::Builder::new();
    #[cfg(unix)]
    folder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    folder.prefix("hermes-ssh-").tempdir_in(parent.unwrap_or_else(|| "/tmp".into()))
}

struct SshWorkspace {
    client: Client,
    destination: String,
    folder: String,
    cleanup: Cleanup,
    _sockets: TempDir,
}

#[async_trait]
impl Workspace for SshWorkspace {
    async fn spawn(&self, request: &SpawnRequest) -> Result<Box<dyn Process>, EnvError> {
        // The remote login shell parses the line once more.
        let line = format!("exec bash --norc -c {}", Shell::quote(&request.script));
        self.client.spawn(&["--", &self.destination, &line], request)
    }

    fn folder(&self) -> String {
        self.folder.clone()
    }

    async fn close(&self) -> Result<(), EnvError> {
        self.cleanup.finish().await
    }
}
