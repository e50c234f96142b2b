//! Shell sessions, written once for every backend.
//!
//! Each command is a new bash. A session's folder, variables, functions and aliases are kept here,
//! on the host, and travel with each command, so the target holds no state and no secrets.

mod capture;
mod command;
mod connection;
mod files;
mod host_files;
mod job;
mod options;
mod pool;
mod records;
mod script;
mod session;

pub(crate) use capture::{Tail, without_cut_start};
pub use command::{CommandEnd, CommandOutput, ShellCommand};
pub use files::{FileInfo, FileKind};
pub use job::{Job, JobEvent};
pub use options::ShellOptions;
pub use pool::Shells;
#[cfg(feature = "testing")]
pub(crate) use script::GREETING;
#[cfg(feature = "daytona")]
pub(crate) use script::compact;
pub use session::Shell;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex whose contents stay valid even if a holder panicked.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Twelve random hexadecimal digits.
pub(crate) fn random_id() -> String {
    format!("{:012x}", fastrand::u64(..1 << 48))
}
