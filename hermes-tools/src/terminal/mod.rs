//! The `terminal` and `process` tools.

mod background;
mod clean;
mod process;
mod run;

use std::fmt;
use std::sync::Arc;

use hermes_types::{SessionId, Tool, ToolPolicy, UserId, tool_fn};

use self::background::Registry;
use crate::{Approvals, Shells};

/// The `terminal` and `process` tools, and the background processes that they track. Cheap to
/// clone. The processes are killed when the last clone and the last tool are dropped.
#[derive(Clone)]
pub struct TerminalTools {
    shells: Shells,
    approvals: Approvals,
    processes: Arc<Registry>,
}

impl TerminalTools {
    /// Tools that run commands in `shells`.
    pub fn new(shells: impl Into<Shells>) -> Self {
        Self { shells: shells.into(), approvals: Approvals::new(), processes: Arc::default() }
    }

    /// Sets the rules that commands are judged by. The default is [`Approvals::new`].
    pub fn with_approvals(mut self, approvals: Approvals) -> Self {
        self.approvals = approvals;
        self
    }

    /// `terminal` and `process`, in the toolset `terminal` and for the owner only.
    pub fn tools(&self) -> Vec<Arc<dyn Tool>> {
        let policy = ToolPolicy::default().with_toolset("terminal").with_owner_only();
        let (first, second) = (self.clone(), self.clone());
        let terminal = tool_fn("terminal", run::DESCRIPTION, move |arguments, context| {
            first.clone().terminal(arguments, context)
        });
        let process = tool_fn("process", process::DESCRIPTION, move |arguments, context| {
            second.clone().process(arguments, context)
        });
        vec![Arc::new(terminal.with_policy(policy.clone())), Arc::new(process.with_policy(policy))]
    }

    /// Takes what the model asked to hear about a session's background processes, through
    /// `notify_on_complete` and `watch_patterns`, and has not heard yet. It quotes their output, so
    /// it is untrusted.
    pub fn take_news(&self, user: &UserId, session: &SessionId) -> Vec<String> {
        let news = self.processes.take_news(user, session);
        news.iter().map(|text| self.presentable(text)).collect()
    }

    /// Kills every background process, and waits until they are gone.
    pub async fn kill_all(&self) {
        self.processes.kill_all().await;
    }

    /// Output as a model should see it.
    fn presentable(&self, output: &str) -> String {
        self.shells.mask(&clean::plain_text(output)).into_owned()
    }
}

impl fmt::Debug for TerminalTools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TerminalTools").field("shells", &self.shells).finish_non_exhaustive()
    }
}
