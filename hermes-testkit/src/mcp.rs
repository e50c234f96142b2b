//! A real MCP server, on the official Python SDK.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

/// The program and the argument that start the server on its standard streams. Its tools are `add`,
/// `variable`, `header`, `stall` and `crash`.
pub fn mcp_command() -> (String, &'static str) {
    let python = std::env::var("HERMES_TEST_MCP_PYTHON").expect("source .ci/setup/mcp.sh");
    (python, concat!(env!("CARGO_MANIFEST_DIR"), "/src/mcp_server.py"))
}

/// The same server over streamable HTTP, on loopback. It stops when dropped.
pub struct McpHttpServer {
    process: Child,
    /// The port that it listens on.
    pub port: u16,
}

impl McpHttpServer {
    /// Starts it on `port`, or on a free one for 0.
    pub fn start(port: u16) -> Self {
        let (python, script) = mcp_command();
        let mut command = Command::new(python);
        let mut process = command
            .args([script, &port.to_string()])
            .stdout(Stdio::piped())
            .spawn()
            .expect("Python starts");
        let mut line = String::new();
        BufReader::new(process.stdout.as_mut().expect("it is piped"))
            .read_line(&mut line)
            .expect("a line");
        Self { process, port: line.trim().parse().expect("the server did not start") }
    }

    /// The address to give a client.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/mcp", self.port)
    }
}

impl Drop for McpHttpServer {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}
