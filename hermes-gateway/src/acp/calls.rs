//! Tool calls and their results, as an editor shows them.

use std::path::Path;

use agent_client_protocol::v1::schema::{
    self as acp, Plan, PlanEntry, PlanEntryPriority, PlanEntryStatus, ToolCallContent,
    ToolCallLocation, ToolCallStatus, ToolKind,
};
use hermes_core::types::text::{head_and_tail, preview};
use hermes_core::types::{ToolCall, ToolResult};
use serde_json::Value;

const MAX_RESULT_BYTES: usize = 20_000;

pub(super) fn started(id: String, call: &ToolCall, project: &Path) -> acp::ToolCall {
    let arguments: Option<Value> = serde_json::from_str(&call.arguments).ok();
    let text = |name: &str| arguments.as_ref()?.get(name)?.as_str();
    let kind = match call.name.as_str() {
        "read_file" | "skill_view" | "skills_list" | "vision_analyze" => ToolKind::Read,
        "write_file" | "patch" => ToolKind::Edit,
        "search_files" | "session_search" => ToolKind::Search,
        "terminal" | "process" => ToolKind::Execute,
        "web_search" | "web_extract" => ToolKind::Fetch,
        "todo" => ToolKind::Think,
        _ => ToolKind::Other,
    };
    let subject = ["command", "pattern", "path", "query", "name", "goal", "action"];
    let title = match subject.into_iter().find_map(text) {
        Some(command) if call.name == "terminal" => command.to_owned(),
        Some(subject) => format!("{} {subject}", call.name),
        None => call.name.clone(),
    };
    let file = text("path").filter(|path| !path.starts_with('~'));
    let file = file.filter(|_| matches!(kind, ToolKind::Read | ToolKind::Edit));
    let locations = file.map(|path| ToolCallLocation::new(project.join(path)));
    acp::ToolCall::new(id, preview(&hermes_screen::mask_secrets(&title), 200))
        .kind(kind)
        .status(ToolCallStatus::InProgress)
        .locations(locations.into_iter().collect())
        .raw_input(arguments)
}

/// Whether the call failed, and what to show of its result.
pub(super) fn finished(result: &ToolResult) -> (bool, Vec<ToolCallContent>) {
    let whole = result.uncut.as_deref().unwrap_or(&result.content);
    let fields: Value = serde_json::from_str(whole).unwrap_or_default();
    let telling = ["output", "content", "diff", "error"].map(|name| fields[name].as_str());
    let telling: Vec<_> = telling.into_iter().flatten().filter(|text| !text.is_empty()).collect();
    let text = if telling.is_empty() { whole.to_owned() } else { telling.join("\n") };
    let text = match head_and_tail(&text, MAX_RESULT_BYTES) {
        Some((head, tail)) => format!("{head}\n…\n{tail}"),
        None => text,
    };
    let failed = result.is_error || fields["exit_code"].as_i64().is_some_and(|code| code != 0);
    (failed, vec![fenced(&text).into()])
}

/// The list that the `todo` tool answered with.
pub(super) fn plan(result: &ToolResult) -> Option<Plan> {
    let whole =
        (result.name == "todo").then(|| result.uncut.as_ref().unwrap_or(&result.content))?;
    let fields: Value = serde_json::from_str(whole).ok()?;
    let entries = fields["todos"].as_array()?.iter().filter_map(|item| {
        let status = match item["status"].as_str()? {
            "pending" => PlanEntryStatus::Pending,
            "in_progress" => PlanEntryStatus::InProgress,
            "completed" => PlanEntryStatus::Completed,
            _ => return None,
        };
        Some(PlanEntry::new(item["content"].as_str()?, PlanEntryPriority::Medium, status))
    });
    Some(Plan::new(entries.collect()))
}

/// `text` in a code block that nothing in it can close. Editors render content as Markdown.
pub(super) fn fenced(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end_matches('\n'))
}
