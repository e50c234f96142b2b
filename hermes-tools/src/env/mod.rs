//! Where commands run and files live.
//!
//! A backend ([`ExecutionEnv`]) only starts bash and cleans up. Everything else is written once, in
//! `shell`, as scripts that run on the target.

mod backends;
mod shell;
mod transport;

#[cfg(feature = "local")]
pub use backends::LocalEnv;
pub use shell::{
    CommandEnd, CommandOutput, FileInfo, FileKind, Job, JobEvent, Shell, ShellCommand,
    ShellOptions, Shells,
};
pub use transport::{EnvInfo, ExecutionEnv, Process, ProcessEvent, SpawnRequest, Workspace};

#[cfg(feature = "testing")]
pub(crate) use shell::GREETING;
pub(crate) use shell::{Tail, lock, random_id, without_cut_start};
