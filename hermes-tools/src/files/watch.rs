//! Telling an application about the files that the tools change.

use std::fmt;

use hermes_types::ToolContext;

/// A text file that `write_file` or `patch` changed. Secrets in its texts are masked.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileChange {
    /// Its absolute path in the execution environment.
    pub path: String,
    /// What it held, or `None` if it is new.
    pub before: Option<String>,
    /// What it holds now, or `None` if it was removed.
    pub after: Option<String>,
}

impl FileChange {
    /// A change, for a test of what watches them.
    pub fn new(path: impl Into<String>, before: Option<String>, after: Option<String>) -> Self {
        Self { path: path.into(), before, after }
    }
}

type Watch = dyn Fn(FileChange, &ToolContext) + Send + Sync;

/// Attached to a session as an [extension](ToolContext::extension), it is given the whole text of
/// each changed file, for a display of its own. Binary files and those over 1 MiB are left out.
pub struct FileWatcher(pub(super) Box<Watch>);

impl FileWatcher {
    pub(super) const MAX_BYTES: usize = 1 << 20;

    /// Calls `watch` with each change and the call that made it. It must not block.
    pub fn new(watch: impl Fn(FileChange, &ToolContext) + Send + Sync + 'static) -> Self {
        Self(Box::new(watch))
    }
}

impl fmt::Debug for FileWatcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileWatcher").finish_non_exhaustive()
    }
}
