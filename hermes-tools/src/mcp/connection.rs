//! One connection to a server. This is the only module that knows the SDK.

use std::error::Error;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hermes_types::ToolSpec;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{CallToolRequestParams, ClientConfig, Implementation};
use rmcp::service::{RoleClient, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use rmcp::{ServiceError, ServiceExt};
use serde_json::{Map, Value};
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStderr, Command};

use super::server::{McpServer, Transport};
use crate::env::{Tail, lock};
use crate::places::among;

const MAX_MESSAGE: usize = 32 << 20;
const MAX_PAGES: usize = 100;
const INHERITED: &str = "PATH HOME USER LOGNAME SHELL LANG TERM TMPDIR TZ SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS";

pub(super) struct Connection(RunningService<RoleClient, ClientConfig>);

pub(super) enum CallError {
    /// The server answered, with an error.
    Refused(String),
    /// The connection is of no further use.
    Lost(String),
}

impl Connection {
    pub(super) async fn open(server: &McpServer) -> Result<Self, String> {
        let mut client = ClientConfig::default();
        client.client_info = Implementation::new("hermes", env!("CARGO_PKG_VERSION"));
        match &server.transport {
            Transport::Stdio { program, args } => {
                let inherited = std::env::vars_os().filter(|(name, _)| {
                    name.to_str().is_some_and(|name| {
                        among(name, INHERITED)
                            || name.starts_with("LC_")
                            || name.starts_with("XDG_")
                    })
                });
                let mut command = Command::new(program);
                command.args(args).env_clear().envs(inherited).kill_on_drop(true);
                command.envs(server.values.iter().map(|(name, value)| (name, value.expose())));
                let child = TokioChildProcess::builder(command)
                    .stderr(Stdio::piped())
                    .max_line_length(MAX_MESSAGE);
                let (child, stderr) =
                    child.spawn().map_err(|error| format!("cannot start `{program}`: {error}"))?;
                let last_words = Arc::new(Mutex::new(Tail::new(2048)));
                let listening = tokio::spawn(keep_end(stderr, Arc::clone(&last_words)));
                let error = match client.serve(child).await {
                    Ok(service) => return Ok(Self(service)),
                    Err(error) => error,
                };
                let _ = tokio::time::timeout(Duration::from_secs(1), listening).await;
                let last_words = lock(&last_words).text();
                Err(match last_words.trim().lines().last() {
                    Some(line) => format!("`{program}` ended, saying: {line}"),
                    None => format!("`{program}` does not speak MCP: {}", root_cause(&error)),
                })
            }
            Transport::Http { url } => {
                let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
                for (name, value) in &server.values {
                    let parsed = HeaderName::try_from(name)
                        .ok()
                        .zip(HeaderValue::try_from(value.expose()).ok());
                    let (name, mut value) =
                        parsed.ok_or_else(|| format!("the header `{name}` is not valid"))?;
                    value.set_sensitive(true);
                    config.custom_headers.insert(name, value);
                }
                let http = hermes_http::client_for(url).map_err(|error| error.to_string())?;
                match client.serve(StreamableHttpClientTransport::with_client(http, config)).await {
                    Ok(service) => Ok(Self(service)),
                    Err(error) if error.is_authorization_required() => {
                        Err("it wants credentials; give it an `Authorization` header".into())
                    }
                    Err(rmcp::service::ClientInitializeError::TransportError { error, .. }) => {
                        Err(root_cause(&error))
                    }
                    Err(error) => Err(root_cause(&error)),
                }
            }
        }
    }

    pub(super) fn is_open(&self) -> bool {
        !self.0.is_closed() && !self.0.is_transport_closed()
    }

    /// The tools, under the server's own names.
    pub(super) async fn list(&self) -> Result<Vec<ToolSpec>, String> {
        let listed = self
            .0
            .list_all_tools_with_max_pages(MAX_PAGES)
            .await
            .map_err(|error| root_cause(&error))?;
        let spec = |tool: rmcp::model::Tool| {
            let schema = Value::Object(Arc::unwrap_or_clone(tool.input_schema));
            ToolSpec::new(tool.name, tool.description.unwrap_or_default(), schema)
        };
        Ok(listed.items.into_iter().map(spec).collect())
    }

    /// The result as the protocol spells it. Dropping the future tells the server to stop.
    pub(super) async fn call(
        &self,
        tool: &str,
        arguments: Map<String, Value>,
    ) -> Result<Value, CallError> {
        match self
            .0
            .call_tool(CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments))
            .await
        {
            Ok(result) => {
                serde_json::to_value(result).map_err(|error| CallError::Refused(error.to_string()))
            }
            Err(ServiceError::McpError(error)) => {
                Err(CallError::Refused(error.message.into_owned()))
            }
            Err(error @ (ServiceError::TransportSend(_) | ServiceError::TransportClosed)) => {
                Err(CallError::Lost(root_cause(&error)))
            }
            Err(error) => Err(CallError::Refused(root_cause(&error))),
        }
    }

    pub(super) async fn close(mut self) {
        let _ = self.0.close_with_timeout(Duration::from_secs(2)).await;
    }
}

/// Reads a program's error output, which would otherwise block it, and keeps the end.
async fn keep_end(stderr: Option<ChildStderr>, end: Arc<Mutex<Tail>>) {
    let (Some(mut stderr), mut buffer) = (stderr, vec![0; 4096]) else { return };
    while let Ok(length @ 1..) = stderr.read(&mut buffer).await {
        lock(&end).push(&buffer[..length]);
    }
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}
