//! How to reach an MCP server, and which of its tools to take.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use hermes_screen::Masker;
use hermes_types::Secret;

use crate::wildcard;

/// The settings of one MCP server. [`McpClient`](crate::McpClient) puts them to use.
#[derive(Clone)]
pub struct McpServer {
    pub(super) name: String,
    pub(super) transport: Transport,
    /// Environment variables for a program, or headers for a URL.
    pub(super) values: BTreeMap<String, Secret>,
    pub(super) timeout: Duration,
    pub(super) connect_timeout: Duration,
    pub(super) start_wait: Duration,
    pub(super) parallel_calls: bool,
    pub(super) cache_folder: Option<PathBuf>,
    include: Option<Vec<String>>,
    exclude: Vec<String>,
}

#[derive(Clone)]
pub(super) enum Transport {
    Stdio { program: String, args: Vec<String> },
    Http { url: String },
}

fn strings(items: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    items.into_iter().map(Into::into).collect()
}

impl McpServer {
    /// A program that is started on this machine and speaks on its standard streams. Of this
    /// process's variables it inherits only a few, such as `PATH` and `HOME`.
    pub fn stdio(
        name: impl Into<String>,
        program: impl Into<String>,
        args: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self::new(name.into(), Transport::Stdio { program: program.into(), args: strings(args) })
    }

    /// A server that speaks streamable HTTP at `url`.
    pub fn http(name: impl Into<String>, url: impl Into<String>) -> Self {
        Self::new(name.into(), Transport::Http { url: url.into() })
    }

    fn new(name: String, transport: Transport) -> Self {
        Self {
            name,
            transport,
            values: BTreeMap::new(),
            timeout: Duration::from_secs(300),
            connect_timeout: Duration::from_secs(60),
            start_wait: Duration::from_secs(4),
            parallel_calls: false,
            cache_folder: None,
            include: None,
            exclude: Vec::new(),
        }
    }

    /// Sets a variable for the program. It has no effect on an HTTP server.
    pub fn with_variable(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        if matches!(self.transport, Transport::Stdio { .. }) {
            self.values.insert(name.into(), value.into());
        }
        self
    }

    /// Sends a header with each request. It has no effect on a program.
    pub fn with_header(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        if matches!(self.transport, Transport::Http { .. }) {
            self.values.insert(name.into(), value.into());
        }
        self
    }

    /// Sets how long a tool call may take. The default is 300 seconds.
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Sets how long connecting and listing the tools may take. The default is 60 seconds.
    pub fn with_connect_timeout(mut self, timeout: Duration) -> Self {
        self.connect_timeout = timeout;
        self
    }

    /// Sets how long [`McpClient::tools`](crate::McpClient::tools) waits for a server whose tools
    /// are not known yet. The default is 4 seconds.
    pub fn with_start_wait(mut self, wait: Duration) -> Self {
        self.start_wait = wait;
        self
    }

    /// Takes only these tools. `*` in a name is a wildcard. It replaces an earlier list.
    pub fn with_include(mut self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.include = Some(strings(tools));
        self
    }

    /// Never takes these tools. `*` in a name is a wildcard. It replaces an earlier list.
    pub fn with_exclude(mut self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.exclude = strings(tools);
        self
    }

    /// With `true`, calls of its tools may run side by side.
    pub fn with_parallel_calls(mut self, allowed: bool) -> Self {
        self.parallel_calls = allowed;
        self
    }

    /// Keeps its list of tools in `folder`, so that a later process need not wait for the server.
    pub fn with_cache(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cache_folder = Some(folder.into());
        self
    }

    /// Its name. Its tools are called `mcp__<name>__<tool>`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The toolset of its tools: `mcp-<name>`.
    pub fn toolset(&self) -> String {
        format!("mcp-{}", self.name)
    }

    pub(super) fn takes(&self, tool: &str) -> bool {
        let lists =
            |patterns: &[String]| patterns.iter().any(|pattern| wildcard::matches(pattern, tool));
        self.include.as_deref().is_none_or(lists) && !lists(&self.exclude)
    }

    /// Knows the credentials that the server is given, which it may repeat in an error.
    pub(super) fn masker(&self) -> Masker {
        let is_credential = |name: &str| {
            ["KEY", "TOKEN", "SECRET", "PASS", "AUTH", "COOKIE"]
                .iter()
                .any(|part| name.to_uppercase().contains(part))
        };
        let credentials = self.values.iter().filter(|(name, _)| is_credential(name));
        let masker = Masker::new().with_values(
            credentials.map(|(_, value)| value.expose().trim_start_matches("Bearer ")),
        );
        match &self.transport {
            Transport::Http { url } => {
                masker.with_values(url.split_once('?').map(|(_, query)| query))
            }
            Transport::Stdio { .. } => masker,
        }
    }
}

impl fmt::Debug for McpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpServer").field("name", &self.name).finish_non_exhaustive()
    }
}
