//! Builds the backend that the settings name. One that cannot be built is an error: commands never
//! run on this machine in its place.

use std::path::PathBuf;
use std::sync::Arc;

use hermes_core::tools::{self, ExecutionEnv};

use super::settings::{Backend, Settings};
use crate::{HomeError, RunOptions};

type Built = Result<Arc<dyn ExecutionEnv>, HomeError>;

pub(super) fn build(settings: Settings<'_>, backend: Backend, options: &RunOptions) -> Built {
    let confined = settings.get("sandbox")?.unwrap_or(false);
    #[allow(unreachable_patterns)]
    match (backend, confined) {
        (Backend::Local, false) => {
            Ok(Arc::new(tools::LocalEnv::new(host_folder(settings, options)?)))
        }
        #[cfg(feature = "sandbox")]
        (Backend::Local, true) => sandbox(settings, options),
        (Backend::Local, true) => Err(settings.invalid("sandbox", not_built("sandbox"))),
        (_, true) => Err(settings.invalid("sandbox", "it applies only to the backend `local`")),
        #[cfg(feature = "docker")]
        (Backend::Docker, _) => docker(settings, options),
        #[cfg(feature = "ssh")]
        (Backend::Ssh, _) => ssh(settings),
        #[cfg(feature = "singularity")]
        (Backend::Singularity, _) => singularity(settings),
        #[cfg(feature = "modal")]
        (Backend::Modal, _) => modal(settings),
        #[cfg(feature = "daytona")]
        (Backend::Daytona, _) => daytona(settings),
        _ => Err(settings.invalid("backend", not_built(&format!("{backend:?}").to_lowercase()))),
    }
}

fn not_built(feature: &str) -> String {
    format!("this program was built without the feature `{feature}`")
}

/// The working folder on this machine. A relative one starts where the program was launched.
fn host_folder(settings: Settings<'_>, options: &RunOptions) -> Result<PathBuf, HomeError> {
    Ok(match (options.cwd.clone(), settings.cwd()?) {
        (Some(folder), _) => folder,
        (None, Some(folder)) if folder.starts_with('~') => settings.0.resolve_path(&folder),
        (None, folder) => folder.unwrap_or_else(|| ".".to_owned()).into(),
    })
}

#[cfg(any(feature = "sandbox", feature = "docker", feature = "singularity", feature = "modal"))]
fn state_folder(settings: Settings<'_>, backend: &str) -> Result<PathBuf, HomeError> {
    let folder = settings.get::<String>("sandbox_dir")?;
    Ok(settings.0.resolve_path(folder.as_deref().unwrap_or("sandboxes")).join(backend))
}

#[cfg(feature = "sandbox")]
fn sandbox(settings: Settings<'_>, options: &RunOptions) -> Built {
    const CREDENTIALS: &str = "~/.ssh ~/.aws ~/.gnupg ~/.kube ~/.azure ~/.docker/config.json \
        ~/.config/gh ~/.config/gcloud ~/.netrc ~/.pgpass ~/.git-credentials ~/.modal.toml";
    let Settings(home) = settings;
    let folder = host_folder(settings, options)?;
    let root = home.dir().profiles().get("default")?;
    // `.env` and the config are named too, as they may be links to files elsewhere.
    let mut hidden = vec![
        root.path().to_owned(),
        home.path().to_owned(),
        home.dir().env_file(),
        home.dir().config_file(),
    ];
    let listed = settings.list("sandbox_hidden")?;
    let paths = CREDENTIALS.split_whitespace().chain(listed.iter().map(String::as_str));
    hidden.extend(paths.map(|path| home.resolve_path(path)));

    let holds = |path: &&PathBuf| matches!((path.canonicalize(), folder.canonicalize()), (Ok(path), Ok(folder)) if path.starts_with(&folder));
    if let Some(path) = hidden.iter().find(holds) {
        home.warn(format!(
            "the working folder holds {}, which the sandbox hides, so files can be created only in its other subfolders; start in a project's folder",
            path.display()
        ));
    }
    let env = tools::SandboxEnv::new(folder)
        .with_network(settings.get("sandbox_network")?.unwrap_or(true))
        .with_guest_folder(state_folder(settings, "local")?)
        .with_readable(home.skill_files_dir());
    let env = hidden.into_iter().fold(env, tools::SandboxEnv::with_hidden);
    let writable = settings.list("sandbox_writable")?;
    Ok(Arc::new(
        writable
            .iter()
            .map(|path| home.resolve_path(path))
            .fold(env, tools::SandboxEnv::with_writable),
    ))
}

#[cfg(any(feature = "docker", feature = "singularity", feature = "modal", feature = "daytona"))]
fn container(settings: Settings<'_>, image: &str) -> Result<tools::ContainerOptions, HomeError> {
    let mut options = tools::ContainerOptions::default();
    options.image = settings.get(image)?.unwrap_or(options.image);
    options.folder = settings.cwd()?.unwrap_or(options.folder);
    options.cpus = settings.get("container_cpu")?.unwrap_or(options.cpus);
    options.memory_mb = settings.get("container_memory")?.unwrap_or(options.memory_mb);
    options.disk_mb = settings.get("container_disk")?.unwrap_or(options.disk_mb);
    options.persistent = settings.get("container_persistent")?.unwrap_or(options.persistent);
    // Whoever turned it off for Docker does not expect it back on another backend.
    for key in ["container_network", "docker_network"] {
        options.network &= settings.get(key)?.unwrap_or(true);
    }
    Ok(options)
}

#[cfg(feature = "docker")]
fn docker(settings: Settings<'_>, options: &RunOptions) -> Built {
    let Settings(home) = settings;
    let mut container = container(settings, "docker_image")?;
    let on_host = |volume: String| match volume.starts_with('~') {
        true => home.resolve_path(&volume).display().to_string(),
        false => volume,
    };
    let mut volumes: Vec<_> = settings.list("docker_volumes")?.into_iter().map(on_host).collect();
    if let Some(volume) = volumes.iter().find(|volume| !volume.contains(":/")) {
        return Err(
            settings.invalid("docker_volumes", format!("`{volume}` is not HOST:/CONTAINER"))
        );
    }
    if settings.get("docker_mount_cwd_to_workspace")?.unwrap_or(false) {
        let folder = host_folder(settings, options)?;
        let folder =
            folder.canonicalize().map_err(|error| HomeError::io("open", &folder, error))?;
        volumes.push(format!("{}:/workspace", folder.display()));
        container.folder = "/workspace".to_owned();
    }
    let mut env = tools::DockerEnv::new(state_folder(settings, "docker")?, container)
        .with_arguments(settings.list("docker_extra_args")?)
        .with_host_user(settings.get("docker_run_as_host_user")?.unwrap_or(false))
        .with_keep_running(settings.get("docker_persist_across_processes")?.unwrap_or(true));
    if let Some(program) = home.env().get("HERMES_DOCKER_BINARY") {
        env = env.with_program(program);
    }
    Ok(Arc::new(volumes.into_iter().fold(env, tools::DockerEnv::with_volume)))
}

#[cfg(feature = "ssh")]
fn ssh(settings: Settings<'_>) -> Built {
    let missing = || settings.invalid("backend", "`ssh` needs `terminal.ssh_host`");
    let host: String = settings.get("ssh_host")?.ok_or_else(missing)?;
    let user = settings.get::<String>("ssh_user")?.map(|user| user + "@").unwrap_or_default();
    let mut env = tools::SshEnv::new(user + &host);
    if let Some(folder) = settings.cwd()? {
        env = env.with_folder(folder);
    }
    if let Some(port) = settings.get::<std::num::NonZeroU16>("ssh_port")? {
        env = env.with_port(port.get());
    }
    if let Some(key) = settings.get::<String>("ssh_key")? {
        env = env.with_key(settings.0.resolve_path(&key));
    }
    Ok(Arc::new(settings.list("ssh_options")?.into_iter().fold(env, tools::SshEnv::with_option)))
}

#[cfg(feature = "singularity")]
fn singularity(settings: Settings<'_>) -> Built {
    let Settings(home) = settings;
    let mut container = container(settings, "singularity_image")?;
    if container.image.starts_with('~') {
        container.image = home.resolve_path(&container.image).display().to_string();
    }
    let state = match home.env().get("TERMINAL_SCRATCH_DIR") {
        Some(folder) => home.resolve_path(folder),
        None => state_folder(settings, "singularity")?,
    };
    Ok(Arc::new(tools::SingularityEnv::new(state, container)))
}

#[cfg(feature = "modal")]
fn modal(settings: Settings<'_>) -> Built {
    let Settings(home) = settings;
    if settings
        .get::<String>("modal_mode")?
        .is_some_and(|mode| !matches!(&*mode.to_lowercase(), "auto" | "direct"))
    {
        return Err(settings.invalid(
            "modal_mode",
            "expected `auto` or `direct`, which use your own Modal account",
        ));
    }
    let mut env =
        tools::ModalEnv::new(state_folder(settings, "modal")?, container(settings, "modal_image")?);
    if let Some(python) = settings.get::<String>("modal_python")? {
        env = env.with_python(if python.contains('/') {
            home.resolve_path(&python)
        } else {
            python.into()
        });
    }
    let variables = home.env().in_process().chain(home.env().in_file());
    let own = variables.filter(|(name, _)| name.starts_with("MODAL_"));
    Ok(Arc::new(own.fold(env, |env, (name, value)| env.with_variable(name, value))))
}

#[cfg(feature = "daytona")]
fn daytona(settings: Settings<'_>) -> Built {
    let variables = settings.0.env();
    let key = variables.secret("DAYTONA_API_KEY").or_else(|| variables.secret("DAYTONA_JWT_TOKEN"));
    let key =
        key.ok_or_else(|| settings.invalid("backend", "`daytona` needs DAYTONA_API_KEY in .env"))?;
    let mut env = tools::DaytonaEnv::new(key, container(settings, "daytona_image")?);
    match settings.0.dir().profile_name().as_str() {
        "default" => {}
        profile => env = env.with_name(format!("hermes-{profile}")),
    }
    if let Some(url) = variables.get("DAYTONA_API_URL") {
        env = env.with_base_url(url);
    }
    if let Some(target) = variables.get("DAYTONA_TARGET") {
        env = env.with_target(target);
    }
    if let Some(id) = variables.get("DAYTONA_ORGANIZATION_ID") {
        env = env.with_organization(id);
    }
    Ok(Arc::new(env))
}
