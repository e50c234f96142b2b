//! Commands in an Apptainer or Singularity instance.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use hermes_types::Scope;

use super::client::Client;
use super::exec::{ExecWorkspace, limits, mountable, words};
use super::names::{fingerprint, scope_key};
use crate::env::random_id;
use crate::{ContainerOptions, EnvError, EnvInfo, ExecutionEnv, OpenRequest, Workspace};

/// Runs each user's commands in an instance of their own, through `apptainer` or `singularity`.
///
/// The image is a file, a folder or an address such as `docker://debian`; any other name is taken
/// from Docker's registry. A persistent instance keeps its changes in an overlay folder. There is
/// no limit on disk space.
#[derive(Clone, Debug)]
pub struct SingularityEnv {
    state: PathBuf,
    options: ContainerOptions,
    program: Option<PathBuf>,
}

impl SingularityEnv {
    /// Instances that keep their overlays under the folder `state`.
    pub fn new(state: impl Into<PathBuf>, options: ContainerOptions) -> Self {
        Self { state: state.into(), options, program: None }
    }

    /// Uses this program, in place of the `apptainer` or `singularity` on `PATH`.
    pub fn with_program(mut self, program: impl Into<PathBuf>) -> Self {
        self.program = Some(program.into());
        self
    }

    /// Apptainer converts and caches a registry's image by itself.
    fn image(&self) -> String {
        let image = &self.options.image;
        let is_path =
            image.starts_with(['/', '.']) || image.ends_with(".sif") || Path::new(image).exists();
        if is_path || image.contains("://") { image.clone() } else { format!("docker://{image}") }
    }

    fn flags(&self, scope: &Scope) -> Result<Vec<String>, EnvError> {
        let mut flags = words(["instance", "start", "--containall", "--no-home"]);
        flags.push(if self.options.persistent {
            let overlay = format!("hermes-overlays/overlay-{}", scope_key(scope));
            format!("--overlay={}", mountable(&self.state.join(overlay))?)
        } else {
            "--writable-tmpfs".to_owned()
        });
        // Otherwise root's commands would hold the host's own capabilities.
        #[cfg(unix)]
        if rustix::process::geteuid().is_root() {
            flags.push("--userns".to_owned());
        }
        if !self.options.network {
            flags.extend(words(["--net", "--network=none"]));
        }
        Ok(flags)
    }
}

#[async_trait]
impl ExecutionEnv for SingularityEnv {
    fn info(&self) -> EnvInfo {
        self.options.info("singularity")
    }

    async fn open(&self, request: &OpenRequest) -> Result<Box<dyn Workspace>, EnvError> {
        self.options.check()?;
        let client = Client::find(self.program.as_ref(), &["apptainer", "singularity"])?;
        let (flags, limits, image) =
            (self.flags(&request.scope)?, limits(&self.options), self.image());
        let name = match self.options.persistent {
            true => format!("hermes_{}", fingerprint(flags.iter().chain(&limits).chain([&image]))),
            false => format!("hermes_{}", random_id()),
        };
        let exec =
            words(["--quiet", "exec", "--cleanenv", "--pwd=/", &format!("instance://{name}")]);

        // An overlay must not be mounted twice, so another program's instance is joined.
        let probe = [exec.clone(), words(["true"])].concat();
        let mut cleanup = None;
        if !self.options.persistent || client.run(&probe).await.is_err() {
            let tail = [image, name.clone()];
            match client.run(&[&flags[..], &limits, &tail].concat()).await {
                Err(error) if !limits.is_empty() && error.to_string().contains("cgroup") => {
                    tracing::warn!(?limits, "this machine cannot enforce these limits");
                    client.run(&[&flags[..], &tail].concat()).await?
                }
                started => started?,
            };
            cleanup = Some(client.afterwards(&["instance", "stop", &name])?);
        }
        Ok(Box::new(ExecWorkspace { client, exec, folder: self.options.folder.clone(), cleanup }))
    }
}
