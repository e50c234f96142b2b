//! What Docker and Apptainer have in common.

use std::path::Path;

use async_trait::async_trait;

use super::client::{Cleanup, Client};
use crate::{ContainerOptions, EnvError, Process, SpawnRequest, Workspace};

/// A container in which a client's `exec` starts bash.
pub(super) struct ExecWorkspace {
    pub(super) client: Client,
    /// The arguments that come before `bash`.
    pub(super) exec: Vec<String>,
    pub(super) folder: String,
    pub(super) cleanup: Option<Cleanup>,
}

#[async_trait]
impl Workspace for ExecWorkspace {
    async fn spawn(&self, request: &SpawnRequest) -> Result<Box<dyn Process>, EnvError> {
        let bash = words(["bash", "--norc", "-c", &request.script]);
        self.client.spawn(&[self.exec.clone(), bash].concat(), request)
    }

    fn folder(&self) -> String {
        self.folder.clone()
    }

    async fn close(&self) -> Result<(), EnvError> {
        match &self.cleanup {
            Some(cleanup) => cleanup.finish().await,
            None => Ok(()),
        }
    }
}

pub(super) fn words<'a>(words: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    words.into_iter().map(str::to_owned).collect()
}

/// The flags that limit cores and memory, which both programs spell alike.
pub(super) fn limits(options: &ContainerOptions) -> Vec<String> {
    let cpus = (options.cpus > 0.0).then(|| format!("--cpus={}", options.cpus));
    let memory = (options.memory_mb > 0).then(|| format!("--memory={}m", options.memory_mb));
    cpus.into_iter().chain(memory).collect()
}

/// Creates a folder for a container to mount, and returns its absolute path.
pub(super) fn mountable(folder: &Path) -> Result<String, EnvError> {
    let failed = |cause: &dyn std::fmt::Display| {
        EnvError::unavailable(format!("cannot use {} for a container: {cause}", folder.display()))
    };
    let absolute = std::path::absolute(folder).map_err(|error| failed(&error))?;
    let path = absolute.to_str().filter(|path| !path.contains([':', ',']));
    let path = path.ok_or_else(|| failed(&"its path must be UTF-8 without `:` or `,`"))?;
    hermes_files::create_private_dir(path).map_err(|error| failed(&error))?;
    Ok(path.to_owned())
}
