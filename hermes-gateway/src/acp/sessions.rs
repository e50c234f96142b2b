//! The agents and the sessions of one connection.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use agent_client_protocol::v1::schema::{
    self as acp, CloseSessionRequest, CloseSessionResponse, ListSessionsRequest,
    ListSessionsResponse, SessionInfo,
};
use agent_client_protocol::{Error, ErrorCode};
use hermes_core::Agent;
use hermes_core::memory::SessionQuery;
use hermes_core::tools::McpServer;
use hermes_core::types::Scope;
use hermes_core::types::text::preview;

use super::{Build, Connection, Conversation, failure, invalid};
use crate::lock;

const PAGE: usize = 50;

pub(super) struct Sessions {
    build: Box<Build>,
    /// One for each project folder and list of MCP servers.
    agents: tokio::sync::Mutex<Vec<(PathBuf, Vec<acp::McpServer>, Agent)>>,
    open: Mutex<HashMap<acp::SessionId, Arc<Conversation>>>,
}

impl Sessions {
    pub(super) fn new(build: Box<Build>) -> Self {
        Self { build, agents: Default::default(), open: Mutex::default() }
    }

    /// Carries on the session `id`, or starts one.
    pub(super) async fn open(
        &self,
        editor: Connection,
        id: Option<acp::SessionId>,
        project: PathBuf,
        servers: Vec<acp::McpServer>,
    ) -> Result<Arc<Conversation>, Error> {
        let agent = self.agent(&project, servers).await?;
        let conversation = Arc::new(Conversation::open(agent, editor, id, project).await?);
        let replaced = lock(&self.open).insert(conversation.id(), conversation.clone());
        replaced.iter().for_each(|replaced| replaced.cancel());
        Ok(conversation)
    }

    pub(super) fn get(&self, id: &acp::SessionId) -> Result<Arc<Conversation>, Error> {
        lock(&self.open).get(id).cloned().ok_or_else(|| {
            let id = preview(&id.0, 80);
            let message = format!("no session `{id}` is open; use session/new or session/load");
            Error::new(ErrorCode::RESOURCE_NOT_FOUND, message)
        })
    }

    pub(super) async fn list(
        &self,
        request: ListSessionsRequest,
    ) -> Result<ListSessionsResponse, Error> {
        let mut query = SessionQuery::default();
        let cursor = request.cursor.as_deref().unwrap_or("0").parse::<u32>();
        query.offset = cursor.map_err(|_| invalid("the cursor is not from session/list"))? as usize;
        query.limit = PAGE;
        let built = self.agents.lock().await.first().map(|(.., agent)| agent.clone());
        let agent = match built {
            Some(agent) => agent,
            None => {
                let project = request.cwd.clone().filter(|project| project.is_dir());
                self.agent(&project.unwrap_or_else(std::env::temp_dir), Vec::new()).await?
            }
        };
        let (mut found, scope) = (Vec::new(), Scope::owner());
        let Some(store) = agent.sessions() else { return Ok(ListSessionsResponse::new(found)) };
        while found.len() < PAGE {
            let page = store.list(&scope, &query).await.map_err(failure)?;
            let is_last = page.len() < PAGE;
            query.offset += page.len();
            for session in page.into_iter().filter(|session| session.message_count > 0) {
                let project = session.cwd.map(PathBuf::from);
                let is_asked = |project: &PathBuf| request.cwd.iter().all(|cwd| cwd == project);
                let Some(project) = project.filter(is_asked) else { continue };
                let title = match session.title {
                    Some(title) => Some(title),
                    None => {
                        let said = store.transcript(&scope, &session.id).await.map_err(failure)?;
                        said.first().map(|first| preview(&first.message.own_text(), 80).into())
                    }
                };
                let time = jiff::Timestamp::try_from(session.last_active).unwrap_or_default();
                let info = SessionInfo::new(session.id.to_string(), project);
                found.push(info.title(title).updated_at(time.to_string()));
            }
            if is_last {
                return Ok(ListSessionsResponse::new(found));
            }
        }
        Ok(ListSessionsResponse::new(found).next_cursor(query.offset.to_string()))
    }

    pub(super) async fn close(
        &self,
        request: CloseSessionRequest,
    ) -> Result<CloseSessionResponse, Error> {
        let conversation = self.get(&request.session_id)?;
        lock(&self.open).remove(&request.session_id);
        conversation.end().await.map(|()| CloseSessionResponse::new())
    }

    pub(super) fn cancel_all(&self) {
        lock(&self.open).values().for_each(|conversation| conversation.cancel());
    }

    pub(super) async fn close_all(&self) {
        let open = std::mem::take(&mut *lock(&self.open));
        for conversation in open.into_values() {
            if let Err(error) = conversation.end().await {
                tracing::warn!(%error, "a session did not end cleanly");
            }
        }
        for (.., agent) in self.agents.lock().await.drain(..) {
            agent.settle().await;
            if let Err(error) = agent.close_env().await {
                tracing::warn!(%error, "the environment did not close cleanly");
            }
        }
    }

    async fn agent(&self, project: &Path, servers: Vec<acp::McpServer>) -> Result<Agent, Error> {
        if !project.is_absolute() || !project.is_dir() {
            let project = project.display();
            return Err(invalid(format!("cwd must be the absolute path of a folder: {project}")));
        }
        let mut agents = self.agents.lock().await;
        if let Some((.., agent)) = agents.iter().find(|(a, b, _)| a == project && *b == servers) {
            return Ok(agent.clone());
        }
        // The agent may have a server of its own by the same name.
        let agent = match self.build(project, &servers, "").await {
            Err(_) if !servers.is_empty() => self.build(project, &servers, "editor_").await?,
            built => built?,
        };
        agents.push((project.into(), servers, agent.clone()));
        Ok(agent)
    }

    async fn build(
        &self,
        project: &Path,
        servers: &[acp::McpServer],
        prefix: &str,
    ) -> Result<Agent, Error> {
        let builder = (self.build)(project.into()).await;
        let builder =
            builder.map_err(|error| Error::new(ErrorCode::INTERNAL_ERROR, error.to_string()))?;
        // The protocol has no way to ask a question, and the next prompt does as well.
        let mut builder = builder.disable_toolsets(["clarify"]);
        for server in servers {
            let server = mcp_server(server, prefix)?;
            builder = builder.more_toolsets([server.toolset()]).mcp(server);
        }
        builder.build().map_err(failure)
    }
}

fn mcp_server(server: &acp::McpServer, prefix: &str) -> Result<McpServer, Error> {
    let server = match server {
        acp::McpServer::Stdio(stdio) => {
            let name = format!("{prefix}{}", stdio.name);
            let server = McpServer::stdio(name, stdio.command.to_string_lossy(), &stdio.args);
            stdio
                .env
                .iter()
                .fold(server, |all, one| all.with_variable(&one.name, one.value.as_str()))
        }
        acp::McpServer::Http(http) => {
            let server = McpServer::http(format!("{prefix}{}", http.name), &http.url);
            let headers = http.headers.iter();
            headers.fold(server, |all, one| all.with_header(&one.name, one.value.as_str()))
        }
        _ => return Err(invalid("an MCP server must use stdio or streamable HTTP")),
    };
    // A session's tools are fixed at its start, and these have no list from an earlier run.
    Ok(server.with_start_wait(std::time::Duration::from_secs(30)))
}
