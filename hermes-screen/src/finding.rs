//! What a check reports.

use std::fmt;
use std::ops::Range;

/// Something that a check found. It displays as a noun phrase, such as `a GitHub token (line 3)`,
/// that never quotes the text, so it is safe in logs and prompts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    kind: FindingKind,
    what: &'static str,
    range: Range<usize>,
    line: usize,
}

/// The kinds of [`Finding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FindingKind {
    /// A key, token or password.
    Secret,
    /// Words that try to take the model over.
    Injection,
    /// An order or a command that sends secrets elsewhere.
    Exfiltration,
    /// A character that a reader cannot see and that the text's script has no use for.
    Hidden,
}

impl Finding {
    pub(crate) fn new(
        kind: FindingKind,
        what: &'static str,
        text: &str,
        range: Range<usize>,
    ) -> Self {
        let line = 1 + text.bytes().take(range.start).filter(|&byte| byte == b'\n').count();
        Self { kind, what, range, line }
    }

    /// What kind of thing it is.
    pub fn kind(&self) -> FindingKind {
        self.kind
    }

    /// Where it is, in bytes.
    pub fn range(&self) -> Range<usize> {
        self.range.clone()
    }

    /// The line on which it starts, counted from 1.
    pub fn line(&self) -> usize {
        self.line
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (line {})", self.what, self.line)
    }
}
