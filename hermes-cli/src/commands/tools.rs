//! `hermes tools`

use crate::context::Context;
use crate::failure::Outcome;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Where the agent runs, such as cli or telegram
    #[arg(long, global = true, default_value = "cli")]
    platform: String,
    /// Print the list as JSON
    // With the id `json`, clap would pass the value up to the chat's flag of that name.
    #[arg(id = "listing_json", long = "json", global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show each toolset, whether it is on, and its tools
    #[command(alias = "ls")]
    List,
    /// Turn toolsets on
    Enable(Names),
    /// Turn toolsets off
    Disable(Names),
}

#[derive(clap::Args)]
struct Names {
    /// Toolsets, MCP servers, or single MCP tools as SERVER:TOOL
    #[arg(required = true, value_delimiter = ',')]
    names: Vec<String>,
}

pub(crate) async fn run(Args { action, platform, json }: Args, context: &Context) -> Outcome {
    let home = context.home()?;
    let (Names { names }, enabled) = match action {
        Some(Action::Enable(names)) => (names, true),
        Some(Action::Disable(names)) => (names, false),
        Some(Action::List) | None if json => return output::json(&home.toolsets(&platform)?),
        Some(Action::List) | None => {
            let rows = home.toolsets(&platform)?.into_iter().map(|toolset| {
                [
                    toolset.name,
                    if toolset.enabled { "on" } else { "off" }.into(),
                    toolset.tools.join(", "),
                ]
            });
            output::table(["toolset", "state", "tools"], rows);
            return Ok(());
        }
    };
    home.set_toolsets(&platform, &names, enabled)?;
    if json {
        return output::json(&home.reload()?.toolsets(&platform)?);
    }
    output::line(format!("{}: {}", if enabled { "Enabled" } else { "Disabled" }, names.join(", ")));
    Ok(())
}
