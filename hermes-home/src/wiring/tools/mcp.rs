//! `mcp_servers`.

use std::collections::BTreeMap;

use hermes_core::AgentBuilder;
use hermes_types::ToolSpec;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, json};

use super::toolsets::Selection;
use crate::{Check, ConfigEditor, Home, HomeError, HomeErrorKind};

/// An entry of `mcp_servers`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct McpEntry {
    /// Its name.
    pub name: String,
    /// `stdio`, `http`, or a transport of the original that is not supported.
    pub transport: String,
    /// Its command line or URL, with secrets masked.
    pub target: String,
    /// Whether it is used.
    pub enabled: bool,
}

/// The argument of [`Home::add_mcp_server`].
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub struct NewMcpServer {
    /// Its name: 1 to 40 letters, digits, `_` and `-`.
    pub name: String,
    /// Where it is.
    pub endpoint: McpEndpoint,
    /// A program's variables, or a URL's headers.
    pub values: Vec<(String, String)>,
}

impl NewMcpServer {
    /// A server with no variables or headers.
    pub fn new(name: impl Into<String>, endpoint: McpEndpoint) -> Self {
        Self { name: name.into(), endpoint, values: Vec::new() }
    }
}

/// The other fields may hold credentials, so they are left out.
impl std::fmt::Debug for NewMcpServer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("NewMcpServer").field("name", &self.name).finish_non_exhaustive()
    }
}

/// Where a [`NewMcpServer`] is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum McpEndpoint {
    /// A program, followed by its arguments.
    Command(Vec<String>),
    /// A streamable HTTP server.
    Url(String),
}

#[derive(Default, Deserialize)]
#[serde(default)]
#[cfg_attr(not(feature = "mcp"), allow(dead_code))]
struct Settings {
    command: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    url: Option<String>,
    headers: BTreeMap<String, String>,
    transport: Option<String>,
    auth: Option<String>,
    enabled: Option<bool>,
    timeout: Option<f64>,
    connect_timeout: Option<f64>,
    start_wait: Option<f64>,
    tools: Filter,
    supports_parallel_tool_calls: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Filter {
    include: Option<Vec<String>>,
    exclude: Vec<String>,
}

pub(super) fn key(server: &str, rest: &str) -> String {
    format!("mcp_servers.{}{rest}", server.replace('.', "\\."))
}

pub(super) fn names(home: &Home) -> Result<Vec<String>, HomeError> {
    Ok(home.config().section::<BTreeMap<String, IgnoredAny>>("mcp_servers")?.into_keys().collect())
}

fn settings(home: &Home, name: &str) -> Result<Settings, HomeError> {
    home.config().section(&key(name, ""))
}

pub(super) fn apply(
    home: &Home,
    selection: &Selection,
    builder: AgentBuilder,
) -> Result<AgentBuilder, HomeError> {
    let mut wanted = home.mcp_servers()?;
    wanted.retain(|entry| entry.enabled && selection.has(&format!("mcp-{}", entry.name)));
    Ok(wanted.iter().fold(builder, |builder, entry| match client::server(home, &entry.name) {
        #[cfg(feature = "mcp")]
        Ok(server) => builder.mcp(server),
        Err(error) => {
            home.warn(format!("the MCP server `{}` is left out: {error}", entry.name));
            builder
        }
    }))
}

pub(super) async fn check(home: &Home) -> Vec<Check> {
    let entries = match home.mcp_servers() {
        Ok(entries) => entries,
        Err(error) => return vec![Check::from_result("mcp", Err(error))],
    };
    let mut checks = Vec::new();
    for entry in entries.iter().filter(|entry| entry.enabled) {
        let tools = client::list(home, &entry.name, false).await;
        checks.push(Check::from_result(
            "mcp",
            tools.map(|tools| format!("`{}` offers {} tools", entry.name, tools.len())),
        ));
    }
    checks
}

/// Lets one tool of a server through its filters, or stops it.
pub(super) fn set_tool(
    home: &Home,
    config: &mut ConfigEditor,
    server: &str,
    tool: &str,
    enabled: bool,
) -> Result<(), HomeError> {
    let Filter { include, mut exclude } = settings(home, server)?.tools;
    if !enabled {
        return config.push(&key(server, ".tools.exclude"), tool);
    }
    if include.is_some() {
        config.push(&key(server, ".tools.include"), tool)?;
    }
    if exclude.extract_if(.., |excluded| excluded == tool).count() > 0 {
        config.set(&key(server, ".tools.exclude"), exclude)?;
    }
    Ok(())
}

impl Home {
    /// The MCP servers of the config, by name. None is contacted.
    pub fn mcp_servers(&self) -> Result<Vec<McpEntry>, HomeError> {
        let entry = |name: String| {
            let Settings { command, args, url, transport, enabled, .. } = settings(self, &name)?;
            let (transport, target) = match url {
                Some(url) => (
                    transport.unwrap_or("http".into()),
                    url.split('?').next().unwrap_or_default().to_owned(),
                ),
                None => {
                    ("stdio".into(), command.into_iter().chain(args).collect::<Vec<_>>().join(" "))
                }
            };
            let masker = hermes_screen::Masker::new()
                .with_values(self.env().in_file().map(|(_, value)| value));
            Ok(McpEntry {
                name,
                transport,
                target: masker.mask(&target).into_owned(),
                enabled: enabled.unwrap_or(true),
            })
        };
        names(self)?.into_iter().map(entry).collect()
    }

    /// Adds a server to the config. Those of its `values` that look like credentials go to `.env`,
    /// and the config refers to them.
    pub fn add_mcp_server(&self, server: &NewMcpServer) -> Result<(), HomeError> {
        let (name, endpoint, values) = (server.name.as_str(), &server.endpoint, &server.values);
        let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        if !(1..=40).contains(&name.len()) || !name.chars().all(is_plain) {
            return Err(HomeError::invalid(
                "a server's name is 1 to 40 letters, digits, `_` and `-`",
            ));
        }
        let (mut entry, section) = match endpoint {
            McpEndpoint::Url(url) if url.starts_with("http://") || url.starts_with("https://") => {
                (json!({"url": url}), "headers")
            }
            McpEndpoint::Url(_) => {
                return Err(HomeError::invalid("the URL must start with http:// or https://"));
            }
            McpEndpoint::Command(words) => match words.split_first() {
                Some((program, args)) if !program.trim().is_empty() => {
                    (json!({"command": program, "args": args}), "env")
                }
                _ => return Err(HomeError::invalid("the command is empty")),
            },
        };
        let as_variable =
            |text: &str| text.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        if let Some(taken) =
            names(self)?.iter().find(|taken| as_variable(taken) == as_variable(name))
        {
            return Err(HomeError::invalid(format!(
                "there already is an MCP server `{taken}`; remove it first"
            )));
        }
        let mut written = Map::new();
        for (field, value) in values {
            let variable = as_variable(&format!("MCP_{name}_{field}"));
            let is_credential = ["KEY", "TOKEN", "SECRET", "PASS", "AUTH", "COOKIE"]
                .iter()
                .any(|part| as_variable(field).contains(part))
                || hermes_screen::find_secret(value).is_some();
            if is_credential && !value.contains("${") {
                self.dir().set_env(&variable, value)?;
                written.insert(field.clone(), format!("${{{variable}}}").into());
            } else {
                written.insert(field.clone(), value.as_str().into());
            }
        }
        if !written.is_empty() {
            entry[section] = written.into();
        }
        self.dir().set_config(&key(name, ""), entry)
    }

    /// Removes a server from the config. What it has in `.env` stays.
    pub fn remove_mcp_server(&self, name: &str) -> Result<(), HomeError> {
        self.require_mcp_server(name)?;
        self.dir().edit_config(|config| config.unset(&key(name, ""))).map(drop)
    }

    /// Connects to a server and returns its tools, which the next session then has without waiting.
    pub async fn test_mcp_server(&self, name: &str) -> Result<Vec<ToolSpec>, HomeError> {
        self.require_mcp_server(name)?;
        client::list(self, name, true).await
    }

    fn require_mcp_server(&self, name: &str) -> Result<(), HomeError> {
        let known = match names(self)? {
            names if names.iter().any(|known| known == name) => return Ok(()),
            names if names.is_empty() => "none is configured".into(),
            names => format!("the servers are {}", names.join(", ")),
        };
        Err(HomeError::new(
            HomeErrorKind::NotFound,
            format!("there is no MCP server `{name}`; {known}"),
        ))
    }
}

#[cfg(feature = "mcp")]
mod client {
    use std::time::Duration;

    use hermes_core::tools::{McpClient, McpServer};

    use super::{Home, HomeError, Settings, ToolSpec, key, settings};

    pub(super) fn server(home: &Home, name: &str) -> Result<McpServer, HomeError> {
        Ok(uncached(home, name)?.with_cache(home.dir().join("cache/mcp-tools")))
    }

    pub(super) async fn list(
        home: &Home,
        name: &str,
        remember: bool,
    ) -> Result<Vec<ToolSpec>, HomeError> {
        let client =
            McpClient::new(if remember { server(home, name)? } else { uncached(home, name)? });
        let tools = client.connect().await;
        client.close().await;
        Ok(tools.map_err(HomeError::other)?.iter().map(|tool| tool.spec()).collect())
    }

    fn uncached(home: &Home, name: &str) -> Result<McpServer, HomeError> {
        let settings = settings(home, name)?;
        let invalid =
            |field: &str, problem: &str| home.config().invalid(&key(name, field), problem);
        let is = |value: &Option<String>, word: &str| {
            value.as_ref().is_some_and(|value| value.eq_ignore_ascii_case(word))
        };
        let mut server = match &settings {
            Settings { transport, .. } if is(transport, "sse") => {
                return Err(invalid(
                    ".transport",
                    "SSE is not supported; use the server's streamable HTTP address",
                ));
            }
            Settings { auth, .. } if is(auth, "oauth") => {
                return Err(invalid(".auth", "OAuth is not supported; put a token in `headers`"));
            }
            Settings { url: Some(url), .. } => McpServer::http(name, url),
            Settings { command: Some(command), args, .. } if command.starts_with("~/") => {
                McpServer::stdio(name, home.resolve_path(command).to_string_lossy(), args)
            }
            Settings { command: Some(command), args, .. } => McpServer::stdio(name, command, args),
            _ => return Err(invalid("", "it needs a `command` or a `url`")),
        };
        server = settings
            .env
            .into_iter()
            .fold(server, |server, (name, value)| server.with_variable(name, value));
        server = settings
            .headers
            .into_iter()
            .fold(server, |server, (name, value)| server.with_header(name, value));
        type Setter = fn(McpServer, Duration) -> McpServer;
        let limits: [(_, _, Setter); 3] = [
            (".timeout", settings.timeout, McpServer::with_timeout),
            (".connect_timeout", settings.connect_timeout, McpServer::with_connect_timeout),
            (".start_wait", settings.start_wait, McpServer::with_start_wait),
        ];
        for (field, seconds, set) in limits {
            let Some(seconds) = seconds else { continue };
            let limit = Duration::try_from_secs_f64(seconds).ok().filter(|limit| !limit.is_zero());
            server = set(
                server,
                limit.ok_or_else(|| invalid(field, "expected a number of seconds above zero"))?,
            );
        }
        if let Some(include) = settings.tools.include {
            server = server.with_include(include);
        }
        Ok(server
            .with_exclude(settings.tools.exclude)
            .with_parallel_calls(settings.supports_parallel_tool_calls))
    }
}

#[cfg(not(feature = "mcp"))]
mod client {
    use super::{Home, HomeError, ToolSpec};

    pub(super) fn server(_: &Home, _: &str) -> Result<std::convert::Infallible, HomeError> {
        Err(HomeError::invalid("this build lacks the `mcp` feature"))
    }

    pub(super) async fn list(home: &Home, name: &str, _: bool) -> Result<Vec<ToolSpec>, HomeError> {
        server(home, name).map(|never| match never {})
    }
}
