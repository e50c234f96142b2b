//! An agent in an editor, over the Agent Client Protocol.

mod blocks;
mod calls;
mod conversation;
mod editor;
mod sessions;
mod stdio;

use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, io};

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    AgentCapabilities, CancelNotification, CloseSessionRequest, Implementation, InitializeRequest,
    InitializeResponse, ListSessionsRequest, LoadSessionRequest, LoadSessionResponse,
    McpCapabilities, NewSessionRequest, NewSessionResponse, PromptCapabilities, PromptRequest,
    ResumeSessionRequest, ResumeSessionResponse, SessionCapabilities, SessionCloseCapabilities,
    SessionListCapabilities, SessionResumeCapabilities,
};
use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{
    Agent, Client, Error, ErrorCode, JsonRpcResponse, on_receive_notification, on_receive_request,
};
use futures::future::BoxFuture;
use hermes_core::types::BoxError;
use hermes_core::{AgentBuilder, AgentErrorKind};
use tokio_util::task::TaskTracker;

use self::conversation::Conversation;
use self::sessions::Sessions;
use crate::GatewayError;

type Build = dyn Fn(PathBuf) -> BoxFuture<'static, Result<AgentBuilder, BoxError>> + Send + Sync;
type Connection = ConnectionTo<Client>;

/// Serves an editor that has started this process, over the
/// [Agent Client Protocol](https://agentclientprotocol.com). The editor's user is the owner.
///
/// ```no_run
/// use hermes_core::{Agent, AgentError, Provider, tools::LocalEnv};
/// use hermes_gateway::{AcpServer, GatewayError};
///
/// # async fn run<P: Provider + 'static>(model: fn() -> P) -> Result<(), GatewayError> {
/// let server = AcpServer::new(move |project| async move {
///     Ok::<_, AgentError>(Agent::builder(model()).env(LocalEnv::new(project)))
/// });
/// server.serve_stdio(std::future::pending()).await
/// # }
/// ```
pub struct AcpServer {
    build: Box<Build>,
}

impl AcpServer {
    /// A server that calls `build` with each project folder that the editor opens. It adds the
    /// editor's MCP servers to that agent, and puts its requests for approval to the editor.
    pub fn new<F, E>(build: impl Fn(PathBuf) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<AgentBuilder, E>> + Send + 'static,
        E: Into<BoxError>,
    {
        let build: Box<Build> = Box::new(move |project| {
            let building = build(project);
            Box::pin(async { building.await.map_err(Into::into) })
        });
        Self { build }
    }

    /// Speaks on the standard streams until the editor closes them or `stop` completes. It then
    /// cancels the running turns, and waits for what the agents do in the background.
    pub async fn serve_stdio(
        self,
        stop: impl Future<Output = ()> + Send + 'static,
    ) -> Result<(), GatewayError> {
        let (sessions, tasks) = (&Arc::new(Sessions::new(self.build)), &TaskTracker::new());
        let serving = Agent
            .v1()
            .name("hermes")
            .on_receive_request(
                async |_: InitializeRequest, responder: Responder<_>, _| {
                    responder.respond(capabilities())
                },
                on_receive_request!(),
            )
            .on_receive_request(
                async |request: NewSessionRequest, responder, editor| {
                    let sessions = sessions.clone();
                    let opening = async move {
                        let open = sessions.open(editor, None, request.cwd, request.mcp_servers);
                        let conversation = open.await?;
                        Ok((NewSessionResponse::new(conversation.id()), conversation))
                    };
                    answer_opening(tasks, responder, opening)
                },
                on_receive_request!(),
            )
            .on_receive_request(
                async |request: LoadSessionRequest, responder, editor| {
                    let sessions = sessions.clone();
                    let opening = async move {
                        let id = Some(request.session_id);
                        let open = sessions.open(editor, id, request.cwd, request.mcp_servers);
                        let conversation = open.await?;
                        conversation.replay().await?;
                        Ok((LoadSessionResponse::new(), conversation))
                    };
                    answer_opening(tasks, responder, opening)
                },
                on_receive_request!(),
            )
            .on_receive_request(
                async |request: ResumeSessionRequest, responder, editor| {
                    let sessions = sessions.clone();
                    let opening = async move {
                        let id = Some(request.session_id);
                        let open = sessions.open(editor, id, request.cwd, request.mcp_servers);
                        Ok((ResumeSessionResponse::new(), open.await?))
                    };
                    answer_opening(tasks, responder, opening)
                },
                on_receive_request!(),
            )
            .on_receive_request(
                async |request: ListSessionsRequest, responder, _| {
                    let sessions = sessions.clone();
                    answer(tasks, responder, async move { sessions.list(request).await })
                },
                on_receive_request!(),
            )
            .on_receive_request(
                async |request: CloseSessionRequest, responder, _| {
                    let sessions = sessions.clone();
                    answer(tasks, responder, async move { sessions.close(request).await })
                },
                on_receive_request!(),
            )
            .on_receive_request(
                async |request: PromptRequest, responder: Responder<_>, _| match sessions
                    .get(&request.session_id)
                {
                    Ok(conversation) => {
                        let turn = conversation.prompt(request.prompt, responder.cancellation());
                        answer(tasks, responder, turn)
                    }
                    Err(error) => responder.respond_with_error(error),
                },
                on_receive_request!(),
            )
            .on_receive_notification(
                async |cancel: CancelNotification, _| {
                    sessions.get(&cancel.session_id).iter().for_each(|open| open.cancel());
                    Ok(())
                },
                on_receive_notification!(),
            )
            .connect_with(stdio::lines(stop), async |editor: Connection| {
                editor.incoming_closed().await;
                wind_down(sessions, tasks).await;
                Ok(())
            });
        let served = Box::pin(serving).await;
        wind_down(sessions, tasks).await;
        sessions.close_all().await;
        served.map_err(|error| io::Error::other(error).into())
    }
}

impl fmt::Debug for AcpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AcpServer").finish_non_exhaustive()
    }
}

fn capabilities() -> InitializeResponse {
    let sessions = SessionCapabilities::new()
        .list(SessionListCapabilities::new())
        .resume(SessionResumeCapabilities::new())
        .close(SessionCloseCapabilities::new());
    let capabilities = AgentCapabilities::new()
        .load_session(true)
        .prompt_capabilities(PromptCapabilities::new().image(true).embedded_context(true))
        .mcp_capabilities(McpCapabilities::new().http(true))
        .session_capabilities(sessions);
    InitializeResponse::new(ProtocolVersion::V1)
        .agent_capabilities(capabilities)
        .agent_info(Implementation::new("hermes", env!("CARGO_PKG_VERSION")).title("Hermes"))
}

/// Answers from a task, since a handler that waits keeps later messages from being read.
fn answer<T: JsonRpcResponse>(
    tasks: &TaskTracker,
    responder: Responder<T>,
    work: impl Future<Output = Result<T, Error>> + Send + 'static,
) -> Result<(), Error> {
    tasks.spawn(Box::pin(async { responder.respond_with_result(work.await) }));
    Ok(())
}

/// The commands follow the answer, as until then the editor may not know the session.
fn answer_opening<T: JsonRpcResponse>(
    tasks: &TaskTracker,
    responder: Responder<T>,
    opening: impl Future<Output = Result<(T, Arc<Conversation>), Error>> + Send + 'static,
) -> Result<(), Error> {
    tasks.spawn(Box::pin(async {
        let (response, conversation) = match opening.await {
            Ok(opened) => opened,
            Err(error) => return responder.respond_with_error(error),
        };
        responder.respond(response)?;
        conversation.offer_skills().await;
        Ok(())
    }));
    Ok(())
}

async fn wind_down(sessions: &Sessions, tasks: &TaskTracker) {
    sessions.cancel_all();
    tasks.close();
    tasks.wait().await;
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::INVALID_PARAMS, message)
}

fn failure(error: impl Into<hermes_core::AgentError>) -> Error {
    let error = error.into();
    let code = match error.kind() {
        AgentErrorKind::NotFound => ErrorCode::RESOURCE_NOT_FOUND,
        AgentErrorKind::Invalid | AgentErrorKind::Denied => ErrorCode::INVALID_PARAMS,
        _ => ErrorCode::INTERNAL_ERROR,
    };
    Error::new(code, error.to_string())
}
