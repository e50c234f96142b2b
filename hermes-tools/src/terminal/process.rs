//! The `process` tool.

use std::sync::Arc;

use hermes_types::text::preview;
use hermes_types::{ToolContext, ToolError, ToolOutput};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::TerminalTools;
use super::background::{Status, Tracked};
use crate::env::lock;

pub(super) const DESCRIPTION: &str = "Manage background processes started by terminal. write sends \
    data to the input, submit adds a newline, close ends the input.";

const DEFAULT_LINES: usize = 200;
const MAX_LOG_BYTES: usize = 50_000;
const MAX_DATA: usize = 1 << 20;
const SHELLS: [&str; 9] = ["bash", "sh", "zsh", "dash", "ksh", "fish", "ssh", "su", "SHELL"];

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    List,
    Poll,
    Log,
    Wait,
    Kill,
    Write,
    Submit,
    Close,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Arguments {
    action: Action,
    session_id: Option<String>,
    data: Option<String>,
    /// Seconds to wait
    timeout: Option<u64>,
    /// Log lines to skip; default: show the last
    offset: Option<usize>,
    limit: Option<usize>,
}

impl TerminalTools {
    pub(super) async fn process(
        self,
        arguments: Arguments,
        context: ToolContext,
    ) -> Result<ToolOutput, ToolError> {
        let Arguments { action, session_id, data, timeout, offset, limit } = arguments;
        let processes = self.processes.list(context.user());
        let find = || find(&processes, session_id.as_deref().unwrap_or_default());
        let result = match action {
            Action::List => {
                json!({"processes": processes.iter().map(|process| self.summary(process)).collect::<Value>()})
            }
            Action::Poll => self.report(find()?, "output_preview", 1000),
            Action::Log => self.log(find()?, offset, limit.filter(|&lines| lines > 0)),
            Action::Wait => {
                let (process, limit) = (find()?, self.wait_limit(timeout)?);
                context.cancel_token().run(tokio::time::timeout(limit, process.ended())).await;
                self.report(process, "output", 4000)
            }
            Action::Kill => {
                find()?.kill().await;
                self.report(find()?, "output_preview", 1000)
            }
            Action::Write | Action::Submit | Action::Close => {
                self.send(find()?, action, data.unwrap_or_default(), &context).await?
            }
        };
        Ok(self.with_news(result, &context))
    }

    async fn send(
        &self,
        process: &Tracked,
        action: Action,
        mut data: String,
        context: &ToolContext,
    ) -> Result<Value, ToolError> {
        let ended = || ToolError::failed(format!("{} has ended; see its `log`", process.id));
        let job = process.job().ok_or_else(ended)?;
        match action {
            Action::Close => {
                let unfinished = lock(&process.typed).clone();
                self.approvals.check(&unfinished, None, context).await?;
                job.close_input().await?;
                return Ok(json!({"session_id": process.id, "status": "input closed"}));
            }
            _ if data.len() > MAX_DATA => {
                return Err(ToolError::invalid_arguments("`data` is at most 1 MB; use a file"));
            }
            Action::Submit => data.push('\n'),
            _ if data.is_empty() => {
                return Err(ToolError::invalid_arguments("`write` needs `data`"));
            }
            _ => {}
        }
        // What is typed into a shell is a command like any other.
        if runs_a_shell(&process.plan.command) {
            let typed = lock(&process.typed).clone() + &data;
            if let Some((lines, rest)) = typed.rsplit_once(['\n', '\r']) {
                self.approvals.check(&lines.replace('\r', "\n"), None, context).await?;
                *lock(&process.typed) = rest.to_owned();
            } else {
                *lock(&process.typed) = typed;
            }
        }
        job.write(data.as_bytes()).await?;
        Ok(json!({"session_id": process.id, "status": "ok", "bytes_written": data.len()}))
    }

    /// The status, with the last `bytes` of output under `key`.
    fn report(&self, process: &Tracked, key: &str, bytes: usize) -> Value {
        let mut report = status(process);
        let log = self.presentable(&process.log().0);
        report[key] =
            log[log.ceil_char_boundary(log.len().saturating_sub(bytes))..].trim_end().into();
        report
    }

    fn summary(&self, process: &Tracked) -> Value {
        let mut summary = self.report(process, "output_preview", 200);
        summary["command"] = preview(&self.shells.mask(&process.plan.command), 200).into();
        summary["cwd"] = process.plan.folder.as_str().into();
        summary["pid"] = process.pid.into();
        summary
    }

    fn log(&self, process: &Tracked, offset: Option<usize>, limit: Option<usize>) -> Value {
        let mut report = status(process);
        let (log, dropped) = process.log();
        let log = self.presentable(&log);
        let lines: Vec<_> = log.lines().collect();
        let limit = limit.unwrap_or(DEFAULT_LINES);
        let first = offset.unwrap_or(lines.len().saturating_sub(limit)).min(lines.len());
        let shown = lines[first..].iter().take(limit).copied().collect::<Vec<_>>().join("\n");
        report["output"] = match hermes_types::text::head_and_tail(&shown, MAX_LOG_BYTES) {
            Some((head, tail)) => {
                format!("{head}\n[... ask for fewer lines to see the rest ...]\n{tail}")
            }
            None => shown,
        }
        .into();
        report["offset"] = first.into();
        report["total_lines"] = lines.len().into();
        if dropped > 0 {
            report["earlier_bytes_discarded"] = dropped.into();
        }
        report
    }
}

fn runs_a_shell(command: &str) -> bool {
    let mut words = command.split(|c: char| !c.is_alphanumeric() && !matches!(c, '.' | '-' | '_'));
    words.any(|word| SHELLS.contains(&word))
}

fn status(process: &Tracked) -> Value {
    let id = &process.id;
    match process.status() {
        Status::Running => {
            json!({"session_id": id, "status": "running", "uptime_seconds": process.started.elapsed().as_secs()})
        }
        Status::Exited(code) => json!({"session_id": id, "status": "exited", "exit_code": code}),
        Status::Lost(error) => json!({"session_id": id, "status": "lost", "error": error}),
    }
}

fn find<'a>(processes: &'a [Arc<Tracked>], id: &str) -> Result<&'a Tracked, ToolError> {
    processes.iter().find(|process| process.id == id.trim()).map(Arc::as_ref).ok_or_else(|| {
        let ids: Vec<_> = processes.iter().map(|process| process.id.as_str()).collect();
        ToolError::invalid_arguments(match ids.as_slice() {
            [] => "there are no background processes; start one with `terminal`".to_owned(),
            _ => format!("`session_id` must be one of: {}", ids.join(", ")),
        })
    })
}
