//! The built-in backends.

#[cfg(feature = "local")]
mod child;
#[cfg(any(feature = "docker", feature = "singularity", feature = "ssh"))]
mod client;
#[cfg(any(feature = "docker", feature = "singularity", feature = "modal", feature = "daytona"))]
mod container;
#[cfg(feature = "daytona")]
mod daytona;
#[cfg(feature = "docker")]
mod docker;
#[cfg(any(feature = "docker", feature = "singularity"))]
mod exec;
#[cfg(feature = "local")]
mod local;
#[cfg(feature = "modal")]
mod modal;
#[cfg(any(
    feature = "docker",
    feature = "singularity",
    feature = "modal",
    feature = "daytona",
    feature = "ssh",
    feature = "sandbox"
))]
mod names;
#[cfg(feature = "sandbox")]
mod sandbox;
#[cfg(feature = "singularity")]
mod singularity;
#[cfg(feature = "ssh")]
mod ssh;

#[cfg(any(
    feature = "docker",
    feature = "singularity",
    feature = "modal",
    feature = "daytona"
))]
pub use container::ContainerOptions;
#[cfg(feature = "daytona")]
pub use daytona::DaytonaEnv;
#[cfg(feature = "docker")]
pub use docker::DockerEnv;
#[cfg(feature = "local")]
pub use local::LocalEnv;
#[cfg(feature = "modal")]
pub use modal::ModalEnv;
#[cfg(feature = "sandbox")]
pub use sandbox::SandboxEnv;
#[cfg(feature = "singularity")]
pub use singularity::SingularityEnv;
#[cfg(feature = "ssh")]
pub use ssh::SshEnv;
