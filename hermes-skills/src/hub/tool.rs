//! The `skills_hub` tool.

use hermes_types::text::preview;
use hermes_types::{ApprovalRequest, FnTool, Notice, ToolContext, ToolError, ToolPolicy, tool_fn};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Hub, InstallOptions, location};

const MAX_FOUND: usize = 8;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Search,
    Install,
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    action: Action,
    query: Option<String>,
    identifier: Option<String>,
}

impl Hub {
    /// The `skills_hub` tool, with which the agent searches the sources and, each time with the
    /// owner's approval, installs from them. It cannot force an install past the scan.
    pub fn tool(&self) -> FnTool {
        let hub = self.clone();
        let run = move |arguments, context: ToolContext| {
            run(
                Self { skills: hub.skills.for_user(context.user()), ..hub.clone() },
                arguments,
                context,
            )
        };
        let tool = tool_fn(
            "skills_hub",
            "Search public skills, or install one with the user's approval.",
            run,
        );
        tool.with_policy(ToolPolicy::default().with_toolset("skills").with_owner_only())
    }
}

async fn run(hub: Hub, arguments: Arguments, context: ToolContext) -> Result<Value, ToolError> {
    hub.skills.require_owner()?;
    let need = |value: Option<String>, name| {
        value
            .filter(|value| !value.trim().is_empty())
            .ok_or_else(|| ToolError::invalid_arguments(format!("This action needs `{name}`.")))
    };
    match arguments.action {
        Action::Search => {
            let found = hub.search(&need(arguments.query, "query")?, MAX_FOUND).await?;
            let offers = found.offers.iter().map(|offer| json!({"identifier": offer.identifier, "description": preview(&offer.description, 200)}));
            Ok(
                json!({"success": true, "skills": offers.collect::<Vec<_>>(), "unreachable": found.failures}),
            )
        }
        Action::Install => {
            install(&hub, need(arguments.identifier, "identifier")?.trim(), &context).await
        }
    }
}

async fn install(hub: &Hub, identifier: &str, context: &ToolContext) -> Result<Value, ToolError> {
    let by_hand = format!("The user can run: hermes skills install {identifier}");
    // The download comes before the question, so the model may not choose the server or the folder.
    let is_tapped =
        hub.taps().await?.iter().any(|tap| identifier.split('#').next() == Some(&tap.repo));
    if !context.can_ask() || (location::is_location(identifier) && !is_tapped) {
        return Err(ToolError::denied(format!(
            "That cannot be installed from here without the user. {by_hand}"
        )));
    }
    let fetched = hub.fetch(identifier).await?;
    fetched.admit(false)?;
    let package = fetched.package();
    let action = format!(
        "Install the skill {} ({} files, scan: {})",
        package.identifier,
        package.files.iter().count(),
        fetched.verdict()
    );
    if !context.approve(ApprovalRequest::new(action, "install a skill")).await.allows() {
        return Err(ToolError::denied("The user did not approve the install."));
    }
    let path = hub.install(&fetched, &InstallOptions::default()).await?;
    context.notify(Notice::Learnt(format!(
        "Installed the skill `{path}` from {}",
        package.identifier
    )));
    Ok(json!({"success": true, "name": path, "message": "Installed. Load it with skill_view."}))
}
