//! The file tools. They reach files through a [`Shell`](crate::Shell), so they work on any backend.

mod change;
mod document;
mod edit;
mod guard;
mod read;
mod search;
mod v4a;
mod watch;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use hermes_types::{FnTool, Tool, ToolContext, ToolError, ToolPolicy, tool_fn};

use crate::{Approvals, Checkpoints, Shells};
pub use guard::FileAccess;
pub use watch::{FileChange, FileWatcher};

type Guard = dyn Fn(&Path) -> FileAccess + Send + Sync;

/// The settings of `read_file`, `write_file`, `patch` and `search_files`. Cheap to clone.
///
/// Whatever the settings, the tools refuse files of credentials, such as those in `~/.ssh`, and
/// mask secrets in what they show.
///
/// ```
/// # #[cfg(feature = "local")]
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// use hermes_tools::{Approvals, FileTools, LocalEnv, Shells};
/// use hermes_tools::types::{ToolContext, UserId};
///
/// # let folder = tempfile::tempdir()?;
/// # std::fs::write(folder.path().join("list.txt"), "milk\n")?;
/// let shells = Shells::new(LocalEnv::new(folder.path()));
/// let read_file = &FileTools::new().tools(&shells, &Approvals::new())[0];
/// let context = ToolContext::new(UserId::owner(), "first");
/// let output = read_file.call(serde_json::json!({"path": "list.txt"}), &context).await?;
/// assert!(output.content.contains("1|milk"));
/// # Ok(())
/// # }
/// # #[cfg(not(feature = "local"))]
/// # fn main() {}
/// ```
#[derive(Clone)]
pub struct FileTools {
    max_read_chars: usize,
    guard: Option<Arc<Guard>>,
    checkpoints: Option<Checkpoints>,
    /// Held from reading a file until it is written, so that sessions do not undo each other.
    editing: Arc<tokio::sync::Mutex<()>>,
}

/// What each call of a tool works with.
struct Files {
    settings: FileTools,
    shells: Shells,
    approvals: Approvals,
}

impl Default for FileTools {
    fn default() -> Self {
        Self::new()
    }
}

impl FileTools {
    /// The default settings, without checkpoints.
    pub fn new() -> Self {
        Self { max_read_chars: 100_000, guard: None, checkpoints: None, editing: Arc::default() }
    }

    /// Sets about how many characters one `read_file` call returns. The default is 100,000.
    pub fn with_max_read_chars(mut self, chars: usize) -> Self {
        self.max_read_chars = chars;
        self
    }

    /// Restricts files of this machine. `guard` is asked about each absolute path, both as it was
    /// given and with its links followed. It is not asked about another machine's files.
    pub fn with_guard(
        mut self,
        guard: impl Fn(&Path) -> FileAccess + Send + Sync + 'static,
    ) -> Self {
        self.guard = Some(Arc::new(guard));
        self
    }

    /// Saves each file there before it is changed.
    pub fn with_checkpoints(mut self, checkpoints: Checkpoints) -> Self {
        self.checkpoints = Some(checkpoints);
        self
    }

    /// The bytes of a file that `read_file` may open, if there are at most `max_bytes`.
    #[doc(hidden)]
    pub async fn read_whole(
        &self,
        shells: &Shells,
        context: &ToolContext,
        path: &str,
        max_bytes: usize,
    ) -> Result<Vec<u8>, ToolError> {
        let files =
            Files { settings: self.clone(), shells: shells.clone(), approvals: Approvals::new() };
        let shell = shells.of(context).await?;
        let real = files.readable(&shell, path).await?;
        if shell.stat(&real).await?.is_some_and(|file| file.size > max_bytes as u64) {
            return Err(ToolError::failed(format!("`{path}` has over {max_bytes} bytes.")));
        }
        Ok(shell.read(&real, 0, max_bytes).await?)
    }

    /// The four tools, in the toolset `file`. `approvals` decides on changes to system files,
    /// start-up files and `.git`.
    pub fn tools(&self, shells: &Shells, approvals: &Approvals) -> Vec<Arc<dyn Tool>> {
        let files = Arc::new(Files {
            settings: self.clone(),
            shells: shells.clone(),
            approvals: approvals.clone(),
        });
        macro_rules! tool {
            ($name:ident, $description:literal) => {{
                let files = files.clone();
                tool_fn(stringify!($name), $description, move |arguments, context| {
                    let files = files.clone();
                    async move { files.$name(arguments, &context).await }
                })
            }};
        }
        let writing = ToolPolicy::default().with_toolset("file").with_owner_only();
        let reading = writing.clone().with_read_only();
        let offer =
            |tool: FnTool, policy: &ToolPolicy| Arc::new(tool.with_policy(policy.clone())) as _;
        vec![
            offer(
                tool!(read_file, "Read a text file or an image. Lines are shown as `number|text`."),
                &reading,
            ),
            offer(tool!(write_file, "Create a file, or replace all of its content."), &writing),
            offer(tool!(patch, "Edit a file by replacing old_string with new_string."), &writing),
            offer(
                tool!(search_files, "Search inside files by regex, or find files by name."),
                &reading,
            ),
        ]
    }
}

impl fmt::Debug for FileTools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileTools").field("checkpoints", &self.checkpoints).finish_non_exhaustive()
    }
}
