//! What one session sends to the editor, and asks of it.

use std::collections::HashMap;
use std::sync::OnceLock;

use agent_client_protocol::v1::schema::{
    self as acp, Diff, PermissionOption, PermissionOptionKind, RequestPermissionOutcome,
    RequestPermissionRequest, SessionNotification, SessionUpdate, ToolCallContent, ToolCallStatus,
    ToolCallUpdate, ToolCallUpdateFields,
};
use hermes_core::tools::FileChange;
use hermes_core::types::{Approval, ApprovalRequest, Approver};
use hermes_core::{SessionId, ToolContext, async_trait};
use tokio::sync::watch;

use super::Connection;

const CHOICES: [(&str, &str, PermissionOptionKind, Approval); 4] = [
    ("allow_once", "Allow once", PermissionOptionKind::AllowOnce, Approval::Once),
    (
        "allow_session",
        "Allow for this session",
        PermissionOptionKind::AllowAlways,
        Approval::Session,
    ),
    ("allow_always", "Always allow", PermissionOptionKind::AllowAlways, Approval::Always),
    ("deny", "Deny", PermissionOptionKind::RejectOnce, Approval::Deny),
];

pub(super) struct Editor {
    connection: Connection,
    /// The editor's id for the session, and ours. They differ if another session has replaced the
    /// one that it asked for.
    ids: OnceLock<(acp::SessionId, SessionId)>,
    /// The running calls that the editor knows of.
    announced: watch::Sender<Vec<String>>,
    diffs: std::sync::Mutex<HashMap<String, Vec<ToolCallContent>>>,
}

impl Editor {
    pub(super) fn new(connection: Connection) -> Self {
        let (ids, announced, diffs) = Default::default();
        Self { connection, ids, announced, diffs }
    }

    pub(super) fn attach(&self, theirs: acp::SessionId, ours: SessionId) {
        self.ids.get_or_init(|| (theirs, ours));
    }

    pub(super) fn session_id(&self) -> acp::SessionId {
        self.ids.get().map_or_else(|| acp::SessionId::new(""), |(theirs, _)| theirs.clone())
    }

    /// A sub-agent's calls are shown among the session's own, and their ids may be the same.
    pub(super) fn call_id(&self, session: &SessionId, call: &str) -> String {
        let is_own = self.ids.get().is_some_and(|(_, ours)| ours == session);
        if is_own { call.into() } else { format!("{session}/{call}") }
    }

    pub(super) fn send(&self, update: SessionUpdate) {
        // It fails only once the editor has gone, which ends the turn.
        let _ =
            self.connection.send_notification(SessionNotification::new(self.session_id(), update));
    }

    pub(super) fn update_call(&self, id: String, fields: ToolCallUpdateFields) {
        self.send(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(id, fields)));
    }

    pub(super) fn start_call(&self, call: acp::ToolCall) {
        let id = call.tool_call_id.0.to_string();
        self.send(SessionUpdate::ToolCall(call));
        self.announced.send_modify(|running| running.push(id));
    }

    /// Ends a call. If it changed files, their diffs are shown in place of `content`.
    pub(super) fn finish_call(&self, id: String, failed: bool, content: Vec<ToolCallContent>) {
        self.announced.send_modify(|running| running.retain(|other| *other != id));
        let content = crate::lock(&self.diffs).remove(&id).filter(|_| !failed).unwrap_or(content);
        let status = if failed { ToolCallStatus::Failed } else { ToolCallStatus::Completed };
        self.update_call(id, ToolCallUpdateFields::new().status(status).content(content));
    }

    pub(super) fn running_calls(&self) -> Vec<String> {
        self.announced.borrow().clone()
    }

    pub(super) fn file_changed(&self, change: FileChange, context: &ToolContext) {
        let diff = Diff::new(change.path, change.after.unwrap_or_default()).old_text(change.before);
        let id = self.call_id(context.session(), context.call_id());
        crate::lock(&self.diffs).entry(id).or_default().push(diff.into());
    }
}

pub(super) struct AskEditor(pub(super) std::sync::Arc<Editor>);

#[async_trait]
impl Approver for AskEditor {
    async fn approve(&self, request: &ApprovalRequest) -> Approval {
        let (editor, mut announced) = (&self.0, self.0.announced.subscribe());
        let id = editor.call_id(&request.session, &request.call_id);
        // The call's own event may still be on its way to the editor.
        let _ = announced.wait_for(|running| running.contains(&id)).await;

        let text = format!(
            "{}\n\nNeeds approval: {}",
            super::calls::fenced(&request.action),
            request.reason
        );
        let fields = ToolCallUpdateFields::new()
            .title(request.action.clone())
            .status(ToolCallStatus::Pending)
            .content(vec![text.into()]);
        let options = CHOICES.map(|(id, name, kind, _)| PermissionOption::new(id, name, kind));
        let call = ToolCallUpdate::new(id.clone(), fields);
        let question = RequestPermissionRequest::new(editor.session_id(), call, options.into());
        let answer = editor.connection.send_request(question).block_task().await;
        let Ok(RequestPermissionOutcome::Selected(selected)) = answer.map(|answer| answer.outcome)
        else {
            return Approval::Deny;
        };
        let chosen = CHOICES.iter().find(|(id, ..)| **id == *selected.option_id.0);
        let approval = chosen.map_or(Approval::Deny, |(.., approval)| *approval);
        if approval.allows() {
            editor.update_call(id, ToolCallUpdateFields::new().status(ToolCallStatus::InProgress));
        }
        approval
    }
}
