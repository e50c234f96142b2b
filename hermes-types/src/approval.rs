//! Asking the person behind a session.

use std::sync::Arc;

use async_trait::async_trait;

use crate::{SessionId, UserId};

/// Puts questions to a person: at a terminal, with chat buttons or in an editor.
///
/// The returned futures are dropped when the turn is cancelled or the question times out.
#[async_trait]
pub trait Approver: Send + Sync {
    /// Asks whether something risky may be done.
    async fn approve(&self, request: &ApprovalRequest) -> Approval;

    /// Asks a question for the `clarify` tool. `None`, the default, means that nobody answered.
    async fn ask(&self, _question: &Question) -> Option<String> {
        None
    }
}

#[async_trait]
#[deny(clippy::missing_trait_methods)]
impl<T: Approver + ?Sized> Approver for Arc<T> {
    async fn approve(&self, request: &ApprovalRequest) -> Approval {
        (**self).approve(request).await
    }

    async fn ask(&self, question: &Question) -> Option<String> {
        (**self).ask(question).await
    }
}

/// Something that a tool wants permission for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ApprovalRequest {
    /// The only user who may answer.
    pub user: UserId,
    /// The session that asks.
    pub session: SessionId,
    /// The id of the tool call that asks.
    pub call_id: String,
    /// What would be done, such as the command line. Untrusted text.
    pub action: String,
    /// Why it needs permission, such as `recursive delete`.
    pub reason: String,
}

impl ApprovalRequest {
    /// A request from the owner, outside any session.
    pub fn new(action: impl Into<String>, reason: impl Into<String>) -> Self {
        Self {
            user: UserId::owner(),
            session: SessionId::new(""),
            call_id: String::new(),
            action: action.into(),
            reason: reason.into(),
        }
    }
}

/// A person's answer to an [`ApprovalRequest`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Approval {
    /// Yes, this time.
    Once,
    /// Yes, to this kind of action for the rest of the session.
    Session,
    /// Yes, to this kind of action from now on.
    Always,
    /// No.
    Deny,
}

impl Approval {
    /// Whether the action may go ahead.
    pub fn allows(self) -> bool {
        matches!(self, Self::Once | Self::Session | Self::Always)
    }
}

/// A question from the model to the user.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Question {
    /// The only user who may answer.
    pub user: UserId,
    /// The session that asks.
    pub session: SessionId,
    /// The question. Untrusted text.
    pub text: String,
    /// Suggested answers. The user may also give another.
    pub choices: Vec<String>,
}

impl Question {
    /// A question to the owner, outside any session.
    pub fn new(text: impl Into<String>, choices: Vec<String>) -> Self {
        Self { user: UserId::owner(), session: SessionId::new(""), text: text.into(), choices }
    }
}
