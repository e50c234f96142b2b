//! The sandbox's rules, as Landlock and seccomp take them.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::Rules;
use crate::EnvError;

/// The first version that can forbid truncating a file.
const REQUIRED: ABI = ABI::V3;
/// The first version that can also forbid connecting to Unix sockets, such as a container engine's.
const WANTED: ABI = ABI::V9;
/// The devices that commands may open. A disk would be a way round every other rule.
const DEVICES: [&str; 8] = ["null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts"];

/// Restricts the calling thread, and every process that it starts, for good.
pub(super) fn confine_thread(rules: &Rules) -> Result<(), EnvError> {
    restrict_files(rules).map_err(|error| {
        let message = "the sandbox needs Linux 6.2 or later with Landlock turned on, so nothing \
            was run; use a container, or turn the sandbox off";
        EnvError::unavailable(message).with_source(error)
    })?;
    if rules.offline {
        forbid_network().map_err(|error| {
            EnvError::unavailable(format!(
                "the sandbox cannot turn the network off, so nothing was run: {error}"
            ))
        })?;
    }
    Ok(())
}

fn restrict_files(rules: &Rules) -> Result<(), RulesetError> {
    let mut hidden: Vec<_> = rules.hidden.iter().filter_map(|path| real(path)).collect();
    hidden.push("/dev".into());
    let around_hidden = |roots: &[PathBuf]| {
        let mut parts = Vec::new();
        roots
            .iter()
            .filter_map(|root| real(root))
            .for_each(|root| split(root, &hidden, &mut parts));
        parts
    };
    let readable = around_hidden(&[rules.readable.as_slice(), &["/".into()]].concat());
    let writable = around_hidden(&rules.writable);
    let devices = DEVICES.map(|name| Path::new("/dev").join(name));
    let no_new_devices = AccessFs::from_all(WANTED) & !(AccessFs::MakeChar | AccessFs::MakeBlock);

    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(REQUIRED))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(WANTED))?
        .scope(Scope::AbstractUnixSocket)?
        .create()?
        .add_rules(path_beneath_rules(["/"], BitFlags::from(AccessFs::ReadDir)))?
        .add_rules(beneath(readable, AccessFs::from_read(WANTED)))?
        .add_rules(beneath(writable, no_new_devices))?
        .add_rules(path_beneath_rules(devices, AccessFs::from_file(WANTED)))?
        .set_compatibility(CompatLevel::HardRequirement)
        .restrict_self()
        .map(drop)
}

/// Rules for `paths`. Links are passed over, as a rule on one would open whatever it points to.
fn beneath(
    paths: Vec<PathBuf>,
    access: BitFlags<AccessFs>,
) -> impl Iterator<Item = Result<PathBeneath<OwnedFd>, RulesetError>> {
    paths.into_iter().filter_map(move |path| {
        let (flags, resolve) = (OFlags::PATH | OFlags::CLOEXEC, ResolveFlags::NO_SYMLINKS);
        let file = openat2(CWD, &path, flags, Mode::empty(), resolve).ok()?;
        let access = if path.is_dir() { access } else { access & AccessFs::from_file(WANTED) };
        Some(Ok(PathBeneath::new(file, access)))
    })
}

/// `path` with its links followed, if it exists.
fn real(path: &Path) -> Option<PathBuf> {
    path.canonicalize().ok()
}

/// Collects the largest parts of `path` that hold nothing hidden. Landlock can only allow whole
/// trees, so a folder on the way to a hidden path is replaced by its other entries.
fn split(path: PathBuf, hidden: &[PathBuf], parts: &mut Vec<PathBuf>) {
    if !hidden.iter().any(|hidden| hidden.starts_with(&path)) {
        parts.push(path);
    } else if !hidden.contains(&path) {
        for entry in path.read_dir().into_iter().flatten().flatten() {
            split(entry.path(), hidden, parts);
        }
    }
}

/// Refuses every socket but a Unix one, and io_uring, which can open sockets unseen.
fn forbid_network() -> Result<(), seccompiler::Error> {
    let family = libc::AF_UNIX as u64;
    let not_unix = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, family)?;
    let mut calls = BTreeMap::from([
        (libc::SYS_socket, vec![SeccompRule::new(vec![not_unix])?]),
        (libc::SYS_io_uring_setup, Vec::new()),
    ]);
    if cfg!(target_arch = "x86_64") {
        // The x32 interface has the same calls under other numbers.
        calls.extend(calls.clone().into_iter().map(|(call, rules)| (call | 0x4000_0000, rules)));
    }
    let refuse = SeccompAction::Errno(libc::EACCES as u32);
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(calls, SeccompAction::Allow, refuse, architecture)?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?)
}
