//! What a tool knows about its call.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::{Approval, ApprovalRequest, Approver, CancelToken, Question, Scope, SessionId, UserId};

/// Something that the user should see and the model does not need to.
///
/// In JSON it is `{"kind": ..., "text": ...}`, with a `call_id` for progress and for a diff.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice {
    /// Progress of a running tool.
    #[non_exhaustive]
    Progress {
        /// What to show, such as a piece of a command's output.
        text: String,
        /// The id of the tool call.
        call_id: String,
    },
    /// A file was changed.
    #[non_exhaustive]
    Diff {
        /// A unified diff, which names the file.
        text: String,
        /// The id of the tool call.
        call_id: String,
    },
    /// A note was saved, changed or removed.
    Remembered(String),
    /// A skill was written, improved or proposed.
    Learnt(String),
    /// Something went wrong, and the agent carries on without it.
    Warning(String),
}

impl Notice {
    /// A [`Notice::Progress`]. [`ToolContext::notify`] fills in the call's id.
    pub fn progress(text: impl Into<String>) -> Self {
        Self::Progress { text: text.into(), call_id: String::new() }
    }

    /// A [`Notice::Diff`]. [`ToolContext::notify`] fills in the call's id.
    pub fn diff(text: impl Into<String>) -> Self {
        Self::Diff { text: text.into(), call_id: String::new() }
    }
}

// Derived, it would nest the fields of a struct variant under `text`.
impl Serialize for Notice {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (kind, text, call_id) = match self {
            Self::Progress { text, call_id } => ("progress", text, Some(call_id)),
            Self::Diff { text, call_id } => ("diff", text, Some(call_id)),
            Self::Remembered(text) => ("remembered", text, None),
            Self::Learnt(text) => ("learnt", text, None),
            Self::Warning(text) => ("warning", text, None),
        };
        let mut map = serializer.serialize_map(Some(2 + usize::from(call_id.is_some())))?;
        map.serialize_entry("kind", kind)?;
        map.serialize_entry("text", text)?;
        if let Some(call_id) = call_id {
            map.serialize_entry("call_id", call_id)?;
        }
        map.end()
    }
}

/// Who is asking for a tool call, and the ways to reach them. Cheap to clone.
#[derive(Clone)]
pub struct ToolContext {
    user: UserId,
    session: SessionId,
    call_id: Arc<str>,
    cancel: CancelToken,
    approver: Option<Arc<dyn Approver>>,
    notices: Option<Arc<dyn Fn(Notice) + Send + Sync>>,
    extensions: Vec<Arc<dyn Any + Send + Sync>>,
}

impl ToolContext {
    /// A context with nobody to ask, for calling a tool from a loop or a test of your own.
    pub fn new(user: impl Into<UserId>, session: impl Into<SessionId>) -> Self {
        Self {
            user: user.into(),
            session: session.into(),
            call_id: Arc::default(),
            cancel: CancelToken::new(),
            approver: None,
            notices: None,
            extensions: Vec::new(),
        }
    }

    /// Sets the id of the call.
    pub fn with_call_id(mut self, id: &str) -> Self {
        self.call_id = id.into();
        self
    }

    /// Sets the token that stops the call.
    pub fn with_cancel(mut self, cancel: CancelToken) -> Self {
        self.cancel = cancel;
        self
    }

    /// Sets whom to ask.
    pub fn with_approver(mut self, approver: impl Approver + 'static) -> Self {
        self.approver = Some(Arc::new(approver));
        self
    }

    /// Sets where notices go. The function must not block.
    pub fn with_notices(mut self, notices: impl Fn(Notice) + Send + Sync + 'static) -> Self {
        self.notices = Some(Arc::new(notices));
        self
    }

    /// Attaches a value, which tools find by its type. It hides an earlier one of that type.
    pub fn with_extension(mut self, value: Arc<dyn Any + Send + Sync>) -> Self {
        self.extensions.push(value);
        self
    }

    /// The user whose turn this is.
    pub fn user(&self) -> &UserId {
        &self.user
    }

    /// That user's scope, for store calls.
    pub fn scope(&self) -> Scope {
        Scope::User(self.user.clone())
    }

    /// The session that the call belongs to.
    pub fn session(&self) -> &SessionId {
        &self.session
    }

    /// The id of the call.
    pub fn call_id(&self) -> &str {
        &self.call_id
    }

    /// Cancelled when the turn is. A tool that ignores it is dropped shortly afterwards.
    pub fn cancel_token(&self) -> &CancelToken {
        &self.cancel
    }

    /// The attached value of type `T`.
    pub fn extension<T: Any>(&self) -> Option<&T> {
        self.extensions.iter().rev().find_map(|value| value.downcast_ref())
    }

    /// Tells the user something.
    pub fn notify(&self, mut notice: Notice) {
        let Some(notices) = &self.notices else { return };
        if let Notice::Progress { call_id, .. } | Notice::Diff { call_id, .. } = &mut notice {
            *call_id = self.call_id.to_string();
        }
        notices(notice);
    }

    /// Whether there is a person to ask.
    pub fn can_ask(&self) -> bool {
        self.approver.is_some()
    }

    /// Asks the user for permission. With nobody to ask, or on cancellation, the answer is no.
    pub async fn approve(&self, mut request: ApprovalRequest) -> Approval {
        let Some(approver) = &self.approver else { return Approval::Deny };
        request.user = self.user.clone();
        request.session = self.session.clone();
        request.call_id = self.call_id.to_string();
        self.cancel.run(approver.approve(&request)).await.unwrap_or(Approval::Deny)
    }

    /// Asks the user a question. `None` means that nobody answered.
    pub async fn ask(&self, mut question: Question) -> Option<String> {
        question.user = self.user.clone();
        question.session = self.session.clone();
        self.cancel.run(self.approver.as_ref()?.ask(&question)).await?
    }
}

impl fmt::Debug for ToolContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ToolContext")
            .field("user", &self.user)
            .field("session", &self.session)
            .field("call_id", &self.call_id)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn progress_and_diffs_name_their_call() {
        let (sender, seen) = std::sync::mpsc::channel();
        let context = ToolContext::new("ana", "s")
            .with_call_id("c1")
            .with_notices(move |notice| sender.send(json!(notice)).unwrap());
        for notice in [Notice::progress("a"), Notice::diff("b"), Notice::Warning("c".into())] {
            context.notify(notice);
        }
        assert_eq!(
            seen.try_iter().collect::<Vec<Value>>(),
            [
                json!({"kind": "progress", "text": "a", "call_id": "c1"}),
                json!({"kind": "diff", "text": "b", "call_id": "c1"}),
                json!({"kind": "warning", "text": "c"}),
            ]
        );
    }
}
