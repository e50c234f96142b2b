//! Where commands run and files live.
//!
//! A backend ([`ExecutionEnv`]) only starts bash and cleans up. Everything else is written once, in
//! `shell`, as scripts that run on the target.

pub(crate) mod backends;
mod shell;
mod transport;

pub use shell::{
    CommandEnd, CommandOutput, FileInfo, FileKind, Job, JobEvent, Shell, ShellCommand,
    ShellOptions, Shells,
};
pub use transport::{
    EnvInfo, ExecutionEnv, OpenRequest, Process, ProcessEvent, SpawnRequest, Workspace,
};

#[cfg(feature = "testing")]
pub(crate) use shell::GREETING;
#[cfg(feature = "daytona")]
pub(crate) use shell::compact;
pub(crate) use shell::{Tail, lock, random_id, without_cut_start};
