//! One session: its turns and its history as updates.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use agent_client_protocol::v1::schema::{
    self as acp, AvailableCommand, AvailableCommandsUpdate, ContentBlock, ContentChunk,
    ImageContent, PromptResponse, SessionUpdate, StopReason, UsageUpdate,
};
use agent_client_protocol::{Error, RequestCancellation};
use hermes_core::tools::FileWatcher;
use hermes_core::types::text::preview;
use hermes_core::types::{CancelToken, Part, Role, Scope, ToolCall, ToolResult};
use hermes_core::{Agent, Event, Message, Notice, Session, SessionId, Turn, TurnEnd};

use super::editor::{AskEditor, Editor};
use super::{Connection, blocks, calls, failure};
use crate::lock;

const MAX_COMMANDS: usize = 500;

pub(super) struct Conversation {
    agent: Agent,
    session: Session,
    project: PathBuf,
    editor: Arc<Editor>,
    /// Shared by the prompts that have come since the last cancellation.
    cancel: Mutex<CancelToken>,
}

fn chunk(content: impl Into<ContentBlock>) -> ContentChunk {
    ContentChunk::new(content.into())
}

impl Conversation {
    pub(super) async fn open(
        agent: Agent,
        connection: Connection,
        id: Option<acp::SessionId>,
        project: PathBuf,
    ) -> Result<Self, Error> {
        let editor = Arc::new(Editor::new(connection));
        let watching = editor.clone();
        let builder = agent
            .session()
            .source("acp")
            .cwd(project.to_string_lossy())
            .approver(AskEditor(editor.clone()))
            .extension(FileWatcher::new(move |change, call| watching.file_changed(change, call)));
        let session = match &id {
            Some(id) => builder.resume(&*id.0).await,
            None => builder.start().await,
        };
        let session = session.map_err(failure)?;
        editor.attach(id.unwrap_or_else(|| session.id().to_string().into()), session.id().clone());
        Ok(Self { agent, session, project, editor, cancel: Mutex::default() })
    }

    pub(super) fn id(&self) -> acp::SessionId {
        self.editor.session_id()
    }

    pub(super) fn cancel(&self) {
        std::mem::take(&mut *lock(&self.cancel)).cancel();
    }

    pub(super) async fn end(&self) -> Result<(), Error> {
        self.cancel();
        self.session.end("acp_close").await.map_err(failure)
    }

    /// Offers each skill as a slash command.
    pub(super) async fn offer_skills(&self) {
        let Some(skills) = self.agent.skills() else { return };
        let Ok(index) = skills.list().await else { return };
        let commands = index.available().skills.into_iter().take(MAX_COMMANDS).map(|skill| {
            AvailableCommand::new(skill.id, preview(&skill.manifest.description, 200))
        });
        let commands = AvailableCommandsUpdate::new(commands.collect());
        self.editor.send(SessionUpdate::AvailableCommandsUpdate(commands));
    }

    /// Runs a turn. A cancellation counts from this call on, even if the future is not yet polled.
    pub(super) fn prompt(
        self: Arc<Self>,
        prompt: Vec<ContentBlock>,
        request: RequestCancellation,
    ) -> impl Future<Output = Result<PromptResponse, Error>> + Send + 'static {
        let cancel = lock(&self.cancel).child();
        async move {
            let message = self.with_skill(blocks::message(prompt)?).await?;
            let mut turn = self.session.stream(message);
            let mut is_mid_reply = false;
            let ended = tokio::select! {
                biased;
                () = cancel.cancelled() => None,
                () = request.cancelled() => None,
                end = self.relay(&mut turn, &mut is_mid_reply) => Some(end),
            };
            let end = match ended {
                Some(end) => end,
                None => {
                    turn.cancel();
                    let _ = self.relay(&mut turn, &mut is_mid_reply).await;
                    Ok(TurnEnd::Cancelled)
                }
            };
            Ok(PromptResponse::new(match end? {
                TurnEnd::Cancelled => StopReason::Cancelled,
                TurnEnd::Length => StopReason::MaxTokens,
                TurnEnd::Refused => StopReason::Refusal,
                TurnEnd::Budget(_) | TurnEnd::Repeating => StopReason::MaxTurnRequests,
                _ => StopReason::EndTurn,
            }))
        }
    }

    /// Attaches the skill that a leading `/name` asks for. Any other slash is plain text.
    async fn with_skill(&self, message: Message) -> Result<Message, Error> {
        let text = message.own_text();
        let name = text.strip_prefix('/').and_then(|rest| rest.split(char::is_whitespace).next());
        let name = name.filter(|name| !name.is_empty() && self.agent.skills().is_some());
        let Some(name) = name else { return Ok(message) };
        match self.session.attach_skill(name, message.clone()).await {
            Err(error) if crate::error::is_no_skill(&error) => Ok(message),
            loaded => loaded.map_err(failure),
        }
    }

    async fn relay(&self, turn: &mut Turn, is_mid_reply: &mut bool) -> Result<TurnEnd, Error> {
        let mut used = None;
        while let Some(event) = turn.next().await {
            match event {
                Ok(Event::Done(outcome)) => {
                    let size = self.session.model().context_length;
                    if let Some((used, size)) = used.filter(|used| *used > 0).zip(size) {
                        let usage = UsageUpdate::new(used, size.into());
                        self.editor.send(SessionUpdate::UsageUpdate(usage));
                    }
                    return Ok(outcome.end);
                }
                Ok(Event::Text(text)) => {
                    *is_mid_reply = true;
                    self.editor.send(SessionUpdate::AgentMessageChunk(chunk(text)));
                }
                Ok(Event::Reasoning(text)) => {
                    self.editor.send(SessionUpdate::AgentThoughtChunk(chunk(text)));
                }
                // The protocol cannot take text back.
                Ok(Event::Restart) if std::mem::take(is_mid_reply) => {
                    let mark = "\n\n*(The reply broke off, and starts again.)*\n\n";
                    self.editor.send(SessionUpdate::AgentMessageChunk(chunk(mark)));
                }
                Ok(Event::Replied { usage, .. }) => {
                    (*is_mid_reply, used) = (false, Some(usage.total_tokens()))
                }
                Ok(event) => self.show_work(self.session.id(), event),
                Err(error) => {
                    for id in self.editor.running_calls() {
                        self.editor.finish_call(id, true, Vec::new());
                    }
                    return Err(failure(error));
                }
            }
        }
        Ok(TurnEnd::Cancelled)
    }

    /// Shows what the session, or a sub-agent of it, does apart from speaking.
    fn show_work(&self, session: &SessionId, event: Event) {
        match event {
            Event::ToolStarted { call, .. } => self.start_call(session, &call),
            Event::ToolFinished { result, .. } => self.finish_call(session, &result),
            Event::Notice(
                Notice::Remembered(text) | Notice::Learnt(text) | Notice::Warning(text),
            ) => self.editor.send(SessionUpdate::AgentThoughtChunk(chunk(format!("{text}\n\n")))),
            Event::Subagent { session, event, .. } => self.show_work(&session, *event),
            _ => {}
        }
    }

    fn start_call(&self, session: &SessionId, call: &ToolCall) {
        let id = self.editor.call_id(session, &call.id);
        self.editor.start_call(calls::started(id, call, &self.project));
    }

    fn finish_call(&self, session: &SessionId, result: &ToolResult) {
        let id = self.editor.call_id(session, &result.call_id);
        let (failed, content) = calls::finished(result);
        self.editor.finish_call(id, failed, content);
        if let Some(plan) = calls::plan(result).filter(|_| session == self.session.id()) {
            self.editor.send(SessionUpdate::Plan(plan));
        }
    }

    /// Sends all that was said, as the turns once did.
    pub(super) async fn replay(&self) -> Result<(), Error> {
        let (Some(store), id) = (self.agent.sessions(), self.session.id()) else { return Ok(()) };
        for stored in store.transcript(&Scope::owner(), id).await.map_err(failure)? {
            let said = match stored.message.role {
                Role::User => SessionUpdate::UserMessageChunk,
                _ => SessionUpdate::AgentMessageChunk,
            };
            for part in stored.message.parts {
                match part {
                    Part::Text(text) if !text.injected && !text.text.is_empty() => {
                        self.editor.send(said(chunk(text.text)));
                    }
                    Part::Image(image) => {
                        let image = ImageContent::new(image.base64, image.media_type);
                        self.editor.send(said(chunk(ContentBlock::Image(image))));
                    }
                    Part::Reasoning(thought) if !thought.text.is_empty() => {
                        self.editor.send(SessionUpdate::AgentThoughtChunk(chunk(thought.text)));
                    }
                    Part::ToolCall(call) => self.start_call(id, &call),
                    Part::ToolResult(result) => self.finish_call(id, &result),
                    _ => {}
                }
            }
        }
        Ok(())
    }
}
