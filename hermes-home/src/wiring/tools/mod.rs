//! Tools, toolsets, approvals and MCP servers.

mod approvals;
mod files;
mod mcp;
mod toolsets;
#[cfg(feature = "web")]
mod web;

use hermes_core::AgentBuilder;

use crate::{Check, Home, HomeError, RunOptions};
pub use mcp::{McpEndpoint, McpEntry, NewMcpServer};
pub use toolsets::Toolset;

pub(super) const KEYS: &[&str] = &[
    "agent.disabled_toolsets",
    "approvals.cron_mode",
    "approvals.deny",
    "approvals.mode",
    "approvals.timeout",
    "checkpoints.enabled",
    "checkpoints.max_snapshots",
    "command_allowlist",
    "file_read_max_chars",
    "mcp_servers.*.args",
    "mcp_servers.*.command",
    "mcp_servers.*.connect_timeout",
    "mcp_servers.*.enabled",
    "mcp_servers.*.env",
    "mcp_servers.*.headers",
    "mcp_servers.*.start_wait",
    "mcp_servers.*.supports_parallel_tool_calls",
    "mcp_servers.*.timeout",
    "mcp_servers.*.tools.exclude",
    "mcp_servers.*.tools.include",
    "mcp_servers.*.transport",
    "mcp_servers.*.url",
    "platform_toolsets",
    "security.allow_private_urls",
    "security.private_hosts",
    "security.website_blocklist.domains",
    "security.website_blocklist.enabled",
    "security.website_blocklist.shared_files",
    "toolsets",
    "web.backend",
    "web.extract_char_limit",
    "web.search_backend",
];

pub(super) async fn apply(
    home: &Home,
    options: &RunOptions,
    mut builder: AgentBuilder,
) -> Result<AgentBuilder, HomeError> {
    let selection = toolsets::Selection::read(home, options)?;
    builder = builder.approvals(approvals::read(home, options)?).vision();
    let (files, checkpoints) = files::read(home)?;
    builder = checkpoints.into_iter().fold(builder.file_tools(files), AgentBuilder::checkpoints);
    #[cfg(feature = "web")]
    {
        builder = web::apply(home, &selection, builder)?;
    }
    builder = mcp::apply(home, &selection, builder)?;
    Ok(selection.apply(builder))
}

/// The tools of a throwaway run: no MCP servers, no checkpoints, and `guard` over the files.
#[cfg(feature = "evolve")]
pub(super) fn apply_to_trial(
    home: &Home,
    options: &RunOptions,
    builder: AgentBuilder,
    guard: impl Fn(&std::path::Path) -> hermes_core::tools::FileAccess + Send + Sync + 'static,
) -> Result<AgentBuilder, HomeError> {
    let selection = toolsets::Selection::read(home, options)?;
    let builder = builder.vision().file_tools(files::read(home)?.0.with_guard(guard));
    #[cfg(feature = "web")]
    let builder = web::apply(home, &selection, builder)?;
    Ok(selection.apply(builder))
}

#[cfg(feature = "evolve")]
pub(super) fn validate_toolsets(home: &Home, options: &RunOptions) -> Result<(), HomeError> {
    toolsets::Selection::read(home, options).and(validate(home))
}

#[cfg(feature = "evolve")]
pub(super) fn approvals_of(home: &Home) -> Result<hermes_core::tools::Approvals, HomeError> {
    approvals::read(home, &RunOptions::default())
}

pub(super) fn validate(home: &Home) -> Result<(), HomeError> {
    approvals::read(home, &RunOptions::default())?;
    files::read(home)?;
    #[cfg(feature = "web")]
    web::fetching(home)?;
    home.toolsets("cli").map(drop)
}

pub(super) async fn check(home: &Home) -> Vec<Check> {
    let toolsets = home.toolsets("cli").map(|toolsets| {
        let on: Vec<_> =
            toolsets.into_iter().filter(|set| set.enabled).map(|set| set.name).collect();
        if on.is_empty() { "none is enabled".into() } else { on.join(", ") }
    });
    let mut checks = vec![Check::from_result("toolsets", toolsets), approvals::check(home)];
    #[cfg(feature = "web")]
    checks.push(web::check(home));
    checks.extend(mcp::check(home).await);
    checks
}

/// What to do so that a run with these options has `web_search`, unless it has.
#[cfg(feature = "cron")]
pub(super) fn how_to_get_search(
    home: &Home,
    options: &RunOptions,
) -> Result<Option<String>, HomeError> {
    if !toolsets::Selection::read(home, options)?.has("search") {
        return Ok(Some(format!("run `hermes tools enable web --platform {}`", options.platform)));
    }
    #[cfg(feature = "web")]
    return web::how_to_get_search(home);
    #[cfg(not(feature = "web"))]
    Ok(Some("build this program with the feature `web`".into()))
}

/// Whether a variable or a setting that is written as text says yes.
fn is_yes(value: &str) -> bool {
    hermes_types::text::yes_or_no(value) == Some(true)
}
