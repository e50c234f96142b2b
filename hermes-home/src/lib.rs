//! Builds a Hermes agent from a home folder: config, secrets and profiles.
//!
//! This is the only crate that reads `config.yaml` and `.env`. It holds no global state and never
//! changes the process's environment, so several homes can be open at once.
//!
//! ```no_run
//! use hermes_home::{Home, HomeDir, RunOptions};
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let home = Home::open(HomeDir::locate(None)?.path())?;
//! let agent = home.agent(&RunOptions::default()).await?;
//! let session = agent.session().start().await?;
//! session.send("What did we decide yesterday?").await?;
//! # Ok(())
//! # }
//! ```
//!
//! # Features
//!
//! None is on by default, and `full` is all of them.
//!
//! | Feature | Adds |
//! |---|---|
//! | `embedded` | A small model that runs in the process |
//! | `embeddings`, `embeddings-http` | Search by meaning, with a model in the process or over HTTP |
//! | `honcho`, `openviking`, `mem0`, `hindsight`, `holographic`, `retaindb`, `byterover`, `supermemory` | That memory provider |
//! | `docker`, `ssh`, `singularity`, `modal`, `daytona`, `sandbox` | That execution environment |
//! | `web`, `mcp`, `hub` | The web tools, the tools of MCP servers, `Home::hub` |
//! | `cron` | `Home::jobs` and the scheduler |
//! | `gateway` | `Home::gateway` and `GatewayService` |
//! | `telegram` | The Telegram channel, voice notes and `Home::revoke_user` |
//! | `api`, `dashboard` | The HTTP API, `DashboardServer` |
//! | `acp`, `mcp-server` | `Home::acp_server`, `Home::mcp_service` |
//! | `evolve` | Evolving a skill or SOUL.md, and the module `evolve` |
//! | `postgres` | Keeping a home's data in PostgreSQL, `Home::migrate`, and the module `storage` |

mod archive;
mod check;
mod config;
mod conversation;
mod dir;
mod doctor;
mod env;
mod error;
mod home;
mod insights;
mod keys;
mod options;
mod profiles;
mod redact;
mod salvage;
mod setup;
mod validate;
mod volume;
mod wiring;

pub use archive::Copied;
pub use check::{Check, Health};
pub use config::{Config, ConfigEditor, parse_value, to_yaml};
pub use conversation::find_session;
pub use dir::HomeDir;
pub use env::Env;
pub use error::{HomeError, HomeErrorKind};
#[cfg(feature = "evolve")]
pub use hermes_evolve as evolve;
#[cfg(feature = "api")]
pub use hermes_gateway::api;
#[cfg(feature = "postgres")]
pub use hermes_postgres as storage;
pub use home::Home;
pub use insights::{Insights, Tally};
pub use keys::KeyUse;
pub use options::RunOptions;
pub use profiles::{Imported, NewProfile, Profiles};
pub use setup::{ModelChoice, Offer};
#[cfg(feature = "dashboard")]
pub use wiring::{DashboardServer, DashboardStatus};
#[cfg(feature = "evolve")]
pub use wiring::{EvolveOptions, EvolvePlan, EvolveSource, Evolved};
#[cfg(feature = "gateway")]
pub use wiring::{GatewayService, GatewayStatus, PlatformStatus};
pub use wiring::{McpEndpoint, McpEntry, MemoryChoice, MemoryOffer, NewMcpServer, Toolset};
