//! One module for each subcommand, with its `Args` and its `run`: arguments and display only.

mod chat;
mod curator;
mod mcp;
mod memory;
mod sessions;
mod skills;
mod tools;

use crate::context::Context;
use crate::failure::Outcome;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Chat, or run one turn with -q
    Chat(Box<chat::Args>),
    /// List, search, export and delete conversations
    Sessions(sessions::Args),
    /// See and change what the agent remembers
    Memory(memory::Args),
    /// List, install and manage skills
    Skills(skills::Args),
    /// Age, archive and merge the skills that the agent wrote
    Curator(curator::Args),
    /// List, enable and disable tools
    Tools(tools::Args),
    /// Manage MCP servers
    Mcp(mcp::Args),
}

impl Command {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        match self {
            Self::Chat(args) => chat::run(*args, context).await,
            Self::Sessions(args) => sessions::run(args, context).await,
            Self::Memory(args) => memory::run(args, context).await,
            Self::Skills(args) => skills::run(args, context).await,
            Self::Curator(args) => curator::run(args, context).await,
            Self::Tools(args) => tools::run(args, context).await,
            Self::Mcp(args) => mcp::run(args, context).await,
        }
    }
}
