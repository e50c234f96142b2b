//! Runs the binary on a disk that refuses, or kills it at a chosen step.

use std::process::{Command, Stdio};

use crate::support::{Run, Sandbox};

/// What a failure may say of a full disk.
const FULL: &[&str] = &["disk is full", "space"];
const READ_ONLY: &[&str] = &["read-only", "writable"];

/// `hermes ARGS`, as the last arguments of `wrapper`.
pub(super) fn run_under(sandbox: &Sandbox, wrapper: &[&str], args: &[&str]) -> Run {
    let mut command = Command::new(wrapper[0]);
    command.args(&wrapper[1..]).arg(env!("CARGO_BIN_EXE_hermes")).args(args);
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", sandbox.user());
    let output = command.current_dir(sandbox.work()).stdin(Stdio::null()).output();
    output.unwrap_or_else(|error| panic!("cannot run {}: {error}", wrapper[0])).into()
}

/// A file system that is mounted for one run, in a private mount namespace.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Disk {
    ReadOnly,
    /// With this many KiB free.
    Room(u32),
}

impl Disk {
    /// Runs the binary with this under `folder` of the home. What it writes there is kept.
    pub(crate) fn run(self, sandbox: &Sandbox, folder: &str, args: &[&str]) -> Run {
        let script = match self {
            Self::ReadOnly => {
                r#"mount --bind "$0" "$0"; mount -o remount,bind,ro "$0"; exec "$@""#.to_owned()
            }
            Self::Room(kib) => format!(
                r#"mv "$0" ~/copy; mkdir "$0"; mount -t tmpfs -o size=16m none "$0"
                cp -a ~/copy/. "$0"; rm -r ~/copy
                head -c {kib}K /dev/zero >"$0/room"
                cat /dev/zero >"$0/filler" 2>/dev/null || rm "$0/room"
                code=0; "$@" || code=$?
                rm "$0/filler"; cp -a "$0" ~/copy; umount -l "$0"; rmdir "$0"; mv ~/copy "$0"
                exit $code"#
            ),
        };
        let folder = sandbox.home().join(folder);
        std::fs::create_dir_all(&folder).unwrap();
        let folder = folder.to_str().unwrap();
        run_under(sandbox, &["unshare", "-m", "sh", "-ec", script.as_str(), folder], args)
    }

    pub(crate) fn is_named_in(self, text: &str) -> bool {
        let causes = if self == Self::ReadOnly { READ_ONLY } else { FULL };
        causes.iter().any(|cause| text.contains(cause))
    }
}

/// SIGKILL on entering a system call, once a thread makes it for the `number`th time.
///
/// strace counts for each thread, so a step is passed over if another thread got to its number first.
#[derive(Clone, Copy, Debug)]
pub(super) struct Kill {
    calls: &'static str,
    number: u32,
}

impl Kill {
    /// Whether it was killed. Otherwise it made too few such calls, and must have succeeded.
    pub(super) fn run(self, sandbox: &Sandbox, args: &[&str]) -> bool {
        let Self { calls, number } = self;
        let trace = format!("--trace={calls}");
        let inject = format!("--inject={calls}:signal=KILL:when={number}");
        // The programs that it starts are let go, so that the kill is always its own.
        let strace =
            ["strace", "-f", "-b", "execve", "-o", "/dev/null", trace.as_str(), inject.as_str()];
        let run = run_under(sandbox, &strace, args);
        assert!(matches!(run.code, None | Some(0)), "{self:?}: {run:#?}");
        run.code.is_none()
    }

    /// Gives `attempt` each sync, rename and removal in turn, until it reports a run unharmed.
    pub(super) fn at_each_step(mut attempt: impl FnMut(Self) -> bool) {
        let mut kills = 0;
        for calls in ["/^f(data)?sync$", "/^rename", "/^unlink"] {
            kills += (1..).take_while(|&number| attempt(Self { calls, number })).count();
        }
        assert!(kills > 0, "nothing was killed");
    }
}
