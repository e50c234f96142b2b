//! What the events of a turn look like.

use std::time::{Duration, Instant};

use hermes_core::types::{ToolResult, text::preview};
use hermes_core::{Event, Notice, TurnEnd};
use serde_json::Value;

use crate::output::{columns, fit, one_line};
use crate::render::{DIM, GREEN, Line, MAGENTA, Markdown, PLAIN, RED, YELLOW, diff_line};

const MAX_DIFF_LINES: usize = 60;

#[derive(Default)]
pub(super) struct TurnView {
    markdown: Markdown,
    running: Vec<Running>,
    /// Shown below the line of the call that made them.
    diffs: Vec<Line>,
    progress: String,
    thinking: bool,
}

struct Running {
    /// The sub-agents above it, and its id.
    key: (String, String),
    description: String,
    since: Instant,
}

impl TurnView {
    /// The lines that this event finishes.
    pub(super) fn take(&mut self, event: Event) -> Vec<Line> {
        self.take_within(event, "")
    }

    fn take_within(&mut self, event: Event, agents: &str) -> Vec<Line> {
        let own = agents.is_empty();
        let remark = |style, text: &str| vec![Line::new(style, text)];
        match event {
            Event::Subagent { session, event, .. } => {
                self.take_within(*event, &format!("{agents}\n{session}"))
            }
            Event::Text(text) if own => {
                self.thinking = false;
                self.markdown.push(&text)
            }
            Event::Reasoning(_) if own => {
                self.thinking = true;
                Vec::new()
            }
            Event::Replied { .. } if own => self.finish(),
            Event::Restart if own => {
                [self.finish(), remark(DIM, "(that reply broke off; starting again)")].concat()
            }
            Event::ToolStarted { call, .. } => {
                let description =
                    "  ".repeat(agents.matches('\n').count()) + &super::describe(&call);
                self.running.push(Running {
                    key: (agents.into(), call.id),
                    description,
                    since: Instant::now(),
                });
                Vec::new()
            }
            Event::ToolFinished { result, elapsed, .. } => {
                let key = (agents.into(), result.call_id.clone());
                let call = self
                    .running
                    .iter()
                    .position(|call| call.key == key)
                    .map(|at| self.running.remove(at));
                let description = call.map_or_else(|| result.name.clone(), |call| call.description);
                self.progress.clear();
                [finished_call(&description, &result, elapsed), std::mem::take(&mut self.diffs)]
                    .concat()
            }
            Event::Notice(Notice::Progress { text, .. }) => {
                let last = text.rsplit(['\n', '\r']).find(|line| !line.trim().is_empty());
                self.progress = last.map_or_else(|| self.progress.clone(), one_line);
                Vec::new()
            }
            Event::Notice(Notice::Diff { text: diff, .. }) => {
                self.diffs.extend(diff.lines().take(MAX_DIFF_LINES).map(diff_line));
                let hidden = diff.lines().count().saturating_sub(MAX_DIFF_LINES);
                self.diffs.extend(
                    (hidden > 0).then(|| Line::new(DIM, &format!("… and {hidden} more lines"))),
                );
                Vec::new()
            }
            Event::Notice(notice) => notice_line(&notice).into_iter().collect(),
            Event::Compressed { before, after, .. } if own => remark(
                DIM,
                &format!("Shortened the context from about {before} to {after} tokens."),
            ),
            Event::Done(outcome) if own => match outcome.end {
                TurnEnd::Complete => self.finish(),
                TurnEnd::Cancelled => [self.finish(), remark(YELLOW, "Stopped.")].concat(),
                end => [self.finish(), remark(YELLOW, &format!("Ended early: {end}."))].concat(),
            },
            _ => Vec::new(),
        }
    }

    /// The text that was still held back.
    pub(super) fn finish(&mut self) -> Vec<Line> {
        self.thinking = false;
        self.markdown.finish()
    }

    /// What is under way.
    pub(super) fn live(&self) -> Vec<Line> {
        let mut lines = self.markdown.preview();
        lines.extend(self.thinking.then(|| Line::new(DIM, "thinking…")));
        for call in &self.running {
            let time = format!("{} s", call.since.elapsed().as_secs());
            lines.push(call_line(Line::new(DIM, "· "), &call.description, &time));
        }
        lines.extend(
            (!self.progress.is_empty())
                .then(|| call_line(Line::new(DIM, "  "), &self.progress, "")),
        );
        lines
    }
}

pub(super) fn notice_line(notice: &Notice) -> Option<Line> {
    let (style, label, text) = match notice {
        Notice::Remembered(text) => (MAGENTA, "◆ Remembered: ", text),
        Notice::Learnt(text) => (MAGENTA, "◆ Learnt: ", text),
        Notice::Warning(text) => (YELLOW, "warning: ", text),
        _ => return None,
    };
    Some(Line::new(style, label).and(PLAIN, text))
}

fn finished_call(description: &str, result: &ToolResult, elapsed: Duration) -> Vec<Line> {
    let content: Value = serde_json::from_str(&result.content).unwrap_or_default();
    let exit_code = content["exit_code"].as_i64().filter(|&code| code > 0);
    let mark = if result.is_error || exit_code.is_some() {
        Line::new(RED, "✗ ")
    } else {
        Line::new(GREEN, "✓ ")
    };
    let mut time = format!("{:.1} s", elapsed.as_secs_f64());
    time.extend(exit_code.map(|code| format!(", exit code {code}")));
    let mut lines = vec![call_line(mark, description, &time)];
    if result.is_error {
        let reason = preview(content["error"].as_str().unwrap_or(&result.content), 200);
        lines.push(Line::new(PLAIN, "  ").hanging().and(DIM, &reason));
    }
    lines
}

fn call_line(mark: Line, description: &str, time: &str) -> Line {
    let room = columns().unwrap_or(160).saturating_sub(time.len() + 5).max(8);
    mark.and(PLAIN, &fit(description, room)).and(DIM, &format!("  {time}"))
}
