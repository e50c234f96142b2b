//! The `terminal` tool.

use std::sync::Mutex;
use std::time::Duration;

use hermes_types::{Notice, ToolContext, ToolError, ToolOutput};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::TerminalTools;
use super::background::Plan;
use crate::env::lock;
use crate::{CommandEnd, ShellCommand};

pub(super) const DESCRIPTION: &str = "Run a bash command. The folder and exported variables carry \
    over to the next call. Use background for servers and long jobs.";

/// The longest that a call may ask to wait, unless the default timeout is longer.
const MAX_WAIT: Duration = Duration::from_secs(600);
/// How much of one command's output is passed on while it runs.
const MAX_PROGRESS: usize = 64 * 1024;
const MAX_PATTERNS: usize = 16;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Arguments {
    command: String,
    #[serde(default)]
    background: bool,
    /// Seconds
    timeout: Option<u64>,
    /// Folder for this call only
    workdir: Option<String>,
    /// Give it a terminal
    #[serde(default)]
    pty: bool,
    #[serde(default)]
    notify_on_complete: bool,
    /// Report background lines with this text
    #[serde(default)]
    watch_patterns: Vec<String>,
}

impl TerminalTools {
    pub(super) async fn terminal(
        self,
        arguments: Arguments,
        context: ToolContext,
    ) -> Result<ToolOutput, ToolError> {
        let Arguments { command: text, background, mut watch_patterns, .. } = arguments;
        if text.trim().is_empty() {
            return Err(ToolError::invalid_arguments("`command` is empty"));
        }
        watch_patterns.retain(|pattern| !pattern.is_empty());
        if watch_patterns.len() > MAX_PATTERNS {
            let message = format!("`watch_patterns` takes at most {MAX_PATTERNS} texts");
            return Err(ToolError::invalid_arguments(message));
        }
        let timeout = self.wait_limit(arguments.timeout.filter(|_| !background))?;
        let cancelled = || ToolError::failed("cancelled before the command started");
        let shell =
            context.cancel_token().run(self.shells.of(&context)).await.ok_or_else(cancelled)??;
        let workdir = arguments.workdir.filter(|folder| !folder.trim().is_empty());
        let folder = workdir.as_deref().map_or_else(|| shell.cwd(), |folder| shell.resolve(folder));
        if let Err(refusal) = self.approvals.check(&text, Some(&folder), &context).await {
            let result = json!({"output": "", "exit_code": -1, "error": refusal.to_string()});
            return Ok(ToolOutput::from(result).failed());
        }

        let mut command = ShellCommand::new(&text).with_pty(arguments.pty);
        if workdir.is_some() {
            command = command.with_folder(&folder);
        }
        if background {
            self.processes.make_room(context.user())?;
            let job = shell.spawn(command).await?;
            let pid = job.pid();
            let plan = Plan {
                command: text,
                folder,
                notify: arguments.notify_on_complete,
                patterns: watch_patterns,
            };
            let id = self.processes.track(job, plan, &context);
            let output = "Started in the background. Follow it with `process`.";
            let result = json!({"output": output, "exit_code": 0, "error": null, "session_id": id, "pid": pid});
            return Ok(self.with_news(result, &context));
        }

        let command = command.with_timeout(timeout).with_cancel(context.cancel_token().clone());
        let output = shell.run(command.with_progress(self.progress(context.clone()))).await?;
        let error = match output.end {
            CommandEnd::Exited => None,
            CommandEnd::Cancelled => Some("interrupted".to_owned()),
            CommandEnd::TimedOut => Some(format!(
                "timed out after {} s and was killed; raise `timeout` or use `background`",
                timeout.as_secs()
            )),
        };
        let text = self.presentable(&output.text);
        let mut result =
            json!({"output": text.trim_end(), "exit_code": output.exit_code, "error": error});
        if workdir.is_none() && shell.cwd() != folder {
            result["cwd"] = shell.cwd().into();
        }
        let result = self.with_news(result, &context);
        Ok(if error.is_some() || output.exit_code != 0 { result.failed() } else { result })
    }

    /// How long a call may wait. Small models fill in 0 for what they do not need.
    pub(super) fn wait_limit(&self, seconds: Option<u64>) -> Result<Duration, ToolError> {
        let default = self.shells.options().timeout;
        let limit = MAX_WAIT.max(default);
        match seconds.filter(|&seconds| seconds > 0).map_or(default, Duration::from_secs) {
            wait if wait <= limit => Ok(wait),
            _ => Err(ToolError::invalid_arguments(format!(
                "`timeout` is at most {} seconds; run longer jobs with `background`",
                limit.as_secs()
            ))),
        }
    }

    pub(super) fn with_news(&self, mut result: Value, context: &ToolContext) -> ToolOutput {
        let news = self.take_news(context.user(), context.session());
        if !news.is_empty() {
            result["background_news"] = news.into();
        }
        result.into()
    }

    /// Shows the user the first of the output. It goes by whole lines, so that no secret is split.
    fn progress(&self, context: ToolContext) -> impl Fn(&[u8]) + Send + Sync + use<> {
        let (tools, state) = (self.clone(), Mutex::new((Vec::new(), MAX_PROGRESS)));
        move |bytes| {
            let (pending, budget) = &mut *lock(&state);
            let bytes = &bytes[..bytes.len().min(*budget)];
            *budget -= bytes.len();
            pending.extend_from_slice(bytes);
            if let Some(last) = bytes.iter().rposition(|&byte| byte == b'\n') {
                let rest = pending.split_off(pending.len() - bytes.len() + last + 1);
                let lines = std::mem::replace(pending, rest);
                context
                    .notify(Notice::progress(tools.presentable(&String::from_utf8_lossy(&lines))));
            }
        }
    }
}
