//! A job's script.

use std::path::{Path, PathBuf};
use std::time::Duration;

use hermes_core::SessionId;
use hermes_core::tools::{CommandEnd, Shell, ShellCommand};
use hermes_core::types::CancelToken;
use serde_json::Value;

use super::Scheduler;
use super::execute::Stopped;
use crate::Job;

/// The run's time limit comes first.
const NO_TIMEOUT: Duration = Duration::from_hours(24 * 365);

impl Scheduler {
    /// What the script printed, or `None` if that was nothing or it said not to wake the agent.
    pub(super) async fn run_script(
        &self,
        job: &Job,
        script: &str,
        stop: &CancelToken,
    ) -> Result<Option<String>, Stopped> {
        let lacking = || Stopped::failed("this scheduler has no folder of scripts");
        let (dir, shells) = self.scripts.as_ref().ok_or_else(lacking)?;
        let path = locate(dir, script).map_err(Stopped::failed)?;
        let is_bash = path.extension().is_some_and(|ending| ending == "sh" || ending == "bash");
        let program = if is_bash { "bash" } else { "python3" };
        let quoted = Shell::quote(&path.to_string_lossy());
        // Standard error is held back, and shown only if the script fails.
        let line = format!(
            r#"( {{ errors=$({program} {quoted} 2>&1 >&3); }} 3>&1 || {{ code=$?; echo "$errors"; exit $code; }} )"#
        );
        let folder = job.workdir.clone().or_else(|| Some(path.parent()?.to_string_lossy().into()));
        let command = ShellCommand::new(line).with_timeout(NO_TIMEOUT).with_cancel(stop.clone());
        let command = folder.into_iter().fold(command, ShellCommand::with_folder);

        let session = SessionId::new(format!("cron_{}", job.id));
        let shell = shells.shell(&job.user, &session).await.map_err(Stopped::failed)?;
        let output = shell.run(command).await;
        shells.end_session(&job.user, &session);
        let output = output.map_err(Stopped::failed)?;
        let text = shells.mask(output.text.trim());
        if output.exit_code != 0 || output.end != CommandEnd::Exited {
            let code = output.exit_code;
            return Err(Stopped::failed(format!("the script {script} exited with {code}: {text}")));
        }
        let last =
            text.lines().next_back().and_then(|line| serde_json::from_str::<Value>(line).ok());
        let wakes = last.is_none_or(|last| last["wakeAgent"] != false);
        Ok((wakes && !text.is_empty()).then(|| text.into()))
    }
}

/// The script's real path, which no link or `..` may lead out of the folder.
fn locate(dir: &Path, script: &str) -> Result<PathBuf, String> {
    let path = dir.join(script);
    let unreadable = |error| format!("the script {} cannot be read: {error}", path.display());
    let real = path.canonicalize().map_err(unreadable)?;
    match real.starts_with(dir.canonicalize().map_err(unreadable)?) && real.is_file() {
        true => Ok(real),
        false => Err(format!("the script {script} is not a file in {}", dir.display())),
    }
}
