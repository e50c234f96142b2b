//! The execution environment.

mod backends;
mod secrets;
mod settings;

use std::num::NonZeroU32;
use std::time::Duration;

use hermes_core::tools::{ShellCommand, ShellOptions, Shells};
use hermes_core::{AgentBuilder, UserId};

use self::settings::{Backend, Settings};
use crate::{Check, Home, HomeError, RunOptions};

pub(super) const KEYS: &[&str] = &[
    "terminal.backend",
    "terminal.cwd",
    "terminal.timeout",
    "terminal.lifetime_seconds",
    "terminal.env_passthrough",
    "terminal.shell_init_files",
    "terminal.auto_source_bashrc",
    "terminal.sandbox",
    "terminal.sandbox_network",
    "terminal.sandbox_writable",
    "terminal.sandbox_hidden",
    "terminal.sandbox_dir",
    "terminal.container_cpu",
    "terminal.container_memory",
    "terminal.container_disk",
    "terminal.container_persistent",
    "terminal.container_network",
    "terminal.docker_image",
    "terminal.docker_volumes",
    "terminal.docker_extra_args",
    "terminal.docker_env",
    "terminal.docker_forward_env",
    "terminal.docker_mount_cwd_to_workspace",
    "terminal.docker_run_as_host_user",
    "terminal.docker_network",
    "terminal.docker_persist_across_processes",
    "terminal.singularity_image",
    "terminal.modal_image",
    "terminal.modal_mode",
    "terminal.modal_python",
    "terminal.daytona_image",
    "terminal.ssh_host",
    "terminal.ssh_user",
    "terminal.ssh_port",
    "terminal.ssh_key",
    "terminal.ssh_options",
];

const LOGIN_FILES: [&str; 3] = ["~/.profile", "~/.bash_profile", "~/.bashrc"];

pub(super) async fn apply(
    home: &Home,
    options: &RunOptions,
    builder: AgentBuilder,
) -> Result<AgentBuilder, HomeError> {
    Ok(builder.env(home.shells(options)?))
}

/// Checks each value by itself. A backend may lack a setting while it is being set up.
pub(super) fn validate(home: &Home) -> Result<(), HomeError> {
    let settings = Settings(home);
    shell_options(settings, settings.backend()?).map(drop)
}

/// Runs a command where that is free. A container could mean a long download, and a hosted sandbox
/// costs money.
pub(super) async fn check(home: &Home) -> Vec<Check> {
    let describe = async {
        let shells = home.shells(&RunOptions::default())?;
        let (info, backend) = (shells.info(), Settings(home).backend()?);
        let name = if info.confined { "local, in the sandbox" } else { &info.name };
        if !matches!(backend, Backend::Local | Backend::Ssh) {
            return Ok(format!("{name}; not started, so not tried"));
        }
        let shell =
            shells.shell(&UserId::owner(), &"doctor".into()).await.map_err(HomeError::other)?;
        let version = shell.run(ShellCommand::new("echo $BASH_VERSION").with_plain(true)).await;
        shells.close().await.map_err(HomeError::other)?;
        Ok(format!(
            "{name}; bash {} in {}",
            version.map_err(HomeError::other)?.text.trim(),
            shell.cwd()
        ))
    };
    vec![Check::from_result("terminal", describe.await)]
}

impl Home {
    /// The place where this home's agent runs commands, as `terminal` in the config describes it.
    /// Nothing is started yet. Its [`info`](Shells::info) names the backend that is in effect.
    pub fn shells(&self, options: &RunOptions) -> Result<Shells, HomeError> {
        let settings = Settings(self);
        let backend = settings.backend()?;
        let env = backends::build(settings, backend, options)?;
        let mut shell_options = shell_options(settings, backend)?;
        if options.platform == "cron" {
            // `hermes cron` changes no job when it sees this.
            shell_options.variables.insert("HERMES_CRON_SESSION".into(), "1".into());
        }
        Ok(Shells::with_options(env, shell_options))
    }

    /// Shells on this machine, whatever the backend, which keep the same secrets back.
    #[cfg(feature = "cron")]
    pub(super) fn host_shells(&self) -> Result<Shells, HomeError> {
        let env = hermes_core::tools::LocalEnv::new(self.path());
        Ok(Shells::with_options(env, shell_options(Settings(self), Backend::Local)?))
    }
}

/// The backend alone, for shells with other options.
#[cfg(feature = "evolve")]
pub(super) fn env(
    home: &Home,
    options: &RunOptions,
) -> Result<std::sync::Arc<dyn hermes_core::tools::ExecutionEnv>, HomeError> {
    let settings = Settings(home);
    backends::build(settings, settings.backend()?, options)
}

fn shell_options(settings: Settings<'_>, backend: Backend) -> Result<ShellOptions, HomeError> {
    let mut options = ShellOptions::default();
    let seconds = |key, default| -> Result<_, HomeError> {
        let seconds = settings.get::<NonZeroU32>(key)?;
        Ok(seconds.map_or(default, |seconds| Duration::from_secs(seconds.get().into())))
    };
    options.timeout = seconds("timeout", options.timeout)?;
    options.idle_timeout = seconds("lifetime_seconds", options.idle_timeout)?;

    options.init_files = settings.list("shell_init_files")?;
    if options.init_files.is_empty() && settings.get("auto_source_bashrc")?.unwrap_or(true) {
        let system = (backend == Backend::Ssh).then_some("/etc/profile");
        // An image sets its own variables, and a profile would overwrite its PATH.
        if matches!(backend, Backend::Local | Backend::Ssh) {
            options.init_files = system.into_iter().chain(LOGIN_FILES).map(str::to_owned).collect();
        }
    }
    secrets::apply(settings, backend, &mut options)?;
    Ok(options)
}
