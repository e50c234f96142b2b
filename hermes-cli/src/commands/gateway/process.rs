//! Starting and stopping a gateway that runs in another process.

use std::fs::File;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use hermes_home::HomeDir;

use super::unit::Unit;
use crate::failure::{Failure, Outcome};
use crate::output;

const START_PATIENCE: Duration = Duration::from_secs(60);
pub(super) const STOP_PATIENCE: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(100);

/// The arguments that run this home's gateway, whichever profile is active by then.
pub(super) fn arguments(dir: &HomeDir) -> [String; 4] {
    ["-p".into(), dir.profile_name(), "gateway".into(), "run".into()]
}

pub(super) async fn start(dir: &HomeDir) -> Outcome {
    if dir.gateway_status()?.running {
        output::line("The gateway is already running.");
        return Ok(());
    }
    let mut child = match Unit::installed(dir) {
        Some(unit) => unit.start().map(|()| None)?,
        None => Some(detach(dir)?),
    };
    let began = Instant::now();
    loop {
        tokio::time::sleep(POLL).await;
        let status = dir.gateway_status()?;
        let is_connecting =
            status.platforms.values().any(|it| ["connecting", "fatal"].contains(&&*it.state));
        // A replica that stands by never connects.
        if status.state == "running" && (!is_connecting || began.elapsed() > START_PATIENCE / 6) {
            return super::status(dir, false);
        }
        let has_ended = child.as_mut().map(Child::try_wait).transpose()?.flatten().is_some();
        if has_ended || began.elapsed() > START_PATIENCE {
            let said =
                child.and_then(|_| std::fs::read_to_string(dir.join("logs/gateway.out")).ok());
            let said = said.and_then(|said| Some(said.rsplit_once("error: ")?.1.trim().to_owned()));
            let reason = said.or(status.exit_reason);
            let reason = reason.unwrap_or_else(|| "see `hermes logs gateway`".into());
            return Err(Failure::new(format!("the gateway did not start: {reason}")));
        }
    }
}

fn detach(dir: &HomeDir) -> Outcome<Child> {
    hermes_files::create_private_dir(dir.join("logs"))?;
    let mut command = Command::new(std::env::current_exe()?);
    command.args(arguments(dir)).env("HERMES_HOME", dir.path());
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(File::create(dir.join("logs/gateway.out"))?);
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    Ok(command.spawn()?)
}

/// Asks the holder of the home's lock to end, and waits until the lock is free.
pub(super) async fn stop(dir: &HomeDir) -> Outcome {
    let (began, mut asked) = (Instant::now(), None);
    loop {
        let status = dir.gateway_status()?;
        // A new process is one that a service manager has started meanwhile.
        if !status.running || asked.is_some() && status.pid.is_some() && status.pid != asked {
            return Ok(());
        }
        // A second signal would cut its turns short.
        if let Some(pid) = status.pid.filter(|_| asked.is_none()) {
            if status.state != "draining" {
                terminate(pid, "gateway")?;
            }
            asked = Some(pid);
        }
        if began.elapsed() > STOP_PATIENCE {
            return Err(Failure::new(
                "the gateway has not stopped in two minutes; see `hermes logs gateway`",
            ));
        }
        tokio::time::sleep(POLL).await;
    }
}

/// Waits for the next SIGINT or SIGTERM. SIGHUP is left alone, so that `nohup` works.
#[cfg(unix)]
pub(crate) fn stop_requests() -> Outcome<impl AsyncFnMut()> {
    use tokio::signal::unix::{SignalKind, signal};

    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move || {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
pub(crate) fn stop_requests() -> Outcome<impl AsyncFnMut()> {
    Ok(async || _ = tokio::signal::ctrl_c().await)
}

#[cfg(unix)]
pub(crate) fn terminate(pid: u32, name: &str) -> Outcome {
    use rustix::process::{Pid, Signal, kill_process};

    // A home on a shared volume may name a process of another container.
    let command = std::fs::read(format!("/proc/{pid}/cmdline"))
        .map(|it| String::from_utf8_lossy(&it).into_owned());
    let process = i32::try_from(pid).ok().and_then(Pid::from_raw);
    let process = process.filter(|_| command.ok().is_none_or(|command| command.contains(name)));
    match process.map(|process| kill_process(process, Signal::TERM)) {
        Some(Ok(())) => Ok(()),
        _ => Err(Failure::new(format!(
            "the {name}, process {pid}, belongs to another user or container; stop it there"
        ))),
    }
}

#[cfg(not(unix))]
pub(crate) fn terminate(pid: u32, name: &str) -> Outcome {
    Err(Failure::new(format!("press Ctrl-C in the {name}'s window, or end process {pid}")))
}
