//! What a tool knows about its call.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use crate::{Approval, ApprovalRequest, Approver, CancelToken, Question, Scope, SessionId, UserId};

/// Something that the user should see and the model does not need to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", content = "text", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Notice {
    /// Progress of a running tool, such as a piece of a command's output.
    Progress(String),
    /// A file was changed. The text is a unified diff, which names the file.
    Diff(String),
    /// A note was saved, changed or removed.
    Remembered(String),
    /// A skill was written, improved or proposed.
    Learnt(String),
    /// Something went wrong, and the agent carries on without it.
    Warning(String),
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
    pub fn with_approver(mut self, approver: Arc<dyn Approver>) -> Self {
        self.approver = Some(approver);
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
    pub fn notify(&self, notice: Notice) {
        if let Some(notices) = &self.notices {
            notices(notice);
        }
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
