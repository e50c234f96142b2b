//! One module for each subcommand, with its `Args` and its `run`: arguments and display only.

#[cfg(feature = "full")]
mod acp;
#[cfg(feature = "full")]
mod api;
mod backup;
mod chat;
mod config;
#[cfg(feature = "full")]
mod cron;
mod curator;
#[cfg(feature = "full")]
mod dashboard;
mod doctor;
#[cfg(feature = "full")]
mod evolve;
#[cfg(feature = "full")]
mod gateway;
#[cfg(feature = "full")]
mod hub;
mod insights;
mod logs;
mod mcp;
mod memory;
pub(crate) mod model;
#[cfg(feature = "full")]
mod pairing;
mod profile;
#[cfg(feature = "full")]
mod send;
mod sessions;
pub(crate) mod setup;
mod skills;
mod status;
#[cfg(feature = "full")]
mod storage;
mod tools;

use clap::CommandFactory;

use crate::context::Context;
use crate::failure::Outcome;
use crate::output;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Chat, or run one turn with -q
    Chat(Box<chat::Args>),
    /// Choose a provider, a key and a model
    Setup(setup::Args),
    /// Show or switch the model
    Model(model::Args),
    /// Show, change and check the settings
    Config(config::Args),
    /// Keep several agents apart, each with a home of its own
    Profile(profile::Args),
    /// List, search, export and delete conversations
    Sessions(sessions::Args),
    /// See and change what the agent remembers
    Memory(memory::Args),
    /// List, install and manage skills
    Skills(skills::Args),
    /// Age, archive and merge the skills that the agent wrote
    Curator(curator::Args),
    /// Improve a skill or SOUL.md on evidence, and propose the result
    #[cfg(feature = "full")]
    Evolve(Box<evolve::Args>),
    /// Schedule jobs, and run those that are due
    #[cfg(feature = "full")]
    Cron(cron::Args),
    /// List, enable and disable tools
    Tools(tools::Args),
    /// Manage MCP servers, or be one for another agent
    Mcp(mcp::Args),
    /// Manage the HTTP API's tokens, or print its description
    #[cfg(feature = "full")]
    Api(api::Args),
    /// Serve an editor over the Agent Client Protocol
    #[cfg(feature = "full")]
    Acp(acp::Args),
    /// Serve skills, notes, sessions, jobs and a chat to a browser
    #[cfg(feature = "full")]
    Dashboard(dashboard::Args),
    /// Run the agent on Telegram, on its schedule and behind the API
    #[cfg(feature = "full")]
    Gateway(gateway::Args),
    /// Let people in by the code that the bot gave them
    #[cfg(feature = "full")]
    Pairing(pairing::Args),
    /// Send a message to a chat
    #[cfg(feature = "full")]
    Send(send::Args),
    /// Show what this home is set to
    Status(status::Args),
    /// Show tokens, cost, tools and skills over time
    Insights(insights::Args),
    /// Show the logs
    Logs(logs::Args),
    /// Try each configured part, and say how to fix what fails
    Doctor(doctor::Args),
    /// Show where the state is kept, and copy it into PostgreSQL or back out
    #[cfg(feature = "full")]
    Storage(storage::Args),
    /// Save the home to a zip file, also while the agent runs
    Backup(backup::BackupArgs),
    /// Restore a backup
    Import(backup::ImportArgs),
    /// Print a script that makes a shell complete this command
    #[command(alias = "completions")]
    Completion { shell: clap_complete::Shell },
    #[command(hide = true)]
    Version,
}

impl Command {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        match self {
            Self::Chat(args) => chat::run(*args, context).await,
            Self::Sessions(args) => sessions::run(args, context).await,
            Self::Memory(args) => memory::run(args, context).await,
            Self::Skills(args) => skills::run(args, context).await,
            Self::Curator(args) => curator::run(args, context).await,
            #[cfg(feature = "full")]
            Self::Evolve(args) => evolve::run(*args, context).await,
            #[cfg(feature = "full")]
            Self::Cron(args) => cron::run(args, context).await,
            Self::Tools(args) => tools::run(args, context).await,
            Self::Mcp(args) => mcp::run(args, context).await,
            #[cfg(feature = "full")]
            Self::Acp(args) => acp::run(args, context).await,
            #[cfg(feature = "full")]
            Self::Gateway(args) => gateway::run(args, context).await,
            #[cfg(feature = "full")]
            Self::Pairing(args) => pairing::run(args, context).await,
            #[cfg(feature = "full")]
            Self::Send(args) => send::run(args, context).await,
            #[cfg(feature = "full")]
            Self::Api(args) => api::run(args, context).await,
            #[cfg(feature = "full")]
            Self::Dashboard(args) => dashboard::run(args, context).await,
            Self::Setup(args) => setup::run(args, context).await,
            Self::Model(args) => model::run(args, context).await,
            Self::Status(args) => status::run(args, context).await,
            Self::Insights(args) => insights::run(args, context).await,
            Self::Config(args) => config::run(args, context),
            Self::Profile(args) => profile::run(args, context),
            Self::Logs(args) => logs::run(args, context).await,
            Self::Doctor(args) => doctor::run(args, context).await,
            #[cfg(feature = "full")]
            Self::Storage(args) => storage::run(args, context).await,
            Self::Backup(args) => backup::backup(args, context),
            Self::Import(args) => backup::import(args, context),
            Self::Completion { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut crate::Cli::command(), "hermes", &mut script);
                output::raw(&String::from_utf8_lossy(&script));
                Ok(())
            }
            Self::Version => {
                output::raw(&crate::Cli::command().render_version());
                Ok(())
            }
        }
    }
}
