//! `hermes mcp`

use hermes_home::{Home, McpEndpoint, NewMcpServer};

use crate::context::Context;
use crate::failure::{Failure, Outcome};
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print the servers or the tools as JSON
    // With the id `json`, clap would pass the value up to the chat's flag of that name.
    #[arg(id = "listing_json", long = "json", global = true)]
    json: bool,
}

impl Args {
    pub(crate) fn takes_standard_input(&self) -> bool {
        match self.action {
            #[cfg(feature = "full")]
            Some(Action::Serve { .. }) => true,
            _ => false,
        }
    }
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the configured servers
    #[command(alias = "ls")]
    List,
    /// Add a server, and try it
    Add(Add),
    /// Remove a server
    #[command(alias = "rm")]
    Remove { name: String },
    /// Connect to a server and show its tools
    Test { name: String },
    /// Offer notes, session search and skills to the agent that starts this command
    #[cfg(feature = "full")]
    Serve {
        /// Let it also change the notes and propose changes to skills
        #[arg(long)]
        allow_writes: bool,
        /// Act for this guest, not for the owner
        #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
        user: Option<String>,
    },
    #[command(external_subcommand)]
    Other(Vec<String>),
}

#[derive(clap::Args)]
struct Add {
    name: String,
    /// The address of a streamable HTTP server
    #[arg(long, required_unless_present = "command", conflicts_with_all = ["command", "args", "env"])]
    url: Option<String>,
    /// The program to start
    #[arg(long, conflicts_with = "header")]
    command: Option<String>,
    /// A variable for the program. Credentials are kept in .env
    #[arg(long, value_name = "NAME=VALUE", num_args = 1..)]
    env: Vec<String>,
    /// A header for the server. Credentials are kept in .env
    #[arg(long, value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// Do not try the server now
    #[arg(long)]
    no_test: bool,
    /// The program's arguments. Give this last
    #[arg(long, num_args = 0.., allow_hyphen_values = true)]
    args: Vec<String>,
}

pub(crate) async fn run(Args { action, json }: Args, context: &Context) -> Outcome {
    let home = context.home()?;
    match action.unwrap_or(Action::List) {
        Action::List => list(home, json),
        Action::Add(add) => add_server(add, home, json).await,
        Action::Remove { name } => {
            home.remove_mcp_server(&name)?;
            output::done(format!("Removed the MCP server {name}."), json)
        }
        Action::Test { name } => test(home, &name, json).await,
        #[cfg(feature = "full")]
        Action::Serve { allow_writes, user } => {
            if output::can_prompt() {
                output::note("Waiting for an MCP client on standard input. Ctrl-C stops.");
            }
            let user = user.map_or_else(hermes_core::UserId::owner, Into::into);
            let service = home.mcp_service().await?.with_user(user).with_writes(allow_writes);
            Ok(service.serve_stdio(crate::chat::stop_signal()?).await?)
        }
        Action::Other(words) => Err(Failure::usage(format!(
            "there is no `hermes mcp {}`; use add, remove, list, test or serve. To choose a server's \
             tools, use `hermes tools disable SERVER:TOOL`",
            words.first().map_or("", String::as_str)
        ))),
    }
}

fn list(home: &Home, json: bool) -> Outcome {
    let servers = home.mcp_servers()?;
    if json {
        return output::json(&servers);
    }
    if servers.is_empty() {
        output::note("No MCP server is configured. Add one with `hermes mcp add`.");
        return Ok(());
    }
    let rows = servers.into_iter().map(|server| {
        [
            server.name,
            if server.enabled { "on" } else { "off" }.into(),
            server.transport,
            server.target,
        ]
    });
    output::table(["server", "state", "transport", "target"], rows);
    Ok(())
}

async fn add_server(add: Add, home: &Home, json: bool) -> Outcome {
    let Add { name, url, command, env, header, no_test, args } = add;
    let (endpoint, values, separator, form) = match url {
        Some(url) => (McpEndpoint::Url(url), header, ':', "--header takes `NAME: VALUE`"),
        None => (
            McpEndpoint::Command(command.into_iter().chain(args).collect()),
            env,
            '=',
            "--env takes NAME=VALUE",
        ),
    };
    let pair = |text: &String| {
        let (name, value) =
            text.split_once(separator).filter(|(name, _)| !name.trim().is_empty())?;
        Some((name.trim().to_owned(), value.trim().to_owned()))
    };
    let mut server = NewMcpServer::new(name.as_str(), endpoint);
    server.values =
        values.iter().map(pair).collect::<Option<_>>().ok_or_else(|| Failure::usage(form))?;
    home.add_mcp_server(&server)?;
    output::note(format!("Added the MCP server {name}."));
    if !no_test && let Err(failure) = test(&home.reload()?, &name, json).await {
        output::warn(format!("{}. Try again with `hermes mcp test {name}`.", failure.message));
    }
    Ok(())
}

async fn test(home: &Home, name: &str, json: bool) -> Outcome {
    let tools = home.test_mcp_server(name).await?;
    if json {
        return output::json(&tools);
    }
    let rows = tools
        .into_iter()
        .map(|tool| [tool.name, tool.description.lines().next().unwrap_or_default().into()]);
    output::table(["tool", "description"], rows);
    Ok(())
}
