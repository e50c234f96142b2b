//! Execution environments, and the tools that an agent runs in them.
//!
//! An [`ExecutionEnv`] is a place: this machine, a container, an SSH host or a hosted sandbox.
//! [`Shells`] puts it to use, with a workspace for each user and a [`Shell`] for each session. The
//! tools all work through that shell, so moving them elsewhere means changing one value.
//!
//! ```
//! # #[cfg(feature = "local")]
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use hermes_tools::{LocalEnv, Shells};
//! use hermes_tools::types::UserId;
//!
//! # let folder = tempfile::tempdir()?;
//! let shells = Shells::new(LocalEnv::new(folder.path()));
//! let shell = shells.shell(&UserId::owner(), &"first".into()).await?;
//! shell.write("notes/todo.txt", b"water the plants\n").await?;
//! shell.run("cd notes && export FILE=todo.txt").await?;
//! assert_eq!(shell.run("cat $FILE").await?.text, "water the plants\n");
//! shells.close().await?;
//! # Ok(())
//! # }
//! # #[cfg(not(feature = "local"))]
//! # fn main() {}
//! ```
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `local` (default) | `LocalEnv`, and `SpawnRequest::start` for a backend of your own |
//! | `docker`, `ssh`, `singularity`, `modal`, `daytona` | That backend |
//! | `sandbox` | `SandboxEnv`, which confines commands on this machine |
//! | `web` | `WebTools`: `web_search` and `web_extract` |
//! | `mcp` | `McpClient`: the tools of MCP servers |
//! | `testing` | The module `testing`: the suite for an [`ExecutionEnv`], and a scripted one |

mod approval;
mod checkpoints;
mod digest;
mod env;
mod error;
mod files;
#[cfg(feature = "mcp")]
mod mcp;
mod places;
mod terminal;
#[cfg(feature = "testing")]
pub mod testing;
#[cfg(feature = "web")]
mod web;
mod wildcard;

pub use approval::{AllowlistStore, Approvals, Verdict};
pub use checkpoints::{Checkpoint, Checkpoints};
#[cfg(any(
    feature = "docker",
    feature = "singularity",
    feature = "modal",
    feature = "daytona"
))]
pub use env::backends::ContainerOptions;
#[cfg(feature = "daytona")]
pub use env::backends::DaytonaEnv;
#[cfg(feature = "docker")]
pub use env::backends::DockerEnv;
#[cfg(feature = "local")]
pub use env::backends::LocalEnv;
#[cfg(feature = "modal")]
pub use env::backends::ModalEnv;
#[cfg(feature = "sandbox")]
pub use env::backends::SandboxEnv;
#[cfg(feature = "singularity")]
pub use env::backends::SingularityEnv;
#[cfg(feature = "ssh")]
pub use env::backends::SshEnv;
pub use env::{
    CommandEnd, CommandOutput, EnvInfo, ExecutionEnv, FileInfo, FileKind, Job, JobEvent,
    OpenRequest, Process, ProcessEvent, Shell, ShellCommand, ShellOptions, Shells, SpawnRequest,
    Workspace,
};
pub use error::{EnvError, EnvErrorKind};
pub use files::{FileAccess, FileChange, FileTools, FileWatcher};
pub use hermes_types::{self as types, async_trait};
#[cfg(feature = "mcp")]
pub use mcp::{McpClient, McpServer};
pub use terminal::TerminalTools;
#[cfg(feature = "web")]
pub use web::{Resolver, WebSearch, WebTools};
