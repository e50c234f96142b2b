//! The tools of Model Context Protocol servers.

mod cache;
mod connection;
mod server;
mod tool;

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hermes_types::text::preview;
use hermes_types::{Tool, ToolError, ToolSpec};
use serde_json::{Map, Value};
use tokio::sync::{OnceCell, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout, timeout_at};

use crate::env::lock;
use connection::{CallError, Connection};
pub use server::McpServer;
use tool::McpTool;

/// The tools are listed again for a session that starts this long after the last attempt.
const REFRESH_AFTER: Duration = Duration::from_secs(10);

/// A client of one MCP server. Cheap to clone.
///
/// It connects when it is first used, and again after the connection was lost. A call that was cut
/// off is reported and never repeated, since it may have taken effect.
///
/// ```no_run
/// use hermes_tools::{McpClient, McpServer};
///
/// # async fn example() -> Result<(), hermes_types::ToolError> {
/// let server = McpServer::stdio("notes", "notes-mcp", ["--stdio"]).with_exclude(["delete_*"]);
/// for tool in McpClient::new(server).connect().await? {
///     assert!(tool.spec().name.starts_with("mcp__notes__"));
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct McpClient(Arc<Shared>);

struct Shared {
    server: McpServer,
    connection: tokio::sync::Mutex<Option<Arc<Connection>>>,
    /// `None` until the server or the cache has said anything.
    listing: watch::Sender<Option<Result<Vec<ToolSpec>, String>>>,
    /// Until when sessions wait for the first listing.
    deadline: OnceCell<Instant>,
    refresh: Mutex<Option<(Instant, JoinHandle<()>)>>,
}

impl McpClient {
    /// A client that has not connected yet.
    pub fn new(server: McpServer) -> Self {
        Self(Arc::new(Shared {
            server,
            connection: None.into(),
            listing: watch::Sender::new(None),
            deadline: OnceCell::new(),
            refresh: Mutex::default(),
        }))
    }

    /// The server's settings.
    pub fn server(&self) -> &McpServer {
        &self.0.server
    }

    /// The tools as last known, while they are listed afresh in the background.
    ///
    /// Only a server of which nothing is known is waited for, and only once, for its
    /// [start wait](McpServer::with_start_wait). The error says why there are no tools for now.
    pub async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, ToolError> {
        let wait = async || match cache::load(self.server()).await {
            None => Instant::now() + self.server().start_wait.min(Duration::from_secs(86_400)),
            Some(tools) => {
                self.0.listing.send_if_modified(|known| {
                    known.is_none() && {
                        *known = tools.map(Ok);
                        true
                    }
                });
                Instant::now()
            }
        };
        let deadline = *self.0.deadline.get_or_init(wait).await;
        let (is_patient, mut listing) = (Instant::now() < deadline, self.0.listing.subscribe());
        self.refresh_in_background();
        let _ = timeout_at(deadline, listing.wait_for(Option::is_some)).await;
        let known = listing.borrow().clone();
        match known {
            Some(known) => {
                known.map(|listed| self.offer(&listed)).map_err(|cause| self.error(&cause))
            }
            None => {
                if is_patient {
                    cache::save(self.server(), None).await;
                }
                Err(self.error("it has not answered yet; its tools join a later session"))
            }
        }
    }

    /// Connects if need be, and lists the tools, within the server's connect timeout.
    pub async fn connect(&self) -> Result<Vec<Arc<dyn Tool>>, ToolError> {
        let limit = self.server().connect_timeout;
        let list = async {
            let connection = self.connection().await?;
            let listed = connection.list().await;
            if listed.is_err() {
                self.forget(&connection).await;
            }
            listed
        };
        let listed = timeout(limit, list).await.unwrap_or_else(|_| Err(no_answer(limit)));
        let known = self.0.listing.borrow().clone();
        if listed.is_ok() && known.as_ref() != Some(&listed) {
            cache::save(self.server(), listed.clone().ok()).await;
        }
        // Tools that are known stay on offer: the server may be back by the time one is called.
        if listed.is_ok() || !matches!(known, Some(Ok(_))) {
            self.0.listing.send_replace(Some(listed.clone()));
        }
        listed.map(|listed| self.offer(&listed)).map_err(|cause| self.error(&cause))
    }

    /// Disconnects, which ends a server that this client started. Later use connects again.
    pub async fn close(&self) {
        let refresh = lock(&self.0.refresh).take();
        if let Some((_, refresh)) = refresh {
            refresh.abort();
            let _ = refresh.await;
        }
        if let Some(connection) = self.0.connection.lock().await.take().and_then(Arc::into_inner) {
            connection.close().await;
        }
    }

    fn refresh_in_background(&self) {
        let mut refresh = lock(&self.0.refresh);
        if refresh
            .as_ref()
            .is_none_or(|(started, task)| task.is_finished() && started.elapsed() >= REFRESH_AFTER)
        {
            let client = self.clone();
            let task = tokio::spawn(async move {
                if let Err(error) = client.connect().await {
                    tracing::info!(%error, "an MCP server cannot be reached");
                }
            });
            *refresh = Some((Instant::now(), task));
        }
    }

    async fn connection(&self) -> Result<Arc<Connection>, String> {
        let mut connection = self.0.connection.lock().await;
        if let Some(open) = connection.as_ref().filter(|connection| connection.is_open()) {
            return Ok(open.clone());
        }
        *connection = None;
        Ok(connection.insert(Arc::new(Connection::open(self.server()).await?)).clone())
    }

    async fn forget(&self, lost: &Arc<Connection>) {
        self.0.connection.lock().await.take_if(|current| Arc::ptr_eq(current, lost));
    }

    async fn call(&self, tool: &str, arguments: Map<String, Value>) -> Result<Value, ToolError> {
        let McpServer { connect_timeout, timeout: limit, .. } = *self.server();
        let connection = timeout(connect_timeout, self.connection())
            .await
            .unwrap_or_else(|_| Err(no_answer(connect_timeout)));
        let connection = connection.map_err(|cause| self.error(&cause))?;
        let cause = match timeout(limit, connection.call(tool, arguments)).await {
            Ok(Ok(result)) => return Ok(result),
            Ok(Err(CallError::Refused(cause))) => return Err(self.error(&cause)),
            Ok(Err(CallError::Lost(cause))) => {
                self.forget(&connection).await;
                format!("the connection was lost ({cause})")
            }
            Err(_) => no_answer(limit),
        };
        Err(self.error(&format!("{cause}, so the call may or may not have taken effect")))
    }

    fn offer(&self, listed: &[ToolSpec]) -> Vec<Arc<dyn Tool>> {
        let mut names = Vec::new();
        let taken = listed.iter().filter(|tool| self.server().takes(&tool.name));
        taken.map(|tool| Arc::new(McpTool::new(self, tool, &mut names)) as _).collect()
    }

    fn mask(&self, text: &str) -> String {
        self.server().masker().mask(text).into_owned()
    }

    fn error(&self, cause: &str) -> ToolError {
        // Some services put the key in the path.
        let cause = &match &self.server().transport {
            server::Transport::Http { url } if !url.is_empty() => cause.replace(url, "its URL"),
            _ => cause.to_owned(),
        };
        ToolError::failed(format!(
            "MCP server `{}`: {}",
            self.server().name,
            preview(&self.mask(cause), 1000)
        ))
    }
}

fn no_answer(limit: Duration) -> String {
    format!("no answer within {} seconds", limit.as_secs_f64())
}

impl From<McpServer> for McpClient {
    fn from(server: McpServer) -> Self {
        Self::new(server)
    }
}

impl fmt::Debug for McpClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("McpClient").field(self.server()).finish()
    }
}
