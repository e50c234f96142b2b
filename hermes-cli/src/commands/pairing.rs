//! `hermes pairing`

use hermes_home::Home;
use serde_json::json;

use crate::context::Context;
use crate::failure::{Failure, Outcome};
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show who has been let in, and who is waiting
    #[command(alias = "ls")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Let in, as a guest, the user to whom the bot gave this code
    Approve { platform: String, code: String },
    /// Shut a user out
    Revoke { platform: String, user_id: String },
    /// Make every waiting code invalid
    ClearPending,
}

pub(crate) async fn run(args: Args, context: &Context) -> Outcome {
    let home = context.home()?;
    match args.command.unwrap_or(Command::List { json: false }) {
        Command::List { json } => return list(home, json).await,
        Command::Approve { platform, code } => {
            let user = home.pairings().await?.approve(&platform.to_lowercase(), &code).await?;
            let (name, id) = (output::one_line(&user.user_name), user.user_id);
            output::line(format_args!("Approved {name} ({id}) on {}, as a guest.", user.platform));
            output::note(format_args!(
                "If that is you: `hermes config set TELEGRAM_OWNER_ID {id}`, and restart the gateway."
            ));
        }
        Command::Revoke { platform, user_id } => {
            if !home.revoke_user(&platform.to_lowercase(), user_id.trim()).await? {
                let message =
                    format!("{user_id} is not approved on {platform}; see `hermes pairing list`");
                return Err(Failure::new(message));
            }
            output::line(format_args!("Revoked {user_id} on {platform}."));
        }
        Command::ClearPending => {
            let count = home.pairings().await?.clear_pending().await?;
            output::line(format_args!("Cleared {count} pending requests."));
        }
    }
    Ok(())
}

async fn list(home: &Home, as_json: bool) -> Outcome {
    let pairings = home.pairings().await?;
    let (approved, pending) = (pairings.approved().await?, pairings.pending().await?);
    if as_json {
        return output::json(&json!({"approved": approved, "pending": pending}));
    }
    if approved.is_empty() && pending.is_empty() {
        output::line("Nobody has been paired, and nobody is waiting.");
        return Ok(());
    }
    let rows =
        [("approved", approved), ("pending", pending)].into_iter().flat_map(|(state, users)| {
            users
                .into_iter()
                .map(move |user| [user.platform, user.user_id, user.user_name, state.into()])
        });
    output::table(["platform", "user id", "name", "state"], rows);
    Ok(())
}
