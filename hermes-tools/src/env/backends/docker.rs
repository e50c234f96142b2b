//! Commands in a Docker or Podman container.

use std::path::PathBuf;

use async_trait::async_trait;
use hermes_types::Scope;

use super::client::Client;
use super::exec::{ExecWorkspace, limits, mountable, words};
use super::names::{fingerprint, scope_key};
use crate::env::random_id;
use crate::{ContainerOptions, EnvError, EnvInfo, ExecutionEnv, OpenRequest, Workspace};

const HARDENING: &str = "--init --cap-drop=ALL --cap-add=DAC_OVERRIDE --cap-add=CHOWN \
    --cap-add=FOWNER --security-opt=no-new-privileges --tmpfs=/tmp:rw,nosuid,exec,size=512m \
    --tmpfs=/var/tmp:rw,noexec,nosuid,size=256m --tmpfs=/run:rw,noexec,nosuid,size=64m";
const STATE: &str = r#"--format={{.State.Running}} {{index .Config.Labels "hermes-settings"}}"#;

/// Runs each user's commands in a container of their own, through `docker` or `podman`.
///
/// A persistent container is found again by its name, and keeps `/root` and `/workspace` in folders
/// of the host. If its settings have changed it is replaced, and only those two folders remain.
#[derive(Clone, Debug)]
pub struct DockerEnv {
    state: PathBuf,
    options: ContainerOptions,
    program: Option<PathBuf>,
    volumes: Vec<String>,
    arguments: Vec<String>,
    host_user: bool,
    keep_running: bool,
}

impl DockerEnv {
    /// Containers that keep their files under the folder `state`.
    pub fn new(state: impl Into<PathBuf>, options: ContainerOptions) -> Self {
        Self {
            state: state.into(),
            options,
            program: None,
            volumes: Vec::new(),
            arguments: Vec::new(),
            host_user: false,
            keep_running: true,
        }
    }

    /// Uses this program, in place of the `docker` or `podman` on `PATH`.
    pub fn with_program(mut self, program: impl Into<PathBuf>) -> Self {
        self.program = Some(program.into());
        self
    }

    /// Mounts `HOST:CONTAINER` or `HOST:CONTAINER:ro` in the owner's container. Guests do not get it.
    pub fn with_volume(mut self, volume: impl Into<String>) -> Self {
        self.volumes.push(volume.into());
        self
    }

    /// Adds arguments for `docker run`, after all others.
    pub fn with_arguments(
        mut self,
        arguments: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Runs commands with this program's user and group ids, not as root.
    pub fn with_host_user(mut self, host_user: bool) -> Self {
        self.host_user = host_user;
        self
    }

    /// Sets whether the owner's persistent container goes on running once it is closed, which is
    /// the default. Guests' containers are always stopped.
    pub fn with_keep_running(mut self, keep_running: bool) -> Self {
        self.keep_running = keep_running;
        self
    }

    /// The flags of `docker run` that a container cannot do without.
    fn flags(&self, scope: &Scope) -> Result<Vec<String>, EnvError> {
        let mut flags = words(HARDENING.split_whitespace());
        match host_user().filter(|_| self.host_user) {
            Some(user) => flags.extend([format!("--user={user}"), "--env=HOME=/root".to_owned()]),
            None => flags.extend(words(["--cap-add=SETUID", "--cap-add=SETGID"])),
        }
        if !self.options.network {
            flags.push("--network=none".to_owned());
        }
        let volumes = if *scope == Scope::owner() { self.volumes.as_slice() } else { &[] };
        for (target, name, size) in [("/root", "home", "1g"), ("/workspace", "workspace", "10g")] {
            let mounts_it = |volume: &String| {
                volume.split(':').nth(1).map(|at| at.trim_end_matches('/')) == Some(target)
            };
            if volumes.iter().any(mounts_it) {
                continue;
            }
            flags.push(if self.options.persistent {
                let folder = mountable(&self.state.join(scope_key(scope)).join(name))?;
                format!("--volume={folder}:{target}")
            } else {
                format!("--tmpfs={target}:rw,exec,mode=1777,size={size}")
            });
        }
        flags.extend(volumes.iter().map(|volume| format!("--volume={volume}")));
        Ok(flags)
    }

    /// Makes sure that the container `name` is running with the present settings.
    async fn start(&self, docker: &Client, name: &str, scope: &Scope) -> Result<(), EnvError> {
        let ContainerOptions { image, disk_mb, .. } = &self.options;
        let flags = self.flags(scope)?;
        let mut cgroups = [limits(&self.options), words(["--pids-limit=256"])].concat();
        let mut quota =
            Vec::from_iter((*disk_mb > 0).then(|| format!("--storage-opt=size={disk_mb}m")));
        let settings = fingerprint(
            flags.iter().chain(&cgroups).chain(&quota).chain(&self.arguments).chain([image]),
        );

        match docker.run(&["container", "inspect", STATE, name]).await {
            Ok(state) if state == format!("true {settings}") => return Ok(()),
            Ok(state) if state.ends_with(&settings) => {
                return docker.run(&["start", name]).await.map(drop);
            }
            Ok(_) => {
                tracing::warn!(name, "the container's settings have changed, so it is replaced");
                docker.run(&["rm", "--force", name]).await?;
            }
            Err(error)
                if error.to_string().to_lowercase().contains("no such")
                    && !error.to_string().contains("no such file") => {}
            Err(error) => return Err(error),
        }

        let head = words([
            "run",
            "--detach",
            &format!("--name={name}"),
            "--label=hermes-agent=1",
            &format!("--label=hermes-settings={settings}"),
        ]);
        loop {
            let tail = words(["--entrypoint=sleep", image, "infinity"]);
            let run = [&head[..], &flags, &cgroups, &quota, &self.arguments, &tail].concat();
            let Err(error) = docker.run(&run).await else { return Ok(()) };
            let message = error.to_string().to_lowercase();
            if message.contains("already in use") {
                // Another program with the same state has just made it.
                return docker.run(&["start", name]).await.map(drop);
            }
            let _ = docker.run(&["rm", "--force", name]).await;
            // Most storage drivers have no quotas, and rootless engines often have no cgroups.
            let unsupported = match message {
                _ if message.contains("storage") && !quota.is_empty() => &mut quota,
                _ if message.contains("cgroup") && !cgroups.is_empty() => &mut cgroups,
                _ => return Err(error),
            };
            tracing::warn!(flags = ?unsupported, "the engine cannot enforce these limits");
            unsupported.clear();
        }
    }
}

#[async_trait]
impl ExecutionEnv for DockerEnv {
    fn info(&self) -> EnvInfo {
        let info = self.options.info("docker");
        let writable = self.volumes.iter().any(|volume| !volume.ends_with(":ro"));
        let opened_up = self.arguments.iter().any(|argument| {
            ["-v", "--volume", "--mount", "--privileged", "--device"]
                .iter()
                .any(|flag| argument.starts_with(flag))
        });
        EnvInfo { isolated: !writable && !opened_up, ..info }
    }

    async fn open(&self, request: &OpenRequest) -> Result<Box<dyn Workspace>, EnvError> {
        let scope = &request.scope;
        self.options.check()?;
        let client = Client::find(self.program.as_ref(), &["docker", "podman"])?;
        let (name, cleanup) = if self.options.persistent {
            let name =
                format!("hermes-{}", fingerprint([mountable(&self.state)?, scope_key(scope)]));
            let stays = self.keep_running && *scope == Scope::owner();
            self.start(&client, &name, scope).await?;
            let cleanup = (!stays).then(|| client.afterwards(&["stop", &name])).transpose()?;
            (name, cleanup)
        } else {
            let name = format!("hermes-{}", random_id());
            let cleanup = client.afterwards(&["rm", "--force", &name])?;
            self.start(&client, &name, scope).await?;
            (name, Some(cleanup))
        };
        let (exec, folder) = (words(["exec", "--interactive", &name]), self.options.folder.clone());
        Ok(Box::new(ExecWorkspace { client, exec, folder, cleanup }))
    }
}

fn host_user() -> Option<String> {
    #[cfg(unix)]
    return Some(format!(
        "{}:{}",
        rustix::process::getuid().as_raw(),
        rustix::process::getgid().as_raw()
    ));
    #[cfg(not(unix))]
    None
}
