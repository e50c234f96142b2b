//! Commands on this machine.

use std::path::PathBuf;

use async_trait::async_trait;
use tokio::process::Command;

use super::child;
use crate::{EnvError, EnvInfo, ExecutionEnv, OpenRequest, Process, SpawnRequest, Workspace};

/// Runs commands on this machine, with this program's rights.
#[derive(Clone, Debug)]
pub struct LocalEnv {
    folder: PathBuf,
}

impl LocalEnv {
    /// Sessions start in `folder`.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        let folder = folder.into();
        let absolute = std::path::absolute(&folder).ok().filter(|_| !folder.starts_with("~"));
        Self { folder: absolute.map_or(folder, |folder| folder.components().collect()) }
    }
}

#[async_trait]
impl ExecutionEnv for LocalEnv {
    fn info(&self) -> EnvInfo {
        let folder = Some(self.folder.display().to_string());
        EnvInfo { folder, on_host: true, persistent: true, ..EnvInfo::new("local") }
    }

    async fn open(&self, _: &OpenRequest) -> Result<Box<dyn Workspace>, EnvError> {
        Ok(Box::new(LocalWorkspace { folder: self.folder.clone() }))
    }
}

struct LocalWorkspace {
    folder: PathBuf,
}

#[async_trait]
impl Workspace for LocalWorkspace {
    async fn spawn(&self, request: &SpawnRequest) -> Result<Box<dyn Process>, EnvError> {
        child::spawn(bash(&request.script), request)
    }

    fn folder(&self) -> String {
        self.folder.to_string_lossy().into_owned()
    }
}

pub(super) fn bash(script: &str) -> Command {
    let mut command = Command::new("bash");
    command.args(["--norc", "-c", script]).env_remove("BASH_ENV").env_remove("SHELLOPTS");
    command
}
