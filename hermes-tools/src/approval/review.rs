//! What is learnt about a command line while it is read from left to right.

use std::collections::HashMap;
use std::path::Path;

use super::word::{UNKNOWN, Word};
use crate::places::{Place, normalize};

/// The risk of whatever cannot be judged before it runs.
const OPAQUE: &str = "command that cannot be checked before it runs";

/// How much text is read for one line, counting scripts within it. The rest is opaque.
const BUDGET: usize = 512 * 1024;

#[derive(Default)]
pub(super) struct Review {
    /// The names of the risks found. They are stored in users' allowlists, so they never change.
    pub(super) risks: Vec<&'static str>,
    /// Why the line must never run.
    pub(super) forbidden: Option<&'static str>,
    /// Every simple command in lower case, without its quoting, for deny rules to match.
    pub(super) commands: Vec<String>,

    /// The folder that the line starts in, and the one it has moved to.
    start: Option<String>,
    pub(super) cwd: Option<String>,
    pub(super) variables: HashMap<String, Word>,
    /// The functions whose bodies are being read.
    pub(super) functions: Vec<String>,
    /// Text that an earlier command printed or a here-document holds, which the next may read.
    pub(super) input: Option<Word>,
    /// The command being read takes its input from a pipe or a file.
    pub(super) piped: bool,
    /// The output of some command has become part of a word.
    pub(super) substituted: bool,
    /// Something has been fetched from the network.
    pub(super) downloaded: bool,
    /// Some of that may be on disk.
    pub(super) download_saved: bool,
    /// What the current pipeline may be reading.
    pub(super) sources: Vec<String>,
    /// The names of files that the line has written, and of those it made executable.
    pub(super) written: Vec<String>,
    pub(super) made_executable: Vec<String>,
    pub(super) depth: usize,
    spent: usize,
}

impl Review {
    pub(super) fn of(command: &str, cwd: Option<&str>) -> Self {
        let cwd = cwd.map(str::to_owned);
        let mut review = Self { start: cwd.clone(), cwd, ..Self::default() };
        review.script(command);
        review
    }

    pub(super) fn ask(&mut self, risk: &'static str) {
        if !self.risks.contains(&risk) {
            self.risks.push(risk);
        }
    }

    pub(super) fn ask_if(&mut self, condition: bool, risk: &'static str) {
        if condition {
            self.ask(risk);
        }
    }

    pub(super) fn forbid(&mut self, reason: &'static str) {
        self.forbidden.get_or_insert(reason);
    }

    pub(super) fn opaque(&mut self) {
        self.ask(OPAQUE);
    }

    pub(super) fn is_opaque(&self) -> bool {
        self.risks.contains(&OPAQUE)
    }

    /// Runs `read` one level deeper on `size` bytes, unless the line is too deep or too long.
    pub(super) fn nested(&mut self, size: usize, read: impl FnOnce(&mut Self)) {
        self.spent = self.spent.saturating_add(size);
        if self.depth >= 100 || self.spent > BUDGET {
            return self.opaque();
        }
        self.depth += 1;
        read(self);
        self.depth -= 1;
    }

    /// `path` as seen from the folder that the line is in by now.
    pub(super) fn resolve(&self, path: &str) -> String {
        match &self.cwd {
            Some(cwd) if !path.starts_with(['/', '~']) => normalize(&format!("{cwd}/{path}")),
            _ => normalize(path),
        }
    }

    /// What follows the starting folder in `path`, or `None` if it may lie outside that.
    pub(super) fn within_start(&self, path: &str) -> Option<String> {
        let resolved = self.resolve(path);
        let is_spelt_outside = Place::new(path).is_outside();
        match &self.start {
            Some(start) if is_spelt_outside && Place::new(start).is_vital() => None,
            Some(start) => {
                Some(normalize(Path::new(&resolved).strip_prefix(start).ok()?.to_str()?))
            }
            None => Some(resolved).filter(|resolved| !Place::new(resolved).is_outside()),
        }
        .filter(|_| !self.cwd.as_ref().is_some_and(|cwd| cwd.contains(UNKNOWN)))
    }

    pub(super) fn place(&self, path: &str) -> Place {
        Place::new(&self.resolve(path))
    }
}
