//! What a run of the curator did.

use std::fmt;
use std::path::PathBuf;
use std::time::SystemTime;

use hermes_skills::{Aged, SkillState};
use serde::Serialize;

const FORMAT: u32 = 1;

/// What a run of the curator did or, in a dry run, would do. It displays as Markdown.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CuratorReport {
    format: u32,
    /// Nothing was written.
    pub dry_run: bool,
    /// The snapshot that undoes the run. A dry run saves none.
    pub snapshot: String,
    /// What the ageing rules did.
    pub aged: Vec<Aged>,
    /// What the review changed.
    pub changes: Vec<String>,
    /// What the review asked for in vain.
    pub refused: Vec<String>,
    /// The review's own summary, if there was one.
    pub review: Option<String>,
    /// What went wrong without stopping the run.
    pub problems: Vec<String>,
    /// The folder that this report was saved in.
    pub path: Option<PathBuf>,
}

impl CuratorReport {
    pub(super) fn new(snapshot: String, dry_run: bool) -> Self {
        Self {
            format: FORMAT,
            dry_run,
            snapshot,
            aged: Vec::new(),
            changes: Vec::new(),
            refused: Vec::new(),
            review: None,
            problems: Vec::new(),
            path: None,
        }
    }

    pub(super) fn is_eventful(&self) -> bool {
        !(self.aged.is_empty() && self.changes.is_empty() && self.problems.is_empty())
    }

    /// The run in one line.
    pub fn summary(&self) -> String {
        let aged = |state| self.aged.iter().filter(|aged| aged.state == state).count();
        let counts = [
            (aged(SkillState::Stale), "marked stale"),
            (aged(SkillState::Archived), "archived"),
            (aged(SkillState::Active), "active again"),
            (self.changes.len(), "changed in review"),
        ];
        let counts = counts.into_iter().filter(|(count, _)| *count > 0);
        let mut parts: Vec<_> = counts.map(|(count, what)| format!("{count} {what}")).collect();
        if parts.is_empty() {
            parts.push("no changes".into());
        }
        [parts, self.problems.clone()].concat().join(", ")
    }

    /// Writes the report into a new folder in `dir`. A failure becomes one of its problems.
    pub(super) async fn save(mut self, dir: PathBuf, at: SystemTime) -> Self {
        let name =
            jiff::Timestamp::try_from(at).unwrap_or_default().strftime("%Y%m%d-%H%M%S").to_string();
        let json = serde_json::to_string_pretty(&self).unwrap_or_default();
        let files = [("REPORT.md", self.to_string()), ("run.json", json)];
        let saved = tokio::task::spawn_blocking(move || {
            let numbered = (2..).map(|number| dir.join(format!("{name}-{number}")));
            let free = std::iter::once(dir.join(&name)).chain(numbered).find(|dir| !dir.exists());
            let dir = free.unwrap_or_default();
            let mut writes = files.into_iter();
            writes
                .try_for_each(|(file, text)| hermes_files::write_atomic(dir.join(file), text))
                .map(|()| dir)
        });
        match saved.await {
            Ok(Ok(dir)) => self.path = Some(dir),
            Ok(Err(error)) => self.problems.push(format!("the report was not saved: {error}")),
            Err(error) => self.problems.push(format!("the report was not saved: {error}")),
        }
        self
    }
}

impl fmt::Display for CuratorReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.dry_run {
            true => write!(f, "# Dry run: {}\n\nNothing was written.", self.summary())?,
            false => write!(
                f,
                "# Curator: {}\n\nSnapshot {} undoes this run.",
                self.summary(),
                self.snapshot
            )?,
        }
        let aged = self.aged.iter().map(|Aged { skill, state, idle_days, .. }| {
            format!("`{skill}`: {}, after {idle_days} days without use", state.as_str())
        });
        let aged = aged.collect();
        for (title, lines) in
            [("Aged", &aged), ("Changed", &self.changes), ("Refused", &self.refused)]
        {
            if !lines.is_empty() {
                write!(f, "\n\n## {title}\n\n- {}", lines.join("\n- "))?;
            }
        }
        self.review
            .iter()
            .try_for_each(|review| write!(f, "\n\n## The model's summary\n\n{review}"))
    }
}
