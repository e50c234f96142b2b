//! A server's list of tools, kept between processes. It is derived, so a damaged one is ignored.

use std::path::PathBuf;

use hermes_types::ToolSpec;
use serde::{Deserialize, Serialize};

use super::server::{McpServer, Transport};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    /// `None` if the server has never answered in time.
    tools: Option<Vec<ToolSpec>>,
}

/// The name is a hash of all that decides what the server lists.
fn path(server: &McpServer) -> Option<PathBuf> {
    let values: Vec<_> = server.values.iter().map(|(name, value)| (name, value.expose())).collect();
    let identity = match &server.transport {
        Transport::Stdio { program, args } => serde_json::json!([program, args, values]),
        Transport::Http { url } => serde_json::json!([url, values]),
    };
    let name = crate::digest::hex(&identity.to_string(), 16);
    Some(server.cache_folder.as_ref()?.join(format!("{name}.json")))
}

pub(super) async fn load(server: &McpServer) -> Option<Option<Vec<ToolSpec>>> {
    let path = path(server)?;
    let bytes = tokio::task::spawn_blocking(|| hermes_files::read_bytes(path, 32 << 20))
        .await
        .ok()?
        .ok()?;
    serde_json::from_slice::<Stored>(&bytes)
        .ok()
        .filter(|stored| stored.version == VERSION)
        .map(|stored| stored.tools)
}

pub(super) async fn save(server: &McpServer, tools: Option<Vec<ToolSpec>>) {
    let (Some(path), Ok(json)) =
        (path(server), serde_json::to_vec(&Stored { version: VERSION, tools }))
    else {
        return;
    };
    if let Ok(Err(error)) =
        tokio::task::spawn_blocking(|| hermes_files::write_atomic(path, json)).await
    {
        tracing::warn!(%error, "cannot keep an MCP server's list of tools");
    }
}
