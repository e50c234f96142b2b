//! Deciding whether a shell command may run.
//!
//! `syntax` parses a command line and hands each simple command and redirection to `rules`, which
//! record what is risky. This module weighs that record against the user's own rules and answers.

mod review;
mod rules;
mod syntax;
#[cfg(test)]
mod tests;
mod word;

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use hermes_types::{
    Approval, ApprovalRequest, BoxError, Notice, Scope, SessionId, ToolContext, ToolError, UserId,
    async_trait,
};

use crate::env::lock;
use crate::wildcard;
use review::Review;

/// What the rules say about a command.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// It may run.
    Allow,
    /// It may run if a person agrees.
    #[non_exhaustive]
    Ask {
        /// The risks, for a person to read.
        reason: String,
    },
    /// It never runs.
    #[non_exhaustive]
    Deny {
        /// Why not.
        reason: String,
    },
}

/// Keeps what the user approved for good, so that a later process honours it.
#[async_trait]
pub trait AllowlistStore: Send + Sync {
    /// Adds an entry of the kind that [`Approvals::with_allowlist`] takes, to the list of `scope`.
    /// At present that is always the owner's, since a guest's answer lasts for one session.
    async fn add(&self, scope: &Scope, entry: &str) -> Result<(), BoxError>;
}

#[async_trait]
#[deny(clippy::missing_trait_methods)]
impl<T: AllowlistStore + ?Sized> AllowlistStore for Arc<T> {
    async fn add(&self, scope: &Scope, entry: &str) -> Result<(), BoxError> {
        (**self).add(scope, entry).await
    }
}

/// The rules that decide whether a command runs, and the answers given so far. Clones share the
/// answers.
///
/// They guard against a model's mistakes. They cannot see what a script or a program does once it
/// runs, so the security boundary is a sandbox or a remote environment.
///
/// ```
/// use hermes_tools::{Approvals, Verdict};
///
/// let approvals = Approvals::new().with_deny(["terraform destroy*"]);
/// assert_eq!(approvals.judge("grep 'rm -rf' notes.txt"), Verdict::Allow);
/// let verdict = approvals.judge("sh -c 'rm -rf build'");
/// assert!(matches!(verdict, Verdict::Ask { reason, .. } if reason == "recursive delete"));
/// assert!(matches!(approvals.judge("cd infra && terraform destroy"), Verdict::Deny { .. }));
/// ```
#[derive(Clone)]
pub struct Approvals {
    asking: bool,
    deny: Vec<String>,
    allowlist: Vec<String>,
    timeout: Duration,
    store: Option<Arc<dyn AllowlistStore>>,
    answers: Arc<Mutex<Answers>>,
}

#[derive(Default)]
struct Answers {
    always: HashSet<String>,
    sessions: HashMap<(UserId, SessionId), HashSet<String>>,
}

fn session_key(context: &ToolContext) -> (UserId, SessionId) {
    (context.user().clone(), context.session().clone())
}

impl Default for Approvals {
    fn default() -> Self {
        Self::new()
    }
}

impl Approvals {
    /// Asks about every risky command, and waits 60 seconds for the answer.
    pub fn new() -> Self {
        Self {
            asking: true,
            deny: Vec::new(),
            allowlist: Vec::new(),
            timeout: Duration::from_secs(60),
            store: None,
            answers: Arc::default(),
        }
    }

    /// With `false`, risky commands run without a question. What is denied stays denied.
    pub fn with_asking(mut self, asking: bool) -> Self {
        self.asking = asking;
        self
    }

    /// Adds patterns of commands that never run. `*`, `?` and `[..]` are wildcards and case is
    /// ignored. Each is tried on the whole line and on every command within it.
    pub fn with_deny(mut self, patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.deny.extend(patterns.into_iter().map(Into::into));
        self
    }

    /// Adds what runs without a question: the name of a risk, such as `recursive delete`, or a
    /// pattern, such as `cargo *`. A pattern covers only a line that is one plain command.
    pub fn with_allowlist(mut self, entries: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.allowlist.extend(entries.into_iter().map(Into::into));
        self
    }

    /// Sets how long to wait for an answer. No answer means no.
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Sets where [`Approval::Always`] is saved. Without one it lasts as long as this value.
    pub fn with_store(mut self, store: impl AllowlistStore + 'static) -> Self {
        self.store = Some(Arc::new(store));
        self
    }

    /// Whether risky commands need an answer.
    pub fn is_asking(&self) -> bool {
        self.asking
    }

    /// Starts `session`, such as a sub-agent's, with what `user` has approved for `parent`.
    pub fn inherit(&self, user: &UserId, session: &SessionId, parent: &SessionId) {
        let mut answers = self.answers();
        if let Some(inherited) = answers.sessions.get(&(user.clone(), parent.clone())).cloned() {
            answers.sessions.insert((user.clone(), session.clone()), inherited);
        }
    }

    /// Forgets what `user` approved for a session.
    pub fn end_session(&self, user: &UserId, session: &SessionId) {
        self.answers().sessions.remove(&(user.clone(), session.clone()));
    }

    /// The verdict on a command line outside any session. Nothing is run and nobody is asked.
    pub fn judge(&self, command: &str) -> Verdict {
        let review = Review::of(command, None);
        if let Some(reason) = self.refusal(command, &review) {
            return Verdict::Deny { reason };
        }
        match self.unapproved(command, &review, None) {
            risks if self.asking && !risks.is_empty() => Verdict::Ask { reason: risks.join("; ") },
            _ => Verdict::Allow,
        }
    }

    /// Succeeds if `command` may run, after asking the user of `context` where the rules say so.
    /// `cwd` is the folder it would start in, if that is known.
    pub async fn check(
        &self,
        command: &str,
        cwd: Option<&str>,
        context: &ToolContext,
    ) -> Result<(), ToolError> {
        let review = Review::of(command, cwd);
        if let Some(reason) = self.refusal(command, &review) {
            return Err(ToolError::denied(format!(
                "Blocked: {reason}. This is never allowed; do not try another way to do it."
            )));
        }
        self.ask(command, &review, context).await
    }

    /// Like [`check`](Self::check), for an action that is not a command and has one known risk.
    pub(crate) async fn confirm(
        &self,
        action: &str,
        risk: &'static str,
        context: &ToolContext,
    ) -> Result<(), ToolError> {
        let mut review = Review::default();
        review.ask(risk);
        self.ask(action, &review, context).await
    }

    async fn ask(
        &self,
        command: &str,
        review: &Review,
        context: &ToolContext,
    ) -> Result<(), ToolError> {
        let risks = self.unapproved(command, review, Some(context));
        if risks.is_empty() || !self.asking {
            return Ok(());
        }
        let reason = risks.join("; ");
        let refused = |why: &str| {
            ToolError::denied(format!("Not run ({reason}): {why}. Do not work around this."))
        };
        if !context.can_ask() {
            return Err(refused("it needs approval, and there is nobody to ask"));
        }
        let asked = context.approve(ApprovalRequest::new(command, &reason));
        let answer = tokio::time::timeout(self.timeout, asked).await;
        let answer = answer.map_err(|_| refused("the user did not answer in time"))?;
        if !answer.allows() {
            return Err(refused("the user said no"));
        }
        // What could not be understood is of no kind, so only that very line is remembered.
        let entries = match review.is_opaque() {
            true => vec![wildcard::escape(command.trim())],
            false => risks.iter().map(|&risk| risk.to_owned()).collect(),
        };
        self.remember(answer, entries, context).await;
        Ok(())
    }

    async fn remember(&self, answer: Approval, entries: Vec<String>, context: &ToolContext) {
        // A guest's answer must not widen what the owner's sessions may do.
        if answer == Approval::Always && context.user().is_owner() {
            self.answers().always.extend(entries.iter().cloned());
            let Some(store) = &self.store else { return };
            for entry in entries {
                if let Err(error) = store.add(&Scope::owner(), &entry).await {
                    let warning = format!("The approval could not be saved for later: {error}");
                    context.notify(Notice::Warning(warning));
                }
            }
        } else if answer != Approval::Once {
            let mut answers = self.answers();
            answers.sessions.entry(session_key(context)).or_default().extend(entries);
        }
    }

    fn refusal(&self, command: &str, review: &Review) -> Option<String> {
        if let Some(reason) = review.forbidden {
            return Some(reason.to_owned());
        }
        let whole = command.trim().to_lowercase();
        let denies = |pattern: &&String| {
            let pattern = pattern.trim().to_lowercase();
            wildcard::matches(&pattern, &whole)
                || review.commands.iter().any(|command| wildcard::matches(&pattern, command))
                || review.is_opaque() && wildcard::matches(&format!("*{pattern}*"), &whole)
        };
        self.deny.iter().find(denies).map(|pattern| format!("the deny rule `{pattern}`"))
    }

    /// The risks of `command` that no entry or earlier answer covers.
    fn unapproved(
        &self,
        command: &str,
        review: &Review,
        context: Option<&ToolContext>,
    ) -> Vec<&'static str> {
        let answers = self.answers();
        let session = context.and_then(|context| answers.sessions.get(&session_key(context)));
        let entries: Vec<_> = (self.allowlist.iter().chain(&answers.always))
            .chain(session.into_iter().flatten())
            .collect();
        let command = command.trim();
        let is_plain = !command.contains(['\n', ';', '&', '|', '<', '>', '`', '(']);
        let exact = wildcard::escape(command);
        if entries.iter().any(|e| **e == exact || is_plain && wildcard::matches(e, command)) {
            return Vec::new();
        }
        let approved = |risk: &str| entries.iter().any(|entry| names(entry, risk));
        review.risks.iter().copied().filter(|risk| !approved(risk)).collect()
    }

    fn answers(&self) -> MutexGuard<'_, Answers> {
        lock(&self.answers)
    }
}

/// Whether an allowlist entry names `risk`. Existing lists have a name for each spelling of a flag.
fn names(entry: &str, risk: &str) -> bool {
    entry == risk
        || entry.strip_suffix(" (long flag)") == Some(risk)
        || entry.replace(" short flag", "") == risk
}

impl fmt::Debug for Approvals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Approvals")
            .field("asking", &self.asking)
            .field("deny", &self.deny)
            .finish_non_exhaustive()
    }
}
